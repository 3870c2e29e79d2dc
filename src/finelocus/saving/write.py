"""Write a fit or a joint fit to a folder."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.analysis.enrichment import only_with_weights
from finelocus.doubts import ranked, warnings_among
from finelocus.errors import InputError
from finelocus.io.output import FORMAT_VERSION, check_folder, column_types, staged, write_table
from finelocus.locus import Locus
from finelocus.prepare.provenance import made_from
from finelocus.results import tables
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit, JointFit
from finelocus.saving import records
from finelocus.saving.records import ARCHIVE, FIT, JOINT_FIT, REPORT, Arrays
from finelocus.sensitivity.spread import SCHEMAS, Sensitivity

JOINT_TABLES = ("sharing", "acting", "study_variants", "study_credible_sets")
TABLES = ("credible_sets", "signals", "counts", "configurations", "ld_check", "sensitivity", "untested", "variants")
VERDICT_COLUMNS = ("probability_min", "probability_max", "verdict", "tipping_point")
FLAGGED_SCHEMA = {
    "variant_id": pl.String,
    "kind": pl.String,
    "z": pl.Float64,
    "expected_z": pl.Float64,
    "chi2": pl.Float64,
}


def save(
    fit: Fit | JointFit,
    folder: str | os.PathLike[str],
    *,
    report: bool = True,
    sensitivity: Sensitivity | bool = True,
    sharing_sensitivity: pl.DataFrame | bool | None = None,
    overwrite: bool = True,
    **report_options: Any,
) -> None:
    """Write the tables, ``summary.json``, ``report.html`` and the arrays. Earlier results stay whole if this fails.

    Parameters
    ----------
    report
        Whether to write ``report.html``.
    sensitivity
        The result of ``fit.sensitivity()``, True to work it out, or False to leave its rows and columns empty.
    sharing_sensitivity
        The same for a joint fit's ``sharing_sensitivity()``. By default it is left out only if ``sensitivity`` is.
    overwrite
        If False, as in the commands, refuse a folder that holds the results of other data or has been edited.
    report_options
        ``genes``, ``truth`` and ``title``, for the report. A loaded fit remembers its genes and title.
    """
    fit, joint = _split(fit)
    studies = joint.fits if joint else [fit]
    check_destination(folder, studies, joint=joint is not None, report=report, overwrite=overwrite)
    spread = fit.sensitivity() if sensitivity is True else sensitivity or None
    options = fit.report_options | {name: value for name, value in report_options.items() if value is not None}
    if "genes" in options:
        from finelocus.report.geometry import nearby_genes

        options["genes"] = nearby_genes(options["genes"], fit)
    files: dict[str, Any] = {f"{name}.tsv": table for name, table in result_tables(fit, spread).items()}
    files[ARCHIVE], summary = records.archive(_arrays(fit, spread)), _summary(fit, options)
    if joint:
        wanted = sensitivity is not False if sharing_sensitivity is None else sharing_sensitivity
        sharing = wanted if isinstance(wanted, pl.DataFrame) else joint.sharing_sensitivity() if wanted else None
        files |= {f"{name}.tsv": table for name, table in joint_tables(joint).items()}
        files |= {} if sharing is None else {records.SHARING_SENSITIVITY: sharing}
        files |= dict(zip(records.study_files(len(studies)), map(to_bytes, studies), strict=True))
        files[records.JOINT_ARCHIVE], summary = (
            records.archive(_joint_arrays(joint)),
            _joint_summary(joint, summary, sharing),
        )
    if report:
        from finelocus.report import render_fit, render_joint  # jinja2 is slow to import

        files[REPORT] = (
            render_joint(joint, sensitivity=spread, sharing_sensitivity=sharing, **options)
            if joint
            else render_fit(fit, sensitivity=spread, **options)
        )
    with staged(folder, JOINT_FIT if joint else FIT, made_from=_made_from(studies), overwrite=overwrite) as stage:
        for name, content in files.items():
            stage.write(name, content)
        stage.summary = summary


def check_destination(
    folder: str | os.PathLike[str],
    studies: Sequence[Fit | Locus] = (),
    *,
    joint: bool = False,
    report: bool = True,
    overwrite: bool = True,
) -> None:
    """Raise InputError now if ``save`` could not write the results of these studies to the folder."""
    names = [*(f"{name}.tsv" for name in TABLES + JOINT_TABLES * joint), ARCHIVE, *[REPORT] * report]
    names += [records.SHARING_SENSITIVITY, records.JOINT_ARCHIVE, *records.study_files(len(studies))] * joint
    for recorded in (file for study in studies for file in study.provenance.get("inputs", ())):
        if Path(recorded["path"]).resolve() in [Path(folder, name).resolve() for name in names]:
            raise InputError(f"{recorded['path']} is an input, and would be overwritten. Choose another folder.")
    origin = _made_from(studies) if studies else None
    check_folder(folder, JOINT_FIT if joint else FIT, names, made_from=origin, overwrite=overwrite)


def _made_from(studies: Sequence[Fit | Locus]) -> dict[str, Any]:
    """The statistics themselves tell apart data that came from no file."""
    scores = [study.z if isinstance(study, Locus) else study.inputs["z"].to_numpy() for study in studies]
    checksums = [zlib.crc32(np.nan_to_num(z).astype(np.float32).tobytes()) for z in scores]
    return made_from(*(study.provenance for study in studies)) | {"statistics": checksums}


def _split(result: Fit | JointFit) -> tuple[Fit, JointFit | None]:
    joint = result.joint if isinstance(result, AncestryFit) else result
    return (joint.combined, joint) if isinstance(joint, JointFit) else (joint, None)


def to_arrays(result: Fit | JointFit, sensitivity: Sensitivity | None = None, inputs: bool = False) -> Arrays:
    """A result as named arrays, for storing many. Without ``inputs``, the caller keeps each fit's table of those."""
    fit, joint = _split(result)
    arrays, summary = _arrays(fit, sensitivity), _summary(fit, fit.report_options)
    if inputs:
        write_table(fit.inputs, text := io.BytesIO())
        arrays["inputs"] = np.frombuffer(text.getvalue(), np.uint8)
    if joint:
        arrays, summary = arrays | _joint_arrays(joint), _joint_summary(joint, summary, None)
        for number, part in enumerate(joint.fits, 1):
            arrays |= {f"study{number}/{name}": array for name, array in to_arrays(part, None, inputs).items()}
    return arrays | {"summary": records.json_array({"format_version": FORMAT_VERSION} | summary)}


