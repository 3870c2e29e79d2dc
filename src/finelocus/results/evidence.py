"""What the data say at each count of causal variants. Any count prior is a matrix product away."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers

MIN_SWEEPS = 8  # a count with fewer is only roughly known
MAX_ROUGH_MASS = 0.02  # of the posterior, on such counts
MAX_MASS_AT_CAP = 1e-3


def normalised(log_mass: Floats) -> Floats:
    """Probabilities in proportion to exp(log_mass)."""
    mass = np.exp(log_mass - log_mass.max())
    return mass / mass.sum()


class Posterior(NamedTuple):
    """The evidence under one count prior."""

    counts: Floats  # P(K = k | data)
    pip: Floats
    pip_mcse: Floats
    rough_mass: float  # on counts that were hardly sampled


@dataclass(frozen=True, eq=False)
class Evidence:
    """Results given each count k, from 0 to the cap."""

    log_evidence: Floats  #: log A_k; -inf where no configuration of that size is allowed
    step_mcse: Floats  #: the Monte Carlo error of log(A_(k+1) / A_k)
    sweeps: Floats  #: spent at each count; infinite where the result is exact
    inclusion: Floats  #: count by variant: P(variant is causal | K = k, data)
    inclusion_mcse: Floats
    draws: Integers  #: configurations from the posterior, as variants padded with -1
    draw_share: Floats  #: the probability that each draw stands for, given its count

    @property
    def cap(self) -> int:
        """The largest count."""
        return len(self.log_evidence) - 1

    @cached_property
    def draw_counts(self) -> Integers:
        """The number of variants in each draw."""
        return np.count_nonzero(self.draws >= 0, axis=1)

    def posterior(self, log_prior: Floats) -> Posterior:
        """Combine with log q_k, for k from 0 to the cap."""
        counts = normalised(log_prior + self.log_evidence)
        pip = np.minimum(counts @ self.inclusion, 1)
        # An error in the step from k to k + 1 moves mass between the counts up to k and those above.
        above = np.cumsum(counts[::-1])[::-1][1:]
        slopes = counts * (np.arange(len(counts)) > np.arange(self.cap)[:, None]) - np.outer(above, counts)
        moved = (slopes * self.step_mcse[:, None]) @ self.inclusion
        variance = counts**2 @ self.inclusion_mcse**2 + np.einsum("kj,kj->j", moved, moved)
        rough_mass = float(counts[1:] @ (self.sweeps[1:] < MIN_SWEEPS))
        return Posterior(counts, pip, np.minimum(np.sqrt(variance), 0.5), rough_mass)

    def weights(self, counts: Floats) -> Floats:
        """The probability that each draw stands for, when the counts have these probabilities."""
        weight = self.draw_share * counts[self.draw_counts]
        return weight / weight.sum()

    def chosen(self, counts: Floats, size: int) -> Integers:
        """The rows of so many equally likely draws, when the counts have these probabilities."""
        return np.searchsorted(np.cumsum(self.weights(counts)), (np.arange(size) + 0.5) / size)

    def resampled(self, counts: Floats, size: int) -> Integers:
        """Those draws themselves."""
        return self.draws[self.chosen(counts, size)]


def plausible_counts(log_posterior: Floats) -> Floats:
    """Weights for the counts that this posterior favours, or would with a tenth or four times the expected count."""
    k = np.arange(len(log_posterior))
    fewer, more = (normalised(log_posterior + k * np.log(factor)) for factor in (0.1, 4))
    weight = normalised(log_posterior) + 0.2 * np.sqrt(fewer) + 0.5 * np.sqrt(more)
    return weight / weight.sum()
