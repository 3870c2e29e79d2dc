"""A scan's working folder: what is to be fitted, from which inputs, and how far it has got.

DIR/scan/plan.json names a folder DIR/scan/plan-ID. That holds the loci, the statistics of each batch, the fit and
the variants of each locus that has finished, and the reason for each that failed.
ID is a hash of the plan, so that two plans never share a result.
"""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import FORMAT_VERSION
from finelocus.io.region import Region
from finelocus.pipeline.settings import ScanSettings, ScanStudy, by_study
from finelocus.pipeline.windows import Window

STATE = "scan"
PLAN = "plan.json"
NUMBER = "__locus__"  # in a batch of statistics, the column that gives each row's locus
MAX_BATCH = 64  # traits that share one read of the genotypes
BATCH_WIDTHS = 3  # the span of a batch at most, in widths of its first locus
RESULT_FOLDERS = "fits", "variants", "failed", "even"
EXCERPTS = "excerpts"  # the folder of the weights and annotations within the loci
MAX_TAU_LOCI = 200  # from which τ is learned
LOCI_SCHEMA = {
    **dict.fromkeys(("locus", "chromosome"), pl.String),
    **dict.fromkeys(("start", "end"), pl.Int64),
    **dict.fromkeys(("trait", "note", "skip"), pl.String),
    **dict.fromkeys(("batch", "n_variants", "n_significant"), pl.Int64),
}
HIT_SCHEMA = {
    **dict.fromkeys(("trait", "variant_id", "chromosome"), pl.String),
    "position": pl.Int64,
    **dict.fromkeys(("z", "neg_log10_p"), pl.Float64),
}
OVERVIEW_SCHEMA = {"chromosome": pl.String, "position": pl.Int64, "neg_log10_p": pl.Float64}

Folder = str | os.PathLike[str]
Paths = Folder | Sequence[Folder]  # one, or one for each study


@dataclass
class ScanLayout:
    """What planning finds out about a study."""

    loci: pl.DataFrame  #: LOCI_SCHEMA
    #: The significant variants that no fit will hold, with their ``locus`` if it is skipped, and the ``reason``.
    left_out: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"locus": pl.String, **HIT_SCHEMA, "reason": pl.String})
    )
    overview: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=OVERVIEW_SCHEMA))
    #: How many regions like the loci were passed over for want of significance; None if loci were not so chosen.
    passed_over: float | None = None
    #: The fields of ``Sumstats``, but for its table; in a joint scan, a list of those.
    sumstats: Any = None
    trait_correlation: list[list[float]] | None = None  #: of a joint scan's z at null variants, if the genome tells
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The loci of a study, ready to be fitted. They are numbered from 0, in the order of ``loci``."""

    folder: Path  #: of the results
    record: dict[str, Any]

    @classmethod
    def load(cls, folder: Folder) -> Plan:
        path = Path(os.path.abspath(folder)) / STATE / PLAN
        try:
            plan = cls(path.parent.parent, json.loads(path.read_bytes()))
            _ = plan.settings, plan.loci
        except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
            state = "a damaged plan" if path.exists() else "no plan"
            raise InputError(
                f"{folder} holds {state} of a scan. Run finelocus scan, with --overwrite if need be."
            ) from None
        return plan

    @property
    def work(self) -> Path:
        return self.folder / STATE / f"plan-{int(self.record['id'], 16):016x}"

    @cached_property
    def studies(self) -> list[ScanStudy]:
        names = self.record["settings"].get("names") or [None]
        files, settings = (by_study(self.record[part], len(names)) for part in ("files", "settings"))
        return [
            ScanStudy(name, {role: path for role, path in own.items() if path}, ScanSettings.from_record(chosen))
            for name, own, chosen in zip(names, files, settings, strict=True)
        ]

    @property
    def settings(self) -> ScanSettings:
        """Those of the first study, which the others share but for PER_STUDY."""
        return self.studies[0].settings

    @property
    def is_older(self) -> bool:
        """Whether its loci were stored in an earlier format."""
        return self.record.get("format", 1) < FORMAT_VERSION

    @cached_property
    def loci(self) -> pl.DataFrame:
        """A row per locus, with its ``number``."""
        loci = self.table("loci").with_row_index("number")
        fitted = pl.col("skip").is_null()
        return loci.with_columns(learn_tau=fitted & (fitted.cum_sum() % (fitted.sum() // (MAX_TAU_LOCI + 1) + 1) == 0))

    @property
    def n_batches(self) -> int:
        """The number of independent pieces of work."""
        return self.loci["batch"].drop_nulls().n_unique()

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.work / f"{name}.parquet", glob=False)

    def fit_file(self, number: int) -> Path:
        return self.work / "fits" / f"{number}.zip"

    def variant_file(self, number: int) -> Path:
        return self.work / "variants" / f"{number}.parquet"

    def failure_file(self, number: int) -> Path:
        return self.work / "failed" / f"{number}.txt"

    def is_done(self, number: int) -> bool:
        return zipfile.is_zipfile(self.fit_file(number))

    def first_pass_file(self, number: int) -> Path:
        return self.work / "even" / f"{number}.npz"

    @property
    def enrichment_file(self) -> Path:
        return self.work / "enrichment.json"

    @property
    def is_learning(self) -> bool:
        """Whether it has annotations, and is still in the pass under even weights from which it learns them."""
        return "annotations" in self.record and not self.enrichment_file.exists()

    def has_had_turn(self, number: int) -> bool:
        """Whether the present pass has nothing more to do for a locus."""
        return self.first_pass_file(number).exists() if self.is_learning else self.is_done(number)

    def __repr__(self) -> str:
        return f"Plan({len(self.loci):,} loci in {self.n_batches:,} batches, in {self.folder})"


def is_scan(folder: Folder) -> bool:
    """Whether a folder holds a scan, finished or not."""
    return (Path(folder) / STATE / PLAN).is_file()


def region_of(locus: dict[str, Any]) -> Region:
    return Region(locus["chromosome"], locus["start"], locus["end"])


def batch_name(batch: int, study: int = 0) -> str:
    return f"batches/{batch}" + (f".{study}" if study else "")


def batched(windows: Sequence[Window]) -> Iterator[list[Window]]:
    """Runs of overlapping windows, which come in genome order."""
    batch: list[Window] = []
    for window in windows:
        if batch:
            first, last, region = batch[0].region, batch[-1].region, window.region
            reach = first.start + BATCH_WIDTHS * (first.end - first.start)
            near = region.chromosome == first.chromosome and region.start <= last.end and region.end <= reach
            if not near or len(batch) == MAX_BATCH:
                yield batch
                batch = []
        batch.append(window)
    if batch:
        yield batch


def locus_row(window: Window, batch: int, n_variants: int | None = None, n_significant: int | None = None) -> tuple:
    """A row of LOCI_SCHEMA."""
    region, counts = window.region, (n_variants, n_significant)
    place = (window.name, region.chromosome, region.start, region.end)
    return (*place, window.trait, window.note, window.skip, None if window.skip else batch, *counts)


def of_study(table: pl.DataFrame, name: str | None) -> pl.DataFrame:
    """In a joint scan, with a last column that names the study."""
    return table if name is None else table.with_columns(study=pl.lit(name))
