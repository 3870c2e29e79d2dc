"""Rows of strings from a text file, a GWAS-VCF, a Parquet file or a data frame."""

import gzip
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.text import Block, check_utf8_name, open_table, unreadable

HEAD_ROWS = 1000
CHUNK_ROWS = 250_000
_INDEXED_COLUMNS = {".tbi": 12, ".csi": 20}  # the byte at which each kind of index gives their numbers


def column(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr() if name == "*" or name.startswith("^") else pl.col(name)


class Source:
    """A table whose columns are not yet understood."""

    name: str
    names: Sequence[str]
    path: Path | None = None
    has_header = True
    preamble: Sequence[str] = ()
    sample: str | None = None  # the column taken from a GWAS-VCF
    derived: Mapping[str, pl.Expr] = {}  # further columns, made from those in `names`

    @cached_property
    def head(self) -> pl.DataFrame:
        """The first rows. Choices are made on them, so that a variant reads the same in any region or chunk."""
        raise NotImplementedError

    def derive(self, columns: Mapping[str, pl.Expr]) -> None:
        self.head = self.head.with_columns(**columns)
        self.derived = columns

    def _stored(self, columns: Sequence[str]) -> list[str]:
        """The file's own columns that these need."""
        needs = (self.derived[name].meta.root_names() if name in self.derived else [name] for name in columns)
        return list(dict.fromkeys(name for names in needs for name in names))

    def _wanted(self, columns: Sequence[str]) -> list[pl.Expr]:
        return [self.derived.get(name, column(name)).alias(name) for name in columns]

    def chunks(self, columns: Sequence[str], filters: Sequence[pl.Expr]) -> Iterator[pl.DataFrame]:
        """Yield these columns of the rows that pass every filter."""
        raise NotImplementedError

    def seek(self, region: Region, chromosome: str, position: str) -> None:
        """Let `chunks` skip rows outside a region, where an index on these two columns allows."""


def open_source(source: Any, trait: str | None) -> Source:
    if not isinstance(source, str | Path):
        return FrameSource(_to_polars(source), "the data frame")
    path = Path(source).expanduser()
    try:
        with open(path, "rb") as file:
            is_parquet = file.seekable() and file.read(4) == b"PAR1"
    except OSError as error:
        raise unreadable(path, error) from error
    if is_parquet:
        check_utf8_name(path)
        return FrameSource(pl.scan_parquet(path, glob=False), str(path), path)
    text = TextSource(path)
    return VcfSource(path, trait) if "FORMAT" in text.names[8:9] else text


def _to_polars(frame: Any) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    if not hasattr(frame, "reset_index"):
        raise InputError(f"Summary statistics must be a path or a pandas or polars frame, not {type(frame).__name__}.")
    if frame.index.dtype.kind != "i" and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    frame = frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"})
    return pl.from_pandas(frame.rename(columns=str)).lazy()


class FrameSource(Source):
    def __init__(self, frame: pl.LazyFrame, name: str, path: Path | None = None) -> None:
        self.frame, self.name, self.path = frame, name, path
        try:
            schema = frame.collect_schema()
        except pl.exceptions.PolarsError as error:
            raise unreadable(name, error) from error
        self.names = [label for label, dtype in schema.items() if not dtype.is_nested() and dtype != pl.Object]

    def _text(self, columns: Sequence[str]) -> pl.LazyFrame:
        return self.frame.select(pl.selectors.by_name(self._stored(columns)).cast(pl.String)).select(
            self._wanted(columns)
        )

    @cached_property
    def head(self) -> pl.DataFrame:
        return self._text(self.names).head(HEAD_ROWS).collect()

    def chunks(self, columns: Sequence[str], filters: Sequence[pl.Expr]) -> Iterator[pl.DataFrame]:
        for start in range(0, self.frame.select(pl.len()).collect().item(), CHUNK_ROWS):
            rows = self._text(columns).slice(start, CHUNK_ROWS)
            yield (rows.filter(filters) if filters else rows).collect()


class TextSource(Source):
    def __init__(self, path: Path) -> None:
        self.table = open_table(path)
        self.path, self.name = path, str(path)
        self.names, self.has_header, self.preamble = self.table.names, self.table.has_header, self.table.preamble
        self._indexed: Block | None = None

    def _read(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        rows = self._parse(block, self._stored(columns))
        return rows.select(self._wanted(columns)) if self.derived else rows

    def _parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        return block.read(columns)

    @cached_property
    def head(self) -> pl.DataFrame:
        block = next((block for block in self.table.blocks(1 << 20) if block.text), Block.of(self.table, b""))
        return self._read(block.take(np.arange(len(block.lines)) < HEAD_ROWS), self.names)

    def chunks(self, columns: Sequence[str], filters: Sequence[pl.Expr]) -> Iterator[pl.DataFrame]:
        for block in [self._indexed] if self._indexed else self.table.blocks():
            # Each filter parses only its own columns, of the rows that are left.
            for test in filters:
                if block.text:
                    rows = self._read(block, list(dict.fromkeys(test.meta.root_names())))
                    if all(values.eq_missing(values.head(1)).all() for values in rows):
                        rows = rows.head(1)  # as a block's chromosome or trait nearly always is
                    block = block.take(rows.select(test.fill_null(False)).to_series().to_numpy())
            if block.text:
                yield self._read(block, columns)

    def seek(self, region: Region, chromosome: str, position: str) -> None:
        indexes = (Path(f"{self.path}{ending}") for ending in _INDEXED_COLUMNS)
        index = next((index for index in indexes if self._index_fits(index, chromosome, position)), None)
        if index is None or not find_spec("pysam"):
            return
        import pysam

        with pysam.TabixFile(self.name, index=str(index), encoding="utf-8") as file:
            contigs = [name for name in file.contigs if normalise_chromosome(name) == region.chromosome]
            lines = [line for name in contigs for line in file.fetch(name, max(0, region.start - 2), region.end + 1)]
        try:
            self._indexed = Block.of(self.table, "".join(line + "\n" for line in lines).encode()).checked()
        except InputError:
            self._indexed = None  # reading from the top finds the same fault, and can name its line

    def _index_fits(self, index: Path, chromosome: str, position: str) -> bool:
        """An index on other columns, or from before the file last changed, would lose rows."""
        try:
            with gzip.open(index) as file:
                indexed = struct.unpack_from("<2i", file.read(28), _INDEXED_COLUMNS[index.suffix])
        except (OSError, EOFError, struct.error):
            return False
        is_fresh = index.stat().st_mtime > Path(self.name).stat().st_mtime - 2
        return is_fresh and indexed == (self.names.index(chromosome) + 1, self.names.index(position) + 1)


class VcfSource(TextSource):
    """One sample of a GWAS-VCF, with each FORMAT key as a column."""

    _KEYS = ("ES", "SE", "LP", "AF", "SS", "NS", "EZ", "SI", "NC")

    def __init__(self, path: Path, trait: str | None) -> None:
        super().__init__(path)
        samples = list(self.names[9:])
        declared = [match[1] for line in self.preamble if (match := re.match(r"##FORMAT=<ID=(\w+)", line))]
        if "GT" in declared and not {"ES", "EZ"} & set(declared):
            raise InputError(f"{path} holds genotypes, not summary statistics. Give it as the LD source, with --ld.")
        if trait not in samples and (trait is not None or len(samples) != 1):
            raise InputError(f"{path} holds the traits {', '.join(samples[:20])}. Choose one with --trait.")
        self.sample = trait or samples[0]
        self._keys = {"FORMAT/ID" if name == "ID" else name: name for name in (*self._KEYS, "ID", *declared)}
        self.names = list(dict.fromkeys([*self.names[:8], "FORMAT", *self._keys]))

    def _parse(self, block: Block, columns: Sequence[str]) -> pl.DataFrame:
        keys = [name for name in columns if name in self._keys]
        if not keys:
            return block.read(columns)
        rows = block.read(dict.fromkeys([*(name for name in columns if name not in keys), "FORMAT", str(self.sample)]))
        layouts = rows["FORMAT"].unique().drop_nulls().to_list()
        values = pl.lit(rows[str(self.sample)].str.split(":"))

        def value(key: str) -> pl.Expr:
            places = {layout: layout.split(":").index(key) for layout in layouts if key in layout.split(":")}
            if not places:
                return pl.lit(None, pl.String)
            return values.list.get(pl.col("FORMAT").replace_strict(places, default=None), null_on_oob=True)

        return rows.with_columns(value(self._keys[name]).alias(name) for name in keys).select(columns)
