"""Decide how far to trust the LD, and which statistics to repair."""

from dataclasses import dataclass

import numpy as np

from finelocus.errors import InputError
from finelocus.inference.ld_check.outliers import Outlier, find_discordant, find_flips, suspicious
from finelocus.inference.ld_check.prediction import LeaveOneOut, sketch_of
from finelocus.inference.ld_check.quality import (
    CONTRADICTS,
    FITS,
    TYPICAL_NOISE,
    Misfit,
    agreement,
    frequency_divergence,
)
from finelocus.kernels.factors import Sketch
from finelocus.kernels.rows import Floats
from finelocus.ld import LDRows
from finelocus.locus import Locus

ASSUMED_PANEL = 500  # people behind a matrix of unstated origin
MARGIN = 4.0  # on an estimate of the noise, where it is to replace the assumed panel
FAILING_NOISE = 1 / 60
FAILING_SIGNS = 0.2  # share of close, associated pairs
UNRELATED = 0.5  # level of ``agreement``'s second figure
WARNING_FST, FAILING_FST = 0.01, 0.04
FAILED_MARGIN = 4.0  # on the noise, once the LD has failed


@dataclass(frozen=True, eq=False)
class Assessment:
    """The outcome of the check. Arrays follow the ``ld`` that was checked."""

    z: Floats  # with flips undone
    sketch: Sketch
    noise: float  # 1 / B, for a panel of B people that would be as noisy
    outliers: list[Outlier]
    misfit: float
    divergence: float
    doubts: list[str]
    failures: list[str]


def prediction_ridge(noise: float) -> float:
    """Variance to allow each z beyond what the LD implies, when predicting it."""
    return 0.002 + 5 * noise


def assess(locus: Locus, ld: LDRows, z: Floats, missing: Floats) -> Assessment:
    """Check z, on the scale of the full sample, against its LD."""
    stated = 0.0 if locus.in_sample else 1 / (locus.reference_size or locus.panel_size or ASSUMED_PANEL)
    max_chi2 = float(np.max(z * z / (1 + missing)))
    sketch = sketch_of(ld, z, missing)
    doubts, failures = list[str](), list[str]()
    misfit = Misfit(sketch, max_chi2)
    outliers: list[Outlier] = []
    allowed = max(stated, 1e-4)
    if (
        suspicious(sketch, prediction_ridge(allowed), 1 + TYPICAL_NOISE * allowed * max_chi2)
        or misfit.at(allowed) > CONTRADICTS
    ):
        failures += _sign_failures(locus, sketch, z)
        # Outliers are judged against the noise that the rest of the locus shows.
        trusting = locus.in_sample and not failures
        allowed = max(allowed, min(misfit.noise_for(CONTRADICTS), 1 / ASSUMED_PANEL))
        others = LeaveOneOut(sketch, prediction_ridge(allowed))
        outliers = find_flips(others, z, 1 + TYPICAL_NOISE * allowed * max_chi2, trusting)
        if outliers:
            z = z.copy()
            z[[flip.variant for flip in outliers]] *= -1
            sketch = sketch_of(ld, z, missing)
            others, misfit = LeaveOneOut(sketch, prediction_ridge(allowed)), Misfit(sketch, max_chi2)
        allowed = max(stated, 1e-4, misfit.noise_for(CONTRADICTS))
        discordant = find_discordant(others, z, 1 + TYPICAL_NOISE * allowed * max_chi2, trusting)
        if discordant:
            outliers += discordant
            sketch = sketch_of(ld, z, missing, discord_variance(outliers, z))
            misfit = Misfit(sketch, max_chi2)

    level = float(misfit.at(stated)) if misfit.informative else np.nan
    needed = misfit.noise_for(CONTRADICTS) if level > CONTRADICTS else 0.0
    noise = stated
    if locus.in_sample and (needed or level > 1.5 * FITS):
        noise = min(MARGIN * misfit.noise_for(FITS), 1 / ASSUMED_PANEL)
        doubts.append(
            "The LD was declared in-sample, but the statistics disagree with it, so it was not taken as exact."
        )
    elif not locus.in_sample and locus.reference_size is None and misfit.informative:
        noise = min(MARGIN * misfit.noise_for(FITS), stated)
    if needed > stated:
        noise = max(noise, misfit.noise_for(2.0))
        finding = f"The statistics disagree with the LD as much as with a panel of {1 / noise:,.0f} people."
        if needed > FAILING_NOISE:
            failures.append(finding)
        elif not locus.in_sample:
            doubts.append(finding)
    divergence = frequency_divergence(
        locus.column("frequency"), locus.column("panel_frequency"), locus.panel_size or np.inf
    )
    if divergence > WARNING_FST:
        finding = f"Allele frequencies differ between the study and the panel (F_ST = {divergence:.3f})."
        (failures if divergence > FAILING_FST else doubts).append(finding)
        noise = max(noise, divergence / 4)
    if failures:
        noise = FAILED_MARGIN * max(noise, 1 / ASSUMED_PANEL)
    return Assessment(z, sketch, noise, outliers, level, divergence, doubts, failures)


def discord_variance(outliers: list[Outlier], z: Floats) -> Floats:
    """Extra variance that leaves a discordant variant's own z almost no say."""
    variance = np.zeros(len(z))
    for outlier in outliers:
        if not outlier.flipped:
            variance[outlier.variant] = 10 * (z[outlier.variant] - outlier.expected) ** 2
    return variance


def _sign_failures(locus: Locus, sketch: Sketch, z: Floats) -> list[str]:
    """Refuse LD that is not for these variants or has no signs. Return a failure if its signs are often wrong."""
    opposed, unlike = agreement(sketch, z)
    if unlike > UNRELATED:
        raise InputError(
            f"{locus.ld_name}: variants in close LD have unrelated z, so the LD is probably in another order than the "
            "statistics, or for other variants. Put both in one order, or give the LD with variant ids."
        )
    if opposed > 0.02 and locus.ld.rows(np.arange(0, len(z), -(-len(z) // 32))).min() >= 0:
        raise InputError(
            f"{locus.ld_name}: the LD has no negative entry, yet close variants have z of opposite sign, so it is "
            "probably r² or |r|. Give signed correlations, as from PLINK's --r with --keep-allele-order."
        )
    if opposed > FAILING_SIGNS:
        return [
            f"The signs of z and of the LD disagree in {opposed:.0%} of close pairs, so the LD probably counts other "
            "alleles than the effect alleles. Align them, or give the LD with alleles."
        ]
    return []
