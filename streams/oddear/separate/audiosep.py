"""Runs AudioSep, converted for one query, with ONNX Runtime and NumPy alone."""

from pathlib import Path

import numpy as np

from oddear.arrays import Floats
from oddear.errors import ModelUnavailableError
from oddear.runtime import open_session
from oddear.separate.spectrum import RATE, istft, stft

FRAME_MULTIPLE = 32
"""The network halves time five times."""

BINS = 1024
"""The network sees every bin but the highest, which the target therefore lacks."""

LEAST_MAGNITUDE = 1e-5


class AudioSep:
    rate = RATE

    def __init__(self, graph: Path, query: str, version: str) -> None:
        self.query, self.version = query, version
        try:
            self._session = open_session(graph, gpu=True)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise ModelUnavailableError(
                f"the converted model is damaged; delete {graph.parent} and try again ({error})"
            ) from error

    def target(self, blocks: Floats) -> Floats:
        # One at a time: a batch is no faster, and would multiply the memory.
        targets = np.empty(blocks.shape, np.float32)
        for index, block in enumerate(blocks):
            targets[index] = self._separate(block)
        return targets

    def _separate(self, samples: Floats) -> Floats:
        spectrum = stft(samples)
        frames = len(spectrum)
        heard = np.arange(frames + -frames % FRAME_MULTIPLE)[:, None] < frames
        magnitude = np.zeros((len(heard), BINS), np.float32)
        magnitude[:frames] = np.maximum(np.abs(spectrum[:, :BINS]), LEAST_MAGNITUDE)
        feed = {"magnitude": magnitude, "heard": heard.astype(np.float32)}
        gain, real, imaginary = self._session.run(None, feed)[0][:, :frames]
        phase = np.sign(np.tanh(real) + 1j * np.tanh(imaginary))
        spectrum[:, :BINS] *= phase / (1 + np.exp(-gain.clip(min=-80)))
        spectrum[:, BINS:] = 0
        return istft(spectrum, len(samples))
