"""The sampling engine: search, warm up, then run the chains in rounds until the Monte Carlo error meets its target."""

from dataclasses import dataclass, replace

import numpy as np

from finelocus.arrays import Floats
from finelocus.engines.mcmc import estimates
from finelocus.engines.mcmc.chains import Runner, State
from finelocus.engines.mcmc.search import find_modes
from finelocus.engines.mcmc.warmup import FORCE, pooled, walk_counts
from finelocus.errors import InputError
from finelocus.kernels.sampler import Schedule
from finelocus.model.model import MAX_COUNT, Model
from finelocus.priors.count import CountPrior
from finelocus.results.evidence import (
    MAX_MASS_AT_CAP,
    MAX_ROUGH_MASS,
    MIN_SWEEPS,
    Evidence,
    Posterior,
    normalised,
    plausible_counts,
)
from finelocus.results.settings import MCMC

FIRST_CAP = 10
HEADROOM = 5  # counts above the best mode's
PLAINLY_AT_CAP = 0.02  # of the posterior, by the walks alone
FIRST_SWEEPS = 24  # per chain
GROWTH = 0.4, 1.5  # the least and the most that a round adds, over the sweeps done so far
BURN_IN = 3
LEAPS = 2  # neighbourhoods tried per sweep
TRADES = 12  # tried per sweep
MAX_ANCHORS, SWEEPS_PER_ANCHOR = 256, 8
MAX_PIP_OUTSIDE_POOL = 0.004
LONG_RUN_MARGIN, UNMIXED_MARGIN = 1.2, 1.4
FAIR_TRY, HOPELESS = 0.1, 4  # after this share of its budget, a run stops if it would need so many times the whole
CHEAP_COUNT = 5  # a sweep at a larger count costs the budget the square of their ratio
OVERLAP_COST = 5  # and so many times more with correlated studies
MIN_BRIDGE = 0.05  # of the sweeps, for a count between two that matter


@dataclass(frozen=True, eq=False)
class Run:
    """An engine's result."""

    evidence: Evidence
    by_study: tuple[Evidence, ...] = ()  # of a joint model: the same counts, with the variants that act in each study


def count_cap(prior: CountPrior, n_variants: int, wanted: int) -> int:
    """The largest count to consider: all that a short prior allows, or else the first with mass from ``wanted`` on."""
    if prior.max_count is not None and prior.max_count <= 2 * FIRST_CAP:
        return min(n_variants, max(prior.max_count, 1))
    limit = min(n_variants, MAX_COUNT, prior.max_count or MAX_COUNT)
    if prior.max_count is None or wanted >= limit:
        return min(limit, wanted)
    allowed = np.flatnonzero(prior.log_pmf(limit, n_variants)[wanted:] > -np.inf)
    return wanted + int(allowed[0]) if len(allowed) else limit


