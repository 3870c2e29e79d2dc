"""LD as a long list with a row per pair of variants, as PLINK writes by default."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Integers
from finelocus.errors import InputError
from finelocus.io.ld.matrix import UNSIGNED_REMEDY, MatrixSource
from finelocus.io.ld.variants import from_ids, variant_table
from finelocus.io.text import as_numbers, open_table

#: For each column of the variant table, the stems to which a header adds _A and _B, or 1 and 2.
_STEMS = {
    "variant_id": ("snp", "id", "rsid", "variant"),
    "chromosome": ("chr", "chrom"),
    "position": ("bp", "pos"),
    "counted_allele": ("maj", "alt", "alt1", "ref"),
    "other_allele": ("nonmaj", "ref"),
}
_SIGNED = ("r", "unphased_r", "phased_r", "correlation")


def pair_columns(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The two header names of each thing that a list of pairs says about its variants."""
    spelled = {name.lstrip("#").lower(): name for name in names}
    found: dict[str, tuple[str, str]] = {}
    for column, stems in _STEMS.items():
        for a, b in ((s + a, s + b) for s in stems for a, b in (("_a", "_b"), ("1", "2"), ("_1", "_2"))):
            if a in spelled and b in spelled and (spelled[a], spelled[b]) not in found.values():
                found.setdefault(column, (spelled[a], spelled[b]))
    return found


class PairList(MatrixSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        table = open_table(path, header=True)
        value = next((name for name in table.names if name.lower() in _SIGNED), None)
        if not pair_columns(table.names):
            raise InputError(f"{path}, line {len(table.preamble)}: {table.names[-1]!r} is not a correlation. Mend it.")
        if value is None:
            raise InputError(f"{path} lists pairs with {table.names[-1]}, which has no sign. {UNSIGNED_REMEDY}")
        columns = pair_columns(table.names)
        blocks = [block.read([*(n for pair in columns.values() for n in pair), value]) for block in table.blocks()]
        if not blocks:
            raise InputError(f"{path} lists no pairs. Check the step that wrote it.")
        pairs = pl.concat(blocks)
        pairs = pairs.with_columns(as_numbers(pairs[name], path) for name in (value, *columns.get("position", ())))
        sides = [pairs.select(**{column: pair[side] for column, pair in columns.items()}) for side in (0, 1)]
        variants = pl.concat(sides).unique(maintain_order=True).with_row_index("row")
        self._first, self._second = (
            side.join(variants, on=list(columns), how="left", nulls_equal=True, maintain_order="left")["row"].to_numpy()
            for side in sides
        )
        self._r = pairs[value].cast(pl.Float32).to_numpy()
        self.size = len(variants)
        self.own_variants = variant_table(variants) if len(columns) > 1 else from_ids(variants["variant_id"])

    def label(self, listing: Path | pl.DataFrame | None) -> None:
        """The list has its own ids and order, so another list can only add their alleles and positions."""
        if listing is None:
            return
        known = self._read_listing(listing).drop("row").unique("variant_id", keep="none")
        self.table = self.table.update(known, on="variant_id").sort("row")

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        place = np.full(self.size, -1)
        place[rows] = np.arange(len(rows))
        first, second = place[self._first], place[self._second]
        wanted = (first >= 0) & (second >= 0) & (first != second)
        first, second, needed = first[wanted], second[wanted], len(rows) * (len(rows) - 1) // 2
        listed = pl.Series(np.minimum(first, second) * len(rows) + np.maximum(first, second)).n_unique()
        if listed < needed:
            raise InputError(
                f"{self.name} lists only {listed:,} of the {needed:,} pairs of variants. It was filtered, and an "
                "absent pair is not uncorrelated. Give the genotypes, or write a matrix: plink --r square "
                "--keep-allele-order, or plink2 --r-unphased square ref-based."
            )
        matrix = np.eye(len(rows), dtype=np.float32)
        matrix[first, second] = matrix[second, first] = self._r[wanted]
        return matrix, np.arange(len(rows))
