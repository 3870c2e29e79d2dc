"""What every LD file offers once it is open: a list of variants, and the LD of those asked for."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.io.ld.variants import span, variant_table, within
from finelocus.io.region import Region
from finelocus.ld import BLOCK_CELLS, LD, GenotypeLD, MatrixLD

MAX_GENOTYPES = 60_000_000_000  # people times variants in one locus, at a byte each
ALLELES_PER_SITE = 256  # a pgen or BGEN row is its record's place times this, plus the allele's number
HASHED_WHOLE_BYTES = 1 << 28  # a larger file is known by its two ends and by the data read from it


@dataclass(frozen=True, eq=False)
class Panel:
    """LD in memory for some variants of a source."""

    ld: LD
    index: Integers  # the row in ld of each variant asked for
    data_crc32: int | None = None  # of the values read, where the file is too large to hash whole

    @property
    def frequency(self) -> Floats:
        """The frequency of each variant's counted allele, or NaN if there are no genotypes."""
        return self.ld.frequency[self.index] if isinstance(self.ld, GenotypeLD) else np.full(len(self.index), np.nan)


class LDSource(ABC):
    """An open LD file. It can serve any number of regions."""

    kind = "matrix"
    n_people: int | None = None
    #: The format fixes which allele is counted. A matrix with a list of variants beside it only suggests so.
    signs_known = False

    def __init__(self, name: str | Path, *files: Path) -> None:
        self.name, self.files = str(name), list(files)
        self.notes: list[str] = []

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every variant, with the columns of ``variants.SCHEMA``."""
        return self._list_variants()

    @abstractmethod
    def _list_variants(self) -> pl.DataFrame: ...

    @abstractmethod
    def load(self, variants: pl.DataFrame) -> Panel:
        """The LD of these rows of the variant table, which must be distinct and in the table's order."""

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        """The variants in a region. A source without positions gives all of them."""
        return within(self.table, region)

    def span(self) -> Region | None:
        """The stretch covered, if it is on one chromosome and known without reading a very large file."""
        return span(self.table)

    @property
    def labelled(self) -> bool:
        """Whether the variants have ids or positions, and not just an order."""
        return self.kind == "genotypes" or not all(self.table[c].is_null().all() for c in ("variant_id", "position"))

    def in_memory(self, region: Region | str | None = None) -> LDSource:
        """Load a region once, so that the loci of many traits share its LD."""
        variants = self.variants(None if region is None else Region.parse(region))
        if variants.is_empty():
            raise InputError(f"{self.name} has no variant in {region}. Check the region and the genome build.")
        return self.holding(variants)

    def holding(self, variants: pl.DataFrame) -> LDSource:
        """A source of just these rows of the variant table, in memory."""
        return LoadedSource(self, variants, self.load(variants))

    @cached_property
    def is_large(self) -> bool:
        """Whether a file is too large to hash whole."""
        return any(file.stat().st_size > HASHED_WHOLE_BYTES for file in self.files)


class LoadedSource(LDSource):
    """Variants whose LD is already in memory."""

    def __init__(self, origin: LDSource, variants: pl.DataFrame, panel: Panel) -> None:
        super().__init__(origin.name, *origin.files)
        self.kind, self.n_people, self.signs_known = origin.kind, origin.n_people, origin.signs_known
        self.notes, self._variants, self._panel = list(origin.notes), variants, panel

    def _list_variants(self) -> pl.DataFrame:
        return self._variants.with_columns(row=self._panel.index)

    def load(self, variants: pl.DataFrame) -> Panel:
        return Panel(self._panel.ld, rows_of(variants), self._panel.data_crc32)


class ArraySource(LDSource):
    """A matrix or an ``LD`` object that the caller holds."""

    def __init__(self, ld: Any, variants: pl.DataFrame | None) -> None:
        self._ld = ld if isinstance(ld, LD) else MatrixLD(ld)
        super().__init__(self._ld.name)
        self.n_people, self._variants = self._ld.n_people, variants

    def _list_variants(self) -> pl.DataFrame:
        return labels_for(self._ld.n_variants, self._variants, self.name, "ld_variants")

    def load(self, variants: pl.DataFrame) -> Panel:
        return Panel(self._ld, rows_of(variants))


