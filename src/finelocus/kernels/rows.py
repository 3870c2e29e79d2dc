"""Rows of LD, computed on demand from a matrix or from genotypes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.compiler import add_atomically, by_reference, packed_product, prefetch
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import i64

AHEAD = 4  # variants whose calls are fetched early, which makes a row in any order 2.4 times faster
COLUMN, CLAIMS, PLACE, TAKEN = range(4)  # rows of RowSource.ledger
TILE = 16  # rows that are mirrored together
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
def _raw_from_genotypes(source: RowSource, stored: int, index: Integers, out: Singles) -> None:
    dosages, calls, totals, ledger = source.dosages, source.calls, source.totals, source.ledger
    own, width = stored - ledger[COLUMN, 0], source.kept.shape[1]
    place = add_atomically(ledger[PLACE], own, 0) - 1
    if place < 0:
        if 2 * len(out) > width and add_atomically(ledger[CLAIMS], own, 1) == 0:
            place = add_atomically(ledger[TAKEN], 0, 1)
        place = place if place < len(source.kept) else -1
        others, raw = (index, out) if place < 0 else (ledger[COLUMN], source.kept[place])
        if len(calls):
            bits, last = calls[stored], len(raw) - 1
            for i in range(len(raw)):
                other, coming = np.uint64(others[i]), calls[np.uint64(others[min(i + AHEAD, last)])]
                for word in range(0, len(coming) if place < 0 else 0, 8):  # a whole row is read in order
                    prefetch(coming, word)
                raw[i] = packed_product(bits, calls[other]) - totals[stored] * totals[other]
        else:
            for i in range(len(raw)):
                raw[i] = _cross_product(dosages[stored], dosages[others[i]]) - totals[stored] * totals[others[i]]
        if place < 0:
            return
        add_atomically(ledger[PLACE], own, place + 1)
    raw, first = source.kept[place], ledger[COLUMN, 0]
    for i in range(len(out)):
        out[i] = raw[np.uint64(index[i] - first)]


@subkernel
def add_factors(factors: Singles, polarity: Singles, variant: int, start: int, out: Singles) -> None:
    """Add the first len(polarity) factors' part of a row, from ``start`` on. Four at a time is twice as fast."""
    stop, whole = start + len(out), len(polarity) // 4 * 4
    if len(out) == 1:
        total = out[0]
        for c in range(len(polarity)):
            total += polarity[c] * factors[c, variant] * factors[c, start]
        out[0] = total
        return
    for c in range(0, whole, 4):
        f0, f1 = factors[c, start:stop], factors[c + 1, start:stop]
        f2, f3 = factors[c + 2, start:stop], factors[c + 3, start:stop]
        w0, w1 = polarity[c] * factors[c, variant], polarity[c + 1] * factors[c + 1, variant]
        w2, w3 = polarity[c + 2] * factors[c + 2, variant], polarity[c + 3] * factors[c + 3, variant]
        for i in range(len(out)):
            out[i] += w0 * f0[i] + w1 * f1[i] + w2 * f2[i] + w3 * f3[i]
    for c in range(whole, len(polarity)):
        factor, weight = factors[c, start:stop], polarity[c] * factors[c, variant]
        for i in range(len(out)):
            out[i] += weight * factor[i]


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
    add_factors(source.factors, source.polarity, variant, start, out)


@kernel
def fill_rows(source: RowSource, variants: Integers, rows: Singles) -> None:
    """Write each of ``variants``' whole row of LD into ``rows``."""
    for a in range(len(variants)):
        fill_row(by_reference(source), variants[a], i64(0), rows.shape[1], rows[a])


@kernel
def fill_square(source: RowSource, square: Singles) -> None:
    """Write the LD among all the source's variants, working out each pair once."""
    for a in range(len(square)):
        fill_row(by_reference(source), a, i64(0), a + 1, square[a])
    for start in range(0, len(square), TILE):
        for a in range(start, len(square)):
            for b in range(start, min(start + TILE, a)):
                square[b, a] = square[a, b]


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
