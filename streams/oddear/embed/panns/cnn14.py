"""Runs a converted CNN14. It needs neither torch nor the checkpoint."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.embed.embedder import Embeddings, Tags
from oddear.embed.panns.log_mel import LogMel
from oddear.embed.panns.stages import Plan, Stage
from oddear.errors import ModelUnavailableError

MANIFEST = "model.json"
FRONT_END = "log_mel.npz"
_TAGS_PER_WINDOW = 5


class Cnn14:
    def __init__(self, folder: Path, tag_names: Sequence[str] = ()) -> None:
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            with np.load(folder / FRONT_END) as arrays:
                # The graph for GPUs has a front end of its own, and takes one row of samples.
                self._front_end = np.atleast_2d if manifest["gpu"] else LogMel(**arrays)
            self._stages = [
                Stage(folder, Plan(**plan), manifest["gpu"]) for plan in manifest["stages"]
            ]
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ModelUnavailableError(
                f"cannot load {folder} ({error}); delete that folder to have it converted again"
            ) from error
        self.rate: int = manifest["rate"]
        self.name = "panns" if self.rate == 32_000 else "panns-16k"
        self.version: str = manifest["checkpoint_sha256"][:16]
        self.tag_names = tag_names if len(tag_names) == manifest["tags"] else ()

    def embed(self, windows: Floats) -> Embeddings:
        vectors, probabilities = self.run(windows)
        tags = [self._likeliest(row) for row in probabilities] if self.tag_names else None
        return Embeddings(vectors, tags)

    def run(self, windows: Floats) -> tuple[Floats, Floats]:
        """`[windows, samples]` to the embeddings and the probability of each tag."""
        *earlier, last = self._stages
        results = []
        for part in last.batches(len(windows)):
            features = [self._front_end(one)[:, None] for one in windows[part].astype(np.float32)]
            for stage in earlier:
                features = stage.advance(features)
            results.append(last.run(features))
        vectors, probabilities = map(np.concatenate, zip(*results, strict=True))
        return vectors, probabilities

    def _likeliest(self, probabilities: Floats) -> Tags:
        best = np.argsort(-probabilities, kind="stable")[:_TAGS_PER_WINDOW]
        return [(self.tag_names[i], round(float(probabilities[i]), 3)) for i in best]
