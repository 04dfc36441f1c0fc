"""A small network that hears what stands out from a window's own background.

It is trained on synthetic sound alone; models/foreground holds the recipe and the model card.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddear.arrays import Floats, Ints
from oddear.embed.texture_spectrum import LINE_BINS, LINE_HZ, decibels

STRIDES = ((2, 8), (2, 2), (1, 1), (1, 1))
_RUN = 8
WEIGHTS = Path(__file__).with_suffix(".npz")

_PITCHES_HZ = np.geomspace(75, 600, 64)
_HARMONIC = LINE_HZ[LINE_BINS == 1, None] / _PITCHES_HZ
_FADE = np.clip(2 * _HARMONIC - 0.5, 0, 1) * np.exp(-((_HARMONIC / 10) ** 2))
_COMBS = np.cos(2 * np.pi * _HARMONIC) * _FADE
_COMBS -= _FADE * _COMBS.sum(axis=0) / _FADE.sum(axis=0)
_COMBS = (_COMBS / np.linalg.norm(_COMBS, axis=0)).astype(np.float32)


def relief(power: Floats) -> Floats:
    """The network's input, `[..., frames, 224]`: lines above their background, then pitches."""
    floor = power.mean(axis=(-2, -1), keepdims=True) * np.float32(1e-6)
    levels = decibels(power + floor) * np.float32(0.1)
    ordered = np.sort(levels, axis=-2)
    frames = levels.shape[-2]
    levels -= ordered[..., frames // 8 : frames * 5 // 8, :].mean(axis=-2, keepdims=True)
    np.maximum(levels, -0.3, out=levels)
    return np.concatenate([levels, levels[..., : len(_COMBS)] @ _COMBS], axis=-1)


@cache
def _weights() -> dict[str, Floats]:
    with np.load(WEIGHTS) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


@cache
def _patch_places(frames: int, lines: int, layer: int) -> Ints:
    """Where each output's inputs lie in the flattened `[frames, lines]` grid."""
    grid = np.arange(frames * lines).reshape(frames, lines)
    time_step, line_step = STRIDES[layer]
    shape = _weights()[f"kernel{layer}"].shape
    # The first layer's strides are whole runs of lines, which are gathered as if channels.
    width, line_step = (
        (shape[1] // _RUN, line_step // _RUN) if layer == 0 else (shape[1], line_step)
    )
    return sliding_window_view(grid, (shape[0], width))[::time_step, ::line_step].copy()


def listen(power: Floats) -> tuple[Floats, Floats]:
    """The log-odds of a foreground `[windows, 1]`, and the layer below them `[windows, 64]`."""
    weights, windows = _weights(), len(power)
    x = relief(power).reshape(windows, power.shape[1], -1, _RUN)
    for layer in range(len(STRIDES)):
        kernel, places = weights[f"kernel{layer}"], _patch_places(*x.shape[1:3], layer)
        kernel = kernel.reshape(-1, kernel.shape[-1])
        patches = x.reshape(windows, -1, x.shape[-1]).take(places, axis=1)
        x = patches.reshape(windows, -1, len(kernel)) @ kernel
        x += weights[f"bias{layer}"]
        x = np.maximum(x, 0, out=x).reshape(windows, *places.shape[:2], -1)
    pooled = np.concatenate([x.mean(axis=1), x.max(axis=1)], axis=-1)
    hidden = np.maximum(pooled @ weights["hidden"] + weights["hidden_bias"], 0)
    verdict = hidden @ weights["verdict"] + weights["verdict_bias"]
    return verdict[:, 0, :1], hidden[:, 0]
