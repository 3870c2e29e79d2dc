"""The polygenic background: a small normal effect at every variant, integrated out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld import LDRows
from finelocus.model.strong_signals import INDEPENDENT, StrongSignals, Sufficient

MIN_VARIANTS, MIN_SEGMENTS = 500, 50  # for a background to be estimated; a segment has as many variants as the LD score
SCORED_ROWS = 32  # from which the mean LD score is taken
STANDARD_ERRORS = 0.5  # that are taken off an estimate
SHARE = 0.6  # of it: a real background is sparse, and its larger effects are better fitted as signals
ROUNDS, ROWS_PER_ROUND = 2, 48  # of LD, from which its leading eigenvectors are found
MIN_EIGENVALUE = 0.02  # among those rows
MIN_SHRINKAGE = 0.03  # of an eigenvector that is kept


class Inflation(NamedTuple):
    """What the strong signals leave of χ². It has mean 1 + v ℓ, for a background of variance v and an LD score ℓ."""

    excess: float  # the sum of χ² - 1 over the variants
    ld_score: float  # the sum of ℓ
    segments: float

    @property
    def variance(self) -> float:
        """Equation 17. Without a background, the variance of the excess is 2 Σ ℓ."""
        surplus = self.excess - STANDARD_ERRORS * np.sqrt(2 * self.ld_score)
        return float(SHARE * surplus / self.ld_score) if surplus > 0 and self.segments >= MIN_SEGMENTS else 0.0


def inflation_of(signals: StrongSignals, ld: LDRows, usable: Integers, noise: float) -> Inflation:
    """The sums of equation 17, over the ``usable`` variants that the strong signals leave mostly unexplained."""
    free = usable[signals.left[usable] > 0.5]
    if len(free) < MIN_VARIANTS:
        return Inflation(0.0, 0.0, 0.0)
    weight = signals.left[free] / signals.noisy[free]  # the noisier a variant, the less it says
    excess = weight @ (signals.residual[free] ** 2 / signals.noisy[free] - 1)
    spaced = _spaced(weight, SCORED_ROWS)
    rows = ld.rows(free[spaced]) - signals.plain_loadings[:, free[spaced]].T @ signals.plain_loadings
    scores = np.maximum((rows[:, usable] ** 2).sum(axis=1) - noise * len(usable), 1)
    return Inflation(
        float(excess), float(weight.sum() * np.mean(weight[spaced] * scores)), len(free) / float(scores.mean())
    )


def without_background(given: Sufficient, signals: Integers, variance: float, tested: int) -> Sufficient:
    """Equation 16: z becomes (I + vR)⁻¹z and R becomes R(I + vR)⁻¹.

    v is per tested variant, and those come first. The untested are shrunk with them, but add none of their own.
    """
    factors, scores = _leading_factors(given, signals)
    values, vectors = np.linalg.eigh((factors[:, :tested] @ factors[:, :tested].T).astype(np.float64))
    shrinkage = variance * values / (1 + variance * values)
    mixing = (vectors * np.sqrt(np.maximum(shrinkage, 0)))[:, shrinkage > MIN_SHRINKAGE].T
    taken = mixing.astype(np.float32) @ factors
    z = given.z - (mixing @ scores) @ taken
    return Sufficient(z, given.ld.plus(taken, -1), given.variance - (taken**2).sum(axis=0))


def blurred(given: Sufficient, signals: Integers, closeness: Floats, blur: float) -> Sufficient:
    """Equation 18: multiply the variance of what sets the signals' proxies apart from them by ``blur``.

    Part of it is each variant's own. Were it all to follow the LD, variants that add up to one another would no longer
    do so in z, and would pass for huge effects that cancel.
    """
    factors, scores = _factors_at(given, signals)
    kept = 1 / (1 + (blur - 1) * closeness)
    root = np.sqrt(kept * (1 - INDEPENDENT * (1 - kept)))
    return Sufficient(
        kept * given.z + (1 - kept) * (scores @ factors),
        given.ld.take(np.arange(len(given.z)), root).plus(factors * root, -1).plus(factors, 1),
        kept * given.variance + (1 - kept) * (factors**2).sum(axis=0),
    )


def _spaced(weight: Floats, count: int) -> Integers:
    """A systematic sample of positions, in proportion to their weights."""
    total = np.cumsum(weight)
    return np.unique(np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1]))


def _factors_at(given: Sufficient, pivots: Integers) -> tuple[Floats, Floats]:
    """F and s, such that FᵀF and Fᵀs are the LD and the z that the pivots predict, and s is standard normal."""
    rows, scale = given.ld.rows(pivots), 1 / np.sqrt(given.variance[pivots])
    rows[np.arange(len(pivots)), pivots] = given.variance[pivots]
    values, vectors = np.linalg.eigh(rows[:, pivots] * scale * scale[:, None])
    whiten = (vectors[:, values > MIN_EIGENVALUE] / np.sqrt(values[values > MIN_EIGENVALUE])).T * scale
    return whiten.astype(np.float32) @ rows, whiten @ given.z[pivots]


def _leading_factors(given: Sufficient, signals: Integers) -> tuple[Floats, Floats]:
    """Pivots are drawn by the variance that is still unexplained, which favours large clusters of variants."""
    pivots, left = signals, given.variance
    for _ in range(ROUNDS):
        pivots = np.union1d(pivots, _spaced(np.maximum(left, 0), ROWS_PER_ROUND))
        factors, scores = _factors_at(given, pivots := pivots[given.variance[pivots] > 0])
        left = given.variance - (factors**2).sum(axis=0)
    return factors, scores
