"""The likelihood of studies that have people in common, each with its own variants and its own LD.

The studies are put in order, best measured first, and each one's z is regressed on those before it. What is left of
study u is independent of the rest, and has u's own LD. The first study is thus exactly as it is alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.conditional import MAX_ABS_R
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import sketch_of
from finelocus.ld_check.verdict import SIGNAL_CHI2

JITTER = 1e-3  # on the diagonal of the LD among the variants from which others are predicted


class Filling(NamedTuple):
    """A study's LD and z over all variants, where those it did not measure are predicted from those it did."""

    ld: LDRows
    pivots: Integers  # measured variants
    filled: Integers
    coefficients: Floats  # pivot by filled variant; each prediction has variance 1
    information: Floats  # of each filled variant

    def predict(self, z: Floats) -> Floats:
        """``z``, with the filled variants predicted from the pivots."""
        z = z.copy()
        z[self.filled] = z[self.pivots] @ self.coefficients
        return z


def fill_from_partners(
    ld: LDRows, measured: NDArray[np.bool_], partners: Sequence[tuple[LDRows, NDArray[np.bool_]]], strength: Floats
) -> Filling:
    """Predict what a study lacks by the LD of the partners that have it, who are of the same population.

    Without this, a partner's effect could not be told from noise in this study, except at the variants that both have.
    """
    size, own, lacking = len(ld), np.flatnonzero(measured), ~measured
    ld = ld.take(np.arange(size), measured * 1.0)
    if not any((lacking & theirs).any() for _, theirs in partners) or not len(own):
        return Filling(ld, own[:0], own[:0], np.empty((0, 0)), np.empty(0))
    none = np.zeros(len(own))
    pivots = own[sketch_of(ld.take(own), strength[own], none, none).pivots]
    coefficients = np.zeros((len(pivots), size))
    for their_ld, theirs in partners:
        both, wanted = np.flatnonzero(theirs[pivots]), np.flatnonzero(lacking & theirs)
        if len(both) and len(wanted):
            rows = their_ld.rows(pivots[both]).astype(np.float64)
            coefficients[np.ix_(both, wanted)] = _regression(rows[:, pivots[both]], rows[:, wanted])
            lacking[wanted] = False
    rows = ld.rows(pivots).astype(np.float64)
    values, vectors = _directions(rows[:, pivots])
    loadings = (vectors / np.sqrt(values)).T @ rows
    predicted = (vectors * np.sqrt(values)).T @ coefficients
    information = np.square(predicted).sum(axis=0)
    filled = np.flatnonzero(information > 1 - MAX_ABS_R**2)
    scale = np.zeros(size)
    scale[filled] = information[filled] ** -0.5
    ld = ld.plus(loadings + predicted * scale, 1).plus(loadings, -1)
    return Filling(ld, pivots, filled, (coefficients * scale)[:, filled], np.minimum(information[filled], 1))


def _directions(ld: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(ld)
    return values[values > JITTER], vectors[:, values > JITTER]


def _regression(ld: Floats, on: Floats) -> Floats:
    values, vectors = _directions(ld)
    return vectors / values @ (vectors.T @ on)


def whitening(correlation: Floats, precision: Floats, order: Integers) -> Singles:
    """W by variant, study s and study u: the part of u's z that is its own is Σ_s W[s, u] z_s.

    Two studies' z are less correlated at a variant that one of them sees with less ``precision`` (study, variant).
    """
    distinct, which = np.unique(precision[order].T.astype(np.float32), axis=0, return_inverse=True)
    a, b = distinct[:, :, None].astype(np.float64), distinct[:, None, :]
    likeness = np.sqrt(np.minimum(a, b) / np.maximum(np.maximum(a, b), 1e-30))
    local = np.where(np.eye(len(order)), 1, correlation[np.ix_(order, order)] * likeness)
    back = np.argsort(order)
    inverse = np.linalg.inv(np.linalg.cholesky(local))[:, back][:, :, back]
    return np.ascontiguousarray(inverse.transpose(0, 2, 1)[which], np.float32)


def joint_scores(scores: Floats, ridge: Floats, fillings: Sequence[Filling], weights: Singles) -> Singles:
    """Each effect's score, from all the studies.

    Each study's signals are taken out by its own LD before the studies are mixed, and put back afterwards. If all have
    one LD that changes nothing. If not, it keeps a strong signal from leaking through the difference into the others.
    """
    effects = np.zeros_like(scores)
    for z, own, filling, extra in zip(scores, effects, fillings, ridge, strict=True):
        seen = np.flatnonzero(z)
        if len(seen):
            none = np.zeros(len(seen))
            sketch = sketch_of(filling.ld.take(seen), z[seen], none, none)
            leads = seen[sketch.pivots[sketch.scores**2 > SIGNAL_CHI2]]
            own[leads] = _regression(filling.ld.among(leads) + np.diag(extra[leads]), z[leads])

    def expected(study: int, effect: Floats) -> Floats:
        causal = np.flatnonzero(effect)
        return effect[causal] @ fillings[study].ld.rows(causal) + ridge[study] * effect

    residual = scores - [expected(s, effect) for s, effect in enumerate(effects)]
    mixed_residual, mixed_effects = (np.einsum("jsu,sj->uj", weights, x) for x in (residual, effects))
    own_parts = [f.predict(mixed_residual[u]) + expected(u, mixed_effects[u]) for u, f in enumerate(fillings)]
    return np.ascontiguousarray(np.einsum("jsu,uj->sj", weights, own_parts), np.float32)
