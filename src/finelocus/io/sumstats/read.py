"""Read summary statistics into the standard table, whole or in chunks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from logging import getLogger
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.io.sumstats.bounds import describe_loss, strongest_without_z
from finelocus.io.sumstats.columns import Columns, choose_columns, look_up, remedy, text_of
from finelocus.io.sumstats.flags import additive_test, failure
from finelocus.io.sumstats.samples import frequencies, is_binary, sample_size
from finelocus.io.sumstats.sources import open_source
from finelocus.io.sumstats.statistics import Statistics
from finelocus.io.sumstats.variants import alternative_name, flipped, variant_columns, without_placeholders

log = getLogger(__name__)

SCHEMA = pl.Schema(
    {"variant_id": pl.String, "chromosome": pl.String, "position": pl.Int64}
    | dict.fromkeys(("effect_allele", "other_allele"), pl.String)
    | dict.fromkeys(("z", "beta", "se", "neg_log10_p", "n", "frequency", "maf", "info"), pl.Float64)
    | dict.fromkeys(("trait", "status"), pl.String)
)
# Columns that only some files give, for building a locus.
#   effect_is_alt          null where the file's REF is provisional
#   effect_is_listed_alt   beside such a REF: whether the effect allele is the file's ALT, for all that
#   flip                   the row was restated for its other allele, as FINEMAP's column asks
#   studies                the number of studies in a meta-analysis that gives no sample size
HINTS = ("effect_is_alt", "effect_is_listed_alt", "flip", "studies")


@dataclass(frozen=True, eq=False)
class Sumstats:
    """Summary statistics in file order, and how they were read."""

    table: pl.DataFrame  # the columns of SCHEMA, then any of HINTS, alternative positions and extra columns
    name: str
    format: str
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    build: str | None  # of the column `position`
    alternative_positions: tuple[str, ...]
    effect_allele_known: bool  # False where the alleles are only labels, or absent
    ids_given: bool  # False where every id was made up
    effect_allele_stated: bool = True  # False where only a convention, such as A1, says which it is
    allele_columns: tuple[str, ...] = ()  # the file's names for the effect allele's column and the other's
    binary: bool = False  # the effects are those of a logistic or survival model, or the file counts cases


def read_sumstats(
    source: Any,
    *,
    region: Region | str | None = None,
    columns: Mapping[str, str | None] | None = None,
    trait: str | None = None,
    extra_columns: Sequence[str] = (),
) -> pl.DataFrame:
    """Read summary statistics from a path, or a pandas or polars frame, as one standard table.

    `columns` maps our names to the file's, as in `{"beta": "B"}`. `trait` picks a molecular trait, a GWAS-VCF sample
    or a population. `extra_columns` are carried through. A row that cannot be used stays, with the reason in `status`.
    """
    sumstats = load_sumstats(source, region=region, columns=columns, trait=trait, extra_columns=extra_columns)
    for note in sumstats.notes:
        log.info(note)
    for warning in sumstats.warnings:
        log.warning(warning)
    if len(lost := strongest_without_z(sumstats.table)):
        log.warning(describe_loss(lost, sumstats.name))
    return sumstats.table.drop(set(HINTS) - set(extra_columns), strict=False)


def load_sumstats(source: Any, **options: Any) -> Sumstats:
    """Join the chunks of `iter_sumstats`, which takes the same options."""
    constants: dict[tuple[str, Any], pl.Series] = {}
    chunks = [replace(chunk, table=_sharing(chunk.table, constants)) for chunk in iter_sumstats(source, **options)]
    return replace(
        chunks[0],
        table=pl.concat((chunk.table for chunk in chunks), rechunk=False),
        ids_given=any(chunk.ids_given for chunk in chunks),
    )


def _sharing(table: pl.DataFrame, constants: dict[tuple[str, Any], pl.Series]) -> pl.DataFrame:
    """Let chunks share one copy of each constant column, which saves a third of the memory of a whole study."""
    if len(table) < 10_000:
        return table
    shared = []
    for values in table.iter_columns():
        if values.eq_missing(values.head(1)).all():
            label = (values.name, values[0])
            if len(constants.get(label, ())) < len(values):
                constants[label] = values
            shared.append(constants[label].head(len(values)))
    return table.with_columns(shared)


def iter_sumstats(
    source: Any,
    *,
    region: Region | str | None = None,
    columns: Mapping[str, str | None] | None = None,
    trait: str | None = None,
    extra_columns: Sequence[str] = (),
    keep_ids: Collection[str] | pl.Series | None = None,
) -> Iterator[Sumstats]:
    """Yield summary statistics in chunks of bounded size, none empty. Options are those of `read_sumstats`.

    `keep_ids` selects rows by id. Given with a region, it applies only if the file has no positions.
    """
    opened = open_source(source, trait)
    if opened.head.is_empty():
        raise InputError(f"{opened.name} has no rows of data. Check the step that wrote it.")
    chosen = choose_columns(opened, columns or {}, trait)
    statistics = Statistics(chosen)
    variants = variant_columns(chosen)
    fields = {
        **variants,
        **frequencies(chosen, variants),
        "n": sample_size(chosen),
        "info": chosen.number("info"),
        "trait": chosen.text("trait") if chosen.has("trait") else pl.lit(chosen.analysis, pl.String),
        "status": failure(chosen),
    }
    if chosen.has("flip"):
        fields["flip"] = chosen.number("flip").eq_missing(1)
        chosen.notes.append(f"Where {chosen.name('flip')} is 1, the effect was reversed and the alleles swapped.")
    if chosen.has("studies"):
        fields["studies"] = chosen.number("studies")
    fields = {name: pl.lit(None, dtype) for name, dtype in SCHEMA.items()} | fields | _extras(chosen, extra_columns)
    selection = _selection(chosen, variants, None if region is None else Region.parse(region), trait, keep_ids)
    filters = [*chain(*selection.values()), *additive_test(chosen)]
    used = [name for expression in (*fields.values(), *filters) for name in expression.meta.root_names()]

    count, binary = 0, is_binary(chosen)
    for rows in opened.chunks(list(dict.fromkeys([*used, *statistics.names])), filters):
        if not rows.is_empty():
            table = rows.with_columns(**fields).select(pl.selectors.by_name(fields))
            yield _chunk(chosen, table.with_columns(**statistics.compute(rows)), count, binary)
            count += len(rows)
    if not count:
        raise InputError(
            f"{opened.name} has no variants {' and '.join(selection)}. Check that against the file and its genome "
            f"build. Its first row is: {_first_row(chosen, fields)}."
        )


def _chunk(chosen: Columns, table: pl.DataFrame, rows_before: int, binary: bool) -> Sumstats:
    location = pl.concat_str(
        "chromosome", "position", "other_allele", "effect_allele", separator=":", ignore_nulls=True
    )
    number = pl.format("v{}", pl.int_range(pl.len()) + rows_before + 1)
    fault = pl.coalesce("status", "fault")
    table = without_placeholders(table)
    ids_given = table["variant_id"].count() > 0
    if table["variant_id"].has_nulls():
        table = table.with_columns(
            pl.coalesce("variant_id", pl.when(pl.col("position").is_not_null()).then(location), number)
        )
    table = flipped(table) if chosen.has("flip") else table
    return Sumstats(
        table=table.with_columns(status=("dropped: " + fault).fill_null("ok")).drop("fault"),
        name=chosen.source.name,
        format=chosen.format.name,
        notes=tuple(chosen.notes),
        warnings=tuple(chosen.warnings),
        build=chosen.build,
        alternative_positions=tuple(map(alternative_name, chosen.alternative_positions)),
        effect_allele_known=chosen.effect_allele_known,
        ids_given=ids_given,
        effect_allele_stated=chosen.effect_allele_known and chosen.effect_allele_stated,
        allele_columns=tuple(chosen.name(role) for role in ("effect_allele", "other_allele") if chosen.has(role)),
        binary=binary,
    )


def _extras(chosen: Columns, names: Sequence[str]) -> dict[str, pl.Expr]:
    """Carry columns through under the names asked for, as numbers if the file's first rows hold numbers."""
    extras = {}
    for name in names:
        if name not in SCHEMA:
            found = look_up(chosen.source, name)
            is_text = chosen.sample(found).cast(pl.Float64, strict=False).has_nulls()
            extras[name] = text_of(found) if is_text else chosen.number_in(found)
    return extras


