"""A low-rank summary of the statistics' covariance that is finest where the association is strong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Integers, Singles
from finelocus.kernels.compiler import by_reference
from finelocus.kernels.jit import kernel
from finelocus.kernels.rows import RowSource, add_factors, fill_row
from finelocus.kernels.scalars import f32, i64, position_of_largest

SURPRISE = f32(4)  # weight of a variant's unexplained z², beside its unexplained variance times z² + 1


class Sketch(NamedTuple):
    """The covariance of z as factorsᵀ·factors, plus ``variance`` that is left on the diagonal."""

    pivots: Integers
    rows: Singles  # the pivots' LD
    factors: Singles
    scores: Singles  # of the factors: standard normal where there is no effect
    residual: Singles  # z less its prediction from the pivots
    variance: Singles
    closest: NDArray[np.int32]  # the factor whose pivot is in closest LD
    closest_r: Singles


@kernel
def pivoted_cholesky(source: RowSource, shared: Singles, floor: Singles, sketch: Sketch, spare: Singles) -> int:
    """Fill the sketch, whose ``residual`` and ``variance`` come in as z and its variance. Return the number of factors.

    The covariance of two variants is r (1 + the lesser of their ``shared`` noise). Each step takes the variant of which
    most remains to be explained, among those whose variance is above their ``floor``. ``spare`` is scratch.
    """
    pivots, rows, factors, scores, residual, variance, closest, closest_r = sketch
    size, priority, surprise, minus = len(residual), spare[0], spare[1], spare[2]
    for i in range(size):  # a noisy variant makes a poor pivot
        priority[i] = (f32(1) + residual[i] * residual[i]) / variance[i] ** 3
        surprise[i] = SURPRISE / (f32(15) * variance[i] - f32(14))
    for a in range(len(pivots)):
        row, current = rows[a], factors[a]
        for i in range(size):
            room = variance[i] - floor[i]
            need = priority[i] * room + surprise[i] * residual[i] * residual[i]
            current[i] = need if room > 0 else f32(0)
        pivot = position_of_largest(current)
        if not current[pivot] > 0:
            return a
        pivots[a], own, scale = pivot, shared[pivot], f32(1) / np.sqrt(variance[pivot])
        fill_row(by_reference(source), pivot, i64(0), size, row)
        for i in range(size):
            closer = abs(row[i]) > abs(closest_r[i])
            closest[i], closest_r[i] = np.int32(a) if closer else closest[i], row[i] if closer else closest_r[i]
        for i in range(size):
            current[i] = row[i] * (f32(1) + min(shared[i], own))
        minus[a] = -1
        add_factors(factors, minus[:a], pivot, i64(0), current)
        current[pivot] = variance[pivot]
        for b in range(a):
            current[pivots[b]] = 0
        scores[a] = score = residual[pivot] * scale
        for i in range(size):
            current[i] *= scale
            variance[i] -= current[i] * current[i]
        for i in range(size):
            residual[i] -= current[i] * score
    return len(pivots)
