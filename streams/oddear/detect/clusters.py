"""The refit: UMAP and HDBSCAN over the bank's neighbour graph."""

import warnings

import numpy as np

from oddear.arrays import Floats, Ints, State

DIMENSIONS = 40
FEWEST_ROWS = 50


def refit(job: State) -> State:
    """Each row's cluster (`labels`, -1 for none) and place on a map (`map`, `[rows, 2]`)."""
    rows = len(job["neighbours"])
    if rows < FEWEST_ROWS:
        return {"labels": np.zeros(rows, np.int16), "map": np.zeros((rows, 2), np.float32)}
    import hdbscan

    layout = _layout(job["neighbours"], job["distances"])
    labels = hdbscan.HDBSCAN(max(15, rows // 50), min_samples=10).fit_predict(layout)
    centred = layout - layout.mean(axis=0)
    flat = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return {"labels": labels.astype(np.int16), "map": flat.astype(np.float32)}


def _layout(neighbours: Ints, distances: Floats) -> Floats:
    import umap

    rows = len(neighbours)
    graph = (
        np.column_stack([np.arange(rows), neighbours]).astype(np.int32),
        np.column_stack([np.zeros(rows), distances]).astype(np.float32),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reducer = umap.UMAP(
            graph[0].shape[1],
            DIMENSIONS,
            min_dist=0,
            n_epochs=100,
            init="random",
            random_state=0,
            precomputed_knn=graph,
        )
        return np.nan_to_num(reducer.fit_transform(np.zeros((rows, 1))))
