"""The sampling engine: search, warm up, then run the chains in rounds until the Monte Carlo error meets its target."""

from dataclasses import dataclass, replace

import numpy as np

from finelocus.errors import InputError
from finelocus.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, Evidence, normalised, plausible_counts
from finelocus.inference import estimates
from finelocus.inference.chains import Runner, State, empty_tally
from finelocus.inference.problem import MAX_COUNT, Problem
from finelocus.inference.search import find_modes
from finelocus.kernels.jumps import Proposal
from finelocus.kernels.rows import Floats, Integers, Singles
from finelocus.kernels.sampler import Plan
from finelocus.kernels.tally import N_EVENTS, N_SAMPLES
from finelocus.priors.count import CountPrior
from finelocus.settings import MCMC

FIRST_CAP = 10
HEADROOM = 5  # counts above the best mode's
FORCE = 1e7  # log weight per count that makes a walk go one way
WALKS = 4  # down to no variants, at the least
FIRST_SWEEPS = 24  # per chain
BURN_IN = 3
LANES = 16  # a pool of a multiple of this leaves the vectorised loops no remainder
FEW_JUMPS, MANY_JUMPS = 10, 30  # tried per sweep: while there is no sign of a second mode, and after
MAX_PIP_OUTSIDE_POOL = 0.004
LONG_RUN_MARGIN = 1.2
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


