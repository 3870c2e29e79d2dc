"""Decide how far to trust the LD, and which statistics to repair."""

from dataclasses import dataclass, field

import numpy as np

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.kernels.factors import Sketch
from finelocus.ld import LDRows
from finelocus.ld_check.outliers import Jury, Outlier, Tolerance, suspects
from finelocus.ld_check.prediction import sketch_of
from finelocus.ld_check.quality import (
    CONTRADICTS,
    FITS,
    TOLERATED,
    TYPICAL_NOISE,
    Misfit,
    frequency_divergence,
    likeness,
    opposed_share,
    scattered_chi2,
)
from finelocus.locus import Locus

ASSUMED_PANEL = 500  # people behind a matrix of unstated origin
PREDICTION_INFLATION, PREDICTION_RIDGE = 2.5, 7.5  # over B, for a panel of B people; the first is also times max z²
TEMPERING = 0.7  # c = 1 + TEMPERING · χ² / B, with the χ² of all the signals
RARE_TEMPERING = 0.1  # likewise, times each signal's χ² and rarity
RIDGE, MAX_RIDGE = 15.0, 0.25  # the first is over B
MAX_SPLIT_CHI2 = 12.0
LEAST_NOISE = 2.5e-4  # allowed when predicting z, even with exact LD
MARGIN = 4.0  # on an estimate of the noise, where it is to replace the assumed panel
FAILING_NOISE = 1 / 60
FAILED_MARGIN = 4.0  # on the noise, once the LD has failed
OPPOSED = 0.2  # share of close, associated pairs with disagreeing signs, beyond which they are many
MIN_LIKENESS = 0.3
WARNING_FST, FAILING_FST = 0.01, 0.04
RARITY = 4.0  # over the square of the number of copies in the panel
NEGLIGIBLE_DEFICIT, NOTABLE_DEFICIT = 1e-3, 0.02
SIGNAL_CHI2 = 16.0
MAX_ROUNDS = 12
MAX_WITNESSES = 96


@dataclass(eq=False)
class Assessment:
    """The check of one locus. Arrays follow ``ld``, and z is on the scale of the full sample."""

    ld: LDRows
    z: Floats  # with flips undone
    missing: Floats  # variance of z from the people in whom a variant was not measured
    rarity: Floats  # variance from a variant's having few copies in the panel
    discord: Floats = field(init=False)  # variance that leaves a discordant variant's own z almost no say
    sketch: Sketch = field(init=False)
    misfit: Misfit = field(init=False)
    outliers: dict[int, Outlier] = field(default_factory=dict)
    noise: float = 0.0  # 1 / B, for a panel of B people that would be as noisy
    deficit: float = 0.0  # variance by which an LD matrix falls short of being positive semidefinite
    level: float = np.nan  # of the misfit, under the noise that was stated
    divergence: float = np.nan
    doubts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.discord = np.zeros(len(self.z))
        self.repair([])

    @property
    def own(self) -> Floats:
        """The variance that each z has beyond the LD's, and shares with no other."""
        return self.discord + self.rarity + self.deficit

    def repair(self, outliers: list[Outlier]) -> None:
        """Undo flips and discount discordant variants, then predict every z anew."""
        for outlier in outliers:
            j = outlier.variant
            if outlier.flipped:
                self.z[j] *= -1
            else:
                self.discord[j] = 10 * (self.z[j] - outlier.expected) ** 2
            if self.outliers.pop(j, None) is None or not outlier.flipped:
                self.outliers[j] = outlier
        self.max_chi2 = float(np.max(self.z**2 / (1 + self.missing + self.discord)))
        self.sketch = sketch_of(self.ld, self.z, self.missing, self.own)
        # No real genotypes give a negative variance. Where a matrix does, its errors would be magnified pivot by pivot.
        if (lowest := float(self.sketch.variance.min())) < -NEGLIGIBLE_DEFICIT:
            self.deficit = min(self.deficit - lowest, MAX_RIDGE)
            self.sketch = sketch_of(self.ld, self.z, self.missing, self.own)
        self.scattered = scattered_chi2(self.sketch)
        self.misfit = Misfit(self.sketch, max(self.max_chi2, self.scattered[-1] / TYPICAL_NOISE))

    def tolerance(self, noise: float, trusting: bool = False) -> Tolerance:
        """How far a prediction of z may miss at this noise. It is generous, because errors in LD have heavy tails."""
        ridge = PREDICTION_RIDGE * max(noise, LEAST_NOISE)
        return Tolerance(ridge, 1 + noise * max(PREDICTION_INFLATION * self.max_chi2, self.scattered[-1]), trusting)

    @property
    def tempering(self) -> float:
        """c: the factor by which errors in the LD inflate the variance of z, once the signals are allowed for."""
        if self.noise == 0:
            return 1.0
        chi2 = np.square(self.sketch.scores, dtype=np.float64)
        # Over a wide locus, the noise that earlier pivots spread would otherwise pass for further signals.
        signals = chi2 > SIGNAL_CHI2 * (1 + self.noise * np.maximum(self.scattered[:-1] - 2 * self.max_chi2, 0))
        rare = RARE_TEMPERING * chi2[signals] @ self.rarity[self.sketch.pivots[signals]]
        return float(1 + TEMPERING * self.noise * max(chi2[signals].sum(), self.max_chi2) + rare)

    def ridge(self) -> Floats:
        """Variance to add to the LD's diagonal.

        A ridge rewards splitting a strong effect between proxies, so a rare variant's is bounded by that reward.
        """
        bounded = np.minimum(self.rarity, MAX_SPLIT_CHI2 * self.tempering / np.maximum(self.z**2, 1e-6))
        return min(RIDGE * self.noise, MAX_RIDGE) + bounded * (self.noise > 0)


