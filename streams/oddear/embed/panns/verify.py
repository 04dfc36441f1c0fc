"""Checks, with a user's real weights, what tests with seeded ones cannot."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oddear.embed.isolated import require, run_isolated
from oddear.embed.panns.load import checkpoint_of, folder_of, load_cnn14
from oddear.embed.panns.probes import FITTING_TAGS, TOLERANCE, probes
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError


@dataclass(frozen=True)
class Finding:
    passed: bool | None
    """None if the check could not be made."""
    text: str


def verify_cnn14(choice: str, settings: EmbedSettings) -> Iterator[Finding]:
    model = load_cnn14(choice, settings)
    yield _against_torch(choice, settings)
    sounds = probes(model.rate, settings.window_seconds)
    heard = model.embed(np.stack([sounds[name] for name in FITTING_TAGS])).tags
    if heard is None:
        yield Finding(None, "tags: they need AudioSet's 527 classes, and `oddear models fetch`")
        return
    for (sound, fitting), tags in zip(FITTING_TAGS.items(), heard, strict=True):
        listed = "; ".join(f"{name} {probability:.2f}" for name, probability in tags)
        yield Finding(any(name in fitting for name, _ in tags), f"{sound} is tagged {listed}")


def _against_torch(choice: str, settings: EmbedSettings) -> Finding:
    try:
        require("panns", "torch", "onnx")
        checkpoint = checkpoint_of(choice, settings)
    except ModelUnavailableError as cause:
        return Finding(None, f"the comparison with torch: {cause}")
    folder = folder_of(choice, settings)
    arguments = checkpoint, folder, settings.window_seconds
    error = run_isolated("oddear.embed.panns.convert:compare", *arguments)
    return Finding(error <= TOLERANCE, f"{folder} is {error:.1e} from torch (limit {TOLERANCE:g})")
