"""The Winograd graphs against plain convolutions, on a narrow CNN14 that needs no torch."""

import numpy as np
import pytest

from oddear.embed.panns.graphs import write_for_cpu, write_for_gpu
from oddear.embed.panns.probes import disagreement
from oddear.embed.panns.weights import BLOCKS, NORM_PARTS
from oddear.embed.panns.winograd import tile_axis
from oddear.runtime import open_session


@pytest.mark.parametrize(("length", "tile"), [(1, 3), (2, 2), (4, 4), (6, 3), (25, 5), (50, 8)])
def test_tiles_filter_an_axis_as_numpy_does(length, tile):
    random = np.random.default_rng(0)
    x, taps = random.normal(size=length), random.normal(size=3)
    axis = tile_axis(length, tile, length)
    tiles = np.append(x, 0)[axis.reads.clip(-1, length)]
    y = axis.finish @ ((axis.weigh @ taps)[:, None] * (axis.start @ tiles))
    assert y.T.ravel()[:length] == pytest.approx(np.correlate(np.pad(x, 1), taps))


def narrow_weights(random):
    weights, inputs = {}, 1
    for block in BLOCKS:
        for index in (1, 2):
            outputs = 8 + 2 * block + index
            kernel = random.normal(0, 0.5 / inputs**0.5, (outputs, inputs, 3, 3))
            weights[f"conv_block{block}.conv{index}.weight"] = kernel
            for part in NORM_PARTS:
                weights[f"conv_block{block}.bn{index}.{part}"] = random.uniform(0.5, 1, outputs)
            inputs = outputs
    for name in "fc1", "fc_audioset":
        weights[f"{name}.weight"] = random.normal(0, 0.1, (inputs, inputs))
        weights[f"{name}.bias"] = random.normal(0, 0.1, inputs)
    return weights


@pytest.mark.parametrize("frames", [51, 64, 97, 101, 201, 256, 331, 1001])
def test_both_kinds_of_graph_agree_at_any_window_length(frames, tmp_path):
    random = np.random.default_rng(frames)
    weights, features = narrow_weights(random), random.standard_normal((frames, 3, 64), np.float32)
    embeddings = []
    for write in write_for_cpu, write_for_gpu:
        x = features
        for name in write(weights, frames, tmp_path):
            x = open_session(tmp_path / name).run(None, {"features": x})[0]
        embeddings.append(x)
    assert disagreement(*embeddings) < 1e-4
    assert disagreement(embeddings[0][::-1], embeddings[1]) > 1e-3
