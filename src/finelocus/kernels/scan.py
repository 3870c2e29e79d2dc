"""The exact conditional distribution of one slot, given the others."""

import math

import numpy as np

from finelocus.kernels.cache import RowCache
from finelocus.kernels.conditional import (
    ACTIVE,
    OFF,
    OFFSET,
    PRECISION,
    SCORE,
    Model,
    Work,
    condition,
    factorise,
    undiscounted,
)
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds, look_up
from finelocus.kernels.overlap import factorise_effects, weigh_overlapping
from finelocus.kernels.patterns import Patterns, draw_pattern, log_pattern_prior, sum_patterns
from finelocus.kernels.rows import Integers, Singles
from finelocus.kernels.scalars import f32, fast_exp, i64, largest, pick, uniform

SHARE, BOUND = 0, 1  # planes of Work.spare
NEGLIGIBLE = 6.0  # variants that are skipped hold under e⁻⁶ of the slot, by a bound that is some e⁴ too high
USUAL_SLACK = 4.0  # by which t² / 2 overstates a log Bayes factor
BLOCK = 64
TINY = f32(1e-6)


@subkernel
def _log_prior(model: Model, patterns: Patterns | None, slots: Integers) -> float:
    total = 0.0
    for slot in range(len(slots)):
        total += model.log_weight[slots[slot, 0]]
        if patterns is not None:
            total += log_pattern_prior(patterns, slots[slot])
    return total


@subkernel
def log_density(
    model: Model, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, size: int
) -> float:
    """The log of the slots' weights times their Bayes factor: the posterior, but for a factor for their count."""
    total = _log_prior(model, patterns, slots)
    corrections = total
    for study in range(len(work.lanes)):
        count, log_bf, chi2 = factorise(model, cache, work, slots, study, size)
        total += log_bf
        corrections += undiscounted(model, study, count, chi2)
    if patterns is not None:  # noqa: SIM102 - numba prunes only a lone test for None
        if len(patterns.omega) and total > -np.inf:
            return corrections + factorise_effects(model, patterns, cache, slots)[1]
    return total


@subkernel
def hold(patterns: Patterns | None, slot: Integers, filled: bool) -> None:
    """Say what the slot to be scanned now holds. Only correlated studies need to know."""
    if patterns is not None:
        for column in range(len(slot)):
            patterns.held[column] = slot[column] if filled else OFF


@subkernel
def _survivors(bound: Singles, threshold: float, survivors: Integers) -> int:
    count = 0
    for start in range(0, len(bound), BLOCK):
        block = bound[start : start + BLOCK]
        if largest(block) > threshold:
            for i in range(len(block)):
                survivors[np.uint64(count)] = start + i
                count += block[i] > threshold
    return count


@subkernel
def study_log_bf(model: Model, work: Work, study: int, survivors: Integers, out: Singles) -> None:
    """Each survivor's log Bayes factor in one study, from that study's lanes."""
    x, v, offset = work.lanes[study, SCORE], work.lanes[study, PRECISION], work.lanes[study, OFFSET]
    t2, s2, tau = work.spare[2], work.spare[3], model.tau[study]
    for i in range(len(out)):
        j = np.uint64(survivors[i])
        precision = max(v[j], TINY)
        t2[i], s2[i] = x[j] * x[j] / precision, precision * tau[j]
        out[i] = f32(0.5) * t2[i] + offset[j]
    look_up(model.prior, t2, s2, out)


@subkernel
def _weigh(model: Model, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, count: int) -> float:
    """Fill SHARE with the survivors' conditional probabilities, and return the log of their total weight."""
    survivors, share = work.survivors[:count], work.spare[SHARE, :count]
    if patterns is None:
        study_log_bf(model, work, i64(0), survivors, share)
    elif len(patterns.omega):
        effects = factorise_effects(model, patterns, cache, slots)[0]
        weigh_overlapping(model, patterns, cache, work, effects, survivors, share)
    else:
        for study in range(len(work.lanes)):
            own = work.lanes[study, ACTIVE, :count]
            study_log_bf(model, work, study, survivors, own)
            for i in range(count):
                own[i] += f32(patterns.log_theta)
        for i in range(count):
            share[i] = 0
        sum_patterns(patterns, work, share)
    for i in range(count):
        share[i] += model.log_weight[np.uint64(survivors[i])]
    top, total = largest(share), f32(0)
    if not top > -np.inf:
        return -np.inf
    for i in range(count):
        share[i] = fast_exp(share[i] - top)
        total += share[i]
    for i in range(count):
        share[i] *= f32(1) / total
    return top + math.log(total + 0.0)


@subkernel
def scan(
    model: Model, patterns: Patterns | None, cache: RowCache, work: Work, slots: Integers, size: int
) -> tuple[float, float, int]:
    """Weigh each of the first ``size`` variants as an addition to the slots.

    Returns the slots' ``log_density``, the log of the additions' total weight relative to it, and the number of
    variants that are not negligible. These are in ``work.survivors``, with their probabilities in the SHARE plane.
    """
    base, bound = _log_prior(model, patterns, slots), work.spare[BOUND, :size]
    least, lift = f32(-np.inf), f32(0)
    if patterns is not None:
        least, lift = f32(0), f32(patterns.log_theta)
    for i in range(size):
        bound[i] = model.log_weight[i]
    for study in range(len(work.lanes)):
        base += condition(model, cache, work, slots, study, size)[1]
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
            base, threshold = log_density(model, patterns, cache, work, slots, size), -np.inf
            if base == -np.inf:
                return base, base, 0
    while True:
        count = _survivors(bound, f32(threshold), work.survivors)
        log_total = _weigh(model, patterns, cache, work, slots, count) if count else -np.inf
        if threshold <= log_total - margin or count == size:
            return base, log_total, count if log_total > -np.inf else 0
        threshold = log_total - margin - 1


@subkernel
def draw_component(model: Model, work: Work, score: float, precision: float, tau: float) -> int:
    """Draw an effect's mixture component from its posterior."""
    total = component_odds(model.prior.mixture, score / math.sqrt(precision), math.sqrt(precision * tau), work.odds)[0]
    return pick(work.odds, total * uniform(work.random))[0]


@subkernel
def draw_slot(model: Model, patterns: Patterns | None, work: Work, count: int, slot: Integers) -> float:
    """Fill the slot from the last scan, which left ``count`` survivors. Return its variant's probability."""
    survivor = pick(work.spare[SHARE, :count], uniform(work.random))[0]
    slot[0] = j = work.survivors[survivor]
    slot[1] = 0
    if patterns is not None:
        if len(patterns.omega):
            for column in range(1, len(slot)):
                slot[column] = patterns.particles[survivor, column]
            return work.spare[SHARE, survivor]
        draw_pattern(patterns, work, survivor, slot)
    for study in range(len(work.lanes)):
        if slot[1 + study] != OFF:
            score, precision = work.lanes[study, SCORE, j], max(work.lanes[study, PRECISION, j], TINY)
            slot[1 + study] = draw_component(model, work, score + 0.0, precision + 0.0, model.tau[study, j] + 0.0)
    return work.spare[SHARE, survivor]
