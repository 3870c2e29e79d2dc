"""Sum a slot over its patterns: the subsets of independent studies in which its variant acts."""

import math
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.conditional import ACTIVE, OFF, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.scalars import f32, fast_exp, fast_log, i64, uniform

NONE, ONE, MORE = 4, 5, 6  # planes of Work.spare


class Patterns(NamedTuple):
    """A pattern of m studies has prior probability θ^m times ``single`` (m = 1) or ``several`` (m > 1)."""

    single: float
    several: float
    log_theta: float
    # The rest are empty if the studies are independent.
    omega: Floats  # the inverse of the correlation between the studies' z
    whitening: Singles  # variant, study, u: the weight of its effect in the part of study u's z that is u's own
    scores: Singles  # study, variant: of each effect, from all the studies


@subkernel
def log_pattern_prior(patterns: Patterns, slot: Integers) -> float:
    """The log prior probability of one slot's pattern."""
    acting = 0
    for study in range(len(slot) - 1):
        acting += slot[1 + study] != OFF
    if acting == 0:
        return -np.inf
    return math.log(patterns.single if acting == 1 else patterns.several) + acting * patterns.log_theta


@subkernel
def sum_patterns(patterns: Patterns, work: Work, log_bf: Singles) -> None:
    """Fill ``log_bf`` with the leading variants' log Bayes factors over all patterns, in time linear in the studies.

    The ACTIVE lanes come in as each study's log BF, and leave as log(θ BF). The NONE, ONE and MORE planes get the
    weights of acting in so many studies, each divided by the product of max(θ BF, 1).
    """
    size, log_theta = len(log_bf), f32(patterns.log_theta)
    none, one, more = work.spare[NONE], work.spare[ONE], work.spare[MORE]
    for i in range(size):
        none[i], one[i] = 1, 0
    for i in range(size):
        more[i], log_bf[i] = 0, 0
    for study in range(len(work.lanes)):
        own = work.lanes[study, ACTIVE]
        for i in range(size):
            own[i] += log_theta
            log_bf[i] += max(own[i], f32(0))
        for i in range(size):
            off, on = _off_and_on(own[i])
            more[i] = more[i] * (off + on) + one[i] * on
            one[i] = one[i] * off + none[i] * on
            none[i] *= off
    single, several = f32(patterns.single), f32(patterns.several)
    for i in range(size):
        log_bf[i] += fast_log(single * one[i] + several * more[i])


@subkernel
def _off_and_on(log_odds: float) -> tuple[float, float]:
    small = fast_exp(-abs(log_odds))
    return small if log_odds > 0 else f32(1), f32(1) if log_odds > 0 else small


@subkernel
def chances_of_acting(patterns: Patterns, work: Work, study: int, out: Singles) -> None:
    """Fill ``out`` with the probability that each leading variant of the last scan, if chosen, acts in the study."""
    if len(patterns.omega):
        for i in range(len(out)):
            out[i] = work.particles[i, 1 + study] != OFF
        return
    none, one, more, own = work.spare[NONE], work.spare[ONE], work.spare[MORE], work.lanes[study, ACTIVE]
    single, several = f32(patterns.single), f32(patterns.several)
    for i in range(len(out)):
        out[i] = 0
    for other in range(len(work.lanes)):
        others = work.lanes[other, ACTIVE]
        for i in range(len(out) if other != study else 0):
            out[i] -= max(others[i], f32(0))
    for i in range(len(out)):
        off, on = _off_and_on(own[i])
        alone, anyhow = fast_exp(out[i]), (none[i] + one[i] + more[i]) / (off + on)  # weights of the other studies
        total = max(single * one[i] + several * more[i], f32(1e-37))
        out[i] = min(on * (single * alone + several * max(anyhow - alone, f32(0))) / total, f32(1))


@subkernel
def _chance_given_earlier(patterns: Patterns, work: Work, variant: int, study: int, acting: int) -> float:
    """The probability that a variant acts in ``study``, given that it acts in so many of the studies before it."""
    none, one, more = 1.0, 0.0, 0.0
    for later in range(study + 1, len(work.lanes)):
        off, on = _off_and_on(work.lanes[later, ACTIVE, variant])
        none, one, more = none * off, one * off + none * on, more * (off + on) + one * on
    from_none = patterns.single * one + patterns.several * more
    from_one = patterns.single * none + patterns.several * (one + more)
    from_more = patterns.several * (none + one + more)
    without = from_none if acting == 0 else from_one if acting == 1 else from_more
    within = (from_one if acting == 0 else from_more) * math.exp(min(work.lanes[study, ACTIVE, variant], 600.0))
    return within / (within + without) if within > 0 else 0.0


@subkernel
def draw_pattern(patterns: Patterns, work: Work, variant: int, slot: Integers) -> None:
    """Set the slot's components to 0 in the studies where it acts, and to OFF elsewhere."""
    acting = i64(0)
    for study in range(len(work.lanes)):
        acts = uniform(work.random) < _chance_given_earlier(patterns, work, variant, study, acting)
        slot[1 + study] = 0 if acts else OFF
        acting += acts
