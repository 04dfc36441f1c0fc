"""The refit: UMAP and HDBSCAN over the bank's neighbour graph."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from oddear.arrays import Floats, Ints, State

DIMENSIONS = 40
NEIGHBOURS = 15
"""The most that the graph needs for each row."""
FEWEST_ROWS = 50
"""A smaller bank is one cluster."""


def refit(job: State) -> State:
    """Each row's cluster (`labels`, -1 for none) and place on a map (`map`, `[rows, 2]`)."""
    rows = len(job["neighbours"])
    if rows < FEWEST_ROWS or (job["neighbours"] < 0).all():
        return {"labels": np.zeros(rows, np.int16), "map": np.zeros((rows, 2), np.float32)}
    import hdbscan

    # UMAP counts a row as its own first neighbour.
    graph = (
        np.column_stack([np.arange(rows), job["neighbours"]]).astype(np.int32),
        np.column_stack([np.zeros(rows), job["distances"]]).astype(np.float32),
    )
    layout = _layout(graph, n_components=DIMENSIONS, min_dist=0, n_epochs=100, init="random")
    labels = hdbscan.HDBSCAN(max(15, rows // 50), min_samples=10).fit_predict(layout)
    if labels.max() < 0:
        labels[:] = 0
    centred = layout - layout.mean(axis=0)
    flat: Floats = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    flat = _layout(graph, n_components=2, min_dist=0.1, n_epochs=30, init=flat)
    return {"labels": labels.astype(np.int16), "map": flat.astype(np.float32)}


def _layout(graph: tuple[Ints, Floats], **options: Any) -> Floats:
    rows, neighbours = graph[0].shape
    with warnings.catch_warnings():
        # It warns that a seed means one thread, and that a given graph rules out `transform`.
        warnings.simplefilter("ignore")
        reducer = _import_umap().UMAP(
            n_neighbors=neighbours, random_state=0, precomputed_knn=graph, **options
        )
        # A row that has no neighbours comes back as NaN.
        layout: Floats = np.nan_to_num(reducer.fit_transform(np.zeros((rows, 1))))
    return layout


@cache
def _import_umap() -> Any:
    """Imports umap so that it compiles only the kernels that run, and keeps them on disk.

    As it comes it compiles dozens at import, and the ones that we need again in every process.
    """
    from unittest.mock import patch

    import numba

    njit = numba.njit

    def on_demand(subject: Any = None, **options: Any) -> Any:
        def decorate(function: Callable[..., Any]) -> Any:
            ours = dict(options)
            if function.__module__.startswith("umap") and not function.__closure__:
                ours["cache"] = True
            if function.__module__ == "umap.umap_":
                # The graph takes milliseconds to build, and threads take seconds to compile.
                ours["parallel"] = False
            # The name keys numba's cache: leave alone what other programs keep there.
            function.__qualname__ += "_on_demand"
            return njit(**ours)(function)

        return decorate(subject) if hasattr(subject, "__code__") else decorate

    with patch.object(numba, "njit", on_demand):
        import umap
    return umap
