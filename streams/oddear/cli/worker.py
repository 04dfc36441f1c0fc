"""`oddear worker`"""

import logging
import os
import signal
import sys

import click

from oddear.cli.options import with_settings
from oddear.detect.settings import DetectSettings
from oddear.embed.settings import EmbedSettings
from oddear.errors import OddearError
from oddear.kafka.logs import log_as_json
from oddear.kafka.settings import KafkaSettings, WorkerSettings
from oddear.pipeline.settings import (
    AnalyseSettings,
    HealthSettings,
    JudgeSettings,
    SeparateSettings,
)

_log = logging.getLogger(__name__)


@click.command("worker")
@with_settings(
    kafka=KafkaSettings,
    worker=WorkerSettings,
    embed=EmbedSettings,
    health=HealthSettings,
    separate=SeparateSettings,
    analyse=AnalyseSettings,
    judge=JudgeSettings,
    detect=DetectSettings,
)
def command(
    kafka: KafkaSettings,
    worker: WorkerSettings,
    embed: EmbedSettings,
    health: HealthSettings,
    separate: SeparateSettings,
    analyse: AnalyseSettings,
    judge: JudgeSettings,
    detect: DetectSettings,
) -> None:
    """Run the service: audio in from Kafka, events and alerts out.

    It creates its topics where it may, and keeps all that it learns in Kafka. Start more workers
    with the same settings to share the load. SIGTERM or Ctrl-C ends it within 10 s.
    """
    from oddear.kafka.metrics import Metrics
    from oddear.kafka.routes import Condition, serve

    log_as_json(worker.log_level)
    # As a container's first process it would otherwise ignore SIGTERM while it starts.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    metrics, condition, status = Metrics(), Condition(), 1
    try:
        serve(worker, metrics, condition)
        from oddear.kafka.worker import connect, work
        from oddear.pipeline.models import load_models

        shared = connect(kafka, worker, metrics)
        condition.not_ready = "loading the models"
        work(shared, condition, load_models(embed, health, separate), analyse, judge, detect)
        status = 0
    except KeyboardInterrupt:
        status = 0
    except (OddearError, OSError) as error:
        _log.error("%s", error)
    except Exception:
        _log.exception("the worker failed; nothing unfinished was committed")
    sys.stderr.flush()
    os._exit(status)  # A clean exit would wait for threads that may be waiting for a broker.
