"""The sums over shared variants that decide each overlapping pair of signals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from finelocus.analysis.coloc_signals import SIGNALS, SignalBlock
from finelocus.arrays import Flags, Floats, Integers, Singles
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import f32, i64
from finelocus.matching.match import match_variants

MIN_MEASURED = 0.5  # of a signal's Bayes factors on the shared variants, if the other study is as dense as its own
LEAST_MEASURED = 0.05  # the same however sparse the other is: less, and it may lack the whole credible set
TOP = 3  # shared variants that are named
MIN_SAME = 1e-7  # the chance that two signals' variants coincide, below which no variant is named as shared
UNSURE_STRAND = 1e-15  # the weight of an A/T or C/G SNP's vote on direction, where the studies' strands differ
COUNT, SUM_A, SUM_B, PRODUCT, ALL_A, ALL_B = range(6)
WINDOW = ("chromosome", "start", "end")
_ALLELES = "effect_allele", "other_allele"
_CHROMOSOME_BITS = 40


class Compared(NamedTuple):
    sums: pl.DataFrame  #: a row per pair of signals
    n_matched: int  #: variants that both blocks have
    n_possible: int  #: of the two blocks' numbers of variants where their signals overlap, the smaller


def overlapping(windows: pl.DataFrame, others: pl.DataFrame) -> Flags:
    """Whether each window meets any of the others. Both have the columns WINDOW; a window with no place meets all."""
    if others.is_empty():
        return np.zeros(len(windows), bool)
    own, theirs = on_one_axis(windows, others)
    return meets(*own, *theirs)


def on_one_axis(windows: pl.DataFrame, others: pl.DataFrame) -> tuple[Integers, Integers]:
    """For each table, its starts and its ends with the chromosomes laid end to end. All are 0 if any has no place."""
    both = pl.concat([windows.select(WINDOW), others.select(WINDOW)], how="vertical_relaxed")
    edges = np.zeros((2, len(both)), np.int64)
    if not any(both.null_count().row(0)):
        shift = both["chromosome"].rank("dense").to_numpy().astype(np.int64) << _CHROMOSOME_BITS
        edges += shift + both["start"].to_numpy(), shift + both["end"].to_numpy()
    return edges[:, : len(windows)], edges[:, len(windows) :]


def meets(start: Integers, end: Integers, other_start: Integers, other_end: Integers) -> Flags:
    """Whether each interval meets any of the others."""
    order = np.argsort(other_start)
    reach = np.append(np.iinfo(np.int64).min, np.maximum.accumulate(other_end[order]))
    return reach[np.searchsorted(other_start[order], end, "right")] >= start


def compare_blocks(a: SignalBlock, b: SignalBlock) -> Compared:
    """Every pair of signals whose windows overlap. Each block lies within one chromosome.

    This runs for each pair of blocks, so it keeps to arrays, and leaves the work on columns to ``pair_table``.
    """
    placed = a.is_placed and b.is_placed
    (start_a, end_a), (start_b, end_b) = (_windows(block, placed) for block in (a, b))
    partners = [np.flatnonzero((start_b <= end) & (end_b >= start)) for start, end in zip(start_a, end_a, strict=True)]
    own, other = np.arange(len(partners)).repeat(list(map(len, partners))), np.concatenate(partners)
    near_a = np.flatnonzero(meets(a.positions, a.positions, start_b, end_b))
    near_b = np.flatnonzero(meets(b.positions, b.positions, start_a, end_a))
    matches = match_variants(a.variants[near_a], b.variants[near_b], by="position" if placed else "id")
    in_a, turn, matched = np.full(len(b.variants), -1), np.zeros(len(b.variants)), near_b[matches["second"].to_numpy()]
    in_a[matched] = near_a[matches["first"].to_numpy()]
    unsure = matches["palindromic"].to_numpy() & matches["flipped"].any()
    turn[matched] = matches["sign"].to_numpy() * np.where(unsure, UNSURE_STRAND, 1)

    sums, top, share = np.zeros((len(own), 6)), np.full((len(own), TOP), -1), np.zeros((len(own), TOP))
    pairs, scratch = np.column_stack([own, other]), np.empty(len(in_a), np.float32)
    _sum_pairs(pairs, a.weights, b.weights, a.spans, b.spans, in_a, scratch, sums, top, share)
    columns = {"n_shared": sums[:, COUNT].astype(np.int64), "product": sums[:, PRODUCT]}
    columns |= _by_members(a, b, pairs, in_a, turn, top[:, 0])
    columns |= _side("a", a, own, (start_b[other], end_b[other]), sums[:, [COUNT, SUM_A, ALL_A]])
    columns |= _side("b", b, other, (start_a[own], end_a[own]), sums[:, [COUNT, SUM_B, ALL_B]])
    for rank, rows in enumerate(np.maximum(top.T, 0)):
        columns |= {f"variant{rank}": a.variants["variant_id"][rows], f"share{rank}": share[:, rank]}
    columns |= {name: a.variants[name][np.maximum(top[:, 0], 0)] for name in _ALLELES}
    return Compared(pl.DataFrame(columns), len(matches), min(len(near_a), len(near_b)))


def pair_table(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Join the tables of ``compare_blocks``, each with its ``block_a`` and ``block_b``.

    ``same`` is the chance that independent draws from the two signals agree.
    """
    side = SIGNALS | {"chromosome": pl.String} | dict.fromkeys(("start", "end", "owner", "block"), pl.Int64)
    side |= dict.fromkeys(("top", "part", "measured"), pl.Float64) | {"is_measured": pl.Boolean, "inside": pl.Boolean}
    schema = {f"{name}_{own}": kind for own in "ab" for name, kind in side.items()} | {"n_shared": pl.Int64}
    variants, shares = ([f"{name}{rank}" for rank in range(TOP)] for name in ("variant", "share"))
    schema |= dict.fromkeys(("product", "clpp", "vote", "sign", *shares), pl.Float64)
    schema |= dict.fromkeys((*variants, *_ALLELES), pl.String)
    table = pl.concat(parts, rechunk=True) if parts else pl.DataFrame(schema=schema)
    is_named, sign, vote = pl.col("share0") > 0, pl.col("sign"), pl.col("vote")
    named = (
        pl.when(share > 0 if rank else is_named).then(pl.format("{} ({})", variants[rank], share))
        for rank, share in enumerate(pl.col(name).round(3) for name in shares)
    )
    return table.with_columns(
        *((pl.col(f"top_{own}") + pl.col(f"part_{own}").log()).alias(f"log_sum_{own}") for own in "ab"),
        pl.col("clpp").clip(0, 1),
        same=(pl.col("product") / (pl.col("part_a") * pl.col("part_b"))).fill_nan(0),
        direction=pl.when(is_named & (vote != 0)).then(vote.sign()).cast(pl.Int64),
        raising_allele=pl.when(sign > 0).then("effect_allele").when(sign < 0).then("other_allele"),
        shared_variant=pl.when(is_named).then("variant0"),
        shared_variants=pl.when(is_named).then(pl.concat_str(named, separator=", ", ignore_nulls=True)),
    ).drop("product", "vote", "sign", *variants, *shares, *_ALLELES)


