"""The result of fine-mapping several traits or ancestries together."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers
from finelocus.doubts import Doubt, ranked, warnings_among
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.results.data import Design
from finelocus.results.fit import Fit
from finelocus.results.parts import study_evidence

if TYPE_CHECKING:
    import polars as pl

    from finelocus.sensitivity.spread import Sensitivity


@dataclass(frozen=True, eq=False)
class StudyInclusion:
    """What the studies' parts are worked out from, under any count prior."""

    rows: Integers  # study, variant of the union: its row of that study's input, or -1 if not measured
    inclusion: Floats  # study, joint count, variant of the union: P(it acts in the study | count, data)
    inclusion_mcse: Floats


@dataclass(frozen=True, eq=False)
class JointFit:
    """Several studies' posterior. A signal is one causal variant, which acts in one or more of them.

    Where a study did not measure a signal, whether the signal acts there is NaN, as is any sharing that turns on it.
    """

    design: Design
    fits: list[Fit]  #: each study's marginal posterior, in the order of its own input
    combined: Fit  #: over the union of the variants: which are causal in any study. Its count prior is the joint one
    informative: NDArray[np.bool_]  #: by study and variant of the union: whether the study says anything of it
    by_study: StudyInclusion | None = None
    saved_sensitivity: pl.DataFrame | None = None

    @property
    def kind(self) -> Literal["traits", "ancestries"]:
        """What the studies are."""
        return self.design.kind

    @property
    def names(self) -> tuple[str, ...]:
        """The studies' names."""
        return self.design.names

    @property
    def sharing(self) -> float:
        """The prior's parameter: ``sharing`` for traits, ``presence`` for ancestries."""
        return self.design.sharing

    @property
    def trait_correlation(self) -> Floats:
        """As used in the likelihood."""
        return self.design.trait_correlation

    @property
    def data_warnings(self) -> tuple[str, ...]:
        """What is doubtful about joining the studies."""
        return self.design.warnings

    @property
    def acting(self) -> NDArray[np.bool_]:
        """By study, and by draw and slot of ``combined.evidence``."""
        assert self.combined.acting is not None
        return self.combined.acting

    @cached_property
    def _weight(self) -> Floats:
        return self.combined.evidence.weights(self.combined.posterior.counts)

    @cached_property
    def _unmeasured(self) -> NDArray[np.bool_]:
        """By signal and study: whether most of the signal lies on variants of which the study says nothing."""
        candidates = self.combined.candidates
        pip, silent = self.combined.pip[candidates.variants], ~self.informative[:, candidates.variants]
        mass = (candidates.group == np.array([signal.group for signal in self.combined.signals])[:, None]) * pip
        return mass @ silent.T > mass.sum(axis=1, keepdims=True) / 2

    @cached_property
    def _by_signal(self) -> Floats:
        """[signal, a, b]: the probability that the signal's variant acts in both a and b.

        A draw may hold two of a signal's variants. The signal is then the one that acts in more studies, or either.
        """
        candidates, sizes = self.combined.candidates, self.acting.sum(axis=0)
        groups = np.append(candidates.group, -1)[candidates.draws]
        shared = np.empty((len(self._unmeasured), len(self.names), len(self.names)))
        for both, signal, unmeasured in zip(shared, self.combined.signals, self._unmeasured, strict=True):
            size = sizes * (groups == signal.group)
            chosen = (size > 0) & (size == size.max(axis=1, keepdims=True))
            draws, acts = np.nonzero(chosen)[0], self.acting[:, chosen].astype(float)
            both[:] = np.minimum((acts * self._weight[draws] / chosen.sum(axis=1)[draws]) @ acts.T, 1)
            both[unmeasured] = both[:, unmeasured] = np.nan
        return shared

    def shared_under(self, weights: Floats) -> Floats:
        """``shared_probability`` under other weights on the draws, which may have a further axis."""
        measured = self.acting & self.informative[:, self.combined.evidence.draws]
        bits = 1 << np.arange(len(self.names))
        patterns, shared = np.tensordot(bits, measured, 1), []
        for own in measured:
            partners, which = np.unique(np.bitwise_or.reduce(patterns * own, axis=1), return_inverse=True)
            mass = np.zeros((len(partners), *weights.shape[1:]))
            np.add.at(mass, which, weights)
            shared.append((partners & bits[:, None] > 0) @ mass)
        return np.minimum(shared, 1)

    @cached_property
    def shared_probability(self) -> Floats:
        """[a, b]: the probability that studies a and b share a causal variant. [a, a]: that a has any.

        It is NaN if a probable signal of one was not measured in the other, and they probably share no other.
        """
        shared = self.shared_under(self._weight)
        untold = (self.acting_probability >= 0.5).T @ self._unmeasured
        return np.where((untold | untold.T) & (shared < 0.5), np.nan, shared)

    @property
    def acting_probability(self) -> Floats:
        """By signal of ``combined`` and by study: the probability that the signal exists and acts there."""
        return self._by_signal.diagonal(axis1=1, axis2=2).copy()

    @property
    def converged(self) -> bool:
        """Whether every PIP's Monte Carlo error meets the target."""
        return all(fit.converged for fit in (self.combined, *self.fits))

    @property
    def doubts(self) -> list[Doubt]:
        """Every warning and note, about the studies or their joining, worst first."""
        unmeasured = [
            Doubt(
                f"Signal {signal.number} ({self.combined.label(signal.lead)}) was not measured in "
                f"{', '.join(np.array(self.names)[studies])}, so whether it acts there cannot be told.",
                "not_measured",
            )
            for signal, studies in zip(self.combined.signals, self._unmeasured, strict=True)
            if studies.any() and signal.probability >= 0.5
        ]
        named = [doubt.about(name) for name, fit in zip(self.names, self.fits, strict=True) for doubt in fit.doubts]
        return ranked([*self.data_warnings, *unmeasured, *self.combined.settings.count_prior.warnings, *named])

    @property
    def warnings(self) -> list[str]:
        """The doubts that could change a conclusion, worst first, in words."""
        return warnings_among(self.doubts)

    def signal_table(self) -> pl.DataFrame:
        """A row per signal and study, with the probability that the signal acts there."""
        import polars as pl

        label = self.combined.label
        rows = [
            (signal.number, label(signal.lead), signal.probability, name, float(chance))
            for signal, chances in zip(self.combined.signals, self.acting_probability, strict=True)
            for name, chance in zip(self.names, chances, strict=True)
        ]
        schema = {"signal": int, "lead": str, "signal_probability": float, "study": str, "acting_probability": float}
        return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

    def sharing_table(self) -> pl.DataFrame:
        """A row per pair of studies and signal. The row without a signal is for any variant of the locus."""
        import polars as pl

        label = self.combined.label
        scopes: list[tuple[Any, ...]] = [(None, None, self.shared_probability)]
        scopes += [(s.number, label(s.lead), p) for s, p in zip(self.combined.signals, self._by_signal, strict=True)]
        rows = [
            (self.names[a], self.names[b], number, lead, float(shared[a, b]))
            for a, b in combinations(range(len(self.names)), 2)
            for number, lead, shared in scopes
        ]
        schema = {"study_a": str, "study_b": str, "signal": int, "lead": str, "shared_probability": float}
        return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

    def sharing_sensitivity(self) -> pl.DataFrame:
        """A row per pair of studies and prior on sharing.

        A pair's ``verdict`` is robust if its probability stays on one side of a half over the plausible priors.
        ``tipping_point`` is the prior at which it crosses, if that is within the priors tried.
        """
        from finelocus.sensitivity.sharing import sharing_sensitivity

        return sharing_sensitivity(self) if self.saved_sensitivity is None else self.saved_sensitivity

    def reweighted(self, prior: CountPrior | str | ArrayLike) -> JointFit | None:
        """The joint fit under another count prior, or None if the stored samples cannot support that prior."""
        combined, by_study = self.combined.reweighted(prior), self.by_study
        if combined is None or by_study is None:
            return None
        joint, fits = combined.evidence, []
        log_prior = combined.settings.count_prior.log_pmf(joint.cap, combined.n_variants)
        for s, fit in enumerate(self.fits):
            draws = np.where(self.acting[s], joint.draws, -1)
            own = replace(
                joint, inclusion=by_study.inclusion[s], inclusion_mcse=by_study.inclusion_mcse[s], draws=draws
            )
            size, patterns = len(fit.pip), self.design.pattern_prior
            evidence, count_prior = study_evidence(joint, own, by_study.rows[s], size, log_prior, patterns)
            place = np.full(size + 1, -1)
            place[fit.candidates.variants] = np.arange(len(fit.candidates.variants))
            candidates = replace(fit.candidates, draws=place[evidence.draws])
            settings = replace(fit.settings, count_prior=count_prior)
            fits.append(replace(fit, settings=settings, evidence=evidence, candidates=candidates, is_reweighted=True))
        reweighted = replace(self, fits=fits, combined=combined, saved_sensitivity=None)
        return reweighted if all(fit.well_sampled for fit in fits) else None

    def with_count_prior(self, prior: CountPrior | str | ArrayLike) -> JointFit:
        """The joint fit under another count prior: reweighted if the samples support it, and sampled anew if not."""
        return self.reweighted(prior) or self.refit(count_prior=as_count_prior(prior))

    def with_sharing(self, sharing: float, **changes: Any) -> JointFit:
        """Fit the same data under another value of ``sharing`` or ``presence``. ``changes`` are as for ``refit``."""
        from finelocus.fitting.refit import refit_joint

        return refit_joint(self.combined, replace(self.design, sharing=sharing), changes)

    def refit(self, **changes: Any) -> JointFit:
        """Fit the same data with some of ``finemap``'s arguments changed, as ``Fit.refit`` does."""
        return self.with_sharing(self.sharing, **changes)

    def save(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write the results to a folder. See ``finelocus.saving.save``."""
        from finelocus.saving import save

        save(self, folder, **options)

    def __repr__(self) -> str:
        return f"JointFit({len(self.names)} {self.kind}, {len(self.combined.credible_sets)} credible sets)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AncestryFit(Fit):
    """A Fit over the union of the ancestries' variants. ``joint`` has each ancestry's own part."""

    joint: JointFit

    @classmethod
    def of(cls, joint: JointFit) -> AncestryFit:
        """A joint fit, seen as its union."""
        return cls(**{field.name: getattr(joint.combined, field.name) for field in fields(Fit)}, joint=joint)

    @property
    def acting_probability(self) -> Floats:
        """By signal and ancestry: the probability that the signal exists and acts there."""
        return self.joint.acting_probability

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every warning and note, about the union or the studies, worst first."""
        return ranked(self.joint.doubts + self.joint.combined.doubts)

    def reweighted(self, prior: CountPrior | str | ArrayLike) -> AncestryFit | None:
        """The fit and its studies' parts under another count prior, or None if the samples cannot support it."""
        joint = self.joint.reweighted(prior)
        return self.of(joint) if joint else None

    def refit(self, **changes: Any) -> AncestryFit:
        """Fit the same studies with some of ``finemap``'s arguments changed."""
        return self.of(self.joint.refit(**changes))

    def sensitivity(self, **options: Any) -> Sensitivity:
        """That of the union."""
        return self.joint.combined.sensitivity(**options)
