"""The correlation between traits' z that comes from people in common."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.ld_check.prediction import sketch_of
from finelocus.ld_check.verdict import SIGNAL_CHI2
from finelocus.model.study import CheckedStudy

MAX_DIRECTIONS = 192
MIN_DIRECTIONS = 12
MIN_VARIANCE = 0.05  # of a direction, beyond those before it
MAX_NULL_SCORE = 3.5
STANDARD_ERRORS = 3.0  # from 0, for an estimate to be used
MIN_EIGENVALUE = 0.01


def checked_correlation(values: ArrayLike, n_traits: int) -> Floats:
    """A correlation matrix, from one or from a number for every pair."""
    matrix = np.array(values, np.float64)
    if matrix.ndim == 0:
        matrix = np.where(np.eye(n_traits), 1.0, matrix)
    if (
        matrix.shape != (n_traits, n_traits)
        or not np.allclose(matrix, matrix.T)
        or not np.allclose(matrix.diagonal(), 1)
    ):
        raise InputError(
            f"trait_correlation: give one number, or a symmetric {n_traits} by {n_traits} correlation matrix."
        )
    if np.linalg.eigvalsh(matrix)[0] < MIN_EIGENVALUE:
        raise InputError("trait_correlation is singular or nearly so. Leave out a trait that the others determine.")
    return matrix


def estimate_correlation(studies: Sequence[CheckedStudy], places: Integers, signs: Floats) -> tuple[Floats, float]:
    """The correlation, with 0 where the data do not show one; and the standard error of an estimate.

    ``places`` and ``signs`` give each study's positions and coding of the variants that all have. Each z is whitened
    along the same directions, the signals' first. What is left is independent noise, but for the people in common.
    """
    leads = [s.assessment.sketch.pivots[s.assessment.sketch.scores**2 > SIGNAL_CHI2] for s in studies]
    first = np.flatnonzero(np.any([np.isin(own, lead) for own, lead in zip(places, leads, strict=True)], axis=0))
    none = np.zeros(places.shape[1])
    spread = sketch_of(studies[0].ld.take(places[0]), none, none, none, width=MAX_DIRECTIONS).pivots
    chosen = np.concatenate([first, spread[~np.isin(spread, first)]])
    scores, null = [], np.arange(len(chosen)) >= len(first)
    for study, own, sign in zip(studies, places[:, chosen], signs[:, chosen], strict=True):
        ridge = study.assessment.tolerance(study.noise).ridge / 3 + study.assessment.deficit
        try:
            factor = np.linalg.cholesky(study.ld.among(own) + ridge * np.eye(len(own)))
        except np.linalg.LinAlgError:
            return np.eye(len(studies)), np.inf
        scores.append(np.linalg.solve(factor, study.z[own]) * sign)
        null &= factor.diagonal() ** 2 > MIN_VARIANCE
    noise = np.array(scores)[:, null]
    noise = (
        noise[:, np.all(np.abs(noise) < MAX_NULL_SCORE * np.maximum(noise.std(axis=1, keepdims=True), 1), axis=0)]
        if null.any()
        else noise
    )
    if noise.shape[1] < MIN_DIRECTIONS or not noise.any(axis=1).all():
        return np.eye(len(studies)), np.inf
    noise /= np.linalg.norm(noise, axis=1, keepdims=True)
    estimate, error = noise @ noise.T, noise.shape[1] ** -0.5
    estimate[np.abs(np.arctanh(np.clip(estimate, -0.999, 0.999))) < STANDARD_ERRORS * error] = 0
    lift = max(5 * MIN_EIGENVALUE - np.linalg.eigvalsh(estimate)[0], 0)
    return (estimate + lift * np.eye(len(studies))) / (1 + lift), error
