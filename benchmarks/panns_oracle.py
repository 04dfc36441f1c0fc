"""`panns_inference` with seeded weights: what tests and benchmarks compare CNN14 against."""

import contextlib
import io
import os
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

from oddear.arrays import Floats
from oddear.embed.checkpoint import read_checkpoint

_FRONT_ENDS = {32_000: (1024, 320, 64, 50, 14_000), 16_000: (512, 160, 64, 50, 8_000)}
_TAGS = 527


def write_seeded_checkpoint(path: Path, rate: int = 32_000, *, legacy: bool = False) -> Path:
    """A checkpoint in the published layout; `legacy` picks torch's format from before 1.6."""
    import torch

    torch.manual_seed(rate)
    model = _network(rate)
    # Fresh batch norms are the identity and fresh biases zero, so a wrong folding would pass.
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = None
                module.weight.uniform_(0.5, 1.5)
            if isinstance(module, torch.nn.BatchNorm2d | torch.nn.Linear):
                module.bias.normal_(0, 0.2)
        model.eval()
        for module in model.modules():
            module.training = isinstance(module, torch.nn.BatchNorm2d)
        model(torch.from_numpy(varied_windows(6, 2 * rate, seed=1)))
    sampler = {"pointers": [3], "indexes_per_class": [np.arange(5)], "queue": [np.int64(2)]}
    checkpoint = {"iteration": 1, "model": model.state_dict(), "sampler": sampler}
    torch.save(checkpoint, path, _use_new_zipfile_serialization=not legacy)
    return path


def load_oracle(checkpoint: Path, rate: int = 32_000, device: str = "cpu") -> Any:
    """Its `inference(windows)` returns the tags' probabilities and the embeddings."""
    # It would overwrite a smaller file with a download.
    assert checkpoint.stat().st_size >= 3e8, f"{checkpoint} is too small for a CNN14 checkpoint"
    import torch

    with (
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch.object(torch, "load", return_value=read_checkpoint(checkpoint)),
    ):
        return _import_oracle().AudioTagging(_network(rate), str(checkpoint), device=device)


def varied_windows(count: int, samples: int, seed: int = 0) -> Floats:
    """`[count, samples]` of chirps and bursts over noise, from faint to loud, all unrelated."""
    random = np.random.default_rng(seed)
    time = np.linspace(0, 1, samples)

    def level() -> Floats:
        return 10 ** random.uniform(-3.5, -0.5, (count, 1))

    chirps = np.sin(random.uniform(0.01, 1, (count, 1)) * samples * time * (1 + time))
    bursts = np.sin(random.uniform(5, 50, (count, 1)) * time) > 0.7
    noise = random.standard_normal((count, samples))
    return (level() * chirps + (level() * bursts + level() / 10) * noise).astype(np.float32)


def _network(rate: int) -> Any:
    return _import_oracle().models.Cnn14(rate, *_FRONT_ENDS[rate], _TAGS)


def _import_oracle() -> ModuleType:
    """Its import runs wget unless the tags' names are in the home folder, so one is made up."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        names = Path(home, "panns_data", "class_labels_indices.csv")
        names.parent.mkdir()
        names.write_text("index,mid,name\n" + "".join(f"{i},{i},{i}\n" for i in range(_TAGS)))
        import panns_inference
    module: ModuleType = panns_inference
    return module
