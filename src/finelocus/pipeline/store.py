"""One locus's results as one file: the stored fit, with its share of each of the scan's tables."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import json_text, write_table, write_whole
from finelocus.locus import DROPPED
from finelocus.results.fit import Fit
from finelocus.results.tables import FIRST_COLUMNS
from finelocus.saving import result_tables, to_bytes
from finelocus.saving.write import TABLES
from finelocus.sensitivity.spread import Sensitivity

#: The same in every scan, whatever its input holds.
INPUT_COLUMNS = ("beta", "se", "n", "weight", "neg_log10_p", "frequency", "maf", "info", "panel_frequency")
MAX_CONFIGURATIONS = 20  # listed for each locus; its Fit has more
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


def locus_tables(name: str, fit: Fit, sensitivity: Sensitivity | None) -> dict[str, pl.DataFrame]:
    """The tables of a saved fit, with the locus's name in front."""
    tables = result_tables(fit, sensitivity)
    variants = tables["variants"]
    tables["variants"] = variants.select(
        *FIRST_COLUMNS,
        *(column if column in variants.columns else pl.lit(None, pl.Float64).alias(column) for column in INPUT_COLUMNS),
        pl.exclude(*FIRST_COLUMNS, *INPUT_COLUMNS, *fit.inputs.columns),
    )
    tables["configurations"] = tables["configurations"].head(MAX_CONFIGURATIONS)
    return {
        key: tables[key].insert_column(0, pl.Series("locus", [name] * len(tables[key]), pl.String)) for key in TABLES
    }


def store(path: Path, name: str, fit: Fit, sensitivity: Sensitivity | None, extras: Mapping[str, Any]) -> None:
    """Write the file. Its tables are ready to be joined, so that merging does no work on the fit."""
    members = {"findings.json": json_text(_findings(fit) | dict(extras)).encode()}
    for key, table in locus_tables(name, fit, sensitivity).items():
        buffer = io.BytesIO()
        if key == "variants":
            table.write_parquet(buffer, compression_level=1, statistics=False)
        else:
            write_table(table, buffer)
        members[key] = buffer.getvalue()
    members["fit.npz"] = to_bytes(fit, sensitivity)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content)
    write_whole(path, buffer.getvalue())


def read_members(path: Path, *names: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in names}
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError):
        raise InputError(f"{path} is missing or damaged. Delete it if it is there, and run the scan again.") from None


def read_findings(path: Path) -> dict[str, Any]:
    return json.loads(read_members(path, "findings.json")["findings.json"])


def _findings(fit: Fit) -> dict[str, Any]:
    """The locus's row of ``loci.tsv``, and what the learned priors need."""
    inputs = fit.inputs
    used = inputs.filter(~pl.col("status").str.starts_with(DROPPED))
    lead = used.row(used["z"].abs().arg_max() or 0, named=True)
    per_allele = fit.effect_prior.scale == "allele"
    return {
        "n_variants": len(inputs),
        "n_used": fit.n_variants,
        "lead": lead["variant_id"],
        "lead_position": lead["position"],
        "lead_z": lead["z"],
        "expected_count": fit.count_posterior @ np.arange(len(fit.count_posterior)),
        "n_signals": len(fit.signals),
        "n_credible_sets": len(fit.credible_sets),
        "max_pip": fit.pip.max(),
        "ld_check": fit.ld_check.verdict,
        "converged": fit.converged,
        "warnings": " ".join(fit.warnings) or None,
        "log_evidence": fit.evidence.log_evidence,
        "effect_prior": fit.effect_prior.to_dict(),
        "z_per_effect": np.nanmedian(1 / used["se"].to_numpy()) if per_allele else np.sqrt(fit.n),
    }
