"""Find variants whose z contradicts their neighbours': flipped in sign, or simply discordant.

A causal variant also departs from its prediction. The two differ in what they do to the neighbours. An effect explains
the neighbours' z along with its own, so they fit. An error in one z makes the neighbours misfit too, in a known
pattern.
"""

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.factors import Sketch
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import closest_proxies, precision_among

SUSPECT_CHI2 = 9.0
FLIP_CHI2 = 12.0  # by which the opposite sign must fit better
MIN_FLIPPED_Z = 1.0
DISCORD_CHI2 = 50.0
MIN_BLAME = 0.65  # the share of the expected misfit that the neighbours must show
# An effect on the z scale is believable up to the greater of this and so many times the largest z.
BELIEVABLE_EFFECT, BELIEVABLE_RATIO = 40.0, 3.0
MAX_SUSPECTS = 48  # judged at a time, beside the pivots


@dataclass(frozen=True)
class Outlier:
    """``variant`` was predicted to have z = ``expected``; ``chi2`` is the misfit that its repair removes."""

    variant: int
    flipped: bool
    expected: float
    chi2: float


@dataclass(frozen=True)
class Tolerance:
    """How much misfit the LD's noise explains: each variance gains ``ridge``, and is multiplied by ``inflation``."""

    ridge: float
    inflation: float
    trusting: bool  # the LD seems exact, so a believable effect is a better explanation than an error


def suspects(sketch: Sketch, tolerance: Tolerance) -> Integers:
    """The pivots, the variants that they predict worst, and witnesses; or none, if all are near their prediction."""
    limit = SUSPECT_CHI2 * tolerance.inflation
    chi2 = np.square(sketch.residual) / (np.abs(sketch.variance) + tolerance.ridge)
    far = np.flatnonzero(chi2 > limit)
    variance = sketch.factors[np.arange(len(sketch.pivots)), sketch.pivots] ** 2
    far_pivot = (sketch.scores**2 * variance > limit * (variance + tolerance.ridge)) & (variance < 0.8)
    if chi2.max() < 2 * limit and not far_pivot.any():
        return far[:0]
    worst = far[np.argsort(-chi2[far], kind="stable")[:MAX_SUSPECTS]]
    return np.concatenate([sketch.pivots, worst, closest_proxies(sketch.rows[far_pivot][: MAX_SUSPECTS // 4])])


class Jury:
    """A few variants, each predicted exactly from all the others."""

    def __init__(self, ld: LDRows, z: Floats, missing: Floats, variants: Integers, tolerance: Tolerance) -> None:
        self._variants, self._z, self._tolerance = variants, z[variants], tolerance
        self._believable = max(BELIEVABLE_EFFECT, BELIEVABLE_RATIO * np.abs(z).max())
        self._precision = precision_among(ld, variants, tolerance.ridge + missing[variants] / tolerance.inflation)
        self._own = self._precision.diagonal().copy()

    def flips(self, many: bool) -> list[Outlier]:
        """Variants that fit far better with the opposite sign. Among ``many``, the neighbours' pattern is blurred."""
        z, found, cleared = self._z, dict[int, Outlier](), np.zeros(len(self._z), bool)
        for _ in range(2 * len(z)):
            pull = self._precision @ z
            expected = z - pull / self._own
            gain = -4 * z * expected * self._own / self._tolerance.inflation
            absurd = (np.abs(pull) > self._believable) & (np.abs(z) > MIN_FLIPPED_Z)
            fits = np.abs(z + expected) < np.where(absurd, 0.8, 0.5) * np.abs(z)
            clear = absurd | (np.abs(z) > 2.5) & (self._own > 2.5) & (not self._tolerance.trusting)
            gain[cleared if many else cleared | ~(fits & clear)] = 0
            j = int(gain.argmax())
            if gain[j] < FLIP_CHI2:
                break
            if many or self._to_blame(pull, j):
                if found.pop(j, None) is None:
                    found[j] = Outlier(int(self._variants[j]), True, float(expected[j]), float(gain[j]))
                z[j], cleared[:] = -z[j], False
            else:
                cleared[j] = True
        return list(found.values())

    def discordant(self) -> list[Outlier]:
        """Variants that neither noise in the LD nor a believable effect can reconcile with their neighbours."""
        z, found, judged = self._z, list[Outlier](), np.zeros(len(self._z), bool)
        while True:
            pull = self._precision @ z
            chi2 = pull**2 / self._own / self._tolerance.inflation
            chi2[judged | (np.abs(pull) < self._believable)] = 0
            j = int(chi2.argmax())
            if chi2[j] < DISCORD_CHI2:
                return found
            judged[j] = True
            if self._to_blame(pull, j):
                z[j] -= pull[j] / self._own[j]
                found.append(Outlier(int(self._variants[j]), False, float(z[j]), float(chi2[j])))

    def _to_blame(self, pull: Floats, j: int) -> bool:
        """Whether the neighbours misfit as they would if z_j alone were wrong.

        Two variants with no other neighbour look the same whether one is wrong or both are causal. That case
        needs a second witness, or an effect too large to believe.
        """
        scale = 1 / np.sqrt(self._own * self._tolerance.inflation)
        predicted, observed = self._precision[j] * (pull[j] / self._own[j]) * scale, pull * scale
        predicted[j] = 0
        if predicted @ observed <= MIN_BLAME * (predicted @ predicted):
            return False
        witnessed = np.maximum(predicted * observed, 0)
        return witnessed.sum() - witnessed.max() > 4 or abs(pull[j]) > self._believable
