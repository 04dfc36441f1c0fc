"""Names for the arrays that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Views: TypeAlias = dict[str, Floats]
"""Each embedder's vectors for the same windows, `[windows, dimensions]`, by embedder name."""

State: TypeAlias = dict[str, Any]
"""What a snapshot can hold: JSON values and NumPy arrays, nested in lists and str-keyed dicts."""
