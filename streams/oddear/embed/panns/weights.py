"""Checks that a checkpoint is CNN14's, and folds its batch norms away."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.embed.checkpoint import read_checkpoint
from oddear.embed.panns.log_mel import BANDS, FRAMES_PER_SECOND, LogMel
from oddear.errors import OddearError

type Weights = dict[str, Floats]

BLOCKS = range(1, 7)
STFT = "spectrogram_extractor.stft.conv_{}.weight"
MEL = "logmel_extractor.melW"
NORM_PARTS = "running_mean", "running_var", "weight", "bias"
_RATE_BY_FFT = {1024: 32_000, 512: 16_000}


@dataclass(frozen=True)
class Layer:
    """A zero-padded convolution, ReLU, and 2×2 average pooling if `pooled`."""

    kernel: Floats
    """`[out, in, 3, 3]`."""
    bias: Floats
    pooled: bool


def read_weights(path: Path) -> Weights:
    """Every weight by its published name; anything missing, extra or misshapen is refused."""
    import torch

    def misfit(cause: str) -> OddearError:
        return OddearError(f"{path} is not a CNN14 checkpoint for 32 or 16 kHz: {cause}")

    state = read_checkpoint(path)
    state = state.get("model", state) if isinstance(state, Mapping) else None
    if not isinstance(state, Mapping):
        raise misfit("it holds no named weights")
    weights = {
        str(name).removeprefix("module."): value.detach().float().numpy()
        for name, value in state.items()
        if isinstance(value, torch.Tensor) and not str(name).endswith("num_batches_tracked")
    }
    fft = 512 if np.shape(weights.get(MEL, ())) == (257, BANDS) else 1024
    shapes = _shapes(fft, tags=np.size(weights.get("fc_audioset.bias", ())))
    for name, shape in shapes.items():
        if name not in weights:
            raise misfit(f"it has no {name}")
        if weights[name].shape != shape:
            raise misfit(f"its {name} is {list(weights[name].shape)}, not {list(shape)}")
        if not np.isfinite(weights[name]).all():
            raise misfit(f"its {name} holds NaN or infinity")
    if extra := weights.keys() - shapes.keys():
        raise misfit(f"it also has {min(extra)}")
    # No checkpoint states its rate, but each mel filter has unit area in hertz.
    rate = fft * BANDS / weights[MEL].sum()
    if abs(rate / rate_of(weights) - 1) > 0.02:
        raise misfit(f"its {fft}-point mel filters are for about {rate / 1000:.0f} kHz")
    return weights


def rate_of(weights: Weights) -> int:
    return _RATE_BY_FFT[weights[STFT.format("real")].shape[-1]]


def front_end(weights: Weights) -> LogMel:
    taper = weights[STFT.format("real")][0, 0]  # The filter for 0 Hz is the window itself.
    hop = rate_of(weights) // FRAMES_PER_SECOND
    return LogMel(hop, taper, weights[MEL], *_batch_norm(weights, "bn0"))


def layer(weights: Weights, block: int, index: int) -> Layer:
    scale, shift = _batch_norm(weights, f"conv_block{block}.bn{index}")
    kernel = weights[f"conv_block{block}.conv{index}.weight"] * scale[:, None, None, None]
    return Layer(kernel, shift, pooled=index == 2 and block != BLOCKS[-1])


def _batch_norm(weights: Weights, name: str) -> tuple[Floats, Floats]:
    mean, variance, gain, bias = (weights[f"{name}.{part}"] for part in NORM_PARTS)
    scale = gain / np.sqrt(variance + 1e-5)
    return scale, bias - scale * mean


def _shapes(fft: int, tags: int) -> dict[str, tuple[int, ...]]:
    bins, channels = fft // 2 + 1, 1
    shapes: dict[str, tuple[int, ...]] = {MEL: (bins, BANDS)}
    shapes |= {STFT.format(part): (bins, 1, fft) for part in ("real", "imag")}
    shapes |= {f"bn0.{part}": (BANDS,) for part in NORM_PARTS}
    for block in BLOCKS:
        for index in (1, 2):
            shapes[f"conv_block{block}.conv{index}.weight"] = (32 << block, channels, 3, 3)
            channels = 32 << block
            shapes |= {f"conv_block{block}.bn{index}.{part}": (channels,) for part in NORM_PARTS}
    for name, outputs in ("fc1", channels), ("fc_audioset", tags):
        shapes |= {f"{name}.weight": (outputs, channels), f"{name}.bias": (outputs,)}
    return shapes
