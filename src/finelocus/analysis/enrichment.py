"""Learn from finished fits by how much each annotation multiplies a variant's chance of being causal.

A variant's weight is u_j = exp(a_j · γ). Its share of the prior then grows by r_j = u_j / Σ_i p_i u_i, where p is the
prior under which the locus was fitted, and the locus's evidence grows by the posterior mean of Π_{j ∈ C} r_j. Given
the count k, the k causal variants are taken to be independent. That is exact for k = 1, and for signals in no LD.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.results.fit import Fit
from finelocus.results.signals import CredibleSet

MAX_ROWS = 512  # the variants that stand for a locus
MIN_COUNT_MASS = 1e-4
EVEN_SHARE = 0.02  # of the prior is spread as it was, so that no annotation can rule a variant out
SPREADS = np.array([0.05, 0.3, 1.0, 2.5])  # the prior on each γ is a mixture of normals with these deviations
MIN_VARIANCE = 0.1  # of the prior that picks the point at which the likelihood is expanded
PROPAGATION_STEPS = 60


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that one locus says about γ."""

    values: Singles  #: variant, annotation
    prior: Floats  #: p
    causes: Singles  #: cause, variant: where one causal variant may lie
    repeats: Floats  #: count, cause: how many of the count's causal variants lie so
    log_posterior: Floats  #: of the counts

    @classmethod
    def of(cls, fit: Fit, values: Singles) -> Lesson:
        """``values`` has a row for each variant of the fit's input."""
        prior = prior_shares(fit)
        counts = np.flatnonzero(fit.posterior.counts > MIN_COUNT_MASS)
        causes, repeats = _causes(fit, counts)
        rows, chance = _thinned(values, prior, fit.pip)
        prior, causes = prior[rows] / chance, causes[:, rows] / chance + 1e-12 * prior[rows]
        mass = fit.posterior.counts[counts]
        causes = (causes / causes.sum(axis=1, keepdims=True)).astype(np.float32)
        return cls(values[rows], prior / prior.sum(), causes, repeats, np.log(mass / mass.sum()))

    def log_gain(self, ratios: Floats) -> float:
        """The gain in log evidence when the variants' shares of the prior grow by these ratios."""
        return float(np.logaddexp.reduce(self.log_posterior + self.repeats @ np.log(self.causes @ ratios)))

    def expansion(self, gamma: Singles) -> tuple[float, Floats, Floats]:
        """The gain in log evidence at γ, its gradient, and its curvature with the sign changed."""
        ratios = _ratios(self.values @ gamma, self.prior)
        prior, growth = self.prior * ratios, self.causes @ ratios
        by_count = self.log_posterior + self.repeats @ np.log(growth)
        gain = np.logaddexp.reduce(by_count)
        counts = np.exp(by_count - gain)
        causes, expected = (self.causes * ratios / growth[:, None]).astype(np.float32), counts @ self.repeats
        centred = self.values - prior.astype(np.float32) @ self.values
        means = causes @ centred
        gradient, totals = expected @ means, self.repeats @ means
        surplus = (expected.sum() * prior - expected @ causes).astype(np.float32)
        information = (centred.T * surplus) @ centred + (means.T * expected) @ means
        return gain, gradient, information - (totals.T * counts) @ (totals - gradient)


def prior_shares(fit: Fit) -> Floats:
    """Each variant's share of the prior under which it was fitted."""
    weights = fit.used * (1.0 if fit.settings.weights is None else fit.settings.weights)
    return weights / weights.sum()


def only_with_weights(fit: Fit, credible_set: CredibleSet) -> bool:
    """Whether the fit has learnt weights, and without them no member of this set was in any set."""
    even = fit.inputs.get_column("credible_set_even", default=None)
    return even is not None and even.gather(credible_set.members).count() == 0


def _ratios(log_weights: Singles | Floats, prior: Floats) -> Floats:
    weights = np.exp(np.maximum(log_weights.astype(float) - log_weights[prior > 0].max(), -200).clip(max=0))
    return weights / (prior @ weights)


def _causes(fit: Fit, counts: Integers) -> tuple[Floats, Floats]:
    """At each count, a signal that is more likely than not has a cause to itself. The other causes share the rest."""
    variants, group = fit.candidates.variants, fit.candidates.group
    causes, owners = [np.empty((0, len(fit.pip)))], []
    for place, k in enumerate(counts):
        rest = fit.evidence.inclusion[k].astype(float)
        mass = np.bincount(group, rest[variants])
        own = []
        for signal in np.argsort(-mass)[: min(k, np.count_nonzero(mass > 0.5))]:
            members = variants[group == signal]
            own.append(np.bincount(members, rest[members] / max(mass[signal], 1), len(rest)))
            rest[members] -= own[-1][members]
        rest /= max(rest.sum(), 1e-300)
        causes += [cause + max(1 - cause.sum(), 0) * rest for cause in own] + [rest] * int(k > len(own))
        owners += [(place, 1)] * len(own) + [(place, k - len(own))] * int(k > len(own))
    repeats = np.zeros((len(counts), len(owners)))
    for cause, (place, number) in enumerate(owners):
        repeats[place, cause] = number
    return np.vstack(causes), repeats


