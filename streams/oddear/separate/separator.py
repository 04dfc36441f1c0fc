"""What the pipeline asks of any source separator."""

from typing import Protocol

from oddear.arrays import Floats


class Separator(Protocol):
    @property
    def version(self) -> str:
        """Differs whenever the weights do."""

    @property
    def query(self) -> str:
        """Describes the target sound."""

    @property
    def rate(self) -> int:
        """The sample rate that `target` takes and gives."""

    def target(self, blocks: Floats) -> Floats:
        """The target sound in each of `[blocks, samples]`, mono float32; the rest is the residual.

        A block's result depends on that block alone. Safe to call from several threads at once.
        """