def sample(model: Model, prior: CountPrior, engine: MCMC, seed: int) -> Run:
    """Sample the posterior, raising the cap on the count while the posterior presses on it."""
    runner = Runner(model, int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]))
    limit, reach = count_cap(prior, len(model), MAX_COUNT), 2 * FIRST_CAP
    while True:
        reach = count_cap(prior, len(model), reach)
        modes = find_modes(runner, _bridged(prior.log_pmf(reach, len(model))) - model.log_total_weight(reach))
        if reach == limit or len(modes[0].slots) < reach:
            break
        reach = MAX_COUNT
    cap = count_cap(prior, len(model), max(FIRST_CAP, max(len(mode.slots) for mode in modes) + HEADROOM))
    while True:
        log_prior = prior.log_pmf(cap, len(model))
        run = _sample_up_to(runner, modes, log_prior, engine, open_ended=cap < limit)
        if run is not None:
            return run
        cap = min(limit, cap + max(HEADROOM, cap // 2))


def _bridged(log_prior: Floats) -> Floats:
    """The prior for the search: gaps are filled in, and steep slopes lead back from beyond its ends."""
    k, allowed = np.arange(len(log_prior)), np.flatnonzero(log_prior > -np.inf)
    return np.interp(k, allowed, log_prior[allowed]) - FORCE * np.abs(k - np.clip(k, allowed[0], allowed[-1]))


def _sample_up_to(
    explorer: Runner, modes: list[State], log_prior: Floats, engine: MCMC, open_ended: bool
) -> Run | None:
    """Sample with counts up to the prior's length. None means that this cap binds."""
    cap, chains = len(log_prior) - 1, engine.chains
    walk_counts(explorer, modes[:chains], cap, chains)
    runner, states = pooled(explorer, [modes[chain % len(modes)] for chain in range(chains)])
    log_total_weight = runner.model.log_total_weight(cap)
    log_evidence = np.append(0, np.cumsum(estimates.log_steps(runner.tally)[0])) - log_total_weight
    if not np.isfinite(log_prior + log_evidence).any():
        raise no_allowed_count()
    if open_ended and normalised(log_prior + log_evidence)[-1] > PLAINLY_AT_CAP:
        return None
    budget, cost = engine.max_sweeps // chains, _sweep_cost(runner.model, len(modes[0].slots))
    done, sweeps = 0, min(FIRST_SWEEPS, budget)  # by each chain
    if len(modes) > 1:
        runner.set_anchors(0)  # only the modes
    lift = np.zeros(cap + 1)
    while True:
        weights = _sampling_weights(log_prior + log_evidence, log_evidence + log_total_weight, done)
        states = _run_round(runner, states, weights + lift, done, sweeps)
        done, budget = done + sweeps, budget - sweeps * cost
        planes = _evidence(runner, log_total_weight)
        log_evidence, posteriors = planes[0].log_evidence, [evidence.posterior(log_prior) for evidence in planes]
        counts, pip, _, rough_mass = posteriors[0]
        if open_ended and counts[-1] > MAX_MASS_AT_CAP:
            return None
        lift = _lift(planes[0], counts)

        # Errors are estimated from a few chains. These may not yet have crossed between modes, and every further round
        # is one more chance to stop on a lucky estimate.
        margin = LONG_RUN_MARGIN if done > FIRST_SWEEPS else UNMIXED_MARGIN if len(modes) > 1 else 1
        shortfall = margin * _largest_error(runner, posteriors) / engine.target_mcse
        cost = max(cost, _sweep_cost(runner.model, float(counts @ np.arange(cap + 1))))
        sweeps = min(int(done * np.clip(1.3 * shortfall**2 - 1, *GROWTH)) + 1, budget // cost)
        tried = budget < (1 - FAIR_TRY) * engine.max_sweeps / chains
        hopeless = tried and done * (shortfall / margin) ** 2 > HOPELESS * (done + budget / cost)
        if sweeps <= 0 or hopeless or (shortfall <= 1 and rough_mass <= MAX_ROUGH_MASS / 2):
            return _finish(runner, planes)

        runner.set_anchors(min(MAX_ANCHORS, (done + sweeps) * chains // SWEEPS_PER_ANCHOR))
        if pip[runner.pool :].max(initial=0) > MAX_PIP_OUTSIDE_POOL and sweeps > done:
            runner.seen += np.where(pip > MAX_PIP_OUTSIDE_POOL / 4, pip, 0)
            (runner, states), done = pooled(runner, states), 0


def _lift(evidence: Evidence, counts: Floats) -> Floats:
    """Log weights that open the counts which seem probable, and which the chains have not reached.

    If their evidence is overstated, their weights are too low for a chain ever to go there and find that out.
    """
    doubt = np.append(0, np.cumsum(evidence.step_mcse))
    shut = (evidence.sweeps < MIN_SWEEPS) & (counts > MAX_ROUGH_MASS)
    return 2 * np.abs(doubt - doubt[evidence.sweeps.argmax()]) * shut


def _largest_error(runner: Runner, posteriors: list[Posterior]) -> float:
    """Of any PIP; or half that of the probability that two studies share a variant, which rests on draws alone."""
    error = max(float(posterior.pip_mcse.max()) for posterior in posteriors)
    return max(error, estimates.sharing_mcse(runner.tally, posteriors[0].counts) / 2) if runner.n_studies > 1 else error


def _sweep_cost(model: Model, count: float) -> int:
    return max(1, round((count / CHEAP_COUNT) ** 2)) * (OVERLAP_COST if model.correlated else 1)


def _run_round(runner: Runner, states: list[State], weights: Floats, done: int, sweeps: int) -> list[State]:
    """Advance each chain by ``sweeps``. The longer the run and the smaller the pool, the rarer a full sweep."""
    saving, anchored = len(runner.model) / runner.pool, len(runner.anchors.products) > 0
    schedule = Schedule(
        weights,
        sweeps,
        full_every=min(round((1 + (done + sweeps) / FIRST_SWEEPS * 2 * saving) ** 0.5), 32),
        outside=np.append(0, np.cumsum(estimates.outside_shares(runner.tally, runner.pool))),
        leaps=LEAPS if anchored else 0,
        trades=TRADES,
        learn=True,
    )
    if not done:
        states = [runner.advance(state, schedule._replace(sweeps=BURN_IN, full_every=BURN_IN)) for state in states]
    return [runner.advance(state, schedule._replace(group=chain)) for chain, state in enumerate(states)]


def _evidence(runner: Runner, log_total_weight: Floats) -> list[Evidence]:
    """The evidence so far, without draws: for any study, and then in a joint model for each."""
    steps, step_mcse = estimates.log_steps(runner.tally)
    log_evidence = np.concatenate([[0], np.cumsum(steps)]) - log_total_weight
    mean, mcse, spent = estimates.inclusion(runner.tally, runner.pool)
    no_draws = np.empty((0, len(steps)), np.int64), np.empty(0)
    return [Evidence(log_evidence, step_mcse, spent, mean[:, p], mcse[:, p], *no_draws) for p in range(mean.shape[1])]


def no_allowed_count() -> InputError:
    """The error for a prior whose every count has Bayes factor 0."""
    return InputError(
        "The count prior asks for more causal variants than the locus can hold, as near-duplicates never share a "
        "configuration. Allow smaller counts."
    )


def _sampling_weights(log_posterior: Floats, log_z: Floats, done: int) -> Floats:
    """Log weights under which the chains spend their sweeps on the counts that plausible priors would favour.

    A long run is for this prior's errors, so it keeps more and more to this prior's counts.
    """
    broad = min(FIRST_SWEEPS / max(done, 1), 1)
    share = broad * plausible_counts(log_posterior) + (1 - broad) * normalised(log_posterior)
    share[0] = min(share[0], 2 * share[1:].max() + MIN_BRIDGE)  # there is little to learn with no variant
    first, last = np.flatnonzero(share > 0.1 * share.max())[[0, -1]]
    k = np.arange(len(share))
    floor = MIN_BRIDGE * 1e-3 ** np.abs(k - np.clip(k, first, last))
    return np.where(np.isfinite(log_z), np.log(np.maximum(share, floor) + 1e-300) - log_z, -np.inf)


def _finish(runner: Runner, planes: list[Evidence]) -> Run:
    model, tally = runner.model, runner.tally
    rows, share = estimates.thinned_samples(tally)
    draws = model.input_rows(tally.samples[rows, 2:].astype(np.int64))
    acting = [draws, *(np.where(tally.patterns[rows] >> study & 1, draws, -1) for study in range(len(planes) - 1))]
    evidence, *by_study = (
        replace(
            plane,
            inclusion=model.per_input(plane.inclusion),
            inclusion_mcse=model.per_input(plane.inclusion_mcse),
            draws=own,
            draw_share=share,
        )
        for plane, own in zip(planes, acting, strict=True)
    )
    return Run(evidence, tuple(by_study))