def to_bytes(result: Fit | JointFit, sensitivity: Sensitivity | None = None) -> bytes:
    """A result as one .npz file. ``from_bytes`` reads it."""
    return records.archive(to_arrays(result, sensitivity, inputs=True))


def joint_tables(joint: JointFit) -> dict[str, pl.DataFrame]:
    """The tables that a joint fit adds to those of its union."""

    def by_study(parts: list[pl.DataFrame]) -> pl.DataFrame:
        named = zip(joint.names, parts, strict=True)
        return pl.concat(
            (t.select(pl.lit(s).alias("study"), pl.exclude("study")) for s, t in named), how="diagonal_relaxed"
        )

    variants, sets = (
        by_study([fit.variants for fit in joint.fits]),
        by_study([fit.credible_set_table() for fit in joint.fits]),
    )
    return dict(zip(JOINT_TABLES, (joint.sharing_table(), joint.signal_table(), variants, sets), strict=True))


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
        "credible_sets": _marked(tables.credible_set_table(fit), fit),
        "signals": signals.select(pl.exclude("members"), "members"),
        "counts": tables.count_table(fit),
        "configurations": tables.configuration_table(fit),
        "untested": fit.untested,
        "ld_check": _flagged_table(fit),
        "sensitivity": spread["table"],
        "variants": fit.variants.with_columns(spread["pip_range"].select("pip_min", "pip_max")),
    }


def _marked(sets: pl.DataFrame, fit: Fit) -> pl.DataFrame:
    if "pip_even" not in fit.inputs.columns:
        return sets
    marks = [only_with_weights(fit, credible_set) for credible_set in fit.credible_sets]
    return sets.with_columns(only_with_weights=pl.Series(marks, dtype=pl.Boolean))


def _flagged_table(fit: Fit) -> pl.DataFrame:
    ids = fit.inputs["variant_id"]
    rows = [(ids[int(v.variant)], v.kind, v.z, v.expected_z, v.chi2) for v in fit.ld_check.flagged]
    return pl.DataFrame(rows, schema=FLAGGED_SCHEMA, orient="row")


def _arrays(fit: Fit, sensitivity: Sensitivity | None) -> Arrays:
    arrays = records.arrays_of("evidence", fit.evidence) | records.arrays_of("candidates", fit.candidates)
    arrays |= records.arrays_of("details", fit.details) | {"used": fit.used}
    if len(fit.untested_variants):
        arrays |= records.arrays_of("untested", fit.untested_variants)
    if fit.settings.weights is not None:
        arrays["weights"] = fit.settings.weights
    return arrays | (records.sensitivity_arrays(sensitivity) if sensitivity else {})


def _joint_arrays(joint: JointFit) -> Arrays:
    by_study = records.arrays_of("by_study", joint.by_study) if joint.by_study else {}
    return {"acting": joint.acting, "informative": joint.informative} | by_study


def _joint_summary(joint: JointFit, summary: dict[str, Any], sharing: pl.DataFrame | None) -> dict[str, Any]:
    record = dict(vars(joint.design))
    record |= {
        "data_doubts": _doubt_records(record.pop("warnings")),
        "shared_probability": joint.shared_probability,
        "sharing_sensitivity_columns": None if sharing is None else column_types(sharing),
    }
    doubts = {"warnings": joint.warnings, "doubts": _doubt_records(joint.doubts)}
    convergence = summary["convergence"] | {"converged": joint.converged}
    return summary | doubts | {"convergence": convergence, "joint": record}


def _doubt_records(doubts: Sequence[str]) -> list[dict[str, str]]:
    return [doubt.record for doubt in ranked(doubts)]


def _summary(fit: Fit, report_options: dict[str, Any]) -> dict[str, Any]:
    genes = report_options.get("genes")
    provenance, inputs = dict(fit.provenance), fit.inputs
    return {
        "n_variants": len(fit.pip),
        "n_possible": fit.n_variants,
        "n": fit.n,
        "n_signals": len(fit.signals),
        "n_credible_sets": len(fit.credible_sets),
        "expected_count": fit.count_posterior @ np.arange(len(fit.count_posterior)),
        "settings": records.settings_record(fit.settings),
        "seed": fit.settings.seed,
        "model_version": fit.model_version,
        "background": fit.background,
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
        "doubts": _doubt_records(fit.doubts),
        "data_warnings": warnings_among(fit.data_warnings),
        "data_doubts": _doubt_records(fit.data_warnings),
        "provenance": provenance,
        "conditioned_on": fit.conditioned_on,
        "is_reweighted": fit.is_reweighted,
        "is_part": fit.is_part,
        "report": {
            "title": report_options.get("title"),
            "genes": None if genes is None else genes.to_dict(as_series=False),
        },
        "labels_are_ids": fit.input_columns.has_ids,
        "input_columns": column_types(inputs),
    }
