"""Priors on a causal variant's pattern: the studies in which it acts."""

from __future__ import annotations

import math
from dataclasses import dataclass

from finelocus.errors import InputError

MAX_STUDIES = 32


@dataclass(frozen=True)
class PatternPrior:
    """A pattern of m studies has probability θ^m times ``single`` (m = 1) or ``several`` (m > 1)."""

    n_studies: int
    single: float
    several: float
    theta: float

    @classmethod
    def for_traits(cls, n_traits: int, sharing: float) -> PatternPrior:
        """A causal variant acts on two or more traits with probability ``sharing``.

        θ = 2 / n_traits keeps the many large patterns from crowding out the pairs.
        """
        _check(n_traits, sharing, "sharing")
        theta = 2 / n_traits
        several = (1 + theta) ** n_traits - 1 - n_traits * theta
        return cls(n_traits, (1 - sharing) / (n_traits * theta), sharing / several, theta)

    @classmethod
    def for_ancestries(cls, n_ancestries: int, presence: float) -> PatternPrior:
        """A causal variant acts in each ancestry with probability ``presence``, given that it acts in at least one."""
        _check(n_ancestries, presence, "presence")
        nowhere = (1 - presence) ** n_ancestries
        return cls(n_ancestries, nowhere / (1 - nowhere), nowhere / (1 - nowhere), presence / (1 - presence))

    @property
    def terms(self) -> tuple[float, float, float]:
        """``single``, ``several`` and log θ."""
        return self.single, self.several, math.log(self.theta)

    def probability(self, size: int) -> float:
        """The probability of one pattern of so many studies."""
        return (self.single if size == 1 else self.several) * self.theta**size if size else 0.0

    @property
    def mean_size(self) -> float:
        """The expected number of studies in which a causal variant acts."""
        return sum(m * math.comb(self.n_studies, m) * self.probability(m) for m in range(self.n_studies + 1))


def _check(n_studies: int, probability: float, name: str) -> None:
    if not 0 < probability < 1:
        raise InputError(f"{name} is {probability}. Give a probability between 0 and 1.")
    if n_studies > MAX_STUDIES:
        raise InputError(f"{n_studies} studies are over the limit of {MAX_STUDIES}. Fit them in groups.")
