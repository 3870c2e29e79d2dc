"""Sum a slot over its patterns: the subsets of independent studies in which its variant acts."""

import math
from typing import NamedTuple

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.conditional import ACTIVE, OFF, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.scalars import f32, fast_exp, fast_log, uniform

OFF_WEIGHT, ON_WEIGHT, LOG_SCALE, ONE, TOTAL, MORE = range(2, 8)  # planes of Work.spare; MORE has one for each part


class Patterns(NamedTuple):
    """A pattern of one study has prior probability ``single`` θ, and one of m > 1 has Σ weight (θ lift)^m."""

    single: float
    log_theta: float
    parts: Singles  # rows of weight and lift
    log_prior: Floats  # of one pattern, by m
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
    return patterns.log_prior[acting]


@subkernel
def sum_patterns(patterns: Patterns, work: Work, log_bf: Singles) -> None:
    """Fill ``log_bf`` with the leading variants' log Bayes factors over all patterns, in time linear in the studies.

    The ACTIVE lanes come in as each study's log BF, and leave as log(θ BF). ONE gets the sum of θ BF, MORE each part's
    share of the answer, and TOTAL the answer. All are divided by Π max(θ BF, 1), whose log is in LOG_SCALE.
    """
    size, log_theta, none = len(log_bf), f32(patterns.log_theta), log_bf
    log_scale, one, total = work.spare[LOG_SCALE], work.spare[ONE], work.spare[TOTAL]
    off, on = work.spare[OFF_WEIGHT], work.spare[ON_WEIGHT]
    for i in range(size):
        none[i], one[i], log_scale[i] = 1, 0, 0
    for study in range(len(work.lanes)):
        own = work.lanes[study, ACTIVE]
        for i in range(size):
            own[i] += log_theta
            log_scale[i] += max(own[i], f32(0))
            off[i], on[i] = _off_and_on(own[i])
        for part in range(len(patterns.parts)):
            more, lift = work.spare[MORE + part], patterns.parts[part, 1]
            pair = patterns.parts[part, 0] * lift * lift
            for i in range(size):
                more[i] = more[i] * (off[i] + lift * on[i]) + pair * one[i] * on[i] if study else f32(0)
        for i in range(size):
            one[i] = one[i] * off[i] + none[i] * on[i]
            none[i] *= off[i]
    for i in range(size):
        total[i] = f32(patterns.single) * one[i]
    for part in range(len(patterns.parts)):
        more = work.spare[MORE + part]
        for i in range(size):
            total[i] += more[i]
    for i in range(size):
        log_bf[i] = log_scale[i] + fast_log(total[i])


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
    log_scale, one, total = work.spare[LOG_SCALE], work.spare[ONE], work.spare[TOTAL]
    own, single, odds = work.lanes[study, ACTIVE], f32(patterns.single), work.spare[OFF_WEIGHT]
    for i in range(len(out)):
        odds[i] = fast_exp(min(own[i], f32(40)))
    for i in range(len(out)):
        out[i] = single * fast_exp(own[i] - log_scale[i])  # acting there alone
    for part in range(len(patterns.parts)):
        more, weight, lift = work.spare[MORE + part], patterns.parts[part, 0], patterns.parts[part, 1]
        for i in range(len(out)):
            # The patterns in which some other study acts: each is as likely with this study as its odds say.
            others = more[i] + weight * lift * max(one[i] - fast_exp(own[i] - log_scale[i]), f32(0))
            out[i] += others * (lift * odds[i] / (f32(1) + lift * odds[i]))
    for i in range(len(out)):
        out[i] = min(out[i] / max(total[i], f32(1e-37)), f32(1))


@subkernel
def draw_pattern(patterns: Patterns, work: Work, variant: int, slot: Integers) -> None:
    """Set the slot's components to 0 in the studies where it acts, and to OFF elsewhere."""
    single, several, lift, total = 1.0, 0.0, 1.0, patterns.single * work.spare[ONE, variant]
    for part in range(len(patterns.parts)):
        total += work.spare[MORE + part, variant]
        if uniform(work.random) * total < work.spare[MORE + part, variant]:
            single, several, lift = 0.0, 1.0, patterns.parts[part, 1] + 0.0
    # Going backwards: the chance of acting in each study, given that none, one or more of those before it do.
    chance, given_none, given_one = work.moments, 0.0, single
    for study in range(len(chance) - 1, -1, -1):
        odds = lift * math.exp(min(work.lanes[study, ACTIVE, variant] + 0.0, 600.0))
        off, on = 1 / (1 + odds), odds / (1 + odds)
        first, second = on * given_one, on * several
        given_none, given_one = off * given_none + first, off * given_one + second
        chance[study, 0], chance[study, 1] = first / max(given_none, 1e-300), second / max(given_one, 1e-300)
        chance[study, 2] = on
    acting = 0
    for study in range(len(chance)):
        acts = uniform(work.random) < chance[study, min(acting, 2)]
        slot[1 + study] = 0 if acts else OFF
        acting += acts