def sample(problem: Problem, prior: CountPrior, engine: MCMC, seed: int) -> Run:
    """Sample the posterior, raising the cap on the count while the posterior presses on it."""
    runner = Runner(problem, int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]))
    limit, reach = count_cap(prior, len(problem), MAX_COUNT), 2 * FIRST_CAP
    while True:
        reach = count_cap(prior, len(problem), reach)
        modes = find_modes(runner, _bridged(prior.log_pmf(reach, len(problem))) - problem.log_total_weight(reach))
        if reach == limit or len(modes[0].slots) < reach:
            break
        reach = MAX_COUNT
    cap = count_cap(prior, len(problem), max(FIRST_CAP, max(len(mode.slots) for mode in modes) + HEADROOM))
    while True:
        log_prior = prior.log_pmf(cap, len(problem))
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
    _walk(explorer, modes[:chains], cap, chains)
    runner, states = _pooled(explorer, [modes[chain % len(modes)] for chain in range(chains)])
    log_total_weight = runner.problem.log_total_weight(cap)
    log_z = np.concatenate([[0], np.cumsum(estimates.log_steps(runner.tally)[0])])
    if not np.isfinite(log_prior + log_z).any():
        raise no_allowed_count()
    cost = max(1, round((len(modes[0].slots) / CHEAP_COUNT) ** 2)) * (OVERLAP_COST if runner.problem.correlated else 1)
    done, budget = 0, engine.max_sweeps // chains
    sweeps = min(FIRST_SWEEPS, budget)
    while True:
        pool = len(runner.proposal.variants)
        plan = Plan(
            log_count_weight=_sampling_weights(log_prior - log_total_weight + log_z, log_z),
            sweeps=sweeps,
            full_every=min(round((1 + (done + sweeps) / FIRST_SWEEPS * len(runner.problem) / pool / 4) ** 0.5), 32),
            jumps=FEW_JUMPS if len(modes) == 1 and budget == engine.max_sweeps // chains else MANY_JUMPS,
            learn=True,
        )
        for chain in range(chains):
            if not done:
                states[chain] = runner.advance(states[chain], plan._replace(sweeps=BURN_IN, full_every=BURN_IN))
            states[chain] = runner.advance(states[chain], plan._replace(group=chain))
        done, budget = done + sweeps, budget - sweeps * cost
        steps, step_mcse = estimates.log_steps(runner.tally)
        log_z = np.concatenate([[0], np.cumsum(steps)])
        mean, mcse, spent = estimates.inclusion(runner.tally, pool)
        no_draws = np.empty((0, cap), np.int64), np.empty(0)
        planes = [
            Evidence(log_z - log_total_weight, step_mcse, spent, mean[:, plane], mcse[:, plane], *no_draws)
            for plane in range(mean.shape[1])
        ]
        posteriors = [evidence.posterior(log_prior) for evidence in planes]
        cost = max(cost, round((float(posteriors[0].counts @ np.arange(cap + 1)) / CHEAP_COUNT) ** 2))
        if open_ended and posteriors[0].counts[-1] > MAX_MASS_AT_CAP:
            return None
        shortfall = max(posterior.pip_mcse.max() for posterior in posteriors) / engine.target_mcse
        if len(planes) > 1:
            shortfall = max(
                shortfall, estimates.sharing_mcse(runner.tally, posteriors[0].counts) / 2 / engine.target_mcse
            )
        # Errors are estimated from a few chains, and a long run has many chances to stop on a lucky estimate.
        shortfall *= LONG_RUN_MARGIN if done > 5 * FIRST_SWEEPS else 1
        converged = shortfall <= 1 and posteriors[0].rough_mass <= MAX_ROUGH_MASS / 2
        sweeps = min(int(done * np.clip(1.3 * shortfall**2 - 1, 0.7, 4)) + 1, budget // cost)
        if converged or sweeps <= 0:
            return _finish(runner, planes)
        if posteriors[0].pip[pool:].max(initial=0) > MAX_PIP_OUTSIDE_POOL and sweeps > done:
            runner.seen[0] += np.where(posteriors[0].pip > MAX_PIP_OUTSIDE_POOL / 4, posteriors[0].pip, 0)
            (runner, states), done = _pooled(runner, states), 0
        else:
            runner.proposal = _proposal(runner.seen[:, :pool], len(planes) > 1)


def no_allowed_count() -> InputError:
    """The error for a prior whose every count has Bayes factor 0."""
    return InputError(
        "The count prior asks for more causal variants than the locus can hold, as near-duplicates never share a "
        "configuration. Allow smaller counts."
    )


def _walk(explorer: Runner, modes: list[State], cap: int, chains: int) -> None:
    """Walk from the modes through every count, for a first estimate of the evidence and of which variants matter."""
    problem, k = explorer.problem, np.arange(cap + 1.0)
    walks = max(len(modes), WALKS if len(modes[0].slots) < FIRST_CAP else 1)
    planes = 1 if problem.patterns is None else 1 + len(problem.ld)
    explorer.tally = empty_tally(chains + walks + 1, chains, cap, planes, len(problem))
    for walk in range(walks):
        mode = modes[walk % len(modes)]
        explorer.advance(mode, Plan(-FORCE * k, 2 * len(mode.slots) + 2, dwell=2, group=chains + walk, learn=True))
    count = len(modes[0].slots)
    explorer.advance(modes[0], Plan(FORCE * k, cap + 1 - count, dwell=1, group=chains + walks, learn=True))


def _pooled(old: Runner, states: list[State]) -> tuple[Runner, list[State]]:
    """A runner whose leading variants, the pool, are those seen so far. Of the records it keeps only the walks'."""
    order, tally, chains = np.argsort(-old.seen[0], kind="stable"), old.tally, len(old.tally.inclusion) - 1
    place: Integers = np.append(np.argsort(order), -1)
    runner = Runner(old.problem.take(order), int(old.work.random[0]))
    runner.seen = old.seen.take(order, axis=1)
    pool = (int(np.count_nonzero(old.seen[0])) // LANES + 1) * LANES
    runner.proposal = _proposal(runner.seen[:, :pool], old.problem.patterns is not None)
    if tally.visits[:, :chains].any():
        tally.inclusion[:chains], tally.visits[:, :chains] = 0, 0
        tally.filled[N_SAMPLES] = tally.visits.sum()  # the walks came first
        tally.filled[N_EVENTS] = np.count_nonzero(tally.events[: tally.filled[N_EVENTS], 0] >= chains)
    tally.inclusion[-1] = tally.inclusion[-1].take(order, axis=-1)
    samples = tally.samples[: tally.filled[N_SAMPLES], 2:]
    samples[:] = place[samples]
    runner.tally = tally
    return runner, [replace(s, slots=np.column_stack([place[s.slots[:, 0]], s.slots[:, 1:]])) for s in states]


def _proposal(seen: Singles, joint: bool) -> Proposal:
    """What a slot held in warm-up, flattened so that rare modes are still proposed."""
    weight = np.maximum(seen[0], 1e-12)
    acting = np.maximum(seen[1::3], 1e-12)
    mean = seen[2::3] / acting
    spread = np.sqrt(1 + np.maximum(seen[3::3] / acting - mean**2, 0) + (0.1 * mean) ** 2)
    chance = np.clip(acting / weight, 0.3 / len(acting), 1 - 0.6 / len(acting)) if joint else np.ones_like(mean)
    effects = np.ascontiguousarray(np.stack([chance, mean, spread], axis=1), np.float32)
    return Proposal(normalised(0.7 * np.log(weight)).astype(np.float32), effects)


def _sampling_weights(log_posterior: Floats, log_z: Floats) -> Floats:
    """Log weights under which the chains spend their sweeps on the counts that plausible priors would favour."""
    share = plausible_counts(log_posterior)
    share[0] = min(share[0], 2 * share[1:].max() + MIN_BRIDGE)  # there is little to learn with no variant
    first, last = np.flatnonzero(share > 0.1 * share.max())[[0, -1]]
    k = np.arange(len(share))
    floor = MIN_BRIDGE * 1e-3 ** np.abs(k - np.clip(k, first, last))
    return np.where(np.isfinite(log_z), np.log(np.maximum(share, floor) + 1e-300) - log_z, -np.inf)


def _finish(runner: Runner, planes: list[Evidence]) -> Run:
    problem, tally = runner.problem, runner.tally
    rows, share = estimates.thinned_samples(tally)
    draws = problem.input_rows(tally.samples[rows, 2:].astype(np.int64))
    acting = [draws, *(np.where(tally.patterns[rows] >> study & 1, draws, -1) for study in range(len(planes) - 1))]
    evidence, *by_study = (
        replace(
            plane,
            inclusion=problem.per_input(plane.inclusion),
            inclusion_mcse=problem.per_input(plane.inclusion_mcse),
            draws=own,
            draw_share=share,
        )
        for plane, own in zip(planes, acting, strict=True)
    )
    return Run(evidence, tuple(by_study))