def _windows(block: SignalBlock, placed: bool) -> tuple[Integers, Integers]:
    """Each signal's start and end. Without positions, they take in everything."""
    if placed:
        return block.signals["start"].to_numpy(), block.signals["end"].to_numpy()
    return np.full(len(block.signals), -1), np.full(len(block.signals), np.iinfo(np.int64).max)


@subkernel
def _lay_out(weights: Singles, first: int, rows: Integers, laid_out: Singles) -> None:
    for j in range(len(rows)):
        place = rows[j] - first
        laid_out[j] = weights[place] if place >= 0 and place < len(weights) else f32(0)


@subkernel
def _sum(x: Singles, y: Singles, sums: Floats) -> None:
    """A weight that is NaN or 0 marks a variant that the fit did not have."""
    count, sum_x, sum_y, product, all_y = 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(len(x)):
        u = np.float64(x[j] if x[j] > f32(0) else f32(0))
        v = np.float64(y[j] if y[j] > f32(0) else f32(0))
        count += 1.0 if u * v > 0 else 0.0
        sum_x += u if v > 0 else 0.0
        sum_y += v if u > 0 else 0.0
        product += u * v
        all_y += v
    sums[COUNT], sums[SUM_A], sums[SUM_B], sums[PRODUCT], sums[ALL_B] = count, sum_x, sum_y, product, all_y


@subkernel
def _rank(x: Singles, y: Singles, total: float, rows: Integers, top: Integers, share: Floats) -> None:
    """The rows with the largest products, and their shares of the total. A tie goes to the earlier position."""
    for j in range(len(x)):
        chance = np.float64(x[j]) * np.float64(y[j]) / total
        if chance > share[TOP - 1]:
            place = TOP - 1
            while place > 0 and chance > share[place - 1]:
                top[place], share[place] = top[place - 1], share[place - 1]
                place -= 1
            top[place], share[place] = rows[j], chance


