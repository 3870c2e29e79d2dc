"""Find the posterior's modes, from which the chains start."""

from itertools import combinations

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.engines.mcmc.chains import Runner, State
from finelocus.kernels.conditional import OFF
from finelocus.kernels.pairs import SINGLES, find_additions
from finelocus.kernels.sampler import Schedule

MAX_ROUNDS = 6
MODE_WINDOW = 9.0  # log units below the best mode, within which others are kept
SAME_R = 0.9  # modes whose variants are this close, one for one, are the same
MASKING_R = 0.5  # a pair this close is tried at a null locus, even if its better member does better alone
FEW = 8  # signals, of which any three may be replaced at once
MAX_GROUPS = 12  # of two or three signals, to be replaced
CLIMBS = 8  # per search for pairs
EFFECT_COST = 3.5  # roughly, in log units, what the effect prior takes from χ² / 2
MAX_OFFERS, MAX_TRIES = 200, 8  # per round: alternatives compared with the known modes, and new ones climbed from


def find_modes(runner: Runner, log_count_weight: Floats) -> list[State]:
    """Distinct local optima, best first.

    Greedy selection gives the first. Then up to three of the best mode's variants are replaced by the best
    variants and pairs given the rest, until that finds nothing better.
    """
    schedule = Schedule(log_count_weight, sweeps=2 * len(log_count_weight) + 4, dwell=1)
    modes = [runner.advance(runner.start(), schedule)]
    met = {_identity(modes[0].slots)}
    for _ in range(MAX_ROUNDS):
        best = modes[0]
        for slots in _alternatives(runner, modes, log_count_weight):
            start = runner.advance(runner.state_at(slots), schedule._replace(sweeps=0))
            found = runner.advance(start, schedule)
            # A weak pair that masks itself is no optimum, but sweeps seldom reach it, so it has to be an anchor.
            if len(found.slots) <= len(slots) - 2 and start.log_mass > best.log_mass - MODE_WINDOW / 2:
                found = start
            if found.log_mass > modes[0].log_mass - MODE_WINDOW and _identity(found.slots) not in met:
                met.add(_identity(found.slots))
                same = _sameness(runner, [found.slots, *(mode.slots for mode in modes)])[0, 1:]
                if all(found.log_mass > mode.log_mass + 2 for mode, twin in zip(modes, same, strict=True) if twin):
                    modes = [found, *(mode for mode, twin in zip(modes, same, strict=True) if not twin)]
                    modes.sort(key=lambda mode: -mode.log_mass)
        if modes[0] is best:
            break
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - MODE_WINDOW]


def _identity(slots: Integers) -> frozenset[tuple[int, ...]]:
    """The variants with their patterns."""
    return frozenset((variant, *(component != OFF for component in rest)) for variant, *rest in slots.tolist())


def _closeness(runner: Runner, variants: Integers) -> Floats:
    distinct, place = np.unique(variants, return_inverse=True)
    return np.max([np.abs(rows.among(distinct)) for rows in runner.model.ld], axis=0)[place][:, place]


def _sameness(runner: Runner, configurations: list[Integers]) -> Floats:
    """For each two configurations, whether every slot of one has a close counterpart in the other."""
    slots, sizes = np.concatenate(configurations), np.array([len(c) for c in configurations])
    pattern = (slots[:, 1:] != OFF) @ (1 << np.arange(slots.shape[1] - 1))
    close = (_closeness(runner, slots[:, 0]) > SAME_R) & (pattern[:, None] == pattern)
    member = np.repeat(np.eye(len(sizes)), sizes, axis=1)
    covered = member @ (close @ member.T > 0) == sizes[:, None]
    return covered & covered.T & (sizes[:, None] == sizes)


def _removals(runner: Runner, variants: Integers) -> list[tuple[int, ...]]:
    """Which slots to empty: none, each one, and the twos and threes that are in closest LD."""
    slots, closeness = range(len(variants)), _closeness(runner, variants).tolist()
    groups = [*combinations(slots, 2), *(combinations(slots, 3) if len(variants) <= FEW else ())]
    groups.sort(key=lambda group: -sum(closeness[a][b] for a, b in combinations(group, 2)) / len(group))
    return [(), *((slot,) for slot in slots), *groups[:MAX_GROUPS]]


def _alternatives(runner: Runner, modes: list[State], log_count_weight: Floats) -> list[Integers]:
    """Configurations that may rival the best mode, and are not yet known."""
    model, slots, cap = runner.model, modes[0].slots, len(log_count_weight) - 1
    count = len(slots)
    rests = [np.delete(slots, removed, axis=0) for removed in _removals(runner, slots[:, 0])]
    added = np.array([1] * SINGLES + [2] * CLIMBS)
    cost = np.append(log_count_weight - EFFECT_COST * np.arange(cap + 1), [-np.inf, -np.inf])
    sizes = np.array([len(rest) for rest in rests])[:, None] + added
    offers: list[tuple[float, Integers]] = []
    for study, starts in enumerate(model.pivots):
        additions, chi2, promise = np.empty((*sizes.shape, 2), np.int64), np.empty(sizes.shape), np.empty(len(starts))
        for i, rest in enumerate(rests):
            find_additions(model.terms, runner.cache, runner.work, rest, study, starts, promise, additions[i], chi2[i])
        score = chi2 * modes[0].inverse_sd[study] ** 2 / 2 + cost[sizes]
        # Where removing a variant and adding the best gives the mode back, that is the mode's own score.
        level = score[1 : count + 1, 0].max() if count else cost[0]
        score[0, :SINGLES] = -np.inf  # the sampler adds single variants by itself
        worse = chi2[:, SINGLES] / 2 + cost[sizes[:, SINGLES]] < chi2[:, 0] / 2 + cost[sizes[:, 0]]
        if not count and chi2[0, SINGLES] > -np.inf:
            worse[0] &= _closeness(runner, additions[0, SINGLES])[0, 1] < MASKING_R
        score[worse, SINGLES] = -np.inf
        for i, row in zip(*np.nonzero(score > level - MODE_WINDOW), strict=True):
            new = np.full((added[row], slots.shape[1]), OFF)
            new[:, 0], new[:, 1 + study] = additions[i, row, : added[row]], 0
            if len({*new[:, 0], *rests[i][:, 0]}) == sizes[i, row]:
                offers.append((score[i, row] - level, np.concatenate([rests[i], new])))
    offered = [slots for _, slots in sorted(offers, key=lambda offer: -offer[0])[:MAX_OFFERS]]
    if not offered:
        return []
    same = np.tril(_sameness(runner, [*(mode.slots for mode in modes), *offered]), -1).sum(axis=1)
    return [slots for slots, known in zip(offered, same[len(modes) :], strict=True) if not known][:MAX_TRIES]
