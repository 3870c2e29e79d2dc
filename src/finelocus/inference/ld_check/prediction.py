"""Predict each z from the others, in time linear in the number of variants."""

import numpy as np

from finelocus.kernels.factors import Sketch, pivoted_cholesky
from finelocus.kernels.rows import Floats
from finelocus.ld import LDRows

N_PIVOTS = 64
MIN_PIVOT_VARIANCE = 0.01  # a smaller pivot would magnify rounding in the LD
SHARED_NOISE = 0.5  # of the noise from missing samples, the part that neighbours have in common


def sketch_of(ld: LDRows, z: Floats, missing: Floats, discord: Floats | float = 0.0) -> Sketch:
    """Factor the covariance of z, which has extra variance from ``missing`` samples and from ``discord``."""
    size, width = len(z), min(N_PIVOTS, len(z))
    rows, factors = np.empty((2, width, size), np.float32)
    noise = missing + discord
    variance, floor = (1 + noise).astype(np.float32), (MIN_PIVOT_VARIANCE + noise).astype(np.float32)
    full = Sketch(np.empty(width, np.int64), rows, factors, np.empty(width, np.float32), z.astype(np.float32), variance)
    floor[np.asarray(discord) > 0] = np.inf
    rank = pivoted_cholesky(ld.source, (SHARED_NOISE * missing).astype(np.float32), floor, full, np.empty_like(floor))
    return Sketch(full.pivots[:rank], rows[:rank], factors[:rank], full.scores[:rank], full.residual, variance)


class LeaveOneOut:
    """Each z given all the others, taking what the factors leave of each variant to be independent.

    With Ω the inverse covariance, z_j less its prediction is (Ω z)_j / Ω_jj, with variance 1 / Ω_jj.
    """

    def __init__(self, sketch: Sketch, ridge: float) -> None:
        self._own = 1 / (np.maximum(sketch.variance, 0, dtype=np.float64) + ridge)
        scaled = sketch.factors * self._own
        inner = np.eye(len(scaled)) + scaled @ sketch.factors.T
        self._shared = np.linalg.inv(np.linalg.cholesky(inner)) @ scaled
        self.precision = self._own - np.einsum("aj,aj->j", self._shared, self._shared)

    def pull(self, z: Floats) -> Floats:
        """Ω z: the effect that each variant would need for the LD to explain z."""
        return self._own * z - (self._shared @ z) @ self._shared

    def influence(self, variant: int) -> Floats:
        """A column of Ω, with 0 for the variant itself."""
        column = -self._shared[:, variant] @ self._shared
        column[variant] = 0
        return column
