"""The collapsed Gibbs sampler over configurations.

A sweep redraws every slot from its exact conditional, at a fixed count, and then proposes to change the count.
What is averaged is the conditionals, not the draws. Most sweeps of a long run scan only the pool: the leading variants,
which warm-up found to matter, and one outsider that stands for the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache
from finelocus.kernels.compiler import by_reference
from finelocus.kernels.conditional import OFF, Terms, Work, update_residual_variance
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.leaps import Anchors, fill_anchors, leap
from finelocus.kernels.outsiders import weigh_outsider
from finelocus.kernels.patterns import Patterns, chances_of_acting
from finelocus.kernels.scalars import f32, largest, uniform
from finelocus.kernels.scan import SHARE, copy_slot, draw_slot, hold, log_density, scan, swap_slots
from finelocus.kernels.tally import DOWN, FULL, N_SAMPLES, POOL, Tally, record_event
from finelocus.kernels.trades import trade

MIN_SHARE, MIN_SHARE_OF_BEST = 1.5e-3, 0.1  # a variant that reaches either in some warm-up scan joins the pool


class Schedule(NamedTuple):
    """What one call of ``advance`` does."""

    log_count_weight: Floats  # multiplies the density at each count; its length caps the count
    sweeps: int
    # Above 0, the chain walks greedily: after so many sweeps at a count it steps whichever way the weights favour, and
    # it stops where neither way does.
    dwell: int = 0
    full_every: int = 1  # sweeps
    outside: Floats = np.zeros(1)  # the running total of the chances of the variants that the other sweeps do not scan
    leaps: int = 0  # neighbourhoods tried per sweep
    trades: int = 0  # tried per sweep, in a joint model
    new_anchors: bool = False  # to be filled first. A kernel of its own for that would compile the scan once more.
    group: int = -1  # of the tally, or -1 to record nothing
    learn: bool = False  # from the full scans, into ``seen``


@subkernel
def _learn(share: Singles, need: float, seen: Singles) -> None:
    """Add a scan's notable variants to ``seen``, by ``need``: roughly, the probability that the slot is filled."""
    least, scale = f32(min(MIN_SHARE, MIN_SHARE_OF_BEST * largest(share)) / max(need, 1e-9)), f32(need)
    for i in range(len(share)):
        seen[i] += share[i] * scale if share[i] >= least else f32(0)


@subkernel
def _add_conditional(patterns: Patterns | None, work: Work, reach: int, scale: float, inclusion: Floats) -> None:
    """Plane 0 is for the variant being in the configuration, and plane 1 + s for its acting in study s."""
    share, anywhere, chance = work.spare[SHARE], inclusion[0], work.spare[3, :reach]
    for i in range(reach):
        anywhere[i] += scale * share[i]
    if patterns is not None:
        for study in range(len(work.lanes)):
            chances_of_acting(patterns, work, study, chance)
            acting = inclusion[1 + study]
            for i in range(reach):
                acting[i] += scale * share[i] * chance[i]


@subkernel
def _with_outsider(log_pool: float, log_outsider: float) -> tuple[float, float]:
    """The log of their total weight, and the pool's share of it."""
    if not log_outsider > -np.inf:
        return log_pool, 1.0
    log_total = max(log_pool, log_outsider) + math.log1p(math.exp(-abs(log_pool - log_outsider)))
    return log_total, math.exp(log_pool - log_total)


@subkernel
def _draw(
    terms: Terms, patterns: Patterns | None, work: Work, reach: int, inside: float, outsider: Integers, slot: Integers
) -> float:
    """Fill the slot from the last scan, with probability ``inside``, or else with the outsider. Return its chance."""
    if inside < 1 and uniform(work.random) > inside:
        copy_slot(outsider, slot)
        return 1 - inside
    return inside * draw_slot(terms, patterns, work, reach, slot)


@subkernel
def _record_sample(tally: Tally, group: int, slots: Integers, way: int) -> None:
    row, count = tally.filled[N_SAMPLES], len(slots)
    tally.filled[N_SAMPLES] += 1
    tally.visits[way, group, count] += 1
    tally.samples[row, 0], tally.samples[row, 1] = group, count
    for slot in range(tally.patterns.shape[1]):
        tally.samples[row, 2 + slot], tally.patterns[row, slot] = slots[slot, 0] if slot < count else -1, 0
    for slot in range(count):
        for study in range(slots.shape[1] - 1):
            tally.patterns[row, slot] |= np.int64(slots[slot, 1 + study] != OFF) << study


