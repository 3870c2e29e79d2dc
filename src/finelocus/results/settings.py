"""The choices that, with a Locus, determine a Fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.arrays import Floats
    from finelocus.model.likelihood import Background
    from finelocus.priors.count import CountPrior
    from finelocus.priors.effect import Normal, PiMOM


@dataclass(frozen=True)
class MCMC:
    """The sampler. It stops when no PIP's Monte Carlo error exceeds ``target_mcse``, or after ``max_sweeps`` in all.

    A costly sweep, with more than five causal variants or with overlapping samples, counts as several.
    """

    chains: int = 8
    target_mcse: float = 0.01
    max_sweeps: int = 100_000

    def __post_init__(self) -> None:
        if self.chains < 2 or self.max_sweeps < self.chains or not self.target_mcse > 0:
            raise InputError(f"{self}: give 2 or more chains, a sweep or more for each, and a positive target_mcse.")


@dataclass(frozen=True)
class Enumerate:
    """Exact enumeration. It refuses a locus with more than ``max_configurations``."""

    max_configurations: int = 2_000_000


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of ``finemap``, with the priors' defaults filled in. ``engine`` is None if left to choose."""

    count_prior: CountPrior
    effect_prior: PiMOM | Normal
    weights: Floats | None
    coverage: float
    engine: MCMC | Enumerate | None
    seed: int
    background: Background = 0.0
