"""Propose the mixture components of new slots, one at a time, from their effects' joint estimate."""

import math

import numpy as np

from finelocus.arrays import Integers
from finelocus.kernels.cache import RowCache, between, load_row
from finelocus.kernels.conditional import OFF, WITH_PRIOR, Terms, Work
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.moments import impose_prior, invert
from finelocus.kernels.scalars import pick, uniform

VAGUE = 1e-3  # prior precision of the effects whose components are yet to be drawn


@subkernel
def propose_components(
    terms: Terms, cache: RowCache, work: Work, slots: Integers, kept: int, study: int, pool: int, draw: bool
) -> float:
    """The log chance of proposing one study's components for the slots after ``kept``. If ``draw``, they are drawn."""
    moments, mixture, own, count = work.factor[WITH_PRIOR], terms.prior.mixture, work.members[0], 0
    for slot in range(len(slots)):
        if slots[slot, 1 + study] != OFF and terms.tau[study, slots[slot, 0]] > 0:
            own[count] = slot
            count += 1
    if count == 0 or own[count - 1] < kept:
        return 0.0
    for a in range(count):
        j, component = slots[own[a], 0], slots[own[a], 1 + study]
        if j < pool:
            load_row(cache, j, pool)
        for b in range(a):
            moments[a, b] = moments[b, a] = between(cache, study, j, slots[own[b], 0])
        tau = float(terms.tau[study, j])
        precision = 1 / (mixture[2, component] * tau) if own[a] < kept else VAGUE
        moments[a, a] = 1 + precision
        moments[a, count] = terms.scores[study, j] * work.inverse_sd[study]
        moments[a, count] += precision * mixture[1, component] * math.sqrt(tau) if own[a] < kept else 0.0
    if invert(moments, count)[1] <= 0:
        return -np.inf
    probability = 1.0
    for a in range(count):
        if own[a] >= kept:
            tau, sd = float(terms.tau[study, slots[own[a], 0]]), math.sqrt(moments[a, a])
            total = component_odds(mixture, moments[a, count] / sd, math.sqrt(tau) / sd, work.odds)[0]
            if draw:
                slots[own[a], 1 + study] = pick(work.odds, total * uniform(work.random))[0]
            component = slots[own[a], 1 + study]
            probability *= work.odds[component] / total
            impose_prior(moments, count, a, mixture[1, component] * math.sqrt(tau), mixture[2, component] * tau)
    return np.log(probability)
