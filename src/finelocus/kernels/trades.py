"""Moves that hand studies between two slots in LD: a split, a merge, or a new division of their studies.

Proxies cannot both act in one study, so a sweep, which changes one slot at a time, cannot make these moves.
"""

import math

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.conditional import OFF, Terms, Work, factorise
from finelocus.kernels.jit import subkernel
from finelocus.kernels.patterns import Patterns
from finelocus.kernels.scalars import f32, flag, pick, uniform
from finelocus.kernels.scan import SHARE, copy_slot, log_density, swap_slots
from finelocus.kernels.tally import DOWN, TRADE, Tally, record_event

MIN_ABS_R = 0.5  # between slots that trade


@subkernel
def _hand_over(terms: Terms, cache: RowCache, work: Work, slots: Integers, study: int, pool: int) -> bool:
    """If just one of the last two slots acts in the study, and it sees both, give the effect to the other."""
    j, k, a, b = slots[-2, 0], slots[-1, 0], slots[-2, 1 + study], slots[-1, 1 + study]
    if (a == OFF) == (b == OFF) or terms.tau[study, j] == 0 or terms.tau[study, k] == 0:
        return False
    component = max(a, b) if cache.rows[study, load_row(cache, j, pool), k] > 0 else len(work.odds) - 1 - max(a, b)
    slots[-2, 1 + study], slots[-1, 1 + study] = component if a == OFF else OFF, component if b == OFF else OFF
    return True


@subkernel
def _divide(terms: Terms, cache: RowCache, work: Work, slots: Integers, pool: int, draw: bool) -> float:
    """The log chance of proposing this division of studies between the last two slots. If ``draw``, it is drawn."""
    log_chance = 0.0
    for study in range(len(work.lanes)):
        if _hand_over(terms, cache, work, slots, study, pool):
            moved = factorise(terms, cache, work, slots, study, pool)[1]
            _hand_over(terms, cache, work, slots, study, pool)
            stay = 1 / (1 + np.exp(moved - factorise(terms, cache, work, slots, study, pool)[1]))
            if draw and uniform(work.random) > stay:
                _hand_over(terms, cache, work, slots, study, pool)
                stay = 1 - stay
            log_chance += np.log(stay)
    return log_chance


@subkernel
def trade(
    terms: Terms,
    patterns: Patterns,
    cache: RowCache,
    work: Work,
    tally: Tally,
    log_count_weight: Floats,
    slots: Integers,
    proposed: Integers,
    count: int,
    pool: int,
    group: int,
) -> int:
    """Try one move within the pool, and return the new count. ``proposed`` is scratch."""
    if group >= 0:
        tally.visits[TRADE, group, count] += 1
    step = int(3 * uniform(work.random)) - 1
    larger = count + max(step, 0)
    if not 2 <= larger < len(log_count_weight):
        return count
    for last in range(count - 1, larger - 3, -1):
        swap_slots(slots, last, int((last + 1) * uniform(work.random)))
    if max(slots[larger - 2, 0], slots[count - 1, 0]) >= pool:
        return count
    row = cache.rows[int(len(work.lanes) * uniform(work.random)), load_row(cache, slots[larger - 2, 0], pool)]
    nearness, total, pair = work.spare[SHARE, :pool], 0.0, proposed[:larger]
    for j in range(pool):
        nearness[j] = max(abs(row[j]) - f32(MIN_ABS_R), f32(0)) ** 4
        total += nearness[j]
    for slot in range(count):
        copy_slot(slots[slot], proposed[slot])
    if step > 0:
        pair[-1, :] = OFF
        pair[-1, 0] = pick(nearness, total * uniform(work.random))[0]
    chance = nearness[pair[-1, 0]] / total
    for slot in range(larger - 1):
        chance *= pair[slot, 0] != pair[-1, 0]
    if not chance > 0:
        return count

    log_ratio = -log_density(terms, patterns, cache, work, slots[:count], pool)
    if step <= 0:
        log_ratio += _divide(terms, cache, work, pair, pool, flag(False))
    if step >= 0:
        log_ratio -= _divide(terms, cache, work, pair, pool, flag(True))
    for study in range(len(work.lanes) if step < 0 else 0):
        if pair[-1, 1 + study] != OFF and not _hand_over(terms, cache, work, pair, study, pool):
            return count
    # A split picks one slot of k and a variant. The merge that undoes it picks an ordered pair of k + 1.
    log_ratio += log_density(terms, patterns, cache, work, proposed[: count + step], pool)
    log_ratio -= step * math.log(chance * larger)
    if step:
        record_event(tally, group, count, TRADE + DOWN * (step < 0), log_ratio * step)
    if math.log(uniform(work.random)) < log_ratio + log_count_weight[count + step] - log_count_weight[count]:
        count += step
        for slot in range(count):
            copy_slot(proposed[slot], slots[slot])
    return count
