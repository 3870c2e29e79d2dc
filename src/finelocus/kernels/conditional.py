"""Condition one study on a configuration, with its effects integrated out.

A configuration is an integer array of slots. Column 0 is the slot's variant, and column 1 + s is the mixture component
of its effect in study s, or OFF. Given the components, effects are Gaussian, so all of this is linear algebra.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, aligned_rows, between, load_row
from finelocus.kernels.jit import subkernel
from finelocus.kernels.marginal import EffectTable
from finelocus.kernels.scalars import Random, f32, normal_quantile, uniform

OFF = -1
MAX_ABS_R = 0.99  # closer variants never share a configuration
MIN_EIGENVALUE = 1e-3  # of the LD within a configuration
MIN_RESIDUAL = 1e-4  # share of the phenotype's variance that a configuration leaves unexplained

SCORE, PRECISION, OFFSET, ACTIVE = range(4)  # planes of Work.lanes
WITH_PRIOR, FLAT = range(2)  # planes of Work.factor


class Terms(NamedTuple):
    """Each study's likelihood, and the priors, on the scale of z. ``model/bayes_factor.py`` shows how they combine."""

    scores: Singles  # by study and variant
    tau: Singles  # likewise: 0 where a study says nothing of the variant, so that acting there has Bayes factor 1
    freedom: Floats  # by study: n - 1 if the residual variance is unknown, and otherwise 0
    log_weight: Singles  # by variant
    prior: EffectTable


class Work(NamedTuple):
    """Scratch space, and the parts of a chain's state that are not its configuration."""

    lanes: Singles  # study, plane, variant
    spare: Singles  # plane, variant
    basis: Singles  # member, variant: the Cholesky factor, continued to every variant
    factor: Floats  # plane, member, member; the last column holds the solved scores
    members: Integers  # rows: the variant, and its row's place in the cache
    cells: NDArray[np.uint32]  # of the effect table, by variant
    odds: Singles  # by mixture component
    inverse_sd: Floats  # 1 / σ by study
    random: Random
    effects: Integers  # rows: each effect's variant and study
    draws: Floats  # 4 by effect
    # For correlated studies.
    joint_factor: Floats  # Cholesky factor over the effects of all studies, with the solved scores as its last column
    loadings: Floats  # study, effect
    moments: Floats
    particles: Integers  # a slot for each variant
    held: Integers  # the contents of the slot being scanned; its variant is OFF if the slot is new


def empty_work(terms: Terms, max_count: int, correlated: bool) -> Work:
    """Scratch space for configurations of up to ``max_count`` variants."""
    n_studies, size = terms.scores.shape
    n_effects = (max_count + 1) * (n_studies if correlated else 1)
    return Work(
        lanes=aligned_rows(n_studies, 4, size),
        spare=aligned_rows(10, size),
        basis=aligned_rows(max_count + 1, size),
        factor=np.empty((2, max_count + 1, max_count + 2)),
        members=np.empty((2, max_count + 1), np.int64),
        cells=np.empty(size, np.uint32),
        odds=np.empty(terms.prior.mixture.shape[1], np.float32),
        inverse_sd=np.ones(n_studies),
        random=np.zeros(1, np.uint64),
        joint_factor=np.empty((n_effects, n_effects + 1)),
        effects=np.empty((2, n_effects), np.int64),
        draws=np.empty((4, n_effects)),
        loadings=np.empty((n_studies, n_effects)),
        moments=np.empty((n_studies, n_studies + 1)),
        particles=np.zeros((size * correlated, 1 + n_studies), np.int64),
        held=np.full(1 + n_studies, OFF),
    )


@subkernel
def extend_factor(factor: Floats, a: int, diagonal: float, score: float) -> float:
    """Turn row a of a matrix into row a of its Cholesky factor, and solve for ``score``. Return the squared pivot."""
    for b in range(a):
        value = factor[a, b]
        for c in range(b):
            value -= factor[a, c] * factor[b, c]
        factor[a, b] = value = value / factor[b, b]
        diagonal -= value * value
        score -= value * factor[b, -1]
    factor[a, a] = math.sqrt(max(diagonal, 1e-12))
    factor[a, -1] = score / factor[a, a]
    return diagonal


@subkernel
def factorise(
    terms: Terms, cache: RowCache, work: Work, slots: NDArray[np.int64], study: int, size: int
) -> tuple[int, float, float]:
    """Return the number of effects that the study sees, the log Bayes factor with their components, and their χ²."""
    mixture, with_prior, flat = terms.prior.mixture, work.factor[WITH_PRIOR], work.factor[FLAT]
    count, log_bf, determinant, chi2 = 0, 0.0, 1.0, 0.0
    for slot in range(len(slots)):
        variant, component = slots[slot, 0], slots[slot, 1 + study]
        tau = float(terms.tau[study, variant])
        if component == OFF or tau == 0:
            continue
        if variant < size:  # an outsider's row is seldom needed
            load_row(cache, variant, size)
        for b in range(count):
            r = between(cache, study, variant, work.members[0, b])
            if abs(r) > MAX_ABS_R:
                return count, -np.inf, chi2
            with_prior[count, b] = flat[count, b] = r
        z = float(terms.scores[study, variant])
        if extend_factor(flat, count, 1 - MIN_EIGENVALUE, z) <= 0:
            return count, -np.inf, chi2
        mean, variance = mixture[1, component] * math.sqrt(tau), mixture[2, component] * tau
        diagonal = 1 + 1 / variance
        determinant *= variance * extend_factor(
            with_prior, count, diagonal, z * work.inverse_sd[study] + mean / variance
        )
        log_bf += mixture[0, component] + (with_prior[count, -1] ** 2 - mean * mean / variance) / 2
        chi2 += flat[count, -1] ** 2
        work.members[0, count] = variant
        count += 1
    return count, log_bf - math.log(determinant) / 2, chi2


