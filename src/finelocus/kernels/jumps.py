"""Moves that change two slots at once, and so cross between modes: one tagging variant against the pair it tags.

Each redraws one slot from a proposal learnt so far, or resizes its effect. A second slot is summed out exactly before
the move, after it or both, so that the three moves are a merge, a split and an exchange.
"""

import math
from typing import NamedTuple

from finelocus.kernels.cache import RowCache
from finelocus.kernels.conditional import OFF, Model, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.patterns import Patterns
from finelocus.kernels.rows import Floats, Integers, Singles
from finelocus.kernels.scalars import flag, pick, uniform
from finelocus.kernels.scan import draw_slot, hold, log_density, scan
from finelocus.kernels.tally import DOWN, JUMP, Tally, record_event

CHANCE, MEAN, SPREAD = range(3)  # planes of Proposal.effects
RESIZE_SHARE = 0.4  # of the moves: these keep the slot's variant, and change only the size of its effect
MAX_RESIZE = 6  # components, each about 1.3 times the last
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
def _proposal_density(model: Model, work: Work, proposal: Proposal, slot: Integers, draw: bool) -> float:
    """The probability of proposing the slot's contents, which are first drawn if ``draw``."""
    if draw:
        slot[0] = pick(proposal.variants, uniform(work.random))[0]
    j = slot[0]
    density = float(proposal.variants[j])
    for study in range(len(proposal.effects)):
        chance, spread = proposal.effects[study, CHANCE, j], proposal.effects[study, SPREAD, j] + 0.0
        if draw:
            slot[1 + study] = 0 if uniform(work.random) < chance else OFF
        if slot[1 + study] == OFF:
            density *= 1 - chance
            continue
        t, s = proposal.effects[study, MEAN, j] / spread, math.sqrt(model.tau[study, j]) / spread
        total = component_odds(model.prior.mixture, t, s, work.odds)[0]
        if draw:
            slot[1 + study] = pick(work.odds, total * uniform(work.random))[0]
        density *= chance * work.odds[slot[1 + study]] / total
    return density


@subkernel
def _resized(work: Work, slot: Integers, proposed: Integers) -> bool:
    """Propose the same variant with a far larger or smaller effect in one study. The proposal is symmetric."""
    for column in range(len(slot)):
        proposed[column] = slot[column]
    column, components = 1 + int((len(slot) - 1) * uniform(work.random)), len(work.odds)
    step = 1 + int(MAX_RESIZE * uniform(work.random))
    proposed[column] += step if uniform(work.random) < 0.5 else -step
    return bool(slot[column] != OFF and 0 <= proposed[column] < components)


@subkernel
def jump(
    model: Model,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    tally: Tally,
    proposal: Proposal,
    log_count_weight: Floats,
    slots: Integers,
    count: int,
    group: int,
) -> int:
    """Try one move within the pool, and return the new count. ``slots`` has a spare last row."""
    pool, spare = len(proposal.variants), len(slots) - 1
    tally.visits[JUMP, group, count] += 1
    move = int(3 * uniform(work.random))
    before, after = 1 + (move != 0), 1 + (move != 1)  # slots involved
    kept, new_count = count - before, count - before + after
    if kept < 0 or new_count >= len(log_count_weight):
        return count
    for last in range(count - 1, kept - 1, -1):
        swap_slots(slots, last, int((last + 1) * uniform(work.random)))
        if slots[last, 0] >= pool:
            return count
    log_old = log_new = 0.0
    if uniform(work.random) < RESIZE_SHARE:
        if not _resized(work, slots[kept], slots[spare]):
            return count
    else:
        log_old = -math.log(_proposal_density(model, work, proposal, slots[kept], flag(False)))
        log_new = -math.log(_proposal_density(model, work, proposal, slots[spare], flag(True)))
        for slot in range(kept):
            if slots[slot, 0] == slots[spare, 0]:
                return count
    survivors = 0
    for side in range(2):
        if (before if side == 0 else after) == 2:
            hold(patterns, slots[kept + 1], side == 0)
            base, log_total, survivors = scan(model, patterns, cache, work, slots[: kept + 1], pool)
            weight = base + log_total
        else:
            weight = log_density(model, patterns, cache, work, slots[: kept + 1], pool)
        if side == 0:
            log_old += weight
            swap_slots(slots, kept, spare)
        else:
            log_new += weight
    # A split picks one slot of k, and the merge that undoes it picks an ordered pair of k + 1.
    log_ratio = log_new - log_old - (after - before) * math.log(max(count, new_count))
    log_accept = log_ratio + log_count_weight[new_count] - log_count_weight[count]
    if after != before and log_accept > -HOPELESS:
        record_event(tally, group, count, JUMP + DOWN * (after == 1), log_ratio * (after - before))
    if not (math.isfinite(log_ratio) and math.log(uniform(work.random)) < log_accept):
        swap_slots(slots, kept, spare)
        return count
    if after == 2:
        draw_slot(model, patterns, work, survivors, slots[kept + 1])
    return new_count
