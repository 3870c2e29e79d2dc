"""The table in which every LD source lists its variants."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region, normalised_chromosome
from finelocus.io.sumstats.variants import parse_ids
from finelocus.io.text import as_numbers, open_table

#: ``row`` is the source's own handle for a variant. It rises in file order.
SCHEMA = {
    "row": pl.Int64,
    "variant_id": pl.String,
    "chromosome": pl.String,
    "position": pl.Int64,
    "counted_allele": pl.String,
    "other_allele": pl.String,
}
#: Header names, in lower case and in order of preference.
COLUMN_NAMES = {
    "variant_id": ("variant_id", "rsid", "snp", "id", "snpid", "snp_id", "rs_id", "variant", "markername", "snps"),
    "chromosome": ("chromosome", "chrom", "chr"),
    "position": ("position", "pos", "bp", "base_pair_location", "physpos"),
    "counted_allele": ("counted_allele", "counted", "effect_allele", "ea", "a1", "allele1", "alt"),
    "other_allele": ("other_allele", "nea", "oa", "a2", "allele2", "a0", "allele0", "ref", "alt"),
}
BIM_COLUMNS = ("chromosome", "variant_id", "genetic_position", "position", "counted_allele", "other_allele")


def variant_table(columns: pl.DataFrame) -> pl.DataFrame:
    """Give some of the columns of ``SCHEMA`` their types and spellings, and add the rest."""
    if "row" not in columns.columns:
        columns = columns.with_row_index("row")
    table = columns.select(
        (pl.col(name) if name in columns.columns else pl.lit(None).alias(name)).cast(kind, strict=False)
        for name, kind in (SCHEMA | {"position": pl.Float64}).items()
    )
    names = table["chromosome"].drop_nulls().unique()
    standard = pl.select(normalised_chromosome(pl.lit(names))).to_series()
    return table.with_columns(
        pl.col("variant_id").replace(".", None),
        pl.col("chromosome").replace(names, standard),
        pl.col("position").cast(pl.Int64, strict=False),
    )


def from_ids(ids: Sequence[str] | pl.Series) -> pl.DataFrame:
    """Variants known by name alone. Names such as 19:45411941:T:C give the position and alleles too."""
    table = pl.Series("variant_id", ids, pl.String).to_frame()
    parts = table.select(**parse_ids(pl.col("variant_id"))).rename(
        {"first": "other_allele", "second": "counted_allele"}
    )
    return variant_table(table if parts["position"].has_nulls() else table.hstack(parts))


def named_columns(names: Sequence[str]) -> dict[str, str]:
    """Which of a header's names holds each column of the variant table."""
    spelled = {name.lstrip("#").lower(): name for name in reversed(names)}
    found: dict[str, str] = {}
    for column, choices in COLUMN_NAMES.items():
        if name := next((spelled[c] for c in choices if c in spelled and spelled[c] not in found.values()), None):
            found[column] = name
    return found


def read_variant_list(path: Path) -> pl.DataFrame:
    """A .bim, a .pvar, any table with known column names, or ids alone."""
    if path.suffix == ".parquet":
        frame = pl.read_parquet(path)
        return _completed(frame.select(**_require_names(path, frame.columns)))
    table = open_table(path)
    if table.has_header and named_columns(table.names):
        sources = _require_names(path, table.names)
    else:
        table = open_table(path, header=False)
        sources = _unnamed_columns(path, table.names)
    blocks = []
    for block in table.blocks():
        rows = block.read(sources.values()).select(**sources)
        if "position" in sources:
            rows = rows.with_columns(as_numbers(rows["position"], path))
        blocks.append(variant_table(rows))
    if not blocks:
        raise InputError(f"{path} lists no variants. Check the step that wrote it.")
    return _completed(pl.concat(blocks).drop("row"))


def _require_names(path: Path, names: Sequence[str]) -> dict[str, str]:
    found = named_columns(names)
    if "variant_id" not in found and "position" not in found:
        raise InputError(f"{path} has no column of ids or positions among {list(names)[:8]}. Name one variant_id.")
    return found


def _unnamed_columns(path: Path, names: Sequence[str]) -> dict[str, str]:
    if len(names) == len(BIM_COLUMNS):
        return {column: name for column, name in zip(BIM_COLUMNS, names, strict=True) if column in SCHEMA}
    if len(names) > 2 or path.suffix == ".bim":
        raise InputError(f"{path} has {len(names)} columns and no header. Give a .bim file, or one id per line.")
    return {"variant_id": names[0]}


def _completed(columns: pl.DataFrame) -> pl.DataFrame:
    table = variant_table(columns)
    only_ids = table["position"].is_null().all() and table["counted_allele"].is_null().all()
    return from_ids(table["variant_id"]) if only_ids else table


def within(table: pl.DataFrame, region: Region | None) -> pl.DataFrame:
    """The rows that lie in the region, or all of them if the table has no positions."""
    if region is None or table["position"].null_count() == len(table):
        return table
    near = table.filter(pl.col("position").is_between(region.start, region.end))
    return near.filter((pl.col("chromosome") == region.chromosome).fill_null(True))


def span(table: pl.DataFrame) -> Region | None:
    """The stretch that holds every placed variant, or None if there are none or they lie on several chromosomes."""
    placed = table.select("chromosome", "position").drop_nulls()
    if placed["chromosome"].n_unique() != 1:
        return None
    positions = placed["position"].to_numpy()
    return Region(placed["chromosome"][0], max(int(positions.min()), 0), max(int(positions.max()), 0))
