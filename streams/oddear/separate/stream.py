"""Separates audio of any length and rate, in overlapping segments that leave no seam."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddear.arrays import Floats
from oddear.audio.resample import resample
from oddear.separate.separator import Separator

SEGMENT_SECONDS = 5  # The length that AudioSep was trained on.
OVERLAP_SECONDS = 1


def split(
    separator: Separator, blocks: Iterable[Floats], rate: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yields stretches of target and residual that add up to the input, at the input's rate.

    Blocks are `[frames]` or `[frames, channels]`, and their sizes do not change the result.
    """
    overlap = OVERLAP_SECONDS * rate
    # A segment is least sure at its ends, where this fade is flat at zero.
    fade_in = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32)) ** 2
    tail: Floats | None = None
    for segment, last in _segments(blocks, SEGMENT_SECONDS * rate, overlap):
        target = _target(separator, segment, rate)
        if tail is not None:
            target[:overlap] = tail + (fade_in * (target[:overlap] - tail).T).T
        done = len(segment) if last else len(segment) - overlap
        tail = target[done:]
        yield target[:done], segment[:done] - target[:done]


def _segments(blocks: Iterable[Floats], size: int, overlap: int) -> Iterator[tuple[Floats, bool]]:
    held: list[Floats] = []
    frames = 0
    for block in blocks:
        held.append(block)
        frames += len(block)
        if frames > size:
            audio = np.concatenate(held, dtype=np.float32)
            while len(audio) > size:
                yield audio[:size], False
                audio = audio[size - overlap :]
            held, frames = [audio], len(audio)
    if frames:
        yield np.concatenate(held, dtype=np.float32), True


def _target(separator: Separator, segment: Floats, rate: int) -> Floats:
    # A sample that is no number stays in the residual, and spoils nothing else.
    channels = np.nan_to_num(segment, posinf=0, neginf=0).reshape(len(segment), -1)
    # Resampling rounds a length, each way; a little silence keeps the result from falling short.
    spare = 0 if rate == separator.rate else rate // separator.rate + 2
    heard = resample(np.pad(channels, [(0, spare), (0, 0)]), rate, separator.rate)
    target = resample(separator.target(heard.T).T, separator.rate, rate)
    return np.array(target[: len(segment)]).reshape(segment.shape)
