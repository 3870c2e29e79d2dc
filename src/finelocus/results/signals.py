"""Signals and credible sets.

A signal is a group of variants that stand in for one another as the cause of one association. The groups are formed
once per fit, so that a signal can be followed from one prior to the next.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finelocus.arrays import Flags, Floats, Integers, Singles
from finelocus.kernels.grouping import group_variants, grow_set
from finelocus.locus import GENOME_WIDE_Z
from finelocus.results.evidence import Evidence, Posterior

MIN_PURITY = 0.5
MIN_ALTERNATIVE = 0.02  # the probability of one that is named
MIN_PROBABILITY = 0.1  # of a signal that is reported without being genome-wide significant
TAIL = 0.02  # of a partial set's probability, on members that are not listed
MIN_STANDING_IN = 0.01  # of the draws, in which proxies are causal instead of the rest of a signal
UNLINKED_R = 0.2
GROUPING_DRAWS = 512
TIE = 1e-6  # within which two variants' r is 1 and their z the same
WEAK_Z = 3.29  # two-sided p = 0.001


@dataclass(frozen=True, eq=False)
class CredibleSet:
    """Variants of which at least one is causal, with the stated probability."""

    members: Integers  #: rows of the input, most probable first
    coverage: float  #: the posterior probability actually reached
    min_abs_r: float  #: the weakest correlation between two members

    @property
    def lead(self) -> int:
        """The most probable member."""
        return int(self.members[0])

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        reached = f"coverage={self.coverage:.3f}, min_abs_r={self.min_abs_r:.2f}"
        return f"CredibleSet(lead={self.lead}, size={len(self)}, {reached})"


@dataclass(frozen=True, eq=False)
class Signal:
    """One association. Signals with a credible set come first, and share its number."""

    number: int  #: from 1
    group: int  #: identifies the signal under every count prior to which the fit is reweighted without sampling more
    lead: int  #: row of the input
    probability: float  #: that one of its variants is causal
    credible_set: CredibleSet | None
    reason: str | None  #: why it has no credible set
    best_set: CredibleSet  #: the credible set, or else the most probable pure set, which falls short of the coverage
    marginal_z: float  #: the lead's score, for the user's effect allele
    conditional_z: float  #: the same given the leads of the other probable signals
    alternatives: tuple[
        CredibleSet, ...
    ] = ()  #: without a credible set, the other pure sets that share its probability

    @property
    def conditional_only(self) -> bool:
        """Whether the lead shows an association only once the other signals are allowed for."""
        return abs(self.marginal_z) < WEAK_Z < abs(self.conditional_z)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The variants that a set could hold under any plausible count prior, and the leads of significant peaks."""

    variants: Integers  # rows of the input
    z: Floats  # as fitted, but for the user's effect allele
    ld: Singles
    group: Integers  # the position here of the variant that leads each one's signal
    draws: Integers  # the evidence's draws, by position here; -1 for any other variant

    @classmethod
    def grouped(cls, variants: Integers, z: Floats, ld: Singles, evidence: Evidence, counts: Floats) -> Candidates:
        """Form the signals, weighing the counts as given. ``variants`` come most probable first."""
        place = np.full(evidence.inclusion.shape[1] + 1, -1)
        place[variants] = np.arange(len(variants))
        present = np.zeros((len(variants) + 1, GROUPING_DRAWS), np.uint8)
        present[place[evidence.resampled(counts, GROUPING_DRAWS)], np.arange(GROUPING_DRAWS)[:, None]] = 1
        group, hits = np.empty(len(variants), np.int64), present.sum(axis=1, dtype=np.int64)
        group_variants(ld, counts @ evidence.inclusion[:, variants], present.copy(), hits, group)
        return cls(variants, z, ld, _mended(group, ld, present[:-1] > 0), place[evidence.draws])

    @cached_property
    def _crowded(self) -> Integers:
        """The draws that hold two variants of one signal."""
        groups = np.sort(np.append(self.group, -1)[self.draws], axis=1)
        return np.flatnonzero(((groups[:, 1:] == groups[:, :-1]) & (groups[:, 1:] >= 0)).any(axis=1))

    def probability_by_count(self, evidence: Evidence, group: int) -> Floats:
        """P(the signal holds a causal variant | K = k, data)."""
        members, crowded = self.group == group, self._crowded
        surplus = np.maximum(np.append(members, False)[self.draws[crowded]].sum(axis=1) - 1, 0)
        twice = np.bincount(evidence.draw_counts[crowded], surplus * evidence.draw_share[crowded], evidence.cap + 1)
        return np.clip(evidence.inclusion[:, self.variants[members]].sum(axis=1) - twice, 0, 1)

    def probability(self, evidence: Evidence, posterior: Posterior, group: int) -> float:
        """P(the signal holds a causal variant | data)."""
        return min(float(posterior.counts @ self.probability_by_count(evidence, group)), 1.0)

    def signals(self, evidence: Evidence, posterior: Posterior, coverage: float, own_pip: Floats) -> list[Signal]:
        """Every signal that is at all probable, and every significant peak that those leave unexplained.

        Sets grow by the ``posterior``, which counts untested proxies in. They are listed, and led, by ``own_pip``.
        """
        pip, crowded = posterior.pip[self.variants], self._crowded
        weight = evidence.draw_share[crowded] * posterior.counts[evidence.draw_counts[crowded]]
        growth = _Growth(self, pip, own_pip, self.draws[crowded], weight)
        groups = np.flatnonzero(np.bincount(self.group, pip) >= MIN_PROBABILITY)
        pure = {int(group): growth.best(self.group == group) for group in groups}
        # Signals are numbered by the coverage that they can reach, so numbers have no gaps and do not depend on it.
        ranked = sorted(pure, key=lambda g: (-min(pure[g][1][0, -1], 0.995), -abs(self.z[pure[g][0][0]])))
        chances = {g: self.probability(evidence, posterior, g) for g in ranked}
        leads = {g: int(pure[g][0][0]) for g in ranked}
        given = [leads[g] for g in ranked if chances[g] >= 0.5]
        for peak in self._unexplained_peaks(list(leads.values())):
            if (group := int(self.group[peak])) not in leads:
                leads[group], pure[group] = peak, growth.grow(self.group == group)
                chances[group] = self.probability(evidence, posterior, group)
        signals = []
        for number, (group, first) in enumerate(leads.items(), 1):
            best, reason, alternatives = growth.cut(*pure[group], coverage), None, list[CredibleSet]()
            if best.coverage < coverage:
                best, alternatives = growth.main_part(*pure[group]), growth.alternatives(group, pure[group][0])
                shown = f"{np.floor(100 * chances[group]) / 100:.2f}" if chances[group] >= 0.01 else "under 0.01"
                reason = f"its probability, {shown}, is below the coverage of {coverage:.0%}"
                if chances[group] >= coverage:
                    reason = f"its {coverage:.0%} set would be impure, with members in LD of |r| under {MIN_PURITY}"
            conditional = self._conditional_z([other for other in given if other != first])
            lead = int(np.argmax(self.variants == best.lead)) if group in ranked else first
            found, strengths = None if reason else best, (float(self.z[lead]), float(conditional[lead]))
            row, chance = int(self.variants[lead]), chances[group]
            signals.append(Signal(number, group, row, chance, found, reason, best, *strengths, tuple(alternatives)))
        return signals

    def _conditional_z(self, given: list[int]) -> Floats:
        if not given:
            return self.z
        rows = self.ld[given].astype(np.float64)
        slopes = np.linalg.inv(rows[:, given] + 1e-4 * np.eye(len(given))) @ rows
        return (self.z - self.z[given] @ slopes) / np.sqrt(np.maximum(1 - (slopes * rows).sum(axis=0), 0.02))

    def _unexplained_peaks(self, leads: list[int]) -> list[int]:
        peaks: list[int] = []
        while True:
            strength = np.minimum(np.abs(self._conditional_z(leads + peaks)), np.abs(self.z))
            strength[np.abs(self.ld[leads + peaks]).max(axis=0, initial=0) >= MIN_PURITY] = 0
            if strength.max() < GENOME_WIDE_Z:
                return peaks
            peaks.append(int(strength.argmax()))


