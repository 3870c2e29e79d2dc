"""A configuration's Bayes factor as a number, for enumeration and for reporting.

With M = L Lᵀ the LD among the members and y = L⁻¹ z, the likelihood ratio is exp(|y|² / 2 - |Lᵀλ - y|² / 2). Taking the
members from last to first, each effect's integral is the one-variant h(t, s), at a t that depends on the effects
already drawn. The product of these is averaged over a lattice of draws.
"""

import math

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.cache import RowCache, load_row
from finelocus.kernels.compiler import by_reference
from finelocus.kernels.conditional import (
    MIN_RESIDUAL,
    WITH_PRIOR,
    Terms,
    Work,
    extend_factor,
    factorise,
)
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.overlap import fill_precision
from finelocus.kernels.patterns import Patterns
from finelocus.kernels.scalars import i64, normal_quantile, pick, uniform

LATTICE = np.sqrt([n for n in range(2, 720) if all(n % d for d in range(2, min(n, 27)))]) % 1  # one step per dimension


@subkernel
def _over_effects(
    terms: Terms, work: Work, slots: Integers, factor: Floats, count: int, freedom: float, points: int
) -> float:
    """The log Bayes factor of ``work.effects``, whose precision and scores have been factorised."""
    mixture, variants, studies = terms.prior.mixture, work.effects[0], work.effects[1]
    effects, components, chosen, shift = work.draws[0], work.draws[1], work.draws[2], work.draws[3]
    explained = 0.0
    for a in range(count):
        explained += factor[a, -1] ** 2
        shift[a] = uniform(work.random)
    sd_shift = uniform(work.random)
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
            s = factor[a, a] * math.sqrt(terms.tau[studies[a], variants[a]])
            mass, h = component_odds(mixture, t, s, work.odds)
            log_weight += h
            step = 1 / points if a == count - 1 else LATTICE[a % len(LATTICE)]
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
            work.inverse_sd[studies[0]] = inverse_sd
            for a in range(count):
                chosen[a] = components[a]
    for a in range(count):
        for slot in range(len(slots)):
            if slots[slot, 0] == variants[a]:
                slots[slot, 1 + studies[a]] = int(chosen[a])
    return log_bf + top + math.log(total / (point + 1))


@subkernel
def integrate(terms: Terms, cache: RowCache, work: Work, slots: Integers, study: int, points: int) -> float:
    """Return the log Bayes factor, in one study, of the slots that act there.

    Their components and ``work.inverse_sd`` are left at a draw from the posterior.
    """
    size, factor, variants = len(cache.place), work.factor[WITH_PRIOR], work.members[0]
    count, log_bf, _ = factorise(terms, cache, work, slots, study, size)
    if log_bf == -np.inf or count == 0:
        return log_bf
    for a in range(count):
        work.effects[0, a], work.effects[1, a] = variants[a], study
        row = cache.rows[study, load_row(cache, variants[a], size)]
        for b in range(a):
            factor[a, b] = row[variants[b]]
        extend_factor(factor, a, 1.0, terms.scores[study, variants[a]] + 0.0)
    return _over_effects(terms, work, slots, factor, count, terms.freedom[study], points)


@subkernel
def _integrate_correlated(
    terms: Terms, patterns: Patterns, cache: RowCache, work: Work, slots: Integers, points: int
) -> float:
    """As ``integrate``, for all the studies that are correlated with another."""
    factor, count = work.joint_factor, i64(0)
    for study in range(len(work.lanes)):
        if patterns.omega[study, study] > 1:
            members, alone, _ = factorise(terms, cache, work, slots, study, len(cache.place))
            if alone == -np.inf:
                return alone
            for variant in work.members[0, :members]:
                work.effects[0, count], work.effects[1, count] = variant, study
                fill_precision(patterns, cache, work, count)
                if extend_factor(factor, count, factor[count, count], patterns.scores[study, variant] + 0.0) <= 0:
                    return -np.inf
                count += 1
    return _over_effects(terms, work, slots, factor, count, np.float64(0), points) if count else 0.0


@kernel
def integrate_all(
    terms: Terms,
    patterns: Patterns | None,
    cache: RowCache,
    work: Work,
    configurations: Integers,
    points: Integers,
    out: Floats,
) -> None:
    """Fill ``out`` with the log Bayes factor of each of ``configurations`` (configuration, slot, slot column).

    A configuration's lattice is seeded by its variants, so its value does not depend on what else is evaluated.
    ``patterns`` is None unless some studies are correlated.
    """
    terms, cache, work, overlap = by_reference(terms), by_reference(cache), by_reference(work), by_reference(patterns)
    for i in range(len(out)):
        out[i], work.random[0], slots = 0.0, 0, configurations[i]
        for slot in range(len(slots)):
            work.random[0] = work.random[0] * np.uint64(1_000_003) + np.uint64(slots[slot, 0])
        for study in range(len(work.lanes)):
            if patterns is not None:  # noqa: SIM102 - numba prunes only a lone test for None
                if overlap.omega[study, study] > 1:
                    continue
            out[i] += integrate(terms, cache, work, slots, study, points[i])
        if patterns is not None:
            out[i] += _integrate_correlated(terms, overlap, cache, work, slots, points[i])
