import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from oddear.demo import sounds
from oddear.embed.texture import Texture


@pytest.fixture(scope="session")
def hear():
    """Clips to their windows' views and sources; the sources count up from `first`."""

    def hear(clips, first=0):
        windows = [sliding_window_view(clip, 2 * sounds.RATE)[:: sounds.RATE] for clip in clips]
        vectors = np.concatenate([Texture().embed(some).vectors for some in windows])
        sources = np.repeat(first + np.arange(len(clips)), [len(some) for some in windows])
        return {"texture": vectors.astype(np.float16)}, sources

    return hear


@pytest.fixture(scope="session")
def bowl():
    return sounds.Bowl.draw(np.random.default_rng(0))


@pytest.fixture(scope="session")
def meals(hear, bowl):
    """Eighty ordinary clips of one bowl."""
    rng = np.random.default_rng(1)
    return hear([sounds.eating(bowl, rng) for _ in range(80)])
