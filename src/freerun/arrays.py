"""Names for the array types that every package passes around."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def frozen(values: Array) -> Array:
    """A contiguous read-only view. Records are read-only, and kernels compile once per kind."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
