"""Joins chunks into clips, and cuts those into drafts for the models to hear."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from oddear.arrays import Floats
from oddear.audio.cut import Cut, Cutter
from oddear.pipeline.events import Ending
from oddear.pipeline.messages import PART_SECONDS
from oddear.pipeline.records import UnusableError, Upload
from oddear.pipeline.settings import AnalyseSettings

# Keeps a piece far below Kafka's record limit at any hop.
_CUTS_A_DRAFT = 32
# An unknown chunk this far behind is no repeat: the clip has started over.
_REWIND_SECONDS = 30
# On a backlog no time passes, so an abandoned clip would hold the commit back without end.
_ABANDONED_RECORDS = 200_000
_FIRST_CHECKSUMS, _CHECKSUMS = 8, 64
# Each keeps its checksums, about 10 KB at most.
_ENDED_CLIPS = 2_000
_BEFORE_ALL, _AFTER_ALL = -1, 2**30


@dataclass
class Draft:
    """A piece before the models have heard it."""

    upload: Upload
    """The record that completed it."""
    rate: int
    first_offset: int
    order: int
    fresh: bool = False
    cuts: list[Cut] = field(default_factory=list)
    ending: Ending | None = None
    cut_short: bool = False
    share: float = 1
    """How much of its file is done with it, for showing progress."""

    @property
    def part(self) -> int:
        opening = self.upload.offset // (PART_SECONDS * self.rate)
        return self._part_of(self.cuts[0]) if self.cuts else opening

    def _part_of(self, cut: Cut) -> int:
        """By where it ends, so a window across a boundary goes whole to the later part."""
        return (cut.end - 1) // (PART_SECONDS * self.rate)

    def has_room_for(self, cut: Cut) -> bool:
        if not self.cuts:
            return True
        return len(self.cuts) < _CUTS_A_DRAFT and self._part_of(cut) == self.part


@dataclass
class _Clip:
    latest: Upload
    cutter: Cutter
    channels: int
    hole: tuple[int, int]
    """The latest frames that were skipped."""
    records: deque[tuple[int, int]] = field(default_factory=deque)
    """The end frame and Kafka offset of each record that the cutter still draws on."""
    checksums: dict[tuple[int, int], int] = field(default_factory=dict)
    """Of its first and latest chunks, by offset and frames: a repeat is not a reuse of its id."""
    idle_seconds: float = 0
    size_bytes: int = 0


class OpenClips:
    def __init__(
        self, settings: AnalyseSettings, window_seconds: float, hop_seconds: float
    ) -> None:
        self._settings = settings
        self._grid = window_seconds, hop_seconds
        self._clips: OrderedDict[tuple[int, str, str, str], _Clip] = OrderedDict()
        self._ended: OrderedDict[tuple[int, str, str, str], _Clip] = OrderedDict()
        """Without them, a reused id whose first chunk is lost would pass for a repeat."""
        self._size_bytes = 0

    def __len__(self) -> int:
        return len(self._clips)

    def take(self, upload: Upload) -> Iterator[Draft]:
        """Raises `BadAudioError` for an upload that cannot be used."""
        clip = self._clips.get(upload.key)
        with upload.open() as audio:
            fresh = upload.offset == 0
            if clip and (fresh := _starts_over(clip, upload, audio.rate, audio.channels)):
                yield self._close(clip, "replaced", upload)
                clip = None
            elif not (clip or fresh) and (ended := self._ended.get(upload.key)):
                fresh = _starts_over(ended, upload, audio.rate, audio.channels)
            if fresh and not upload.source:
                raise UnusableError("empty", "it holds no audio, and ends no open clip")
            if fresh:
                self._ended.pop(upload.key, None)
            opened = clip is None
            if clip is None:
                cutter = Cutter(audio.rate, upload.offset, *self._grid)
                clip = _Clip(upload, cutter, audio.channels, (0, upload.offset))
            if clip.hole[0] <= upload.offset < upload.offset + upload.frames <= clip.hole[1]:
                raise UnusableError("late", "it came after later chunks, so its place is a dropout")

            first_offset = clip.records[0][1] if clip.records else upload.position.offset
            draft = Draft(upload, audio.rate, first_offset, 0, fresh)
            for cut in _cuts(clip, upload, audio.blocks()):
                if not draft.has_room_for(cut):
                    draft.share = min(1, cut.end / audio.rate / (audio.duration_seconds or 1e9))
                    yield draft
                    draft = Draft(upload, audio.rate, first_offset, draft.order + 1)
                draft.cuts.append(cut)
            draft.ending, draft.cut_short = "last" if upload.last else None, audio.cut_short
        self._remove(clip)
        if not upload.last:
            self._keep(clip, upload)
        elif upload.pcm:
            clip.checksums.setdefault((upload.offset, upload.frames), upload.checksum)
            self._remember(clip)
        if draft.cuts or draft.ending or opened:
            yield draft
        yield from self._enforce_limits(upload)

    def idle(self, partitions: Iterable[int], seconds: float) -> Iterator[Draft]:
        chosen = set(partitions)
        for clip in [clip for key, clip in self._clips.items() if key[0] in chosen]:
            clip.idle_seconds += seconds
            if clip.idle_seconds >= self._settings.idle_seconds:
                yield self._close(clip, "timeout")

    def needed(self) -> dict[int, int]:
        earliest: dict[int, int] = {}
        for (partition, *_), clip in self._clips.items():
            offset = clip.records[0][1]
            earliest[partition] = min(offset, earliest.get(partition, offset))
        return earliest

    def _keep(self, clip: _Clip, upload: Upload) -> None:
        cutter = clip.cutter
        if not clip.records or clip.records[-1][0] < cutter.end:
            clip.records.append((cutter.end, upload.position.offset))
            clip.checksums[upload.offset, upload.frames] = upload.checksum
            # Repeats alone would keep a clip open, and its partition's commit back, for ever.
            clip.idle_seconds = 0
        if len(clip.checksums) > _CHECKSUMS:
            del clip.checksums[next(islice(clip.checksums, _FIRST_CHECKSUMS, None))]
        while len(clip.records) > 1 and clip.records[0][0] <= cutter.needed:
            clip.records.popleft()
        clip.latest = upload.without_audio()
        notes = len(clip.records) + len(clip.checksums)
        clip.size_bytes = 4 * clip.channels * (cutter.end - cutter.needed) + 200 * notes
        self._clips[upload.key] = clip
        self._size_bytes += clip.size_bytes

    def _remove(self, clip: _Clip) -> None:
        if self._clips.pop(clip.latest.key, None):
            self._size_bytes -= clip.size_bytes

    def _remember(self, clip: _Clip) -> None:
        key, cutter = clip.latest.key, clip.cutter
        # A repeated tail says less of a clip than is known already.
        if key not in self._ended or self._ended[key].cutter.end < cutter.end:
            emptied = Cutter(cutter.rate, cutter.end, *cutter.grid)
            latest = clip.latest.without_audio()
            self._ended[key] = replace(clip, latest=latest, cutter=emptied, records=deque())
        self._ended.move_to_end(key)
        if len(self._ended) > _ENDED_CLIPS:
            self._ended.popitem(last=False)

    def _close(self, clip: _Clip, ending: Ending, successor: Upload | None = None) -> Draft:
        self._remove(clip)
        self._remember(clip)
        upload, order = (successor, _BEFORE_ALL) if successor else (clip.latest, _AFTER_ALL)
        cuts = clip.cutter.finish()
        return Draft(upload, clip.cutter.rate, clip.records[0][1], order, cuts=cuts, ending=ending)

    def _enforce_limits(self, upload: Upload) -> Iterator[Draft]:
        while self._clips:
            oldest = next(iter(self._clips.values()))
            if (
                len(self._clips) > self._settings.max_open_clips
                or self._size_bytes > self._settings.max_open_megabytes * 2**20
            ):
                yield self._close(oldest, "evicted")
            elif (
                oldest.latest.position.partition == upload.position.partition
                and upload.position.offset - oldest.latest.position.offset > _ABANDONED_RECORDS
                and upload.sent - oldest.latest.sent > self._settings.idle_seconds
            ):
                yield self._close(oldest, "timeout")
            else:
                return


def _starts_over(clip: _Clip, upload: Upload, rate: int, channels: int) -> bool:
    if upload.pcm is None:
        return True
    if not upload.source:
        return False
    if (rate, channels) != (clip.cutter.rate, clip.channels):
        return True
    if (known := clip.checksums.get((upload.offset, upload.frames))) is not None:
        return upload.checksum != known
    if upload.offset == 0:
        return clip.hole != (0, upload.frames)
    return upload.offset + upload.frames < clip.cutter.end - _REWIND_SECONDS * rate


def _cuts(clip: _Clip, upload: Upload, blocks: Iterable[Floats]) -> Iterator[Cut]:
    if upload.frames and upload.offset > clip.cutter.end:
        yield from clip.cutter.finish(short_window=False)
        clip.hole = clip.cutter.end, upload.offset
        clip.cutter = Cutter(clip.cutter.rate, upload.offset, *clip.cutter.grid)
    at = upload.offset
    for block in blocks:
        # Where chunks overlap, the frames that came first stand.
        yield from clip.cutter.add(block[clip.cutter.end - at :])
        at += len(block)
    if upload.last:
        yield from clip.cutter.finish()
