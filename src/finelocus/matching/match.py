"""The allele matcher: which row of one table of variants is which row of another, and with what sign.

Matching has three steps. ``pair_up`` lists every pair that shares a position or an id, and compares their alleles.
``preference`` ranks the pairs, and ``best_pairs`` gives each row one partner. ``match_variants`` runs all three; a
reader that has LD to consult calls them itself.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from finelocus.arrays import Floats
from finelocus.matching.alleles import comparable, compare
from finelocus.matching.frequencies import ONE_STRAND, strand_by_frequency

MAX_NAMESAKES = 20  # an id that more variants share is a placeholder, such as "." or "novel"
IDENTITY = pl.Schema(
    {"variant_id": pl.String, "chromosome": pl.String, "position": pl.Int64}
    | dict.fromkeys(("effect_allele", "other_allele"), pl.String)
)


def match_variants(
    first: pl.DataFrame, second: pl.DataFrame, *, by: Literal["position", "id"] = "position", one_to_one: bool = True
) -> pl.DataFrame:
    """Pair the rows of two tables that describe the same variant.

    The tables hold any of the columns of ``IDENTITY``; an allele or chromosome that is not given fits any, and the id
    stands in for a missing position. An A/T or C/G SNP takes the strand of the other SNPs, after each table's
    ``strand_flipped``, if it has that column. Where those are on both strands, the column ``frequency`` decides if it
    can. Among duplicates, a row whose ``used`` is false comes last. Without ``one_to_one``, several rows of ``first``
    may share a row of ``second``.

    Returns a row per pair, in the order of ``first``: ``first`` and ``second`` (row numbers), ``sign`` (-1 where the
    effect alleles differ), ``flipped`` (they are written on different strands) and ``palindromic``.
    """
    mine, theirs = identities(first), identities(second)
    pairs = pair_up(mine, theirs, by)
    if by == "position" and (mine["position"].has_nulls() or theirs["position"].has_nulls()):
        pairs = pl.concat([pairs, pair_up(mine, theirs, "id").filter(pl.col("same_position").is_null())])
    pairs = pairs.drop(cs.string()).filter(pl.col("sign").is_not_null())
    if any(pairs[side].n_unique() < len(pairs) for side in ("first", "second")):
        unused = [~_column(t, "used", pairs[side], True) for side, t in (("first", first), ("second", second))]
        cost = preference(usual_sign(pairs)) + pl.Series(8 * np.sum(unused, axis=0))
        pairs = pairs.sort(cost, "first", "second")
        if one_to_one:
            pairs = pl.concat(best for best, _ in best_pairs(pairs))
        pairs = pairs.filter(pl.col("first").is_first_distinct())
    pairs = pairs.sort("first")
    turned = pl.Series(_strands(pairs, first, second) < 0) & pairs["palindromic"]
    return pairs.select(
        pl.col("first", "second").cast(pl.Int64),
        sign=pl.when(turned).then(-pl.col("sign")).otherwise("sign").cast(pl.Float64),
        flipped=pl.col("flipped") | turned,
        palindromic="palindromic",
    )


def builds_differ(first: pl.DataFrame, second: pl.DataFrame) -> bool:
    """Whether most of the ids that two tables share are at different positions."""
    same_position = pair_up(identities(first), identities(second), "id")["same_position"]
    return 2 * same_position.sum() < same_position.count()


def identities(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of ``IDENTITY``, null where the table lacks them."""
    absent = {name: pl.lit(None) for name in IDENTITY if name not in table.columns}
    return table.with_columns(**absent).select(pl.col(name).cast(kind) for name, kind in IDENTITY.items())


