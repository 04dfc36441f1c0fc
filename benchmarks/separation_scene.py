"""Target sounds over changing backgrounds, and a separator that knows the truth."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from numpy.random import Generator

from oddear.arrays import Floats
from oddear.audio.decode import open_audio
from oddear.audio.files import find_audio
from oddear.audio.resample import resample
from oddear.demo import sounds
from oddear.separate.spectrum import RATE, istft, stft

CLIP = 5 * RATE
CLIPS = 190
RUN = 12
"""A background lasts for up to this many clips."""
_CLASSES = ("rain", "sea_waves", "crackling_fire", "helicopter", "clock_tick", "thunderstorm")
BACKGROUNDS = {
    "steady": ["machine", "ambient/rain.ogg", "ambient/waves.ogg"],
    "with birds": ["machine", "ambient/birds.ogg", "ambient/rain.ogg", "ambient/waves.ogg"],
    "ever new": ["ambient", *(f"esc50/{name}" for name in _CLASSES)],
}

Kind = Literal["normal", "target", "residual"]


@dataclass(frozen=True)
class Clip:
    kind: Kind
    """Which track holds an anomaly."""
    target: Floats
    mix: Floats


class IdealMask:
    """Gives each bin's share of the power that is truly the target's. No model can know that."""

    version, query, rate = "ideal", "the true target", RATE

    def __init__(self, clips: list[Clip]) -> None:
        # The interface gives only samples, so a window is known by its first ones.
        self._targets = {
            clip.mix[start : start + RATE // 4].tobytes(): clip.target[start:]
            for clip in clips
            for start in range(0, CLIP, RATE)
        }

    def target(self, blocks: Floats) -> Floats:
        return np.stack([self._masked(block) for block in blocks])

    def _masked(self, mix: Floats) -> Floats:
        both, wanted = stft(mix), stft(self._targets[mix[: RATE // 4].tobytes()][: len(mix)])
        power, other = np.abs(wanted) ** 2, np.abs(both - wanted) ** 2
        return istft(both * (power / (power + other + 1e-20)), len(mix))


def make_scene(audio: Path, sound: str, backgrounds: str, seed: int) -> list[Clip]:
    """In the order heard. One clip in 20 has an odd target, and one in 20 has speech behind it."""
    rng = np.random.default_rng(seed)
    kinds: list[Kind] = ["normal"] * CLIPS
    for count, index in enumerate(rng.choice(CLIPS, CLIPS // 20 * 2, replace=False)):
        kinds[index] = "target" if count % 2 else "residual"
    targets = _gearbox(audio, kinds, rng) if sound == "gearbox" else _eating(kinds, rng)
    level = float(np.median([target.std() for target in targets]))
    speakers = find_audio([audio / "speech"])
    clips = []
    behind = _backgrounds([audio / name for name in BACKGROUNDS[backgrounds]], rng)
    for kind, target, background in zip(kinds, targets, behind[:CLIPS], strict=True):
        mix = target / level + background
        if kind == "residual":
            words = _read(speakers[rng.integers(len(speakers))])[RATE // 2 : 5 * RATE // 2]
            start = rng.integers(CLIP - len(words))
            mix[start : start + len(words)] += _at_level(words, rng.uniform(-6, 3))
        # Quiet enough that no mix clips.
        clips.append(Clip(kind, np.float32(0.01) * target / level, np.float32(0.01) * mix))
    return clips


def write_scene(clips: list[Clip], folder: Path) -> list[Path]:
    files = [folder / f"{index:04}.wav" for index in range(len(clips))]
    for file, clip in zip(files, clips, strict=True):
        soundfile.write(file, clip.mix, RATE, "FLOAT")
    return files


def _gearbox(audio: Path, kinds: list[Kind], rng: Generator) -> list[Floats]:
    """Gains vary, so that loudness does not give the faulty recordings away."""
    sound, faulty = (_cuts(audio / "gear" / state) for state in ("normal", "faulty"))
    pools = [faulty if kind == "target" else sound for kind in kinds]
    return [_at_level(pool.pop(rng.integers(len(pool))), rng.uniform(-3, 3)) for pool in pools]


def _eating(kinds: list[Kind], rng: Generator) -> list[Floats]:
    """The anomaly is the bowl falling."""
    bowl = sounds.Bowl.draw(rng)
    meals = [sounds.eating(bowl, rng) for _ in kinds]
    return [
        resample(sounds.with_bang(meal, rng) if kind == "target" else meal, sounds.RATE, RATE)
        for kind, meal in zip(kinds, meals, strict=True)
    ]


def _backgrounds(sources: list[Path], rng: Generator) -> list[Floats]:
    """Runs of one kind, each 0 to 12 dB below the target. No audio is used twice."""
    kinds = [_cuts(source) for source in sources]
    runs = [cuts[at : at + RUN] for cuts in kinds for at in range(0, len(cuts), RUN)]
    levels = {index: rng.uniform(-12, 0) for index in rng.permutation(len(runs))}
    return [_at_level(cut, level_db) for index, level_db in levels.items() for cut in runs[index]]


def _cuts(source: Path) -> list[Floats]:
    """Whole clips, less those that are padded with digital silence."""
    recordings = map(_read, find_audio([source]))
    cuts = (x[at : at + CLIP] for x in recordings for at in range(0, len(x), CLIP))
    return [np.resize(c, CLIP) for c in cuts if np.count_nonzero(np.abs(c) > 1e-7) > 0.95 * CLIP]


@cache
def _read(path: Path) -> Floats:
    with open_audio(path) as audio:
        return resample(np.concatenate(list(audio.blocks())).mean(axis=1), audio.rate, RATE)


def _at_level(sound: Floats, level_db: float) -> Floats:
    return sound * np.float32(10 ** (level_db / 20) / sound.std())
