"""Priors on a causal variant's pattern: the studies in which it acts."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Singles
from finelocus.errors import InputError

MAX_STUDIES = 32
BROAD_ODDS = 1.0, 4.0  # of acting on each trait, for the shared variants that act on about half of them, or on most
BROAD_SHARE = 0.05  # of the shared variants, for each of these


@dataclass(frozen=True)
class PatternPrior:
    """A pattern of one study has probability ``single``, and one of m > 1 has Σ weight odds^m over the ``parts``."""

    n_studies: int
    single: float
    parts: tuple[tuple[float, float], ...]  # weight and odds

    @classmethod
    def for_traits(cls, n_traits: int, sharing: float) -> PatternPrior:
        """A causal variant acts on two or more traits with probability ``sharing``.

        For most, odds of 2 / n_traits keep the many large patterns from crowding out the pairs. With that alone, a
        variant that acts on many traits would be so rare that its proxies would divide those traits among them.
        """
        _check(n_traits, sharing, "sharing")
        broad = [(BROAD_SHARE, odds) for odds in BROAD_ODDS if n_traits > 2]
        shares = (1 - BROAD_SHARE * len(broad), 2 / n_traits), *broad
        parts = ((sharing * share / ((1 + odds) ** n_traits - 1 - n_traits * odds), odds) for share, odds in shares)
        return cls(n_traits, (1 - sharing) / n_traits, tuple(parts))

    @classmethod
    def for_ancestries(cls, n_ancestries: int, presence: float) -> PatternPrior:
        """A causal variant acts in each ancestry with probability ``presence``, given that it acts in at least one."""
        _check(n_ancestries, presence, "presence")
        nowhere = (1 - presence) ** n_ancestries
        weight, odds = nowhere / (1 - nowhere), presence / (1 - presence)
        return cls(n_ancestries, weight * odds, ((weight, odds),))

    @property
    def terms(self) -> tuple[float, float, Singles, Floats]:
        """The leading fields of the kernels' ``Patterns``, whose θ is the first part's odds."""
        theta, sizes = self.parts[0][1], range(1, self.n_studies + 1)
        log_prior = np.append(-np.inf, np.log([self.probability(size) for size in sizes]))
        return self.single / theta, math.log(theta), np.divide(self.parts, [1, theta]).astype(np.float32), log_prior

    def probability(self, size: int) -> float:
        """The probability of one pattern of so many studies."""
        return sum(weight * odds**size for weight, odds in self.parts) if size > 1 else size * self.single

    @property
    def mean_size(self) -> float:
        """The expected number of studies in which a causal variant acts."""
        return sum(m * math.comb(self.n_studies, m) * self.probability(m) for m in range(self.n_studies + 1))


def _check(n_studies: int, probability: float, name: str) -> None:
    if not 0 < probability < 1:
        raise InputError(f"{name} is {probability}. Give a probability between 0 and 1.")
    if n_studies > MAX_STUDIES:
        raise InputError(f"{n_studies} studies are over the limit of {MAX_STUDIES}. Fit them in groups.")