@kernel
def _sum_pairs(
    pairs: Integers,
    weights_a: Singles,
    weights_b: Singles,
    spans_a: Integers,
    spans_b: Integers,
    in_a: Integers,
    laid_out: Singles,
    sums: Floats,
    top: Integers,
    share: Floats,
) -> None:
    """Each signal of A is laid out once along B's variants, so that a pair costs one pass over adjacent numbers."""
    low, high, whole = i64(0), i64(0), 0.0
    for pair in range(len(pairs)):
        own, other = spans_a[pairs[pair, 0]], spans_b[pairs[pair, 1]]
        mine, theirs = weights_a[own[2] : own[2] + own[1]], weights_b[other[2] : other[2] + other[1]]
        start, stop = other[0], other[0] + other[1]
        if pair == 0 or pairs[pair, 0] != pairs[pair - 1, 0]:
            _sum(mine, mine, sums[pair])
            low, high, whole = start, start, sums[pair, SUM_A]
        _lay_out(mine, own[0], in_a[start:low], laid_out[start:low])
        _lay_out(mine, own[0], in_a[high:stop], laid_out[high:stop])
        low, high = min(low, start), max(high, stop)
        _sum(laid_out[start:stop], theirs, sums[pair])
        sums[pair, ALL_A] = whole
        if sums[pair, PRODUCT] > MIN_SAME * sums[pair, SUM_A] * sums[pair, SUM_B]:
            _rank(laid_out[start:stop], theirs, sums[pair, PRODUCT], in_a[start:stop], top[pair], share[pair])


def _side(
    side: str, block: SignalBlock, signals: Integers, window: tuple[Integers, Integers], sums: Floats
) -> dict[str, Any]:
    """One signal's columns, from the count of shared variants, its weight on them, and its whole weight.

    ``inside`` is whether its lead is in the other's window.
    """
    (count, part, whole), (start, end) = sums.T, window
    owner, row, pip = (block.members[name].to_numpy() for name in ("owner", "row", "pip"))
    order = np.lexsort((row, -pip, owner))
    lead, measured = block.positions[row[order[np.searchsorted(owner[order], signals)]]], part / whole
    # A study that has one variant in six can be expected to hold only a sixth of any signal, and tags the rest.
    is_measured = measured >= MIN_MEASURED
    for pair in np.flatnonzero(~is_measured & (measured > LEAST_MEASURED)):
        first, size, offset = block.spans[signals[pair]]
        positions, weights = block.positions[first : first + size], block.weights[offset : offset + size]
        n_within = np.count_nonzero((weights > 0) & (positions >= start[pair]) & (positions <= end[pair]))
        is_measured[pair] = measured[pair] * n_within >= MIN_MEASURED * count[pair]
    columns: dict[str, Any] = {own.name: own for own in block.signals[[*SIGNALS, *WINDOW, "top"]][signals]}
    columns |= {"owner": signals, "part": part, "measured": measured, "is_measured": is_measured}
    columns["inside"] = (lead < 0) | ((start <= lead) & (lead <= end))
    return {f"{name}_{side}": column for name, column in columns.items()}


def _by_members(
    a: SignalBlock, b: SignalBlock, pairs: Integers, in_a: Integers, turn: Floats, best: Integers
) -> dict[str, Any]:
    """CLPP and the vote on direction, from the likely variants in common; and A's sign at the ``best`` row."""
    (owner_a, row_a, pip_a, sign_a), (owner_b, row_b, pip_b, sign_b) = (
        [block.members[name].to_numpy() for name in ("owner", "row", "pip", "sign")] for block in (a, b)
    )
    i, j = _equal(row_a, in_a[row_b])
    kept, pair = _equal(owner_a[i] * len(b.signals) + owner_b[j], pairs[:, 0] * len(b.signals) + pairs[:, 1])
    i, j, sign = i[kept], j[kept], np.zeros(len(pairs))
    both = pip_a[i] * pip_b[j]
    # A variant with no PIP still tags the signal, so it has a small vote.
    votes = (both + 1e-9) * sign_a[i] * sign_b[j] * turn[row_b[j]]
    named, member = _equal(pairs[:, 0] * (len(a.variants) + 1) + best, owner_a * (len(a.variants) + 1) + row_a)
    sign[named] = sign_a[member]
    clpp, vote = (np.bincount(pair, terms, len(pairs)).astype(float) for terms in (both, votes))
    return {"clpp": clpp, "vote": vote, "sign": sign}


def _equal(first: Integers, second: Integers) -> tuple[Integers, Integers]:
    """Every i and j for which ``first[i] == second[j]``, in order."""
    order = np.argsort(second, kind="stable")
    low, high = np.searchsorted(second[order], [first, first + 1])
    rows = np.arange(len(first)).repeat(high - low)
    return rows, order[np.arange(len(rows)) + (high - np.cumsum(high - low))[rows]]
