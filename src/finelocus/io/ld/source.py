"""What every LD file offers once it is open: a list of variants, and the LD of those asked for."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Flags, Floats, Integers
from finelocus.errors import InputError
from finelocus.io.ld.variants import span, variant_table, within
from finelocus.io.region import Region
from finelocus.ld import LD, GenotypeLD, HaplotypeLD, MatrixLD
from finelocus.locus import MAX_VARIANTS

MIN_PROXY_R2 = 0.25  # an untested variant that cannot reach this with any tested one is not loaded
HASHED_WHOLE_BYTES = 1 << 28  # a larger file is known by its two ends and by the data read from it


@dataclass(frozen=True, eq=False)
class Panel:
    """LD in memory for some variants of a source."""

    ld: LD
    index: Integers  # the row in ld of each variant asked for
    untested: Integers  # the same for each further variant that was offered, or -1 if it was left out
    data_crc32: int | None = None  # of the values read, where the file is too large to hash whole
    frequency: Floats | None = None  # of the counted allele, by row of ld, where a matrix comes with it

    def frequency_at(self, index: Integers) -> Floats:
        """The frequency of the counted allele at these rows of ``ld``, or NaN if it is not known."""
        frequency = self.ld.frequency if isinstance(self.ld, GenotypeLD) else self.frequency
        return np.full(len(index), np.nan) if frequency is None else frequency[index]


class LDSource(ABC):
    """An open LD file. It can serve any number of regions."""

    kind = "matrix"
    n_people: int | None = None
    #: The format fixes which allele is counted. A matrix with a list of variants beside it only suggests so.
    signs_known = False
    counts_alt = False  #: the counted allele is ALT, and the other is REF
    knows_ref = False  #: and that REF is the reference genome's, not PLINK's guess

    def __init__(self, name: str | Path, *files: Path) -> None:
        self.name, self.files = str(name), list(files)
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every variant, with the columns of ``variants.SCHEMA``."""
        return self._list_variants()

    @abstractmethod
    def _list_variants(self) -> pl.DataFrame: ...

    @abstractmethod
    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        """The LD of these rows of the variant table, which must be distinct and in the table's order.

        ``untested`` are further rows, loaded if they could be close proxies. With ``phased``, a file that has
        haplotypes gives them.
        """

    def room_beside(self, n_variants: int) -> int:
        """How many untested variants can be loaded beside so many, with time and memory in proportion."""
        return MAX_VARIANTS

    def other_codings(self, rows: Integers) -> dict[str, Floats]:
        """Other alleles that the file may count, for all it says: by name, -1 where that is not the listed one."""
        return {}

    def lacks_ld_among(self, rows: Integers) -> bool:
        """Whether the file holds no correlation for some pair of these variants, which is then read as 0."""
        return False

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
        held = self.holding(variants)
        held.load(variants)
        return held

    def holding(self, variants: pl.DataFrame) -> LDSource:
        """A source of just these rows of the variant table, which reads their LD only once."""
        return LoadedSource(self, variants)

    @cached_property
    def is_large(self) -> bool:
        """Whether a file is too large to hash whole."""
        return any(file.stat().st_size > HASHED_WHOLE_BYTES for file in self.files)


class LoadedSource(LDSource):
    """Variants whose LD is kept in memory."""

    def __init__(self, origin: LDSource, variants: pl.DataFrame) -> None:
        super().__init__(origin.name, *origin.files)
        self.kind, self.n_people, self.notes = origin.kind, origin.n_people, list(origin.notes)
        self.signs_known, self.counts_alt, self.warnings = origin.signs_known, origin.counts_alt, origin.warnings
        self.knows_ref, self._origin, self._variants = origin.knows_ref, origin, variants
        self._panels: dict[bool, Panel] = {}

    def _list_variants(self) -> pl.DataFrame:
        return self._variants

    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        if phased not in self._panels:
            self._panels[phased] = whole = self._origin.load(self._variants, phased=phased)
            self._panels.setdefault(isinstance(whole.ld, HaplotypeLD), whole)
        whole, rows = self._panels[phased], rows_of(self._variants)
        index, further = (whole.index[np.searchsorted(rows, rows_of(each))] for each in (variants, untested))
        return replace(panel_of(whole.ld, index, further), data_crc32=whole.data_crc32, frequency=whole.frequency)

    def other_codings(self, rows: Integers) -> dict[str, Floats]:
        return self._origin.other_codings(rows)

    def lacks_ld_among(self, rows: Integers) -> bool:
        return self._origin.lacks_ld_among(rows)


class ArraySource(LDSource):
    """A matrix or an ``LD`` object that the caller holds."""

    def __init__(self, ld: Any, variants: pl.DataFrame | None) -> None:
        self._ld = ld if isinstance(ld, LD) else MatrixLD(ld)
        super().__init__(self._ld.name)
        self.n_people, self._variants = self._ld.n_people, variants

    def _list_variants(self) -> pl.DataFrame:
        return labels_for(self._ld.n_variants, self._variants, self.name, "ld_variants")

    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        return panel_of(self._ld, rows_of(variants), rows_of(untested))


def crc32_of(source: LDSource, rows: Iterable[NDArray[Any]]) -> int | None:
    """A checksum of values read from a large file."""
    if not source.is_large:
        return None
    return reduce(lambda total, row: zlib.crc32(np.ascontiguousarray(row).data, total), rows, 0)


def rows_of(variants: pl.DataFrame | None) -> Integers:
    return np.array([] if variants is None else variants["row"].to_numpy(), np.int64)


def panel_of(ld: LD, index: Integers, untested: Integers) -> Panel:
    """The panel of LD that is already in memory."""
    if isinstance(ld, GenotypeLD):
        untested = np.where(could_be_proxies(ld.frequency[untested], ld.frequency[index]), untested, -1)
    return Panel(ld, index, untested)


def could_be_proxies(frequency: Floats, tested: Floats) -> Flags:
    """Which variants are not too rare. With minor-allele frequencies p < q, r² is at most about p / q."""
    minor = np.minimum(tested, 1 - tested)
    return np.minimum(frequency, 1 - frequency) >= MIN_PROXY_R2 * minor[minor > 0].min(initial=0.5)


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


def companion(path: Path, *suffixes: str) -> Path:
    """The file beside ``path`` with the first of these endings that exists."""
    for suffix in suffixes:
        if (found := path.with_suffix(suffix)).is_file():
            return found
    raise InputError(f"{path} needs {path.with_suffix(suffixes[0])} beside it, which is missing. Restore that file.")
