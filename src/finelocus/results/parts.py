"""One study's marginal posterior, from a joint fit's."""

from dataclasses import replace

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.priors.count import CountPrior
from finelocus.priors.sharing import PatternPrior
from finelocus.results.evidence import Evidence, normalised

SMALLEST_SHARE = 1e-30


def study_evidence(
    joint: Evidence, own: Evidence, rows: Integers, size: int, log_prior: Floats, patterns: PatternPrior
) -> tuple[Evidence, CountPrior]:
    """The study's evidence by its own count and in the order of its own input, and the prior on that count.

    ``own`` has the study's variants by joint count, ``rows`` places the union's variants among its ``size`` (-1
    for those that it did not measure), and ``log_prior`` is on the joint count.
    """
    own = replace(
        own,
        inclusion=localised(own.inclusion, rows, size),
        inclusion_mcse=localised(own.inclusion_mcse, rows, size),
        draws=-np.sort(-np.append(rows, -1)[own.draws], axis=1),
    )
    evidence = _by_own_count(joint, own, log_prior)
    thinned = _thinned(normalised(log_prior), patterns.mean_size / patterns.n_studies)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_evidence = np.where(thinned > 0, evidence.log_evidence - np.log(thinned), -np.inf)
    return replace(evidence, log_evidence=log_evidence), CountPrior(thinned / thinned.sum())


def localised(values: Floats, rows: Integers, size: int) -> Floats:
    """The last axis, from the union's variants to one study's."""
    local = np.zeros((*values.shape[:-1], size))
    local[..., rows[rows >= 0]] = values[..., rows >= 0]
    return local


def _thinned(prior: Floats, share: float) -> Floats:
    """The prior on the number of causal variants that act in one study."""
    thinned, binomial = np.zeros(len(prior)), np.ones(1)
    for mass in prior:
        thinned[: len(binomial)] += mass * binomial
        binomial = np.convolve(binomial, [1 - share, share])
    return thinned


def _by_own_count(joint: Evidence, own: Evidence, log_prior: Floats) -> Evidence:
    """Regroup by the study's own count. ``log_evidence`` holds the log posterior of that count.

    PIPs and their errors stay those of the averaged conditionals. Only their division among the counts is from draws.
    """
    posterior, counts, cap = own.posterior(log_prior), own.draw_counts, joint.cap
    weight = joint.weights(posterior.counts)
    mass = np.bincount(counts, weight, cap + 1)
    by_draws = np.zeros((cap + 1, len(posterior.pip) + 1))
    np.add.at(by_draws, (counts[:, None], own.draws), weight[:, None])
    # What the draws get wrong of a PIP is spread over the counts in proportion, within the bounds of a probability.
    sampled, expected = by_draws[:, :-1].sum(axis=0), (mass * np.arange(cap + 1))[:, None]
    given = by_draws[:, :-1] / np.maximum(mass, SMALLEST_SHARE)[:, None]
    room = np.where(posterior.pip > sampled, (1 - given) * (expected > 0), given)
    given += room * (posterior.pip - sampled) / np.maximum(mass @ room, SMALLEST_SHARE)
    if mass[0] == 1:  # no draw holds a variant, yet the conditionals give each a little
        mass[:2] = 1 - posterior.pip.sum(), posterior.pip.sum()
        given[1] = posterior.pip / max(mass[1], SMALLEST_SHARE)
    kept = weight > 0
    with np.errstate(divide="ignore"):
        return Evidence(
            log_evidence=np.log(mass),
            step_mcse=np.zeros(cap),
            sweeps=np.full(
                cap + 1, np.inf if posterior.rough_mass == 0 and np.isinf(own.sweeps).all() else own.sweeps.sum()
            ),
            inclusion=np.clip(given, 0, 1),
            inclusion_mcse=np.tile(posterior.pip_mcse / np.linalg.norm(mass), (cap + 1, 1)),
            draws=own.draws[kept],
            draw_share=weight[kept] / mass[counts[kept]],
        )
