"""A finished scan: its tables, and the Fit of each locus."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import SUMMARY, read_summary, read_table, sha256
from finelocus.locus import Locus
from finelocus.pipeline.plan import Folder, Plan
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.store import read_members
from finelocus.priors.count import CountPrior
from finelocus.results.fit import Fit
from finelocus.saving import from_bytes
from finelocus.saving.read import Saved

OK, FAILED, SKIPPED = "ok", "failed", "skipped"


@dataclass(frozen=True, eq=False)
class _InScan(Saved):
    """A stored fit that finds its data in the scan, when it must sample more."""

    reader: Reader
    number: int

    @cached_property
    def _locus(self) -> Locus:
        return self.reader.locus(self.number)


def stored_fit(path: Path, reader: Reader, number: int) -> Fit:
    fit = from_bytes(read_members(path, "fit.npz")["fit.npz"], str(path))
    saved = {item.name: getattr(fit.source, item.name) for item in fields(Saved)}
    return replace(fit, source=_InScan(**saved, reader=reader, number=number))


class Fits:
    """Loads the fits of a plan by the names of their loci."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._reader = plan, Reader(plan)

    def __call__(self, locus: str) -> Fit:
        number = self._plan.loci["locus"].index_of(locus)
        if number is None or not self._plan.is_done(number):
            raise InputError(f"{self._plan.folder} has no fit of {locus}. Name a locus whose status in loci.tsv is ok.")
        return stored_fit(self._plan.fit_file(number), self._reader, number)


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """The results in a folder. Tables and fits are read when they are asked for."""

    plan: Plan
    summary: dict[str, Any]  #: ``summary.json``

    @property
    def folder(self) -> Path:
        return self.plan.folder

    def table(self, name: str) -> pl.DataFrame:
        """A table by the name of its file less ``.tsv``, such as "variants" or "credible_sets"."""
        if name not in self.summary["columns"]:
            raise InputError(f"A scan has no table {name!r}. Choose from {', '.join(self.summary['columns'])}.")
        path = self.folder / f"{name}.tsv"
        if not path.is_file() or sha256(path) != self.summary["files"][path.name]:
            raise InputError(
                f"{path} is missing, edited or from another run. Write it again with scan merge --overwrite."
            )
        return read_table(path, self.summary["columns"][name])

    @cached_property
    def loci(self) -> pl.DataFrame:
        """``loci.tsv``."""
        return self.table("loci")

    @property
    def failed(self) -> dict[str, str]:
        """Each locus that failed, with the reason."""
        return dict(self.loci.filter(status=FAILED).select("locus", "reason").iter_rows())

    @property
    def learned_count_prior(self) -> CountPrior | None:
        """The count prior that best explains the study, or None if no locus could inform it."""
        spec = self.summary["learned"]["count_prior"]
        return spec and CountPrior.parse(spec)

    def fit(self, locus: str) -> Fit:
        """The fit of one locus, by its name in ``loci``."""
        return self._fits(locus)

    @cached_property
    def _fits(self) -> Fits:
        return Fits(self.plan)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.summary["n_loci"].items())
        return f"Scan({counts}; {self.summary['n_credible_sets']:,} credible sets, in {self.folder})"


def load_scan(folder: Folder) -> Scan:
    """Open the results of a scan."""
    plan = Plan.load(folder)
    summary = read_summary(plan.folder) if (plan.folder / SUMMARY).exists() else {}
    if summary.get("plan") != plan.record["id"]:
        raise InputError(f"The scan in {folder} has not finished. Run it again, or merge what it has with scan merge.")
    return Scan(plan, summary)
