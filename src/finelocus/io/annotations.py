"""Files that give variants a value: tables by variant, such as PolyFun's and LDSC's, and BED files of regions."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from finelocus.arrays import Flags, Integers
from finelocus.errors import InputError
from finelocus.io.ld import PER_CHROMOSOME
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.sumstats.columns import choose_columns, look_up
from finelocus.io.sumstats.formats import ALIASES, bare_key
from finelocus.io.sumstats.sources import CHUNK_ROWS, FrameSource, Source, column, open_source
from finelocus.io.sumstats.variants import variant_columns
from finelocus.io.text import as_numbers, plain_name, unreadable
from finelocus.matching.match import IDENTITY, identities

MAX_COLUMNS = 2000
COLUMNS_AT_ONCE = 16  # of a Parquet file, which is unpacked by whole groups of up to a million rows
_ROLES = ("variant_id", "variant", "chromosome", "position", "effect_allele", "other_allele", "alleles")
_NOT_VALUES = ("cm", "base", "ref", "alt", "column1", "indexlevel0", "unnamed0")  # "base" is LDSC's column of ones
_TRACK_ENDING = r"(?i)\.(bed\d*|narrowpeak|broadpeak)$"


def split_columns(spec: str | os.PathLike[str]) -> tuple[str, str | None]:
    """FILE or FILE:COLUMNS, as an absolute path and the text after the colon."""
    path, colon, columns = os.fspath(spec).rpartition(":")
    if not colon or os.path.exists(spec) or os.sep in columns:
        path, columns = os.fspath(spec), ""
    return os.path.abspath(os.path.expanduser(path)), columns or None


def files_of(path: str, chromosomes: Iterable[str] | None = None) -> list[tuple[str, str | None]]:
    """The files that a name with {chromosome} or * stands for, each with its chromosome if the name tells."""
    if os.path.exists(path) or not (PER_CHROMOSOME in path or "*" in path):
        return [(path, None)]
    found = sorted(glob.glob(glob.escape(path).replace("[*]", "*").replace(PER_CHROMOSOME, "*")))
    pattern = re.escape(path).replace(r"\*", ".*").replace(re.escape(PER_CHROMOSOME), r"([^./]+)")
    matches = [match for name in found if (match := re.fullmatch(pattern, name))]
    files = [(match[0], normalise_chromosome(match[1]) if match.groups() else None) for match in matches]
    wanted = None if chromosomes is None else {None, *chromosomes}
    if not (files := [file for file in files if wanted is None or file[1] in wanted]):
        raise InputError(f"No file matches {path} for the chromosomes of the loci. Check the path.")
    return files


def is_track(path: str) -> bool:
    """Whether a file lists regions, and not variants."""
    if re.search(_TRACK_ENDING, plain_name(path)):
        return True
    source = open_source(path, None)
    keys = set(map(bare_key, source.names))
    has_ends = keys & {"start", "chromstart"} and not keys & set(ALIASES["position"].split())
    return not isinstance(source, FrameSource) and bool(has_ends or not source.has_header)


def track_name(path: str) -> str:
    return re.sub(r"[._-]?(chr)?(\{chromosome\}|\*)", "", Path(plain_name(path)).stem).strip("._-") or "regions"


class Spans:
    """Stretches of the genome, joined where they overlap."""

    def __init__(self, table: pl.DataFrame) -> None:
        """From the columns ``chromosome``, ``start`` and ``end``, counted from 1 with both ends included."""
        reach = pl.col("end").cum_max().shift().over("chromosome")
        table = table.sort("chromosome", "start").with_columns(run=(pl.col("start") > reach).fill_null(True).cum_sum())
        runs = table.group_by("run", maintain_order=True)
        self.table = runs.agg(pl.first("chromosome"), pl.min("start"), pl.max("end")).drop("run")
        parts = self.table.partition_by("chromosome", as_dict=True)
        self._ends = {name: (own["start"].to_numpy(), own["end"].to_numpy()) for (name,), own in parts.items()}

    @classmethod
    def of(cls, regions: Iterable[Region]) -> Spans:
        schema = {"chromosome": pl.String, "start": pl.Int64, "end": pl.Int64}
        return cls(pl.DataFrame([(r.chromosome, r.start, r.end) for r in regions], schema, orient="row"))

    @property
    def chromosomes(self) -> list[str]:
        return list(self._ends)

    def touch(self, chromosome: str | None, start: Integers, end: Integers) -> Flags:
        """Whether each stretch of one chromosome overlaps any of these."""
        if chromosome not in self._ends:
            return np.zeros(len(start), bool)
        starts, ends = self._ends[chromosome]
        last = np.searchsorted(starts, end, side="right") - 1
        return (last >= 0) & (ends[last] >= start)

    def overlap(self, table: pl.DataFrame, start: str = "position", end: str = "position") -> Flags:
        """The same for the rows of a table."""
        found, ends = np.zeros(len(table), bool), [table[name].fill_null(-1).to_numpy() for name in (start, end)]
        for chromosome in table["chromosome"].drop_nulls().unique():
            rows = table["chromosome"].eq_missing(chromosome).to_numpy()
            found[rows] = self.touch(chromosome, ends[0][rows], ends[1][rows])
        return found


class VariantTable:
    """A text or Parquet file with a row per variant."""

    def __init__(self, path: str, chromosome: str | None = None, *, single_precision: bool = False) -> None:
        self.path, self._precision = path, pl.Float32 if single_precision else pl.Float64
        self._source: Source = open_source(path, None)
        if len(self._source.names) > MAX_COLUMNS:
            raise InputError(f"{path} has over {MAX_COLUMNS:,} columns, which is the limit. Keep those that you need.")
        columns = choose_columns(self._source, {}, None)
        columns.format = replace(columns.format, alleles_in_order=True)
        self._identity = {name: value for name, value in variant_columns(columns).items() if name in IDENTITY}
        if chromosome:
            self._identity.setdefault("chromosome", pl.lit(chromosome))
        if not {"chromosome", "position"} <= self._identity.keys():
            if "variant_id" not in self._identity:
                raise InputError(f"{path} does not say which variant each row is. Add CHR, BP, A1 and A2, or SNP.")
            self._identity.pop("position", None)
        taken = {name for role in _ROLES for name in columns.roles.get(role, ())}
        taken |= {*columns.alternative_positions, *self._source.derived}
        #: the columns that could hold values
        self.names = [name for name in self._source.names if name not in taken and bare_key(name) not in _NOT_VALUES]

    def named(self, name: str) -> str:
        return look_up(self._source, name)

    def chunks(self, names: Sequence[str], spans: Spans, ids: pl.Series | None = None) -> Iterator[pl.DataFrame]:
        """The rows inside the spans or with these ids: ``IDENTITY``, then the numbers, as columns "0", "1", ….

        Without ``ids``, every row that has no position is kept.
        """
        needed = list(dict.fromkeys(name for value in self._identity.values() for name in value.meta.root_names()))

        def identified(rows: pl.DataFrame) -> pl.DataFrame:
            return identities(rows.select(column(name).cast(pl.String) for name in needed).select(**self._identity))

        def wanted(rows: pl.DataFrame) -> Flags:
            variants = identified(rows)
            others = variants["position"].is_null() if ids is None else variants["variant_id"].is_in(ids.implode())
            return spans.overlap(variants) | others.fill_null(False).to_numpy()

        try:
            if isinstance(source := self._source, FrameSource):
                for start in range(0, source.frame.select(pl.len()).collect().item(), CHUNK_ROWS):
                    part = source.frame.slice(start, CHUNK_ROWS)
                    if (keep := wanted(rows := part.select(map(column, needed)).collect())).any():
                        groups = (names[i : i + COLUMNS_AT_ONCE] for i in range(0, len(names), COLUMNS_AT_ONCE))
                        tables = (part.select(map(column, group)).collect().filter(keep) for group in groups)
                        yield self._joined(identified(rows.filter(keep)), (own for table in tables for own in table))
            else:
                for block in source.table.blocks():  # type: ignore[attr-defined]
                    if (keep := wanted(rows := block.read(needed))).any():
                        yield self._joined(identified(rows.filter(keep)), block.take(keep).read(names).select(names))
        except pl.exceptions.PolarsError as error:
            raise unreadable(self.path, error) from error

    def _joined(self, variants: pl.DataFrame, values: Iterable[pl.Series]) -> pl.DataFrame:
        return variants.hstack([self._numbers(own).alias(str(place)) for place, own in enumerate(values)])

    def _numbers(self, values: pl.Series) -> pl.Series:
        if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            text = values.cast(pl.String)
            if text.cast(pl.Float64, strict=False).null_count() > text.null_count():
                text = text.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
            try:
                values = as_numbers(text, self.path)
            except InputError as error:
                raise InputError(f"{error} To use only other columns, name them, as in FILE:COLUMN.") from None
        values = values.cast(self._precision).fill_nan(None)
        if values.is_infinite().any():
            raise InputError(f"{self.path}: {values.name} holds an infinite value. Give numbers, or NA.")
        return values
