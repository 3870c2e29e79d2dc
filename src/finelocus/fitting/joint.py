"""Fine-map several traits, or several ancestries, together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from finelocus.errors import InputError
from finelocus.fitting.arguments import checked_settings
from finelocus.fitting.assemble import assemble
from finelocus.fitting.effects import tested_model
from finelocus.fitting.single import fit_study, run_engine
from finelocus.fitting.union import combined_fit
from finelocus.locus import Locus
from finelocus.model import correlation
from finelocus.model.build import build_model
from finelocus.model.likelihood import Background
from finelocus.model.model import Model
from finelocus.priors.configuration import ConfigurationPrior
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.data import Design, FitData
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit, JointFit, StudyInclusion
from finelocus.results.parts import localised, study_evidence
from finelocus.results.settings import MCMC, Enumerate, Settings
from finelocus.results.untested import Untested

MIN_INFORMATION = 0.3  # of a variant that a study lacks, as a share of that of a measured one, for it to say anything


def finemap_traits(
    loci: Sequence[Locus],
    *,
    trait_correlation: ArrayLike | None = None,
    sharing: float = 0.2,
    names: Sequence[str] | None = None,
    count_prior: CountPrior | ConfigurationPrior | str | ArrayLike | None = None,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    background: Background = "estimate",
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
    data, design = _joined("traits", loci, names, sharing, effect_prior is None)
    matrix, warnings = correlation.trait_correlation(data.stack, trait_correlation)
    design = replace(design, trait_correlation=matrix, warnings=warnings)
    if count_prior is None and len(loci) > 1:
        count_prior = CountPrior.poisson(len(loci) / design.pattern_prior.mean_size)
    settings = checked_settings(
        data,
        count_prior=count_prior,
        effect_prior=effect_prior,
        weights=weights,
        background=background,
        coverage=coverage,
        engine=engine,
        seed=seed,
    )
    return fit_joint(data, design, settings)


def finemap_ancestries(
    loci: Sequence[Locus],
    *,
    presence: float = 0.8,
    names: Sequence[str] | None = None,
    count_prior: CountPrior | ConfigurationPrior | str | ArrayLike | None = None,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    background: Background = "estimate",
    coverage: float = 0.95,
    engine: MCMC | Enumerate | None = None,
    seed: int = 0,
) -> AncestryFit:
    """Fine-map one trait in separate studies, each with its own LD, sample size and effects.

    The result is a ``Fit`` over the union of the variants: the first locus's, then those that each later locus adds.
    ``presence`` is the prior probability that a causal variant has a detectable effect in a given study. The other
    arguments are those of ``finemap``.
    """
    data, design = _joined("ancestries", loci, names, presence, effect_prior is None)
    settings = checked_settings(
        data,
        count_prior=count_prior,
        effect_prior=effect_prior,
        weights=weights,
        background=background,
        coverage=coverage,
        engine=engine,
        seed=seed,
    )
    return AncestryFit.of(fit_joint(data, design, settings))


def _joined(
    kind: Literal["traits", "ancestries"],
    loci: Sequence[Locus],
    names: Sequence[str] | None,
    sharing: float,
    by_sample_size: bool,
) -> tuple[FitData, Design]:
    if not isinstance(loci, Sequence) or len(loci) == 0 or not all(isinstance(locus, Locus) for locus in loci):
        raise InputError(f"Give the {kind} as a list with a Locus for each.")
    labels = tuple(map(str, names)) if names is not None else tuple(f"study{s + 1}" for s in range(len(loci)))
    if len(set(labels)) != len(loci) or len(labels) != len(loci):
        raise InputError(f"names: give {len(loci)} different names, one for each locus.")
    return FitData(tuple(loci), labels), Design(kind, labels, sharing, np.eye(len(loci)), by_sample_size)


def _effect_priors(data: FitData, design: Design, settings: Settings) -> list[PiMOM | Normal]:
    return [settings.effect_prior.scaled(data.studies[0].n / s.n if design.by_sample_size else 1) for s in data.studies]


def model_of(data: FitData, design: Design | None, settings: Settings) -> Model:
    """The model of one study or of several."""
    if design is None or len(design.names) == 1:
        return tested_model(data.with_proxies, settings)
    priors, sharing = _effect_priors(data, design, settings), design.pattern_prior
    return build_model(
        data.stack,
        priors,
        settings.weights,
        sharing=sharing,
        correlation=design.trait_correlation,
        background=settings.background,
    )


def fit_joint(data: FitData, design: Design, settings: Settings) -> JointFit:
    """Run an engine on several studies, and make a Fit of each one's part and of their union."""
    if len(design.names) == 1:
        fit = fit_study(data, settings)
        return JointFit(design, [fit], replace(fit, acting=(fit.evidence.draws >= 0)[None]), fit.used[None])
    model, stack = model_of(data, design, settings), data.stack
    run, fits, places = run_engine(model, settings), list[Fit](), np.where(stack.measured, stack.alignment.rows, -1)
    log_prior, priors = (
        settings.count_prior.log_pmf(run.evidence.cap, len(model)),
        _effect_priors(data, design, settings),
    )
    for (study, check), own, rows, prior in zip(data.checked, run.by_study, places, priors, strict=True):
        size = len(study.locus)
        evidence, count_prior = study_evidence(run.evidence, own, rows, size, log_prior, design.pattern_prior)
        weights = (
            None if settings.weights is None else localised(settings.weights, stack.alignment.rows[len(fits)], size)
        )
        own_settings = replace(settings, count_prior=count_prior, effect_prior=prior, weights=weights)
        fit = assemble(data, study, check, own_settings, evidence, len(model), Untested())
        fits.append(replace(fit, design=design, is_part=True))
    inclusion = StudyInclusion(
        places,
        np.array([own.inclusion for own in run.by_study]),
        np.array([own.inclusion_mcse for own in run.by_study]),
    )
    informative = model.per_input(model.information) >= MIN_INFORMATION
    return JointFit(design, fits, combined_fit(data, design, fits, model, settings, run), informative, inclusion)
