"""From a Locus to the statistics that the model sees: scores, checked against the LD and repaired."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.kernels.conditional import MAX_ABS_R, MIN_EIGENVALUE
from finelocus.ld import LDRows
from finelocus.ld.source import checked_index
from finelocus.ld_check.completion import complete, impute
from finelocus.ld_check.prediction import predict_all
from finelocus.ld_check.verdict import ASSUMED_PANEL, SIGNAL_CHI2, Assessment, assess
from finelocus.ld_report import FlaggedVariant, LDCheck
from finelocus.locus import Locus

FULL_SHARE = 0.995  # of the sample: a variant with less is completed
INFERRED_FULL_SHARE = 0.85, 0.6  # the same where n comes from se and frequency: if many fall short, and if few do
MAX_NAMED = 5


@dataclass(frozen=True, eq=False)
class CheckedStudy:
    """A locus's usable variants, strongest first and coded so that z is positive.

    The order and the coding of the input therefore change nothing downstream, not even the Monte Carlo error.
    """

    locus: Locus
    variants: Integers  # rows of the input; len(locus) + i is row i of locus.untested
    sign: Floats  # turns z and the LD alike to the input's effect allele; a flip stays undone
    z: Floats
    ld: LDRows
    information: Floats  # the variance of z before it was rescaled to 1; 0 for a variant that cannot be causal
    to_user: Floats  # turns a score on the full sample's scale into one for the user's allele and the variant's own n
    units: Floats  # the effect that one unit of λ stands for, in the direction of to_user; standardised without se
    n: float
    freedom: float  # the degrees of freedom of an unknown residual variance, or 0 where it is known
    tempering: float
    ridge: Floats  # added to the LD's diagonal, for the panel's noise
    pivots: Integers  # places of the variants that best predict the rest, strongest first
    leads: Integers  # the pivots that look like signals
    jitter: float  # a ridge that makes any part of the LD safe to factor
    assessment: Assessment
    exclusions: tuple[tuple[Integers, str], ...]  # rows of the input that cannot be causal after all, and why

    @property
    def noise(self) -> float:
        """1 / B, for a panel of B people that is as noisy as this LD."""
        return self.assessment.noise

    def without(self, places: Integers, reason: str) -> CheckedStudy:
        """The study with the variants at these places ruled out."""
        information = self.information.copy()
        information[places] = 0
        return replace(self, information=information, exclusions=(*self.exclusions, (self.variants[places], reason)))

    def expected_z(self) -> tuple[Floats, Floats]:
        """Each variant's z as the others predict it, and the standard deviation of z about that."""
        found = self.assessment
        variance = found.tolerance(self.noise).ridge + found.missing + found.own
        expected, spread = predict_all(found.ld, found.sketch, found.z, variance)
        expected[[o.variant for o in found.outliers.values() if o.flipped]] *= -1  # as predicted before the repair
        expected, spread = (np.append(x, np.full(len(self.z) - len(x), np.nan)) for x in (expected, spread))
        return expected * self.to_user, np.sqrt(self.tempering * spread) * np.abs(self.to_user)


def with_untested(study: CheckedStudy, which: ArrayLike) -> CheckedStudy:
    """The study with these rows of ``locus.untested`` appended, each as the tested variants predict it."""
    locus = study.locus
    rows = checked_index(which, len(locus.untested))
    if len(rows) == 0:
        return study
    tested, size = np.flatnonzero(study.variants < len(locus)), len(study.z)
    raw = locus.ld_with_untested.take(
        np.concatenate([study.variants[tested], len(locus) + rows]), np.append(study.sign[tested], np.ones(len(rows)))
    )
    z, ld, information = impute(raw, len(tested), study.z, study.ld, study.information, study.pivots, study.jitter)
    sign = np.where(z < 0, -1.0, 1.0)
    information, rescale = _rescaling(information)
    # An effect per allele is in inverse proportion to the genotype's standard deviation.
    units = np.full(len(rows), np.nanmedian(np.abs(study.units)))
    if locus.se is not None and np.isfinite(copies := locus.copies[study.variants[tested]]).any():
        frequency = locus.untested["panel_frequency"].to_numpy()[rows]
        scale = np.nanmedian((np.abs(study.units[tested]) * np.sqrt(copies))[np.isfinite(copies)])
        variance = 2 * frequency * (1 - frequency)
        units = np.where(variance > 0, scale / np.sqrt(np.where(variance > 0, variance, 1)), units)
    added = {
        "variants": len(locus) + rows,
        "sign": sign,
        "z": z * sign * rescale,
        "information": information,
        "to_user": sign,
        "units": sign * units,
        "ridge": study.ridge.min() * information,
    }
    arrays: dict[str, Any] = {name: np.concatenate([getattr(study, name), new]) for name, new in added.items()}
    return replace(study, ld=ld.take(np.arange(len(ld)), np.append(np.ones(size), sign * rescale)), **arrays)


