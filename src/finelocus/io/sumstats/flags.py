"""Rows that are not to be fitted, whatever their statistics: those that their own tool disowns, and other tests."""

import polars as pl

from finelocus.doubts import Doubt
from finelocus.io.sumstats.columns import Columns, column, text_of
from finelocus.io.sumstats.formats import FAILURES

_FEW_CASE_ALLELES = 25  # with fewer minor alleles expected among the cases, a score is far from normal


def failure(columns: Columns) -> pl.Expr:
    """The reason, where the file itself marks a row as failed."""
    reasons = [
        pl.when(text_of(name).str.contains(pattern)).then(pl.lit(reason))
        for keys, pattern, reason in (*columns.format.failures, *FAILURES)
        for name in columns.find(keys)
    ]
    return pl.coalesce(*reasons, _uncorrected(columns))


def _uncorrected(columns: Columns) -> pl.Expr:
    """SAIGE 1 writes Is.SPA as false both where its correction was not needed and where it failed."""
    flags, frequencies = columns.find("isspa"), columns.find("afallele2")
    if not (flags and frequencies and columns.has("cases") and columns.has("p")):
        return pl.lit(None, pl.String)
    frequency = columns.number_in(frequencies[0])
    is_rare = 2 * pl.min_horizontal(frequency, 1 - frequency) * columns.number("cases") < _FEW_CASE_ALLELES
    failed = column(flags[0]).str.contains("(?i)^(false|0)$") & columns.number("p").is_between(0, 0.01) & is_rare
    return pl.when(failed).then(pl.lit("rare, and without the saddlepoint correction"))


def additive_test(columns: Columns) -> list[pl.Expr]:
    """PLINK and REGENIE give covariates and further tests their own rows."""
    names = columns.roles.get("test") or [name for name in columns.find("test") if "ADD" in columns.sample(name)]
    if not names or (tests := columns.sample(names[0])).is_empty():
        return []
    test = "ADD" if "ADD" in tests else tests[0]
    if tests.n_unique() > 1:
        columns.notes.append(f"Took the rows whose {names[0]} is {test}; the rest are covariates or other tests.")
    if not test.startswith("ADD"):
        columns.warnings.append(
            Doubt(f"{columns.source.name} holds the test {test}, but fine-mapping assumes an additive one.", "analysis")
        )
    return [column(names[0]).is_in([test, "NA"]).fill_null(True)]
