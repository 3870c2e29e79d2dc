"""Make the Model of one checked study, or of a stack of them, under the priors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.kernels.conditional import MIN_RESIDUAL, Terms
from finelocus.kernels.patterns import Patterns
from finelocus.model.effect_table import effect_table
from finelocus.model.likelihood import Background, Likelihood, likelihood_of
from finelocus.model.model import Model
from finelocus.model.overlap import fill_from_partners, joint_scores, whitening
from finelocus.model.stack import Stack
from finelocus.model.study import CheckedStudy
from finelocus.priors.effect import Normal, PiMOM
from finelocus.priors.sharing import PatternPrior

TAU_RANGE = 2.0**-20, 2.0**22  # on the z scale


def z_scale_tau(study: CheckedStudy, prior: PiMOM | Normal) -> Floats:
    """Each variant's τ (or prior variance) for λ, the effect on the scale of z."""
    if prior.scale == "standardised":
        tau = np.full(len(study.z), prior.square_scale * study.n)
    elif study.locus.se is None or np.isnan(study.units).any():
        raise InputError(
            "A per-allele effect prior needs every variant's se. Give beta and se, or a standardised prior."
        )
    else:
        tau = prior.square_scale / study.units**2
    if isinstance(prior, PiMOM) and not (TAU_RANGE[0] < np.median(tau) < TAU_RANGE[1]):
        raise InputError(
            f"{prior} expects effects of z = {np.sqrt(np.median(tau)):.2g} at this sample size. "
            f"Check the scale of τ: the default here is {PiMOM.from_sample_size(study.n).tau:.3g}."
        )
    return np.clip(tau, *TAU_RANGE)


class StudyTerms(NamedTuple):
    """One study's part of ``Terms``, over its own variants."""

    scores: Floats
    tau: Floats
    largest_z: float  # that the effect table must reach


def study_terms(study: CheckedStudy, seen: Likelihood, prior: PiMOM | Normal) -> StudyTerms:
    """The terms of a study with this likelihood."""
    z = float(np.abs(seen.z).max())
    largest = z / np.sqrt(max(1 - z**2 / study.freedom, MIN_RESIDUAL)) if study.freedom else z
    return StudyTerms(seen.z, z_scale_tau(study, prior) * np.where(seen.information > 0, seen.information, 1), largest)


def build_model(
    data: CheckedStudy | Stack,
    effect_prior: PiMOM | Normal | Sequence[PiMOM | Normal],
    weights: Floats | None,
    *,
    sharing: PatternPrior | None = None,
    correlation: Floats | None = None,
    background: Background = 0.0,
) -> Model:
    """The model of one study or several.

    ``effect_prior`` is one, or one of the same family for each study. ``weights`` are by variant of the input, or of
    the union. Several studies need the prior on ``sharing``, and the ``correlation`` of their z unless it is 0.
    """
    studies, rows, n_input, places, signs = _lined_up(data, weights)
    priors = effect_prior if isinstance(effect_prior, Sequence) else [effect_prior] * len(studies)
    seen = [likelihood_of(study, background) for study in studies]
    parts = [study_terms(*each) for each in zip(studies, seen, priors, strict=True)]

    def spread(values: Sequence[Floats]) -> Floats:
        return np.array([own[place] for own, place in zip(values, places, strict=True)]) * (places >= 0)

    scores, information = signs * spread([p.scores for p in parts]), spread([s.information for s in studies])
    tau, precision = spread([p.tau for p in parts]), spread([s.information for s in seen])
    freedom = np.array([study.freedom for study in studies], float)
    ld = [own.ld.take(place, sign) for own, place, sign in zip(seen, places, signs, strict=True)]
    pivots = [np.flatnonzero(np.isin(own, s.pivots)) for s, own in zip(studies, places, strict=True)]

    patterns, gain = None, 1.0
    if sharing is not None:
        patterns = Patterns(*sharing.terms, np.empty((0, 0)), np.empty((0, 0, 0), "f4"), np.empty((0, 0), "f4"))
    if patterns and isinstance(data, Stack) and correlation is not None and np.triu(correlation, 1).any():
        order = np.lexsort((-precision.sum(axis=1), -data.measured.sum(axis=1)))
        strength = np.abs(scores).max(axis=0)
        fillings = fill_from_partners(ld, data.measured[:, rows], data.lacking[:, rows], correlation, order, strength)
        predicted = np.ones_like(information)
        for s, (study, part, filling) in enumerate(zip(seen, parts, fillings, strict=True)):
            full_tau = np.median(part.tau / np.where(study.information > 0, study.information, 1))
            ld[s], scores[s], filled = filling.ld, filling.predict(scores[s]), filling.filled
            information[s, filled], tau[s, filled] = filling.information, full_tau * filling.information
            precision[s, filled], predicted[s, filled] = filling.information > 0, filling.information
        alone = np.count_nonzero(correlation, axis=1) == 1
        omega = np.where(alone, np.eye(len(studies)), np.linalg.inv(correlation))
        mixing = whitening(correlation, precision, predicted, order)
        patterns = patterns._replace(omega=omega, whitening=mixing, scores=joint_scores(scores, fillings, mixing))
        freedom, gain = freedom * alone, float(omega.diagonal().max())

    largest_tau, largest_z = gain * tau.max(), np.sqrt(gain) * max(p.largest_z for p in parts)
    terms = Terms(
        scores=scores.astype(np.float32),
        tau=tau.astype(np.float32),
        freedom=freedom,
        log_weight=np.log(np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].max()).astype("f4"),
        prior=effect_table(priors[0], tau[tau > 0].min(), largest_tau, largest_z),
    )
    return Model(terms, tuple(ld), information, rows, n_input, tuple(pivots), patterns)


def _lined_up(
    data: CheckedStudy | Stack, weights: Floats | None
) -> tuple[Sequence[CheckedStudy], Integers, int, Integers, Floats]:
    """The studies; the input's rows that can be causal, and its length; and those rows' places and signs by study."""
    if isinstance(data, Stack):
        rows = np.argsort(-np.square(data.z).sum(axis=0).astype(np.float32), kind="stable")
        studies, n_input, places, signs = data.completed, len(rows), data.places[:, rows], data.signs[:, rows]
    else:
        studies, rows, n_input = [data], data.variants, max(len(data.locus), int(data.variants.max()) + 1)
        places, signs = np.where(data.information > 0, np.arange(len(rows)), -1)[None], np.ones((1, len(rows)))
    kept = np.any(places >= 0, axis=0) & (True if weights is None else weights[rows] > 0)
    if not kept.any():
        raise InputError("No variant can be causal: each has weight 0 or is conditioned on. Check the weights.")
    return studies, rows[kept], n_input, places.compress(kept, axis=1), signs.compress(kept, axis=1)
