"""Expressions for what identifies a variant: id, chromosome, position and alleles."""

import polars as pl

from finelocus.io.region import normalised_chromosome
from finelocus.io.sumstats.columns import Columns, column, text_of

# 1:123, chr1_123_A_G or chr1_123_A_G_b38
_LOCATION = r"(?i)^((?:chr)?(?:\d{1,2}|[XYM]|MT))[:_-](\d+)(?:[:_-]([ACGTN]+|<\w+>)[:_/-]([ACGTN]+|<\w+>)(?:_|$)|\b|_)"
_ALLELE_PAIR = r"^\W*([ACGTN]+)\W+([ACGTN]+)\W*$"  # A/G, or Hail's ["A","G"]


def parse_ids(ids: pl.Expr) -> dict[str, pl.Expr]:
    """Split ids such as chr1:123:A:G into "chromosome" (as written), "position", "first" and "second" allele."""
    chromosome, position, first, second = (ids.str.extract(_LOCATION, group) for group in (1, 2, 3, 4))
    return {
        "chromosome": chromosome,
        "position": position.cast(pl.Int64, strict=False),
        "first": first.str.to_uppercase(),
        "second": second.str.to_uppercase(),
    }


def variant_columns(columns: Columns) -> dict[str, pl.Expr]:
    """Return an expression for each of these that the file gives, and for "effect_is_alt" and further positions."""
    found = {}
    if ids := _id_columns(columns):
        first_of_list = (text_of(name).str.replace(r",rs.*", "") for name in ids)
        found["variant_id"] = pl.coalesce(first_of_list)
    if columns.has("chromosome"):
        found["chromosome"] = pl.coalesce(text_of(name) for name in columns.roles["chromosome"])
    if columns.has("position") and not columns.sample(columns.name("position")).str.contains(":").any():
        found["position"] = pl.coalesce(_position(columns, name) for name in columns.roles["position"])
        if columns.metadata.zero_based:
            found["position"] += 1
            columns.notes.append(f"Added 1 to each position, since {columns.metadata.origin} says they are 0-based.")
    if columns.has("effect_allele"):
        found["effect_allele"] = columns.text("effect_allele").str.to_uppercase()
    others = [text_of(name).str.to_uppercase() for name in columns.roles.get("other_allele", [])]

    alleles = []
    if origin := _located_by(columns, [*columns.roles.get("position", []), *ids]):
        parts = parse_ids(column(origin))
        alleles = [parts["first"], parts["second"]]
        found.setdefault("chromosome", parts["chromosome"])
        found.setdefault("position", parts["position"])
    if columns.has("alleles") and columns.sample(columns.name("alleles")).str.contains(_ALLELE_PAIR).any():
        origin = columns.name("alleles")
        alleles = [column(origin).str.extract(_ALLELE_PAIR, group) for group in (1, 2)]
    is_ordered = columns.has("variant") or columns.format.alleles_in_order
    if alleles:
        # Ids often list alleles alphabetically, so their order counts only where the format defines it.
        if "effect_allele" not in found and is_ordered:
            found["effect_allele"], others = alleles[1], alleles[:1]
            columns.notes.append(f"The effect allele is the last allele in {origin}.")
        elif "effect_allele" in found and not others:
            others = [pl.when(alleles[1 - i] == found["effect_allele"]).then(alleles[i]) for i in (0, 1)]

    if "effect_allele" not in found:
        columns.effect_allele_known = False
        columns.notes.append("The file names no effect allele, so its signs must already agree with those of the LD.")
    elif others:
        # deCODE writes "!", or the effect allele again, where that was tested against all other alleles.
        found["other_allele"] = pl.coalesce(
            pl.when(other.ne_missing(found["effect_allele"]) & ~other.str.starts_with("!")).then(other)
            for other in others
        )
    if "effect_allele" in found and (references := columns.find("ref")):
        found["effect_is_alt"] = found["effect_allele"] != text_of(references[0]).str.to_uppercase()
    elif alleles and is_ordered:
        found["effect_is_alt"] = found["effect_allele"] != alleles[0]
    if "effect_is_alt" in found and (marks := columns.find("provisionalref")):
        # PLINK 2 had no reference genome for these, so their REF is merely the second allele of a .bim file.
        is_guess = column(marks[0]).str.to_uppercase().eq_missing("Y")
        found["effect_is_listed_alt"] = found["effect_is_alt"]
        found["effect_is_alt"] = pl.when(~is_guess).then(found["effect_is_alt"])
    if "chromosome" in found:
        found["chromosome"] = found["chromosome"].map_batches(_normalised, pl.String, is_elementwise=True)
    return found | {alternative_name(name): _position(columns, name) for name in columns.alternative_positions}


