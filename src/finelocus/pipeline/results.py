"""A finished scan: its tables, and the Fit of each locus."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import SUMMARY, read_summary, read_table, sha256
from finelocus.pipeline.plan import Folder, Plan
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.store import stored_fit
from finelocus.pipeline.tables import VARIANT_TABLES, Result, locus_tables, whole_fit
from finelocus.priors.count import CountPrior
from finelocus.results.joint import AncestryFit, JointFit
from finelocus.sensitivity.spread import Sensitivity

OK, FAILED, SKIPPED = "ok", "failed", "skipped"
GENES = "genes"  # the plan's table of those given for the report


class Fits:
    """Loads the fits of a plan by the names of their loci."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._readers = plan, [Reader(plan, place) for place in range(len(plan.studies))]
        self._numbers = dict(plan.loci.select("locus", "number").iter_rows())

    def __call__(self, locus: str) -> Result:
        number = self._numbers.get(locus)
        if number is None or not self._plan.is_done(number):
            raise InputError(f"{self._plan.folder} has no fit of {locus}. Name a locus whose status in loci.tsv is ok.")
        return stored_fit(self._plan, number, self._readers)

    def every_variant(self, locus: str) -> dict[str, pl.DataFrame]:
        """The locus's rows of VARIANT_TABLES, in full."""
        result = self(locus)
        tables = locus_tables(locus, result, stored_sensitivity(result), all_variants=True)
        return {name: tables[name] for name in VARIANT_TABLES if name in tables}


def stored_sensitivity(result: Result) -> Sensitivity | None:
    return whole_fit(result).saved_sensitivity


def stored_genes(plan: Plan) -> pl.DataFrame | None:
    return plan.table(GENES) if (plan.work / f"{GENES}.parquet").exists() else None


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """The results in a folder. Tables and fits are read when they are asked for."""

    plan: Plan
    summary: dict[str, Any]  #: ``summary.json``

    @property
    def folder(self) -> Path:
        return self.plan.folder

    def table(self, name: str) -> pl.DataFrame:
        """A table by the name of its file less ``.tsv``, such as "credible_sets".

        "variants" has every variant, whatever its file holds. For a large scan, see :meth:`variants`.
        """
        if name not in self.summary["columns"]:
            raise InputError(f"A scan has no table {name!r}. Choose from {', '.join(self.summary['columns'])}.")
        if name in VARIANT_TABLES and not self.summary.get("all_variants", True) and self.summary["n_loci"][OK]:
            return pl.concat(self._fits.every_variant(locus)[name] for locus in self.loci.filter(status=OK)["locus"])
        path = self.folder / f"{name}.tsv"
        if not path.is_file() or sha256(path) != self.summary["files"][path.name]:
            raise InputError(
                f"{path} is missing, edited or from another run. Write it again with scan merge --overwrite."
            )
        return read_table(path, self.summary["columns"][name])

    def variants(self) -> pl.LazyFrame:
        """Every variant's input, ``pip`` and ``credible_set``, from the Parquet files, to be filtered as it is read."""
        numbers = self.plan.loci.filter(self.loci["status"] == OK)["number"]
        if self.plan.is_older or numbers.is_empty():
            return self.table("variants").lazy()
        files = [self.plan.variant_file(number) for number in numbers]
        return pl.scan_parquet(files, glob=False, missing_columns="insert", extra_columns="ignore")

    @property
    def studies(self) -> list[str]:
        """The names of the studies of a joint scan. A scan of one has none."""
        return list(self.plan.settings.names)

    @property
    def genes(self) -> pl.DataFrame | None:
        """Those that were given for the report."""
        return stored_genes(self.plan)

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

    def fit(self, locus: str) -> Any:
        """One locus, by its name in ``loci``: a Fit, or in a joint scan what ``finemap_traits`` or its sister gives."""
        result = self._fits(locus)
        return AncestryFit.of(result) if isinstance(result, JointFit) and result.kind == "ancestries" else result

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
