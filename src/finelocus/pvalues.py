"""p-values from z, without the cost of importing scipy."""

import math

import numpy as np
from numpy.typing import NDArray

_FAR = 26  # beyond which erfc underflows


def neg_log10_p(z: NDArray[np.float64]) -> NDArray[np.float64]:
    """−log10 of the two-sided p-value of each z, by the normal tail's series where p would underflow."""
    x = np.abs(z) / math.sqrt(2)
    near = np.fromiter(map(math.erfc, np.fmin(x, _FAR).tolist()), float, len(x))
    far = np.maximum(x, _FAR)
    tail = far**2 + np.log(far * math.sqrt(math.pi)) + 1 / (2 * far**2)
    return np.where(x < _FAR, np.log(1 / near), tail) / math.log(10)
