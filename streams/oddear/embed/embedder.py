"""What the pipeline asks of any embedder."""

from dataclasses import dataclass
from typing import Protocol

from oddear.arrays import Floats

type Tags = list[tuple[str, float]]
"""A window's likeliest sounds with their probabilities, likeliest first."""


@dataclass(frozen=True)
class Embeddings:
    vectors: Floats
    """`[windows, dimensions]`, as the model gives them."""
    tags: list[Tags] | None = None


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Short, such as `texture` or `panns`."""

    @property
    def version(self) -> str:
        """Differs whenever the vectors would, such as a hash of the weights."""

    @property
    def rate(self) -> int:
        """The sample rate that `embed` takes."""

    def embed(self, windows: Floats) -> Embeddings:
        """`[windows, samples]`, mono float32. Safe to call from several threads at once."""
