"""The result of fine-mapping one locus."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import combinations
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.ld_report import LDCheck
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.details import Details
from finelocus.results.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, Evidence, Posterior
from finelocus.results.settings import MCMC, Settings
from finelocus.results.signals import Candidates, CredibleSet, Signal

if TYPE_CHECKING:
    import polars as pl

REWEIGHTED_SLACK = 1.25  # on the target error, before a reweighted fit samples more
MAX_PIP_OUTSIDE = 0.01  # of a variant that is no candidate for a set, before it does so too
LINKED_R = 0.3  # between the leads of two signals that one missing variant could cause


class Source(Protocol):
    """Where a fit came from: a Locus in memory, or a saved folder."""

    def details(self) -> Details:
        """The parts that are worked out on demand."""

    def inputs(self) -> pl.DataFrame:
        """The columns of ``variants`` that do not depend on the priors."""

    def label(self, variant: int) -> str:
        """What messages call a variant."""

    def refit(self, settings: Settings) -> Fit:
        """Fit the same data again, or raise InputError saying why that is not possible."""


@dataclass(frozen=True)
class Configuration:
    """A set of causal variants."""

    members: tuple[int, ...]  #: rows of the input
    prior: float
    log_bf: float
    posterior: float


@dataclass(frozen=True, eq=False)
class Fit:
    """The posterior for one locus. Per-variant arrays have the length and order of the input."""

    settings: Settings
    evidence: Evidence
    candidates: Candidates
    ld_check: LDCheck
    n_variants: int  #: that can be causal
    n: float  #: the sample size that scales the effect prior
    data_warnings: tuple[str, ...]  #: those that hold under every count prior
    provenance: dict[str, Any]
    source: Source

    @property
    def inputs(self) -> pl.DataFrame:
        """The columns of ``variants`` that do not depend on the priors."""
        return self.source.inputs()

    @property
    def details(self) -> Details:
        """The arrays behind the configurations, the effect sizes and the figures."""
        return self.source.details()

    def label(self, variant: int) -> str:
        """What messages call a variant."""
        return self.source.label(variant)

    @property
    def is_reweighted(self) -> bool:
        return bool(self.provenance.get("reweighted"))

    @property
    def is_part(self) -> bool:
        return "part_of_joint" in self.provenance

    @property
    def is_combined(self) -> bool:
        return "studies" in self.provenance

    @property
    def study_names(self) -> tuple[str, ...]:
        return tuple(self.provenance.get("studies") or self.provenance.get("part_of_joint", ()))

    @property
    def used(self) -> Any:
        return ~self.inputs["status"].str.starts_with("dropped: ").to_numpy()

    @property
    def conditioned_on(self) -> tuple[int, ...]:
        return tuple((self.inputs["status"] == "dropped: conditioned on").arg_true())

    @cached_property
    def _log_prior(self) -> Floats:
        return self.settings.count_prior.log_pmf(self.evidence.cap, self.n_variants)

    @cached_property
    def posterior(self) -> Posterior:
        """The evidence combined with the count prior."""
        return self.evidence.posterior(self._log_prior)

    @property
    def pip(self) -> Floats:
        """Each variant's posterior inclusion probability; 0 for a dropped variant."""
        return self.posterior.pip

    @property
    def pip_mcse(self) -> Floats:
        """The Monte Carlo standard error of each PIP; 0 after enumeration."""
        return self.posterior.pip_mcse

    @property
    def count_prior(self) -> Floats:
        """q_k, from k = 0 to the end of a finite prior or to the cap of an unbounded one."""
        prior = np.exp(self._log_prior)
        return self._by_count(prior / prior.sum(), 0.0)

    @property
    def count_posterior(self) -> Floats:
        """P(K = k | data)."""
        return self._by_count(self.posterior.counts, 0.0)

    @property
    def log_evidence(self) -> Floats:
        """log A_k, the mean Bayes factor of the configurations of size k. NaN past the last count with prior mass."""
        return self._by_count(self.evidence.log_evidence + (np.nan if self._part_of_joint else 0), np.nan)

    @property
    def _part_of_joint(self) -> bool:
        """One study's part of a joint fit has no evidence of its own, so it cannot be reweighted."""
        return "part_of_joint" in self.provenance

    @property
    def log_evidence_mcse(self) -> Floats:
        """The Monte Carlo error of log A_k. Its difference between neighbouring counts is often known far better."""
        return self._by_count(np.sqrt(np.cumsum(np.append(0, self.evidence.step_mcse) ** 2)), np.nan)

    def _by_count(self, values: Floats, filler: float) -> Floats:
        length = self.settings.count_prior.length or len(values)
        return np.concatenate([values, np.full(max(length - len(values), 0), filler)])[:length]

    @property
    def effect_prior(self) -> PiMOM | Normal:
        """The prior on effects that was used."""
        return self.settings.effect_prior

    @cached_property
    def signals(self) -> list[Signal]:
        """Every signal, with its probability and, where it has no credible set, the reason."""
        return self.candidates.signals(self.evidence, self.posterior, self.settings.coverage)

    @property
    def credible_sets(self) -> list[CredibleSet]:
        """The disjoint sets that reach the coverage with a purity of 0.5 or more."""
        return [signal.credible_set for signal in self.signals if signal.credible_set is not None]

    @cached_property
    def configurations(self) -> list[Configuration]:
        """The most probable configurations, best first."""
        details = self.source.details()
        counts = np.count_nonzero(details.configurations >= 0, axis=1)
        prior = np.exp(self._log_prior[counts] + details.configuration_log_share) / np.exp(self._log_prior).sum()
        posterior = self.posterior.counts[counts] * details.configuration_posterior
        return [
            Configuration(
                tuple(details.configurations[i, : counts[i]].tolist()),
                float(prior[i]),
                float(details.configuration_log_bf[i]),
                float(posterior[i]),
            )
            for i in np.argsort(-posterior, kind="stable")
            if self._log_prior[counts[i]] > -np.inf
        ]

    @cached_property
    def variants(self) -> pl.DataFrame:
        """A row per input variant, with the columns of ``variants.tsv``."""
        return import_module("finelocus.results.tables").variant_table(self)

    @property
    def converged(self) -> bool:
        """Whether every PIP's Monte Carlo error meets the target."""
        return self._within(REWEIGHTED_SLACK if self.provenance.get("reweighted") else 1)

    def _within(self, slack: float) -> bool:
        engine = self.settings.engine if isinstance(self.settings.engine, MCMC) else MCMC()
        return bool(self.pip_mcse.max() <= slack * engine.target_mcse and self.posterior.rough_mass <= MAX_ROUGH_MASS)

    @property
    def _cap_binds(self) -> bool:
        reach, cap = self.settings.count_prior.max_count, self.evidence.cap
        beyond = cap < (self.n_variants if reach is None else reach)
        return beyond and (self._log_prior[-1] == -np.inf or self.posterior.counts[-1] > MAX_MASS_AT_CAP)

    @cached_property
    def warnings(self) -> list[str]:
        """Everything doubtful, in words."""
        warnings = [*self.data_warnings, *self.settings.count_prior.warnings]
        if not self.converged:
            warnings.append(
                f"The sampler used up its budget before it converged: the largest Monte Carlo error of a PIP is "
                f"{self.pip_mcse.max():.3f}. Treat the PIPs as rough, or raise --max-sweeps (max_sweeps of MCMC)."
            )
        if self._cap_binds:
            warnings.append(f"The posterior presses on the limit of {self.evidence.cap} causal variants. Check the LD.")
        return warnings + self._signal_warnings()

    def _signal_warnings(self) -> list[str]:
        label, likely = self.source.label, [signal for signal in self.signals if signal.probability >= 0.5]
        warnings = [
            f"Signal {s.number} ({label(s.lead)}) exists only conditionally: its z is {s.marginal_z:.1f} alone and "
            f"{s.conditional_z:.1f} given the other signals. It rests on the LD being right."
            for s in likely
            if s.conditional_only
        ]
        place = {s.number: int(np.argmax(self.candidates.variants == s.lead)) for s in likely}
        linked = [
            f"{a} and {b} (r = {r:.2f})"
            for a, b in combinations(place, 2)
            if abs(r := self.candidates.ld[place[a], place[b]]) >= LINKED_R
        ]
        if linked:
            warnings.append(
                f"Signals {', '.join(linked)} are in LD. One causal variant that is absent from the data, and that "
                "they both tag, would look the same."
            )
        return warnings

    def reweighted(self, prior: CountPrior | str | ArrayLike) -> Fit | None:
        """The fit under another count prior, or None if the stored samples cannot support that prior."""
        settings = replace(self.settings, count_prior=as_count_prior(prior))
        fit = replace(self, settings=settings, provenance={**self.provenance, "reweighted": True})
        possible = np.isfinite(fit._log_prior + self.evidence.log_evidence).any()
        if self._part_of_joint or not possible or fit._cap_binds or not fit.converged:
            return None
        outside = fit.pip.copy()
        outside[self.candidates.variants] = 0
        return fit if outside.max() < MAX_PIP_OUTSIDE else None

    def with_count_prior(self, prior: CountPrior | str | ArrayLike) -> Fit:
        """The fit under another count prior: reweighted where the samples support it, and sampled anew where not."""
        return self.reweighted(prior) or self.refit(count_prior=as_count_prior(prior))

    def refit(self, **changes: Any) -> Fit:
        """Fit the same data with some ``Settings`` changed. A loaded fit needs its input files, unchanged."""
        return self.source.refit(replace(self.settings, **changes))

    def sensitivity(self, **options: Any) -> Any:
        """How the PIPs, the count and each signal move over a range of priors. See ``finelocus.sensitivity``."""
        return import_module("finelocus.sensitivity").sensitivity(self, **options)

    def save(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write the results to a folder, from which ``finelocus.load`` reads them back."""
        import_module("finelocus.saving").save(self, folder, **options)

    def _repr_html_(self) -> str:
        return import_module("finelocus.report").notebook_view(self)

    def __repr__(self) -> str:
        count = int(self.count_posterior.argmax())
        return (
            f"Fit({len(self.pip)} variants, {len(self.credible_sets)} credible sets, "
            f"P(K={count}) = {self.count_posterior[count]:.2f}, LD check: {self.ld_check.verdict})"
        )
