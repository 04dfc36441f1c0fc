"""A worker's life: check Kafka and the baselines, run the Faust app, watch it, and drain."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from aiokafka import errors

from oddear.detect.refits import ProcessRefits
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.embed.texture import Texture
from oddear.errors import OddearError
from oddear.kafka.analysing import Analysing
from oddear.kafka.app import App
from oddear.kafka.groups import Budget, Judges
from oddear.kafka.index import Index, Running
from oddear.kafka.log import Log
from oddear.kafka.membership import Membership
from oddear.kafka.metrics import Metrics
from oddear.kafka.outbox import Outbox
from oddear.kafka.routes import Condition
from oddear.kafka.settings import KafkaSettings, WorkerSettings
from oddear.kafka.shared import Shared
from oddear.kafka.stages import Stages
from oddear.kafka.store import Store
from oddear.kafka.topics import ensure_topics, require_compaction, worker_topics
from oddear.kafka.watch import Watch
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import Models, Reset, differences
from oddear.pipeline.settings import AnalyseSettings, JudgeSettings

_log = logging.getLogger(__name__)

_DRAIN_SECONDS = 6
_LEAVE_SECONDS = 2.5


def connect(kafka: KafkaSettings, worker: WorkerSettings, metrics: Metrics) -> Shared:
    partitions = ensure_topics(kafka, worker_topics(kafka), notice=False)
    require_compaction(kafka)
    outbox, index = Outbox(kafka, patient=True), Index(kafka, patient=True)
    log = Log(kafka, index, outbox)
    # Its own connection, so that no verdict queues behind a snapshot.
    store = Store(kafka, index, Outbox(kafka, patient=True), partitions[kafka.state_topic])
    ThreadPoolExecutor(1).submit(store.connect)  # What fails here fails again when it matters.
    return Shared(kafka, worker, metrics, outbox, index, log, store)


def work(
    shared: Shared,
    condition: Condition,
    listener: Listener,
    analyse: AnalyseSettings,
    judge: JudgeSettings,
    detect: DetectSettings,
) -> None:
    """Until SIGTERM or SIGINT. Threads may be left waiting on Kafka, so end the process next."""
    _check_models(shared, listener.models)
    ThreadPoolExecutor(1).submit(_compile_scorer)
    refits = ProcessRefits()
    judges = Judges(judge, detect, refits, Budget(shared.worker.max_loaded_megabytes * 2**20))
    stages = Stages(shared, Analysing(shared, listener, analyse), judges)
    shared.metrics.summaries = stages.summaries
    _log.info("starting", extra={"brokers": shared.kafka.brokers, "models": listener.models})
    try:
        # Not `asyncio.run`, which would wait for tasks that wait for a broker.
        asyncio.new_event_loop().run_until_complete(_run(shared, condition, stages))
    finally:
        refits.close()
    _log.info("stopped")


def _compile_scorer() -> None:
    """Its kernels load or compile at first use, which would otherwise hold up live verdicts."""
    texture, sources = Texture(), np.arange(32)
    noise = np.random.default_rng(0).normal(0, 0.1, (len(sources), 2 * texture.rate))
    views = {texture.name: texture.embed(noise.astype(np.float32)).vectors.astype(np.float16)}
    scorer = Scorer(DetectSettings(bank_size=128))
    scorer.evict(scorer.insert(views, sources)[:1])
    scorer.score(views, sources)


def _check_models(shared: Shared, ours: Models) -> None:
    shared.index.refresh()
    stored = {name: report.summary.models for name, report in shared.index.reports.items()}
    changed = {name: how for name, its in stored.items() if its and (how := differences(its, ours))}
    for name, how in changed.items():
        problem = f"the baseline of the group {name!r} was made with other models: {'; '.join(how)}"
        if not shared.worker.start_afresh:
            others = f" (so were {len(changed) - 1} more)" if len(changed) > 1 else ""
            raise OddearError(
                f"{problem}{others}. Use the same settings, or keep both with another "
                "--topic-prefix, or discard what was learned with --start-afresh"
            )
        _log.warning("%s; it starts afresh", problem, extra={"group": name})
        shared.log.write(name, [Reset(ours)])
    shared.outbox.deliver([shared.index.record(Running(models=ours))])


async def _run(shared: Shared, condition: Condition, stages: Stages) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    membership = Membership(shared, stages)
    app = App(shared.kafka, shared.worker, membership)
    watch = Watch(shared, condition, stages, membership)
    starting = asyncio.create_task(app.start())
    failure: BaseException | None = None
    while not (stop.is_set() or failure):
        watch.look()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 0.25)
        failure = stages.failure or app.crash_reason or app.fatal_error()
        failure = failure or (starting.exception() if starting.done() else None)
    condition.not_ready = "stopping"
    await asyncio.to_thread(stages.finish, _DRAIN_SECONDS)
    await asyncio.wait([asyncio.create_task(app.leave())], timeout=_LEAVE_SECONDS)
    if failure := failure or stages.failure:
        raise _explain(shared.kafka, failure)


def _explain(kafka: KafkaSettings, failure: BaseException) -> BaseException:
    where, user = f"Kafka at {kafka.brokers}", kafka.sasl_username or "this client"
    match failure:
        case errors.GroupAuthorizationFailedError():
            return OddearError(f"{where} denies {user} the consumer group {kafka.topic_prefix}")
        case errors.TopicAuthorizationFailedError():
            return OddearError(f"{where} denies {user} the topic {failure.args[0]}")
        case errors.InvalidSessionTimeoutError():
            return OddearError(f"{where} does not allow this --session-seconds")
        case errors.KafkaError():
            return OddearError(f"{where} failed: {failure}")
    return failure
