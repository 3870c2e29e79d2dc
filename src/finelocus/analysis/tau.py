"""Estimate τ by maximising the marginal likelihood Z(τ) = Σ_C P(C) BF_τ(C).

The sampler knows Z only roughly, but Z(τ') / Z(τ) is the posterior mean of BF_τ'(C) / BF_τ(C). That mean is reliable
for τ' near τ, so a fit is reweighted outwards along the grid, with a short run wherever it can go no further.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.fitting.arguments import DEFAULT_COUNT_PRIOR
from finelocus.fitting.joint import model_of
from finelocus.fitting.single import finemap, run_engine
from finelocus.locus import Locus
from finelocus.priors.checks import numbers
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import PiMOM
from finelocus.results.fit import Fit
from finelocus.results.settings import MCMC
from finelocus.sensitivity.effect_scale import EffectScales
from finelocus.sensitivity.spread import SHORT_RUN

FACTORS = 2 ** (np.arange(-15, 16) / 2)  # on τ: from the default, τ on the z scale runs from 0.11 to 3,800
REACH = 3.0  # the ratio of τ between a new run and the point at which it joins the last
ROUGH_RUN = MCMC(target_mcse=0.05, max_sweeps=2000)  # which gives all the draws that are reweighted
INTERVAL_DROP = 1.92  # in the log likelihood, for a 95% interval: half the quantile of χ²(1)


@dataclass(frozen=True, eq=False, repr=False)
class TauEstimate:
    """What the data say about τ, on the scale of ``prior``."""

    tau: float | None  #: the maximum of the marginal likelihood; None where the data do not determine τ
    interval: tuple[float, float]  #: the 95% likelihood interval; 0 or infinity at an end that the data leave open
    prior: PiMOM  #: with the estimate, or else with the τ in the interval that is nearest to the default
    grid: Floats  #: values of τ
    log_likelihood: Floats  #: at each, relative to the greatest

    @classmethod
    def from_curve(cls, start: PiMOM, factors: ArrayLike, log_likelihood: ArrayLike) -> TauEstimate:
        """From the log likelihood of one locus, or its sum over loci, at multiples of the τ of ``start``."""
        from scipy.interpolate import Akima1DInterpolator

        factors, curve = _checked_factors(factors), numbers(log_likelihood, "log_likelihood")
        if len(curve) != len(factors) or len(np.unique(factors)) < max(len(factors), 3) or not np.isfinite(curve).all():
            raise InputError("Give a finite log likelihood for each of three or more different factors.")
        grid, curve = np.sort(factors) * start.tau, curve[np.argsort(factors)] - curve.max()
        fine = np.linspace(math.log(grid[0]), math.log(grid[-1]), 100 * len(grid))
        smooth = Akima1DInterpolator(np.log(grid), curve)(fine)
        first, last = np.flatnonzero(smooth >= smooth.max() - INTERVAL_DROP)[[0, -1]]
        lower = math.exp(fine[first]) if first else 0.0
        upper = math.exp(fine[last]) if last < len(fine) - 1 else math.inf
        tau = math.exp(fine[smooth.argmax()]) if lower > 0 and upper < math.inf else None
        return cls(
            tau, (lower, upper), PiMOM(tau or min(max(start.tau, lower), upper), start.r, start.scale), grid, curve
        )

    @property
    def determined(self) -> bool:
        """Whether the data bound τ on both sides, within the grid."""
        return self.tau is not None

    @property
    def note(self) -> str:
        """The result in words."""
        lower, upper = self.interval
        if self.determined:
            return f"τ is estimated at {self.tau:.3g}, with a 95% interval from {lower:.3g} to {upper:.3g}."
        if lower == 0 and upper == math.inf:
            return f"The data do not determine τ. It stays at {self.prior.tau:.3g}."
        bound = f"at most {upper:.3g}" if lower == 0 else f"at least {lower:.3g}"
        return f"The data bound τ on one side only: {bound}, at 95% confidence. It is set to {self.prior.tau:.3g}."

    def __str__(self) -> str:
        return self.note

    def __repr__(self) -> str:
        tau = f"tau={self.tau:.3g}" if self.determined else "not determined"
        return f"TauEstimate({tau}, interval=({self.interval[0]:.3g}, {self.interval[1]:.3g}))"


def estimate_tau(
    locus: Locus,
    *,
    count_prior: CountPrior | str | ArrayLike = DEFAULT_COUNT_PRIOR,
    r: float = 1,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> TauEstimate:
    """Estimate piMOM's τ from one locus, on the standardised scale.

    Each signal is one observation of an effect size, so expect a wide interval, and often no estimate from fewer than
    two. ``r`` is that of ``PiMOM``, and the other arguments are those of ``finemap``.
    """
    fit = finemap(locus, count_prior=count_prior, weights=weights, engine=SHORT_RUN, seed=seed)
    start = PiMOM.from_sample_size(fit.n, r)
    if start != fit.effect_prior:
        fit = fit.refit(effect_prior=start)
    return TauEstimate.from_curve(start, FACTORS, log_likelihood_curve(fit))


def log_likelihood_curve(fit: Fit, factors: ArrayLike = FACTORS) -> Floats:
    """log Z(factor · τ) − log Z(τ) for each factor, where τ is the fit's. Curves of separate loci add up."""
    factors = _checked_factors(factors)
    if fit.design is not None:
        raise InputError("τ can be estimated from a fit of one study only. Use each study's own fit.")
    first, curve = EffectScales(fit), np.zeros(len(factors))
    for direction in (1, -1):
        scales, centre, level, last = first, 1.0, 0.0, (1.0, 0.0)
        for i in sorted(np.flatnonzero(direction * np.log(factors) > 0), key=lambda i: direction * factors[i]):
            found = scales.at(factors[i] / centre)
            while not found.reliable and direction * math.log(factors[i] / centre) > 0:
                # The new run is joined to the old at the last point that the old could reach.
                joined = last if direction * math.log(last[0] / centre) > 0 else (centre, level)
                centre = joined[0] * REACH**direction
                scales = _sampled_at(fit, centre)
                level = joined[1] - scales.at(REACH**-direction).log_ratio
                found = scales.at(factors[i] / centre)
            curve[i] = level + found.log_ratio
            last = factors[i], curve[i]
    return curve


def _sampled_at(fit: Fit, factor: float) -> EffectScales:
    """From a new run at a multiple of τ. Only its draws and counts are read, so it forms no signals."""
    settings = replace(fit.settings, effect_prior=fit.effect_prior.scaled(factor), engine=ROUGH_RUN)
    evidence = run_engine(model_of(fit.data, None, settings), settings).evidence
    return EffectScales(replace(fit, settings=settings, evidence=evidence))


def _checked_factors(factors: ArrayLike) -> Floats:
    factors = numbers(factors, "factors")
    if not np.all(np.isfinite(factors) & (factors > 0)):
        raise InputError("factors: a value is not a positive number. Give multiples of τ, such as 0.5, 1 and 2.")
    return factors
