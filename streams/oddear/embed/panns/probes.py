"""Synthesised sounds that a model is tried on, and how its answers are judged."""

import numpy as np

from oddear.arrays import Floats

TOLERANCE = 1e-3

FITTING_TAGS = {
    "tone": {"Sine wave", "Beep, bleep", "Tuning fork", "Dial tone", "Chirp tone"},
    "noise": {"White noise", "Pink noise", "Static", "Noise"},
    "silence": {"Silence"},
}


def probes(rate: int, window_seconds: float) -> dict[str, Floats]:
    samples = round(window_seconds * rate)
    time = np.arange(samples + samples // 2) / rate
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(time))
    knocks = 3 * noise * np.exp(-30 * (time % 0.37))
    sounds = {
        # A faint floor, as in any recording: without one, most bands would hold only rounding.
        "tone": 0.3 * np.sin(2 * np.pi * 1000 * time) + noise / 300,
        "noise": noise,
        "silence": np.zeros(samples),
        "knocks": knocks,
        "the next window of knocks": knocks[-samples:],
    }
    return {name: sound[:samples].astype(np.float32) for name, sound in sounds.items()}


def disagreement(actual: Floats, expected: Floats) -> float:
    """The largest difference over the largest value."""
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30))
