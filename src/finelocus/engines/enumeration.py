"""The exact engine: every configuration's Bayes factor."""

from itertools import chain, combinations, product
from math import comb

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.engines.mcmc.rounds import FIRST_CAP, HEADROOM, Run, count_cap, no_allowed_count
from finelocus.errors import InputError
from finelocus.kernels.conditional import OFF
from finelocus.kernels.integral import integrate_all
from finelocus.model.model import MAX_COUNT, Model
from finelocus.priors.count import CountPrior
from finelocus.results.evidence import MAX_MASS_AT_CAP, Evidence, normalised
from finelocus.results.settings import Enumerate

FIRST_POINTS = 8  # of the lattice, for every configuration
MAX_POINTS = 2048  # for one that holds much of its count's posterior
POINTS_PER_COUNT = 8192
MAX_DRAWS_PER_COUNT = 4000


def n_configurations(model: Model, cap: int) -> int:
    """How many configurations there are, with their patterns, up to a count."""
    return sum(comb(len(model), k) * (2 ** len(model.ld) - 1) ** k for k in range(cap + 1))


def log_bayes_factors(
    model: Model, configurations: Integers, points: Integers, patterns: Integers | None = None
) -> Floats:
    """log BF of each row of variants, from so many lattice points. ``patterns`` has a bit for each study."""
    slots = np.zeros((*configurations.shape, 1 + len(model.ld)), np.int64)
    slots[..., 0] = configurations
    if patterns is None:
        slots.sort(axis=1)
    else:
        slots[..., 1:] = np.where(patterns[..., None] >> np.arange(len(model.ld)) & 1, 0, OFF)
    out, overlap = np.empty(len(slots)), model.patterns if model.correlated else None
    integrate_all(model.terms, overlap, *model.workspace(), slots, points, out)
    return out


def enumerate_all(model: Model, prior: CountPrior, engine: Enumerate) -> Run:
    """Sum over all configurations, raising the cap on the count while the posterior presses on it."""
    size, limit = len(model), count_cap(prior, len(model), MAX_COUNT)
    cap = count_cap(prior, size, FIRST_CAP)
    counts: list[tuple[float, Floats, Integers, Floats]] = []
    while True:
        if (total := n_configurations(model, cap)) > engine.max_configurations:
            raise InputError(
                f"{size:,} variants with up to {cap} causal make {total:,} configurations, over Enumerate's limit of "
                f"{engine.max_configurations:,}. Use the MCMC engine, or a count prior that ends sooner."
            )
        counts += [_one_count(model, k) for k in range(len(counts), cap + 1)]
        log_evidence = np.array([log_z for log_z, *_ in counts]) - model.log_total_weight(cap)
        log_posterior = prior.log_pmf(cap, size) + log_evidence
        if log_posterior.max() == -np.inf:
            raise no_allowed_count()
        if cap == limit or normalised(log_posterior)[-1] <= MAX_MASS_AT_CAP:
            break
        cap = min(limit, cap + HEADROOM)
    _, inclusion, draws, share = zip(*counts, strict=True)
    padded = np.concatenate(
        [np.pad(d, ((0, 0), (0, 0), (0, cap - d.shape[2])), constant_values=-1) for d in draws], axis=1
    )
    evidence, *by_study = (
        Evidence(
            log_evidence=log_evidence,
            step_mcse=np.zeros(cap),
            sweeps=np.full(cap + 1, np.inf),
            inclusion=model.per_input(np.array(inclusion)[:, plane]),
            inclusion_mcse=np.zeros((cap + 1, model.n_input)),
            draws=model.input_rows(padded[plane]),
            draw_share=np.concatenate(share),
        )
        for plane in range(len(padded))
    )
    return Run(evidence, tuple(by_study))


def _one_count(model: Model, k: int) -> tuple[float, Floats, Integers, Floats]:
    """log Z, inclusion probabilities, and configurations with their probabilities, all given the count.

    The middle two are by plane: for being in the configuration, and in a joint model for acting in each study.
    """
    size, n_studies = len(model), len(model.ld)
    members = np.fromiter(chain.from_iterable(combinations(range(size), k)), np.int64).reshape(comb(size, k), k)
    patterns = np.array(list(product(range(1, 2**n_studies), repeat=k)), np.int64, ndmin=2)
    members, patterns = np.repeat(members, len(patterns), axis=0), np.tile(patterns, (len(members), 1))
    log_weight, planes = model.terms.log_weight[members].sum(axis=1, dtype=np.float64), [members]
    if (prior := model.patterns) is not None:
        log_weight += prior.log_prior[np.bitwise_count(patterns)].sum(axis=1)
        planes += [np.where(patterns >> study & 1, members, -1) for study in range(n_studies)]
    draws = np.array(planes)
    log_mass = log_weight + log_bayes_factors(model, members, np.full(len(members), FIRST_POINTS), patterns)
    if log_mass.max() == -np.inf:
        return -np.inf, np.zeros((len(draws), size)), draws[:, :0], np.empty(0)
    # A rough value can be far too low, so the lattice grows with the root of a configuration's share.
    points = np.minimum(normalised(log_mass / 2) * POINTS_PER_COUNT, MAX_POINTS if k > 1 else 256).astype(np.int64)
    finer = points > FIRST_POINTS
    log_mass[finer] = log_weight[finer] + log_bayes_factors(model, members[finer], points[finer], patterns[finer])
    share = normalised(log_mass)
    inclusion = np.array([np.bincount(plane.ravel() + 1, np.repeat(share, k), size + 1)[1:] for plane in draws], float)
    log_z = log_mass.max() - np.log(share.max())
    if len(share) > MAX_DRAWS_PER_COUNT:
        hits = np.diff(np.floor(np.cumsum(share) * MAX_DRAWS_PER_COUNT + 0.5), prepend=0)
        share = hits / hits.sum()
    return log_z, inclusion, draws[:, share > 0], share[share > 0]