def _mended(group: Integers, ld: Singles, present: Flags) -> Integers:
    """Mend what merging by leaders gets wrong when two variants together can pass for a third.

    A probable signal takes its close proxies from improbable ones, where they stand in for it. It loses the variants
    that came in through others, and are in no LD with its lead.
    """
    places, drawn = np.arange(len(group)), np.flatnonzero(present.any(axis=1))
    held = np.zeros(present.shape, bool)
    np.logical_or.at(held, group[drawn], present[drawn])
    probable = held.mean(axis=1) >= 0.5
    for lead in np.flatnonzero(probable):
        proxies = (np.abs(ld[lead]) >= MIN_PURITY) & ~probable[group]
        if np.mean(present[proxies].any(axis=0) & ~held[lead]) >= MIN_STANDING_IN:
            group = np.where(proxies, lead, group)
    # A variant that has lost its leader, or is in no LD with it, follows the first such variant of its group.
    while (astray := (group[group] != group) | (np.abs(ld[places, group]) < UNLINKED_R) & (group != places)).any():
        first = np.full(len(group), len(group))
        np.minimum.at(first, group[astray], places[astray])
        group = np.where(astray, first[group], group)
    return group


@dataclass(frozen=True, eq=False)
class _Growth:
    """Grows sets under one posterior."""

    candidates: Candidates
    pip: Floats
    own_pip: Floats  # by row of the input
    draws: Integers
    weight: Floats

    def grow(self, among: Flags) -> tuple[Integers, Floats]:
        """A pure set of these variants in order of entry, and in two rows the coverage and the purity after each."""
        members = np.flatnonzero(among)
        order, path = members[np.argsort(-self.pip[members], kind="stable")], np.empty((2, len(members)))
        rank = np.empty(len(self.pip) + 1, np.int64)
        taken = grow_set(self.candidates.ld, order, self.pip, self.draws, self.weight, MIN_PURITY, rank, path)
        return order[:taken], path[:, :taken]

    def best(self, among: Flags) -> tuple[Integers, Floats]:
        """The most probable pure set. The top variant may be a stray, in weak LD with those that hold the signal."""
        best = last = self.grow(among)
        left = among.copy()
        while True:
            left[last[0]] = False
            if self.pip[left].sum() <= best[1][0, -1]:
                return best
            last = self.grow(left)
            best = max(best, last, key=lambda grown: grown[1][0, -1])

    def main_part(self, order: Integers, path: Floats) -> CredibleSet:
        """The set less the tail of variants that add next to nothing."""
        return self.cut(order, path, (1 - TAIL) * path[0, -1])

    def alternatives(self, group: int, taken: Integers) -> list[CredibleSet]:
        """Further pure sets, from what the first left of a signal."""
        left, found = self.candidates.group == group, []
        left[taken] = False
        while self.pip[left].sum() >= MIN_ALTERNATIVE:
            order, path = self.grow(left)
            left[order] = False
            if path[0, -1] >= MIN_ALTERNATIVE:
                found.append(self.main_part(order, path))
        return sorted(found, key=lambda alternative: -alternative.coverage)

    def cut(self, order: Integers, path: Floats, coverage: float) -> CredibleSet:
        """The shortest set on the path that reaches the coverage and splits no tie, or else the whole path."""
        size, ld, z = (
            min(int(np.searchsorted(path[0], coverage)) + 1, len(order)),
            self.candidates.ld,
            self.candidates.z,
        )
        last, later = order[size - 1], order[size:]
        same_z = np.abs(np.abs(z[later]) - abs(z[last])) <= TIE * abs(z[last])
        tied = (self.pip[later] >= self.pip[last] * (1 - TIE)) | (same_z & (np.abs(ld[last, later]) > 1 - 10 * TIE))
        size += int(np.flatnonzero(tied)[-1]) + 1 if tied.any() else 0
        rows = self.candidates.variants[order[:size]]
        return CredibleSet(
            rows[np.argsort(-self.own_pip[rows], kind="stable")], float(path[0, size - 1]), float(path[1, size - 1])
        )
