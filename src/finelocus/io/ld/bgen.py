"""BGEN files. A .bgi index beside the file makes a region quick to find."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, require
from finelocus.io.ld.plink import read_people
from finelocus.io.ld.source import GenotypeSource, damaged
from finelocus.io.ld.variants import span, variant_table
from finelocus.io.region import Region, normalise_chromosome

_COLUMNS = ["row", "variant_id", "chromosome", "position", "other_allele", "counted_allele"]
_SELECT = (
    "SELECT file_start_position, rsid, chromosome, position, allele1, allele2 FROM Variant WHERE number_of_alleles = 2"
)


class Bgen(GenotypeSource):
    """A row is a record's place in the file. Records with more than two alleles are not listed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path)
        self._index = index if (index := Path(f"{path}.bgi")).is_file() else None
        with self._reader() as reader:
            people = pl.Series(reader.samples)
        if (sample := path.with_suffix(".sample")).is_file():
            listed = read_people(sample)
            if len(listed) != len(people):
                raise InputError(f"{sample} lists {len(listed):,} people, but {path} has {len(people):,}. Replace it.")
            people = listed
            self.files.append(sample)
        self._set_people(people)
        self.notes.append(f"{self.name} gives dosages of each variant's second allele.")

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        bgen = require("bgen", "formats", "Reading a BGEN file")
        try:
            with bgen.BgenReader(self.files[0], delay_parsing=True) as reader:
                yield reader
        except (ValueError, IndexError, RuntimeError, MemoryError, sqlite3.Error) as error:
            raise damaged(self.name, error) from error

    def _query(self, query: str, *values: object) -> list[Any]:
        try:
            with closing(sqlite3.connect(f"{Path(str(self._index)).absolute().as_uri()}?mode=ro", uri=True)) as index:
                return index.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise damaged(str(self._index), error) from error

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The file's name for each chromosome. Stepping from one to the next uses the index; DISTINCT would not."""
        names = [""]
        while name := self._query("SELECT MIN(chromosome) FROM Variant WHERE chromosome > ?", names[-1])[0][0]:
            names.append(name)
        return {normalise_chromosome(name): name for name in names[1:]}

    def _list_variants(self) -> pl.DataFrame:
        if self._index:
            return _table(self._query(_SELECT))
        with self._reader() as reader:
            return _table(
                [
                    (row, record.rsid or record.varid, record.chrom, record.pos, *record.alleles)
                    for row, record in enumerate(reader)
                    if len(record.alleles) == 2
                ]
            )

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        if region is None or not self._index:
            return super().variants(region)
        where = " AND chromosome = ? AND position BETWEEN ? AND ?"
        return _table(self._query(_SELECT + where, self._spellings.get(region.chromosome), region.start, region.end))

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        with self._reader() as reader:
            if self._index and (region := span(variants)):
                nearby = reader.fetch(self._spellings[region.chromosome], region.start, region.end)
                records = {record.fileoffset: record for record in nearby}
            else:
                records = {record.fileoffset: record for record in reader} if self._index else reader
            yield from self._grouped(
                _dosage(records.pop(row) if self._index else records[row]) for row in variants["row"]
            )


def _table(records: list[Any]) -> pl.DataFrame:
    return variant_table(pl.DataFrame(records, schema=_COLUMNS, orient="row")).sort("row")


def _dosage(record: Any) -> NDArray[np.float32]:
    """From 0 to 2, for haploid people too."""
    ploidy = record.ploidy
    if np.all(ploidy == 2) and not record.is_phased:
        return record.alt_dosage
    chances = record.probabilities
    if record.is_phased:
        second = chances[:, 1::2]
        return np.where(ploidy == 1, 2 * second[:, 0], second.sum(axis=1)).astype(np.float32)
    return np.where(ploidy == 1, 2 * chances[:, 1], chances[:, 1] + 2 * chances[:, -1]).astype(np.float32)
