"""CNN14 runs as a chain of stages, each on the number of windows that it is fastest at."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.embed.panns import overlap
from oddear.runtime import open_session


@dataclass(frozen=True)
class Plan:
    """A stage's graphs, by file name. Each takes `features [rows, batch, channels]`."""

    graph: str
    batch: int
    for_few: str | None = None
    """The same with fewer weights, for a quarter of a batch or less."""
    for_overlap: str | None = None
    """The same for what `overlap.cut` leaves of a window."""


class Stage:
    def __init__(self, folder: Path, plan: Plan, gpu: bool) -> None:
        self._batch, self._gpu = plan.batch, gpu
        self._session = open_session(folder / plan.graph, gpu=gpu)
        self._for_few = open_session(folder / plan.for_few) if plan.for_few else self._session
        self._for_overlap = open_session(folder / plan.for_overlap) if plan.for_overlap else None

    def batches(self, count: int) -> list[slice]:
        """A small remainder joins the last batch: by itself it would read the weights again."""
        remainder = 0 if self._gpu else self._batch // 2
        starts = range(0, max(1, count - remainder), self._batch)
        return [slice(*ends) for ends in pairwise([*starts, count])]

    def run(self, features: list[Floats]) -> list[Floats]:
        """The graph's outputs for one batch."""
        count = len(features)
        session = self._for_few if 4 * count <= self._batch else self._session
        if self._gpu and count > 1:
            # cuDNN keeps plans for few sizes of batch, and a new one costs as much as 400 windows.
            features = features + features[:1] * (self._batch - count)
        outputs = session.run(None, {"features": np.concatenate(features, axis=1)})
        return [output[:count] for output in outputs] if self._gpu else list(outputs)

    def advance(self, features: list[Floats]) -> list[Floats]:
        """Each window's `[rows, 1, channels]` after this stage."""
        results: list[Floats] = []
        for part in self.batches(len(features)):
            batch = features[part]
            if self._for_overlap and results and overlap.follows(features[part.start - 1], *batch):
                (result,) = self._for_overlap.run(None, {"features": overlap.cut(*batch)})
                results.append(overlap.splice(results[-1], result))
            else:
                results += np.split(self.run(batch)[0], len(batch), axis=1)
        return results
