"""The correlation between traits' z that comes from people in common."""

from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.ld_check.prediction import sketch_of
from finelocus.model.stack import Stack

MAX_DIRECTIONS = 192
MIN_DIRECTIONS = 12
MIN_VARIANCE = 0.05  # of a direction, beyond those before it
MAX_NULL_SCORE = 3.5
FALSE_OVERLAP = 0.003  # the chance that any pair of separate samples is taken to overlap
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


def trait_correlation(stack: Stack, given: ArrayLike | None) -> tuple[Floats, tuple[str, ...]]:
    """The correlation as given, or else as estimated, with 0 where the data do not show one; and any warning."""
    n_traits, measured = len(stack.studies), stack.measured
    if given is not None or n_traits == 1:
        return checked_correlation(0 if given is None else given, n_traits), ()
    common, pairs = np.logical_and.reduce(measured), list(combinations(range(n_traits), 2))
    together = _estimate(stack, range(n_traits), common)
    threshold = NormalDist().inv_cdf(1 - FALSE_OVERLAP / 2 / len(pairs))
    correlation, found, unknown = np.eye(n_traits), [], []
    for a, b in pairs:
        both, pair = measured[a] & measured[b], f"{stack.names[a]} and {stack.names[b]}"
        estimate, error = together[0][a, b], together[1]
        if 2 * common.sum() < both.sum():  # a sparse trait must not blur the estimate for two others
            matrix, error = _estimate(stack, (a, b), both)
            estimate = matrix[0, 1]
        if np.isinf(error):
            unknown.append(pair)
        elif abs(np.arctanh(np.clip(estimate, -0.999, 0.999))) > threshold * error:
            correlation[a, b] = correlation[b, a] = estimate
            found.append(f"{pair} {estimate:.2f}, standard error {error:.2f}")
    warnings = []
    if found:
        warnings.append(
            f"The samples overlap: the correlation at null variants ({'; '.join(found)}) was estimated here and "
            "allowed for. A genome-wide estimate, given as trait_correlation, is more exact."
        )
    if unknown:
        which = "the samples" if len(unknown) == len(pairs) else f"the samples of {'; '.join(unknown)}"
        warnings.append(
            f"The locus has too few null variants to show whether {which} overlap, so they were taken to be "
            "separate. Give trait_correlation, or 0 if they are separate."
        )
    lift = max(5 * MIN_EIGENVALUE - np.linalg.eigvalsh(correlation)[0], 0)
    return (correlation + lift * np.eye(n_traits)) / (1 + lift), tuple(Doubt(text, "overlap") for text in warnings)


def _estimate(stack: Stack, traits: Sequence[int], common: NDArray[np.bool_]) -> tuple[Floats, float]:
    """These traits' correlation at variants that all of them have, and its standard error.

    Each z is whitened along the same directions, the signals' first. What is left is independent noise, but for the
    people in common.
    """
    studies, unknown = [stack.studies[s] for s in traits], (np.eye(len(traits)), np.inf)
    places, signs = stack.places[list(traits)][:, common], stack.signs[list(traits)][:, common]
    if common.sum() < MIN_DIRECTIONS:
        return unknown
    first = np.flatnonzero(np.any([np.isin(own, s.leads) for own, s in zip(places, studies, strict=True)], axis=0))
    none = np.zeros(places.shape[1])
    spread = sketch_of(studies[0].ld.take(places[0]), none, none, none, width=MAX_DIRECTIONS).pivots
    chosen = np.concatenate([first, spread[~np.isin(spread, first)]])
    scores, null = [], np.arange(len(chosen)) >= len(first)
    for study, own, sign in zip(studies, places[:, chosen], signs[:, chosen], strict=True):
        try:
            factor = np.linalg.cholesky(study.ld.among(own) + study.jitter * np.eye(len(own)))
        except np.linalg.LinAlgError:
            return unknown
        scores.append(np.linalg.solve(factor, study.z[own]) * sign)
        null &= factor.diagonal() ** 2 > MIN_VARIANCE
    noise = np.array(scores)[:, null]
    if null.any():
        noise = noise[:, np.all(abs(noise) < MAX_NULL_SCORE * np.maximum(noise.std(axis=1, keepdims=True), 1), axis=0)]
    if noise.shape[1] < MIN_DIRECTIONS or not noise.any(axis=1).all():
        return unknown
    noise /= np.linalg.norm(noise, axis=1, keepdims=True)
    return noise @ noise.T, noise.shape[1] ** -0.5
