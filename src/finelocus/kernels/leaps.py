"""A move that replaces all the slots in a neighbourhood, and so crosses between modes that differ in several.

Anchors are configurations that the chains have visited. A leap picks one, and draws each of its slots in the
neighbourhood from the conditional that it had there. Anchor m thus proposes the variants x with probability
Π_j Q_m(x_j), where Q_m sums its conditionals, provided that each came from a different one of those slots. The move is
Metropolis with the mean of that product over the anchors.
"""

import math
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.components import propose_components
from finelocus.kernels.conditional import OFF, Terms, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.patterns import Patterns, chances_of_acting
from finelocus.kernels.scalars import flag, i64, pick, uniform
from finelocus.kernels.scan import SHARE, copy_slot, hold, log_density, scan, swap_slots
from finelocus.kernels.tally import DOWN, LEAP, Tally, record_event

TRIES = 4  # in one neighbourhood
ODD_PATTERN = 0.1  # the chance of proposing a pattern that the anchors never gave a variant


class Anchors(NamedTuple):
    """Configurations to leap to, over the variants of the pool."""

    members: Integers  # anchor, slot, slot column; the variant is -1 in unused slots
    conditionals: Singles  # anchor, slot, variant
    summed: Singles  # variant, anchor
    acting: Floats  # study, variant: the chance of proposing that it acts there
    # Scratch.
    near: Integers  # by anchor: a bit for each slot in the neighbourhood, then their number
    products: Floats  # by anchor
    slots: Integers


@subkernel
def _log_weight(
    terms: Terms,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    anchors: Anchors,
    slots: Integers,
    kept: int,
    draw: bool,
) -> float:
    """The log of the slots' density over the chance of proposing those after ``kept``.

    If ``draw``, their patterns and components are drawn. Each anchor's share of the chance is left in ``products``.
    """
    products, sizes, total, eligible = anchors.products, anchors.near[1], 0.0, 0
    for m in range(len(products)):
        products[m] = sizes[m] == len(slots) - kept
        eligible += sizes[m] == len(slots) - kept
    for a in range(kept, len(slots)):
        summed = anchors.summed[slots[a, 0]]
        for m in range(len(products)):
            products[m] *= summed[m]
        for b in range(a, kept, -1):  # one order for one set
            if slots[b, 0] == slots[b - 1, 0]:
                return -np.inf
            if slots[b, 0] < slots[b - 1, 0]:
                swap_slots(slots, b, b - 1)
    for m in range(len(products)):
        total += products[m]
    if total == 0:
        return -np.inf
    for m in range(len(products)):
        products[m] /= total
    log_chance = math.log(total / eligible)
    for study in range(len(work.lanes)):
        for a in range(kept, len(slots)):
            chance = anchors.acting[study, slots[a, 0]]
            if draw:
                slots[a, 1 + study] = 0 if uniform(work.random) < chance else OFF
            log_chance += math.log(1 - chance if slots[a, 1 + study] == OFF else chance)
        log_chance += propose_components(terms, cache, work, slots, kept, study, len(anchors.summed), draw)
    if not log_chance > -np.inf:
        return -np.inf
    return log_density(terms, patterns, cache, work, slots, len(anchors.summed)) - log_chance


@subkernel
def _from_distinct_slots(work: Work, anchors: Anchors, variants: Integers) -> bool:
    """Draw the anchor that proposed these variants, and the slot of it that gave each. Say if a leap could have."""
    anchor, used = pick(anchors.products, uniform(work.random))[0], 0
    for j in variants:
        used |= 1 << pick(anchors.conditionals[anchor, :, j], anchors.summed[j, anchor] * uniform(work.random))[0]
    return bool(used == anchors.near[0, anchor])


@subkernel
def _neighbourhood(cache: RowCache, work: Work, anchors: Anchors, inside: Singles) -> None:
    """Make ``inside`` positive for the variants in LD with some anchor's member, above a random level or none."""
    members, pool, level = anchors.members, len(anchors.summed), uniform(work.random) * 0.8 - 0.4
    centre = -1
    while centre < 0:
        centre = members[int(len(members) * uniform(work.random)), int(members.shape[1] * uniform(work.random)), 0]
    place = load_row(cache, centre, pool)
    for j in range(pool):
        inside[j] = -level
    for study in range(len(cache.rows) if level > 0 else 0):
        row = cache.rows[study, place]
        for j in range(pool):
            inside[j] = max(inside[j], abs(row[j]) - np.float32(level))
    bits, sizes = anchors.near[0], anchors.near[1]
    for m in range(len(members)):
        bits[m] = sizes[m] = 0
        for slot in range(members.shape[1]):
            if 0 <= members[m, slot, 0] < pool and inside[members[m, slot, 0]] > 0:
                bits[m] |= 1 << slot
                sizes[m] += 1


