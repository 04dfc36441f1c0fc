"""An event's audio, cut from its file or its chunks, in a form that browsers play."""

import io
from collections.abc import Iterable

import numpy as np
import soundfile

from oddear.arrays import Floats
from oddear.audio.decode import Audio
from oddear.audio.resample import resample
from oddear.errors import BadAudioError
from oddear.pipeline.events import Event, Span
from oddear.pipeline.records import Chunk

EXPIRED = "This clip's audio has expired."
LONGEST_SECONDS = 120
_RATES = 8000, 48_000


def heard(event: Event) -> Span:
    """The event's span, and the second or so before it in which its first window may begin."""
    start = min([event.start_seconds, *(window.start_seconds for window in event.windows[:1])])
    return Span(start_seconds=start, end_seconds=min(event.end_seconds, start + LONGEST_SECONDS))


def cut(event: Event, pieces: Iterable[tuple[int, Audio | Chunk]]) -> bytes:
    """FLAC, from audio and the frame of the clip at which each piece of it begins.

    As the detector heard it: where pieces overlap the first stands, and a gap is silent.
    """
    span, samples, rate = heard(event), None, 0
    for at, audio in pieces:
        if samples is None:
            rate, start = audio.rate, round(span.start_seconds * audio.rate)
            frames = max(round(span.end_seconds * rate) - start, 0)
            samples, empty = np.zeros((frames, audio.channels), np.float32), np.ones(frames, bool)
        if (audio.rate, audio.channels) != (rate, samples.shape[1]):
            continue
        at += (audio.skip_to(start) if isinstance(audio, Audio) else 0) - start
        for block in audio.blocks():
            if (low := max(at, 0)) < (high := min(at + len(block), frames)):
                fresh = empty[low:high, None]
                np.copyto(samples[low:high], block[low - at : high - at], where=fresh)
                empty[low:high] = False
            if (at := at + len(block)) >= frames:
                break
    if samples is None or empty.all():
        raise BadAudioError("it does not hold this clip")
    return to_flac(samples, rate)


def to_flac(samples: Floats, rate: int) -> bytes:
    """From `[frames, channels]`."""
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    samples /= max(np.abs(samples).max(), 1)
    if samples.shape[1] > 2:
        samples = samples.mean(axis=1, keepdims=True)
    playable = int(np.clip(rate, *_RATES))
    samples = resample(samples, rate, playable).clip(-1, 1)
    soundfile.write(flac := io.BytesIO(), samples, playable, "PCM_16", format="FLAC")
    return flac.getvalue()


def from_flac(flac: bytes) -> tuple[Floats, int]:
    """`[frames, channels]` and their rate."""
    samples, rate = soundfile.read(io.BytesIO(flac), dtype="float32", always_2d=True)
    return samples, rate
