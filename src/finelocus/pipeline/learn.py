"""The priors that best explain a whole study, allowing for loci having been chosen by significance.

A locus with evidence A_k has likelihood Σ q_k A_k. Each of the M regions that were passed over is known only to lack a
significant variant, which has probability Σ q_k (1 − π)^k, where π is the power to detect one causal variant.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from finelocus.analysis.tau import TauEstimate
from finelocus.arrays import Floats
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import Normal, PiMOM, effect_prior_from_dict

TAU_FACTORS = 2 ** (np.arange(-8, 9) / 2)
TRIED_FACTORS = TAU_FACTORS[::2]  # at each locus, whose curve is smooth enough for a spline to give the rest
PRIOR_LOCI = 2.0  # the weight of the scan's own prior, in loci, which keeps every count possible
MAX_STEPS = 5000
TOLERANCE = 1e-9
MIN_MASS = 1e-30
SCHEMA = {"k": pl.Int64, "prior": pl.Float64, "learned": pl.Float64, "learned_se": pl.Float64}


@dataclass(frozen=True)
class LocusChoice:
    """How loci were chosen."""

    threshold_z: float
    passed_over: float  #: M


def power(prior: PiMOM | Normal, z_per_effect: float, threshold_z: float) -> float:
    """The probability that a causal variant, with an effect from the prior, is significant."""
    from scipy.special import ndtr

    means = prior.ppf(0.5 + (np.arange(500) + 0.5) / 1000) * z_per_effect
    return float(np.mean(ndtr(means - threshold_z) + ndtr(-means - threshold_z)))


def learn_count_prior(log_evidence: Floats, start: Floats, missed: Floats, passed_over: float) -> tuple[Floats, Floats]:
    """The most probable q, by EM, and its standard errors.

    ``log_evidence`` is loci by counts. ``missed`` is the chance that a region with each count is passed over.
    """
    possible = start > 0
    known = log_evidence[:, possible]
    # The regions passed over, and the scan's own prior, enter as further rows with weights.
    rows = np.vstack([np.exp(known - known.max(axis=1, keepdims=True)), missed[possible], np.eye(possible.sum())])
    weights = np.concatenate([np.ones(len(known)), [passed_over], PRIOR_LOCI * start[possible]])
    rows, weights = rows[weights > 0], weights[weights > 0]
    q = np.full(possible.sum(), 1 / possible.sum())
    for _ in range(MAX_STEPS):
        previous, q = q, q * ((weights / (rows @ q)) @ rows) / weights.sum()
        if np.abs(q - previous).max() < TOLERANCE:
            break
    scores = rows * np.sqrt(q) / (rows @ q)[:, None]  # scaled by √q, so that rare counts leave it well conditioned
    covariance = np.linalg.pinv((scores.T * weights) @ scores, hermitian=True) * np.sqrt(np.outer(q, q))
    variance = np.diag(covariance) - covariance.sum(axis=0) ** 2 / covariance.sum()  # given that q sums to 1
    learned, error = np.zeros((2, len(start)))
    learned[possible], error[possible] = q, np.sqrt(np.maximum(variance, 0))
    return learned, error


def count_table(loci: Sequence[dict[str, Any]], prior: CountPrior, selection: LocusChoice | None) -> pl.DataFrame:
    """``learned_prior.tsv``, from the findings of some loci."""
    if not loci:
        return pl.DataFrame(schema=SCHEMA)
    log_evidence = np.nan_to_num(_padded([locus["log_evidence"] for locus in loci], np.nan), nan=-np.inf)
    k = np.arange(log_evidence.shape[1])
    n_variants = max(int(np.median([locus["n_used"] for locus in loci])), len(k), prior.max_count or 0)
    log_start = prior.log_pmf(len(k) - 1, n_variants)
    start = np.where(np.isfinite(log_start), np.maximum(np.exp(log_start), MIN_MASS), 0)
    missed = _missed(_typical(loci), 1, k, selection.threshold_z) if selection else np.ones(len(k))
    learned, error = learn_count_prior(log_evidence, start, missed, selection.passed_over if selection else 0)
    return pl.DataFrame([k, np.exp(log_start), learned, error], schema=SCHEMA, orient="col")


def learn_tau(loci: Sequence[dict[str, Any]], threshold_z: float) -> dict[str, Any] | None:
    """One factor on every locus's τ, given that each was significant. It is reported as the τ of a typical locus."""
    loci = [locus for locus in loci if locus["tau_curve"] and None not in locus["tau_curve"]["log_likelihood"]]
    if not loci:
        return None
    curve, typical = np.sum([_filled(locus["tau_curve"]["log_likelihood"]) for locus in loci], axis=0), _typical(loci)
    q = _padded([locus["tau_curve"]["count_prior"] for locus in loci], 0).mean(axis=0)
    chosen = [q @ (1 - _missed(typical, factor, np.arange(len(q)), threshold_z)) for factor in TAU_FACTORS]
    curve = curve - len(loci) * np.log(np.maximum(chosen, MIN_MASS))
    start = PiMOM(**{name: value for name, value in typical["effect_prior"].items() if name != "family"})
    estimate = TauEstimate.from_curve(start, TAU_FACTORS, curve)
    return {
        "used": start.tau,
        "learned": estimate.tau,
        "factor": estimate.tau and estimate.tau / start.tau,
        "interval": estimate.interval,
        "n_loci": len(loci),
        "note": estimate.note,
    }


def _filled(curve: Sequence[float]) -> Floats:
    """At TAU_FACTORS, from evenly spaced points over the same range."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(np.linspace(0, 1, len(curve)), curve)(np.linspace(0, 1, len(TAU_FACTORS)))


def _typical(loci: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return sorted(loci, key=lambda locus: locus["z_per_effect"])[len(loci) // 2]


def _missed(locus: dict[str, Any], factor: float, k: Any, threshold_z: float) -> Floats:
    prior = effect_prior_from_dict(locus["effect_prior"]).scaled(factor)
    return np.maximum((1 - power(prior, locus["z_per_effect"], threshold_z)) ** k, MIN_MASS)


def _padded(rows: Sequence[Sequence[float | None]], filler: float) -> Floats:
    matrix = np.full((len(rows), max(map(len, rows))), filler, float)
    for place, row in enumerate(rows):
        matrix[place, : len(row)] = np.array(row, float)
    return matrix
