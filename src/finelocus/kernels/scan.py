"""The exact conditional distribution of one slot, given the others.

Variants that matter tend to come first, so a scan weighs only those up to the last that is not negligible. That keeps
every loop contiguous, and so vectorised.
"""

import math

import numpy as np

from finelocus.arrays import Integers, Singles
from finelocus.kernels.cache import RowCache
from finelocus.kernels.conditional import (
    ACTIVE,
    OFF,
    OFFSET,
    PRECISION,
    SCORE,
    Terms,
    Work,
    condition,
    factorise,
)
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds, look_up
from finelocus.kernels.overlap import factorise_effects, weigh_overlapping
from finelocus.kernels.patterns import Patterns, draw_pattern, log_pattern_prior, sum_patterns
from finelocus.kernels.scalars import f32, fast_exp, i64, largest, pick, uniform

SHARE, BOUND = 0, 1  # planes of Work.spare
NEGLIGIBLE = 5.0  # variants that are skipped hold under e⁻⁵ of the slot, by a bound that is some e⁵ too high
USUAL_SLACK = 7.0  # by which t² / 2 overstates a log Bayes factor
TINY = f32(1e-6)


@subkernel
def swap_slots(slots: Integers, a: int, b: int) -> None:
    """Exchange two rows."""
    for column in range(slots.shape[1]):
        slots[a, column], slots[b, column] = slots[b, column], slots[a, column]


@subkernel
def copy_slot(source: Integers, target: Integers) -> None:
    """Assigning one array to another would need reference counting."""
    for column in range(len(source)):
        target[column] = source[column]


@subkernel
def _log_prior(terms: Terms, patterns: Patterns | None, slots: Integers) -> float:
    total = 0.0
    for slot in range(len(slots)):
        total += terms.log_weight[slots[slot, 0]]
        if patterns is not None:
            total += log_pattern_prior(patterns, slots[slot])
    return total


@subkernel
def log_density(
    terms: Terms, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, size: int
) -> float:
    """The log of the slots' weights times their Bayes factor: the posterior, but for a factor for their count."""
    total = log_prior = _log_prior(terms, patterns, slots)
    for study in range(len(work.lanes)):
        total += factorise(terms, cache, work, slots, study, size)[1]
    if patterns is not None:  # noqa: SIM102 - numba prunes only a lone test for None
        if len(patterns.omega) and total > -np.inf:
            return log_prior + factorise_effects(terms, patterns, cache, work, slots)[1]
    return total


@subkernel
def hold(work: Work, slot: Integers, filled: bool) -> None:
    """Say what the slot to be scanned now holds. Only correlated studies need to know."""
    for column in range(len(slot)):
        work.held[column] = slot[column] if filled else OFF


@subkernel
def _reach(bound: Singles, threshold: float) -> int:
    """How many variants there are up to the last whose bound exceeds the threshold."""
    reach, limit = np.int32(0), f32(threshold)
    for i in range(len(bound)):
        reach = max(reach, np.int32(i + 1) if bound[i] > limit else np.int32(0))
    return i64(reach)


@subkernel
def study_log_bf(terms: Terms, work: Work, study: int, out: Singles) -> None:
    """The leading variants' log Bayes factors in one study, from that study's lanes."""
    x, v, offset = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.lanes[study, OFFSET]
    t2, s2, tau = work.spare[2], work.spare[3], terms.tau[study]
    for i in range(len(out)):
        t2[i] = x[i] * x[i] / max(v[i], TINY)
        out[i] = f32(0.5) * t2[i] + offset[i]
    for i in range(len(out)):
        s2[i] = max(v[i], TINY) * tau[i]
    look_up(terms.prior, t2, s2, work.cells, out)