def pair_up(first: pl.DataFrame, second: pl.DataFrame, by: Literal["position", "id", "order"]) -> pl.DataFrame:
    """Every pair of rows, of two tables from ``identities``, that could be one variant if their alleles agree.

    It has both rows' numbers and columns (those of ``second`` begin ``their_``), ``same_id``, ``same_position``, and
    the columns that ``alleles.compare`` adds.
    """
    mine, theirs = first.with_row_index("first"), second.with_row_index("second")
    key = "variant_id" if by == "id" else "position"
    # The same list twice, where even a repeated id is no puzzle, unless there are alleles to tell the repeats apart.
    has_alleles = first["other_allele"].count() and second["other_allele"].count()
    if by == "order" or (first[key].count() and not has_alleles and first[key].equals(second[key])):
        pairs = _trimmed(mine, "").hstack(_trimmed(theirs, "their_"))
    else:
        if by == "id":
            mine = mine.filter(pl.len().over(key) <= MAX_NAMESAKES)
            theirs = theirs.filter(pl.col(key).is_in(mine[key].drop_nulls().implode()))
            theirs = theirs.filter(pl.len().over(key) <= MAX_NAMESAKES)
        elif len(theirs) > 2 * len(mine):
            theirs = theirs.join(mine, on=key, how="semi", maintain_order="left")
        pairs = _trimmed(mine, "").join(
            _trimmed(theirs, "their_"), left_on=key, right_on=f"their_{key}", coalesce=False, maintain_order="left"
        )
    pairs = pairs.filter((pl.col("chromosome") == pl.col("their_chromosome")).fill_null(True)).with_columns(
        same_id=(pl.col("variant_id") == pl.col("their_variant_id")).fill_null(False),
        same_position=pl.col("position") == pl.col("their_position"),
    )
    return compare(pairs)


def _trimmed(table: pl.DataFrame, prefix: str) -> pl.DataFrame:
    effect, other = comparable(table["effect_allele"], table["other_allele"])
    table = table.drop("effect_allele", "other_allele").with_columns(effect=effect, other=other)
    return table.rename({name: prefix + name for name in table.columns[1:]})


def usual_sign(pairs: pl.DataFrame) -> int:
    """-1 if most variants that leave no doubt list their alleles in opposite orders."""
    return -1 if pairs.filter("checked", ~pl.col("indel"), ~pl.col("palindromic"))["sign"].sum() < 0 else 1


def preference(usual: int) -> pl.Expr:
    """A cost from 0 to 7, by id, strand and order of alleles. The last keeps an insertion from its mirror deletion."""
    return 4 * ~pl.col("same_id") + 2 * pl.col("flipped") + (pl.col("sign") != usual)


def best_pairs(pairs: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Give each row one partner, from pairs in order of preference. Each round yields its choices, and its field."""
    while len(pairs):
        best = pairs.filter(pl.col("first").is_first_distinct() & pl.col("second").is_first_distinct())
        yield best, pairs
        for side in ("first", "second"):
            pairs = pairs.join(best, on=side, how="anti", maintain_order="left")


def _column(table: pl.DataFrame, name: str, rows: pl.Series, default: float) -> np.ndarray:
    if name not in table.columns:
        return np.full(len(rows), default)
    return table[name].gather(rows).fill_null(default).to_numpy()


def _strands(pairs: pl.DataFrame, first: pl.DataFrame, second: pl.DataFrame) -> Floats:
    """-1 where a pair, if palindromic, is written on different strands."""
    known, frequencies = np.ones(len(pairs)), []
    for side, table in (("first", first), ("second", second)):
        mostly = (
            "strand_flipped" in table.columns and 2 * table["strand_flipped"].sum() > table["strand_flipped"].count()
        )
        known[_column(table, "strand_flipped", pairs[side], mostly)] *= -1
        frequencies.append(_column(table, "frequency", pairs[side], np.nan))
    unexplained = (pairs["flipped"].to_numpy() != (known < 0))[pairs["shows_strand"].to_numpy()]
    share = unexplained.mean() if len(unexplained) else 0
    strand = -known if share > 0.5 else known
    if max(share, 1 - share) >= ONE_STRAND:
        return strand
    theirs = np.where(pairs["sign"].to_numpy() > 0, frequencies[1], 1 - frequencies[1])
    by_frequency = strand_by_frequency(frequencies[0], theirs, ~pairs["palindromic"].to_numpy())
    return np.where(by_frequency == 0, strand, by_frequency)
