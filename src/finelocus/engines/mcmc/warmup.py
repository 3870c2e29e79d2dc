"""Warm up: take a first look at every count, and put the variants that matter first."""

from dataclasses import replace

import numpy as np

from finelocus.arrays import Integers
from finelocus.engines.mcmc.chains import Runner, State, empty_tally
from finelocus.kernels.sampler import Schedule
from finelocus.kernels.tally import N_EVENTS, N_SAMPLES

FORCE = 1e7  # log weight per count that makes a walk go one way
WALKS, LONG_WALK = 4, 10  # so many go down to no variants, unless they start from so high a count
LANES = 16  # a pool of a multiple of this leaves the vectorised loops no remainder


def walk_counts(explorer: Runner, modes: list[State], cap: int, chains: int) -> None:
    """Walk from the modes through every count, for a first estimate of the evidence and of which variants matter."""
    model, k = explorer.model, np.arange(cap + 1.0)
    walks = max(len(modes), WALKS if len(modes[0].slots) < LONG_WALK else 1)
    planes = 1 if model.patterns is None else 1 + len(model.ld)
    explorer.tally = empty_tally(chains + walks + 1, chains, cap, planes, len(model))
    for walk in range(walks):
        mode = modes[walk % len(modes)]
        explorer.advance(mode, Schedule(-FORCE * k, 2 * len(mode.slots) + 2, dwell=2, group=chains + walk, learn=True))
    count = len(modes[0].slots)
    explorer.advance(modes[0], Schedule(FORCE * k, cap + 1 - count, dwell=1, group=chains + walks, learn=True))


def pooled(old: Runner, states: list[State]) -> tuple[Runner, list[State]]:
    """A runner whose leading variants, the pool, are those seen so far. It keeps the anchors and the walks' records."""
    order, tally, chains = np.argsort(-old.seen, kind="stable"), old.tally, len(old.tally.inclusion) - 1
    place: Integers = np.append(np.argsort(order), -1)
    runner = Runner(old.model.take(order), int(old.work.random[0]))
    runner.seen = old.seen[order]
    runner.pool = min((int(np.count_nonzero(old.seen)) // LANES + 1) * LANES, len(order))
    if tally.visits[:, :chains].any():
        tally.inclusion[:chains], tally.visits[:, :chains] = 0, 0
        tally.filled[N_SAMPLES] = tally.visits.sum()  # the walks came first
        tally.filled[N_EVENTS] = np.count_nonzero(tally.events[: tally.filled[N_EVENTS], 0] >= chains)
    tally.inclusion[-1] = tally.inclusion[-1].take(order, axis=-1)
    samples = tally.samples[: tally.filled[N_SAMPLES], 2:]
    samples[:] = place[samples]
    runner.tally = tally
    if len(members := old.anchors.members):  # they may hold a mode that only the chains have found
        runner.anchor_at(np.dstack([place[members[..., 0]], members[..., 1:]]))
    return runner, [replace(s, slots=np.column_stack([place[s.slots[:, 0]], s.slots[:, 1:]])) for s in states]
