"""Summary statistics, read once and set down on disk so that any region can be fetched."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.io.sumstats import HAS_ONLY_A_BOUND, iter_sumstats
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.overlap import VariantSample
from finelocus.pipeline.plan import HIT_SCHEMA, OVERVIEW_SCHEMA
from finelocus.pipeline.settings import ScanSettings
from finelocus.results.pvalues import neg_log10_p

ROW = "__row__"  # of the input
ROW_GROUP = 16_384
OVERVIEW_BIN_BP = 100_000
PLACED = pl.col("chromosome").is_not_null() & (pl.col("position") > 0).fill_null(False)


def significant(settings: ScanSettings, columns: Collection[str] = ("neg_log10_p",)) -> pl.Expr:
    """By z or by the file's own p, so that a variant counts if a reader of either would count it."""
    by_z = pl.col("z").fill_nan(None).abs() > settings.threshold_z
    by_p = pl.col("neg_log10_p").fill_nan(None) > -math.log10(settings.threshold)
    return (by_z | by_p | HAS_ONLY_A_BOUND if "neg_log10_p" in columns else by_z).fill_null(False)


def inside(region: Region) -> pl.Expr:
    return (pl.col("chromosome") == region.chromosome) & pl.col("position").is_between(region.start, region.end)


class Spool:
    """Memory holds one chunk, the significant variants, and the span of each trait in each chunk."""

    def __init__(self, path: str, folder: Path, settings: ScanSettings, genome: Genome) -> None:
        self._folder, self._settings, self.n_rows = folder, settings, 0
        self.sample = VariantSample()  #: filled only in a joint scan
        folder.mkdir()
        options, unseen = settings.locus, set(settings.locus.condition_on)
        extra = [options.weights_column] if options.weights_column else []
        chunks = iter_sumstats(
            path, region=settings.region, columns=settings.columns, trait=settings.trait, extra_columns=extra
        )
        spans, hits, about, has_n = [], [], [], False
        self.peaks = pl.DataFrame(schema={"chromosome": pl.String, "position": pl.Int64, "z": pl.Float64})
        for number, chunk in enumerate(chunks):
            table = chunk.table if chunk.table["position"].count() else _placed_by_id(chunk.table, genome)
            table = table.with_row_index(ROW, offset=self.n_rows)
            self.n_rows += len(table)
            placed = table.filter(PLACED).sort("chromosome", "position", maintain_order=True)
            placed.write_parquet(self._file(number), compression="lz4", row_group_size=ROW_GROUP)
            ends = {"start": pl.col("position").min(), "end": pl.col("position").max()}
            spans.append(placed.group_by("trait", "chromosome").agg(**ends).with_columns(chunk=number))
            hits.append(table.filter(significant(settings)).select(ROW, *HIT_SCHEMA, unusable=self._unusable()))
            self.peaks = _peaks(pl.concat([self.peaks, placed.select(self.peaks.columns)]))
            if settings.names:
                self.sample.add(placed)
            about.append(replace(chunk, table=pl.DataFrame()))
            has_n = has_n or table["n"].count() > 0
            unseen -= set(table["variant_id"].filter(table["variant_id"].is_in(list(unseen)))) if unseen else set()
        self.spans, self.hits = pl.concat(spans), pl.concat(hits)
        self.has_traits = self.spans["trait"].n_unique() > 1
        warnings = tuple(dict.fromkeys(warning for chunk in about for warning in chunk.warnings))
        self.about = replace(about[0], warnings=warnings, ids_given=any(chunk.ids_given for chunk in about))
        if self.spans.is_empty():
            raise InputError(
                f"{path} gives no chromosomes and positions, nor ids that {genome.name} can place. Add both columns."
            )
        if not has_n and options.n is None and options.cases is None:
            raise InputError(f"{path} has no sample size. Give --n, or --cases and --controls.")
        if unseen:
            raise InputError(f"Cannot condition on {min(unseen)}: {path} has no variant of that id. Check the id.")

    def fetch(self, region: Region, traits: Collection[str]) -> pl.DataFrame:
        """The rows in a region, of these traits if any are named, in the order of the input."""
        wanted = pl.col("trait").is_in(list(traits)) if traits else pl.lit(True)
        overlaps = (pl.col("start") <= region.end) & (pl.col("end") >= region.start)
        numbers = self.spans.filter(wanted, overlaps, chromosome=region.chromosome)["chunk"].unique().sort()
        files = [self._file(number) for number in numbers] or [self._file(0)]
        return pl.scan_parquet(files, glob=False).filter(inside(region), wanted).collect().sort(ROW)

    def _unusable(self) -> pl.Expr:
        """Why a significant variant cannot lead a locus, or null."""
        options, status, frequency = self._settings.locus, pl.col("status"), pl.coalesce("frequency", "maf")
        reason: Any = pl.when((status != "ok") & ~HAS_ONLY_A_BOUND).then(status)
        reason = reason.when(~PLACED).then(pl.lit("no chromosome and position"))
        if options.min_info is not None:
            reason = reason.when(pl.col("info") < options.min_info).then(pl.lit("dropped: INFO below --min-info"))
        if options.min_maf is not None:
            rare = pl.min_horizontal(frequency, 1 - frequency) < options.min_maf - 1e-12
            reason = reason.when(rare).then(pl.lit("dropped: MAF below --min-maf"))
        return reason

    def _file(self, number: int) -> Path:
        return self._folder / f"{number}.parquet"


def overview(spools: Sequence[Spool]) -> pl.DataFrame:
    """The strongest variant of any study in each stretch of the genome."""
    peaks = _peaks(pl.concat(spool.peaks for spool in spools))
    peaks = peaks.with_columns(neg_log10_p=neg_log10_p(peaks["z"].to_numpy())).select(*OVERVIEW_SCHEMA)
    return peaks.sort(pl.col("chromosome").cast(pl.Int64, strict=False), "chromosome", "position", nulls_last=True)


def _placed_by_id(table: pl.DataFrame, genome: Genome) -> pl.DataFrame:
    found = table.select("variant_id").join(genome.places, on="variant_id", how="left", maintain_order="left")
    return table.with_columns(found["chromosome"], found["position"])


def _peaks(placed: pl.DataFrame) -> pl.DataFrame:
    known = placed.select("chromosome", "position", "z").filter(pl.col("z").is_finite())
    stretches = known.group_by("chromosome", stretch=pl.col("position") // OVERVIEW_BIN_BP, maintain_order=True)
    return stretches.agg(pl.col("position", "z").get(pl.col("z").abs().arg_max())).drop("stretch")
