"""Write a fit to a folder."""

from __future__ import annotations

import io
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import FORMAT_VERSION, Staging, check_folder, column_types, json_text, staged, write_table
from finelocus.results import tables
from finelocus.results.fit import Fit
from finelocus.saving.records import ARCHIVE, REPORT, VARIANTS, archive, arrays_of, settings_record
from finelocus.sensitivity.spread import SCHEMAS, Sensitivity

KIND = "fit"
TABLES = ("credible_sets", "signals", "counts", "configurations", "ld_check", "sensitivity", "variants")
VERDICT_COLUMNS = ("probability_min", "probability_max", "verdict", "tipping_point")
FLAGGED_SCHEMA = {
    "variant_id": pl.String,
    "kind": pl.String,
    "z": pl.Float64,
    "expected_z": pl.Float64,
    "chi2": pl.Float64,
}


def save_fit(
    fit: Fit,
    folder: str | os.PathLike[str],
    *,
    report: bool = True,
    sensitivity: Sensitivity | bool = True,
    **report_options: Any,
) -> None:
    """Write the tables, ``summary.json``, ``report.html`` and ``fit.npz``. Earlier results stay whole if this fails.

    Parameters
    ----------
    report
        Whether to write ``report.html``.
    sensitivity
        The result of ``fit.sensitivity()``, True to work it out, or False to leave its rows and columns empty.
    report_options
        ``genes``, ``truth`` and ``title``, for the report.
    """
    check_destination(folder, report=report)
    spare_inputs(fit, Path(folder))
    spread = fit.sensitivity() if sensitivity is True else sensitivity or None
    with staged(folder, KIND) as stage:
        if report:
            from finelocus.report import render_fit  # jinja2 is slow to import

            stage.write(REPORT, render_fit(fit, sensitivity=spread, **report_options))
        stage_fit(stage, fit, spread)


def stage_fit(stage: Staging, fit: Fit, sensitivity: Sensitivity | None) -> None:
    """Write the tables and the arrays, and set the summary."""
    for name, table in result_tables(fit, sensitivity).items():
        stage.write(f"{name}.tsv", table)
    stage.write(ARCHIVE, archive(_arrays(fit, sensitivity)))
    stage.summary = _summary(fit)


def to_bytes(fit: Fit, sensitivity: Sensitivity | None = None) -> bytes:
    """A fit as one .npz file, for storing many. ``from_bytes`` reads it."""
    record = json_text({"format_version": FORMAT_VERSION} | _summary(fit)).encode()
    extras = {"summary": np.frombuffer(record, np.uint8), "inputs": _as_array(fit.inputs)}
    return archive(_arrays(fit, sensitivity) | extras)


def check_destination(folder: str | os.PathLike[str], *, report: bool = True) -> None:
    """Raise InputError now if ``save`` could not write to the folder."""
    check_folder(folder, KIND, [*(f"{name}.tsv" for name in TABLES), ARCHIVE, *[REPORT] * report])


def spare_inputs(fit: Fit, folder: Path) -> None:
    for recorded in fit.provenance.get("inputs", ()):
        if Path(recorded["path"]).resolve() == (folder / VARIANTS).resolve():
            raise InputError(f"{recorded['path']} is an input, and would be overwritten. Choose another folder.")


def result_tables(fit: Fit, sensitivity: Sensitivity | None = None) -> dict[str, pl.DataFrame]:
    """Every table that ``save`` writes, by the name of its file less ``.tsv``."""
    if sensitivity is None:
        spread = {name: pl.DataFrame(schema=schema) for name, schema in SCHEMAS.items()}
        spread["pip_range"] = spread["pip_range"].clear(len(fit.pip))
    else:
        spread = sensitivity.to_tables()
    verdicts = spread["signals"].select("signal", *VERDICT_COLUMNS)
    signals = tables.signal_table(fit).join(verdicts, on="signal", how="left", maintain_order="left")
    return {
        "credible_sets": tables.credible_set_table(fit),
        "signals": signals.select(pl.exclude("members"), "members"),
        "counts": tables.count_table(fit),
        "configurations": tables.configuration_table(fit),
        "ld_check": _flagged_table(fit),
        "sensitivity": spread["table"],
        "variants": fit.variants.with_columns(spread["pip_range"].select("pip_min", "pip_max")),
    }


def _flagged_table(fit: Fit) -> pl.DataFrame:
    ids = fit.inputs["variant_id"]
    rows = [(ids[int(v.variant)], v.kind, v.z, v.expected_z, v.chi2) for v in fit.ld_check.flagged]
    return pl.DataFrame(rows, schema=FLAGGED_SCHEMA, orient="row")


def _arrays(fit: Fit, sensitivity: Sensitivity | None) -> dict[str, np.ndarray]:
    arrays = arrays_of("evidence", fit.evidence) | arrays_of("candidates", fit.candidates)
    arrays |= arrays_of("details", fit.details)
    if fit.settings.weights is not None:
        arrays["weights"] = fit.settings.weights
    for name, table in (sensitivity.to_tables() if sensitivity else {}).items():
        arrays[f"sensitivity.{name}"] = _as_array(table)
    return arrays


def _as_array(table: pl.DataFrame) -> np.ndarray:
    write_table(table, text := io.BytesIO())
    return np.frombuffer(text.getvalue(), np.uint8)


def _summary(fit: Fit) -> dict[str, Any]:
    provenance, inputs = dict(fit.provenance), fit.inputs
    return {
        "n_variants": len(fit.pip),
        "n_possible": fit.n_variants,
        "n": fit.n,
        "n_signals": len(fit.signals),
        "n_credible_sets": len(fit.credible_sets),
        "expected_count": fit.count_posterior @ np.arange(len(fit.count_posterior)),
        "settings": settings_record(fit.settings),
        "seed": fit.settings.seed,
        "inputs": provenance.pop("inputs", []),
        "notes": provenance.pop("notes", []),
        "ld_check": asdict(fit.ld_check),
        "convergence": {
            "converged": fit.converged,
            "max_pip_mcse": fit.pip_mcse.max(),
            "exact": np.isinf(fit.evidence.sweeps).all(),
            "sweeps": fit.evidence.sweeps[np.isfinite(fit.evidence.sweeps)].sum(),
        },
        "warnings": fit.warnings,
        "data_warnings": fit.data_warnings,
        "provenance": provenance,
        "labels_are_ids": fit.label(0) == inputs["variant_id"][0],
        "input_columns": column_types(inputs),
    }