@subkernel
def _draw_variants(work: Work, anchors: Anchors, inside: Singles, slots: Integers) -> bool:
    """Fill the slots from an anchor with as many in the neighbourhood. Say whether all fell inside it."""
    products, sizes, eligible, a = anchors.products, anchors.near[1], 0, 0
    for m in range(len(products)):
        products[m] = sizes[m] == len(slots)
        eligible += sizes[m] == len(slots)
    if eligible == 0:
        return False
    anchor = pick(products, eligible * uniform(work.random))[0]
    for slot in range(anchors.members.shape[1]):
        if anchors.near[0, anchor] >> slot & 1:
            slots[a, 0] = j = pick(anchors.conditionals[anchor, slot], uniform(work.random))[0]
            if inside[j] <= 0 or anchors.conditionals[anchor, slot, j] == 0:
                return False
            a += 1
    return True


@subkernel
def leap(
    terms: Terms,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    tally: Tally,
    anchors: Anchors,
    log_count_weight: Floats,
    slots: Integers,
    count: int,
    group: int,
) -> int:
    """Try a few leaps in one neighbourhood, to the same count or a neighbouring one. Return the new count."""
    inside, kept, proposed = work.spare[SHARE, : len(anchors.summed)], i64(0), anchors.slots
    _neighbourhood(cache, work, anchors, inside)
    for slot in range(count):
        if slots[slot, 0] >= len(inside) or inside[slots[slot, 0]] <= 0:
            swap_slots(slots, slot, kept)
            copy_slot(slots[kept], proposed[kept])
            kept += 1
    current = _log_weight(terms, patterns, cache, work, anchors, slots[:count], kept, flag(False))
    possible = current > -np.inf and _from_distinct_slots(work, anchors, slots[kept:count, 0])
    for _ in range(TRIES):
        if group >= 0:
            tally.visits[LEAP, group, count] += 1
        step = int(3 * uniform(work.random)) - 1
        new_count = count + step
        if not (possible and kept <= new_count < len(log_count_weight)):
            continue
        if not _draw_variants(work, anchors, inside, proposed[kept:new_count]):
            continue
        offered = _log_weight(terms, patterns, cache, work, anchors, proposed[:new_count], kept, flag(True))
        if step:
            record_event(tally, group, count, LEAP + DOWN * (step < 0), (offered - current) * step)
        if math.log(uniform(work.random)) < offered - current + log_count_weight[new_count] - log_count_weight[count]:
            count, current = new_count, offered
            for slot in range(kept, count):
                copy_slot(proposed[slot], slots[slot])
    return count


@subkernel
def fill_anchors(terms: Terms, patterns: Patterns | None, cache: RowCache, work: Work, anchors: Anchors) -> None:
    """Fill ``conditionals``, ``summed`` and ``acting``, which come in as zeros."""
    pool, n_studies, share, chance = len(anchors.summed), len(work.lanes), work.spare[SHARE], work.spare[3]
    for anchor in range(len(anchors.members)):
        slots, count = anchors.members[anchor], 0
        for variant in slots[:, 0]:
            count += variant >= 0
        for study in range(n_studies):
            propose_components(terms, cache, work, slots[:count], i64(0), study, pool, flag(True))
        for slot in range(count):
            if slots[slot, 0] >= pool:
                continue
            hold(work, slots[slot], count > 0)
            swap_slots(slots, slot, count - 1)
            reach = scan(terms, patterns, cache, work, slots[: count - 1], pool)[2]
            swap_slots(slots, slot, count - 1)
            for j in range(reach):
                anchors.conditionals[anchor, slot, j] = share[j]
                anchors.summed[j, anchor] += share[j]
            if patterns is not None:
                for study in range(n_studies):
                    chances_of_acting(patterns, work, study, chance[:reach])
                    for j in range(reach):
                        anchors.acting[study, j] += share[j] * chance[j]
    for j in range(pool):
        total, least = 1e-30, ODD_PATTERN / n_studies
        for part in anchors.summed[j]:
            total += part
        for study in range(n_studies):
            anchors.acting[study, j] = (
                min(max(anchors.acting[study, j] / total, least), 1 - least) if n_studies > 1 else 1
            )