@kernel
def advance(
    terms: Terms,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    tally: Tally,
    anchors: Anchors,
    seen: Singles,
    schedule: Schedule,
    total_weight: float,
    slots: Integers,
    count: int,
) -> tuple[int, float]:
    """Run one chain. Return its count, and a rough log mass of the mode that it ends in."""
    terms, cache, work = by_reference(terms), by_reference(cache), by_reference(work)
    tally, anchors, studies = by_reference(tally), by_reference(anchors), by_reference(patterns)
    if schedule.new_anchors:
        fill_anchors(terms, studies, cache, work, anchors)
    weights, group = schedule.log_count_weight, schedule.group
    row = min(max(group, 0), len(tally.inclusion) - 1)
    stayed, log_volume, size = 0, 0.0, len(terms.log_weight)
    pool, trial = size + 1 - len(schedule.outside), anchors.slots
    for sweep in range(schedule.sweeps):
        way = FULL if sweep % schedule.full_every == 0 else POOL
        size = len(terms.log_weight) if way == FULL else pool
        for study in range(len(work.lanes)):
            if terms.freedom[study] > 0:
                update_residual_variance(terms, cache, work, slots[:count], study, size)
        for last in range(count - 1, 0, -1):
            swap_slots(slots, last, int((last + 1) * uniform(work.random)))

        # Each slot in turn moves to the end and is redrawn. One further scan weighs an added slot.
        weakest, weakest_odds, last_odds, birth_odds = -1, np.inf, np.inf, -np.inf
        log_volume, reach, inside = 0.0, 0, 1.0
        for turn in range(min(count + 1, len(weights) - 1)):
            others = count - (turn < count)
            if turn < count:
                swap_slots(slots, others - turn, others)
            hold(work, slots[others], turn < count)
            base, log_total, reach = scan(terms, studies, cache, work, slots[:others], size)
            if size < len(terms.log_weight) and base > -np.inf:
                for slot in range(others + 1):
                    copy_slot(slots[slot], trial[slot])
                new = turn == count or slots[others, 0] < size
                outsider = weigh_outsider(terms, studies, cache, work, schedule.outside, trial[: others + 1], new)
                log_total, inside = _with_outsider(log_total, outsider - base)
            log_odds = log_total - math.log(others + 1)
            record_event(tally, group, count, way + DOWN * (turn < count), log_odds)
            if schedule.learn and way == FULL:
                _learn(work.spare[SHARE, :reach], 1 / (1 + total_weight * math.exp(min(-log_odds, 600.0))), seen)
            if turn == count:
                birth_odds = log_odds
            elif log_odds > -np.inf:
                if group >= 0:
                    _add_conditional(studies, work, reach, inside, tally.inclusion[row, count])
                log_volume -= np.log(_draw(terms, studies, work, reach, inside, trial[others], slots[others]))
                last_odds = log_odds
                if log_odds < weakest_odds:
                    weakest, weakest_odds = slots[others, 0], log_odds
            else:
                last_odds = np.inf
        if group >= 0:
            _record_sample(tally, group, slots[:count], way)

        up = birth_odds + weights[count + 1] - weights[count] if birth_odds > -np.inf else -np.inf
        down = weights[max(count - 1, 0)] - weights[count]
        stayed += 1
        if schedule.dwell == 0:
            rising, level = uniform(work.random) < 0.5, math.log(uniform(work.random))
            step = int(up > level) if rising else -int(down - last_odds > level)
        elif stayed < schedule.dwell:
            step = 0
        elif down - weakest_odds - math.log(max(count, 1)) > 0:
            step = -1
            for slot in range(count):
                if slots[slot, 0] == weakest:
                    swap_slots(slots, slot, count - 1)
        else:
            # A likely variant is added even against the odds on the count. A diffuse background is not: it never ends.
            step = int(reach > 0 and up + math.log(max((count + 1) * largest(work.spare[SHARE, :reach]), 1)) > 0)
            if step == 0 and stayed > 1:
                break
        if step > 0:
            _draw(terms, studies, work, reach, inside, trial[count], slots[count])
        count += step
        stayed = 0 if step else stayed
        for _ in range(schedule.leaps):
            count = leap(terms, studies, cache, work, tally, anchors, weights, slots, count, group)
        if patterns is not None:
            for _ in range(schedule.trades):
                count = trade(terms, studies, cache, work, tally, weights, slots, anchors.slots, count, pool, group)
    return count, log_density(terms, studies, cache, work, slots[:count], size) + log_volume + weights[count]
