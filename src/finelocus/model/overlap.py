"""The likelihood of studies that have people in common, each with its own variants and its own LD.

The studies are put in order, best measured first, and each one's z is regressed on those before it. What is left of
study u is independent of the rest, and has u's own LD. The first study is thus exactly as it is alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.conditional import MAX_ABS_R, MIN_EIGENVALUE
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import sketch_of
from finelocus.ld_check.quality import SIGNAL_CHI2

TINY = 1e-30
Mask = NDArray[np.bool_]  # by study and variant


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
    ld: Sequence[LDRows], measured: Mask, lacking: Mask, correlation: Floats, order: Integers, strength: Floats
) -> list[Filling]:
    """Predict what each study lacks by the LD of a correlated study that has it, as they are of one population.

    A study's noise is regressed on its partners' z, so its LD must reach every variant at which they may have an
    effect. The pivots are therefore chosen by the ``strength`` of the association in any study.
    """
    linked, fillings = np.linalg.matrix_power(correlation != 0, len(ld)), []  # directly, or through other studies
    for study, own in enumerate(map(np.flatnonzero, measured)):
        partners = [t for t in order if linked[study, t]]
        filled = np.flatnonzero(lacking[study] & measured[partners].any(axis=0))
        if not len(filled) or not len(own):
            fillings.append(Filling(ld[study], own[:0], own[:0], np.empty((0, 0)), np.empty(0)))
            continue
        none = np.zeros(len(own))
        pivots = own[sketch_of(ld[study].take(own), strength[own], none, none).pivots]
        donors = np.take(partners, measured[partners][:, filled].argmax(axis=0))
        coefficients = np.zeros((len(pivots), len(filled)))
        for donor in np.unique(donors):
            both = measured[donor, pivots]
            rows = ld[donor].rows(pivots[both]).astype(np.float64)
            coefficients[np.ix_(both, donors == donor)] = _regression(
                rows[:, pivots[both]], rows[:, filled[donors == donor]]
            )
        fillings.append(_filling(ld[study], pivots, filled, coefficients))
    return fillings


def _filling(ld: LDRows, pivots: Integers, filled: Integers, coefficients: Floats) -> Filling:
    everyone = np.arange(len(ld))
    ld = ld.take(everyone, np.where(np.isin(everyone, filled), 0.0, 1.0))
    rows = ld.rows(pivots).astype(np.float64)
    values, vectors = _directions(rows[:, pivots])
    loadings, predicted = (vectors / np.sqrt(values)).T @ rows, (vectors * np.sqrt(values)).T @ coefficients
    variance = np.square(predicted).sum(axis=0)
    scale = 1 / np.sqrt(np.where(variance > 1 - MAX_ABS_R**2, variance, np.inf))
    extended = loadings.copy()
    extended[:, filled] = predicted * scale
    information = np.minimum(variance, 1) * (scale > 0)
    return Filling(ld.plus(extended, 1).plus(loadings, -1), pivots, filled, coefficients * scale, information)


def _directions(ld: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(ld)
    return values[values > MIN_EIGENVALUE], vectors[:, values > MIN_EIGENVALUE]


def _regression(ld: Floats, on: Floats) -> Floats:
    values, vectors = _directions(ld)
    return vectors / values @ (vectors.T @ on)


def whitening(correlation: Floats, precision: Floats, predicted: Floats, order: Integers) -> Singles:
    """W by variant, study s and study u: the part of u's z that is its own is Σ_s W[s, u] z_s.

    ``precision`` and ``predicted`` are by study and variant. Two studies' z are less correlated where one is less
    precise. Where u's z is only predicted, its part sees that share of each study's effect.
    """
    n_studies, size = precision.shape
    weights = np.zeros((size, n_studies, n_studies), np.float32)
    for rank, u in enumerate(order):
        among = order[: rank + 1]
        ratio = np.maximum(predicted[among].T, TINY) / np.maximum(predicted[u, :, None], TINY)
        v = np.maximum(precision[among].T * np.minimum(ratio, 1), TINY)
        likeness = np.sqrt(np.minimum(v[:, :, None], v[:, None]) / np.maximum(v[:, :, None], v[:, None]))
        likeness = np.where(np.eye(rank + 1), 1, likeness * (v > TINY)[:, None] * (v > TINY)[..., None])
        row = np.linalg.solve(correlation[np.ix_(among, among)] * likeness, np.eye(rank + 1)[-1])
        weights[:, among, u] = row / np.sqrt(row[:, -1:] * np.maximum(ratio, 1))
    return weights


def joint_scores(scores: Floats, fillings: Sequence[Filling], weights: Singles) -> Singles:
    """Each effect's score, from all the studies.

    Each study's signals are taken out by its own LD before the studies are mixed, and put back afterwards. If all have
    one LD that changes nothing. If not, it keeps a strong signal from leaking through the difference into the others.
    """
    effects = np.zeros_like(scores)
    for z, own, filling in zip(scores, effects, fillings, strict=True):
        seen = np.flatnonzero(z)
        if len(seen):
            none = np.zeros(len(seen))
            sketch = sketch_of(filling.ld.take(seen), z[seen], none, none)
            leads = seen[sketch.pivots[sketch.scores**2 > SIGNAL_CHI2]]
            own[leads] = _regression(filling.ld.among(leads).astype(np.float64), z[leads])

    def expected(study: int, effect: Floats) -> Floats:
        causal = np.flatnonzero(effect)
        return effect[causal] @ fillings[study].ld.rows(causal)

    residual = scores - [expected(s, effect) for s, effect in enumerate(effects)]
    mixed_residual, mixed_effects = (np.einsum("jsu,sj->uj", weights, x) for x in (residual, effects))
    own_parts = [f.predict(mixed_residual[u]) + expected(u, mixed_effects[u]) for u, f in enumerate(fillings)]
    return np.ascontiguousarray(np.einsum("jsu,uj->sj", weights, own_parts), np.float32)
