"""The statistics beside their prediction from the LD."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finelocus.arrays import Flags, Floats
from finelocus.kernels.factors import Sketch
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import sketch_of
from finelocus.ld_check.quality import TYPICAL_NOISE, Misfit, scattered_chi2

PREDICTION_INFLATION, PREDICTION_RIDGE = 2.5, 7.5  # over B, for a panel of B people; the first is also times max z²
LEAST_NOISE = 2.5e-4  # allowed when predicting z, even with exact LD
NEGLIGIBLE_DEFICIT, MAX_RIDGE = 1e-3, 0.25
DISCOUNT = 10.0  # a discordant z gets a variance of so many times its squared error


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


@dataclass(frozen=True, eq=False)
class Comparison:
    """z and its LD, as repaired so far. Arrays follow ``ld``, and z is on the scale of the full sample."""

    ld: LDRows
    z: Floats  # with flips undone
    missing: Floats  # variance of z from the people in whom a variant was not measured
    rarity: Floats  # variance from a variant's having few copies in the panel
    discord: Floats  # variance that leaves a discordant variant's own z almost no say
    deficit: float = 0.0  # variance by which an LD matrix falls short of being positive semidefinite
    outliers: tuple[Outlier, ...] = ()

    @property
    def own(self) -> Floats:
        """The variance that each z has beyond the LD's, and shares with no other."""
        return self.discord + self.rarity + self.deficit

    @property
    def flipped(self) -> Flags:
        """The variants whose sign has been changed."""
        return np.isin(np.arange(len(self.z)), [o.variant for o in self.outliers if o.flipped])

    @cached_property
    def sketch(self) -> Sketch:
        """Every z's prediction from the pivots."""
        return sketch_of(self.ld, self.z, self.missing, self.own)

    @cached_property
    def max_chi2(self) -> float:
        """The strongest association."""
        return float(np.max(self.z**2 / (1 + self.missing + self.discord)))

    @cached_property
    def scattered(self) -> Floats:
        """See ``scattered_chi2``."""
        return scattered_chi2(self.sketch)

    @cached_property
    def misfit(self) -> Misfit:
        """How far the well-predicted variants miss."""
        return Misfit(self.sketch, max(self.max_chi2, self.scattered[-1] / TYPICAL_NOISE))

    def tolerance(self, noise: float) -> Tolerance:
        """How far a prediction of z may miss at this noise. It is generous, because errors in LD have heavy tails."""
        ridge = PREDICTION_RIDGE * max(noise, LEAST_NOISE)
        return Tolerance(ridge, 1 + noise * max(PREDICTION_INFLATION * self.max_chi2, self.scattered[-1]))

    def with_deficit(self) -> Comparison:
        """Allow for negative variances, which no genotypes give, and which would be magnified pivot by pivot."""
        lowest = float(self.sketch.variance.min())
        return replace(self, deficit=min(self.deficit - lowest, MAX_RIDGE)) if lowest < -NEGLIGIBLE_DEFICIT else self

    def repaired(self, outliers: Sequence[Outlier]) -> Comparison:
        """With these flips undone and these discordant variants discounted. A second flip cancels the first."""
        if not outliers:
            return self
        z, discord, known = self.z.copy(), self.discord.copy(), {(o.variant, o.flipped): o for o in self.outliers}
        for outlier in outliers:
            j = outlier.variant
            if outlier.flipped:
                z[j] *= -1
            else:
                discord[j] = DISCOUNT * (z[j] - outlier.expected) ** 2
            if known.pop((j, outlier.flipped), None) is None or not outlier.flipped:
                known[j, outlier.flipped] = outlier
        return replace(self, z=z, discord=discord, outliers=tuple(known.values())).with_deficit()
