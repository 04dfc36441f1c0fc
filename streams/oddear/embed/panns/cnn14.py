"""Runs a converted CNN14. It needs neither torch nor the checkpoint."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.embed.embedder import Embeddings, Tags
from oddear.embed.panns.log_mel import LogMel
from oddear.errors import ModelUnavailableError
from oddear.runtime import open_session

MANIFEST = "model.json"
FRONT_END = "log_mel.npz"
_TAGS_PER_WINDOW = 5


class Cnn14:
    def __init__(self, folder: Path, tag_names: Sequence[str] = ()) -> None:
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            with np.load(folder / FRONT_END) as arrays:
                self._log_mel = LogMel(**arrays)
            self._stages = [
                (open_session(folder / name, gpu=manifest["gpu"]), batch)
                for name, batch in manifest["stages"].items()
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
        session, batch = self._stages[-1]
        results = [
            session.run(None, {"features": self._features(windows[part])})
            for part in _batches(len(windows), batch)
        ]
        vectors, probabilities = map(np.concatenate, zip(*results, strict=True))
        return vectors, probabilities

    def _features(self, windows: Floats) -> Floats:
        """What the last stage takes."""
        features = [self._log_mel(window.astype(np.float32))[:, None] for window in windows]
        for session, batch in self._stages[:-1]:
            results = []
            for part in _batches(len(windows), batch):
                (result,) = session.run(None, {"features": np.concatenate(features[part], axis=1)})
                results += np.split(result, result.shape[1], axis=1)
            features = results
        return np.concatenate(features, axis=1)

    def _likeliest(self, probabilities: Floats) -> Tags:
        best = np.argsort(-probabilities, kind="stable")[:_TAGS_PER_WINDOW]
        return [(self.tag_names[i], round(float(probabilities[i]), 3)) for i in best]


def _batches(count: int, size: int) -> list[slice]:
    """A remainder joins the last batch, since by itself it would read all the weights again."""
    starts = range(0, max(1, count - size + 1), size)
    return [slice(*ends) for ends in pairwise([*starts, count])]
