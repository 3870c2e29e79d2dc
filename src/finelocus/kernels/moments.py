"""The joint Gaussian estimate of a few effects: a covariance matrix, with the estimates in the column after it."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.kernels.jit import subkernel


@subkernel
def invert(moments: Floats, size: int) -> tuple[float, float]:
    """Turn a precision matrix and scores into a covariance and estimates, by Gauss-Jordan elimination.

    Returns the χ² of the effects and the determinant of their precision, which is 0 if that is not positive definite.
    """
    chi2, determinant = 0.0, 1.0
    for a in range(size):
        pivot = moments[a, a]
        if pivot <= 1e-9:
            return -np.inf, 0.0
        chi2 += moments[a, size] ** 2 / pivot
        determinant *= pivot
        moments[a, a] = 1.0
        for column in range(size + 1):
            moments[a, column] /= pivot
        for b in range(size):
            if b != a:
                scale, moments[b, a] = moments[b, a], 0.0
                for column in range(size + 1):
                    moments[b, column] -= scale * moments[a, column]
    return chi2, determinant


@subkernel
def impose_prior(moments: Floats, size: int, effect: int, mean: float, variance: float) -> None:
    """Update the effects after ``effect`` for its having this Gaussian prior."""
    for later in range(effect + 1, size):
        gain = moments[later, effect] / (moments[effect, effect] + variance)
        moments[later, size] += gain * (mean - moments[effect, size])
        for other in range(effect + 1, size):
            moments[later, other] -= gain * moments[effect, other]
