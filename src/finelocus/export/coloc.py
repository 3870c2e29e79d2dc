"""Per-signal log Bayes factors, for ``coloc.bf_bf``."""

from collections.abc import Iterable

import polars as pl

from finelocus.export.part import Part
from finelocus.io.output import Staging


def write(parts: Iterable[Part], stage: Staging) -> None:
    for part in parts:
        stage.write(f"{part.stem}.coloc.tsv", log_bayes_factors(part))


def log_bayes_factors(part: Part) -> pl.DataFrame:
    """A row per fitted variant, and a column per signal. ``site`` is the same whichever allele a study counts."""
    alleles = "effect_allele", "other_allele"
    first, second = pl.min_horizontal(alleles), pl.max_horizontal(alleles)
    site = pl.when(first != second).then(pl.concat_str("chromosome", "position", first, second, separator=":"))
    columns = {f"signal{s.number}": pl.Series(part.log_bf(s), nan_to_null=True) for s in part.signals}
    table = part.variants.with_columns(site=site, **columns).filter("fitted").drop_nulls(list(columns))
    # coloc would take only the first of the variants that share an id.
    name = pl.col("variant_id")
    apart = pl.concat_str(name, first, second, separator=":", ignore_nulls=True)
    table = table.select(pl.when(name.is_unique()).then(name).otherwise(apart).alias("variant"), "site", *columns)
    # Without a last variant called null, coloc pairs two lists of the same variants by their order, not their names.
    return table.vstack(pl.DataFrame([("null", "null", *[0.0] * len(columns))], table.schema, orient="row"))
