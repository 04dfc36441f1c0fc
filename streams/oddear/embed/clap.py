"""LAION's CLAP audio encoder (Wu et al. 2023), run by transformers."""

import hashlib
from pathlib import Path

import numpy as np
import torch
import transformers

from oddear.arrays import Floats
from oddear.embed.embedder import Embeddings
from oddear.errors import ModelUnavailableError

_BATCH = 4


class Clap:
    def __init__(self, model: str, cache_dir: Path) -> None:
        """`model` is a name on Hugging Face or a folder."""
        transformers.logging.set_verbosity_error()  # It would list the unused text encoder.
        torch.set_num_threads(1)
        try:
            self._features = transformers.ClapFeatureExtractor.from_pretrained(
                model, cache_dir=cache_dir
            )
            self._encoder, report = transformers.ClapAudioModelWithProjection.from_pretrained(
                model, cache_dir=cache_dir, output_loading_info=True
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelUnavailableError(f"cannot load --clap-model {model}: {error}") from error
        if missing := report["missing_keys"]:  # transformers would fill them in at random.
            raise ModelUnavailableError(f"--clap-model {model} has no weight {min(missing)}")
        self._encoder.float()
        digest = hashlib.sha256()
        for _, weight in sorted(self._encoder.named_parameters()):
            digest.update(weight.detach().contiguous().numpy())
        self.name = "clap"
        self.version = digest.hexdigest()[:16]
        self.rate: int = self._features.sampling_rate

    def embed(self, windows: Floats) -> Embeddings:
        starts = range(0, len(windows), _BATCH)
        return Embeddings(np.concatenate([self._run(windows[i : i + _BATCH]) for i in starts]))

    def _run(self, windows: Floats) -> Floats:
        inputs = self._features(list(windows), sampling_rate=self.rate, return_tensors="pt")
        # For a fused model the library marks one window of each batch, at random, as over 10 s.
        is_longer = torch.zeros_like(inputs["is_longer"])
        with torch.inference_mode():
            output = self._encoder(inputs["input_features"].float(), is_longer=is_longer)
        vectors: Floats = output.audio_embeds.numpy()
        return vectors
