"""Decide how far to trust the LD. Each step takes the verdict so far and returns another."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from finelocus.errors import InputError
from finelocus.ld_check.ancestry import (
    frequency_divergence,
    implied_divergence,
    mixture,
    panel_frequency,
    study_frequency,
)
from finelocus.ld_check.comparison import LEAST_NOISE, Comparison
from finelocus.ld_check.quality import ASSUMED_PANEL, CONTRADICTS, FITS, TOLERATED, likeness, opposed_share
from finelocus.locus import Locus

MARGIN = 4.0  # on an estimate of the noise where it replaces the stated one, and on the noise of LD that has failed
# On the noise of a matrix that the statistics contradict. It may be of another ancestry, which errs most in the weak LD
# that the misfit cannot see.
MATRIX_MARGIN = 2.0
FAILING_NOISE = 1 / 60
OPPOSED = 0.2  # share of close, associated pairs with disagreeing signs, beyond which they are many
MIN_LIKENESS = 0.3
WARNING_FST, FAILING_FST = 0.01, 0.04
NOTABLE_DEFICIT = 0.02


@dataclass(frozen=True)
class Verdict:
    """What is wrong with the LD, and the noise to allow for."""

    noise: float  # 1 / B, for a panel of B people that would be as noisy
    doubts: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    misfit: float | None = None  # under the noise that was stated
    divergence: float | None = None  # F_ST between the study's stated frequencies and the panel's

    def finding(self, text: str, noise: float, *, fails: bool = False) -> Verdict:
        """With one more doubt or failure, and at least so much noise."""
        doubts, failures = ((), (text,)) if fails else ((text,), ())
        return replace(
            self, noise=max(self.noise, noise), doubts=self.doubts + doubts, failures=self.failures + failures
        )


def stated_noise(locus: Locus) -> float:
    """1 / B for the panel that the LD is said, or else assumed, to come from; 0 in-sample."""
    return 0.0 if locus.in_sample else 1 / (locus.reference_size or locus.panel_size or ASSUMED_PANEL)


def origin_is_stated(locus: Locus) -> bool:
    """Whether anything says how many people the LD comes from."""
    return locus.in_sample or locus.reference_size is not None or locus.panel_size is not None


def refuse_unrelated(locus: Locus, found: Comparison) -> None:
    """Raise InputError if the LD is not for these variants."""
    if found.misfit.at(LEAST_NOISE) > CONTRADICTS and likeness(found.ld, found.z) < MIN_LIKENESS:
        raise InputError(
            f"{locus.ld_name}: variants in close LD have unrelated z, so the LD is probably in another order than "
            "the statistics, or for other variants. Put both in one order, or give the LD with variant ids."
        )


def signs_unsolved(found: Comparison) -> bool:
    """Whether too many signs disagree to be repaired one by one."""
    return bool(found.misfit.at(1 / ASSUMED_PANEL) > CONTRADICTS) and opposed_share(found.sketch, found.z) > OPPOSED


def flipped_share(found: Comparison, least: int) -> float:
    """The flips as a share of the associated variants, or 0 if they are fewer than ``least``."""
    flips = sum(outlier.flipped for outlier in found.outliers)
    return (flips >= least) * flips / max(int(np.count_nonzero(np.abs(found.z) > 3)), 1)


def refuse_unsigned(locus: Locus, found: Comparison) -> None:
    """Raise InputError if signs disagree because the LD has none."""
    sample = np.flatnonzero(locus.used)[:: -(-len(found.z) // 32)]
    if (signs_unsolved(found) or flipped_share(found, 4) > 0.15) and np.nanmin(locus.ld.rows(sample)) >= 0:
        raise InputError(
            f"{locus.ld_name}: the LD has no negative entry, yet many close variants have z of opposite sign. Either "
            "it is unsigned (r² or |r|), or many alleles are flipped. Give signed correlations that count the effect "
            "alleles, as from PLINK's --r with --keep-allele-order, or give genotypes."
        )


def judge(locus: Locus, found: Comparison, many_flips: bool) -> Verdict:
    """The verdict on repaired statistics."""
    verdict = _judge_misfit(locus, found)
    if many_flips:  # whole groups of variants may still be the wrong way round
        verdict = verdict.finding(
            "The signs of z and of the LD disagree for many variants, so the LD probably counts other alleles than the "
            "effect alleles. Align them, or give the LD with alleles.",
            FAILING_NOISE,
            fails=True,
        )
    if found.deficit > NOTABLE_DEFICIT:
        verdict = verdict.finding(
            f"The LD matrix is not positive semidefinite, as after rounding or pairwise deletion: it gives variances "
            f"down to {-found.deficit:.2f}. It was taken to be that much noisier.",
            min(found.deficit / 15, 1 / ASSUMED_PANEL),
        )
    verdict = _judge_ancestry(locus, verdict)
    return replace(verdict, noise=MARGIN * max(verdict.noise, 1 / ASSUMED_PANEL)) if verdict.failures else verdict


def _judge_misfit(locus: Locus, found: Comparison) -> Verdict:
    misfit, stated = found.misfit, stated_noise(locus)
    if not misfit.informative:
        return Verdict(stated)
    level = float(misfit.at(stated))
    # A size that was only assumed gives way to the data sooner than one that was stated.
    least = misfit.noise_for(TOLERATED if origin_is_stated(locus) else FITS)
    verdict = Verdict(max(stated, least), misfit=level)
    if locus.in_sample and level > TOLERATED:
        verdict = verdict.finding(
            "The LD was declared in-sample, but z disagrees with it, so it was not taken as exact.",
            min(MARGIN * misfit.noise_for(FITS), 1 / ASSUMED_PANEL),
        )
    elif not locus.in_sample and locus.reference_size is None and misfit.speaks_against(stated):
        verdict = replace(verdict, noise=max(min(MARGIN * misfit.noise_for(FITS), stated), least))
    fails = misfit.noise_for(CONTRADICTS) > max(FAILING_NOISE, 3 * stated)
    if level > CONTRADICTS and (fails or not locus.in_sample):
        text = f"The statistics disagree with the LD as much as with a panel of {1 / verdict.noise:,.0f} people."
        verdict = verdict.finding(text, 0 if fails or locus.panel_size else MATRIX_MARGIN * verdict.noise, fails=fails)
    return verdict


def _judge_ancestry(locus: Locus, verdict: Verdict) -> Verdict:
    stated = frequency_divergence(study_frequency(locus)[0], panel_frequency(locus), locus.panel_size or np.inf)
    if not np.isnan(stated):
        verdict = replace(verdict, divergence=stated)
        signs = [(stated, "Allele frequencies differ between the study and the panel (F_ST = {:.3f}).")]
    elif locus.in_sample:
        return verdict
    else:
        remedy = " Use a panel of the study's ancestry, or choose its people with --keep."
        signs = [
            (
                implied_divergence(locus),
                "The standard errors imply other allele frequencies than the panel's (F_ST of {:.3f} or more)."
                + remedy,
            ),
            (
                mixture(locus),
                "The panel has too few heterozygotes for one population, so it mixes ancestries (F of {:.3f} or more)."
                + remedy,
            ),
        ]
    for divergence, text in signs:
        if divergence > WARNING_FST:
            verdict = verdict.finding(text.format(divergence), divergence / 4, fails=divergence > FAILING_FST)
    return verdict
