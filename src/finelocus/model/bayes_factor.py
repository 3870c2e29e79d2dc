"""The Bayes factor of one configuration, in plain NumPy, for reading beside the methods page.

It is slow, and the engines do not use it. The tests hold them to it. Numbers in brackets are the page's equations.
Each study's z and LD come from ``likelihood.py``, so they are already net of the panel's noise and the background.
"""

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.kernels.conditional import MAX_ABS_R, MIN_EIGENVALUE, MIN_RESIDUAL
from finelocus.model.model import Model


def log_bayes_factor(
    model: Model, variants: ArrayLike, acting: ArrayLike | None = None, *, draws: int = 100_000, seed: int = 0
) -> float:
    """log BF(C) against no causal variant, by Monte Carlo over the effects.

    ``variants`` are positions in the model. ``acting`` has their patterns: by variant and study, whether it acts there.
    By default each acts in every study.
    """
    terms, random = model.terms, np.random.default_rng(seed)
    members = np.asarray(variants, np.int64)
    acts = np.ones((len(members), len(model.ld)), bool) if acting is None else np.asarray(acting, bool)
    acts = acts & (terms.tau[:, members].T > 0)  # (6): a study says nothing of a variant that it cannot see
    log_bf, overlapping = 0.0, np.zeros(len(model.ld), bool)
    if model.patterns is not None and model.correlated:
        overlapping = model.patterns.omega.diagonal() > 1

    for study in np.flatnonzero(acts.any(axis=0)).tolist():  # (6): the studies' log Bayes factors add
        own = members[acts[:, study]]
        z, ld = terms.scores[study, own].astype(np.float64), _ld(model, study, own)

        # (3): near-duplicates never share a configuration.
        if np.abs(np.triu(ld, 1)).max() > MAX_ABS_R or np.linalg.eigvalsh(ld)[0] <= MIN_EIGENVALUE:
            return -np.inf

        if not overlapping[study]:
            log_bf += _over_effects(model, z, ld, terms.tau[study, own], terms.freedom[study], draws, random)

    slot, studies = np.nonzero(acts & overlapping)
    if model.patterns is not None and len(slot):
        # (8): study u's own part has u's LD, and each effect enters it with the weight W[j, s, u].
        own, precision = members[slot], np.zeros((len(slot), len(slot)))
        for u in range(len(model.ld)):
            weight = model.patterns.whitening[own, studies, u]
            precision += np.outer(weight, weight) * _ld(model, u, own)
        score = model.patterns.scores[studies, own].astype(np.float64)  # (9)
        log_bf += _over_effects(model, score, precision, terms.tau[studies, own].astype(float), 0, draws, random)
    return float(log_bf)


def _ld(model: Model, study: int, variants: Integers) -> Floats:
    ld = model.ld[study].among(variants).astype(np.float64)
    return np.where(variants[:, None] == variants, 1, (ld + ld.T) / 2)  # rounding leaves it slightly asymmetric


def _over_effects(
    model: Model, z: Floats, precision: Floats, tau: Floats, freedom: float, draws: int, random: np.random.Generator
) -> float:
    """(1): log ∫ exp(λᵀz - λᵀPλ / 2) Π π(λ_j) dλ.

    The exponential is a multiple of the normal density N(P⁻¹z, P⁻¹), so the rest is the prior's mean under that.
    """
    covariance = np.linalg.inv(precision)
    estimate = covariance @ z
    log_height, inverse_sd = z @ estimate / 2, np.ones(draws)
    if freedom > 0:  # (2): the residual variance σ² is unknown, and z becomes z / σ
        unexplained = max(1 - float(z @ estimate) / freedom, MIN_RESIDUAL)
        log_height = -freedom / 2 * np.log(unexplained)
        inverse_sd = np.sqrt(random.chisquare(freedom, draws) / (freedom * unexplained))
    log_volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    effects = inverse_sd[:, None] * estimate + random.multivariate_normal(np.zeros(len(z)), covariance, draws)
    log_prior = sum(_log_effect_prior(model, effect, scale) for effect, scale in zip(effects.T, tau, strict=True))
    return float(log_height + log_volume + np.logaddexp.reduce(log_prior) - np.log(draws))


def _log_effect_prior(model: Model, effect: Floats, tau: float) -> Floats:
    """log π(λ): the piMOM density as a mixture of Gaussians, or one Gaussian, stretched by √τ."""
    log_weight, mean, variance = model.terms.prior.mixture.astype(np.float64)
    gap = effect[:, None] / np.sqrt(tau) - mean
    log_density = log_weight - (gap**2 / variance + np.log(2 * np.pi * variance * tau)) / 2
    top = log_density.max(axis=1)
    return top + np.log(np.exp(log_density - top[:, None]).sum(axis=1))
