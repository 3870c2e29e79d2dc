"""Let one variant stand for all those outside the pool, so that a scan of the pool is a scan of the locus.

The outsider is drawn with chance q, and weighs its Bayes factor over q. A slot that holds one keeps it as the outsider,
which makes the update an exact Gibbs step on the enlarged state. That takes k values of LD, and no row.
"""

import math

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.cache import RowCache
from finelocus.kernels.components import propose_components
from finelocus.kernels.conditional import OFF, Terms, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.patterns import Patterns
from finelocus.kernels.scalars import uniform
from finelocus.kernels.scan import log_density


@subkernel
def _step_at(cumulative: Floats, target: float) -> int:
    low, high = 0, len(cumulative) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if cumulative[middle] < target else (low, middle)
    return low


@subkernel
def weigh_outsider(
    terms: Terms, patterns: Patterns | None, cache: RowCache, work: Work, chances: Floats, slots: Integers, draw: bool
) -> float:
    """The log of the slots' density over the chance of the last, which is the outsider. If ``draw``, it is drawn.

    ``chances`` rises from 0 to 1, by one step for each variant outside the pool.
    """
    others, pool = len(slots) - 1, len(terms.log_weight) + 1 - len(chances)
    if draw:
        slots[others, 0] = pool + _step_at(chances, uniform(work.random))
    variant, acts = slots[others, 0], 1.0
    for slot in range(others):
        if slots[slot, 0] == variant:
            return -np.inf
    if patterns is not None:
        acts = 1 / (1 + math.exp(-patterns.log_theta))
    log_chance = math.log(chances[variant - pool + 1] - chances[variant - pool])
    for study in range(len(work.lanes)):
        if draw:
            slots[others, 1 + study] = 0 if uniform(work.random) < acts else OFF
        log_chance += math.log(1 - acts if slots[others, 1 + study] == OFF else acts)
        log_chance += propose_components(terms, cache, work, slots, others, study, pool, draw)
    return log_density(terms, patterns, cache, work, slots, pool) - log_chance if log_chance > -np.inf else -np.inf
