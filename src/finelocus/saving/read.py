"""Read a saved fit or joint fit back. It holds all that it needs, so the folder may then change or go."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl

from finelocus.doubts import ranked
from finelocus.errors import InputError
from finelocus.io.output import SUMMARY, check_format, read_summary, read_table, sha256
from finelocus.locus import Locus
from finelocus.results.data import Design, FitData, InputColumns, RecordedFiles
from finelocus.results.details import Details
from finelocus.results.evidence import Evidence
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit, JointFit, StudyInclusion
from finelocus.results.signals import Candidates
from finelocus.results.untested import Untested
from finelocus.saving import format_1, records
from finelocus.saving.records import ARCHIVE, FIT, JOINT_FIT, REPORT, VARIANTS, Arrays

Reread = Callable[[], Locus]


def load(folder: str | os.PathLike[str]) -> Fit | JointFit:
    """Read what ``save`` or a command wrote: a Fit, an AncestryFit, or for several traits a JointFit.

    The input files are needed only to sample more.
    """
    folder = Path(folder)
    summary = read_summary(folder)
    try:
        if summary["kind"] not in (FIT, JOINT_FIT):
            raise InputError(f"{folder} holds a {summary['kind']}. Give the folder of a single fit within it.")
        _verify(folder, summary["files"])
        fit = _fit(summary, _arrays(folder / ARCHIVE), folder / VARIANTS, None)
        if summary["kind"] == FIT:
            return fit
        record, columns = summary["joint"], summary["joint"]["sharing_sensitivity_columns"]
        fits = [
            from_bytes((folder / name).read_bytes(), str(folder / name))
            for name in records.study_files(len(record["names"]))
        ]
        sharing = read_table(folder / records.SHARING_SENSITIVITY, columns) if columns else None
        return _joint(summary, _arrays(folder / records.JOINT_ARCHIVE), fit, fits, sharing)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Restore it, or fit again.") from None
    except (KeyError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder / SUMMARY} is damaged ({error!r}). Restore it, or fit again.") from None


def from_bytes(data: bytes, name: str = "The stored fit", reread: Reread | Sequence[Reread] | None = None) -> Any:
    """The inverse of ``to_bytes``. The other arguments are those of ``from_arrays``."""
    try:
        arrays = _arrays(io.BytesIO(data))
        arrays["summary"]
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        raise InputError(f"{name} is damaged. Restore it, or fit again.") from None
    return from_arrays(arrays, name, reread)


def from_arrays(
    arrays: Arrays,
    name: str = "The stored fit",
    reread: Reread | Sequence[Reread] | None = None,
    inputs: pl.DataFrame | Sequence[pl.DataFrame] | None = None,
) -> Any:
    """The inverse of ``to_arrays``, so a result of whichever kind that was given. Messages call it ``name``.

    ``reread`` gives the locus when more samples are needed, in place of the recorded files, and must pickle. ``inputs``
    is the fit's table of those, if it was left out. A joint fit takes a list of each, with the union's inputs first.
    """
    summary = json.loads(arrays["summary"].tobytes())
    check_format(summary["format_version"], name)
    tables = [inputs] if isinstance(inputs, pl.DataFrame) else inputs
    fit = _fit(
        summary, dict(arrays), tables[0] if tables else arrays["inputs"].tobytes(), reread if callable(reread) else None
    )
    if "joint" not in summary:
        return fit
    fits = [
        from_arrays(
            records.arrays_for(f"study{s + 1}", arrays, "/"),
            name,
            reread[s] if isinstance(reread, Sequence) else None,
            tables[s + 1] if tables else None,
        )
        for s in range(len(summary["joint"]["names"]))
    ]
    return _joint(summary, arrays, fit, fits, None)


def _verify(folder: Path, checksums: dict[str, str]) -> None:
    for name in sorted({ARCHIVE, VARIANTS, *checksums} - {REPORT}):
        if sha256(folder / name) != checksums[name]:
            raise InputError(
                f"{folder / name} is not the file that was saved: it was edited or damaged, or is from another run. "
                "Restore it, or fit again."
            )


def _arrays(file: Path | io.BytesIO) -> Arrays:
    with np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def _fit(summary: dict[str, Any], arrays: Arrays, inputs: pl.DataFrame | Path | bytes, reread: Reread | None) -> Fit:
    types = summary["input_columns"]
    inputs = inputs if isinstance(inputs, pl.DataFrame) else read_table(inputs, types)[list(types)]
    if summary["format_version"] == 1:
        format_1.upgrade_fit(summary, arrays, inputs)
    provenance = summary["provenance"] | {name: summary[name] for name in ("inputs", "notes") if summary[name]}
    report = {name: value for name, value in summary["report"].items() if value is not None}
    if "genes" in report:
        types = {"name": str, "chromosome": str, "start": int, "end": int}
        report["genes"] = pl.DataFrame(report["genes"], schema_overrides=types)
    fit = Fit(
        settings=records.settings_from(summary["settings"], arrays.get("weights")),
        evidence=Evidence(**records.arrays_for("evidence", arrays)),
        candidates=Candidates(**records.arrays_for("candidates", arrays)),
        ld_check=records.ld_check_from(summary["ld_check"]),
        n_variants=summary["n_possible"],
        n=summary["n"],
        data_warnings=tuple(ranked(summary["data_doubts"])),
        provenance=provenance,
        used=arrays["used"],
        model_version=summary["model_version"],
        background=summary["background"],
        untested_variants=Untested(**records.arrays_for("untested", arrays)),
        conditioned_on=tuple(summary["conditioned_on"]),
        is_reweighted=summary["is_reweighted"],
        is_part=summary["is_part"],
        input_columns=InputColumns(inputs, summary["labels_are_ids"]),
        stored_details=Details(**records.arrays_for("details", arrays)),
        data=FitData((reread or RecordedFiles(provenance),)),
        report_options=report,
    )
    return replace(fit, saved_sensitivity=records.sensitivity_from(arrays, inputs["variant_id"], fit.pip))


def _joint(
    summary: dict[str, Any], arrays: Arrays, combined: Fit, fits: list[Fit], sharing: pl.DataFrame | None
) -> AncestryFit | JointFit:
    record = summary["joint"]
    if summary["format_version"] == 1:
        format_1.upgrade_joint(record, arrays, [fit.effect_prior for fit in fits], len(combined.pip))
    design = Design(
        kind=record["kind"],
        names=tuple(record["names"]),
        sharing=record["sharing"],
        trait_correlation=np.array(record["trait_correlation"], float),
        by_sample_size=record["by_sample_size"],
        warnings=tuple(ranked(record["data_doubts"])),
    )
    data = FitData(tuple(fit.data.loci[0] for fit in fits), design.names)
    combined = replace(combined, acting=arrays["acting"])
    combined, *fits = (replace(fit, data=data, design=design if len(fits) > 1 else None) for fit in (combined, *fits))
    by_study = StudyInclusion(**own) if (own := records.arrays_for("by_study", arrays)) else None
    joint = JointFit(design, fits, combined, arrays["informative"], by_study, sharing)
    return AncestryFit.of(joint) if design.kind == "ancestries" else joint
