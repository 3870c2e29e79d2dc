"""A fit under other multiples of τ, from its own draws: each is weighed by the ratio of its two Bayes factors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.engines.enumeration import log_bayes_factors
from finelocus.fitting.effects import copied_rows
from finelocus.fitting.joint import model_of
from finelocus.fitting.refit import require_data
from finelocus.model.build import TAU_RANGE, z_scale_tau
from finelocus.model.effect_table import effect_table
from finelocus.model.model import Model
from finelocus.results.evidence import normalised, plausible_counts
from finelocus.results.fit import Fit

DRAWS = 192  # shared among the counts
MIN_DRAWS = 4
MIN_COUNT_WEIGHT = 0.002
POINTS = 16, 256  # of the lattice for a Bayes factor: the least, and what is shared out besides by posterior mass
MAX_UNSEEN_MASS = 0.05  # of the posterior under the new τ, on counts without draws
MAX_VARIANCE = 0.01  # of the log of the mean ratio


@dataclass(frozen=True, eq=False)
class Rescaled:
    """The posterior under another τ."""

    log_ratio: float  # log Z(new τ) − log Z(τ)
    counts: Floats  # P(K = k | data)
    share: Floats  # the probability that each of the draws stands for, given its count
    error: float  # about the largest that the draws add to a probability
    reliable: bool


class EffectScales:
    """Some of a fit's draws, ready to be weighed under any τ. It needs the fit's data."""

    def __init__(self, fit: Fit) -> None:
        require_data(fit)
        evidence, self.fit = fit.evidence, fit
        self._log_mass = fit.settings.count_prior.log_pmf(evidence.cap, fit.n_variants) + evidence.log_evidence
        effort, k = plausible_counts(self._log_mass), np.arange(evidence.cap + 1)
        self._seen = np.isin(k, evidence.draw_counts) & (effort >= MIN_COUNT_WEIGHT) & (k > 0)
        chosen = [evidence.chosen(k == own, int(DRAWS * effort[own]) + MIN_DRAWS) for own in k[self._seen]]
        rows = np.concatenate([np.empty(0, np.int64), *chosen])
        slots = evidence.draws[rows] << 32  # the variant, and below it a bit for each study in which it acts
        if fit.acting is not None:
            slots |= np.tensordot(1 << np.arange(len(fit.acting)), fit.acting[:, rows], 1)
        slots, times = np.unique(-np.sort(-slots, axis=1), axis=0, return_counts=True)
        self.draws, self._patterns = slots >> 32, slots & (1 << 32) - 1
        self._k = np.count_nonzero(self.draws >= 0, axis=1)
        self._sizes = np.maximum(np.bincount(self._k, times, len(k)), 1)
        self._share = times / self._sizes[self._k]
        self._drawn = np.unique(self.draws[self.draws >= 0])
        self._log_bf = self._log_bayes_factors(1)

    @cached_property
    def _model(self) -> Model:
        """Of the drawn variants alone. Their LD is worked out once, for every τ."""
        model = model_of(self.fit.data, self.fit.design, self.fit.settings)
        model = model.take(model.per_input(np.arange(len(model), dtype=float))[self._drawn].astype(np.int64))
        return replace(model, ld=tuple(copied_rows(ld, np.arange(len(model)), len(model)) for ld in model.ld))

    def _log_bayes_factors(self, factor: float) -> Floats:
        fit, log_bf, drawn = self.fit, np.empty(len(self.draws)), self._drawn
        if len(log_bf):
            z_scale_tau(fit.data.studies[0], fit.effect_prior.scaled(factor))  # refuses a τ far out of scale
            terms = self._model.terms
            tau = (np.clip(terms.tau * np.float64(factor), *TAU_RANGE) * (terms.tau > 0)).astype(np.float32)
            table = effect_table(fit.effect_prior, tau[tau > 0].min(), tau.max(), np.abs(terms.scores).max())
            model = replace(self._model, terms=terms._replace(tau=tau, prior=table))
            points = (POINTS[0] + POINTS[1] * self._share * fit.posterior.counts[self._k]).astype(np.int64)
            for k in np.flatnonzero(self._seen):
                own = self._k == k
                patterns = None if fit.design is None else self._patterns[own, :k]
                log_bf[own] = log_bayes_factors(
                    model, np.searchsorted(drawn, self.draws[own, :k]), points[own], patterns
                )
        return log_bf

    def at(self, factor: float) -> Rescaled:
        """Under ``factor`` times the fit's τ, or times a normal prior's variance."""
        usable, k = np.isfinite(self._log_bf), np.arange(len(self._seen))
        with np.errstate(invalid="ignore"):
            gain = np.where(usable, self._log_bayes_factors(factor) - self._log_bf, 0)
        by_count = np.full(len(k), -np.inf)
        np.logaddexp.at(by_count, self._k, np.log(self._share) + gain)
        share, known = self._share * np.exp(gain - by_count[self._k]), self._seen | (k == 0)
        by_count[0] = 0
        # Past the counts that have draws, each further variant is taken to gain what the last did.
        last, before = np.append(0, k[known])[[-1, -2]]
        slope = (by_count[last] - by_count[before]) / max(last - before, 1)
        log_mass = self._log_mass + np.interp(k, k[known], by_count[known]) + slope * np.maximum(k - last, 0)
        counts = normalised(log_mass)
        variance = counts**2 @ ((np.bincount(self._k, share**2 / self._share, len(k)) - self._seen) / self._sizes)
        reliable = counts[~known].sum() <= MAX_UNSEEN_MASS and variance <= MAX_VARIANCE
        log_ratio = np.logaddexp.reduce(log_mass) - np.logaddexp.reduce(self._log_mass)
        return Rescaled(float(log_ratio), counts, share, abs(float(variance)) ** 0.5 / 2, bool(reliable))

    def probability(self, rescaled: Rescaled, by_count: Floats, holds: NDArray[np.bool_]) -> Floats:
        """The probabilities of some events, given by count and event for the fit's τ; ``holds`` is by draw and event.

        The fit knows them far better than these few draws do, so the draws give only the change in their odds.
        """
        member = self._k == np.arange(len(by_count))[:, None]
        gains = [
            np.divide((member * rescaled.share) @ own, before, out=np.ones(by_count.shape), where=before > 0)
            for own in (holds, ~holds)
            for before in [(member * self._share) @ own]
        ]
        odds = by_count * gains[0]
        return np.minimum(rescaled.counts @ (odds / np.maximum(odds + (1 - by_count) * gains[1], 1e-300)), 1)

    def pip(self, rescaled: Rescaled) -> Floats:
        """Each variant's PIP under the new τ."""
        inclusion, drawn = self.fit.evidence.inclusion, self._drawn
        pip = np.minimum(rescaled.counts @ inclusion, 1)
        pip[drawn] = self.probability(rescaled, inclusion[:, drawn], (self.draws[..., None] == drawn).any(axis=1))
        pip *= self.fit.tested_share
        return pip
