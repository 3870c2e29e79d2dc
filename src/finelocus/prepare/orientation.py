"""Whose frequency the statistics give, where the panel shows that it is not the effect allele's."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from finelocus.arrays import Flags

MIN_MIRRORED = 3  # variants whose frequencies are plainly the wrong way round
_TELLING = 0.1  # a frequency this far from 0.5 tells one allele from the other


@dataclass(frozen=True, eq=False)
class Mirroring:
    whose: str  # the allele that the frequency describes, in words
    rows: Flags | None  # the statistics whose frequency is their other allele's; None for the minor allele's


def find_mirroring(table: pl.DataFrame, pairs: pl.DataFrame) -> Mirroring | None:
    """The reading of the column of frequencies that fits the panel's far better than the plain one does, if any.

    ``pairs`` has the panel's ``counted_frequency`` for the variants that each statistic fits.
    """
    pairs = pairs.sort("same_id", descending=True, maintain_order=True).unique("first", keep="first")
    rows, sign = pairs["first"].to_numpy(), pairs["sign"].to_numpy().astype(float)
    if 2 * pairs["flipped"].sum() > pairs["shows_strand"].sum():
        sign[pairs["palindromic"].to_numpy()] *= -1
    own, counted = table["frequency"].to_numpy()[rows], pairs["counted_frequency"].to_numpy()
    theirs = np.where(sign > 0, counted, 1 - counted)
    labelled = pairs.select(pl.col("effect", "their_effect").is_not_null()).to_numpy().all(axis=1)
    telling = labelled & ~pairs["palindromic"].to_numpy() & (np.minimum(abs(own - 0.5), abs(theirs - 0.5)) > _TELLING)
    wrong = (own > 0.5) != (theirs > 0.5)
    if (wrong & telling).sum() < max(MIN_MIRRORED, 0.02 * telling.sum()):
        return None

    def marked(mirrored: Flags) -> Flags:
        marks = np.zeros(len(table), bool)
        marks[rows] = mirrored
        return marks

    readings = {"the other allele": np.ones(len(table), bool)}
    readings |= {"the panel's counted allele": marked(sign < 0), "the panel's other allele": marked(sign > 0)}
    if (is_alt := listed_as_alt(table)) is not None:
        readings |= {"the ALT allele": ~is_alt, "the REF allele": is_alt}
    errors = {whose: np.sum((wrong != marks[rows])[telling]) for whose, marks in readings.items()}
    best = min(errors, key=errors.__getitem__)
    if errors[best] <= 0.1 * (wrong & telling).sum():
        return Mirroring(best, readings[best])
    # In another ancestry's panel a minor allele may well be the major one, but a rare one is seldom nearly fixed.
    extreme = (telling & (own < 0.2) & (theirs > 0.8)).sum()
    is_minor = np.nanmax(own) <= 0.5 and extreme >= max(MIN_MIRRORED, 0.25 * (wrong & telling).sum())
    return Mirroring("the minor allele", None) if is_minor else None


def listed_as_alt(table: pl.DataFrame) -> Flags | None:
    """Whether each effect allele is the one that the file calls ALT, if it says so of all."""
    names = [name for name in ("effect_is_listed_alt", "effect_is_alt") if name in table.columns]
    is_alt = table.select(pl.coalesce(names)).to_series() if names else None
    return None if is_alt is None or is_alt.has_nulls() else is_alt.to_numpy()


def with_alleles_swapped(table: pl.DataFrame, rows: Flags) -> pl.DataFrame:
    """The same numbers, now read as belonging to the other allele of these rows."""
    changes = {"effect_allele": pl.col("other_allele"), "other_allele": pl.col("effect_allele")}
    changes |= {name: ~pl.col(name) for name in ("effect_is_alt", "effect_is_listed_alt") if name in table.columns}
    return table.with_columns(pl.when(pl.Series(rows)).then(new).otherwise(n).alias(n) for n, new in changes.items())


def with_frequencies_mended(table: pl.DataFrame, rows: Flags | None) -> pl.DataFrame:
    """The table with ``frequency`` the effect allele's, or else empty."""
    frequency = pl.col("frequency")
    if rows is None:
        return table.with_columns(maf=pl.coalesce("maf", frequency), frequency=pl.lit(None, pl.Float64))
    return table.with_columns(frequency=pl.when(pl.Series(rows)).then(1 - frequency).otherwise(frequency))
