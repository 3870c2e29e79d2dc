"""Which variants of the LD source each statistic might belong to: by position, by id, or by order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.ld import LDSource
from finelocus.io.ld.variants import span, without_alleles
from finelocus.io.region import Region
from finelocus.matching.match import identities, pair_up
from finelocus.prepare.options import MatchBy

BUILD_SHIFT_BP = 5_000_000  # how far from its position a variant is sought by id, or by an offset
POOR_MATCH = 0.25  # of the shorter list; positions from two builds coincide far less often
NO_MATCH = 0.05  # of the shorter list; so few variants cannot stand for a locus
FEW = 20  # variants; with no more than these, a share says little
_VOTERS = 200  # statistics that vote for an offset


@dataclass(frozen=True, eq=False)
class Pairing:
    #: From ``pair_up``: ``first`` is a row of the statistics, and ``second`` is the source's own ``row``. Pairs whose
    #: alleles differ are included.
    pairs: pl.DataFrame
    variants: pl.DataFrame  # the part of the source's table that was searched
    route: str  # how they were paired, in words
    positions: pl.Series | None = None  # set if these fit better than the statistics' own
    warnings: list[str] = field(default_factory=list)

    @property
    def matched(self) -> int:
        return self.pairs.filter(pl.col("sign").is_not_null())["first"].n_unique()

    def is_poor(self, statistics: int) -> bool:
        """If builds differ, the two lists may barely overlap, so a short stretch of the source counts for more."""
        return self.matched <= POOR_MATCH * min(statistics, max(len(self.variants), FEW))


def find_pairing(
    table: pl.DataFrame,
    name: str,
    source: LDSource,
    match_by: MatchBy | None,
    other_positions: Mapping[str, pl.Series],
    region: Region | None,
) -> Pairing:
    """Pair the rows of a table of statistics, whose ids are null unless the user gave them, with the source's."""
    mine = identities(table)
    if match_by == "order" or (match_by is None and not (source.labelled and _has(mine, "variant_id", "position"))):
        return _by_order(mine, name, source, region)
    if match_by is None and not _has(mine, "position"):
        match_by = "id"
    found = _by_id(mine, source, region) if match_by == "id" else _by_position(mine, source, region)
    if match_by != "id" and found.is_poor(len(mine)):
        for column, positions in other_positions.items():
            trial = _by_position(mine.with_columns(position=positions), source, region)
            if trial.matched > found.matched:
                found = replace(trial, route=f"position ({column})", positions=positions)
    if found.positions is not None:
        mine = mine.with_columns(position=found.positions)
    if match_by != "id" and found.is_poor(len(mine)):
        found = _one_base_off(found, mine, name, source) or found
        mine = mine if found.positions is None else mine.with_columns(position=found.positions)
    if match_by != "id" and _has(mine, "variant_id") and found.pairs["same_id"].sum() < len(mine):
        namesakes = _paired(mine, found.variants, "id").pairs
        shifted = bool(found.warnings)
        if found.is_poor(len(mine)) or (2 * len(_moved(namesakes)) > found.matched and not shifted):
            found = _rescued_by_id(found, _by_id(mine, source, region), name, source, match_by)
        elif match_by is None and not shifted:
            found = _with_namesakes(found, namesakes)
    if found.is_poor(len(mine)):
        _refuse_chance_matches(found, mine, name, source)
    return found


def _has(table: pl.DataFrame, *columns: str) -> bool:
    return any(table[column].null_count() < len(table) for column in columns)


def _paired(mine: pl.DataFrame, variants: pl.DataFrame, by: Literal["position", "id", "order"]) -> Pairing:
    pairs = pair_up(mine, identities(variants.rename({"counted_allele": "effect_allele"})), by)
    return Pairing(pairs.with_columns(second=variants["row"].gather(pairs["second"])), variants, by)


def _by_order(mine: pl.DataFrame, name: str, source: LDSource, region: Region | None) -> Pairing:
    variants = source.variants(region)
    if len(variants) != len(mine):
        remedy = "Add ids or positions to the statistics" if source.labelled else "List its variants with --ld-variants"
        raise InputError(
            f"{name} has {len(mine):,} variants and {source.name} has {len(variants):,}, so they cannot be matched by "
            f"order. {remedy}, or give both for the same variants."
        )
    return _paired(mine, variants, "order")


def _by_position(mine: pl.DataFrame, source: LDSource, region: Region | None) -> Pairing:
    return _paired(mine, source.variants(span(mine) or region), "position")


def _by_id(mine: pl.DataFrame, source: LDSource, region: Region | None) -> Pairing:
    variants = source.variants(_around(mine, BUILD_SHIFT_BP) or region)
    found = _paired(mine, variants, "id")
    if found.is_poor(len(mine)):
        bare = _paired(mine, variants.with_columns(without_alleles(variants["variant_id"])), "id")
        return bare if bare.matched > found.matched else found
    return found


