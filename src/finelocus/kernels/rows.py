"""Rows of LD, computed on demand from a matrix or from genotypes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.compiler import add_atomically, by_reference, count_bits, prefetch
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import i64

AHEAD = 4  # variants whose calls are fetched early, which makes a row in any order 2.4 times faster
COLUMN, CLAIMS, PLACE, TAKEN = range(4)  # rows of RowSource.ledger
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
    # Raw rows from genotypes, for a run of stored variants. They serve every stage, refit and thread, and are never
    # replaced. By variant, the ledger has its COLUMN in the store, the CLAIMS to keep its row, and 1 + its PLACE.
    kept: Singles
    ledger: Integers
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
def _raw_from_genotypes(source: RowSource, stored: int, index: Integers, out: Singles) -> None:
    dosages, calls, totals, ledger = source.dosages, source.calls, source.totals, source.ledger
    own, width = stored - ledger[COLUMN, 0], source.kept.shape[1]
    place = add_atomically(ledger[PLACE], own, 0) - 1
    if place < 0:
        if 2 * len(out) > width and add_atomically(ledger[CLAIMS], own, 1) == 0:
            place = add_atomically(ledger[TAKEN], 0, 1)
        place = place if place < len(source.kept) else -1
        others, raw = (index, out) if place < 0 else (ledger[COLUMN], source.kept[place])
        for i in range(len(raw)):
            if len(calls):
                coming = calls[others[min(i + AHEAD, len(raw) - 1)]]
                for word in range(0, len(coming), 8):
                    prefetch(coming, word)
                product = _packed_cross_product(calls[stored], calls[others[i]])
            else:
                product = _cross_product(dosages[stored], dosages[others[i]])
            raw[i] = product - totals[stored] * totals[others[i]]
        if place < 0:
            return
        add_atomically(ledger[PLACE], own, place + 1)
    raw, first = source.kept[place], ledger[COLUMN, 0]
    for i in range(len(out)):
        out[i] = raw[np.uint64(index[i] - first)]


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
        _raw_from_genotypes(source, stored, index, out)
        for i in range(len(out)):
            out[i] = out[i] * scale[i] * own
    for c in range(len(source.factors)):
        factor, loading = source.factors[c, start:stop], source.polarity[c] * source.factors[c, variant]
        for i in range(len(out)):
            out[i] += loading * factor[i]


@kernel
def fill_rows(source: RowSource, variants: Integers, rows: Singles) -> None:
    """Write each of ``variants``' whole row of LD into ``rows``."""
    for a in range(len(variants)):
        fill_row(by_reference(source), variants[a], i64(0), rows.shape[1], rows[a])


@kernel
def survey_matrix(
    matrix: Floats, rows: Integers, probe: Floats, by_row: Floats, by_column: Floats, excess: Integers
) -> None:
    """One pass over these rows, and the columns where ``probe`` is not 0.

    ``by_row`` and ``by_column`` get R·probe and Rᵀ·probe: they differ if R is not symmetric, and a missing value
    spoils them. ``excess`` counts each row's entries beyond ±1.01.
    """
    for i in rows:
        row, weight = matrix[i], probe[i]
        total, count = 0.0, 0
        for j in range(len(probe)):
            value = row[j]
            value = value if probe[j] != 0 else 0.0
            total += value * probe[j]
            by_column[j] += value * weight
            count += abs(value) > 1.01
        by_row[i], excess[i] = total, count
