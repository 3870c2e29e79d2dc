"""Priors on the effect of a causal variant.

``scale`` says what an effect is. ``"standardised"``: standard deviations of the trait per standard deviation of the
genotype, which is the z scale divided by √n. ``"allele"``: per allele, in the units of beta.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.priors.checks import positive

Scale = Literal["standardised", "allele"]
Size = int | tuple[int, ...] | None
Seed = int | np.random.Generator | None

DEFAULT_TAU_Z = 20.8  # on the z scale, at r = 1: 5% of the prior lies within ±3.29
DEFAULT_SMALL_MASS = 0.05


def _special() -> ModuleType:
    """scipy.special is slow to import, and a fit under the default prior does not need it."""
    from scipy import special

    return special


class EffectPrior(ABC):
    """A symmetric prior on each causal variant's effect. Its functions act on each element of their argument."""

    family: ClassVar[str]
    scale: Scale

    @property
    @abstractmethod
    def square_scale(self) -> float:
        """τ or sd²: multiplying effects by c multiplies this by c²."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """The same prior with :attr:`square_scale` multiplied by ``factor``."""

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Floats:
        """The log of the marginal density of one effect."""

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Floats:
        """P(β ≤ x)."""

    @abstractmethod
    def ppf(self, probability: ArrayLike) -> Floats:
        """The quantile: the inverse of :meth:`cdf`."""

    @abstractmethod
    def probability_within(self, x: ArrayLike) -> Floats:
        """P(|β| < x)."""

    @abstractmethod
    def sample(self, size: Size = None, seed: Seed = None) -> Floats:
        """Independent draws of an effect."""

    def pdf(self, x: ArrayLike) -> Floats:
        """The marginal density of one effect."""
        return np.exp(self.logpdf(x))

    def product_logpdf(self, effects: ArrayLike) -> Floats:
        """The log of the joint density of the effects along the last axis."""
        return self.logpdf(np.atleast_1d(effects)).sum(axis=-1)

    def product_pdf(self, effects: ArrayLike) -> Floats:
        """The joint density of the effects along the last axis."""
        return np.exp(self.product_logpdf(effects))

    def to_dict(self: Any) -> dict[str, Any]:
        """A JSON-ready record, which :func:`effect_prior_from_dict` reads."""
        return {"family": self.family, **asdict(self)}

    def _check(self, *parameters: str) -> None:
        for name in parameters:
            object.__setattr__(self, name, positive(getattr(self, name), f"The effect prior's {name}"))
        if self.scale not in ("standardised", "allele"):
            raise InputError(f"The effect prior's scale is {self.scale!r}. Use 'standardised' or 'allele'.")


@dataclass(frozen=True)
class PiMOM(EffectPrior):
    """The product inverse-moment prior (Johnson and Rossell 2012), which has no mass near an effect of 0.

    Each effect has density τ^(r/2) / Γ(r/2) · |β|^−(r+1) · exp(−τ/β²), so τ/β² is Gamma(r/2, 1). ``tau`` sets the
    distance from 0, and ``r`` the tails: Cauchy-like at 1, and lighter above.
    """

    tau: float
    r: float = 1
    scale: Scale = "standardised"
    family: ClassVar[str] = "pimom"

    def __post_init__(self) -> None:
        self._check("tau", "r")

    @classmethod
    def from_threshold(
        cls, threshold: float, probability: float = 0.01, r: float = 1, scale: Scale = "standardised"
    ) -> PiMOM:
        """The prior with P(|β| < ``threshold``) = ``probability``."""
        quantile = _special().gammainccinv(positive(r, "r") / 2, positive(probability, "probability", below=1))
        return cls(quantile * positive(threshold, "threshold") ** 2, r, scale)

    @classmethod
    def from_sample_size(cls, n: float, r: float = 1) -> PiMOM:
        """The default: 5% of the prior on effects whose expected |z| is under 3.29. At r = 1, τ = 20.8 / n."""
        tau = DEFAULT_TAU_Z / positive(n, "The sample size")
        if r != 1:
            tau *= cls.from_threshold(1, DEFAULT_SMALL_MASS, r).tau / cls.from_threshold(1, DEFAULT_SMALL_MASS).tau
        return cls(tau, r)

    @property
    def square_scale(self) -> float:
        return self.tau

    def scaled(self, factor: float) -> Self:
        return replace(self, tau=self.tau * positive(factor, "factor"))

    def logpdf(self, x: ArrayLike) -> Floats:
        size = np.abs(np.asarray(x, np.float64))
        constant = self.r / 2 * math.log(self.tau) - math.lgamma(self.r / 2)
        return constant - (self.r + 1) * np.log(np.where(size == 0, 1.0, size)) - self._gamma_variate(size)

    def cdf(self, x: ArrayLike) -> Floats:
        tail = _special().gammainc(self.r / 2, self._gamma_variate(x)) / 2
        return np.where(np.less(x, 0), tail, 1 - tail)[()]

    def ppf(self, probability: ArrayLike) -> Floats:
        p = np.asarray(probability, np.float64)
        with np.errstate(divide="ignore"):
            return np.sign(p - 0.5) * np.sqrt(self.tau / _special().gammaincinv(self.r / 2, 2 * np.minimum(p, 1 - p)))

    def probability_within(self, x: ArrayLike) -> Floats:
        return _special().gammaincc(self.r / 2, self._gamma_variate(np.maximum(x, 0)))

    def sample(self, size: Size = None, seed: Seed = None) -> Floats:
        rng = np.random.default_rng(seed)
        return np.sqrt(self.tau / rng.standard_gamma(self.r / 2, size)) * rng.choice([-1.0, 1.0], size)

    def _gamma_variate(self, x: ArrayLike) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.tau / np.square(np.asarray(x, np.float64))


@dataclass(frozen=True)
class Normal(EffectPrior):
    """A normal prior centred on 0, for comparison. Wakefield's has a standard deviation of 0.15."""

    sd: float
    scale: Scale = "standardised"
    family: ClassVar[str] = "normal"

    def __post_init__(self) -> None:
        self._check("sd")

    @classmethod
    def from_threshold(cls, threshold: float, probability: float = 0.01, scale: Scale = "standardised") -> Normal:
        """The prior with P(|β| < ``threshold``) = ``probability``."""
        quantile = math.sqrt(2) * _special().erfinv(positive(probability, "probability", below=1))
        return cls(positive(threshold, "threshold") / quantile, scale)

    @classmethod
    def from_sample_size(cls, n: float) -> Normal:
        """The normal prior with the median |β| of the default piMOM: sd = 14.2 / √n.

        A normal prior peaks at 0, so piMOM's rule of 5% on small effects would stretch it to implausibly large ones.
        """
        return cls.from_threshold(float(PiMOM.from_sample_size(n).ppf(0.75)), 0.5)

    @property
    def square_scale(self) -> float:
        return self.sd**2

    def scaled(self, factor: float) -> Self:
        return replace(self, sd=self.sd * math.sqrt(positive(factor, "factor")))

    def logpdf(self, x: ArrayLike) -> Floats:
        return -np.square(np.divide(x, self.sd)) / 2 - math.log(self.sd * math.sqrt(2 * math.pi))

    def cdf(self, x: ArrayLike) -> Floats:
        return _special().ndtr(np.divide(x, self.sd))

    def ppf(self, probability: ArrayLike) -> Floats:
        return self.sd * _special().ndtri(probability)

    def probability_within(self, x: ArrayLike) -> Floats:
        return _special().erf(np.maximum(x, 0) / (self.sd * math.sqrt(2)))

    def sample(self, size: Size = None, seed: Seed = None) -> Floats:
        return np.asarray(np.random.default_rng(seed).normal(0, self.sd, size))[()]


def effect_prior_from_dict(record: Mapping[str, Any]) -> PiMOM | Normal:
    """The inverse of ``to_dict``."""
    families: dict[str, type[PiMOM | Normal]] = {PiMOM.family: PiMOM, Normal.family: Normal}
    try:
        parameters = dict(record)
        return families[parameters.pop("family")](**parameters)
    except (KeyError, TypeError):
        raise InputError(f"{record!r} does not describe an effect prior. Give what to_dict() returned.") from None
