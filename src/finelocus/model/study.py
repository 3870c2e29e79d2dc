"""From a Locus to the statistics that the model sees: scores, checked against the LD and repaired."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.kernels.conditional import MAX_ABS_R, MIN_EIGENVALUE
from finelocus.ld import LDRows
from finelocus.ld.source import checked_index, read_only
from finelocus.ld_check.completion import complete, impute
from finelocus.ld_check.messages import report_of, warnings_of
from finelocus.ld_check.prediction import Prediction
from finelocus.ld_check.quality import SIGNAL_CHI2
from finelocus.ld_check.steps import check
from finelocus.ld_report import LDCheck
from finelocus.locus import Locus

CLOSE_PROXY_R = 0.5

# Each locus's study, less the locus itself, which would otherwise never be freed.
_PREPARED: WeakKeyDictionary[Locus, tuple[dict[str, Any], LDCheck]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class CheckedStudy:
    """A locus's usable variants, strongest first and coded so that z is positive unless a flip was undone.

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
    pivots: Integers  # places of the variants that best predict the rest, strongest first
    leads: Integers  # the pivots that look like signals
    jitter: float  # a ridge that makes any part of the LD safe to factor
    noise: float  # 1 / B, for a panel of B people that is as noisy as this LD
    prediction: Prediction
    exclusions: tuple[tuple[Integers, str], ...]  # rows of the input that cannot be causal after all, and why
    warnings: tuple[str, ...]  # of the check
    likelihoods: dict[Any, Any] = field(default_factory=dict, init=False)  # by background, once worked out

    def expected_z(self) -> tuple[Floats, Floats]:
        """Each variant's z as the others predict it, and the standard deviation about that before the panel's noise."""
        expected, spread = (np.append(x, np.full(len(self.z) - len(x), np.nan)) for x in self.prediction.of_each())
        return expected * self.to_user, np.sqrt(spread) * np.abs(self.to_user)


def prepare(locus: Locus) -> tuple[CheckedStudy, LDCheck]:
    """The locus checked, repaired, completed and conditioned. The work is done once for each Locus."""
    if locus not in _PREPARED:
        study, report = _prepared(locus)
        fields = {name: value for name, value in vars(study).items() if name not in ("locus", "likelihoods")}
        _PREPARED[locus] = {k: read_only(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}, report
    elif locus.ld_changed():
        raise InputError(f"{locus.ld_name}: the matrix has changed since the Locus was made. Make a new Locus.")
    fields, report = _PREPARED[locus]
    return CheckedStudy(locus, **fields), report


def _prepared(locus: Locus) -> tuple[CheckedStudy, LDCheck]:
    checked = check(locus)
    found, noise, variants = checked.repaired, checked.verdict.noise, checked.variants
    tolerance, report = found.tolerance(noise), report_of(locus, checked)

    z, ld, information = complete(found, tolerance)
    warnings = warnings_of(locus, checked, report, z)
    if conditioned := len(locus.condition_on) > 0:
        z, ld, information = _conditioned(z, ld, information, np.flatnonzero(np.isin(variants, locus.condition_on)))
    if (information != 1).any():
        information, rescale = _rescaling(information)
        z, ld = z * rescale, ld.take(np.arange(len(z)), rescale)

    to_user = checked.sign * np.where(found.flipped, -1, 1) * np.sqrt(checked.share)
    if locus.se is None or np.isnan(locus.se[variants]).all():
        units = np.sign(to_user) / np.sqrt(checked.n)
    else:
        units = (locus.se / checked.scores.per_z)[variants] * to_user
    linear = locus.in_sample and not (noise or conditioned or locus.binary or checked.scores.doubts)
    cause = "in near-perfect LD with a variant conditioned on" if conditioned else "too little information"
    settled = {o.variant: -o.expected if found.flipped[o.variant] else o.expected for o in found.outliers}
    study = CheckedStudy(
        locus=locus,
        variants=variants,
        sign=checked.sign,
        z=z,
        ld=ld,
        information=information,
        to_user=to_user,
        units=units,
        n=checked.n,
        freedom=checked.n - 1 if linear else 0.0,
        pivots=found.sketch.pivots,
        leads=found.sketch.pivots[found.sketch.scores**2 > SIGNAL_CHI2],
        jitter=tolerance.ridge / 3 + found.deficit,
        noise=noise,
        prediction=Prediction(found.sketch, found.z, tolerance.ridge, settled),
        exclusions=((variants[information == 0], cause), (locus.condition_on, "conditioned on")),
        warnings=warnings,
    )
    return study, report


def with_close_proxies(study: CheckedStudy) -> CheckedStudy:
    """The study with the untested variants that could be the cause of one of its signals."""
    locus = study.locus
    if not (len(study.leads) and locus.may_have_untested and len(locus.untested)):
        return study
    ld = locus.ld_with_untested.rows(study.variants[study.leads])[:, len(locus) :]
    return with_untested(study, np.abs(ld).max(axis=0) >= CLOSE_PROXY_R)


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
    z, ld, information = impute(
        raw, len(tested), study.z, study.ld, study.information, study.pivots, study.jitter, study.noise
    )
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
    }
    arrays: dict[str, Any] = {name: np.concatenate([getattr(study, name), new]) for name, new in added.items()}
    return replace(study, ld=ld.take(np.arange(len(ld)), np.append(np.ones(size), sign * rescale)), **arrays)


def _rescaling(information: Floats) -> tuple[Floats, Floats]:
    """The information, with 0 for too little; and the factor that gives each z unit variance."""
    information = np.where(information > 1 - MAX_ABS_R**2, information, 0)
    return information, 1 / np.sqrt(np.where(information > 0, information, np.inf))


def _conditioned(z: Floats, ld: LDRows, information: Floats, known: Integers) -> tuple[Floats, LDRows, Floats]:
    rows = ld.rows(known).astype(np.float64)
    if np.linalg.eigvalsh(rows[:, known])[0] < MIN_EIGENVALUE:
        raise InputError("The variants to condition on are collinear. Leave out those that the others tag.")
    whiten = np.linalg.inv(np.linalg.cholesky(rows[:, known]))
    factors = whiten @ rows
    return z - (whiten @ z[known]) @ factors, ld.plus(factors, -1), information - (factors**2).sum(axis=0)
