"""Sends a live source as one clip, reconnecting when it breaks and marking what was missed."""

import logging
import queue
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from oddear.arrays import Floats
from oddear.errors import OddearError
from oddear.kafka.sender import LIVE_CHUNK_SECONDS, Sender, Stream, new_clip_id
from oddear.retry import Backoff
from oddear.sources.connect import Source, UnavailableError
from oddear.sources.pipe import Feed

_log = logging.getLogger(__name__)

_STEADY_SECONDS = 10
_FIRST_ATTEMPTS = 5


@dataclass
class _Block:
    feed: Feed
    samples: Floats | bytes
    connected: float
    heard: float
    """When its last frame was heard. Both are by the monotonic clock."""


def send_live(
    sender: Sender,
    source: Source,
    device: str,
    group: str,
    stop: threading.Event,
    *,
    realtime: bool = False,
) -> None:
    """Until the source ends or `stop` is set.

    The source is read in a thread, so that a stalled one holds up neither Kafka nor stopping.
    """
    arrivals: queue.Queue[_Block | Exception | None] = queue.Queue(maxsize=16)
    threading.Thread(target=_listen, args=(source, arrivals, stop), daemon=True).start()
    stream: Stream | None = None
    previous: _Block | None = None
    while not (stop.is_set() and arrivals.empty()):
        try:
            block = arrivals.get(timeout=0.2)
        except queue.Empty:
            sender.delivery.poll(0)
            continue
        if block is None:
            break
        if isinstance(block, Exception):
            if stream is not None:
                stream.close(cut_short=True)
            if isinstance(block, OddearError):
                raise OddearError(f"{source.name}: {block}") from None
            raise block
        feed = block.feed
        layout = feed.rate, feed.channels, feed.encoding
        if stream is None or layout != (stream.rate, stream.channels, stream.encoding):
            if stream is not None:
                stream.close()
            began = datetime.now(UTC) - timedelta(seconds=time.monotonic() - block.connected)
            clip = new_clip_id(source.name.rpartition("/")[2])
            stream = sender.stream(
                device,
                *layout,
                group=group,
                clip=clip,
                began=began,
                live=False if realtime and not feed.endless else feed.endless,
            )
            _log.info("sending %s as the clip %s", source.name, clip)
        elif previous is not None and feed is not previous.feed:
            stream.skip(missed := block.connected - previous.heard)
            _log.warning("%s is back; %.1f s are marked as a gap", source.name, missed)
        stream.write(block.samples)
        if realtime and not feed.endless:
            stream.wait_until_due()
        previous = block
    if stream is None or previous is None:
        raise OddearError(f"{source.name}: no audio arrived")
    stream.close(cut_short=previous.feed.cut_short and not previous.feed.endless)
    if previous.feed.endless is False and stop.is_set():
        raise OddearError(f"{source.name}: stopped before its end")


def _listen(
    source: Source, arrivals: queue.Queue[_Block | Exception | None], stop: threading.Event
) -> None:
    """A source that has never worked is given up soon, as a mistake; one that has, never."""
    backoff, attempts, worked = Backoff(), 0, False
    try:
        while not stop.is_set():
            connected, endless, cause = time.monotonic(), True, "it ended"
            attempts += 1
            try:
                with source.connect() as feed:
                    endless = bool(feed.endless)
                    heard = time.monotonic()
                    for samples in feed.blocks:
                        # A stalled connection gives up its last block only when it times out.
                        heard = min(time.monotonic(), heard + 2 * LIVE_CHUNK_SECONDS)
                        arrivals.put(_Block(feed, samples, connected, heard))
                        worked = True
                        if time.monotonic() - connected > _STEADY_SECONDS:
                            backoff.reset()
                        if stop.is_set():
                            return
                if not endless:
                    break
            except OddearError as error:
                may_pass = isinstance(error, UnavailableError) and attempts < _FIRST_ATTEMPTS
                if not (endless and (worked or may_pass)):
                    raise
                cause = str(error)
            delay = backoff.next_seconds()
            _log.warning("%s: %s; reconnecting in %.1f s", source.name, cause, delay)
            stop.wait(delay)
        arrivals.put(None)
    except Exception as error:
        arrivals.put(error)
