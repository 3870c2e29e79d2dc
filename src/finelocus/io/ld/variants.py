"""The table in which every LD source lists its variants."""

from collections.abc import Iterator, Sequence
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
#: rs1_A_G, as ieugwasr labels a matrix, or rs1_A and rs1_A(/G), as PLINK's --recode A heads its columns
_ALLELE = r"([ACGTNID]+|<[^>]+>|[-*])"
_LABEL = rf"^(.+?)(?:[_:]{_ALLELE}[_:/]{_ALLELE}|_{_ALLELE}(?:\(/{_ALLELE}\))?)$"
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
    """Variants known by name alone. Names such as 19:45411941:T:C give the position and alleles, and rs1_A_G these."""
    table = pl.Series("variant_id", ids, pl.String).to_frame()
    parts = table.select(**parse_ids(pl.col("variant_id"))).rename(
        {"first": "other_allele", "second": "counted_allele"}
    )
    if not parts["position"].has_nulls():
        return variant_table(table.hstack(parts))
    label = table["variant_id"].str.extract_groups(_LABEL).struct.unnest()
    if label["1"].has_nulls():
        return variant_table(table)
    return variant_table(
        table.hstack(label.select(counted_allele=pl.coalesce("2", "4"), other_allele=pl.coalesce("3", "5")))
    )


def without_alleles(ids: pl.Series) -> pl.Series:
    """rs1 for rs1_A_G."""
    return ids.str.replace(_LABEL, "${1}")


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
    return _completed(pl.concat(variant_blocks(path)))


def variant_blocks(path: Path) -> Iterator[pl.DataFrame]:
    """The variant table of a text file, some thousands of rows at a time."""
    table, count = open_table(path), 0
    if table.has_header and named_columns(table.names):
        sources = _require_names(path, table.names)
    else:
        table = open_table(path, header=False)
        sources = _unnamed_columns(path, table.names)
    flips = "flip" in table.names and {"counted_allele", "other_allele"} <= sources.keys()
    for block in table.blocks():
        rows = block.read(sources.values()).select(**sources).with_row_index("row", count)
        if flips:  # a FINEMAP matrix counts the other allele of these rows
            flip = pl.when(block.read(["flip"]).to_series() == "1")
            rows = rows.with_columns(
                counted_allele=flip.then("other_allele").otherwise("counted_allele"),
                other_allele=flip.then("counted_allele").otherwise("other_allele"),
            )
        if "position" in sources:
            rows = rows.with_columns(as_numbers(rows["position"], path))
        if len(rows):
            count += len(rows)
            yield variant_table(rows)
    if count == 0:
        raise InputError(f"{path} lists no variants. Check the step that wrote it.")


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
