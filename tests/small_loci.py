"""Small loci with known causal variants."""

import numpy as np

import finelocus as fl


def ar1(size, r):
    place = np.arange(size)
    return r ** np.abs(place[:, None] - place)


def scores(ld, effects, seed=0):
    """z ~ N(R λ, R), where ``effects`` maps a variant to its λ."""
    values, vectors = np.linalg.eigh(ld)
    noise = vectors @ (np.sqrt(np.maximum(values, 0)) * np.random.default_rng(seed).standard_normal(len(ld)))
    return ld[:, list(effects)] @ np.array(list(effects.values()), float) + noise


def exact_locus(z, ld, n=50_000):
    return fl.Locus(z=z, ld=ld, n=n, in_sample=True, statistic="score")


def panel_ld(ld, people, seed=0):
    """The LD as estimated from so many fresh people."""
    return np.corrcoef(np.linalg.cholesky(ld) @ np.random.default_rng(seed).standard_normal((len(ld), people)))


def members(fit):
    return [set(credible_set.members.tolist()) for credible_set in fit.credible_sets]


def assert_agree(a, b):
    # Five Monte Carlo errors, plus a floor for variants that the chains rarely visit.
    assert np.all(np.abs(a.pip - b.pip) <= 5 * np.hypot(a.pip_mcse, b.pip_mcse) + 2e-3)
