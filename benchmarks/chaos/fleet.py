"""Seeded devices whose records interleave, and the events and rejections that they are owed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from benchmarks.client import Client, Json, as_chunks, as_file
from oddear.arrays import Floats
from oddear.demo import sounds

RATE = sounds.RATE // 2
DEVICES, STREAMS, GROUPS = 16, 3, 3

Record = tuple[bytes, Json]


@dataclass
class Fleet:
    seed: int
    clips: int = 0
    owed: dict[tuple[str, str, int], float] = field(default_factory=dict)
    """The seconds of audio in each device's clip's part."""
    unusable: set[tuple[str, str]] = field(default_factory=set)
    ending: bool = False

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        bowls = [sounds.Bowl.draw(self._rng) for _ in range(GROUPS)]
        self._meals = [sounds.eating(bowl, self._rng, 120)[::2] for bowl in bowls]
        self._devices = {
            n: (self._stream if n < STREAMS else self._clips)(f"device-{n}", n % GROUPS)
            for n in range(DEVICES)
        }

    def send_until(self, client: Client, clips: int) -> None:
        while self.clips < clips:
            self._send_one(client)

    def finish(self, client: Client) -> None:
        self.ending = True
        while self._devices:
            self._send_one(client)
        client.flush()

    def _send_one(self, client: Client) -> None:
        number = int(self._rng.choice(list(self._devices)))
        if record := next(self._devices[number], None):
            client.send(
                f"device-{number}", record[0], group=f"group-{number % GROUPS}", **record[1]
            )
        else:
            del self._devices[number]

    def _clips(self, device: str, group: int) -> Iterator[Record]:
        """Files, chunks, a chunk sent twice, a clip left open, and garbage."""
        while not self.ending:
            self.clips += 1
            clip, draw = f"clip-{self.clips}", self._rng.random()
            samples = self._sound(group, int(self._rng.uniform(1, 3) * RATE))
            if draw < 0.01:
                self.unusable.add((device, clip))
                yield b"this is not audio", {"clip": clip}
                continue
            self.owed[device, clip, 0] = len(samples) / RATE
            if draw < 0.4:
                yield as_file(samples, RATE), {"clip": clip}
                continue
            frames = int(self._rng.uniform(0.3, 1.2) * RATE)
            for value, headers in as_chunks(samples, RATE, frames, last=draw < 0.99):
                repeats = 2 if "last" not in headers and self._rng.random() < 0.02 else 1
                yield from [(value, headers | {"clip": clip})] * repeats

    def _stream(self, device: str, group: int) -> Iterator[Record]:
        frames, last = 0, False
        while not last:
            last, samples = self.ending, self._sound(group, int(0.7 * RATE))
            for value, headers in as_chunks(samples, RATE, RATE, start=frames, last=last):
                yield value, headers | {"clip": "live"}
            frames += len(samples)
        seconds = frames / RATE
        for part in range(math.ceil(seconds / 30)):
            self.owed[device, "live", part] = min(30, seconds - 30 * part)

    def _sound(self, group: int, frames: int) -> Floats:
        meal = self._meals[group]
        samples = meal[self._rng.integers(len(meal) - frames) :][:frames]
        if self._rng.random() < 0.02:
            return sounds.clipped(samples, self._rng)
        return samples + self._rng.normal(0, 0.001, frames)
