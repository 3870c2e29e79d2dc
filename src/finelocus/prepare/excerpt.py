"""The rows of a table by variant that some loci need, set aside so that each locus can look up its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.annotations import Spans, VariantTable, files_of
from finelocus.matching.match import IDENTITY, builds_differ, identities, match_variants

PART_ROWS = 100_000
ROW_GROUP = 10_000
MIN_MATCHED = 0.02  # of the shorter list; on different builds, about 0.002 of two dense lists match by chance
ENOUGH_MATCHED = 1000


@dataclass(frozen=True)
class Reach:
    """Where some loci lie."""

    spans: Spans
    ids: pl.Series | None = None  #: of all their variants, if they are few

    @classmethod
    def of(cls, variants: pl.DataFrame) -> Reach:
        """Of one locus."""
        variants = identities(variants)
        ends = {"start": pl.min("position"), "end": pl.max("position")}
        spans = Spans(variants.drop_nulls(["chromosome", "position"]).group_by("chromosome").agg(**ends))
        return cls(spans, variants["variant_id"].drop_nulls())


@dataclass(frozen=True)
class Excerpt:
    """Its fields are plain JSON. The rows are in Parquet files, in a folder that the caller keeps."""

    path: str  #: as it was given
    names: list[str]  #: of the columns of values
    parts: list[tuple[str, str | None, int | None, int | None]]  #: file, chromosome, first and last position
    extremes: list[tuple[float | None, float | None]]  #: by column
    binary: list[bool]

    @classmethod
    def read(
        cls,
        path: str,
        choose: Callable[[VariantTable], list[str]],
        reach: Reach,
        folder: Path,
        label: str,
        single_precision: bool = False,
    ) -> Excerpt:
        """Read the columns that ``choose`` picks, in one pass, and write files whose names begin with ``label``."""
        files = files_of(path, reach.spans.chromosomes or None)
        tables = [VariantTable(*file, single_precision=single_precision) for file in files]
        names, parts, summaries = choose(tables[0]), list[Any](), []
        chunks = (chunk for t in tables for chunk in t.chunks(list(map(t.named, names)), reach.spans, reach.ids))
        for chunk in _gathered(chunks):
            values, placed = pl.exclude(*IDENTITY), pl.when(pl.col("position").is_not_null()).then("chromosome")
            summaries += [chunk.select(own) for own in (values.min(), values.max())]
            summaries.append(chunk.select(values.filter((values != 0) & (values != 1)).max()))
            for (chromosome,), rows in chunk.group_by(placed, maintain_order=True):
                file = f"{label}.{len(parts)}.parquet"
                rows.write_parquet(folder / file, compression="lz4", row_group_size=ROW_GROUP)
                parts.append((file, chromosome, *rows.select(start=pl.min("position"), end=pl.max("position")).row(0)))
        if not parts:
            raise InputError(f"{path} has no variant within the loci. Check its chromosomes and its genome build.")
        seen = pl.concat(summaries)
        binary = [own.drop_nulls().is_in([0.0, 1.0]).all() for own in seen]
        return cls(path, names, parts, list(zip(seen.min().row(0), seen.max().row(0), strict=True)), binary)

    def near(self, variants: pl.DataFrame, folder: Path) -> pl.DataFrame:
        """The rows within the span of one locus, or else with its ids."""
        variants, found = identities(variants), []
        start, end = variants.select(start=pl.min("position"), end=pl.max("position")).row(0)
        chromosomes = set(variants["chromosome"].drop_nulls().unique())
        for file, chromosome, first, last in self.parts:
            if chromosome is None or start is None or not chromosomes:
                wanted = pl.col("variant_id").is_in(variants["variant_id"].implode())
            elif chromosome in chromosomes and first <= end and start <= last:
                wanted = pl.col("position").is_between(start, end)
            else:
                continue
            found.append(pl.scan_parquet(folder / file, glob=False).filter(wanted).collect())
        schema = dict(IDENTITY) | {str(place): pl.Float32() for place in range(len(self.names))}
        return pl.concat(found) if found else pl.DataFrame(schema=schema)

    def values(self, variants: pl.DataFrame, folder: Path) -> Floats:
        """Variant by column, with NaN where the table has no value."""
        rows = self.near(variants, folder)
        pairs, numbers = match_variants(identities(variants), rows, one_to_one=False), rows.drop(*IDENTITY).to_numpy()
        values = np.full((len(variants), len(self.names)), np.nan, numbers.dtype)
        values[pairs["first"].to_numpy()] = numbers[pairs["second"].to_numpy()]
        return values

    def check(self, loci: Iterable[pl.DataFrame], folder: Path) -> str:
        """Refuse a table that does not describe the variants of these loci. Returns a note of how many it has."""
        matched = possible = sought = 0
        for variants in map(identities, loci):
            rows = self.near(variants, folder)
            if builds_differ(variants, rows):
                raise InputError(
                    f"{self.path} is on another genome build: it has the study's variant ids at other positions. "
                    "Lift it over, or remove its positions so that variants are matched by id."
                )
            matched += len(match_variants(variants, rows, one_to_one=False))
            possible, sought = possible + min(len(variants), len(rows)), sought + len(variants)
            if matched >= ENOUGH_MATCHED:
                break
        if matched <= MIN_MATCHED * possible:
            raise InputError(
                f"{self.path} matches {matched:,} of the {sought:,} variants that were looked for, by position and "
                "alleles. Check that it is on the study's genome build."
            )
        return f"{self.path} matches {matched / sought:.0%} of the {sought:,} variants that were looked for."

    def covers(self) -> Spans:
        """The stretches that have rows."""
        schema = {"chromosome": pl.String, "start": pl.Int64, "end": pl.Int64}
        return Spans(pl.DataFrame([part[1:] for part in self.parts], schema, orient="row").drop_nulls())


def _gathered(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) >= PART_ROWS:
            yield pl.concat(held)
            held = []
    if held:
        yield pl.concat(held)
