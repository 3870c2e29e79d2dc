"""Square matrices in files, and the lists of variants that lie beside them."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Flags, Integers
from finelocus.errors import InputError
from finelocus.io.ld.source import LDSource, Panel, crc32_of, labels_for, rows_of
from finelocus.io.ld.variants import read_variant_list
from finelocus.ld import MAX_MATRIX_VARIANTS, MatrixLD, check_matrix_size

_PACKING = {
    ".gz",
    ".bgz",
    ".bz2",
    ".xz",
    ".zst",
    ".bin",
    ".npy",
    ".npz",
    ".txt",
    ".tsv",
    ".csv",
    ".ld",
    ".matrix",
    ".mat",
    ".vcor1",
}
_LISTS = (".vars", ".snps", ".snplist", ".variants")  # written for a matrix, so they must fit it
_TABLES = (".z", ".bim", ".pvar")  # may be left from another step, so they are taken only if they fit
_SMALL_MATRIX = 8_000  # variants
UNSIGNED_REMEDY = "Fine-mapping needs signed r. Give the genotypes, or use plink --r or plink2 --r-unphased."


class MatrixSource(LDSource):
    """A matrix file. Subclasses set ``size``, and ``own_variants`` if the file labels its rows."""

    size: int
    own_variants: pl.DataFrame | None = None
    list_suffixes: tuple[str, ...] = ()  # further companions that the format defines

    def __init__(self, path: Path) -> None:
        super().__init__(path, path)
        self.path = path

    def label(self, listing: Path | pl.DataFrame | None) -> None:
        """Take the variants from this list, else from the file itself, else from a companion file."""
        if listing is None and self.own_variants is None:
            listing = self._companion()
        if listing is not None:
            called = listing if isinstance(listing, Path) else "ld_variants"
            self.table = labels_for(self.size, self._read_listing(listing), self.name, called)

    def _read_listing(self, listing: Path | pl.DataFrame) -> pl.DataFrame:
        if not isinstance(listing, Path):
            return listing
        self.files.append(listing)
        self.notes.append(f"The variants of {self.name} were taken from {listing}.")
        return read_variant_list(listing)

    def _companion(self) -> Path | None:
        stems = [self.path]
        while stems[-1].suffix.lower() in _PACKING:
            stems.append(stems[-1].with_suffix(""))
        for suffix in (*self.list_suffixes, *_LISTS, *_TABLES):
            for stem in stems:
                if not (found := Path(f"{stem}{suffix}")).is_file() or found == self.path:
                    continue
                if suffix not in _TABLES or self._fits(found):
                    return found
        if ".vcor1" in self.path.suffixes:
            self.notes.append(f"{self.name} has no .vars file beside it.")
        return None

    def _fits(self, listing: Path) -> bool:
        try:
            return len(read_variant_list(listing)) == self.size
        except InputError:
            return False

    def _list_variants(self) -> pl.DataFrame:
        return labels_for(self.size, self.own_variants, self.name, "Its header")

    @abstractmethod
    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        """A square matrix that holds these variants, and their rows in it."""

    def room_beside(self, n_variants: int) -> int:
        """The matrix that is read may double in size, or reach a size that is small anyway."""
        return max(min(max(int(1.4 * n_variants), _SMALL_MATRIX), MAX_MATRIX_VARIANTS) - n_variants, 0)

    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        check_matrix_size(len(variants), self.name)
        tested, further = rows_of(variants), rows_of(untested)
        known = self._complete_beside(tested, further)
        rows = np.union1d(tested, further[known])
        matrix, index = self._read(rows)
        ld = MatrixLD(matrix, name=self.name)
        if _lacks_signs(ld.matrix):
            raise InputError(f"{self.name} has no negative value, so it holds r² or |r|. {UNSIGNED_REMEDY}")
        own, others = index[np.searchsorted(rows, tested)], np.full(len(further), -1)
        others[known] = index[np.searchsorted(rows, further[known])]
        columns = slice(None) if len(matrix) == self.size else own  # so that the sum is of the same values either way
        return Panel(ld, own, others, crc32_of(self, (ld.matrix[row, columns] for row in own)))

    def _complete_beside(self, tested: Integers, further: Integers) -> Flags:
        """Which of the further rows the file has correlations for."""
        return np.ones(len(further), bool)


def _lacks_signs(matrix: NDArray[Any], sample: int = 300) -> bool:
    """Correlations estimated from people scatter to both sides of 0. These crowd against it from above.

    A matrix from a formula may be all positive. It is let through: it has few distinct values, or decays steadily.
    """
    rows = np.unique(np.linspace(0, len(matrix) - 1, sample).astype(int))
    part = np.nan_to_num(matrix[np.ix_(rows, rows)])
    if len(rows) < 20 or part.min() < 0:
        return False
    part = np.maximum(part, part.T)
    pairs = part[np.triu_indices(len(rows), 1)]
    crowded = np.mean((pairs > 0) & (pairs < 0.05)) > 0.05
    rises = np.triu(np.diff(part, axis=1) > 1e-3).sum() / len(pairs)
    return bool(crowded and rises > 0.1 and len(np.unique(pairs)) > 2 * len(rows))


def from_triangle(values: NDArray[Any], starts: Integers, rows: Integers, *, lower: bool) -> NDArray[np.float32]:
    """The square matrix of some rising ``rows`` of a packed triangle, in which r[i, j] is values[starts[i] + j]."""
    matrix = np.ones((len(rows), len(rows)), np.float32)
    for place, row in enumerate(rows):
        part = slice(place + 1) if lower else slice(place + 1, None)
        matrix[place, part] = matrix[part, place] = values[starts[row] + rows[part]]
    return matrix