def assess(locus: Locus, ld: LDRows, z: Floats, missing: Floats, copies: Floats) -> Assessment:
    """Check z against its LD, in which each variant's rarer allele has so many ``copies`` per person.

    Raises InputError if the LD is not for these variants, or has no signs.
    """
    stated = 0.0 if locus.in_sample else 1 / (locus.reference_size or locus.panel_size or ASSUMED_PANEL)
    rarity = np.clip(RARITY * (stated / copies) ** 2 - RIDGE * stated / 3, 0, RARITY)
    found = Assessment(ld, z.copy(), missing, rarity)
    if found.misfit.at(LEAST_NOISE) > CONTRADICTS and likeness(ld, z) < MIN_LIKENESS:
        raise InputError(
            f"{locus.ld_name}: variants in close LD have unrelated z, so the LD is probably in another order than "
            "the statistics, or for other variants. Put both in one order, or give the LD with variant ids."
        )
    _repair_outliers(found, stated, locus.in_sample, many=False)
    _judge_signs(locus, found, stated)
    _judge_noise(locus, found, stated)
    return found


def _repair_outliers(found: Assessment, stated: float, in_sample: bool, many: bool) -> None:
    witnesses = np.empty(0, np.int64)
    for _ in range(MAX_ROUNDS):
        # Outliers are judged against the noise that the rest of the locus shows. Flips inflate that until undone.
        shown = found.misfit.noise_for(CONTRADICTS)
        exact = found.misfit.at(0.0) < (CONTRADICTS if in_sample else FITS if found.misfit.informative else 0)
        tolerance = found.tolerance(max(stated, min(shown, 1 / ASSUMED_PANEL)), bool(exact))
        variants = suspects(found.sketch, tolerance)
        if len(variants) == 0:
            return
        # Those whom a wrong flip upset stay on, or the same flip would be made again.
        witnesses = np.concatenate([variants[len(found.sketch.pivots) :], witnesses])[:MAX_WITNESSES]
        variants = np.union1d(variants, witnesses)
        jury = Jury(found.ld, found.z, found.missing + found.rarity + found.deficit, variants, tolerance)
        outliers = jury.flips(many)
        if not outliers:
            if shown > max(stated, 1 / ASSUMED_PANEL):
                jury = Jury(
                    found.ld, found.z, found.missing + found.rarity + found.deficit, variants, found.tolerance(shown)
                )
            if outliers := jury.discordant():
                found.repair(outliers)
            return
        found.repair(outliers)


