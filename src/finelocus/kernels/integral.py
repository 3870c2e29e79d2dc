"""A configuration's Bayes factor as a number, for enumeration and for reporting.

With M = L Lᵀ the LD among the members and y = L⁻¹ z, the likelihood ratio is exp(|y|² / 2 - |Lᵀλ - y|² / 2). Taking the
members from last to first, each effect's integral is the one-variant h(t, s), at a t that depends on the effects
already drawn. The product of these is averaged over a lattice of draws.
"""

import math

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.conditional import (
    FREEDOM,
    MIN_RESIDUAL,
    OFF,
    WITH_PRIOR,
    Terms,
    Work,
    extend_factor,
    factorise,
    undiscounted,
)
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.reference import by_reference
from finelocus.kernels.scalars import normal_quantile, pick, uniform

LATTICE = np.sqrt([n for n in range(2, 720) if all(n % d for d in range(2, min(n, 27)))]) % 1  # one step per dimension


@subkernel
def integrate(
    terms: Terms, cache: RowCache, work: Work, slots: Integers, study: int, points: int, draws: Floats
) -> float:
    """Return the log Bayes factor, in one study, of the slots that act there.

    Their components and ``work.inverse_sd`` are left at a draw from the posterior. ``draws`` is 4 by slots, scratch.
    """
    size = len(cache.place)
    count, log_bf, chi2 = factorise(terms, cache, work, slots, study, size)
    if log_bf == -np.inf or count == 0:
        return log_bf
    factor, mixture, variants = work.factor[WITH_PRIOR], terms.prior.mixture, work.members[0]
    effects, components, chosen, shift = draws[0], draws[1], draws[2], draws[3]
    explained = 0.0
    for a in range(count):
        row = cache.rows[study, load_row(cache, variants[a], size)]
        for b in range(a):
            factor[a, b] = row[variants[b]]
        extend_factor(factor, a, 1.0 + terms.extra[study, variants[a]], terms.scores[study, variants[a]] + 0.0)
        explained += factor[a, -1] ** 2
        shift[a] = uniform(work.random)
    freedom, sd_shift = terms.studies[study, FREEDOM], uniform(work.random)
    residual = max(1 - explained / freedom, MIN_RESIDUAL) if freedom > 0 else 1.0
    log_bf = -freedom / 2 * math.log(residual) if freedom > 0 else explained / 2
    top, total = -np.inf, 0.0
    for point in range(points if count > 1 or freedom > 0 else 1):
        inverse_sd, log_weight = 1.0, 0.0
        if freedom > 0:  # 1/σ² is a scaled χ², drawn by Wilson and Hilferty's cube
            deviate, spread = normal_quantile((sd_shift + point * LATTICE[-1]) % 1), 2 / (9 * freedom)
            inverse_sd = math.sqrt(max(1 - spread + deviate * math.sqrt(spread), 0.01) ** 3 / residual)
        for a in range(count - 1, -1, -1):
            t = factor[a, -1] * inverse_sd
            for b in range(a + 1, count):
                t -= factor[b, a] * effects[b]
            s = factor[a, a] * math.sqrt(terms.tau[study, variants[a]])
            mass, h = component_odds(mixture, t, s, work.odds)
            log_weight += h
            step = 1 / points if a == count - 1 else LATTICE[a]
            c, within = pick(work.odds, mass * ((shift[a] + point * step) % 1))
            components[a] = c
            if a > 0:
                mean, variance = s * mixture[1, c], s * s * mixture[2, c]
                shrink = variance / (1 + variance)
                effects[a] = (mean + shrink * (t - mean) + math.sqrt(shrink) * normal_quantile(within)) / factor[a, a]
        if log_weight > top:
            top, total = log_weight, total * math.exp(top - log_weight)
        weight = math.exp(log_weight - top)
        total += weight
        if uniform(work.random) * total <= weight:
            work.inverse_sd[study] = inverse_sd
            for a in range(count):
                chosen[a] = components[a]
    a = 0
    for slot in range(len(slots)):
        if slots[slot, 1 + study] != OFF:
            slots[slot, 1 + study] = int(chosen[a])
            a += 1
    log_bf += undiscounted(terms, study, count, chi2)
    return log_bf + top + math.log(total / (point + 1))


@kernel
def integrate_all(
    terms: Terms, cache: RowCache, work: Work, configurations: Integers, points: Integers, draws: Floats, out: Floats
) -> None:
    """Fill ``out`` with the log Bayes factor of each of ``configurations`` (configuration, slot, slot column).

    A configuration's lattice is seeded by its variants, so its value does not depend on what else is evaluated.
    """
    terms, cache, work = by_reference(terms), by_reference(cache), by_reference(work)
    for i in range(len(out)):
        out[i], work.random[0] = 0.0, 0
        for slot in range(configurations.shape[1]):
            work.random[0] = work.random[0] * np.uint64(1_000_003) + np.uint64(configurations[i, slot, 0])
        for study in range(len(work.lanes)):
            out[i] += integrate(terms, cache, work, configurations[i], study, points[i], draws)
