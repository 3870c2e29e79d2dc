"""Chain states, and the buffers through which Python drives the sampler's kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.integral import integrate_all
from finelocus.kernels.jumps import Proposal
from finelocus.kernels.leaps import Anchors
from finelocus.kernels.sampler import Schedule, advance
from finelocus.kernels.tally import DOWN, N_EVENTS, N_SAMPLES, Tally
from finelocus.model.model import MAX_COUNT, Model

START_POINTS = 8
NO_PROPOSAL = Proposal(np.empty(0, np.float32), np.empty((0, 0, 0), np.float32))
MAX_ANCHOR_CELLS = 1 << 22


def empty_anchors(members: Integers, pool: int) -> Anchors:
    """Room for these configurations, which are padded with -1 and in order of count."""
    counts = np.count_nonzero(members >= 0, axis=1)
    size, longest = len(counts), int(counts.max(initial=0))
    return Anchors(
        first=np.searchsorted(counts, np.arange(MAX_COUNT + 2)),
        members=members,
        conditionals=np.zeros((size, longest, pool), np.float32),
        summed=np.zeros((pool, size), np.float32),
        products=np.empty(size, np.float32),
        slots=np.empty((longest, 2), np.int64),
        moments=np.empty((longest, longest + 1)),
    )


NO_ANCHORS = empty_anchors(np.empty((0, 0), np.int64), 0)


@dataclass(frozen=True, eq=False)
class State:
    """Where a chain is."""

    slots: Integers
    inverse_sd: Floats
    log_mass: float = -np.inf  # roughly, of the mode around it


def empty_tally(groups: int, chains: int, cap: int, planes: int, size: int) -> Tally:
    """Records for ``chains`` chains, and for walks in the groups after them."""
    return Tally(
        inclusion=np.zeros((chains + 1, cap + 1, planes, size)),
        visits=np.zeros((DOWN, groups, cap + 1)),
        events=np.empty((0, 3), np.int32),
        log_odds=np.empty(0),
        samples=np.empty((0, 2 + cap), np.int32),
        patterns=np.empty((0, cap), np.int64),
        filled=np.zeros(2, np.int64),
    )


class Runner:
    """Advances chains on one model. They share its row cache, one stream of random numbers and one tally."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.proposal, self.anchors = model, NO_PROPOSAL, NO_ANCHORS
        self.cache, self.work = model.workspace()
        self.work.random[0] = seed
        self.n_studies = len(model.ld)
        self.tally = empty_tally(0, 0, 0, 0, 0)
        self.seen = np.zeros((1 + 3 * self.n_studies, len(model)), np.float32)
        self._total_weight = float(np.exp(model.log_total_weight(1)[1]))
        self._slots = np.zeros((MAX_COUNT + 3, 1 + self.n_studies), np.int64)

    def start(self) -> State:
        """The state with no causal variant."""
        return State(self._slots[:0].copy(), np.ones(self.n_studies))

    def state_at(self, slots: Integers) -> State:
        """A state with these variants and patterns, and with effects drawn given them."""
        drawn, stream = slots[None].copy(), self.work.random.copy()
        self.work.inverse_sd[:] = 1
        points, overlap = np.full(1, START_POINTS), self.model.patterns if self.model.correlated else None
        integrate_all(self.model.terms, overlap, self.cache, self.work, drawn, points, log_bf := np.empty(1))
        self.work.random[:] = stream
        return State(drawn[0], self.work.inverse_sd.copy()) if log_bf[0] > -np.inf else self.start()

    def advance(self, state: State, schedule: Schedule) -> State:
        """Run a chain on from ``state``."""
        count, model, work = len(state.slots), self.model, self.work
        self._slots[:count], work.inverse_sd[:] = state.slots, state.inverse_sd
        if schedule.group >= 0:
            self._reserve(
                schedule.sweeps, schedule.sweeps * (len(schedule.log_count_weight) + schedule.jumps + schedule.leaps)
            )
        count, log_mass = advance(
            model.terms,
            model.patterns,
            self.cache,
            work,
            self.tally,
            self.proposal,
            self.anchors,
            self.seen,
            schedule,
            self._total_weight,
            self._slots,
            count,
        )
        return State(self._slots[:count].copy(), work.inverse_sd.copy(), log_mass)

    def set_anchors(self, wanted: int) -> None:
        """Choose about so many of the configurations sampled so far, to leap to."""
        samples, pool = self.tally.samples[: self.tally.filled[N_SAMPLES]], len(self.proposal.variants)
        counts, members = samples[:, 1], samples[:, 2:]
        usable = (counts > 0) & (members.max(axis=1) < pool)
        rows = np.flatnonzero(usable)[np.argsort(counts[usable], kind="stable")]
        wanted = min(wanted, len(rows), MAX_ANCHOR_CELLS // (pool * members.shape[1]))
        # Each walk's first sample is at a mode, which must stay within reach however seldom the chains have been there.
        at_modes = np.unique(samples[:, 0], return_index=True)[1]
        rows = np.append(rows[np.arange(wanted) * len(rows) // max(wanted, 1)], at_modes[usable[at_modes]])
        rows = rows[np.argsort(counts[rows], kind="stable")]
        self.anchors = empty_anchors(members[rows].astype(np.int64), pool)
        self.advance(self.start(), Schedule(np.zeros(1), sweeps=0, new_anchors=True))

    def _reserve(self, samples: int, events: int) -> None:
        for counter, wanted, names in (
            (N_SAMPLES, samples, ("samples", "patterns")),
            (N_EVENTS, events, ("events", "log_odds")),
        ):
            used = self.tally.filled[counter]
            if used + wanted > len(getattr(self.tally, names[0])):
                for name in names:
                    old = getattr(self.tally, name)
                    new = np.empty((4 * (used + wanted), *old.shape[1:]), old.dtype)
                    new[:used] = old[:used]
                    self.tally = self.tally._replace(**{name: new})
