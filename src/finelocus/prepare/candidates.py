"""Which variants of the LD source each statistic might belong to: by position, by id, or by order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from finelocus.errors import InputError
from finelocus.io.ld import LDSource
from finelocus.io.ld.variants import span
from finelocus.io.region import Region
from finelocus.matching.alleles import comparable, compare
from finelocus.prepare.options import MatchBy

BUILD_SHIFT_BP = 5_000_000  # how far from its position a variant is sought by id
POOR_MATCH = 0.25  # of the shorter list; positions from two builds coincide far less often


@dataclass(frozen=True, eq=False)
class Candidates:
    #: A row per possible pair: ``statistic`` (a row of the statistics), ``row`` (of the source), ``same_id``,
    #: ``same_position`` and the columns of ``alleles.compare``. Pairs whose alleles differ are included.
    pairs: pl.DataFrame
    variants: pl.DataFrame  # the part of the source's table that was searched
    route: str  # how they were paired, in words
    position_column: str | None = None  # set if another column of positions fitted better
    warnings: list[str] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return self.pairs.filter(pl.col("sign").is_not_null())["statistic"].n_unique()

    def is_poor(self, statistics: int) -> bool:
        return self.matched <= POOR_MATCH * min(statistics, len(self.variants))


def find_candidates(
    table: pl.DataFrame,
    name: str,
    source: LDSource,
    match_by: MatchBy | None,
    other_positions: Mapping[str, pl.Series],
    region: Region | None,
) -> Candidates:
    """Pair the rows of a table of statistics, whose ids are null unless the user gave them, with the source's."""
    effect, other = comparable(table["effect_allele"], table["other_allele"])
    mine = table.select("variant_id", "chromosome", "position", effect=effect, other=other).with_row_index("statistic")
    if match_by == "order" or (match_by is None and not (source.labelled and _has(mine, "variant_id", "position"))):
        return _by_order(mine, name, source, region)
    if match_by is None and not _has(mine, "position"):
        match_by = "id"
    found = _by_id(mine, source, region) if match_by == "id" else _by_position(mine, source, region)
    if match_by != "id" and found.is_poor(len(mine)):
        for column, positions in other_positions.items():
            trial = _by_position(mine.with_columns(position=positions), source, region)
            if trial.matched > found.matched:
                found = Candidates(trial.pairs, trial.variants, f"position ({column})", column)
    if match_by != "id" and _has(mine, "variant_id") and found.pairs["same_id"].sum() < len(mine):
        if found.position_column:
            mine = mine.with_columns(position=other_positions[found.position_column])
        namesakes = _joined(mine, found.variants, "variant_id", "their_id")
        if found.is_poor(len(mine)) or 2 * len(_moved(namesakes)) > found.matched:
            found = _rescued_by_id(found, _by_id(mine, source, region), name, source, match_by)
        elif match_by is None:
            found = _with_namesakes(found, namesakes)
    if found.matched == 0:
        raise _no_overlap(found, mine, name, source)
    return found


def _has(table: pl.DataFrame, *columns: str) -> bool:
    return any(table[column].null_count() < len(table) for column in columns)


def _theirs(variants: pl.DataFrame) -> pl.DataFrame:
    counted, uncounted = comparable(variants["counted_allele"], variants["other_allele"])
    names = {"their_id": "variant_id", "their_chromosome": "chromosome", "their_position": "position"}
    return variants.select("row", **names, counted=counted, uncounted=uncounted)


def _compared(pairs: pl.DataFrame) -> pl.DataFrame:
    same_chromosome = (pl.col("chromosome") == pl.col("their_chromosome")).fill_null(True)
    pairs = pairs.filter(same_chromosome).with_columns(
        same_id=(pl.col("variant_id") == pl.col("their_id")).fill_null(False),
        same_position=pl.col("position") == pl.col("their_position"),
    )
    return compare(pairs)