def _rescaling(information: Floats) -> tuple[Floats, Floats]:
    """The information, with 0 for too little; and the factor that gives each z unit variance."""
    information = np.where(information > 1 - MAX_ABS_R**2, information, 0)
    return information, 1 / np.sqrt(np.where(information > 0, information, np.inf))


def _effect_units(locus: Locus, rows: Integers, to_user: Floats, n: float) -> Floats:
    if locus.se is None or np.isnan(locus.se[rows]).all():
        return np.sign(to_user) / np.sqrt(n)
    own = locus.n[rows]
    per_score = (
        np.sqrt((locus.z[rows] ** 2 + own - 2) / (own - 1)) if locus.statistic == "t" and not locus.binary else 1
    )
    return locus.se[rows] * per_score * to_user


def scores_of(locus: Locus) -> Floats:
    """Score statistics for every variant of the input."""
    z, n = np.where(locus.used, locus.z, 0), np.where(locus.used, locus.n, 3)
    return z if locus.statistic == "score" or locus.binary else z * np.sqrt((n - 1) / (z * z + n - 2))


def prepare(locus: Locus) -> tuple[CheckedStudy, LDCheck]:
    """Check the locus, repair what can be repaired, and remove the variants that it is conditioned on."""
    used = np.flatnonzero(locus.used)
    scores = scores_of(locus)[used]
    order = np.argsort(-np.abs(scores).astype(np.float32), kind="stable")
    variants, sign = used[order], np.where(scores[order] < 0, -1.0, 1.0)
    n, share = _sample_shares(locus, variants)
    missing, to_user = 1 / share - 1, sign * np.sqrt(share)
    ld = locus.ld.take(variants, sign)
    assessment = assess(
        locus, ld, (scores[order] / to_user).astype(np.float32).astype(np.float64), missing, locus.copies[variants]
    )
    flagged = tuple(
        FlaggedVariant(
            int(variants[o.variant]),
            "flipped" if o.flipped else "discordant",
            float(locus.z[variants[o.variant]]),
            o.expected * float(to_user[o.variant]),
            o.chi2,
        )
        for o in assessment.outliers.values()
    )
    to_user[assessment.z < 0] *= -1  # only a flip makes z negative
    z, information, tolerance = assessment.z, np.ones(len(order)), assessment.tolerance(assessment.noise)
    tempering = assessment.tempering
    if missing.any() or assessment.discord.any():
        z, ld, information = complete(
            ld,
            z,
            missing / tolerance.inflation,
            assessment.discord,
            assessment.rarity + assessment.deficit,
            tolerance.ridge,
        )
    if len(locus.condition_on):
        z, ld, information = _conditioned(z, ld, information, np.flatnonzero(np.isin(variants, locus.condition_on)))
    if (information != 1).any():
        information, rescale = _rescaling(information)
        z, ld = z * rescale, ld.take(np.arange(len(z)), rescale)
    cause = "in near-perfect LD with a variant conditioned on" if len(locus.condition_on) else "too little information"
    exclusions = (variants[information == 0], cause), (locus.condition_on, "conditioned on")
    exact = locus.in_sample and assessment.noise == 0 and not len(locus.condition_on)
    pivots = assessment.sketch.pivots
    study = CheckedStudy(
        locus,
        variants,
        sign,
        z,
        ld,
        information,
        to_user,
        _effect_units(locus, variants, to_user, n),
        n,
        n - 1 if exact and not locus.binary else 0.0,
        tempering,
        assessment.ridge(),
        pivots,
        pivots[assessment.sketch.scores**2 > SIGNAL_CHI2],
        tolerance.ridge / 3 + assessment.deficit,
        assessment,
        exclusions,
    )
    doubts = assessment.failures + assessment.doubts + _flag_messages(locus, flagged)
    return study, LDCheck(
        verdict="fail" if assessment.failures else "warn" if doubts else "pass",
        reasons=tuple(doubts),
        effective_reference_size=1 / assessment.noise if assessment.noise else None,
        tempering=tempering,
        misfit=None if np.isnan(assessment.level) else assessment.level,
        frequency_divergence=None if np.isnan(assessment.divergence) else assessment.divergence,
        flagged=flagged,
        n_undersampled=int(np.count_nonzero(missing)),
    )


