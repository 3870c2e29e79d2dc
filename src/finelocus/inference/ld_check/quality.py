"""How far the statistics and the LD disagree, as the size of a panel that would be as noisy."""

import numpy as np

from finelocus.kernels.factors import Sketch
from finelocus.kernels.rows import Floats

MAX_VARIANCE = 0.3  # only variants that the pivots predict this well can show an error in the LD
MIN_WITNESSES = 20
MAX_WITNESSES = 2000
ROUNDING = 1e-4  # variance of z that even exact LD may leave unexplained
TYPICAL_NOISE = 1.5  # a panel of B people adds this over B to a variance, and scales it by 1 + this · max z² / B
MAX_MISFIT = 12.0  # that one variant contributes
NOISES = np.concatenate([[0], np.geomspace(1e-5, 0.3, 19)])  # values of 1 / B

FITS, CONTRADICTS = 1.3, 3.0  # levels of the mean misfit


class Misfit:
    """The mean squared standardised residual of well-predicted variants. It is near 1 if the noise is as assumed."""

    def __init__(self, sketch: Sketch, max_chi2: float) -> None:
        witness = sketch.variance < MAX_VARIANCE
        witness[sketch.pivots] = False
        chosen = np.flatnonzero(witness)[:MAX_WITNESSES]
        self.informative = len(chosen) >= MIN_WITNESSES
        self._squares, self._variance = sketch.residual[chosen] ** 2, np.abs(sketch.variance[chosen]) + ROUNDING
        self._max_chi2 = max_chi2

    def at(self, noise: Floats | float) -> Floats:
        """The misfit if the LD's noise is 1 / B."""
        added = TYPICAL_NOISE * np.asarray(noise, np.float32)[..., None]
        expected = (self._variance + added) * (1 + added * np.float32(self._max_chi2))
        return np.minimum(self._squares / expected, MAX_MISFIT).sum(axis=-1) / max(len(self._squares), 1)

    def noise_for(self, level: float) -> float:
        """The least noise that brings the misfit down to ``level``."""
        if not self.informative or self.at(0.0) <= level:
            return 0.0
        return float(np.interp(-level, -self.at(NOISES), NOISES))


def agreement(sketch: Sketch, z: Floats) -> tuple[float, float]:
    """Among close pairs: the share of the associated ones whose signs disagree, and how unlike their |z| are.

    The second is 0 if |z| is equal within pairs, and about 1 if the LD is for other variants. Each is NaN if there are
    too few pairs to tell.
    """
    pivot, other = np.nonzero(np.abs(sketch.rows) > 0.8)
    r, distinct = sketch.rows[pivot, other], other != sketch.pivots[pivot]
    left, right, r, other = z[sketch.pivots[pivot[distinct]]], z[other[distinct]], r[distinct], other[distinct]
    strong = np.minimum(np.abs(left), np.abs(right)) > 2.5
    opposed = float(np.mean((left * right * r)[strong] < 0)) if strong.sum() >= 6 else np.nan
    if len(np.unique(other)) < MIN_WITNESSES:
        return opposed, np.nan
    predicted, size = np.abs(left * r), np.abs(z)
    by_chance = np.mean((predicted - size.mean()) ** 2) + size.var()
    return opposed, float(np.mean((predicted - np.abs(right)) ** 2 - (1 - r * r)) / max(by_chance, 1.0))


def frequency_divergence(study: Floats | None, panel: Floats | None, panel_size: float) -> float:
    """Hudson's F_ST between the study and the panel over common variants, or NaN if it cannot be told."""
    if study is None or panel is None:
        return np.nan
    both = np.minimum(study + panel, 2 - study - panel) > 0.1
    if both.sum() < MIN_WITNESSES:
        return np.nan
    a, b = study[both], panel[both]
    between = np.minimum((a - b) ** 2, 0.1) - b * (1 - b) / (
        2 * panel_size - 1
    )  # a few mismatched alleles are not drift
    return float(between.sum() / (a * (1 - b) + b * (1 - a)).sum())
