"""Predict each z from the others, in time linear in the number of variants."""

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.factors import Sketch, pivoted_cholesky
from finelocus.ld import LDRows

N_PIVOTS = 64
PROXIES = 3
MIN_PIVOT_VARIANCE = 0.01  # a smaller pivot would magnify rounding in the LD
SHARED_NOISE = 0.5  # of the noise from missing samples, the part that neighbours have in common


def sketch_of(ld: LDRows, z: Floats, missing: Floats, own: Floats, width: int = N_PIVOTS) -> Sketch:
    """Factor the covariance of z, which has extra variance from ``missing`` samples, and some of its ``own``."""
    size, width = len(z), min(width, len(z))
    rows, factors = np.empty((2, width, size), np.float32)
    noise = missing + own
    variance, floor = (1 + noise).astype(np.float32), (MIN_PIVOT_VARIANCE + noise).astype(np.float32)
    pivots, scores = np.empty(width, np.int64), np.empty(width, np.float32)
    closest = np.zeros(size, np.int32), np.zeros(size, np.float32)
    sketch = Sketch(pivots, rows, factors, scores, z.astype(np.float32), variance, *closest)
    rank = pivoted_cholesky(
        ld.source, (SHARED_NOISE * missing).astype(np.float32), floor, sketch, np.empty((3, size), np.float32)
    )
    return sketch._replace(pivots=pivots[:rank], rows=rows[:rank], factors=factors[:rank], scores=scores[:rank])


def covariance_among(ld: LDRows, variants: Integers, variance: Floats) -> Floats:
    """The covariance of these variants' z, with ``variance`` added to its diagonal. It is positive definite."""
    covariance = ld.among(variants) + np.diag(variance)
    try:
        np.linalg.cholesky(covariance - np.diag(variance / 2))
    except np.linalg.LinAlgError:  # rounded or pairwise LD is not positive definite
        covariance += np.eye(len(variants)) * (variance.min() - 2 * min(np.linalg.eigvalsh(covariance)[0], 0))
    return covariance.astype(np.float64, copy=False)


def precision_among(ld: LDRows, variants: Integers, variance: Floats) -> Floats:
    """Ω, the inverse of ``covariance_among``.

    Given the others, z_j misses its prediction by (Ω z)_j / Ω_jj, with variance 1 / Ω_jj. (Ω z)_j is the effect that
    variant j would need for the LD to explain z.
    """
    return np.linalg.inv(covariance_among(ld, variants, variance)).astype(np.float64, copy=False)


def closest_proxies(rows: Singles) -> Integers:
    """The few variants in closest LD with each row's own, which is among them."""
    return np.argpartition(-np.abs(rows), min(PROXIES, rows.shape[1] - 1), axis=1)[:, : PROXIES + 1].ravel()


@dataclass(frozen=True, eq=False)
class Prediction:
    """What it takes to predict each z from the others, without the source of LD."""

    sketch: Sketch
    z: Floats
    ridge: float
    settled: dict[int, float]  # the predictions on which variants were flagged

    def of_each(self) -> tuple[Floats, Floats]:
        """Each z's expectation and variance: given the pivots, and for a pivot given the rest and its proxies."""
        sketch, z = self.sketch, self.z
        expected, spread = z - sketch.residual, np.maximum(sketch.variance, 0).astype(np.float64) + self.ridge
        near = np.concatenate([sketch.pivots, np.setdiff1d(closest_proxies(sketch.rows), sketch.pivots)])
        factors = sketch.factors[:, near].astype(np.float64)
        precision = np.linalg.inv(factors.T @ factors + np.diag(spread[near]))[: len(sketch.pivots)]
        spread[sketch.pivots] = 1 / precision.diagonal()
        expected[sketch.pivots] = z[sketch.pivots] - precision @ z[near] / precision.diagonal()
        expected[list(self.settled)] = list(self.settled.values())
        return expected, spread
