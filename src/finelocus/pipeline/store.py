"""One locus's results on disk: its variants as Parquet, and a zip file of the rest.

The zip file is written last, so a locus that has one is complete. It holds the fit, the locus's findings, and its rows
of each of the scan's tables as text, so that merging does no work on the fit.
"""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import json_text, write_table, write_whole
from finelocus.pipeline import packing
from finelocus.pipeline.findings import findings_of
from finelocus.pipeline.plan import Plan
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.tables import Result, locus_tables, study_fits, whole_fit
from finelocus.results.joint import AncestryFit
from finelocus.saving import from_arrays, from_bytes, to_arrays
from finelocus.sensitivity.spread import Sensitivity

FINDINGS, FIT = "findings.json", "fit"
FIT_OF_FORMAT_1 = "fit.npz"
ADDED_COLUMNS = ("locus", "pip", "credible_set")  # to a fit's inputs, in its file of variants


class CannotStore(InputError):
    """The folder of results takes no more, so there is no use in fitting further loci."""


def store(plan: Plan, number: int, result: Result, sensitivity: Sensitivity | None, extras: Mapping[str, Any]) -> None:
    """Write a locus. ``extras`` join its findings. All is taken from the rounded fit, so that all agrees."""
    row, parts = plan.loci.row(number, named=True), [fit.inputs for name, fit in study_fits(result) if name]
    inputs, arrays = whole_fit(result).inputs, packing.encoded(to_arrays(result, sensitivity, inputs=False))
    if plan.record["sumstats"] is None:  # the statistics are the scan's own work, and seven digits say all
        inputs = inputs.cast({pl.Float64: pl.Float32})
    result = _unwrapped(from_arrays(packing.decoded(arrays), inputs=[inputs, *parts] if parts else _widened(inputs)))
    findings = findings_of(result, row["trait"], plan.settings) | dict(extras)
    members = {FINDINGS: json_text(findings, indent=None).encode(), FIT: packing.packed(arrays)}
    members |= {f"study{place}.parquet": _parquet(table) for place, table in enumerate(parts)}
    for key, table in locus_tables(row["locus"], result, whole_fit(result).saved_sensitivity).items():
        if len(table):
            write_table(table, buffer := io.BytesIO(), header=False)
            members[key] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            method = zipfile.ZIP_STORED if member == FIT else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(member), content, method, compresslevel=1)
    try:
        write_whole(plan.variant_file(number), _parquet(_with_results(inputs, row["locus"], result)))
        write_whole(plan.fit_file(number), buffer.getvalue())
    except InputError as error:
        raise CannotStore(f"{error} Finished loci are kept.") from None


def _widened(inputs: pl.DataFrame) -> pl.DataFrame:
    return inputs.cast({pl.Float32: pl.Float64})


def _unwrapped(result: Result) -> Result:
    return result.joint if isinstance(result, AncestryFit) else result


def _with_results(inputs: pl.DataFrame, locus: str, result: Result) -> pl.DataFrame:
    fit, in_set = whole_fit(result), pl.Series(dtype=pl.Int32).clear(len(inputs))
    for number, credible_set in enumerate(fit.credible_sets, 1):
        in_set.scatter(credible_set.members, number)
    return inputs.select(pl.lit(locus).alias("locus"), pl.all(), pip=fit.pip.astype(np.float32), credible_set=in_set)


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer, compression_level=9, statistics=False, row_group_size=max(len(table), 1))
    return buffer.getvalue()


@contextmanager
def opened(plan: Plan, number: int) -> Iterator[zipfile.ZipFile]:
    path = plan.fit_file(number)
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError, pl.exceptions.PolarsError):
        raise InputError(
            f"{path}, or its file of variants, is missing or damaged. Delete it if it is there, and run the scan again."
        ) from None


def read_findings(plan: Plan, number: int) -> dict[str, Any]:
    with opened(plan, number) as archive:
        return json.loads(archive.read(FINDINGS))


def stored_fit(plan: Plan, number: int, readers: list[Reader]) -> Result:
    """A locus of ``plan``. If it must sample more, it gets its data from ``readers``, which has one for each study."""
    name, rereads = str(plan.fit_file(number)), {r.study.name: partial(r.locus, number) for r in readers}
    with opened(plan, number) as archive:
        if FIT_OF_FORMAT_1 in archive.namelist():
            return from_bytes(archive.read(FIT_OF_FORMAT_1), name, reread=rereads[None])
        arrays = packing.decoded(packing.unpacked(archive.read(FIT)))
        inputs = pl.read_parquet(plan.variant_file(number).read_bytes()).drop(ADDED_COLUMNS)
        if None in rereads:
            return from_arrays(arrays, name, reread=rereads[None], inputs=_widened(inputs))
        studies = json.loads(archive.read(FINDINGS))["studies"]
        parts = [pl.read_parquet(archive.read(f"study{place}.parquet")) for place in range(len(studies))]
        return _unwrapped(from_arrays(arrays, name, [rereads[study] for study in studies], [inputs, *parts]))
