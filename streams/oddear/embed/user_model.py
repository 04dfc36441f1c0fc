"""A user's own ONNX embedder: `waveform [batch, samples]` in, `embedding [batch, n]` out."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.embed.cache import sha256_of
from oddear.embed.embedder import Embeddings
from oddear.errors import OddearError
from oddear.runtime import open_session

MAX_DIMENSIONS = 16_384
_BATCH = 8
_CONTRACT = (
    "An embedder maps the float32 input `waveform` [batch, samples] to the output `embedding` "
    "[batch, dimensions], and has the metadata `sample_rate`."
)


class UserModel:
    def __init__(self, path: Path, window_seconds: float) -> None:
        self.name = "onnx"
        self._path = path
        try:
            self._session = open_session(path, gpu=True)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise self._misfit(f"ONNX Runtime cannot load it ({error})") from error
        self.rate = self._declared_rate()
        samples = round(window_seconds * self.rate)
        self._batch = self._check_signature(samples)
        self._try_out(samples)
        self.version = _fingerprint(path)

    def embed(self, windows: Floats) -> Embeddings:
        starts = range(0, len(windows), self._batch)
        return Embeddings(np.concatenate([self._run(windows[i : i + self._batch]) for i in starts]))

    def _run(self, windows: Floats) -> Floats:
        try:
            vectors: Floats = self._session.run(["embedding"], {"waveform": windows})[0]
        except Exception as error:
            raise self._misfit(f"it fails on {list(windows.shape)} samples ({error})") from error
        if np.ndim(vectors) != 2 or len(vectors) != len(windows):
            raise self._misfit(f"it gives {list(np.shape(vectors))} for {len(windows)} windows")
        return vectors.astype(np.float32, copy=False)

    def _declared_rate(self) -> int:
        text = self._session.get_modelmeta().custom_metadata_map.get("sample_rate")
        if text is None:
            raise self._misfit("it has no `sample_rate` in its metadata")
        try:
            rate = float(text)
        except ValueError:
            rate = 0.0
        if not (rate.is_integer() and 1_000 <= rate <= 384_000):
            raise self._misfit(f"its `sample_rate` is {text!r}, not 1000 to 384000 whole hertz")
        return int(rate)

    def _check_signature(self, samples: int) -> int:
        """Returns how many windows to give it at once."""
        inputs = self._session.get_inputs()
        if [(i.name, i.type, len(i.shape)) for i in inputs] != [("waveform", "tensor(float)", 2)]:
            raise self._misfit(f"its inputs are {[f'{i.name} {i.type} {i.shape}' for i in inputs]}")
        if "embedding" not in (outputs := [o.name for o in self._session.get_outputs()]):
            raise self._misfit(f"its outputs are {outputs}")
        batch, length = inputs[0].shape
        if isinstance(length, int) and length != samples:
            raise self._misfit(
                f"it takes {length} samples and a window has {samples}; "
                f"try --window-seconds {length / self.rate:g}"
            )
        if isinstance(batch, int) and batch != 1:
            raise self._misfit(f"its batch size is fixed at {batch}")
        return 1 if batch == 1 else _BATCH

    def _try_out(self, samples: int) -> None:
        """Tries the model on noise and silence, so that a misfit shows before any audio is read."""
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, samples)
        vectors = self.embed(np.stack([noise, np.zeros(samples)], dtype=np.float32)).vectors
        if not 2 <= vectors.shape[1] <= MAX_DIMENSIONS:
            raise self._misfit(f"it gives {vectors.shape[1]} dimensions, not 2 to {MAX_DIMENSIONS}")
        if not np.isfinite(vectors).all():
            raise self._misfit("it gives NaN or infinity for noise or silence")

    def _misfit(self, cause: str) -> OddearError:
        return OddearError(f"{self._path} cannot be the embedder: {cause}. {_CONTRACT}")


def _fingerprint(path: Path) -> str:
    """A hash of the model, and of each file beside it that it names as holding its weights."""
    content = path.read_bytes()
    digest = hashlib.sha256(content)
    # Serving has no ONNX parser. This is how the entry `location: NAME` is serialised.
    names = re.findall(rb"\n\x08location\x12(?s:(.)(?=(.{1,127})))", content)
    for name in sorted({text[: ord(length)] for length, text in names}):
        if (weights := path.parent / os.fsdecode(name)).is_file():
            digest.update(sha256_of(weights).encode())
    return digest.hexdigest()[:16]