@subkernel
def _weigh(terms: Terms, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, reach: int) -> float:
    """Fill SHARE with the leading variants' conditional probabilities, and return the log of their total weight."""
    share, bound, log_weight = work.spare[SHARE, :reach], work.spare[BOUND], terms.log_weight
    if patterns is None:
        study_log_bf(terms, work, i64(0), share)
    elif len(patterns.omega):
        count = factorise_effects(terms, patterns, cache, work, slots)[0]
        weigh_overlapping(terms, patterns, cache, work, count, share)
    else:
        for study in range(len(work.lanes)):
            own, tau = work.lanes[study, ACTIVE, :reach], terms.tau[study]
            study_log_bf(terms, work, study, own)
            for i in range(reach):
                own[i] = own[i] if tau[i] > 0 else f32(0)
        sum_patterns(patterns, work, share)
    for i in range(reach):
        share[i] = share[i] + log_weight[i] if bound[i] > f32(-np.inf) else f32(-np.inf)
    top, total = largest(share), f32(0)
    if not top > -np.inf:
        return -np.inf
    for i in range(reach):
        share[i] = fast_exp(share[i] - top)
        total += share[i]
    for i in range(reach):
        share[i] *= f32(1) / total
    return top + math.log(total + 0.0)


@subkernel
def scan(
    terms: Terms, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, size: int
) -> tuple[float, float, int]:
    """Weigh each of the first ``size`` variants as an addition to the slots.

    Returns the slots' ``log_density``, the log of the additions' total weight relative to it, and the scan's reach:
    the number of leading variants whose probabilities are in the SHARE plane.
    """
    base, bound, log_weight = _log_prior(terms, patterns, slots), work.spare[BOUND, :size], terms.log_weight
    least, lift = f32(-np.inf), f32(0)
    if patterns is not None:
        least, lift = f32(0), f32(max(patterns.log_theta, 0.0))
    for i in range(size):
        bound[i] = log_weight[i]
    for study in range(len(work.lanes)):
        base += condition(terms, cache, work, slots, study, size)[1]
        if base == -np.inf:
            return base, base, 0
        x, v, offset = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.lanes[study, OFFSET]
        for i in range(size):
            bound[i] += max(f32(0.5) * x[i] * x[i] / max(v[i], TINY) + offset[i] + lift, least)
    for slot in range(len(slots)):
        if slots[slot, 0] < size:
            bound[slots[slot, 0]] = -np.inf
    margin = NEGLIGIBLE + math.log(size)
    threshold = largest(bound) - margin - USUAL_SLACK
    if patterns is not None:  # noqa: SIM102 - numba prunes only a lone test for None
        if len(patterns.omega):  # the bound is for independent studies
            base, threshold = log_density(terms, patterns, cache, work, slots, size), -np.inf
            if base == -np.inf:
                return base, base, 0
    reach, log_total = 0, -np.inf
    while True:
        further = _reach(bound, threshold)
        if further <= reach:
            return base, log_total, reach if log_total > -np.inf else 0
        reach, log_total = further, _weigh(terms, patterns, cache, work, slots, further)
        if threshold <= log_total - margin or reach == size:
            return base, log_total, reach if log_total > -np.inf else 0
        threshold = log_total - margin


@subkernel
def draw_slot(terms: Terms, patterns: Patterns | None, work: Work, reach: int, slot: Integers) -> float:
    """Fill the slot from the last scan, which had this reach. Return its variant's probability."""
    slot[0] = j = pick(work.spare[SHARE, :reach], uniform(work.random))[0]
    slot[1] = 0
    if patterns is not None:
        if len(patterns.omega):
            for column in range(1, len(slot)):
                slot[column] = work.particles[j, column]
            return work.spare[SHARE, j]
        draw_pattern(patterns, work, j, slot)
    for study in range(len(work.lanes)):
        if slot[1 + study] != OFF and terms.tau[study, j] > 0:
            root = math.sqrt(max(work.lanes[study, PRECISION, j], TINY) + 0.0)
            t, s = work.lanes[study, SCORE, j] / root, root * math.sqrt(terms.tau[study, j])
            total = component_odds(terms.prior.mixture, t, s, work.odds)[0]
            slot[1 + study] = pick(work.odds, total * uniform(work.random))[0]
    return work.spare[SHARE, j]
