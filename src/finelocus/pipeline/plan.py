"""A scan's working folder: what is to be fitted, from which inputs, and how far it has got.

DIR/scan/plan.json names a folder DIR/scan/plan-ID. That holds the loci, the statistics of each batch, and a file
for each locus that has finished or failed. ID is a hash of the plan, so that two plans never share a result.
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
from finelocus.io.region import Region
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.windows import Window

STATE = "scan"
PLAN = "plan.json"
NUMBER = "__locus__"  # in a batch of statistics, the column that gives each row's locus
MAX_BATCH = 32  # traits that share one read of the genotypes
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


@dataclass
class Layout:
    """What planning finds out about a study."""

    loci: pl.DataFrame  #: LOCI_SCHEMA
    #: The significant variants that no fit will hold, with their ``locus`` if it is skipped, and the ``reason``.
    left_out: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"locus": pl.String, **HIT_SCHEMA, "reason": pl.String})
    )
    overview: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=OVERVIEW_SCHEMA))
    #: How many regions like the loci were passed over for want of significance; None if loci were not so chosen.
    passed_over: float | None = None
    sumstats: dict[str, Any] | None = None  #: the fields of ``Sumstats``, but for its table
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
    def settings(self) -> ScanSettings:
        return ScanSettings.from_record(self.record["settings"])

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

    def failure_file(self, number: int) -> Path:
        return self.work / "failed" / f"{number}.txt"

    def is_done(self, number: int) -> bool:
        return zipfile.is_zipfile(self.fit_file(number))

    def __repr__(self) -> str:
        return f"Plan({len(self.loci):,} loci in {self.n_batches:,} batches, in {self.folder})"


def is_scan(folder: Folder) -> bool:
    """Whether a folder holds a scan, finished or not."""
    return (Path(folder) / STATE / PLAN).is_file()


def region_of(locus: dict[str, Any]) -> Region:
    return Region(locus["chromosome"], locus["start"], locus["end"])


def batch_name(batch: int) -> str:
    return f"batches/{batch}"


def batched(windows: Sequence[Window]) -> Iterator[list[Window]]:
    """Runs of overlapping windows, half as wide again as their first at most. The windows come in genome order."""
    batch: list[Window] = []
    for window in windows:
        if batch:
            first, region = batch[0].region, window.region
            reach = first.end + (first.end - first.start) // 2
            near = region.chromosome == first.chromosome and region.start <= first.end and region.end <= reach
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
