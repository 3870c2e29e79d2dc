"""The numbers that a locus's figures, table and prior control need in the browser."""

import math
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers
from finelocus.locus import GENOME_WIDE_Z
from finelocus.report.geometry import ld_with_lead
from finelocus.report.methods import sampler
from finelocus.results.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, MIN_SWEEPS
from finelocus.results.fit import MAX_PIP_OUTSIDE, REWEIGHTED_SLACK, Fit
from finelocus.results.pvalues import neg_log10_p, reported_log_p
from finelocus.results.settings import MCMC
from finelocus.results.signals import Signal
from finelocus.results.tables import set_numbers

SMALLEST_PIP = 1e-3  # a variant that is below this at every count is below it under every prior, and is not followed
UNITS = 100_000  # probabilities by count travel as whole numbers of these parts
MAX_FLAGGED = 1000


def locus_data(fit: Fit, truth: Integers, max_variants: int) -> dict[str, Any]:
    """Past ``max_variants``, only notable variants and an outline of the rest. Indices count those kept."""
    evidence = fit.evidence
    reach = np.maximum(evidence.inclusion, evidence.inclusion_mcse).max(axis=0)
    movable = np.argsort(-reach, kind="stable")[: np.count_nonzero(reach >= SMALLEST_PIP)]
    flagged = np.array([flag.variant for flag in fit.ld_check.flagged[:MAX_FLAGGED]], int)
    known = np.array(fit.conditioned_on, int)
    followed = np.unique(
        np.concatenate(
            [
                movable if len(reach) <= max_variants else movable[: max_variants // 4],
                np.flatnonzero(fit.pip >= MAX_PIP_OUTSIDE),
                *(np.append(signal.best_set.members, signal.lead) for signal in fit.signals),
            ]
        )
    )
    kept = _kept(fit, np.concatenate([followed, flagged, known, truth]), max_variants)
    return {
        "variants": _variant_columns(fit, kept),
        "nInput": len(reach),
        "signals": [_signal(fit, signal, kept) for signal in fit.signals],
        "flagged": np.searchsorted(kept, flagged),
        "known": np.searchsorted(kept, known),
        "truth": np.searchsorted(kept, truth),
        "unfollowed": np.flatnonzero((reach[kept] >= SMALLEST_PIP) & ~np.isin(kept, followed)),
        "spec": fit.settings.count_prior.spec if not fit.is_part else None,
        "significant": neg_log10_p(np.array([GENOME_WIDE_Z]))[0],
    } | (
        {"counts": {"prior": fit.count_prior, "counts": fit.count_posterior}}
        if fit.is_part
        else {"evidence": {"followed": np.searchsorted(kept, followed), **_evidence(fit, followed)}}
    )


def shortened(values: Floats, shown_digits: int) -> Floats:
    """Fewer digits, which still round to ``shown_digits`` as the values do: the middle of the next digit's step."""
    scale = 10 ** (shown_digits + 1)
    return ((np.floor(values * scale) + 0.5 * (values % 1 != 0)) / scale).round(shown_digits + 2)


def _signal(fit: Fit, signal: Signal, kept: Integers) -> dict[str, Any]:
    data = {
        "number": signal.number,
        "lead": np.searchsorted(kept, signal.lead),
        "members": np.searchsorted(kept, signal.best_set.members),
        "hasSet": signal.credible_set is not None,
        "byCount": fit.candidates.probability_by_count(fit.evidence, signal.group).round(9),
    }
    r2, anchor = ld_with_lead(fit, signal)
    if anchor is None:
        return data
    name = fit.label(anchor) + ("" if anchor == signal.lead else f", a stand-in for {fit.label(signal.lead)}")
    return data | {"anchor": name, "r2": _whole(np.nan_to_num(r2[kept]), 100)}


def _variant_columns(fit: Fit, rows: Integers) -> pl.DataFrame:
    table, expected = fit.inputs[rows], fit.details.expected_z.copy()
    for flag in fit.ld_check.flagged:
        expected[flag.variant] = flag.expected_z  # the value by which it was judged
    assessed = np.where(fit.used[rows], 1, np.nan)
    numbers = {
        "row": rows,
        "credible_set": set_numbers(fit)[rows],
        "z": table["z"].to_numpy().round(2),
        "log_p": reported_log_p(table).round(2),
        "expected_z": expected[rows].astype(float).round(2),
        "pip": assessed * shortened(fit.pip[rows], 3),
        "pip_mcse": assessed * fit.pip_mcse[rows].round(3),
    }
    described = table["variant_id", "chromosome", "position", "effect_allele", "other_allele", "status"]
    return described.hstack([pl.Series(name, values) for name, values in numbers.items()])  # NaN is written as null


def _kept(fit: Fit, notable: Integers, max_variants: int) -> Integers:
    """The outline is in three parts: the strongest variants, the strongest of each stretch, and an even sample."""
    size = len(fit.pip)
    if size <= max_variants:
        return np.arange(size)
    strength, third = np.nan_to_num(np.abs(fit.inputs["z"].to_numpy())), max_variants // 3
    by_strength, along = (
        np.argsort(-strength, kind="stable"),
        np.argsort(fit.inputs["position"].to_numpy(), kind="stable"),
    )
    stretch = np.empty(size, int)
    stretch[along] = np.arange(size) * third // size
    peaks = by_strength[np.unique(stretch[by_strength], return_index=True)[1]]
    even = along[np.linspace(0, size - 1, third).astype(int)]
    return np.unique(np.concatenate([notable, by_strength[:third], peaks, even]))


def _evidence(fit: Fit, followed: Integers) -> dict[str, Any]:
    """What static/prior.js needs to repeat ``Fit.reweighted``."""
    evidence, untested = fit.evidence, fit.untested_variants
    pooled = evidence.inclusion[:, followed]
    borrowed = untested.borrowed_by_count(followed) if len(untested) else np.zeros_like(pooled)
    return {
        "command": "finelocus joint …" if fit.is_combined else "finelocus reprior DIR --out DIR2",
        "nVariants": fit.n_variants,
        "logEvidence": [value if math.isfinite(value) else None for value in evidence.log_evidence.tolist()],
        "stepMcse": evidence.step_mcse,
        "rough": (evidence.sweeps < MIN_SWEEPS) & (np.arange(evidence.cap + 1) > 0),
        "units": UNITS,
        "inclusion": _whole(pooled - borrowed, UNITS),
        "borrowed": _whole(borrowed, UNITS) if len(untested) else None,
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