class GenotypeSource(LDSource):
    """A file of genotypes. Subclasses list the people and variants, and read blocks."""

    kind = "genotypes"
    signs_known = True

    def _set_people(self, people: pl.Series) -> None:
        self.people = people  #: ids of the people kept, in file order
        self.n_people = self._people_in_file = len(people)
        self._kept = np.arange(len(people))

    def subset(self, people: NDArray[np.integer]) -> GenotypeSource:
        """The same source with only these people, given as rising indices into ``people``."""
        chosen = copy(self)
        chosen.people, chosen._kept, chosen.n_people = self.people.gather(people), self._kept[people], len(people)
        chosen.files, chosen.notes = list(self.files), list(self.notes)
        return chosen

    @abstractmethod
    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        """Successive blocks of kept people by variants: int8 calls (missing < 0) or float32 dosages (missing NaN)."""

    def blocks(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        """Counts of the counted allele, people by variants, a few variants at a time."""
        if len(variants) * len(self.people) > MAX_GENOTYPES:
            raise InputError(
                f"{self.name}: {len(variants):,} variants of {len(self.people):,} people are over the limit of "
                f"{MAX_GENOTYPES:,} genotypes. Narrow the region, or keep fewer people."
            )
        done = 0
        try:
            for block in self._read(variants):
                done += block.shape[1]
                yield block
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            raise damaged(self.name, error) from error
        if done != len(variants):
            raise damaged(self.name, f"it gave {done} of {len(variants)} variants")

    def load(self, variants: pl.DataFrame) -> Panel:
        crc32 = 0 if self.is_large else None

        def summed() -> Iterator[NDArray[Any]]:
            nonlocal crc32
            for block in self.blocks(variants):
                crc32 = None if crc32 is None else zlib.crc32(np.ascontiguousarray(block.T).data, crc32)
                yield block

        ld = GenotypeLD.from_blocks(summed(), len(variants), name=self.name)
        return Panel(ld, np.arange(len(variants)), crc32)

    @property
    def _block_width(self) -> int:
        return max(1, BLOCK_CELLS // max(len(self.people), 1))

    def _row_groups(self, variants: pl.DataFrame) -> Iterator[Integers]:
        rows = rows_of(variants)
        return (rows[start : start + self._block_width] for start in range(0, len(rows), self._block_width))

    def _grouped(self, one_by_one: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """Gather the values of single variants, for everybody in the file, into blocks of the kept people."""
        group: list[NDArray[Any]] = []
        for values in one_by_one:
            if group and (len(group) == self._block_width or values.dtype != group[0].dtype):
                yield np.array(group).T
                group = []
            group.append(values if len(values) == len(self._kept) else values[self._kept])
        if group:
            yield np.array(group).T


def crc32_of(source: LDSource, rows: Iterable[NDArray[Any]]) -> int | None:
    """A checksum of values read from a large file."""
    if not source.is_large:
        return None
    return reduce(lambda total, row: zlib.crc32(np.ascontiguousarray(row).data, total), rows, 0)


def rows_of(variants: pl.DataFrame) -> Integers:
    return np.array(variants["row"].to_numpy(), np.int64)


def labels_for(size: int, variants: pl.DataFrame | None, matrix: str, listing: str | Path) -> pl.DataFrame:
    """The variant table of a matrix: the one given, if its length is right, or else rows with no label."""
    if variants is None:
        return variant_table(pl.DataFrame({"row": np.arange(size)}))
    if len(variants) != size:
        raise InputError(
            f"{listing} lists {len(variants):,} variants, but {matrix} has {size:,} rows. "
            "Give the list that was written with this matrix."
        )
    return variants


def damaged(name: str | Path, cause: object) -> InputError:
    return InputError(f"{name} is truncated or damaged ({str(cause).strip()}). Copy or write it again.")


def companion(path: Path, *suffixes: str) -> Path:
    """The file beside ``path`` with the first of these endings that exists."""
    for suffix in suffixes:
        if (found := path.with_suffix(suffix)).is_file():
            return found
    raise InputError(f"{path} needs {path.with_suffix(suffixes[0])} beside it, which is missing. Restore that file.")
