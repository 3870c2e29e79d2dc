"""Estimate τ by maximising the marginal likelihood Z(τ) = Σ_C P(C) BF_τ(C).

The sampler knows Z only roughly, but Z(τ') / Z(τ) is the posterior mean of BF_τ'(C) / BF_τ(C). That mean is reliable
for τ' near τ, so short runs are spaced along the grid, and neighbours are joined at the point halfway between them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.engines.enumeration import log_bayes_factors
from finelocus.errors import InputError
from finelocus.fitting.assemble import InMemory
from finelocus.fitting.single import DEFAULT_COUNT_PRIOR, finemap
from finelocus.locus import Locus
from finelocus.model.single import single_study
from finelocus.priors.checks import numbers
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import PiMOM
from finelocus.results.evidence import plausible_counts
from finelocus.results.fit import Fit
from finelocus.sensitivity.spread import SHORT_RUN

FACTORS = 2 ** (np.arange(-15, 16) / 2)  # on τ: from the default, τ on the z scale runs from 0.11 to 3,800
RUN_SPACING = 8.0  # the ratio of τ between neighbouring runs
DRAWS = 256  # from each run, shared among the counts
MIN_DRAWS = 4
MIN_COUNT_WEIGHT = 0.002
POINTS = 32, 512  # of the lattice for a Bayes factor: the least, and what is shared out besides by posterior mass
INTERVAL_DROP = 1.92  # in the log likelihood, for a 95% interval: half the quantile of χ²(1)


@dataclass(frozen=True, eq=False, repr=False)
class TauEstimate:
    """What the data say about τ, on the scale of ``prior``."""

    tau: float | None  #: the maximum of the marginal likelihood; None where the data do not determine τ
    interval: tuple[float, float]  #: the 95% likelihood interval; 0 or infinity at an end that the data leave open
    prior: PiMOM  #: with the estimate, or else with the τ from which the search started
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
        return cls(tau, (lower, upper), PiMOM(tau or start.tau, start.r, start.scale), grid, curve)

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
        lower, upper = max(lower, self.grid[0]), min(upper, self.grid[-1])
        return (
            f"The data do not determine τ: its 95% interval, {lower:.3g} to {upper:.3g}, runs into the end of the "
            f"range tried. τ stays at {self.prior.tau:.3g}."
        )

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
    nearest = np.round(np.log(factors) / math.log(RUN_SPACING)).astype(int)
    steps = range(nearest.min(initial=0), nearest.max(initial=0) + 1)
    halfway = RUN_SPACING ** np.array([-0.5, 0.5])
    curve, ends = np.empty(len(factors)), np.empty((len(steps), 2))
    for i, step in enumerate(steps):
        run, own = fit, nearest == step
        if step or not isinstance(fit.source, InMemory):
            run = fit.refit(effect_prior=fit.effect_prior.scaled(RUN_SPACING**step), engine=SHORT_RUN)
        ends[i], curve[own] = np.split(_log_ratios(run, np.append(halfway, factors[own] / RUN_SPACING**step)), [2])
    levels = np.append(0, np.cumsum(ends[:-1, 1] - ends[1:, 0]))
    return curve + levels[nearest - steps.start] - levels[-steps.start]


def _checked_factors(factors: ArrayLike) -> Floats:
    factors = numbers(factors, "factors")
    if not np.all(np.isfinite(factors) & (factors > 0)):
        raise InputError("factors: a value is not a positive number. Give multiples of τ, such as 0.5, 1 and 2.")
    return factors


def _log_ratios(fit: Fit, factors: Floats) -> Floats:
    """log Z(factor · τ) − log Z(τ) from one run's draws, count by count."""
    if not isinstance(fit.source, InMemory):
        raise InputError("τ can be estimated from a fit of one study only. Use each study's own fit.")
    draws = _draws_by_count(fit)
    if not draws:
        return np.zeros(len(factors))
    drawn = np.unique(np.concatenate([members.ravel() for members, _ in draws]))
    places = [np.searchsorted(drawn, members) for members, _ in draws]
    points, log_bf = [(POINTS[0] + POINTS[1] * share).astype(np.int64) for _, share in draws], []
    for factor in (1, *factors):
        model = single_study(fit.source.study, fit.effect_prior.scaled(factor), fit.settings.weights)
        model = model.take(model.per_input(np.arange(len(model), dtype=float))[drawn].astype(np.int64))
        log_bf.append(np.concatenate([log_bayes_factors(model, *pair) for pair in zip(places, points, strict=True)]))
    usable = np.isfinite(log_bf[0])
    gains = np.array(log_bf)[:, usable] - log_bf[0][usable]
    log_share = np.log(np.concatenate([share for _, share in draws])[usable] + 1e-300)
    log_z = np.logaddexp(np.logaddexp.reduce(gains + log_share, axis=1), math.log(fit.posterior.counts[0] + 1e-300))
    return log_z[1:] - log_z[0]


def _draws_by_count(fit: Fit) -> list[tuple[Integers, Floats]]:
    """For each count above 0 that matters: distinct configurations, and the posterior mass that each stands for."""
    evidence, counts = fit.evidence, fit.posterior.counts
    effort = plausible_counts(fit.settings.count_prior.log_pmf(evidence.cap, fit.n_variants) + evidence.log_evidence)
    draws = []
    for k in np.unique(evidence.draw_counts):
        if k > 0 and effort[k] >= MIN_COUNT_WEIGHT:
            sample = evidence.resampled(np.arange(evidence.cap + 1) == k, int(DRAWS * effort[k]) + MIN_DRAWS)
            members, times = np.unique(np.sort(sample[:, :k], axis=1), axis=0, return_counts=True)
            draws.append((members, counts[k] * times / len(sample)))
    return draws