@subkernel
def _project(rows: Singles, places: Integers, factor: Floats, basis: Singles, x: Singles, v: Singles) -> None:
    """Take the members out of every variant's score x and precision v."""
    for a in range(len(places)):
        current, source = basis[a], rows[places[a]]
        scale, step = f32(1 / factor[a, a]), f32(factor[a, -1])
        for i in range(len(x)):
            current[i] = source[i] * scale
        for b in range(0, a - 3, 4):  # four at a time, as the loop is bound by its loads and stores
            b0, b1, b2, b3 = basis[b], basis[b + 1], basis[b + 2], basis[b + 3]
            w0, w1 = f32(factor[a, b]) * scale, f32(factor[a, b + 1]) * scale
            w2, w3 = f32(factor[a, b + 2]) * scale, f32(factor[a, b + 3]) * scale
            for i in range(len(x)):
                current[i] -= w0 * b0[i] + w1 * b1[i] + w2 * b2[i] + w3 * b3[i]
        for b in range(a - a % 4, a):
            earlier, weight = basis[b], f32(factor[a, b]) * scale
            for i in range(len(x)):
                current[i] -= weight * earlier[i]
        for i in range(len(x)):
            value = current[i]
            x[i] -= value * step
            v[i] -= value * value


@subkernel
def condition_flat(terms: Terms, cache: RowCache, work: Work, count: int, study: int, size: int) -> None:
    """Fill SCORE and PRECISION given the ``count`` members just factorised, with flat priors on their effects.

    The precision is not positive for a variant that may not join them.
    """
    rows, places, scores, tau = cache.rows[study], work.members[1, :count], terms.scores[study], terms.tau[study]
    x, v = work.lanes[study, SCORE, :size], work.lanes[study, PRECISION, :size]
    for a in range(count):
        places[a] = load_row(cache, work.members[0, a], size)
    for i in range(size):
        x[i] = scores[i]
        v[i] = f32(1 - MIN_EIGENVALUE) if tau[i] > 0 else f32(-1)
    _project(rows, places, work.factor[FLAT], work.basis, x, v)
    for a in range(count):
        row = rows[places[a]]
        for i in range(size):
            v[i] = f32(-1) if abs(row[i]) > f32(MAX_ABS_R) else v[i]


@subkernel
def condition(
    terms: Terms, cache: RowCache, work: Work, slots: NDArray[np.int64], study: int, size: int
) -> tuple[int, float]:
    """Fill the study's lanes for the first ``size`` variants, given the slots. Return as ``factorise`` does.

    OFFSET is -inf for a variant that may not be added, and otherwise 0.
    """
    count, log_bf, _ = factorise(terms, cache, work, slots, study, size)
    if log_bf == -np.inf:
        return count, log_bf
    condition_flat(terms, cache, work, count, study, size)
    x, v, offset = work.lanes[study, SCORE, :size], work.lanes[study, PRECISION, :size], work.lanes[study, OFFSET]
    rows, places, scores, tau = cache.rows[study], work.members[1, :count], terms.scores[study], terms.tau[study]
    for i in range(size):
        offset[i] = f32(0) if v[i] > f32(1e-6) or tau[i] == 0 else f32(-np.inf)
    inverse_sd = f32(work.inverse_sd[study])
    for i in range(size):
        x[i] = scores[i] * inverse_sd
        v[i] = f32(1)
    _project(rows, places, work.factor[WITH_PRIOR], work.basis, x, v)
    return count, log_bf


@subkernel
def update_residual_variance(
    terms: Terms, cache: RowCache, work: Work, slots: NDArray[np.int64], study: int, size: int
) -> None:
    """Draw u = 1/σ, whose log density is (ν - 1) log u - a u² / 2 + b u, by Metropolis from its Laplace fit."""
    count, freedom = factorise(terms, cache, work, slots, study, size)[0], terms.freedom[study]
    factor, solved, current = work.factor[WITH_PRIOR], work.factor[FLAT, 0], work.inverse_sd[study]
    a, b = freedom, 0.0
    for i in range(count):
        value = float(terms.scores[study, work.members[0, i]])
        for j in range(i):
            value -= factor[i, j] * solved[j]
        solved[i] = value = value / factor[i, i]
        a -= value * value
        b += value * (factor[i, -1] - current * value)
    a = max(a, MIN_RESIDUAL * freedom)
    mode = (b + math.sqrt(b * b + 4 * a * (freedom - 1))) / (2 * a)
    proposed = mode + normal_quantile(uniform(work.random)) / math.sqrt(a + (freedom - 1) / mode**2)
    if proposed > 0:
        new, old = proposed / mode - 1, current / mode - 1
        misfit = (math.log1p(new) - new + new * new / 2) - (math.log1p(old) - old + old * old / 2)
        # Past 8 standard deviations the state is a start, not a draw, and the exact rule would hold on to it.
        if old * old * freedom > 32 or math.log(uniform(work.random)) < (freedom - 1) * misfit:
            work.inverse_sd[study] = proposed
