"""The exact engine: every configuration's Bayes factor."""

from itertools import chain, combinations
from math import comb

import numpy as np

from finelocus.errors import InputError
from finelocus.evidence import MAX_MASS_AT_CAP, Evidence, normalised
from finelocus.inference.mcmc import FIRST_CAP, HEADROOM, Run, count_cap, no_allowed_count
from finelocus.inference.problem import MAX_COUNT, Problem
from finelocus.kernels.integral import integrate_all
from finelocus.kernels.rows import Floats, Integers
from finelocus.priors.count import CountPrior
from finelocus.settings import Enumerate

FIRST_POINTS = 8  # of the lattice, for every configuration
MAX_POINTS = 2048  # for one that holds much of its count's posterior
POINTS_PER_COUNT = 8192
MAX_DRAWS_PER_COUNT = 4000


def n_configurations(prior: CountPrior, n_variants: int) -> int:
    """How many configurations enumeration starts with."""
    return sum(comb(n_variants, k) for k in range(count_cap(prior, n_variants, FIRST_CAP) + 1))


def log_bayes_factors(problem: Problem, configurations: Integers, points: Integers) -> Floats:
    """log BF of each row of variants, from so many lattice points."""
    slots = np.zeros((*configurations.shape, 2), np.int64)
    slots[..., 0] = np.sort(configurations, axis=1)
    out = np.empty(len(slots))
    integrate_all(problem.model, *problem.workspace(), slots, points, np.empty((4, MAX_COUNT)), out)
    return out


def enumerate_all(problem: Problem, prior: CountPrior, engine: Enumerate) -> Run:
    """Sum over all configurations, raising the cap on the count while the posterior presses on it."""
    size, limit = len(problem), count_cap(prior, len(problem), MAX_COUNT)
    cap = count_cap(prior, size, FIRST_CAP)
    counts: list[tuple[float, Floats, Integers, Floats]] = []
    while True:
        if (total := sum(comb(size, k) for k in range(cap + 1))) > engine.max_configurations:
            raise InputError(
                f"{size:,} variants with up to {cap} causal make {total:,} configurations, over Enumerate's limit of "
                f"{engine.max_configurations:,}. Use the MCMC engine, or a count prior that ends sooner."
            )
        counts += [_one_count(problem, k) for k in range(len(counts), cap + 1)]
        log_evidence = np.array([log_z for log_z, *_ in counts]) - problem.log_total_weight(cap)
        log_posterior = prior.log_pmf(cap, size) + log_evidence
        if log_posterior.max() == -np.inf:
            raise no_allowed_count()
        if cap == limit or normalised(log_posterior)[-1] <= MAX_MASS_AT_CAP:
            break
        cap = min(limit, cap + HEADROOM)
    _, inclusion, draws, share = zip(*counts, strict=True)
    padded = np.concatenate([np.pad(d, ((0, 0), (0, cap - d.shape[1])), constant_values=-1) for d in draws])
    evidence = Evidence(
        log_evidence=log_evidence,
        step_mcse=np.zeros(cap),
        sweeps=np.full(cap + 1, np.inf),
        inclusion=problem.per_input(np.array(inclusion)),
        inclusion_mcse=np.zeros((cap + 1, problem.n_input)),
        draws=problem.input_rows(padded),
        draw_share=np.concatenate(share),
    )
    return Run(evidence)


def _one_count(problem: Problem, k: int) -> tuple[float, Floats, Integers, Floats]:
    """log Z, the inclusion probabilities, and configurations with their probabilities, all given the count."""
    size = len(problem)
    members = np.fromiter(chain.from_iterable(combinations(range(size), k)), np.int64).reshape(comb(size, k), k)
    log_weight = problem.model.log_weight[members].sum(axis=1, dtype=np.float64)
    points = np.full(len(members), FIRST_POINTS)
    log_mass = log_weight + log_bayes_factors(problem, members, points)
    if log_mass.max() == -np.inf:
        return -np.inf, np.zeros(size), members[:0], np.empty(0)
    # A rough value can be far too low, so the lattice grows with the root of a configuration's share.
    points = np.minimum(normalised(log_mass / 2) * POINTS_PER_COUNT, MAX_POINTS if k > 1 else 256).astype(np.int64)
    finer = points > FIRST_POINTS
    log_mass[finer] = log_weight[finer] + log_bayes_factors(problem, members[finer], points[finer])
    share = normalised(log_mass)
    inclusion = np.bincount(members.ravel(), np.repeat(share, k), size)
    log_z = log_mass.max() - np.log(share.max())
    if len(share) > MAX_DRAWS_PER_COUNT:
        hits = np.diff(np.floor(np.cumsum(share) * MAX_DRAWS_PER_COUNT + 0.5), prepend=0)
        share = hits / hits.sum()
    return log_z, inclusion, members[share > 0], share[share > 0]
