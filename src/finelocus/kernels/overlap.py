"""Weigh a slot's candidates when the studies share people, so that their z are correlated.

Effects in different studies then meet in the likelihood, and the sum over patterns no longer
factorises. Instead each candidate draws one pattern with its components, and is weighed by importance sampling. The
variant that the slot holds keeps its own, which makes the update an exact Gibbs step on the enlarged state. That is
slow, so unpromising candidates are weighed only now and then, and count for more when they are.
"""

import math

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, between
from finelocus.kernels.conditional import ACTIVE, OFF, OFFSET, PRECISION, SCORE, Terms, Work, extend_factor
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import component_odds, look_up
from finelocus.kernels.moments import impose_prior, invert
from finelocus.kernels.patterns import Patterns, log_pattern_prior
from finelocus.kernels.scalars import f32, fast_exp, i64, largest, pick, uniform

WEIGHED, LEAST_CHANCE = 64, 0.002  # candidates in a scan, on average and at most; and any one's chance


@subkernel
def _precision(patterns: Patterns, cache: RowCache, j: int, s: int, k: int, t: int) -> float:
    """Between the effects of variant j in study s and of k in t."""
    left, right, total = patterns.whitening[j, s], patterns.whitening[k, t], 0.0
    for u in range(len(left)):
        total += left[u] * right[u] * (1.0 if j == k else between(cache, u, j, k))
    return total


@subkernel
def fill_precision(patterns: Patterns, cache: RowCache, work: Work, a: int) -> None:
    """Fill row a of ``joint_factor`` with the precision between effect a and those up to it."""
    variants, studies = work.effects[0], work.effects[1]
    for b in range(a + 1):
        work.joint_factor[a, b] = _precision(patterns, cache, variants[a], studies[a], variants[b], studies[b])


@subkernel
def factorise_effects(
    terms: Terms, patterns: Patterns, cache: RowCache, work: Work, slots: Integers
) -> tuple[int, float]:
    """Return the number of effects in all studies, and their log Bayes factor."""
    factor, effects, mixture = work.joint_factor, work.effects, terms.prior.mixture
    count, log_bf = i64(0), 0.0
    for slot in range(len(slots)):
        j = slots[slot, 0]
        for s in range(len(work.lanes)):
            component, tau = slots[slot, 1 + s], float(terms.tau[s, j])
            if component == OFF or tau == 0:
                continue
            effects[0, count], effects[1, count] = j, s
            fill_precision(patterns, cache, work, count)
            mean, variance = mixture[1, component] * math.sqrt(tau), mixture[2, component] * tau
            score = patterns.scores[s, j] * work.inverse_sd[s] + mean / variance
            pivot = extend_factor(factor, count, factor[count, count] + 1 / variance, score)
            if pivot <= 0:
                return count, -np.inf
            log_bf += (
                mixture[0, component] + (factor[count, -1] ** 2 - mean**2 / variance - math.log(variance * pivot)) / 2
            )
            count += 1
    return count, log_bf


@subkernel
def _estimate(patterns: Patterns, cache: RowCache, work: Work, count: int, j: int) -> tuple[float, float]:
    """Leave in ``moments`` the covariance of variant j's estimated effects, with the estimates as its last column.

    Returns the χ² of those effects, and the log determinant of their precision.
    """
    factor, effects, loadings, moments = work.joint_factor, work.effects, work.loadings, work.moments
    n_studies = len(moments)
    for s in range(n_studies):
        score = patterns.scores[s, j] * work.inverse_sd[s]
        for a in range(count):
            value = _precision(patterns, cache, effects[0, a], effects[1, a], j, s)
            for b in range(a):
                value -= factor[a, b] * loadings[s, b]
            loadings[s, a] = value = value / factor[a, a]
            score -= value * factor[a, -1]
        moments[s, n_studies] = score
        for t in range(s + 1):
            value = _precision(patterns, cache, j, s, j, t)
            for a in range(count):
                value -= loadings[s, a] * loadings[t, a]
            moments[s, t] = moments[t, s] = value
    chi2, determinant = invert(moments, n_studies)
    return chi2, np.log(determinant)


