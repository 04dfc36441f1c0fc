"""The obvious build of oddear's job, which oddear is timed against.

It never refits and reads from no broker, and it computes the published health features without
running their network: each of these is to its advantage.
"""

import io
import warnings
from pathlib import Path

import cv2
import hdbscan
import numpy as np
import soundfile
import soxr
import umap
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

from benchmarks.panns_oracle import load_oracle
from oddear.arrays import Floats

_RATE, _HEALTH_RATE = 32_000, 16_000


class Peer:
    def __init__(self, checkpoint: Path, bank: Floats) -> None:
        """`bank` is `[windows, 2048]`: the embeddings that it has already learned."""
        warnings.simplefilter("ignore")
        self._panns = load_oracle(checkpoint)
        self._scaler = StandardScaler().fit(bank)
        scaled = self._scaler.transform(bank)
        self._lof = LocalOutlierFactor(20, novelty=True).fit(scaled)
        self._umap = umap.UMAP(n_components=40, metric="cosine", min_dist=0).fit(scaled)
        self._clusters = hdbscan.HDBSCAN(15, prediction_data=True).fit(self._umap.embedding_)

    def judge(self, file: bytes) -> tuple[float, list[Floats]]:
        """A clip's score, and each second's health features."""
        samples, rate = soundfile.read(io.BytesIO(file), dtype="float32")
        windows = sliding_window_view(soxr.resample(samples, rate, _RATE), 2 * _RATE)[::_RATE]
        scaled = self._scaler.transform(self._panns.inference(windows.copy())[1])
        _, strengths = hdbscan.approximate_predict(self._clusters, self._umap.transform(scaled))
        scores = 0.6 * (1 - strengths) - 0.4 * self._lof.score_samples(scaled)
        seconds = soxr.resample(samples, rate, _HEALTH_RATE).reshape(-1, _HEALTH_RATE)
        return float(scores.max()), [_health_features(second) for second in seconds]


def _health_features(second: Floats) -> Floats:
    magnitude = np.abs(signal.stft(second, nperseg=256, noverlap=192)[2])
    image = np.clip((np.log10(magnitude + 1e-8) + 8) / 8, -1, 3)
    return cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)
