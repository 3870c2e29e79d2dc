"""The numbers that a locus's figures, table and prior control need in the browser."""

import math
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers
from finelocus.locus import GENOME_WIDE_Z
from finelocus.report.methods import is_combined, is_part, sampler
from finelocus.results.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, MIN_SWEEPS
from finelocus.results.fit import MAX_PIP_OUTSIDE, REWEIGHTED_SLACK, Fit
from finelocus.results.pvalues import neg_log10_p, reported_log_p
from finelocus.results.settings import MCMC

SMALLEST_PIP = 1e-3  # a variant that is below this at every count is below it under every prior, and is not followed
UNITS = 100_000  # probabilities by count travel as whole numbers of these parts
DIGITS = {"z": 2, "log_p": 2, "expected_z": 2, "pip": 4, "pip_mcse": 4}


def locus_data(fit: Fit, truth: Integers, max_variants: int | None) -> dict[str, Any]:
    """Past ``max_variants``, only notable variants and a sample of the rest. Indices count those kept."""
    evidence, details = fit.evidence, fit.details
    followed = np.flatnonzero(np.maximum(evidence.inclusion, evidence.inclusion_mcse).max(axis=0) >= SMALLEST_PIP)
    flagged = np.array([flag.variant for flag in fit.ld_check.flagged], int)
    members = [signal.best_set.members for signal in fit.signals]
    leads = np.array([signal.lead for signal in fit.signals], int)
    kept = _kept(fit, np.concatenate([followed, flagged, truth, leads, *members]), max_variants)
    ld = dict(zip(details.signal_groups.tolist(), details.signal_ld, strict=True))
    signals = [
        {
            "number": signal.number,
            "lead": np.searchsorted(kept, signal.lead),
            "members": np.searchsorted(kept, signal.best_set.members),
            "hasSet": signal.credible_set is not None,
            "byCount": fit.candidates.probability_by_count(evidence, signal.group).round(6),
            "anchor": fit.label(fit.candidates.variants[signal.group]),
            "r2": _whole(np.nan_to_num(ld[signal.group][kept] ** 2), 100) if signal.group in ld else None,
        }
        for signal in fit.signals
    ]
    return {
        "variants": variant_columns(fit, kept),
        "signals": signals,
        "flagged": np.searchsorted(kept, flagged),
        "truth": np.searchsorted(kept, truth),
        "significant": neg_log10_p(np.array([GENOME_WIDE_Z]))[0],
    } | (
        {"counts": {"prior": fit.count_prior, "counts": fit.count_posterior}}
        if is_part(fit)
        else {"evidence": {"followed": np.searchsorted(kept, followed), **_evidence(fit, followed)}}
    )


def variant_columns(fit: Fit, rows: Integers) -> pl.DataFrame:
    table = fit.variants[rows].with_columns(row=rows)
    table = table.with_columns(log_p=reported_log_p(table))
    text = "variant_id", "chromosome", "effect_allele", "other_allele", "status"
    return table.select("row", "position", "credible_set", *text, *(pl.col(n).round(d) for n, d in DIGITS.items()))


def _kept(fit: Fit, notable: Integers, max_variants: int | None) -> Integers:
    size = len(fit.pip)
    if max_variants is None or size <= max_variants:
        return np.arange(size)
    strongest = np.argsort(-np.nan_to_num(np.abs(fit.variants["z"].to_numpy())), kind="stable")[: max_variants // 2]
    return np.unique(np.concatenate([notable, strongest, np.linspace(0, size - 1, max_variants // 2).astype(int)]))


def _evidence(fit: Fit, followed: Integers) -> dict[str, Any]:
    """What static/prior.js needs to repeat ``Fit.reweighted``."""
    evidence = fit.evidence
    return {
        "spec": fit.settings.count_prior.spec,
        "command": "finelocus joint …" if is_combined(fit) else "finelocus reprior DIR --out DIR2",
        "nVariants": fit.n_variants,
        "logEvidence": [value if math.isfinite(value) else None for value in evidence.log_evidence.tolist()],
        "stepMcse": evidence.step_mcse,
        "rough": (evidence.sweeps < MIN_SWEEPS) & (np.arange(evidence.cap + 1) > 0),
        "units": UNITS,
        "inclusion": _whole(evidence.inclusion[:, followed], UNITS),
        "inclusionMcse": _whole(evidence.inclusion_mcse[:, followed], UNITS),
        "outside": (~np.isin(followed, fit.candidates.variants)).astype(int),
        "limits": {
            "mcse": REWEIGHTED_SLACK * (sampler(fit) or MCMC()).target_mcse,
            "roughMass": MAX_ROUGH_MASS,
            "massAtCap": MAX_MASS_AT_CAP,
            "pipOutside": MAX_PIP_OUTSIDE,
        },
    }


def _whole(values: Floats, units: int) -> Integers:
    return np.rint(values * units).astype(np.int64)
