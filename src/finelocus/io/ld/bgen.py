"""BGEN files. A .bgi index beside the file makes a region quick to find."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, needs
from finelocus.io.ld.genotype_source import ALLELES_PER_SITE, GenotypeSource, UnphasedError
from finelocus.io.ld.plink import read_people
from finelocus.io.ld.variants import span, variant_table
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.text import unreadable

_COLUMNS = ["row", "variant_id", "chromosome", "position", "other_allele", "counted_allele"]
_SELECT = (
    f"SELECT file_start_position * {ALLELES_PER_SITE} + 1, rsid, chromosome, position, allele1, allele2 "
    "FROM Variant WHERE number_of_alleles = 2"
)
_MULTIALLELIC = "SELECT DISTINCT chromosome, position FROM Variant WHERE number_of_alleles > 2"


class Bgen(GenotypeSource):
    """Each allele after a record's first is one variant, counted against all the others."""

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
        with needs("formats", "Reading a BGEN file"):
            import bgen
        try:
            with bgen.BgenReader(self.files[0], delay_parsing=True) as reader:
                yield reader
        except InputError:
            raise
        except (ValueError, IndexError, RuntimeError, sqlite3.Error) as error:
            raise unreadable(self.name, error) from error

    def _query(self, query: str, *values: object) -> list[Any]:
        try:
            with closing(sqlite3.connect(f"{Path(str(self._index)).absolute().as_uri()}?mode=ro", uri=True)) as index:
                return index.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise unreadable(str(self._index), error) from error

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The file's name for each chromosome. Stepping from one to the next uses the index; DISTINCT would not."""
        names = [""]
        while name := self._query("SELECT MIN(chromosome) FROM Variant WHERE chromosome > ?", names[-1])[0][0]:
            names.append(name)
        return {normalise_chromosome(name): name for name in names[1:]}

    def _list_variants(self) -> pl.DataFrame:
        if self._index:
            return self._from_index("")
        with self._reader() as reader:
            return _table([row for site, record in enumerate(reader) for row in _rows(site, record)])

    def _from_index(self, where: str, *values: object) -> pl.DataFrame:
        """The index holds two alleles of each record, so records with more are looked up in the file."""
        rows = self._query(_SELECT + where, *values)
        if places := self._query(_MULTIALLELIC + where, *values):
            with self._reader() as reader:
                for chromosome, position in places:
                    for record in reader.fetch(chromosome, position, position):
                        rows += _rows(record.fileoffset, record) if len(record.alleles) > 2 else []
        return _table(rows)

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        if region is None or not self._index:
            return super().variants(region)
        where = " AND chromosome = ? AND position BETWEEN ? AND ?"
        return self._from_index(where, self._spellings.get(region.chromosome), region.start, region.end)

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        return self._grouped(self._each(variants, lambda record, allele: _dosage(record, allele)[self._kept]))

    def _read_haplotypes(self, variants: pl.DataFrame) -> Iterator[NDArray[np.int8]]:
        return self._grouped(self._each(variants, lambda record, allele: _haplotypes(record, allele, self._kept)))

    def _each(self, variants: pl.DataFrame, values: Callable[[Any, int], NDArray[Any]]) -> Iterator[NDArray[Any]]:
        with self._reader() as reader:
            if self._index and (region := span(variants)):
                nearby = reader.fetch(self._spellings[region.chromosome], region.start, region.end)
                records = {record.fileoffset: record for record in nearby}
            else:
                records = {record.fileoffset: record for record in reader} if self._index else reader
            for site, rows in groupby(variants["row"], lambda row: row // ALLELES_PER_SITE):
                record = records.pop(site) if isinstance(records, dict) else records[site]  # it keeps what it unpacks
                yield from (values(record, row % ALLELES_PER_SITE) for row in rows)

    def _grouped(self, one_by_one: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        while group := list(islice(one_by_one, self._block_width)):
            yield np.array(group).T


def _rows(site: int, record: Any) -> list[tuple[Any, ...]]:
    first, *others = record.alleles[:ALLELES_PER_SITE]
    place = record.rsid or record.varid, record.chrom, record.pos
    return [(site * ALLELES_PER_SITE + number, *place, first, allele) for number, allele in enumerate(others, 1)]


def _table(records: list[Any]) -> pl.DataFrame:
    return variant_table(pl.DataFrame(records, schema=_COLUMNS, orient="row")).sort("row")


def _dosage(record: Any, allele: int) -> NDArray[np.float32]:
    """From 0 to 2, for haploid people too."""
    ploidy, count = record.ploidy, len(record.alleles)
    if count == 2 and np.all(ploidy == 2) and not record.is_phased:
        return record.alt_dosage
    chances = record.probabilities
    if record.is_phased:
        diploid = chances[:, allele::count].sum(axis=1)
    else:  # genotypes come in the order AA, AB, BB, AC, BC, CC, …
        copies = np.sum(np.array(np.tril_indices(count)) == allele, axis=0)
        diploid = chances @ copies[: chances.shape[1]]
    return np.where(ploidy == 1, 2 * chances[:, allele], diploid).astype(np.float32)


def _haplotypes(record: Any, allele: int, people: NDArray[np.intp]) -> NDArray[np.int8]:
    """Two entries for each person. PLINK writes a variant with no heterozygote as unphased, even in a phased file."""
    if record.is_phased:
        copies = record.probabilities[people, allele :: len(record.alleles)]
        copies = np.where(record.ploidy[people, None] == 1, copies[:, :1], copies[:, [0, -1]])
    else:
        copies = np.repeat(_dosage(record, allele)[people] / 2, 2)
    if np.any(np.abs(copies - np.rint(copies)) > 1e-3):
        raise UnphasedError
    return np.nan_to_num(np.rint(copies), nan=-1).astype(np.int8).ravel()
