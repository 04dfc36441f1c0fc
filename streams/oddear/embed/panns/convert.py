"""Turns a CNN14 checkpoint into graphs and compares them with torch. Run by `run_isolated`."""

import json
from pathlib import Path

import numpy as np

from oddear.embed.cache import sha256_of
from oddear.embed.panns.cnn14 import FRONT_END, MANIFEST, Cnn14
from oddear.embed.panns.graphs import write_for_cpu, write_for_gpu
from oddear.embed.panns.probes import TOLERANCE, disagreement, probes
from oddear.embed.panns.reference import run_reference
from oddear.embed.panns.weights import front_end, rate_of, read_weights
from oddear.errors import ModelUnavailableError


def convert(checkpoint: str, folder: str, window_seconds: float, gpu: bool) -> None:
    _write(Path(checkpoint), Path(folder), window_seconds, gpu)
    if not (error := compare(checkpoint, folder, window_seconds)) <= TOLERANCE:
        raise ModelUnavailableError(
            f"the graph converted from {checkpoint} differs from torch by {error:.1e}, "
            f"over the limit of {TOLERANCE:g}, so it was not kept"
        )


def compare(checkpoint: str, folder: str, window_seconds: float) -> float:
    """How far the graphs' embeddings or tags are from torch's, whichever is further."""
    model = Cnn14(Path(folder))
    windows = np.stack(list(probes(model.rate, window_seconds).values()))
    expected = run_reference(read_weights(Path(checkpoint)), windows)
    errors: list[float] = []
    for count in 1, len(windows):  # One window goes through other graphs than a batch.
        errors += map(
            disagreement, model.run(windows[:count]), [e[:count] for e in expected], strict=True
        )
    return float(np.max(errors))


def _write(checkpoint: Path, folder: Path, window_seconds: float, gpu: bool) -> None:
    weights = read_weights(checkpoint)
    rate, log_mel = rate_of(weights), front_end(weights)
    frames = round(window_seconds * rate) // log_mel.hop + 1
    folder.mkdir()
    np.savez(folder / FRONT_END, **vars(log_mel))
    plans = (write_for_gpu if gpu else write_for_cpu)(weights, frames, folder)
    manifest = {
        "checkpoint_sha256": sha256_of(checkpoint),
        "rate": rate,
        "tags": len(weights["fc_audioset.bias"]),
        "gpu": gpu,
        "stages": [vars(plan) for plan in plans],
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2))
