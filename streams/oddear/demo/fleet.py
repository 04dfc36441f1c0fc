"""Six bowls that report meal after meal, a few of them with something planted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from oddear.arrays import Floats
from oddear.demo import sounds

BOWLS = 6
CLIP_SECONDS = 5
ROUND_CLIPS = 192
"""Each round plants everything once, after enough ordinary meals to learn from."""

_PLANTED: dict[int, tuple[str, Callable[[Floats, np.random.Generator], Floats]]] = {
    150: ("a bang", sounds.with_bang),
    157: ("a tone", sounds.with_tone),
    164: ("clipping", sounds.clipped),
    171: ("hum", sounds.with_hum),
    178: ("a dead microphone", sounds.dead),
}


@dataclass(frozen=True)
class Meal:
    device: str
    clip: str
    samples: Floats
    planted: str | None


def meals(seed: int = 0) -> Iterator[Meal]:
    """Without end, from each bowl in turn."""
    rng = np.random.default_rng(seed)
    bowls = [sounds.Bowl.draw(rng) for _ in range(BOWLS)]
    for index in count():
        turn, bowl = divmod(index, BOWLS)
        samples, planted = sounds.eating(bowls[bowl], rng, CLIP_SECONDS), None
        if index % ROUND_CLIPS in _PLANTED:
            planted, plant = _PLANTED[index % ROUND_CLIPS]
            samples = plant(samples, rng)
        yield Meal(f"bowl-{bowl + 1}", f"meal-{turn + 1:03}", samples.astype(np.float32), planted)
