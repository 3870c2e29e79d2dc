"""What the scan keeps of a locus besides its tables: its row of ``loci.tsv``, and what the whole study learns."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.spool import significant
from finelocus.pipeline.tables import Result, lead_row, study_fits, whole_fit

FINDINGS_SCHEMA = {
    "n_used": pl.Int64,
    "lead": pl.String,
    "lead_position": pl.Int64,
    "lead_z": pl.Float64,
    "expected_count": pl.Float64,
    "n_signals": pl.Int64,
    "n_credible_sets": pl.Int64,
    "max_pip": pl.Float64,
    "ld_check": pl.String,
    "converged": pl.Boolean,
    "warnings": pl.String,
}
VERDICTS = ("pass", "warn", "fail")


def findings_of(result: Result, trait: str | None, settings: ScanSettings) -> dict[str, Any]:
    fit, parts = whole_fit(result), study_fits(result)
    leads = [part.inputs.row(lead_row(part), named=True) for _, part in parts]
    lead, largest = max(leads, key=lambda row: abs(row["z"])), max((part for _, part in parts), key=lambda f: f.n)
    n_significant, unmapped = 0, []
    for study, part in parts:
        hits = part.inputs.select(significant(settings, part.inputs.columns)).to_series().to_numpy()
        n_significant += hits.sum()
        if len(lost := np.flatnonzero(hits & ~part.used)):
            unmapped += [row | {"trait": trait, "study": study} for row in part.inputs[lost].to_dicts()]
    per_allele = largest.effect_prior.scale == "allele"
    errors = largest.inputs["se"].to_numpy()[largest.used]
    return {
        "n_variants": len(fit.pip),
        "n_significant": n_significant,
        "n_used": fit.n_variants,
        "lead": lead["variant_id"],
        "lead_position": lead["position"],
        "lead_z": lead["z"],
        "expected_count": fit.count_posterior @ np.arange(len(fit.count_posterior)),
        "n_signals": len(fit.signals),
        "n_credible_sets": len(fit.credible_sets),
        "max_pip": fit.pip.max(),
        "ld_check": max((part.ld_check.verdict for _, part in parts), key=VERDICTS.index),
        "converged": result.converged,
        "warnings": " ".join(result.warnings) or None,
        "doubts": [doubt.record for doubt in result.doubts],
        "unmapped": unmapped,
        "studies": [study for study, _ in parts],
        "log_evidence": fit.evidence.log_evidence,
        "effect_prior": largest.effect_prior.to_dict(),
        "z_per_effect": np.nanmedian(1 / errors) if per_allele else np.sqrt(largest.n),
    }
