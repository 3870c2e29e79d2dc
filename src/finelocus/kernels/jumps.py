"""Moves that change two slots at once, and so cross between modes: one tagging variant against the pair it tags.

Each redraws one slot from a proposal learnt so far, or resizes its effect. A second slot is summed out exactly before
the move, after it or both, so that the three moves are a merge, a split and an exchange. Rival modes are in LD with
each other, so a move between distant variants is mostly called off before any scan is spent on it.
"""

import math
from typing import NamedTuple

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.conditional import OFF, Terms, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.patterns import Patterns
from finelocus.kernels.scalars import flag, pick, uniform
from finelocus.kernels.scan import draw_slot, hold, log_density, scan
from finelocus.kernels.tally import DOWN, JUMP, Tally, record_event

CHANCE, MEAN, SPREAD = range(3)  # planes of Proposal.effects
RESIZE_SHARE = 0.12  # of the moves: these keep the slot's variant, and change only the size of its effect
MAX_RESIZE = 6  # components, each about 1.3 times the last
LEAST_INTEREST = 0.02  # the chance of going on with a move between unlinked variants
TWIN_R, TWIN_INTEREST = 0.95, 0.1  # one study's ordinary sweeps already swap variants as close as this
HOPELESS = 14.0  # log odds against a move beyond which it is not recorded


class Proposal(NamedTuple):
    """A distribution over the contents of one slot, for the variants of the pool."""

    variants: Singles  # probabilities
    effects: Singles  # study, plane, variant: the chance of acting, and the effect's mean and standard deviation


@subkernel
def swap_slots(slots: Integers, a: int, b: int) -> None:
    """Exchange two rows."""
    for column in range(slots.shape[1]):
        slots[a, column], slots[b, column] = slots[b, column], slots[a, column]


@subkernel
def _closeness(cache: RowCache, a: int, b: int, pool: int) -> float:
    """The largest |r| in any study."""
    place, closest = load_row(cache, a, pool), 0.0
    for study in range(len(cache.rows)):
        closest = max(closest, abs(cache.rows[study, place, b]))
    return closest


@subkernel
def _interest(closeness: float) -> float:
    return min(LEAST_INTEREST + 4 * closeness * closeness, 1.0)


@subkernel
def _partner_interest(cache: RowCache, old: int, new: int, partner: int, pool: int) -> float:
    return _interest(max(_closeness(cache, old, partner, pool), _closeness(cache, new, partner, pool)))


@subkernel
def _proposal_density(terms: Terms, work: Work, proposal: Proposal, slot: Integers, draw: bool) -> float:
    """The probability of proposing the slot's contents. If ``draw``, its components are drawn first."""
    j = slot[0]
    density = float(proposal.variants[j])
    for study in range(len(proposal.effects)):
        chance, spread = proposal.effects[study, CHANCE, j], proposal.effects[study, SPREAD, j] + 0.0
        if draw:
            slot[1 + study] = 0 if uniform(work.random) < chance else OFF
        if slot[1 + study] == OFF:
            density *= 1 - chance
            continue
        if terms.tau[study, j] == 0:
            density *= chance
            continue
        t, s = proposal.effects[study, MEAN, j] / spread, math.sqrt(terms.tau[study, j]) / spread
        total = component_odds(terms.prior.mixture, t, s, work.odds)[0]
        if draw:
            slot[1 + study] = pick(work.odds, total * uniform(work.random))[0]
        density *= chance * work.odds[slot[1 + study]] / total
    return density


@subkernel
def _resized(work: Work, slot: Integers, proposed: Integers) -> bool:
    """Propose the same variant with a far larger or smaller effect in one study. The proposal is symmetric."""
    for column in range(1, len(slot)):
        proposed[column] = slot[column]
    column, components = 1 + int((len(slot) - 1) * uniform(work.random)), len(work.odds)
    step = 1 + int(MAX_RESIZE * uniform(work.random))
    proposed[column] += step if uniform(work.random) < 0.5 else -step
    return bool(slot[column] != OFF and 0 <= proposed[column] < components)


@subkernel
def jump(
    terms: Terms,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    tally: Tally,
    proposal: Proposal,
    log_count_weight: Floats,
    slots: Integers,
    count: int,
    group: int,
    tries: int,
) -> int:
    """Try so many moves within the pool, and return the new count. ``slots`` has two spare last rows."""
    pool, spare, random = len(proposal.variants), len(slots) - 1, work.random
    for _ in range(tries):
        if group >= 0:
            tally.visits[JUMP, group, count] += 1
        move = int(3 * uniform(random))
        before, after = 1 + (move != 0), 1 + (move != 1)  # slots involved
        kept, new_count = count - before, count - before + after
        if kept < 0 or new_count >= len(log_count_weight):
            continue
        for last in range(count - 1, kept - 1, -1):
            swap_slots(slots, last, int((last + 1) * uniform(random)))
        old, resize = slots[kept, 0], uniform(random) < RESIZE_SHARE
        if max(old, slots[count - 1, 0]) >= pool:
            continue
        slots[spare, 0] = new = old if resize else pick(proposal.variants, uniform(random))[0]
        if not resize:
            closeness = _closeness(cache, old, new, pool)
            if uniform(random) > (
                TWIN_INTEREST if closeness > TWIN_R and len(cache.rows) == 1 else _interest(closeness)
            ):
                continue
        interest = _partner_interest(cache, old, new, slots[kept + 1, 0], pool) if before == 2 else 1.0
        taken = False
        for slot in range(kept):
            taken |= slots[slot, 0] == new
        if taken or uniform(random) > interest or (resize and not _resized(work, slots[kept], slots[spare])):
            continue
        for study in range(len(work.lanes)):
            taken |= resize and terms.tau[study, new] == 0 and slots[spare, 1 + study] > 0
        if taken:
            continue

        log_ratio, reach = -math.log(interest), 0
        if not resize:
            log_ratio += math.log(_proposal_density(terms, work, proposal, slots[kept], flag(False)))
            log_ratio -= math.log(_proposal_density(terms, work, proposal, slots[spare], flag(True)))
        for side in range(2):
            if (before if side == 0 else after) == 2:
                hold(work, slots[kept + 1], side == 0)
                base, log_total, reach = scan(terms, patterns, cache, work, slots[: kept + 1], pool)
                log_ratio += (base + log_total) * (2 * side - 1)
            else:
                log_ratio += log_density(terms, patterns, cache, work, slots[: kept + 1], pool) * (2 * side - 1)
            if side == 0:
                swap_slots(slots, kept, spare)
        # A split picks one slot of k, and the merge that undoes it picks an ordered pair of k + 1.
        log_ratio -= (after - before) * math.log(max(count, new_count))
        log_weight = log_count_weight[new_count] - log_count_weight[count]
        if math.isfinite(log_ratio) and log_ratio + log_weight > -HOPELESS:
            if after == 2:
                draw_slot(terms, patterns, work, reach, slots[spare - 1])
                log_ratio += math.log(_partner_interest(cache, old, new, slots[spare - 1, 0], pool))
            if after != before:
                record_event(tally, group, count, JUMP + DOWN * (after == 1), log_ratio * (after - before))
            if math.log(uniform(random)) < log_ratio + log_weight:
                swap_slots(slots, kept + 1, spare - 1)
                count = new_count
                continue
        swap_slots(slots, kept, spare)
    return count
