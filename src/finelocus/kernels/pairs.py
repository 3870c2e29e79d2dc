"""Search for variants, or pairs of them, that explain a study once the other slots' effects are free to change."""

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.compiler import by_reference
from finelocus.kernels.conditional import MAX_ABS_R, PRECISION, SCORE, Terms, Work, condition_flat, factorise
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import f32, i64, position_of_largest

SHRINK = f32(0.004)  # prior precision of an effect, which keeps nearly collinear pairs from winning on noise
DISTINCT_R = f32(0.9)
MAX_STEPS = 6
SINGLES = 2  # rows of the result that hold one variant


@subkernel
def _best_partner(work: Work, row: Singles, avoid: Singles, study: int, members: int, first: int) -> tuple[int, float]:
    """The variant that explains most beside ``first``, whose LD is ``row``; and the pair's χ².

    Near-duplicates of the variant whose LD is ``avoid`` are passed over.
    """
    size = len(work.cells)
    x, v, covariance, gain = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.spare[0], work.spare[1, :size]
    for i in range(size):
        covariance[i] = row[i]
    for a in range(members):
        basis, weight = work.basis[a], work.basis[a, first]
        for i in range(size):
            covariance[i] -= weight * basis[i]
    inverse = f32(1) / (v[first] + SHRINK)
    slope = x[first] * inverse
    for i in range(size):
        score, variance = x[i] - covariance[i] * slope, v[i] - covariance[i] * covariance[i] * inverse
        allowed = (variance > 0) & (max(abs(row[i]), abs(avoid[i])) <= f32(MAX_ABS_R))
        gain[i] = score * score / (variance + SHRINK) if allowed else f32(-1)
    best = position_of_largest(gain)
    return best, float(gain[best] + x[first] * slope) if gain[best] >= 0 else -np.inf


@kernel
def find_additions(
    terms: Terms,
    cache: RowCache,
    work: Work,
    slots: Integers,
    study: int,
    starts: Integers,
    promise: Floats,
    additions: Integers,
    chi2: Floats,
) -> None:
    """Fill ``additions`` (row, 2) with variants to add to the slots, and ``chi2`` with the χ² that all then explain.

    The first rows have the best variant, and the best one distinct from it. The rest have pairs that are each other's
    best partner, climbed to from the most promising of ``starts``. An empty row has χ² of -inf. ``promise`` is scratch.
    """
    terms, cache, work = by_reference(terms), by_reference(cache), by_reference(work)
    size, rows = len(cache.place), cache.rows[study]
    members, log_bf, base = factorise(terms, cache, work, slots, study, size)
    chi2[:] = -np.inf
    if log_bf == -np.inf:
        return
    condition_flat(terms, cache, work, members, study, size)
    x, v, gain = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.spare[2, :size]
    for i in range(size):
        gain[i] = x[i] * x[i] / (v[i] + SHRINK) if v[i] > 0 else f32(-np.inf)
    for single in range(SINGLES):
        additions[single, 0] = best = position_of_largest(gain)
        chi2[single], row = base + gain[best], rows[load_row(cache, best, size)]
        for i in range(size):
            gain[i] = f32(-np.inf) if abs(row[i]) > DISTINCT_R else gain[i]
    # The best variant gets one climb, and is kept out of the others: it would draw them away from the pairs it tags.
    lead, partners = additions[0, 0], work.cells
    for a in range(len(starts)):
        partners[a], promise[a], lead_row = 0, -np.inf, rows[load_row(cache, lead, size)]
        if v[starts[a]] > 0 and abs(lead_row[starts[a]]) <= MAX_ABS_R:
            row = rows[load_row(cache, starts[a], size)]
            partners[a], promise[a] = _best_partner(work, row, lead_row, study, members, starts[a])
    for pair in range(SINGLES, len(chi2)):
        first = second = lead
        if pair > SINGLES:
            best = 0
            for a in range(len(starts)):
                best = a if promise[a] > promise[best] else best
            if len(starts) == 0 or promise[best] == -np.inf:
                return
            second, row = starts[best], rows[load_row(cache, i64(partners[best]), size)]
            for a in range(len(starts)):  # starts with much the same partner would climb to the same pair
                promise[a] = -np.inf if a == best or abs(row[partners[a]]) > DISTINCT_R else promise[a]
        together = -np.inf
        for _ in range(MAX_STEPS):
            row = rows[load_row(cache, second, size)]
            avoid = rows[load_row(cache, lead, size)] if pair > SINGLES else row
            partner, better = _best_partner(work, row, avoid, study, members, second)
            if not better > together + 0.01:
                break
            first, second, together = second, partner, better
        additions[pair, 0], additions[pair, 1], chi2[pair] = first, second, base + together