def _judge_signs(locus: Locus, found: Assessment, stated: float) -> None:
    flips = sum(outlier.flipped for outlier in found.outliers.values())
    share = flips / max(int(np.count_nonzero(np.abs(found.z) > 3)), 1)
    unsolved = found.misfit.at(1 / ASSUMED_PANEL) > CONTRADICTS and opposed_share(found.sketch, found.z) > OPPOSED
    if (unsolved or (flips >= 4 and share > 0.15)) and np.nanmin(
        locus.ld.rows(np.flatnonzero(locus.used)[:: -(-len(found.z) // 32)])
    ) >= 0:
        raise InputError(
            f"{locus.ld_name}: the LD has no negative entry, yet many close variants have z of opposite sign. Either "
            "it is unsigned (r² or |r|), or many alleles are flipped. Give signed correlations that count the effect "
            "alleles, as from PLINK's --r with --keep-allele-order, or give genotypes."
        )
    if unsolved:
        _repair_outliers(found, stated, in_sample=False, many=True)
    if unsolved or (flips >= 8 and share > 0.1):
        found.noise = FAILING_NOISE  # whole groups of variants may still be the wrong way round
        found.failures.append(
            "The signs of z and of the LD disagree for many variants, so the LD probably counts other alleles than the "
            "effect alleles. Align them, or give the LD with alleles."
        )


def _judge_noise(locus: Locus, found: Assessment, stated: float) -> None:
    misfit, noise = found.misfit, stated
    found.level = float(misfit.at(stated)) if misfit.informative else np.nan
    if locus.in_sample and found.level > TOLERATED:
        noise = min(MARGIN * misfit.noise_for(FITS), 1 / ASSUMED_PANEL)
        found.doubts.append("The LD was declared in-sample, but z disagrees with it, so it was not taken as exact.")
    elif not locus.in_sample and locus.reference_size is None and misfit.speaks_against(stated):
        noise = min(MARGIN * misfit.noise_for(FITS), stated)
    if found.level > TOLERATED:
        noise = max(noise, misfit.noise_for(TOLERATED))
    if found.level > CONTRADICTS:
        finding = f"The statistics disagree with the LD as much as with a panel of {1 / noise:,.0f} people."
        if misfit.noise_for(CONTRADICTS) > max(FAILING_NOISE, 3 * stated):
            found.failures.append(finding)
        elif not locus.in_sample:
            found.doubts.append(finding)
    if found.deficit > NOTABLE_DEFICIT:
        noise = max(noise, min(found.deficit / RIDGE, 1 / ASSUMED_PANEL))
        found.doubts.append(
            f"The LD matrix is not positive semidefinite, as after rounding or pairwise deletion: it gives variances "
            f"down to {-found.deficit:.2f}. A ridge of {min(RIDGE * noise, MAX_RIDGE):.2g} was added to its diagonal."
        )
    found.divergence = frequency_divergence(
        locus.column("frequency"), locus.column("panel_frequency"), locus.panel_size or np.inf
    )
    if found.divergence > WARNING_FST:
        finding = f"Allele frequencies differ between the study and the panel (F_ST = {found.divergence:.3f})."
        (found.failures if found.divergence > FAILING_FST else found.doubts).append(finding)
        noise = max(noise, found.divergence / 4)
    found.noise = FAILED_MARGIN * max(noise, found.noise, 1 / ASSUMED_PANEL) if found.failures else noise
