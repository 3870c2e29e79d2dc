"""A move that replaces the whole configuration, and so crosses between modes that differ in any number of slots.

Anchors are configurations that the chains have visited. A leap picks one, and draws each slot from the conditional
that it had there. Anchor m thus proposes the variants x with probability Π_j Q_m(x_j), where Q_m sums its conditionals,
provided that no two of them came from one slot. The move is Metropolis with the mean of that product over the anchors.
"""

import math
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.conditional import Terms, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.jumps import swap_slots
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.moments import impose_prior, invert
from finelocus.kernels.scalars import flag, pick, uniform
from finelocus.kernels.scan import SHARE, log_density, scan
from finelocus.kernels.tally import DOWN, LEAP, Tally, record_event

VAGUE = 1e-3  # prior precision of the effects whose components are yet to be drawn


class Anchors(NamedTuple):
    """Configurations of one study, in order of count."""

    first: Integers  # by count, with one more at the end: the first anchor
    members: Integers  # anchor, slot
    conditionals: Singles  # anchor, slot, variant of the pool
    summed: Singles  # variant of the pool, anchor
    products: Singles  # scratch, by anchor
    slots: Integers  # scratch
    moments: Floats  # scratch


@subkernel
def _components(terms: Terms, cache: RowCache, work: Work, anchors: Anchors, slots: Integers, draw: bool) -> float:
    """The log probability of proposing the slots' components, given their variants. If ``draw``, they are drawn."""
    moments, mixture, count, pool = anchors.moments, terms.prior.mixture, len(slots), len(anchors.summed)
    for a in range(count):  # one order for one set
        for b in range(a, 0, -1):
            if slots[b, 0] < slots[b - 1, 0]:
                swap_slots(slots, b, b - 1)
    for a in range(count):
        variant = slots[a, 0]
        place = load_row(cache, variant, pool)
        for b in range(a):
            moments[a, b] = moments[b, a] = cache.rows[0, place, slots[b, 0]]
        moments[a, a] = 1 + VAGUE + terms.ridge[0, variant]
        moments[a, count] = terms.scores[0, variant] * work.inverse_sd[0]
    if invert(moments, count)[1] <= 0:
        return -np.inf
    probability = 1.0
    for a in range(count):
        tau, sd = float(terms.tau[0, slots[a, 0]]), math.sqrt(moments[a, a])
        total = component_odds(mixture, moments[a, count] / sd, math.sqrt(tau) / sd, work.odds)[0]
        if draw:
            slots[a, 1] = pick(work.odds, total * uniform(work.random))[0]
        component = slots[a, 1]
        probability *= work.odds[component] / total
        impose_prior(moments, count, a, mixture[1, component] * math.sqrt(tau), mixture[2, component] * tau)
    return np.log(probability)


@subkernel
def _log_weight(terms: Terms, cache: RowCache, work: Work, anchors: Anchors, slots: Integers, draw: bool) -> float:
    """The log of the slots' density over their chance of being proposed. Leaves each anchor's part in ``products``."""
    start, stop = anchors.first[len(slots)], anchors.first[len(slots) + 1]
    products, total = anchors.products[: stop - start], np.float32(0)
    for m in range(len(products)):
        products[m] = 1
    for slot in range(len(slots)):
        summed = anchors.summed[slots[slot, 0], start:stop]
        for m in range(len(products)):
            products[m] *= summed[m]
    for m in range(len(products)):
        total += products[m]
    log_chance = np.log(total / len(products)) + _components(terms, cache, work, anchors, slots, draw)
    if not log_chance > -np.inf:
        return -np.inf
    for m in range(len(products)):
        products[m] /= total
    return log_density(terms, None, cache, work, slots, len(anchors.summed)) - log_chance


@subkernel
def _from_distinct_slots(work: Work, anchors: Anchors, slots: Integers) -> bool:
    """Draw the anchor that proposed these variants, and the slot of it that gave each. Say whether they all differ."""
    start, stop = anchors.first[len(slots)], anchors.first[len(slots) + 1]
    anchor, used = start + pick(anchors.products[: stop - start], uniform(work.random))[0], 0
    for variant in slots[:, 0]:
        source, target = 0, anchors.summed[variant, anchor] * uniform(work.random)
        while source < len(slots) - 1 and (target := target - anchors.conditionals[anchor, source, variant]) > 0:
            source += 1
        used |= 1 << source
    return used == (1 << len(slots)) - 1


@subkernel
def leap(
    terms: Terms,
    cache: RowCache,
    work: Work,
    tally: Tally,
    anchors: Anchors,
    log_count_weight: Floats,
    slots: Integers,
    count: int,
    group: int,
    tries: int,
) -> int:
    """Try so many leaps to the same count or a neighbouring one, and return the new count."""
    first, random, current = anchors.first, work.random, -np.inf
    possible = tries > 0 and first[count + 1] > first[count]
    for slot in range(count):
        possible &= slots[slot, 0] < len(anchors.summed)
    if possible:
        current = _log_weight(terms, cache, work, anchors, slots[:count], flag(False))
        possible = current > -np.inf and _from_distinct_slots(work, anchors, slots[:count])
    for _ in range(tries):
        if group >= 0:
            tally.visits[LEAP, group, count] += 1
        step = int(3 * uniform(random)) - 1
        new_count = count + step
        if not (possible and 0 < new_count < len(log_count_weight) and first[new_count + 1] > first[new_count]):
            continue
        anchor = first[new_count] + int((first[new_count + 1] - first[new_count]) * uniform(random))
        proposed = anchors.slots[:new_count]
        empty = False  # a slot of an anchor has no conditional if rounding has ruled out the others
        for slot in range(new_count):
            proposed[slot, 0] = variant = pick(anchors.conditionals[anchor, slot], uniform(random))[0]
            empty |= anchors.conditionals[anchor, slot, variant] == 0
        offered = -np.inf if empty else _log_weight(terms, cache, work, anchors, proposed, flag(True))
        if step:
            record_event(tally, group, count, LEAP + DOWN * (step < 0), (offered - current) * step)
        if math.log(uniform(random)) < offered - current + log_count_weight[new_count] - log_count_weight[count]:
            count, current = new_count, offered
            for slot in range(count):
                slots[slot, 0], slots[slot, 1] = proposed[slot, 0], proposed[slot, 1]
    return count


@subkernel
def fill_anchors(terms: Terms, cache: RowCache, work: Work, anchors: Anchors) -> None:
    """Fill ``conditionals`` and ``summed``, which come in as zeros."""
    for count in range(1, len(anchors.first) - 1):
        slots = anchors.slots[:count]
        for anchor in range(anchors.first[count], anchors.first[count + 1]):
            for slot in range(count):
                slots[slot, 0], slots[slot, 1] = anchors.members[anchor, slot], 0
            _components(terms, cache, work, anchors, slots, flag(True))
            for slot in range(count):
                swap_slots(slots, slot, count - 1)
                reach = scan(terms, None, cache, work, slots[: count - 1], len(anchors.summed))[2]
                swap_slots(slots, slot, count - 1)
                share = work.spare[SHARE]
                for i in range(reach):
                    anchors.conditionals[anchor, slot, i] = share[i]
                    anchors.summed[i, anchor] += share[i]
