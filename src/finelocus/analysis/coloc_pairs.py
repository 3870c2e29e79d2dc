"""The sums over shared variants that decide each overlapping pair of signals."""

from __future__ import annotations

from typing import NamedTuple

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
_CHROMOSOME_BITS = 40


class Compared(NamedTuple):
    sums: pl.DataFrame  #: a row per pair of signals
    n_matched: int  #: variants that both blocks have
    n_possible: int  #: of the two blocks' numbers of variants where their signals overlap, the smaller


def overlapping(windows: pl.DataFrame, others: pl.DataFrame) -> Flags:
    """Whether each window meets any of the others. Both have the columns WINDOW; a window with no place meets all."""
    both = pl.concat([windows.select(WINDOW), others.select(WINDOW)], how="vertical_relaxed")
    if others.is_empty() or any(both.null_count().row(0)):
        return np.full(len(windows), not others.is_empty())
    shift = both["chromosome"].rank("dense").to_numpy().astype(np.int64) << _CHROMOSOME_BITS
    start, end, size = shift + both["start"].to_numpy(), shift + both["end"].to_numpy(), len(windows)
    return _meets(start[:size], end[:size], start[size:], end[size:])


def _meets(start: Integers, end: Integers, other_start: Integers, other_end: Integers) -> Flags:
    order = np.argsort(other_start)
    reach = np.append(np.iinfo(np.int64).min, np.maximum.accumulate(other_end[order]))
    return reach[np.searchsorted(other_start[order], end, "right")] >= start


def is_placed(block: SignalBlock) -> bool:
    return not any(block.signals.select(WINDOW).null_count().row(0))


def compare_blocks(a: SignalBlock, b: SignalBlock) -> Compared:
    """Every pair of signals whose windows overlap. ``same`` is the chance that independent draws from the two agree."""
    placed = is_placed(a) and is_placed(b)
    pairs = _pairs(a, b) if placed else np.argwhere(np.ones((len(a.signals), len(b.signals))))
    near_a, near_b = (
        _rows_within(own, other) if placed else np.arange(len(own.variants)) for own, other in ((a, b), (b, a))
    )
    matches = match_variants(a.variants[near_a], b.variants[near_b], by="position" if placed else "id")
    matches = matches.with_columns(
        first=near_a[matches["first"].to_numpy()], second=near_b[matches["second"].to_numpy()]
    )
    in_a = np.full(len(b.variants), -1)
    in_a[matches["second"].to_numpy()] = matches["first"].to_numpy()

    sums, top, share = np.zeros((len(pairs), 6)), np.full((len(pairs), TOP), -1), np.zeros((len(pairs), TOP))
    weights = a.weights, b.weights
    _sum_pairs(pairs, *weights, a.spans, b.spans, in_a, np.empty(len(in_a), np.float32), sums, top, share)
    sides = [
        _side(a, b, pairs, sums[:, [COUNT, SUM_A, ALL_A]]).select(pl.all().name.suffix("_a")),
        _side(b, a, pairs[:, ::-1], sums[:, [COUNT, SUM_B, ALL_B]]).select(pl.all().name.suffix("_b")),
    ]
    with np.errstate(invalid="ignore"):
        same = np.nan_to_num(sums[:, PRODUCT] / (sums[:, SUM_A] * sums[:, SUM_B]))
    table = pl.concat([*sides, _named(a, top, share)], how="horizontal")
    table = table.with_columns(n_shared=sums[:, COUNT].astype(np.int64), same=same)
    return Compared(_with_members(table, a, b, matches), len(matches), min(len(near_a), len(near_b)))


def no_pairs() -> pl.DataFrame:
    """The table of ``compare_blocks``, with no rows."""
    side = SIGNALS | {"chromosome": pl.String} | dict.fromkeys(("start", "end", "owner"), pl.Int64)
    side |= {"log_sum": pl.Float64, "measured": pl.Float64, "is_measured": pl.Boolean, "inside": pl.Boolean}
    schema = {f"{name}_{own}": kind for own in "ab" for name, kind in side.items()}
    schema |= {"shared_variant": pl.String, "shared_variants": pl.String, "n_shared": pl.Int64, "same": pl.Float64}
    return pl.DataFrame(schema=schema | {"clpp": pl.Float64, "direction": pl.Int64, "raising_allele": pl.String})


def _pairs(a: SignalBlock, b: SignalBlock) -> Integers:
    """Rows of the two tables of signals, in order. Each block lies within one chromosome."""
    start, end = b.signals["start"].to_numpy(), b.signals["end"].to_numpy()
    partners = [np.flatnonzero((start <= high) & (end >= low)) for low, high in a.signals.select("start", "end").rows()]
    return np.column_stack([np.arange(len(partners)).repeat(list(map(len, partners))), np.concatenate(partners)])


def _rows_within(block: SignalBlock, other: SignalBlock) -> Integers:
    position = block.variants["position"].fill_null(-1).to_numpy()
    return np.flatnonzero(
        _meets(position, position, other.signals["start"].to_numpy(), other.signals["end"].to_numpy())
    )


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


