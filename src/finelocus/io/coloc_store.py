"""A study's signals as blocks in one zip file, so that only those near another study's are read."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from finelocus.analysis.coloc_signals import SIGNALS, SignalBlock
from finelocus.errors import InputError

STORE = "bayes_factors.zip"
BLOCK_VALUES = 2_000_000  # Bayes factors in a block, roughly
INDEX = {"block": pl.Int64, "chromosome": pl.String, "start": pl.Int64, "end": pl.Int64}
INDEX |= {name: SIGNALS[name] for name in ("locus", "trait", "signal", "lead")}
_TABLES = "variants", "signals", "members"
_SINGLE = "<f4"  # the Bayes factors are bare numbers: they hardly compress, and Parquet is slower to read


def write_store(file: Path | IO[bytes], tables: Iterable[pl.DataFrame]) -> None:
    """Write tables from ``signal_rows``, which should come in genome order."""
    write_blocks(file, blocks_of(tables))


def blocks_of(tables: Iterable[pl.DataFrame]) -> Iterator[SignalBlock]:
    """Gather tables from ``signal_rows``. A block keeps to one chromosome, and to one study's spelling of variants."""
    waiting: dict[str | None, list[pl.DataFrame]] = {}
    size, current = 0, None
    for table in tables:
        for chromosome, row in zip(table["chromosome"].list.max(), table.iter_slices(1), strict=True):
            if chromosome != current or size >= BLOCK_VALUES:
                yield from (SignalBlock.of_rows(pl.concat(rows)) for rows in waiting.values())
                waiting, size = {}, 0
            waiting.setdefault(row["part"][0], []).append(row)
            size, current = size + len(row["log_bf"][0]), chromosome
    yield from (SignalBlock.of_rows(pl.concat(rows)) for rows in waiting.values())


def write_blocks(file: Path | IO[bytes], blocks: Iterable[SignalBlock]) -> None:
    """The same blocks give the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:

        def add(name: str, table: pl.DataFrame) -> None:
            buffer = io.BytesIO()
            table.rechunk().write_parquet(buffer, compression="lz4", statistics=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), buffer.getbuffer())

        index = [pl.DataFrame(schema=INDEX)]
        for number, block in enumerate(blocks):
            for part in _TABLES:
                add(f"{number}.{part}", getattr(block, part))
            archive.writestr(zipfile.ZipInfo(f"{number}.log_bf"), block.log_bf.astype(_SINGLE).tobytes())
            index.append(block.signals.with_columns(block=pl.lit(number, pl.Int64)).select(list(INDEX)))
        add("index", pl.concat(index))


class SignalStore:
    """Reads what ``write_blocks`` wrote. ``index`` has a row per signal, with the columns INDEX."""

    def __init__(self, file: Path | IO[bytes]) -> None:
        self._file = file
        with self._refusing_damage():
            self._archive = zipfile.ZipFile(file)  # kept open, since opening reads the list of all its blocks
            self.index = pl.read_parquet(self._archive.read("index.parquet"))

    def block(self, number: int) -> SignalBlock:
        archive = self._archive
        with self._refusing_damage():
            tables = {part: pl.read_parquet(archive.read(f"{number}.{part}.parquet")) for part in _TABLES}
            block = SignalBlock(log_bf=np.frombuffer(archive.read(f"{number}.log_bf"), _SINGLE), **tables)
            first, size, offset = block.spans.T
            ends = (first + size).max() - len(block.variants), (offset + size).max() - len(block.log_bf)
            if block.spans.min() < 0 or max(ends) > 0:
                raise zipfile.BadZipFile
        return block

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, zipfile.BadZipFile, KeyError, ValueError, NotImplementedError, pl.exceptions.PolarsError):
            raise InputError(f"{self._file} is missing or damaged. Write it again with finelocus scan merge.") from None
