"""Names for the arrays that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

type Views = dict[str, Floats]
"""Each embedder's vectors for the same windows, `[windows, dimensions]`, by embedder name."""

type State = dict[str, Any]
"""What a snapshot can hold: JSON values and NumPy arrays, nested in lists and str-keyed dicts."""
