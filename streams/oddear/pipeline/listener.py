"""The models that hear the audio, and the identity of the vectors that they give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddear.arrays import Floats
from oddear.audio.cut import as_window
from oddear.embed.embedder import Embedder, Tags
from oddear.health.head import Health
from oddear.pipeline.events import Track
from oddear.pipeline.messages import Models, Tracks
from oddear.separate.separator import Separator

type Mono = tuple[Floats, int]
"""`[frames]` and their rate."""

_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Listener:
    """With no embedders, it hears health alone."""

    health: Health
    embedders: Sequence[Embedder] = ()
    window_seconds: float = 2
    hop_seconds: float = 1
    separator: Separator | None = None

    @property
    def models(self) -> Models:
        models = {"health": self.health.version}
        models |= {embedder.name: embedder.version for embedder in self.embedders}
        if self.separator:
            models |= {"separator": self.separator.version, "separate": self.separator.query}
        window = {"window_seconds": self.window_seconds, "hop_seconds": self.hop_seconds}
        return models | {name: f"{seconds:g}" for name, seconds in window.items()}

    def embed(self, windows: list[Mono]) -> tuple[Tracks, dict[Track, list[Tags]]]:
        """Each track's vectors as float16, the form that every judge sees, and its tags."""
        tracks: Tracks = {}
        tags = {}
        for track, audio in self._split(windows).items():
            at_rate = {rate: self._stack(audio, rate) for rate in {e.rate for e in self.embedders}}
            for embedder in self.embedders:
                embeddings = embedder.embed(at_rate[embedder.rate])
                vectors = np.nan_to_num(embeddings.vectors).clip(-_LARGEST, _LARGEST)
                tracks.setdefault(track, {})[embedder.name] = vectors.astype(np.float16)
                if embeddings.tags:
                    tags[track] = embeddings.tags
        return tracks, tags

    def _split(self, windows: list[Mono]) -> dict[Track, list[Mono]]:
        if not self.separator:
            return {"mix": windows}
        rate = self.separator.rate
        mix = self._stack(windows, rate)
        target = self.separator.target(mix)
        return {
            "target": [(window, rate) for window in target],
            "residual": [(window, rate) for window in mix - target],
        }

    def _stack(self, windows: list[Mono], to_rate: int) -> Floats:
        return np.stack([as_window(*window, self.window_seconds, to_rate) for window in windows])