def ld_warnings(locus: Locus, check: LDCheck) -> list[str]:
    """What the user should know about the LD."""
    warnings = list(check.reasons)
    if check.verdict == "fail":
        warnings.insert(0, "The LD fails its check, so signals beyond the strongest are heavily discounted.")
    if not locus.in_sample and locus.reference_size is None and locus.panel_size is None:
        size = check.effective_reference_size
        found = "fit it as if it were exact" if size is None else f"led to an allowance for {size:,.0f}"
        outcome = "" if size == ASSUMED_PANEL else f" The statistics {found}."
        warnings.append(
            f"The LD's origin is not stated, so a panel of {ASSUMED_PANEL} people was assumed unless the data show "
            f"otherwise.{outcome} State it with --in-sample or --reference-size (in Python, with underscores)."
        )
    if check.n_undersampled:
        warnings.append(
            f"The sample size is uneven: {check.n_undersampled:,} variants were measured in fewer people. "
            "Their z was completed from their neighbours."
        )
    return warnings


def _flag_messages(locus: Locus, flagged: tuple[FlaggedVariant, ...]) -> list[str]:
    messages = []
    for kind, action in (("flipped", "with the opposite sign"), ("discordant", "with the z that the LD predicts")):
        if chosen := sorted((f for f in flagged if f.kind == kind), key=lambda f: -f.chi2):
            named = [
                f"{locus.label(f.variant)} (z = {f.z:.1f}, expected {f.expected_z:.1f})" for f in chosen[:MAX_NAMED]
            ]
            more = f" and {len(chosen) - MAX_NAMED} more" if len(chosen) > MAX_NAMED else ""
            messages.append(f"Likely {kind}, and fitted {action}: {', '.join(named)}{more}.")
    return messages


def _sample_shares(locus: Locus, variants: Integers) -> tuple[float, Floats]:
    """The full sample's size, and the share of it behind each variant."""
    n = locus.n[variants]
    if n.min() < n.max():
        full = float(np.sort(n)[int(0.9 * (len(n) - 1) + 0.99)])
        return full, np.where(np.abs(n / full - 1) < 1 - FULL_SHARE, 1, np.minimum(n / full, 1))
    frequency = locus.column("frequency")
    if locus.in_sample or locus.se is None or frequency is None:
        return float(n[0]), np.ones(len(n))
    # se² is in inverse proportion to n and to the variance of the genotype.
    f, z = frequency[variants], locus.z[variants]
    known = np.minimum(f, 1 - f) > 0.005
    implied = 1 / np.where(known, (locus.se[variants] ** 2 * f * (1 - f)) * (1 + z * z / n), np.nan)
    if np.isfinite(implied).sum() < 10:
        return float(n[0]), np.ones(len(n))
    share = implied / np.nanquantile(implied, 0.8)
    # A saddlepoint or Firth correction widens the se of associated variants alone, which is no sign of fewer people.
    widespread = np.mean(share[np.abs(z) < 2] < INFERRED_FULL_SHARE[0]) > 0.1 if np.any(np.abs(z) < 2) else False
    limit = INFERRED_FULL_SHARE[0 if widespread else 1]
    return float(n[0]), np.where(share < limit, share, 1)


def _conditioned(z: Floats, ld: LDRows, information: Floats, known: Integers) -> tuple[Floats, LDRows, Floats]:
    rows = ld.rows(known).astype(np.float64)
    if np.linalg.eigvalsh(rows[:, known])[0] < MIN_EIGENVALUE:
        raise InputError("The variants to condition on are collinear. Leave out those that the others tag.")
    whiten = np.linalg.inv(np.linalg.cholesky(rows[:, known]))
    factors = whiten @ rows
    return z - (whiten @ z[known]) @ factors, ld.plus(factors, -1), information - (factors**2).sum(axis=0)
