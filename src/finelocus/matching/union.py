"""Line up the variants of several loci."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.locus import Locus
from finelocus.matching.match import builds_differ, identities, match_variants


@dataclass(frozen=True, eq=False)
class Alignment:
    """The union of the variants: the first locus's in order, then those that each later locus adds."""

    rows: Integers  # study, variant: its row of that locus, or -1
    sign: Floats  # -1 where that locus, or its row of untested, has the other effect allele
    untested: Integers  # where a locus lacks the variant but its LD has it: its row of locus.untested, or -1


def align(loci: Sequence[Locus], names: Sequence[str]) -> Alignment:
    """Match by position and alleles, or else by id, or else by order."""
    if any(locus.variants is None for locus in loci):
        return _by_order(loci)
    tables = [_variants(locus) for locus in loci]

    def all_have(*columns: str) -> bool:
        return all(2 * table[column].count() >= len(table) for table in tables for column in columns)

    if all_have("variant_id", "position"):
        _check_builds(tables, names)
    by_position = all_have("position") and (all_have("effect_allele", "other_allele") or not all_have("variant_id"))
    if not (by_position or all_have("variant_id")):
        return _by_order(loci)
    by: Literal["position", "id"] = "position" if by_position else "id"

    union, placed = tables[0], [(np.arange(len(tables[0])), np.ones(len(tables[0])))]
    for table in tables[1:]:
        found = match_variants(table, union, by=by)
        place, sign = np.full(len(table), -1), np.ones(len(table))
        place[found["first"]], sign[found["first"]] = found["second"], found["sign"]
        new = place < 0
        place[new] = len(union) + np.arange(new.sum())
        union = pl.concat([union, _on_union_strand(table, union, found).filter(new)])
        placed.append((place, sign))

    shape = len(loci), len(union)
    alignment = Alignment(np.full(shape, -1), np.ones(shape), np.full(shape, -1))
    for study, (place, sign) in enumerate(placed):
        alignment.rows[study, place], alignment.sign[study, place] = np.arange(len(place)), sign
        _add_untested(alignment, study, loci[study], tables[study], union, by)
    return alignment


def _variants(locus: Locus) -> pl.DataFrame:
    """What the matcher reads. A strand that is not known is the locus's commoner one."""
    table = pl.DataFrame(locus.variants).with_columns(used=locus.used)
    extras = {"frequency": pl.Float64, "strand_flipped": pl.Boolean}
    table = table.with_columns(pl.lit(None).alias(name) for name in extras if name not in table.columns)
    table = identities(table).hstack(table.select("used", *(pl.col(n).cast(kind) for n, kind in extras.items())))
    flipped = pl.col("strand_flipped")
    return table.with_columns(flipped.fill_null(2 * flipped.sum() > flipped.count()))


def _on_union_strand(table: pl.DataFrame, union: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """Two panels may themselves be on different strands. Then restate ``strand_flipped`` against the union's."""
    expected = table["strand_flipped"].gather(found["first"]) ^ union["strand_flipped"].gather(found["second"])
    opposed = 2 * (expected ^ found["flipped"]).sum() > len(found)
    return table.with_columns(pl.col("strand_flipped") ^ opposed)


def _add_untested(
    alignment: Alignment,
    study: int,
    locus: Locus,
    own: pl.DataFrame,
    union: pl.DataFrame,
    by: Literal["position", "id"],
) -> None:
    """The study's own variants are matched too: they show its strand, and keep their places from look-alikes."""
    if locus.untested is None or locus.untested.is_empty():
        return
    extra = identities(locus.untested).with_columns(
        used=False, frequency=locus.untested["panel_frequency"].cast(pl.Float64), strand_flipped=False
    )
    found = match_variants(pl.concat([own, extra]), union, by=by).filter(pl.col("first") >= len(own))
    row, variant = found["first"].to_numpy() - len(own), found["second"].to_numpy()
    has_sign = extra["effect_allele"].is_not_null().to_numpy()[row]
    lacking = (alignment.rows[study, variant] < 0) & has_sign
    alignment.untested[study, variant[lacking]] = row[lacking]
    alignment.sign[study, variant[lacking]] = found["sign"].to_numpy()[lacking]


def _by_order(loci: Sequence[Locus]) -> Alignment:
    if len({len(locus) for locus in loci}) > 1:
        raise InputError(
            f"The loci have {', '.join(str(len(locus)) for locus in loci)} variants and no ids to match them by. "
            "Give each the same variants in one order, or a variants table."
        )
    shape = len(loci), len(loci[0])
    return Alignment(np.tile(np.arange(shape[1]), (len(loci), 1)), np.ones(shape), np.full(shape, -1))


def _check_builds(tables: list[pl.DataFrame], names: Sequence[str]) -> None:
    for table, name in zip(tables[1:], names[1:], strict=True):
        if builds_differ(tables[0], table):
            raise InputError(
                f"{names[0]} and {name} have the same variant ids at different positions, so they are probably on "
                "different genome builds. Lift one over to the other's build."
            )