def without_placeholders(table: pl.DataFrame) -> pl.DataFrame:
    """Forget an id that many variants share, such as "novel" or "rs0". An rsID may have two places, on X and Y."""
    ids = pl.col("variant_id")
    if table["variant_id"].n_unique() == len(table):
        return table
    repeats = table.select(ids, "position").filter(ids.is_duplicated() & ids.is_not_null())
    places = repeats.group_by(ids).agg(pl.col("position").drop_nulls().n_unique(), rows=pl.len())
    is_wordy = ~ids.str.contains("[1-9]") & (pl.col("position") != 1) & (pl.col("rows") > 1 + (pl.col("position") == 0))
    shared = places.filter((pl.col("position") > 2) | is_wordy)["variant_id"]
    return table.with_columns(pl.when(~ids.is_in(shared.implode())).then(ids)) if len(shared) else table


def flipped(table: pl.DataFrame) -> pl.DataFrame:
    """Restate for the other allele each row whose `flip` is true. Labels turn with the effect, so both stay true."""
    turned = {name: -pl.col(name) for name in ("z", "beta")} | {
        "effect_allele": pl.col("other_allele"),
        "other_allele": pl.col("effect_allele"),
        "frequency": 1 - pl.col("frequency"),
    }
    turned |= {name: ~pl.col(name) for name in table.columns if name.startswith("effect_is_")}
    return table.with_columns(pl.when("flip").then(new).otherwise(name).alias(name) for name, new in turned.items())


def alternative_name(name: str) -> str:
    """The name under which a further position column is kept."""
    return "position (2)" if name == "position" else name


def _id_columns(columns: Columns) -> list[str]:
    """Each row takes its id from the first of these that has one."""
    if ids := [*columns.roles.get("variant_id", []), *columns.roles.get("variant", [])]:
        return ids
    # R and pandas write row names in a first column that has no name.
    first = columns.source.names[0]
    is_row_names = first in ("column_1", "index", "Unnamed: 0") and "variant_id" not in columns.named
    return [first] if is_row_names and columns.sample(first).str.contains(r"^rs\d|:").any() else []


def _located_by(columns: Columns, candidates: list[str]) -> str | None:
    """Return a column of ids such as 1:123:A:G."""
    for name in columns.roles.get("variant") or candidates:
        sample = columns.sample(name)
        if sample.str.contains(_LOCATION).sum() > 0.9 * len(sample):
            return name
    return None


def _position(columns: Columns, name: str) -> pl.Expr:
    position = columns.number_in(name).cast(pl.Int64, strict=False)  # by way of floats: R writes 45000000 as 4.5e+07
    sample = columns.sample(name)
    if len(sample) and sample.to_frame().select(position).to_series().count() == 0:
        raise columns.refuse(f"the column {name} holds {sample[0]!r}, not positions", "position")
    return position


def _normalised(names: pl.Series) -> pl.Series:
    distinct = names.unique().drop_nulls()
    standard = pl.select(normalised_chromosome(pl.lit(distinct))).to_series()
    return names if standard.equals(distinct) else names.replace(distinct, standard)
