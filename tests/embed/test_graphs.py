"""The Winograd graphs against plain convolutions, on a narrow CNN14 that needs no torch."""

import numpy as np
import pytest

from oddear.embed.panns import overlap
from oddear.embed.panns.graphs import write_for_cpu, write_for_gpu
from oddear.embed.panns.probes import disagreement
from oddear.embed.panns.stages import Stage
from oddear.embed.panns.weights import BLOCKS, MEL, NORM_PARTS, STFT, front_end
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
    weights, inputs = {f"bn0.{part}": random.uniform(0.5, 1, 64) for part in NORM_PARTS}, 1
    weights[STFT.format("real")] = np.hanning(512)[None, None]
    weights[MEL] = random.uniform(0, 1, (257, 64)) ** 100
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
    return {name: array.astype(np.float32) for name, array in weights.items()}


@pytest.mark.parametrize("frames", [51, 64, 97, 101, 201, 256, 331, 1001])
@pytest.mark.parametrize("count", [1, 5])
def test_both_kinds_of_graph_agree_at_any_window_length(frames, count, tmp_path):
    random = np.random.default_rng(frames)
    weights = narrow_weights(random)
    windows = random.standard_normal((count, (frames - 1) * 160), np.float32) / 10
    embeddings = []
    for gpu, write, start in (
        (False, write_for_cpu, front_end(weights)),
        (True, write_for_gpu, np.atleast_2d),
    ):
        stages = [Stage(tmp_path, plan, gpu) for plan in write(weights, frames, tmp_path)]
        x = [start(window)[:, None] for window in windows]
        for stage in stages[:-1]:
            x = stage.advance(x)
        last = stages[-1]
        embeddings.append(np.concatenate([last.run(x[part])[0] for part in last.batches(count)]))
    assert disagreement(*embeddings) < 1e-4
    assert count == 1 or disagreement(embeddings[0][::-1], embeddings[1]) > 1e-3


@pytest.mark.parametrize("frames", [81, 201, 401])
def test_a_window_spliced_from_its_neighbour_equals_the_window_computed_whole(frames, tmp_path):
    random = np.random.default_rng(frames)
    plan = write_for_cpu(narrow_weights(random), frames, tmp_path)[0]

    def run(name, features):
        return open_session(tmp_path / name).run(None, {"features": features})[0]

    before, current = random.standard_normal((2, frames, 1, 64), np.float32)
    assert not overlap.follows(before, current)
    half = frames // 2
    current[6 : half - 2] = before[half + 6 : -3]
    assert overlap.follows(before, current)
    spliced = overlap.splice(run(plan.graph, before), run(plan.for_overlap, overlap.cut(current)))
    assert disagreement(spliced, run(plan.graph, current)) < 1e-4
    for edge in 6, half - 3:
        changed = current.copy()
        changed[edge, 0, 9] += 0.02
        assert not overlap.follows(before, changed)
