"""The result of fine-mapping one locus."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats
from finelocus.doubts import Doubt, ranked, warnings_among
from finelocus.ld_report import LDCheck
from finelocus.locus import GENOME_WIDE_Z, variant_label
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.data import Design, FitData, InputColumns
from finelocus.results.details import DeferredDetails, Details
from finelocus.results.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, Evidence, Posterior
from finelocus.results.remarks import explanation, fit_doubts
from finelocus.results.settings import MCMC, Settings
from finelocus.results.signals import Candidates, CredibleSet, Signal
from finelocus.results.untested import Untested

if TYPE_CHECKING:
    import polars as pl

    from finelocus.sensitivity.spread import Sensitivity

REWEIGHTED_SLACK = 1.25  # on the target error, before a reweighted fit samples more
MAX_PIP_OUTSIDE = 0.01  # of a variant that is no candidate for a set, before it does so too


@dataclass(frozen=True)
class Configuration:
    """A set of causal variants."""

    members: tuple[int, ...]  #: rows of the input
    prior: float
    log_bf: float
    posterior: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """The posterior for one locus. Per-variant arrays have the length and order of the input."""

    settings: Settings
    evidence: Evidence
    candidates: Candidates
    ld_check: LDCheck
    n_variants: int  #: that can be causal
    n: float  #: the sample size that scales the effect prior
    data_warnings: tuple[str, ...]  #: the doubts that hold under every count prior
    provenance: dict[str, Any]  #: a record of the inputs, for people to read
    used: NDArray[np.bool_]  #: by variant: False if it was dropped, and so not assessed
    conditioned_on: tuple[int, ...] = ()  #: rows of the input that were taken to be causal
    is_reweighted: bool = False  #: whether the samples were drawn under another count prior
    background: float = 0.0  #: the variance of the polygenic background that was allowed for, on the scale of z
    model_version: int = 2  #: 1 if first saved in format 1: fitted with a ridge, and tempered as a whole
    untested_variants: Untested = field(default_factory=Untested)
    input_columns: InputColumns
    stored_details: Details | DeferredDetails
    data: FitData  # for sampling more
    design: Design | None = None  # of the joint fit to which this belongs
    is_part: bool = False  #: whether this is one study's part of a joint fit, which has no evidence of its own
    acting: NDArray[np.bool_] | None = None  # of a joint fit's union: by study, and by draw and slot of ``evidence``
    saved_sensitivity: Sensitivity | None = None
    report_options: dict[str, Any] = field(default_factory=dict)  # the genes and title with which it was saved

    @property
    def is_combined(self) -> bool:
        """Whether this is a joint fit's posterior for the variants that act in any study."""
        return self.design is not None and not self.is_part

    @property
    def study_names(self) -> tuple[str, ...]:
        """The studies of the joint fit to which this belongs, if any."""
        return self.design.names if self.design else ()

    @property
    def inputs(self) -> pl.DataFrame:
        """The columns of ``variants`` that do not depend on the priors."""
        return self.input_columns.table

    @property
    def details(self) -> Details:
        """The arrays behind the configurations, the effect sizes and the figures."""
        return self.stored_details if isinstance(self.stored_details, Details) else self.stored_details.details

    def label(self, variant: int) -> str:
        """What messages call a variant."""
        return variant_label(self.input_columns.described if self.input_columns.has_ids else None, variant)

    @cached_property
    def _log_prior(self) -> Floats:
        return self.settings.count_prior.log_pmf(self.evidence.cap, self.n_variants)

    @cached_property
    def posterior(self) -> Posterior:
        """The evidence combined with the count prior."""
        return self.evidence.posterior(self._log_prior)

    @cached_property
    def pip(self) -> Floats:
        """Each variant's posterior inclusion probability; 0 for a dropped variant."""
        return self.posterior.pip * self.tested_share if len(self.untested_variants) else self.posterior.pip

    @cached_property
    def tested_share(self) -> Floats:
        """By variant: the share of its probability in ``posterior`` that is its own, and not its untested proxies'."""
        counts = self.posterior.counts
        borrowed = self.untested_variants.borrowed(counts, len(self.used))
        return np.clip(1 - borrowed / np.maximum(counts @ self.evidence.inclusion, 1e-300), 0, 1)

    @cached_property
    def untested(self) -> pl.DataFrame:
        """The variants that the statistics lack but that may be causal, with the columns of ``untested.tsv``."""
        from finelocus.results.tables import untested_table

        return untested_table(self)

    def untested_probability(self, members: ArrayLike) -> float:
        """The probability that lies with the untested proxies of these variants."""
        untested = self.untested_variants
        return min(float(untested.pip(self.posterior.counts)[np.isin(untested.stand_in, members)].sum()), 1.0)

    @property
    def least_further_z(self) -> float:
        """What the panel's noise cost: the z that a further signal near the lead needs to count as significant."""
        return float(GENOME_WIDE_Z * np.sqrt(self.ld_check.tempering))

    def explanation(self, signal: Signal) -> str:
        """In words, what can be said of a signal that has no credible set."""
        return explanation(self, signal)

    @property
    def pip_mcse(self) -> Floats:
        """The Monte Carlo standard error of each PIP; 0 after enumeration.

        A variant with untested proxies has its share of their joint error, and at least half, so that theirs shows too.
        """
        error = self.posterior.pip_mcse
        return error * np.maximum(self.tested_share, 0.5) if len(self.untested_variants) else error

    @property
    def count_prior(self) -> Floats:
        """q_k, from k = 0 to the end of a finite prior or to the cap of an unbounded one."""
        prior = np.exp(self._log_prior)
        return self.by_count(prior / prior.sum(), 0.0)

    @property
    def count_posterior(self) -> Floats:
        """P(K = k | data)."""
        return self.by_count(self.posterior.counts, 0.0)

    @property
    def log_evidence(self) -> Floats:
        """log A_k, the mean Bayes factor of the configurations of size k. NaN past the last count with prior mass."""
        return self.by_count(self.evidence.log_evidence + (np.nan if self.is_part else 0), np.nan)

    @property
    def log_evidence_mcse(self) -> Floats:
        """The Monte Carlo error of log A_k. Its difference between neighbouring counts is often known far better."""
        return self.by_count(np.sqrt(np.cumsum(np.append(0, self.evidence.step_mcse) ** 2)), np.nan)

    def by_count(self, values: Floats, filler: float) -> Floats:
        """Values from k = 0 to the cap, cut or filled to the length of the count prior."""
        length = self.settings.count_prior.length or len(values)
        return np.concatenate([values, np.full(max(length - len(values), 0), filler)])[:length]

    @property
    def effect_prior(self) -> PiMOM | Normal:
        """The prior on effects that was used."""
        return self.settings.effect_prior

    @cached_property
    def signals(self) -> list[Signal]:
        """Every signal, with its probability and, where it has no credible set, the reason."""
        return self.candidates.signals(self.evidence, self.posterior, self.settings.coverage, self.pip)

    @property
    def credible_sets(self) -> list[CredibleSet]:
        """The disjoint sets that reach the coverage with a purity of 0.5 or more."""
        return [signal.credible_set for signal in self.signals if signal.credible_set is not None]

    @cached_property
    def configurations(self) -> list[Configuration]:
        """The most probable configurations, best first."""
        details = self.details
        counts = np.count_nonzero(details.configurations >= 0, axis=1)
        prior = np.exp(self._log_prior[counts] + details.configuration_log_share) / np.exp(self._log_prior).sum()
        posterior = self.posterior.counts[counts] * details.configuration_posterior
        if len(self.untested_variants):  # each member's untested proxies take their share of it, at that count
            rows = np.unique(details.configurations)  # the first is the padding, -1, which stands in for none
            pooled = np.maximum(self.evidence.inclusion[:, rows], 1e-300)
            own = np.clip(1 - self.untested_variants.borrowed_by_count(rows) / pooled, 0, 1)
            posterior *= own[counts[:, None], np.searchsorted(rows, details.configurations)].prod(axis=1)
        return [
            Configuration(
                tuple(details.configurations[i, : counts[i]].tolist()),
                float(prior[i]),
                float(details.configuration_log_bf[i]),
                float(posterior[i]),
            )
            for i in np.argsort(-posterior, kind="stable")
            if self._log_prior[counts[i]] + details.configuration_log_bf[i] > -np.inf
        ]

    @cached_property
    def variants(self) -> pl.DataFrame:
        """A row per input variant, with the columns of ``variants.tsv``."""
        from finelocus.results.tables import variant_table

        return variant_table(self)

    def credible_set_table(self) -> pl.DataFrame:
        """A row per credible set, with the columns of ``credible_sets.tsv``."""
        from finelocus.results.tables import credible_set_table

        return credible_set_table(self)

    @property
    def converged(self) -> bool:
        """Whether every PIP's Monte Carlo error meets the target."""
        engine = self.settings.engine if isinstance(self.settings.engine, MCMC) else MCMC()
        target = engine.target_mcse * (REWEIGHTED_SLACK if self.is_reweighted else 1)
        return bool(self.pip_mcse.max() <= target and self.posterior.rough_mass <= MAX_ROUGH_MASS)

    @property
    def supported(self) -> bool:
        """Whether the samples reach every count that matters under the count prior, and give converged PIPs."""
        possible = np.isfinite(self._log_prior + self.evidence.log_evidence).any()
        return bool(possible and not self.cap_binds and self.converged)

    @property
    def well_sampled(self) -> bool:
        """Whether, besides, every variant that matters is a candidate for a set."""
        return self.supported and np.delete(self.pip, self.candidates.variants).max(initial=0) < MAX_PIP_OUTSIDE

    @property
    def cap_binds(self) -> bool:
        """Whether counts beyond the largest that was explored could matter."""
        reach, cap = self.settings.count_prior.max_count, self.evidence.cap
        beyond = cap < (self.n_variants if reach is None else reach)
        return beyond and (self._log_prior[-1] == -np.inf or self.posterior.counts[-1] > MAX_MASS_AT_CAP)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every warning and note, worst first, each with its kind and weight."""
        return ranked([*self.data_warnings, *self.settings.count_prior.warnings, *fit_doubts(self)])

    @property
    def warnings(self) -> list[str]:
        """The doubts that could change a conclusion, worst first, in words."""
        return warnings_among(self.doubts)

    def reweighted(self, prior: CountPrior | str | ArrayLike) -> Fit | None:
        """The fit under another count prior, or None if the stored samples cannot support that prior."""
        settings = replace(self.settings, count_prior=as_count_prior(prior))
        fit = replace(self, settings=settings, is_reweighted=True, saved_sensitivity=None)
        return fit if not self.is_part and fit.well_sampled else None

    def with_count_prior(self, prior: CountPrior | str | ArrayLike) -> Fit:
        """The fit under another count prior: reweighted where the samples support it, and sampled anew where not."""
        return self.reweighted(prior) or self.refit(count_prior=as_count_prior(prior))

    def refit(self, **changes: Any) -> Fit:
        """Fit the same data with some of ``finemap``'s arguments changed.

        A loaded fit needs its input files, and a fit from a matrix in memory needs that matrix, unchanged.
        """
        from finelocus.fitting.refit import refit

        return refit(self, changes)

    def sensitivity(self, **options: Any) -> Sensitivity:
        """How the PIPs, the count and each signal move over a range of priors. See ``finelocus.sensitivity``."""
        from finelocus.sensitivity.spread import sensitivity

        return self.saved_sensitivity if self.saved_sensitivity and not options else sensitivity(self, **options)

    def save(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write the results to a folder, from which ``finelocus.load`` reads them. See ``finelocus.saving.save``."""
        from finelocus.saving import save

        save(self, folder, **options)

    def _repr_html_(self) -> str:
        from finelocus.report import notebook_view

        return notebook_view(self)

    def __repr__(self) -> str:
        count = int(self.count_posterior.argmax())
        return (
            f"Fit({len(self.pip)} variants, {len(self.credible_sets)} credible sets, "
            f"P(K={count}) = {self.count_posterior[count]:.2f}, LD check: {self.ld_check.verdict})"
        )
