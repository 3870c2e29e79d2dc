"""Variants that the LD source has and the statistics lack."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from finelocus.arrays import Flags, Floats, Integers
from finelocus.errors import InputError
from finelocus.ld import LD, GenotypeLD, LDRows

if TYPE_CHECKING:
    import polars as pl


def listed(
    stated: pl.DataFrame | None, source: LD, variants: pl.DataFrame | None, index: Integers, sign: Floats, blank: Flags
) -> pl.DataFrame:
    """The rows of the input that are ``blank``, and the ``stated`` variants or else the rest of the source."""
    import polars as pl

    schema = {"ld_index": pl.Int64, "variant_id": pl.String, "chromosome": pl.String, "position": pl.Int64}
    schema |= {"effect_allele": pl.String, "other_allele": pl.String, "panel_frequency": pl.Float64, "row": pl.Int64}

    def whole(table: pl.DataFrame) -> pl.DataFrame:
        absent = [pl.lit(None).alias(name) for name in schema if name not in table.columns]
        return table.with_columns(absent).select(pl.col(name).cast(kind) for name, kind in schema.items())

    rows = np.flatnonzero(blank & (index >= 0))
    own = pl.DataFrame({"ld_index": index[rows], "row": rows})
    own = whole(own if variants is None else own.hstack(variants[rows].drop(own.columns, strict=False)))
    same, frequency = pl.Series(sign[rows] > 0), pl.col("panel_frequency")
    own = own.with_columns(
        effect_allele=pl.when(same).then("effect_allele").otherwise("other_allele"),
        other_allele=pl.when(same).then("other_allele").otherwise("effect_allele"),
        panel_frequency=pl.when(same).then(frequency).otherwise(1 - frequency),
    )
    if stated is None:
        rest = np.setdiff1d(np.arange(source.n_variants), index)
        names = [None if source.labels is None else str(source.labels[i]) for i in rest]
        stated = pl.DataFrame({"ld_index": rest, "variant_id": pl.Series(names, dtype=pl.String)})
    others = whole(stated.drop("row", strict=False)).filter(~pl.col("ld_index").is_in(index[index >= 0].tolist()))
    table = pl.concat([own, others]).unique("ld_index", keep="first").sort("ld_index")
    if isinstance(source, GenotypeLD):
        table = table.with_columns(frequency.fill_null(pl.Series(source.frequency[table["ld_index"].to_numpy()])))
    return table


def check_stated(table: pl.DataFrame, source: LD) -> None:
    """Refuse a table of untested variants that does not point into the source."""
    rows = table.get_column("ld_index", default=None)
    if rows is None or (
        len(rows)
        and (not rows.dtype.is_integer() or rows.null_count() or not rows.is_between(0, source.n_variants - 1).all())
    ):
        raise InputError(f"untested needs a column ld_index that gives each variant's row of {source.name}.")


def usable_ld(source: LD, tested: Integers, untested: Integers) -> tuple[LDRows, Flags] | None:
    """The LD of the tested variants and then the untested, and which untested are usable. None if none is."""
    if len(untested) == 0:
        return None
    try:
        selection = source.select(np.concatenate([tested, untested]))
    except InputError:  # a fault in a part of a matrix that the statistics do not need
        return None
    unusable = np.any(list(selection.unusable.values()), axis=0)
    for variant in np.flatnonzero(unusable[: len(tested)]):  # its missing LD can only be with untested variants
        unusable |= ~np.isfinite(selection.rows.rows(variant)[0])
    return selection.rows, ~unusable[len(tested) :]
