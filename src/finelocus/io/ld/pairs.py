"""LD as a long list with a row per pair of variants, as PLINK writes by default."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Flags, Floats, Integers
from finelocus.errors import InputError
from finelocus.io.ld.matrix import UNSIGNED_REMEDY, MatrixSource
from finelocus.io.ld.variants import from_ids, variant_table
from finelocus.io.text import as_numbers, open_table

#: For each thing said of a variant, the stems to which a header adds _A and _B, or 1 and 2.
_STEMS = {
    "variant_id": ("snp", "id", "rsid", "variant"),
    "chromosome": ("chr", "chrom"),
    "position": ("bp", "pos"),
    "major": ("maj",),
    "minor": ("nonmaj",),
    "ref": ("ref",),
    "alt": ("alt", "alt1"),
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
        self.own_variants, self._ref_sign = _labelled(variants)

    def label(self, listing: Path | pl.DataFrame | None) -> None:
        """The list has its own ids and order, so another list can only add their alleles and positions."""
        if listing is None:
            return
        known = self._read_listing(listing).drop("row").unique("variant_id", keep="none")
        own = self.table
        table = own.update(known, on="variant_id").sort("row")
        if own["counted_allele"].count():  # the allele that was counted is the one that this file names
            other = _the_other(pl.lit(own["counted_allele"]), pl.col("counted_allele"), pl.col("other_allele"))
            table = table.with_columns(own["counted_allele"], other_allele=pl.coalesce(own["other_allele"], other))
        self.table = table

    def other_codings(self, rows: Integers) -> dict[str, Floats]:
        return {} if self._ref_sign is None else {"the REF allele (ref-based)": self._ref_sign[rows]}

    def _complete_beside(self, tested: Integers, further: Integers) -> Flags:
        wanted = np.isin(np.arange(self.size), np.append(tested, further))
        both = wanted[self._first] & wanted[self._second] & (self._first != self._second)
        low, high = np.divmod(
            np.unique(np.sort([self._first, self._second], axis=0).T[both] @ [self.size, 1]), self.size
        )
        return np.bincount(np.append(low, high), minlength=self.size)[further] == wanted.sum() - 1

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


def _labelled(variants: pl.DataFrame) -> tuple[pl.DataFrame, Floats | None]:
    """The variant table. PLINK 2 names the major allele if it counted that, and REF if it was told "ref-based".

    It may be asked to name both. Then the second value is -1 where they differ, and the z-scores must tell.
    """
    if variants.columns == ["row", "variant_id"]:
        return from_ids(variants["variant_id"]), None
    named = [name for name in ("major", "minor", "ref", "alt") if name in variants.columns]
    if not named:
        return variant_table(variants), None
    counted, *rest = map(pl.col, named)
    other = pl.coalesce(*(pl.when(allele != counted).then(allele) for allele in rest), pl.lit(None, pl.String))
    table = variant_table(variants.with_columns(counted_allele=counted, other_allele=other))
    by_reference = next((name for name in named if name in ("ref", "alt")), named[0])
    if by_reference == named[0]:
        return table, None
    return table, np.where(variants[by_reference] == variants[named[0]], 1.0, -1.0)


def _the_other(allele: pl.Expr, first: pl.Expr, second: pl.Expr) -> pl.Expr:
    return pl.when(allele == first).then(second).when(allele == second).then(first)
