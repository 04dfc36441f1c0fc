"""Analyse: records of audio in, each second's health and each window's vectors out."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from oddear.arrays import Floats
from oddear.audio.cut import Cut, mix_down
from oddear.errors import BadAudioError
from oddear.health.head import READINGS
from oddear.pipeline.chunks import Draft, OpenClips
from oddear.pipeline.events import Rejection
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import Piece, rows_of
from oddear.pipeline.records import Record, UnusableError, parse, reject
from oddear.pipeline.settings import AnalyseSettings

# About 64 windows and as many seconds: enough to keep a model busy, and soon done.
_BATCH_CUTS = 128
_BATCH_DRAFTS = 1024
_BATCH_BYTES = 64 * 2**20


@dataclass
class Analysed:
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    """By group, in the order in which they must reach its judge."""
    rejections: list[Rejection] = field(default_factory=list)
    audio_seconds: float = 0
    stage_seconds: dict[str, float] = field(default_factory=dict)


class Analyser:
    """Remembers only the last window of each open clip, and batches across devices."""

    def __init__(
        self,
        listener: Listener,
        settings: AnalyseSettings,
        *,
        topic: str = "oddear.audio",
        origin: str = "",
    ) -> None:
        self._listener, self._topic, self._origin = listener, topic, origin
        self._clips = OpenClips(settings, listener.window_seconds, listener.hop_seconds)

    @property
    def open_clips(self) -> int:
        return len(self._clips)

    def take(self, records: Iterable[Record], now: float) -> Iterator[Analysed]:
        """Lazily, a bounded batch at a time."""
        return self._analyse((item for record in records for item in self._cut(record)), now)

    def idle(self, partitions: Iterable[int], seconds: float, now: float) -> Iterator[Analysed]:
        """Tells of time in which these partitions had no backlog. No other time is idle time."""
        return self._analyse(self._clips.idle(partitions, seconds), now)

    def needed(self) -> dict[int, int]:
        """By partition, the earliest offset from which a replay rebuilds every open clip."""
        return self._clips.needed()

    def _cut(self, record: Record) -> Iterator[Draft | Rejection]:
        try:
            yield from self._clips.take(parse(record))
        except BadAudioError as error:
            cause = error.cause if isinstance(error, UnusableError) else "decode"
            yield reject(record, self._topic, self._origin, cause, str(error))

    def _analyse(self, items: Iterable[Draft | Rejection], now: float) -> Iterator[Analysed]:
        started = time.perf_counter()
        for batch in batches(items):
            decode_seconds = time.perf_counter() - started
            analysed = hear(self._listener, batch, self._origin, now)
            analysed.stage_seconds["decode"] = decode_seconds
            yield analysed
            started = time.perf_counter()


def batches(items: Iterable[Draft | Rejection]) -> Iterator[list[Draft | Rejection]]:
    batch: list[Draft | Rejection] = []
    cuts = size_bytes = 0
    for item in items:
        batch.append(item)
        if isinstance(item, Draft):
            cuts += len(item.cuts)
            size_bytes += sum(cut.samples.nbytes for cut in item.cuts)
        if cuts >= _BATCH_CUTS or size_bytes >= _BATCH_BYTES or len(batch) >= _BATCH_DRAFTS:
            yield batch
            batch, cuts, size_bytes = [], 0, 0
    if batch:
        yield batch


def hear(listener: Listener, batch: list[Draft | Rejection], origin: str, now: float) -> Analysed:
    """Runs the models over a batch. It keeps nothing, so batches may run side by side."""
    drafts = [item for item in batch if isinstance(item, Draft)]
    cuts = [(cut, draft.rate) for draft in drafts for cut in draft.cuts]

    started = time.perf_counter()
    seconds = [(cut.samples, rate) for cut, rate in cuts if not cut.is_window]
    readings = listener.health.read(seconds) if seconds else np.empty((0, len(READINGS)), "f4")
    checked = time.perf_counter()
    windows = [
        (mix_down(c.samples), rate) for c, rate in cuts if c.is_window and listener.embedders
    ]
    tracks, tags = listener.embed(windows) if windows else ({}, {})

    analysed = Analysed(
        rejections=[item for item in batch if isinstance(item, Rejection)],
        audio_seconds=sum((c.end - c.start) / rate for c, rate in cuts if not c.is_window),
        stage_seconds={"health": checked - started, "embed": time.perf_counter() - checked},
    )
    models, its_seconds, its_windows = listener.models, slice(0, 0), slice(0, 0)
    for draft in drafts:
        upload = draft.upload
        second_spans = _spans([cut for cut in draft.cuts if not cut.is_window], draft.rate)
        window_spans = _spans([cut for cut in draft.cuts if cut.is_window and tracks], draft.rate)
        its_seconds = slice(its_seconds.stop, its_seconds.stop + len(second_spans))
        its_windows = slice(its_windows.stop, its_windows.stop + len(window_spans))
        piece = Piece(
            device=upload.device,
            clip=upload.clip,
            part=draft.part,
            origin=origin,
            partition=upload.position.partition,
            offset=upload.position.offset,
            order=draft.order,
            first_offset=draft.first_offset,
            began=upload.began,
            sent=upload.sent,
            heard=now,
            fresh=draft.fresh,
            ending=draft.ending,
            cut_short=draft.cut_short,
            file=upload.file,
            models=models,
            seconds=second_spans,
            readings=readings[its_seconds],
            windows=window_spans,
            tracks=rows_of(tracks, its_windows) if len(window_spans) else {},
            tags={track: track_tags[its_windows] for track, track_tags in tags.items()},
        )
        analysed.pieces.setdefault(upload.group, []).append(piece)
    return analysed


def _spans(cuts: list[Cut], rate: int) -> Floats:
    return np.array([(cut.start / rate, cut.end / rate) for cut in cuts]).reshape(-1, 2)
