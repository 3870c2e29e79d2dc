"""Find the posterior's modes, from which the chains start."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from finelocus.inference.chains import Runner, State
from finelocus.kernels.conditional import MAX_ABS_R, OFF
from finelocus.kernels.pairs import find_pairs
from finelocus.kernels.rows import Floats, Integers
from finelocus.kernels.sampler import Plan

MAX_ROUNDS = 6
MODE_WINDOW = 10.0  # log units below the best mode, within which others are kept
LINKED_R = 0.2  # two signals closer than this may be one variant's doing, or another pair's
MAX_LINKED_PAIRS = 6
CLIMBS = 6  # per search for pairs
KEPT_PAIRS = 3
MIN_PAIR_GAIN = 8.0  # χ² by which a pair must beat the best single variant
PAIR_WINDOW = 16.0  # χ² below the best pair, within which others are tried


def find_modes(runner: Runner, log_count_weight: Floats) -> list[State]:
    """Distinct local optima, best first.

    Greedy selection gives the first. Then none, one or two of the best mode's variants are replaced by the best pairs
    given the rest, until that finds nothing better.
    """
    plan = Plan(
        log_count_weight, sweeps=2 * len(log_count_weight) + 4, dwell=1, full_every=1, jumps=0, group=-1, learn_up_to=-1
    )
    modes = [runner.advance(runner.start(), plan)]
    for _ in range(MAX_ROUNDS):
        best = modes[0]
        for slots in _restarts(runner, best, cap=len(log_count_weight) - 1):
            found = runner.advance(State(slots, best.inverse_sd), plan)
            if found.log_mass > modes[0].log_mass - MODE_WINDOW:
                twins = [mode for mode in modes if _same_mode(runner, mode, found)]
                if all(found.log_mass > twin.log_mass for twin in twins):
                    modes = sorted([found, *(m for m in modes if m not in twins)], key=lambda m: -m.log_mass)
        if modes[0] is best or (_same_mode(runner, modes[0], best) and modes[0].log_mass < best.log_mass + 5):
            break
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - MODE_WINDOW]


def _closeness(runner: Runner, variants: Integers) -> Floats:
    return np.max([np.abs(rows.among(variants)) for rows in runner.problem.ld], axis=0)


def _same_mode(runner: Runner, a: State, b: State) -> bool:
    count = len(a.slots)
    if count != len(b.slots) or count == 0:
        return count == len(b.slots)
    close = _closeness(runner, np.concatenate([a.slots[:, 0], b.slots[:, 0]]))[:count, count:] > MAX_ABS_R - 0.04
    alike = close & np.all((a.slots[:, None, 1:] == OFF) == (b.slots[:, 1:] == OFF), axis=2)
    return bool(alike.any(axis=0).all() and alike.any(axis=1).all())


def _restarts(runner: Runner, mode: State, cap: int) -> Iterator[Integers]:
    count = len(mode.slots)
    closeness = _closeness(runner, mode.slots[:, 0]) if count > 1 else np.empty((0, 0))
    couples = sorted(combinations(range(count), 2), key=lambda pair: -closeness[pair])[:MAX_LINKED_PAIRS]
    linked = [pair for pair in couples if closeness[pair] > LINKED_R or count == cap]
    for removed in ((), *combinations(range(count), 1), *linked):
        rest = mode.slots[[slot for slot in range(count) if slot not in removed]]
        if len(removed) == 2:
            yield rest
        if len(rest) + 2 <= cap:
            yield from (np.concatenate([rest, pair]) for pair in _best_pairs(runner, mode, rest, not removed))


def _best_pairs(runner: Runner, mode: State, rest: Integers, additional: bool) -> Iterator[Integers]:
    problem = runner.problem
    runner.work.inverse_sd[:] = mode.inverse_sd
    for study, starts in enumerate(problem.pivots):
        pairs, gains = np.empty((CLIMBS, 2, rest.shape[1]), np.int64), np.empty(CLIMBS)
        single = find_pairs(
            problem.model, runner.cache, runner.work, rest, study, starts, np.empty(len(starts)), pairs, gains
        )
        # Two more variants must also pay for being picked from all pairs.
        least = max(single + MIN_PAIR_GAIN * (not additional), gains.max() - PAIR_WINDOW, 4 * np.log(len(problem)))
        for best in np.argsort(-gains)[:KEPT_PAIRS]:
            if gains[best] >= least and not np.isin(pairs[best, :, 0], rest[:, 0]).any():
                yield pairs[best]
