"""Sum a slot over its patterns: the subsets of independent studies in which its variant acts."""

import math
from typing import NamedTuple

import numpy as np

from finelocus.kernels.conditional import ACTIVE, OFF, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.rows import Floats, Integers, Singles
from finelocus.kernels.scalars import f32, fast_exp, i64, uniform


class Patterns(NamedTuple):
    """A pattern of m studies has prior probability θ^m times ``single`` (m = 1) or ``several`` (m > 1)."""

    single: float
    several: float
    log_theta: float
    omega: Floats  # the inverse of the correlation between the studies' z; empty if they are independent
    # Scratch space for correlated studies.
    factor: Floats  # Cholesky factor over the effects of all studies, with the solved scores as its last column
    effects: Integers  # rows: each effect's variant and study
    loadings: Floats  # study, effect
    moments: Floats
    particles: Integers  # a slot for each survivor
    held: Integers  # the contents of the slot being scanned; its variant is -1 if the slot is new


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
    """Add to ``log_bf`` each survivor's log Bayes factor over all patterns, in time linear in the studies.

    The ACTIVE lanes come in as each study's log(θ BF).
    """
    size = len(log_bf)
    none, one, more = work.spare[4, :size], work.spare[5, :size], work.spare[6, :size]
    for i in range(size):
        none[i], one[i], more[i] = 1, 0, 0
    for study in range(len(work.lanes)):
        own = work.lanes[study, ACTIVE]
        for i in range(size):
            small = fast_exp(-abs(own[i]))
            off, on = (small, f32(1)) if own[i] > 0 else (f32(1), small)
            more[i] = more[i] * (off + on) + one[i] * on
            one[i] = one[i] * off + none[i] * on
            none[i] *= off
        for i in range(size):
            log_bf[i] += max(own[i], f32(0))
    for i in range(size):
        log_bf[i] += math.log(f32(patterns.single) * one[i] + f32(patterns.several) * more[i])


@subkernel
def _odds_of_acting(patterns: Patterns, work: Work, survivor: int, study: int, first: int, acting: int) -> float:
    """The probability that a survivor acts in ``study``, given that it acts in ``acting`` of those before ``first``."""
    none, one, more = 1.0, 0.0, 0.0
    for other in range(first, len(work.lanes)):
        if other != study:
            own = work.lanes[other, ACTIVE, survivor]
            small = float(fast_exp(-abs(own)))
            off, on = (small, 1.0) if own > 0 else (1.0, small)
            none, one, more = none * off, one * off + none * on, more * (off + on) + one * on
    from_none = patterns.single * one + patterns.several * more
    from_one = patterns.single * none + patterns.several * (one + more)
    from_more = patterns.several * (none + one + more)
    without = from_none if acting == 0 else from_one if acting == 1 else from_more
    within = (from_one if acting == 0 else from_more) * math.exp(min(work.lanes[study, ACTIVE, survivor], 600.0))
    return within / (within + without) if within > 0 else 0.0


@subkernel
def probability_of_acting(patterns: Patterns, work: Work, survivor: int, study: int) -> float:
    """The probability that a survivor of the last scan, if chosen, acts in the study."""
    if len(patterns.omega):
        return 1.0 * (patterns.particles[survivor, 1 + study] != OFF)
    return _odds_of_acting(patterns, work, survivor, study, i64(0), i64(0))


@subkernel
def draw_pattern(patterns: Patterns, work: Work, survivor: int, slot: Integers) -> None:
    """Set the slot's components to 0 in the studies where it acts, and to OFF elsewhere."""
    acting = i64(0)
    for study in range(len(work.lanes)):
        acts = uniform(work.random) < _odds_of_acting(patterns, work, survivor, study, study, acting)
        slot[1 + study] = 0 if acts else OFF
        acting += acts