@subkernel
def _particle(terms: Terms, patterns: Patterns, work: Work, variant: int, slot: Integers, draw: bool) -> float:
    """Go through the studies, drawing (or reading) whether the effect is there. Return the log importance weight."""
    moments, mixture, n_studies = work.moments, terms.prior.mixture, len(work.moments)
    t2, s2, h = work.spare[2, :1], work.spare[3, :1], work.spare[4, :1]
    log_weight, acting = 0.0, 0
    for s in range(n_studies):
        estimate, variance, tau = moments[s, n_studies], moments[s, s], float(terms.tau[s, variant])
        t2[0], s2[0], h[0] = estimate**2 / variance, tau / variance, 0
        absent = -t2[0] / 2
        look_up(terms.prior, t2, s2, work.cells, h)
        on = (h[0] + work.lanes[s, OFFSET, variant] if tau > 0 else absent) + patterns.log_theta
        off = -np.inf if acting == 0 and s == n_studies - 1 else absent
        if max(on, off) == -np.inf:
            return -np.inf
        either = max(on, off) + math.log1p(math.exp(-abs(on - off)))
        log_weight += either - math.log(variance) / 2
        if draw:
            slot[1 + s] = 0 if math.log(uniform(work.random)) < on - either else OFF
            if slot[1 + s] != OFF and tau > 0:
                total = component_odds(mixture, estimate / math.sqrt(variance), math.sqrt(tau / variance), work.odds)[0]
                slot[1 + s] = pick(work.odds, total * uniform(work.random))[0]
        component = slot[1 + s]
        mean, spread = 0.0, 0.0
        if component != OFF:
            mean, spread, acting = mixture[1, component] * math.sqrt(tau), mixture[2, component] * tau, acting + 1
        impose_prior(moments, n_studies, s, mean, spread)
    return log_weight + log_pattern_prior(patterns, slot) - acting * patterns.log_theta


@subkernel
def _chances_of_weighing(terms: Terms, omega: Floats, work: Work, chance: Singles) -> None:
    """In proportion to the root of a rough weight, for which each study is conditioned on its own effects."""
    size, log_weight = len(chance), terms.log_weight
    for i in range(size):
        chance[i] = log_weight[i] / f32(2)
    for s in range(len(omega)):
        x, v, offset = work.lanes[s, SCORE], work.lanes[s, PRECISION], work.lanes[s, OFFSET]
        t = work.lanes[s, ACTIVE]
        for i in range(size):
            t[i] = x[i] / np.sqrt(max(v[i], f32(1e-6))) if offset[i] > f32(-np.inf) else f32(0)
        for other in range(s + 1):
            earlier, scale = work.lanes[other, ACTIVE], f32(omega[s, other] / (4 if other == s else 2))
            for i in range(size):
                chance[i] += scale * t[i] * earlier[i]
    top, total = largest(chance), f32(0)
    for i in range(size):
        chance[i] = fast_exp(chance[i] - top)
        total += chance[i]
    for i in range(size):
        chance[i] = min(chance[i] * f32(WEIGHED) / total + f32(LEAST_CHANCE), f32(1))


@subkernel
def weigh_overlapping(
    terms: Terms, patterns: Patterns, cache: RowCache, work: Work, count: int, log_bf: Singles
) -> None:
    """Fill ``log_bf`` and ``work.particles`` for the leading variants, given ``count`` factorised effects."""
    _chances_of_weighing(terms, patterns.omega, work, log_bf)
    for variant in range(len(log_bf)):
        chance, held, log_bf[variant] = log_bf[variant] + 0.0, variant == work.held[0], -np.inf
        if held or uniform(work.random) < chance:
            particle = work.particles[variant]
            for column in range(len(particle)):
                particle[column] = work.held[column] if held else OFF
            chi2, log_determinant = _estimate(patterns, cache, work, count, variant)
            if chi2 > -np.inf:
                log_weight = _particle(terms, patterns, work, variant, particle, not held)
                log_bf[variant] = (chi2 - log_determinant) / 2 + log_weight - math.log(chance)