def _joined(mine: pl.DataFrame, variants: pl.DataFrame, column: str, their_column: str) -> pl.DataFrame:
    if _has(mine, column) and mine[column].equals(variants[column]):  # one list, so even repeated ids are no puzzle
        alleles_differ = _has(mine, "other") and _has(variants, "other_allele")
        if not alleles_differ:
            return _compared(mine.hstack(_theirs(variants)))
    theirs = _theirs(variants.filter(pl.col(column).is_in(mine[column].drop_nulls().implode())))
    return _compared(mine.join(theirs, left_on=column, right_on=their_column, coalesce=False))


def _by_order(mine: pl.DataFrame, name: str, source: LDSource, region: Region | None) -> Candidates:
    variants = source.variants(region)
    if len(variants) != len(mine):
        remedy = "Add ids or positions to the statistics" if source.labelled else "List its variants with --ld-variants"
        raise InputError(
            f"{name} has {len(mine):,} variants and {source.name} has {len(variants):,}, so they cannot be matched by "
            f"order. {remedy}, or give both for the same variants."
        )
    return Candidates(_compared(mine.hstack(_theirs(variants))), variants, "order")


def _by_position(mine: pl.DataFrame, source: LDSource, region: Region | None) -> Candidates:
    variants = source.variants(span(mine) or region)
    return Candidates(_joined(mine, variants, "position", "their_position"), variants, "position")


def _by_id(mine: pl.DataFrame, source: LDSource, region: Region | None) -> Candidates:
    near = span(mine)
    wider = near and Region(near.chromosome, max(near.start - BUILD_SHIFT_BP, 0), near.end + BUILD_SHIFT_BP)
    variants = source.variants(wider or region)
    return Candidates(_joined(mine, variants, "variant_id", "their_id"), variants, "id")


def _moved(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.filter(pl.col("sign").is_not_null() & ~pl.col("same_position"))


def _with_namesakes(found: Candidates, namesakes: pl.DataFrame) -> Candidates:
    """Add pairs by id for the statistics that their position did not place."""
    placed = found.pairs.filter(pl.col("sign").is_not_null())
    extra = namesakes.join(placed, on="statistic", how="anti").filter(~pl.col("same_position").fill_null(False))
    return replace(found, pairs=pl.concat([found.pairs, extra]))


def _rescued_by_id(
    by_position: Candidates, by_id: Candidates, name: str, source: LDSource, match_by: MatchBy | None
) -> Candidates:
    moved = _moved(by_id.pairs)
    if 2 * len(moved) <= max(by_id.matched, by_position.matched):
        return by_id if by_id.matched > by_position.matched and match_by is None else by_position
    example = moved.row(0, named=True)
    cause = (
        f"The ids of {name} and {source.name} match but their positions do not, so they are on different genome "
        f"builds: {example['variant_id']} is at {example['position']:,} and at {example['their_position']:,}."
    )
    if match_by:
        raise InputError(f"{cause} Use --match-by id, or lift one file over.")
    return Candidates(by_id.pairs, by_id.variants, "id", None, [f"{cause} Variants were matched by id and alleles."])


def _no_overlap(found: Candidates, mine: pl.DataFrame, name: str, source: LDSource) -> InputError:
    if len(found.pairs):
        pair = found.pairs.row(0, named=True)
        return InputError(
            f"{name} and {source.name} share {len(found.pairs):,} sites, but no alleles: one has {pair['effect']}/"
            f"{pair['other']} where the other has {pair['counted']}/{pair['uncounted']}. Check the allele columns "
            "and the genome builds."
        )
    theirs = found.variants if len(found.variants) else None
    holds = f"holds {_described(theirs)}" if theirs is not None else f"has none there (it spans {source.span()})"
    return InputError(
        f"{name} and {source.name} have no variant in common: the first holds {_described(mine)}, and the second "
        f"{holds.replace(' (it spans None)', '')}. Check the region and the genome builds. If both list the same "
        "variants in the same order, use --match-by order."
    )


def _described(table: pl.DataFrame) -> str:
    ids, region = table["variant_id"].drop_nulls(), span(table)
    return (
        f"{len(table):,} variants" + (f" in {region}" if region else "") + (f", such as {ids[0]}" if len(ids) else "")
    )
