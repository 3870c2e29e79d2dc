"""Rows of LD, computed on demand from a matrix or from genotypes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import count_bits, i64

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]

PEOPLE_PER_SUM = 32768  # so many products of two bytes fit a 32-bit sum


class RowSource(NamedTuple):
    """r[i, j] = scale[i] scale[j] raw[i, j] + Σ_c polarity[c] factors[c, i] factors[c, j].

    raw is read at ``stored`` from whichever of the four stores is not empty. Selecting, reordering, recoding,
    projecting out covariates and conditioning all change only the small arrays, never the store.
    """

    doubles: Floats  # a square matrix
    singles: Singles  # a square matrix
    dosages: NDArray[np.uint8]  # variants by people; raw is the centred cross-product
    calls: NDArray[np.uint64]  # the same for whole counts: bits for one copy or more, then bits for two copies
    totals: Floats  # per stored variant, its sum of dosages over the root of the number of people
    stored: Integers
    scale: Floats
    factors: Singles
    polarity: Singles


@subkernel
def _cross_product(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> float:
    total = 0.0
    for start in range(0, len(a), PEOPLE_PER_SUM):
        left, right = a[start : start + PEOPLE_PER_SUM], b[start : start + PEOPLE_PER_SUM]
        part = np.int32(0)
        for person in range(len(left)):
            part = np.int32(part + np.int32(left[person]) * np.int32(right[person]))
        total += part
    return total


@subkernel
def _packed_cross_product(a: NDArray[np.uint64], b: NDArray[np.uint64]) -> float:
    words, total = len(a) // 2, np.uint64(0)
    a_twice, b_twice = a[words:], b[words:]
    for w in range(words):
        # Two copies imply one, so a product is 1, 2 or 4 as neither, one or both have two.
        both = a[w] & b[w]
        total += (
            count_bits(both)
            + count_bits(both & (a_twice[w] | b_twice[w]))
            + np.uint64(2) * count_bits(a_twice[w] & b_twice[w])
        )
    return float(total)


@subkernel
def fill_row(source: RowSource, variant: int, start: int, stop: int, row: Singles) -> None:
    """Write the LD between ``variant`` and the variants from ``start`` to ``stop`` into that part of ``row``."""
    index, scale, out = source.stored[start:stop], source.scale[start:stop], row[start:stop]
    stored, own = source.stored[variant], source.scale[variant]
    if len(source.doubles):
        doubles = source.doubles[stored]
        for i in range(len(out)):
            out[i] = doubles[np.uint64(index[i])] * scale[i] * own
    elif len(source.singles):
        singles = source.singles[stored]
        for i in range(len(out)):
            out[i] = singles[np.uint64(index[i])] * scale[i] * own
    else:
        dosages, calls, totals = source.dosages, source.calls, source.totals
        for i in range(len(out)):
            other = index[i]
            if len(calls):
                product = _packed_cross_product(calls[stored], calls[other])
            else:
                product = _cross_product(dosages[stored], dosages[other])
            out[i] = (product - totals[stored] * totals[other]) * scale[i] * own
    for c in range(len(source.factors)):
        factor, loading = source.factors[c, start:stop], source.polarity[c] * source.factors[c, variant]
        for i in range(len(out)):
            out[i] += loading * factor[i]


@kernel
def fill_rows(source: RowSource, variants: Integers, rows: Singles) -> None:
    """Write each of ``variants``' whole row of LD into ``rows``."""
    for a in range(len(variants)):
        fill_row(source, variants[a], i64(0), rows.shape[1], rows[a])


@kernel
def survey_matrix(matrix: Floats, probe: Floats, by_row: Floats, by_column: Floats, excess: Integers) -> None:
    """One pass over the rows and columns where ``probe`` is not 0.

    ``by_row`` and ``by_column`` get R·probe and Rᵀ·probe: they differ if R is not symmetric, and a missing value
    spoils them. ``excess`` counts each row's entries beyond ±1.01.
    """
    for i in range(len(probe)):
        if probe[i] == 0:
            continue
        row, weight = matrix[i], probe[i]
        total, count = 0.0, 0
        for j in range(len(probe)):
            value = row[j]
            value = value if probe[j] != 0 else 0.0
            total += value * probe[j]
            by_column[j] += value * weight
            count += abs(value) > 1.01
        by_row[i], excess[i] = total, count
