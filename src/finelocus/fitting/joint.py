"""Fine-map several traits, or several ancestries, together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.fitting.joint_parts import combined_fit, study_fit
from finelocus.fitting.single import checked_settings, fit_study, run_engine
from finelocus.ld_report import LDCheck
from finelocus.locus import Locus
from finelocus.matching.union import align
from finelocus.model.correlation import trait_correlation
from finelocus.model.joint import Stack, joint_model
from finelocus.model.study import prepare
from finelocus.priors.configuration import checked_weights
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.priors.sharing import PatternPrior
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit, JointFit
from finelocus.results.settings import MCMC, Enumerate, Settings


def finemap_traits(
    loci: Sequence[Locus],
    *,
    trait_correlation: ArrayLike | None = None,
    sharing: float = 0.2,
    names: Sequence[str] | None = None,
    count_prior: CountPrior | str | ArrayLike | None = None,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    coverage: float = 0.95,
    engine: MCMC | Enumerate | None = None,
    seed: int = 0,
) -> JointFit:
    """Fine-map several traits at one locus, and find which share a causal variant.

    Parameters
    ----------
    trait_correlation
        The correlation of the traits' z at null variants, which comes from people in common: a matrix, or one number
        for all pairs. 0 declares the samples separate. The default estimates it from the locus.
    sharing
        The prior probability that a causal variant acts on more than one trait.
    count_prior
        On the number of variants that act on any trait. The default gives each trait a Poisson(1) count.
    weights
        One per variant of the union: the first locus's variants, then those that each later locus adds.

    The other arguments are those of ``finemap``. The default effect prior follows each trait's sample size.
    """
    data = lined_up("traits", loci, names)
    data = data.overlapping(trait_correlation)
    if count_prior is None and len(loci) > 1:
        count_prior = CountPrior.poisson(len(loci) / data.pattern_prior(sharing).mean_size)
    return data.fit(
        data.settings(count_prior, effect_prior, weights, coverage, engine, seed), effect_prior is None, sharing
    )


def finemap_ancestries(
    loci: Sequence[Locus],
    *,
    presence: float = 0.8,
    names: Sequence[str] | None = None,
    count_prior: CountPrior | str | ArrayLike | None = None,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    coverage: float = 0.95,
    engine: MCMC | Enumerate | None = None,
    seed: int = 0,
) -> AncestryFit:
    """Fine-map one trait in separate studies, each with its own LD, sample size and effects.

    The result is a ``Fit`` over the union of the variants: the first locus's, then those that each later locus adds.
    ``presence`` is the prior probability that a causal variant has a detectable effect in a given study. The other
    arguments are those of ``finemap``.
    """
    data = lined_up("ancestries", loci, names)
    settings = data.settings(count_prior, effect_prior, weights, coverage, engine, seed)
    return _as_fit(data.fit(settings, effect_prior is None, presence))


def _as_fit(joint: JointFit) -> AncestryFit:
    return AncestryFit(**{field.name: getattr(joint.combined, field.name) for field in fields(Fit)}, joint=joint)


def lined_up(kind: Literal["traits", "ancestries"], loci: Sequence[Locus], names: Sequence[str] | None) -> JointData:
    """Check each locus against its LD, and match their variants."""
    if not isinstance(loci, Sequence) or len(loci) == 0 or not all(isinstance(locus, Locus) for locus in loci):
        raise InputError(f"Give the {kind} as a list with a Locus for each.")
    labels = tuple(map(str, names)) if names is not None else tuple(f"study{s + 1}" for s in range(len(loci)))
    if len(set(labels)) != len(loci) or len(labels) != len(loci):
        raise InputError(f"names: give {len(loci)} different names, one for each locus.")
    alignment = align(loci, labels)
    studies, checks = zip(*map(prepare, loci), strict=True)
    stack = Stack(studies, labels, alignment)
    stack.check_shared()
    return JointData(kind, stack, checks, np.eye(len(loci)))


@dataclass(frozen=True, eq=False)
class JointData:
    """Checked and aligned studies, ready for any priors."""

    kind: Literal["traits", "ancestries"]
    stack: Stack
    checks: Sequence[LDCheck]
    correlation: Floats
    warnings: tuple[str, ...] = ()

    @property
    def correlated(self) -> bool:
        return bool(np.triu(self.correlation, 1).any())

    def pattern_prior(self, sharing: float) -> PatternPrior:
        build = PatternPrior.for_traits if self.kind == "traits" else PatternPrior.for_ancestries
        return build(len(self.checks), sharing)

    def overlapping(self, given: ArrayLike | None) -> JointData:
        """With the correlation between traits settled."""
        correlation, warnings = trait_correlation(self.stack, given)
        return replace(self, correlation=correlation, warnings=warnings)

    def settings(
        self,
        count_prior: CountPrior | str | ArrayLike | None,
        effect_prior: PiMOM | Normal | None,
        weights: ArrayLike | None,
        coverage: float,
        engine: MCMC | Enumerate | None,
        seed: int,
    ) -> Settings:
        """The settings over the union. Weights default to the loci's own, the first that has one for a variant."""
        own = [checked_settings(s, count_prior, effect_prior, None, coverage, engine, seed) for s in self.stack.studies]
        rows = self.stack.alignment.rows
        if weights is None and any(settings.weights is not None for settings in own):
            weights = np.zeros(rows.shape[1])
            for settings, row in zip(own[::-1], rows[::-1], strict=True):
                if settings.weights is not None:
                    weights = np.where((row >= 0) & (settings.weights[row] > 0), settings.weights[row], weights)
        return replace(own[0], weights=None if weights is None else checked_weights(weights, rows.shape[1]))

    def fit(self, settings: Settings, by_sample_size: bool, sharing: float) -> JointFit:
        """If ``by_sample_size``, the effect prior is the first study's, and scales to each other's n."""
        stack = self.stack

        def refit(changed: Settings) -> Fit:
            joint = self.fit(changed, by_sample_size, sharing)
            return _as_fit(joint) if self.kind == "ancestries" else joint.combined

        if len(self.checks) == 1:
            combined = fit_study(stack.studies[0], self.checks[0], settings)
            fits, acting = [combined], (combined.evidence.draws >= 0)[None]
        else:
            patterns, first = self.pattern_prior(sharing), stack.studies[0]
            priors = [settings.effect_prior.scaled(first.n / s.n if by_sample_size else 1) for s in stack.studies]
            model = joint_model(
                stack, priors, settings.weights, patterns, self.correlation if self.correlated else None
            )
            run, share = run_engine(model, settings), patterns.mean_size / len(priors)
            fits = [
                study_fit(
                    stack, s, check, replace(settings, effect_prior=priors[s]), run.evidence, own, share, len(model)
                )
                for s, (check, own) in enumerate(zip(self.checks, run.by_study, strict=True))
            ]
            combined = combined_fit(stack, fits, model, settings, run.evidence, self.kind == "ancestries", refit)
            acting = np.array([own.draws >= 0 for own in run.by_study])
        return JointFit(
            *(self.kind, tuple(stack.names), fits, combined, acting, sharing, self.correlation, self.warnings),
            with_sharing=lambda other: self.fit(settings, by_sample_size, other),
        )