def _side(block: SignalBlock, other: SignalBlock, pairs: Integers, sums: Floats) -> pl.DataFrame:
    """One signal's columns, from the count of shared variants, its weight on them, and its whole weight.

    ``inside`` is whether its lead is in the other's window.
    """
    count, part, whole = sums.T
    leads = block.members.sort("pip", "row", descending=[True, False]).unique("owner", keep="first").sort("owner")
    own, window = block.signals[pairs[:, 0]], other.signals.select("start", "end")[pairs[:, 1]]
    position, measured = block.variants["position"][leads["row"]][pairs[:, 0]], part / whole
    with np.errstate(divide="ignore"):
        table = own.select(*SIGNALS, *WINDOW, owner=pairs[:, 0], log_sum=pl.col("top") + np.log(part))
    # A study that has one variant in six can be expected to hold only a sixth of any signal, and tags the rest.
    is_measured, unsure = (
        measured >= MIN_MEASURED,
        np.flatnonzero((measured < MIN_MEASURED) & (measured > LEAST_MEASURED)),
    )
    density = count[unsure] / _n_within(block, pairs[unsure, 0], window[unsure])
    is_measured[unsure] = measured[unsure] >= MIN_MEASURED * density
    inside = ((window["start"] <= position) & (position <= window["end"])).fill_null(True)
    return table.with_columns(measured=measured, is_measured=is_measured, inside=inside)


def _n_within(block: SignalBlock, signals: Integers, windows: pl.DataFrame) -> Integers:
    """How many of each signal's variants lie in its window; all of them where either has no positions."""
    position = block.variants["position"].fill_null(-1).to_numpy()
    first, size, offset = block.spans[signals].T
    low = np.searchsorted(position, windows["start"].fill_null(-1).to_numpy())
    high = np.searchsorted(position, windows["end"].fill_null(2**62).to_numpy(), "right")
    edges = offset + (np.clip([low - first, high - first], 0, size) if is_placed(block) else np.array([0 * size, size]))
    return np.array([np.count_nonzero(block.weights[start:stop] > 0) for start, stop in edges.T], np.int64)


def _named(a: SignalBlock, top: Integers, share: Floats) -> pl.DataFrame:
    """The most probable shared variants by A's names, each with its probability given that the pair shares one."""
    named = np.flatnonzero(top[:, 0] >= 0)
    table = pl.DataFrame({"rank": np.tile(np.arange(TOP), len(named)), "pair": named.repeat(TOP)})
    table = table.with_columns(row=top[named].ravel(), share=share[named].ravel().round(3))
    table = table.filter((pl.col("rank") == 0) | (pl.col("share") > 0))
    table = table.hstack(a.variants.select("variant_id", "effect_allele", "other_allele")[table["row"]])
    table = table.group_by("pair").agg(
        pl.first("row", "effect_allele", "other_allele"),
        shared_variant=pl.first("variant_id"),
        shared_variants=pl.format("{} ({})", "variant_id", "share").str.join(", "),
    )
    return pl.DataFrame({"pair": np.arange(len(top))}).join(table, on="pair", how="left", maintain_order="left")


def _with_members(table: pl.DataFrame, a: SignalBlock, b: SignalBlock, matches: pl.DataFrame) -> pl.DataFrame:
    """Add CLPP and the direction, from the likely variants that two signals have in common."""
    trust = pl.when(pl.col("palindromic") & pl.col("flipped").any()).then(UNSURE_STRAND).otherwise(1)
    turns = matches.select("first", row="second", turn=pl.col("sign") * trust)
    theirs = b.members.join(turns, on="row", maintain_order="left")
    theirs = theirs.select(owner_b="owner", row="first", pip_b="pip", turn=pl.col("turn") * pl.col("sign"))
    both, key = pl.col("pip") * pl.col("pip_b"), ["owner_a", "owner_b"]
    common = a.members.rename({"owner": "owner_a"}).join(theirs, on="row", maintain_order="left_right")
    # A variant with no PIP still tags the signal, so it has a small vote.
    common = common.group_by(key).agg(clpp=both.sum(), vote=((both + 1e-9) * pl.col("sign") * pl.col("turn")).sum())
    signs = a.members.select("row", "sign", owner_a="owner")
    table = table.join(common, on=key, how="left", maintain_order="left")
    table = table.join(signs, on=["owner_a", "row"], how="left", maintain_order="left")
    sign, vote = pl.col("sign"), pl.col("vote")
    return table.with_columns(
        pl.col("clpp").fill_null(0).clip(0, 1),
        direction=pl.when(pl.col("row").is_not_null() & (vote != 0)).then(vote.sign()).cast(pl.Int64),
        raising_allele=pl.when(sign > 0).then("effect_allele").when(sign < 0).then("other_allele"),
    ).drop("pair", "row", "sign", "vote", "effect_allele", "other_allele")
