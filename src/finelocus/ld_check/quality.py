"""How far the statistics and the LD disagree, as the size of a panel that would be as noisy."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.kernels.factors import Sketch
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import N_PIVOTS, sketch_of

ASSUMED_PANEL = 500  # people behind a matrix of unstated origin
SIGNAL_CHI2 = 16.0
MAX_VARIANCE = 0.3  # only variants that the pivots predict this well can show an error in the LD
MIN_WITNESSES = 20
MAX_WITNESSES = 2000
ROUNDING = 1e-4  # variance of z that even exact LD may leave unexplained
TYPICAL_NOISE = 1.5  # a panel of B people adds this over B to a variance, and scales it by 1 + this · max z² / B
CLOSE_R, UNLINKED_R = 0.8, 0.25
WIDE = 16, 32  # unlinked pivots: usual in one block of LD, and usual over megabases
MAX_MISFIT = 12.0  # that one variant contributes
NOISES = np.concatenate([[0], np.geomspace(1e-5, 0.3, 19)])  # values of 1 / B

# Levels of the mean misfit: usual; the most that the model absorbs; and beyond what a panel of the stated size gives.
FITS, TOLERATED, CONTRADICTS = 1.3, 2.2, 3.0


class Misfit:
    """The mean squared standardised residual of well-predicted variants. It is near 1 if the noise is as assumed."""

    def __init__(self, sketch: Sketch, max_chi2: float) -> None:
        witness = sketch.variance < MAX_VARIANCE
        witness[sketch.pivots] = False
        chosen = np.flatnonzero(witness)[:MAX_WITNESSES]
        self.informative = len(chosen) >= MIN_WITNESSES
        self._squares, self._variance = sketch.residual[chosen] ** 2, np.abs(sketch.variance[chosen]) + ROUNDING
        self._max_chi2 = max_chi2
        # Variants that hang on one pivot share its error, so many of them count for little more than a few.
        weight = np.bincount(sketch.closest[chosen])[sketch.closest[chosen]] ** np.float32(-0.5)
        self._weight = (weight / weight.sum()).astype(np.float32)

    def at(self, noise: Floats | float) -> Floats:
        """The misfit if the LD's noise is 1 / B."""
        added = TYPICAL_NOISE * np.asarray(noise, np.float32)[..., None]
        expected = (self._variance + added) * (1 + added * np.float32(self._max_chi2))
        return np.minimum(self._squares / expected, MAX_MISFIT) @ self._weight

    def speaks_against(self, noise: float) -> bool:
        """Whether the misfit is plainly less than so much noise would give."""
        ratio = (1 + TYPICAL_NOISE * noise / self._variance) * (1 + noise * self._max_chi2 / 2)
        return self.informative and bool(self.at(0.0) < np.minimum(ratio, MAX_MISFIT) @ self._weight / 2)

    def noise_for(self, level: float) -> float:
        """The least noise that brings the misfit down to ``level``."""
        if not self.informative or self.at(0.0) <= level:
            return 0.0
        return float(np.interp(-level, -self.at(NOISES), NOISES))


def scattered_chi2(sketch: Sketch) -> Floats:
    """The summed χ² of the pivots that are in LD with no earlier one: before each pivot, and then in all.

    A panel of B people correlates unlinked variants by chance, so this over B is added to every prediction's variance.
    Within one block of LD it is left out, because there a large χ² more likely comes from an error.
    """
    unlinked = np.tril(np.abs(sketch.rows[:, sketch.pivots]), -1).max(axis=1) < UNLINKED_R
    return np.append(0, np.cumsum(sketch.scores**2 * unlinked)) * np.interp(unlinked.sum(), WIDE, (0, 1))


def opposed_share(sketch: Sketch, z: Floats) -> float:
    """Among associated variants in close LD with an associated pivot, the share whose sign disagrees with it."""
    partner = sketch.pivots[sketch.closest]
    strong = (np.abs(sketch.closest_r) > CLOSE_R) & (np.minimum(np.abs(z), np.abs(z[partner])) > 2)
    strong[sketch.pivots] = False
    return float(np.mean((z * z[partner] * sketch.closest_r)[strong] < 0)) if strong.sum() >= 6 else 0.0


def likeness(ld: LDRows, z: Floats) -> float:
    """How alike z, or else |z|, is among variants in close LD: near 1 as a rule, and near 0 if the LD is for others.

    It is an intraclass correlation, and 1 if there are too few such variants to tell.
    """
    none = np.zeros(len(z))
    sketch = sketch_of(ld, none, none, none, width=min(N_PIVOTS, 1 + len(z) // 6))  # blind to z
    close = np.abs(sketch.closest_r) > CLOSE_R
    close &= np.bincount(sketch.closest, close)[sketch.closest] > 1
    group, signed = sketch.closest[close], (z * np.sign(sketch.closest_r))[close]
    sizes = np.bincount(group)
    freedom = len(group) - np.count_nonzero(sizes)
    if freedom < MIN_WITNESSES:
        return 1.0
    within = [
        (x @ x - (np.bincount(group, x) ** 2 / np.maximum(sizes, 1)).sum()) / freedom for x in (signed, np.abs(signed))
    ]
    return float(1 - min(within[0] / np.mean(signed**2), within[1] / max(np.abs(signed).var(), 1e-9)))
