"""Chain states, and the buffers through which Python drives the sampler's kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.conditional import OFF
from finelocus.kernels.integral import integrate_all
from finelocus.kernels.leaps import TRIES, Anchors
from finelocus.kernels.sampler import Schedule, advance
from finelocus.kernels.tally import DOWN, N_EVENTS, N_SAMPLES, Tally
from finelocus.model.model import MAX_COUNT, Model

START_POINTS = 8
MAX_ANCHOR_CELLS = 1 << 22


def empty_anchors(members: Integers, pool: int) -> Anchors:
    """Room for these configurations, by anchor, slot and slot column."""
    size, longest, columns = members.shape
    return Anchors(
        members=members,
        conditionals=np.zeros((size, longest, pool), np.float32),
        summed=np.zeros((pool, size), np.float32),
        acting=np.zeros((columns - 1, pool)),
        near=np.empty((2, size), np.int64),
        products=np.empty(size),
        slots=np.zeros((MAX_COUNT + 1, columns), np.int64),
    )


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
        self.model, self.pool = model, len(model)  # the pool is the leading variants
        self.cache, self.work = model.workspace()
        self.work.random[0] = seed
        self.n_studies = len(model.ld)
        self.tally = empty_tally(0, 0, 0, 0, 0)
        self.anchors = empty_anchors(np.empty((0, 0, 1 + self.n_studies), np.int64), 0)
        self.seen = np.zeros(len(model), np.float32)  # how much each variant has mattered
        # Per causal variant that is expected, at about one in each study.
        self._total_weight = float(np.exp(model.log_total_weight(1)[1])) / self.n_studies
        self._slots = np.zeros((MAX_COUNT + 1, 1 + self.n_studies), np.int64)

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
                schedule.sweeps,
                schedule.sweeps * (len(schedule.log_count_weight) + TRIES * schedule.leaps + schedule.trades),
            )
        count, log_mass = advance(
            model.terms,
            model.patterns,
            self.cache,
            work,
            self.tally,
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
        samples = self.tally.samples[: self.tally.filled[N_SAMPLES]]
        rows, longest = np.flatnonzero(samples[:, 1]), samples[:, 1].max()
        wanted = min(wanted, len(rows), MAX_ANCHOR_CELLS // (self.pool * max(longest, 1)))
        # Each walk's first sample is at a mode, which must stay within reach however seldom the chains have been there.
        at_modes = np.unique(samples[:, 0], return_index=True)[1]
        rows = np.append(rows[np.arange(wanted) * len(rows) // max(wanted, 1)], at_modes[samples[at_modes, 1] > 0])
        longest = samples[rows, 1].max(initial=0)
        acting = self.tally.patterns[rows, :longest, None] >> np.arange(self.n_studies) & 1
        members = np.dstack([samples[rows, 2 : 2 + longest], np.where(acting, 0, OFF)])
        self.anchor_at(members)

    def anchor_at(self, members: Integers) -> None:
        """Leap to these configurations, given by anchor, slot and slot column."""
        self.anchors = empty_anchors(np.ascontiguousarray(members), self.pool)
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