def _selection(
    chosen: Columns,
    variants: dict[str, pl.Expr],
    region: Region | None,
    trait: str | None,
    keep_ids: Collection[str] | pl.Series | None,
) -> dict[str, list[pl.Expr]]:
    """Return the filters that were asked for, by their description."""
    filters = {}
    if region is not None and "position" in variants:
        positions = [variants[name] for name in ("position", *map(alternative_name, chosen.alternative_positions))]
        inside = pl.any_horizontal(position.is_between(region.start, region.end) for position in positions)
        filters[f"in {region}"] = (
            [variants["chromosome"] == region.chromosome, inside] if "chromosome" in variants else [inside]
        )
        if chosen.has("chromosome") and chosen.has("position") and not chosen.alternative_positions:
            chosen.source.seek(region, chosen.name("chromosome"), chosen.name("position"))
    elif keep_ids is not None and "variant_id" in variants:
        wanted = pl.Series(list(keep_ids), dtype=pl.String)
        filters["with the ids of the LD source"] = [variants["variant_id"].is_in(wanted.implode())]
    elif region is not None and keep_ids is None:
        raise chosen.lacks(f"position, to find {region} by,", "position")
    if trait is not None and chosen.has("trait"):
        filters[f"of the trait {trait}"] = [chosen.text("trait") == trait]
    elif trait is not None and chosen.analysis is None:
        raise InputError(f"{chosen.source.name} has no column of traits in which to find {trait}. {remedy('trait')}")
    return filters


def _first_row(chosen: Columns, fields: dict[str, pl.Expr]) -> str:
    names = ("variant_id", "chromosome", "position", "trait")
    row = chosen.source.head.head(1).select(**{name: fields[name] for name in names}).row(0, named=True)
    return ", ".join(f"{name} {value}" for name, value in row.items() if value is not None)
