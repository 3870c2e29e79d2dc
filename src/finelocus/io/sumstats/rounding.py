"""How far a file's rounding can have moved a z-score."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats

EXACT_ENOUGH = 1e-3  # an error in z that needs no second opinion
ENOUGH_ROWS = 20  # to judge what a column holds


@dataclass(frozen=True)
class Digits:
    """How a column was rounded."""

    significant: int = 17
    decimals: int = 300

    @classmethod
    def of(cls, sample: pl.Series, at_least: int) -> "Digits":
        parts = (
            sample.str.extract_groups(r"^[-+]?(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,6}))?$").struct.unnest().drop_nulls("1")
        )
        if parts.is_empty():
            return cls()
        whole, fraction, exponent = parts.get_columns()
        significant = (whole + fraction).str.strip_chars_start("0").str.len_bytes()
        decimals = fraction.str.len_bytes().cast(pl.Int64) - exponent.cast(pl.Int64).fill_null(0)
        # Not the maximum, which a stray 0.30000000000000004 would set.
        usual = [int(counts.quantile(0.9, "higher") or 0) for counts in (significant, decimals)]  # type: ignore[arg-type]
        return cls(max(usual[0], at_least), min(max(usual[1], at_least), 300))

    def error(self, values: Floats) -> Floats:
        """The most by which rounding can have moved each value."""
        steps = values * 10.0**self.decimals
        is_on_grid = (np.abs(steps - np.rint(steps)) <= 1e-9 * np.abs(steps)) | (values == 0)
        last_digit = 10 ** (np.floor(np.log10(np.abs(values))) + 1 - self.significant)
        return 0.5 * np.maximum(last_digit, is_on_grid * 10.0**-self.decimals)


@dataclass(frozen=True)
class Estimate:
    """|z| or z from one source, and its rounding error."""

    z: Floats
    error: Floats

    def refined(self, other: "Estimate") -> "Estimate":
        """Take the other where this one is missing, or is rough and the other is a closer reading of it."""
        closer = (self.error > EXACT_ENOUGH) & (other.error < np.minimum(self.error / 2, 0.01))
        take = np.isnan(self.z) | (closer & self.agrees(other))
        return Estimate(np.where(take, other.z, self.z), np.where(take, other.error, self.error))

    def agrees(self, other: "Estimate", slack: Floats | float = 0.0) -> NDArray[np.bool_]:
        return np.abs(self.z - other.z) <= self.error + other.error + slack

    def contradicts(self, other: "Estimate") -> bool:
        """Whether most rows differ by more than rounding, a t distribution or genomic control would explain."""
        both = np.isfinite(self.z) & (np.abs(other.z) > 0.5) & (np.abs(other.z) < 6)
        return bool(both.sum() >= ENOUGH_ROWS and self.agrees(other, 0.25 * np.abs(other.z))[both].mean() < 0.5)