def _thinned(values: Singles, prior: Floats, pip: Floats) -> tuple[Integers, Floats]:
    """A systematic sample of the variants, with each one's chance. It favours the probable and the unusual."""
    if len(rows := np.flatnonzero(prior)) <= MAX_ROWS:
        return rows, np.ones(len(rows))
    squares = np.square(values - (prior @ values).astype(np.float32))
    unusual = prior * (squares @ (1 / np.maximum(prior @ squares, 1e-30)).astype(np.float32))
    chance = np.sum([part / max(part.sum(), 1e-300) for part in (prior, unusual, np.sqrt(pip * prior), pip)], 0)[rows]
    for _ in range(20):
        chance = np.minimum(chance * MAX_ROWS / chance.sum(), 1)
    order = np.argsort(unusual[rows] / prior[rows], kind="stable")
    taken = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0]
    return rows[taken], chance[taken]


@dataclass(frozen=True, eq=False)
class Enrichments:
    """γ, by annotation and for each unit of it."""

    log_enrichment: Floats
    se: Floats  #: includes what the shrinkage took off
    low: Floats  #: the range of the values from which it was learnt, beyond which it is not extended
    high: Floats

    def ratios(self, values: Singles, prior: Floats) -> Floats:
        """By how much each variant's share of the prior grows."""
        ratios = _ratios(np.clip(values, self.low, self.high) @ self.log_enrichment, prior)
        return EVEN_SHARE + (1 - EVEN_SHARE) * ratios

    def log_gain(self, lesson: Lesson) -> float:
        return lesson.log_gain(self.ratios(lesson.values, lesson.prior))


def learn_enrichments(lessons: Sequence[Lesson]) -> Enrichments:
    """The posterior mean of γ, under a prior that is itself learnt, so that useless annotations shrink to 0."""
    from scipy.optimize import minimize

    low = np.min([lesson.values.min(axis=0) for lesson in lessons], axis=0).astype(float)
    high = np.max([lesson.values.max(axis=0) for lesson in lessons], axis=0).astype(float)
    unit = _units(lessons, low, high)

    @lru_cache(1)
    def expansion(point: tuple[float, ...]) -> tuple[float, Floats, Floats]:
        gamma, totals = (point / unit).astype(np.float32), list[Any]([0.0, 0.0, 0.0])
        for lesson in lessons:
            totals = [total + part for total, part in zip(totals, lesson.expansion(gamma), strict=True)]
        return totals[0], totals[1] / unit, totals[2] / np.outer(unit, unit)

    def mode(start: Floats, precision: Floats) -> Floats:
        return minimize(
            lambda x: precision @ x**2 / 2 - expansion(tuple(x))[0],
            start,
            jac=lambda x: precision * x - expansion(tuple(x))[1],
            hess=lambda x: np.diag(precision) + expansion(tuple(x))[2],
            method="trust-exact",
            options={"gtol": 0.3, "maxiter": 30, "initial_trust_radius": 2.0},
        ).x

    mean, variance = np.zeros(len(unit)), np.ones(len(unit))
    for _ in range(2):  # the second expansion is about a point that useless annotations have not pulled aside
        point = mode(mean, 1 / (mean**2 + variance + MIN_VARIANCE))
        _, gradient, information = expansion(tuple(point))
        roots, axes = np.linalg.eigh(information)
        information = (axes * np.abs(roots)) @ axes.T
        mean, variance, error = _shrunk(information, gradient + information @ point)
    return Enrichments(mean / unit, error / unit, low, high)


def _units(lessons: Sequence[Lesson], low: Floats, high: Floats) -> Floats:
    """What the prior takes as one step: all of a range from 0 to 1, and else two deviations within a locus."""
    variance = np.mean([own.prior @ np.square(own.values - own.prior @ own.values) for own in lessons], axis=0)
    return np.where(((low == 0) & (high == 1)) | (low == high) | (variance == 0), 1, 2 * np.sqrt(variance))


def _shrunk(information: Floats, score: Floats) -> tuple[Floats, Floats, Floats]:
    """Expectation propagation for a normal likelihood: each γ's mean and variance, and the error of that mean.

    The error is the root mean square under the widest prior, so an interval covers even where shrinkage was wrong.
    """
    precision, shift = np.ones(len(score)), np.zeros(len(score))  # of the normal that stands in for each prior
    mixture = np.full(len(SPREADS), 1 / len(SPREADS))
    for _ in range(PROPAGATION_STEPS):
        covariance = np.linalg.inv(information + np.diag(precision))
        own_precision = np.maximum(1 / covariance.diagonal() - precision, 0)  # what the data say, given the others
        own_shift = covariance @ (score + shift) / covariance.diagonal() - shift
        variances = 1 / (own_precision[:, None] + SPREADS**-2)
        means = own_shift[:, None] * variances
        log_shares = np.log(mixture * np.sqrt(variances) / SPREADS) + means**2 / variances / 2
        shares = np.exp(log_shares - np.logaddexp.reduce(log_shares, axis=1, keepdims=True))
        mixture = (shares.sum(axis=0) + 0.5) / (len(score) + 0.5 * len(SPREADS))
        mean = (shares * means).sum(axis=1)
        variance = (shares * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
        wanted = np.maximum(1 / variance - own_precision, SPREADS[-1] ** -2)
        precision += 0.3 * (wanted - precision)
        shift += 0.3 * (mean * (wanted + own_precision) - own_shift - shift)
    return mean, variance, np.sqrt(variances[:, -1] + (means[:, -1] - mean) ** 2)