def _around(mine: pl.DataFrame, margin: int) -> Region | None:
    near = span(mine)
    return near and Region(near.chromosome, max(near.start - margin, 0), near.end + margin)


def _one_base_off(found: Pairing, mine: pl.DataFrame, name: str, source: LDSource) -> Pairing | None:
    """The pairs after a shift of one base, if that makes the lists fit. The 0-based one is the lower."""
    variants = source.variants(_around(mine, 1))
    for step, zero_based in ((1, name), (-1, source.name)):
        moved = mine.with_columns(pl.col("position") + step)
        trial = _paired(moved, variants, "position")
        if trial.matched > max(3 * found.matched, 2) and not trial.is_poor(len(mine)):
            warning = Doubt(
                f"The positions in {zero_based} are 0-based: {trial.matched:,} variants match the LD after an offset "
                f"of one base, and {found.matched:,} without. The results give positions counted from 1.",
                "build",
            )
            positions = moved["position"] if step > 0 else found.positions
            return replace(trial, positions=positions, warnings=[warning])
    return None


def _moved(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.filter(pl.col("sign").is_not_null() & ~pl.col("same_position"))


def _with_namesakes(found: Pairing, namesakes: pl.DataFrame) -> Pairing:
    """Add pairs by id for the statistics that their position did not place."""
    placed = found.pairs.filter(pl.col("sign").is_not_null())
    extra = namesakes.join(placed, on="first", how="anti").filter(~pl.col("same_position").fill_null(False))
    return replace(found, pairs=pl.concat([found.pairs, extra]))


def _rescued_by_id(
    by_position: Pairing, by_id: Pairing, name: str, source: LDSource, match_by: MatchBy | None
) -> Pairing:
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
    return replace(by_id, warnings=[Doubt(f"{cause} Variants were matched by id and alleles.", "build")])


def _refuse_chance_matches(found: Pairing, mine: pl.DataFrame, name: str, source: LDSource) -> None:
    """Few variants match. Go on only if the two lists are plainly of one build, and just hold different variants."""
    shared = f"{name} and {source.name} have " + (
        f"only {found.matched:,} of {len(mine):,} variants in common" if found.matched else "no variant in common"
    )
    if found.route != "id" and (offset := _offset(mine, source, found.matched)):
        raise InputError(
            f"{shared}, but many more after an offset of {offset:+,} bases to the statistics' positions, so they are "
            "on different genome builds. Lift one over to the other's build, or give both the same variant ids."
        )
    sites = found.pairs["first"].n_unique()
    if found.matched == 0 and 2 * sites > min(len(mine), len(found.variants)):
        pair = found.pairs.row(0, named=True)
        raise InputError(
            f"{name} and {source.name} share {sites:,} sites, but no alleles: one has {pair['effect']}/"
            f"{pair['other']} where the other has {pair['their_effect']}/{pair['their_other']}. Check the allele "
            "columns and the genome builds."
        )
    stretch = span(mine) if found.route != "id" and not found.pairs["same_id"].any() else None
    by_chance = len(mine) * len(found.variants) / (stretch.end - stretch.start + 1) if stretch else 0
    if found.matched <= max(NO_MATCH * min(len(mine), len(found.variants)), by_chance + 3 * np.sqrt(by_chance)):
        theirs = found.variants if len(found.variants) else None
        holds = f"holds {_described(theirs)}" if theirs is not None else f"has none there (it spans {source.span()})"
        raise InputError(
            f"{shared}: the first holds {_described(mine)}, and the second {holds.replace(' (it spans None)', '')}. "
            "Check the region and the genome builds. If both list the same variants in the same order, use "
            "--match-by order."
        )


def _offset(mine: pl.DataFrame, source: LDSource, matched: int) -> int | None:
    """The distance at which far more statistics have a variant of the source than at any ordinary one.

    Within a locus, two builds differ by one offset or a few.
    """
    if (around := _around(mine, BUILD_SHIFT_BP)) is None:
        return None
    own = mine["position"].drop_nulls().unique().sort().to_numpy()
    voters = own[:: 1 + len(own) // _VOTERS]
    theirs = source.variants(around)["position"].drop_nulls().unique().sort().to_numpy()
    votes = np.zeros(2 * BUILD_SHIFT_BP + 1, np.uint8)
    for position in voters:
        first, last = np.searchsorted(theirs, [position - BUILD_SHIFT_BP, position + BUILD_SHIFT_BP])
        votes[theirs[first:last] - position + BUILD_SHIFT_BP] += 1
    runner_up, best = np.argpartition(votes, -2)[-2:]
    is_clear = votes[best] >= max(8, 1.5 * votes[runner_up], 3 * matched * len(voters) / len(own))
    return int(best) - BUILD_SHIFT_BP if is_clear else None


def _described(table: pl.DataFrame) -> str:
    ids, region = table["variant_id"].drop_nulls(), span(table)
    return (
        f"{len(table):,} variants" + (f" in {region}" if region else "") + (f", such as {ids[0]}" if len(ids) else "")
    )
