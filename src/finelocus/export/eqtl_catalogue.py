"""The two fine-mapping tables that the eQTL Catalogue releases."""

from collections.abc import Iterable

import polars as pl

from finelocus.export.part import Part
from finelocus.io.output import Staging

EFFECTS = 10  # the columns of Bayes factors that readers expect
SET_COLUMNS = (
    *("molecular_trait_id", "gene_id", "cs_id", "variant", "rsid", "cs_size", "pip"),
    *("pvalue", "beta", "se", "z", "cs_min_r2", "region"),
)
BF_COLUMNS = ("molecular_trait_id", "region", "variant", "chromosome", "position")


def write(parts: Iterable[Part], stage: Staging) -> None:
    sets, factors, seen = [], [], set()
    for part in parts:
        table = _described(part)
        prefix = f"{part.study}_{part.stem}" if part.study in seen else part.study
        seen.add(part.study)
        sets.append(_credible_sets(part, table, prefix))
        columns = {f"lbf_variable{s.number}": pl.Series(part.log_bf(s), nan_to_null=True) for s in part.signals}
        if columns:
            factors.append(table.select(*BF_COLUMNS, **columns).drop_nulls(list(columns)).sort("position"))
    stage.write("credible_sets.tsv", pl.concat(sets) if sets else pl.DataFrame(schema=SET_COLUMNS))
    stage.write("lbf_variable.txt", _padded(factors))


def _described(part: Part) -> pl.DataFrame:
    trait, name = pl.lit(part.study), pl.col("variant_id")
    return part.sites.with_columns(
        molecular_trait_id=trait,
        gene_id=trait.str.extract(r"^(ENSG\d+)"),
        variant=pl.format("chr{}_{}_{}_{}", "chromosome", "position", "ref", "alt"),
        rsid=name.str.extract(r"^(rs\d+)$"),
        pvalue=10.0 ** -pl.col("neg_log10_p"),
        region=pl.lit("chr{}:{}-{}".format(*part.span)),
    )


def _credible_sets(part: Part, table: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """``prefix`` keeps ``cs_id`` unique when a trait has several loci."""
    number = pl.col("credible_set")
    purity = {number: found.min_abs_r**2 for number, found in enumerate(part.fit.credible_sets, 1)}
    members = table.drop_nulls("credible_set").sort("credible_set", "position")
    return members.with_columns(
        cs_id=pl.format("{}_L{}", pl.lit(prefix), number),
        cs_size=pl.len().over(number),
        cs_min_r2=pl.Series([purity[own] for own in members["credible_set"]], dtype=pl.Float64),
    ).select(SET_COLUMNS)


def _padded(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """A column with no signal holds 0: no evidence either way."""
    table = pl.concat(tables, how="diagonal") if tables else pl.DataFrame(schema=BF_COLUMNS)
    used = [int(name.removeprefix("lbf_variable")) for name in table.columns[len(BF_COLUMNS) :]]
    names = [f"lbf_variable{number}" for number in range(1, max([EFFECTS, *used]) + 1)]
    blank = pl.DataFrame(schema=dict.fromkeys(names, pl.Float64))
    return pl.concat([table, blank], how="diagonal").select(*BF_COLUMNS, pl.col(names).fill_null(0.0))
