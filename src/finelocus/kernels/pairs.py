"""Search for pairs of variants that matter only together, which adding one variant at a time would miss."""

import numpy as np

from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.conditional import MAX_ABS_R, OFF, OFFSET, PRECISION, SCORE, Model, Work, condition
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.rows import Floats, Integers
from finelocus.kernels.scalars import f32, largest
from finelocus.kernels.scan import draw_component

SHRINK = f32(0.002)  # prior precision of an effect, which keeps nearly collinear pairs from winning on noise
MAX_STEPS = 6


@subkernel
def _best_partner(cache: RowCache, work: Work, study: int, members: int, first: int) -> tuple[int, float, float]:
    """The variant that explains most beside ``first``, the pair's χ², and their conditional covariance."""
    size = len(cache.place)
    x, v, offset = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.lanes[study, OFFSET]
    row, covariance, gain = cache.rows[study, load_row(cache, first, size)], work.spare[0], work.spare[1]
    for i in range(size):
        covariance[i] = row[i]
    for a in range(members):
        basis, weight = work.basis[a], work.basis[a, first]
        for i in range(size):
            covariance[i] -= weight * basis[i]
    inverse = f32(1) / (v[first] + SHRINK)
    slope = x[first] * inverse
    for i in range(size):
        score = x[i] - covariance[i] * slope
        gain[i] = score * score / max(v[i] + SHRINK - covariance[i] * covariance[i] * inverse, SHRINK)
    for i in range(size):
        gain[i] = gain[i] if (abs(row[i]) <= f32(MAX_ABS_R)) & (offset[i] > f32(-np.inf)) else f32(-1)
    top, best = largest(gain), 0
    while best < size - 1 and gain[best] != top:
        best += 1
    return best, top + x[first] * slope + 0.0 if top >= 0 else -np.inf, covariance[best] + 0.0


@kernel
def find_pairs(
    model: Model,
    cache: RowCache,
    work: Work,
    slots: Integers,
    study: int,
    starts: Integers,
    promise: Floats,
    pairs: Integers,
    gains: Floats,
) -> float:
    """Climb from the most promising of ``starts`` to pairs that are each other's best partner, given the slots.

    ``pairs`` (pair, 2, slot column) gets them as slots, and ``gains`` their χ², or -inf for a repeat or for a pair that
    holds the best single variant. ``promise`` is scratch. Returns the χ² of the best single variant.
    """
    size = len(cache.place)
    members, log_bf = condition(model, cache, work, slots, study, size)
    gains[:] = -np.inf
    if log_bf == -np.inf:
        return np.inf
    x, v, offset = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.lanes[study, OFFSET]
    lead, single = 0, 0.0
    for i in range(size):
        if offset[i] > -np.inf and x[i] * x[i] > single * (v[i] + SHRINK):
            lead, single = i, x[i] * x[i] / (v[i] + SHRINK)
    for a in range(len(starts)):
        allowed = offset[starts[a]] > -np.inf
        promise[a] = _best_partner(cache, work, study, members, starts[a])[1] if allowed else -np.inf
    for pair in range(len(pairs)):
        best = 0
        for a in range(len(starts)):
            best = a if promise[a] > promise[best] else best
        if promise[best] == -np.inf:
            break
        first, second, gain, covariance, promise[best] = starts[best], starts[best], -np.inf, 0.0, -np.inf
        for _ in range(MAX_STEPS):
            partner, better, shared = _best_partner(cache, work, study, members, second)
            if better < gain + 0.01:
                break
            first, second, gain, covariance = second, partner, better, shared
        repeat = first == lead or second == lead
        for earlier in range(pair):
            repeat |= abs(gains[earlier] - gain) < 0.02
        if repeat:
            continue
        gains[pair] = gain
        determinant = max((v[first] + SHRINK) * (v[second] + SHRINK) - covariance**2, 1e-9)
        for side in range(2):
            own, other = (first, second) if side == 0 else (second, first)
            effect = (x[own] * (v[other] + SHRINK) - covariance * x[other]) / determinant
            pairs[pair, side, :] = OFF
            pairs[pair, side, 0] = own
            pairs[pair, side, 1 + study] = draw_component(model, work, effect, 1.0, model.tau[study, own] + 0.0)
    return single
