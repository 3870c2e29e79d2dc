"""The sample size of each variant, and whether the standard errors bear it out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.prepare.options import LocusOptions

LARGE_RATIO = 5.0
SMALL_RATIO = 1.25
FEWEST_PEOPLE = 25  # a column that never passes this counts something else


@dataclass(frozen=True, eq=False)
class SampleSize:
    n: Floats
    notes: list[str]
    warnings: list[str]


def sample_size(table: pl.DataFrame, name: str, options: LocusOptions, binary: bool) -> SampleSize:
    """A number from the user sets the largest n. The file's own column still says which variants had fewer people."""
    given = 4 / (1 / options.cases + 1 / options.controls) if options.cases and options.controls else options.n
    own = table["n"].cast(pl.Float64).to_numpy()
    known = np.isfinite(own) & (own > 2)
    implied = _implied(table)
    if given is None and np.nanmax(own, initial=0) and np.nanmax(own) <= FEWEST_PEOPLE:
        raise InputError(
            f"The sample size in {name} is at most {np.nanmax(own):g}, which looks like the number of studies in a "
            "meta-analysis. Give --n, or --cases and --controls."
        )
    if given and not known.any() and "studies" in table.columns and table["studies"].count():
        studies = table["studies"].fill_null(table["studies"].median()).to_numpy()
        note = f"n = {given:,.0f}, as given, and in proportion for variants that are in fewer studies."
        size = SampleSize(given * studies / studies.max(), [note], [])
    elif not known.any():
        if given is None:
            hint = f" For a trait of variance 1, its standard errors imply about {implied:,.0f}." if implied else ""
            raise InputError(f"{name} has no sample size. Give --n, or --cases and --controls.{hint}")
        size = SampleSize(np.full(len(table), given), [f"n = {given:,.0f}, as given."], [])
    else:
        size = _from_column(own, known, given, name)
    if options.cases:
        size.notes.append(
            f"That is the effective size of {options.cases:,.0f} cases and {options.controls:,.0f} controls."
        )
    confirmed = given and known.any() and not size.warnings
    if implied and not confirmed:
        _compare(size, implied, options, binary)
    return size


def _from_column(own: Floats, known: np.ndarray, given: float | None, name: str) -> SampleSize:
    largest = own[known].max()
    notes: list[str] = []
    warnings: list[str] = []
    n = np.where(known, own, np.median(own[known])) * (given / largest if given else 1)
    spread = f"{n.min():,.0f} to {n.max():,.0f}" if n.min() < n.max() else f"{n.max():,.0f}"
    if given is None or given == largest:
        notes.append(f"n = {spread}, from {name}.")
    else:
        scaled = f"The n given, {given:,.0f}, replaces {largest:,.0f} in {name}."
        scaled += f" Variants keep their relative sizes: {spread}." if n.min() < n.max() else ""
        if max(given / largest, largest / given) > SMALL_RATIO:
            warnings.append(Doubt(scaled, "sample_size"))
        else:
            notes.append(scaled)
    if not known.all():
        notes.append(f"{(~known).sum():,} variants with no n of their own were given the median.")
    return SampleSize(n, notes, warnings)


def _implied(table: pl.DataFrame) -> float | None:
    """The n for which se² = 1 / (2 f (1 - f) n), as it is for a trait of variance 1."""
    frequency = pl.coalesce("frequency", "maf", "panel_frequency")
    each = (1 / (2 * frequency * (1 - frequency) * pl.col("se") ** 2)).filter(frequency.is_between(0.01, 0.99))
    sizes = table.select(each).to_series().to_numpy()
    sizes = sizes[np.isfinite(sizes)]
    return float(np.median(sizes)) if len(sizes) >= 5 else None


def _compare(size: SampleSize, implied: float, options: LocusOptions, binary: bool) -> None:
    """Say so if the standard errors do not bear out n.

    Large errors are usual for a binary trait, or one in its own units, and too large an n invents no signal. So
    they get a note, unless the numbers of cases and controls say what the errors should be.
    """
    n, variances = float(np.median(size.n)), [1.0]
    if options.cases and options.controls:
        spread = options.cases * options.controls / (options.cases + options.controls) ** 2
        variances = [4, 4 * spread**2]  # log odds ratios, and effects on a trait coded 0 and 1
    if any(1 / LARGE_RATIO < implied * variance / n < LARGE_RATIO for variance in variances):
        return
    found = f"n is {n:,.0f}, but the standard errors and frequencies imply about"
    if options.cases:
        text = f"{found} {4 * implied:,.0f} for log odds ratios. Check the numbers of cases and controls."
        size.warnings.append(Doubt(text, "sample_size"))
    elif implied < n:
        cases = n * (1 - np.sqrt(1 - 4 * implied / n)) / 2
        size.notes.append(
            f"The standard errors are those of log odds ratios with about {float(f'{cases:.2g}'):,.0f} cases"
            + ("." if binary else ", or of a trait whose variance is well above 1. If it is neither, check n.")
        )
    elif not binary:
        text = (
            f"{found} {implied:,.0f} for a trait of variance 1. Check the sample size. It is right if the trait is "
            "coded 0 and 1, or is in units that make its variance small."
        )
        size.warnings.append(Doubt(text, "sample_size"))
