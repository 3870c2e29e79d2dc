"""A bounded cache of LD rows, for any number of studies."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Integers, Singles
from finelocus.kernels.compiler import array_at, by_reference
from finelocus.kernels.jit import subkernel
from finelocus.kernels.rows import RowSource, fill_row

CACHE_BYTES = 1 << 26
PER_LINE = 16  # numbers in one of the processor's cache lines
OWNER, EXTENT, LAST_USE, CLOCK = range(4)


class RowCache(NamedTuple):
    """The first ``EXTENT`` entries of the rows most recently used."""

    # By study and field of RowSource: address, rows, columns. A tuple of sources would be compiled anew for each number
    # of studies. Whoever holds the cache must keep the sources alive.
    sources: Integers
    rows: Singles  # study, place, variant
    spare: Singles  # one more row
    place: Integers  # of each variant's row, or -1
    ledger: Integers  # OWNER, EXTENT and LAST_USE by place; then the clock and the number of places taken


def aligned_rows(*shape: int) -> Singles:
    """Scratch space whose rows start on the processor's cache lines, and so may be longer than asked. It saves 6%."""
    *leading, length = shape
    padded = *leading, -(-length // PER_LINE) * PER_LINE
    spare = np.empty(math.prod(padded) + PER_LINE, np.float32)
    start = -spare.__array_interface__["data"][0] // spare.itemsize % PER_LINE
    return spare[start : start - PER_LINE].reshape(padded)


def empty_cache(sources: Sequence[RowSource], at_least: int) -> RowCache:
    """A cache with room for ``at_least`` rows, and more if they fit in CACHE_BYTES."""
    size = len(sources[0].stored)
    places = min(size, max(at_least, CACHE_BYTES // (4 * size * len(sources))))
    addresses = [[(a.__array_interface__["data"][0], a.shape[0], a.shape[-1]) for a in source] for source in sources]
    rows = aligned_rows(len(sources), places, size)
    ledger = np.zeros((4, max(places, 2)), np.int64)
    return RowCache(np.array(addresses), rows, aligned_rows(size), np.full(size, -1), ledger)


@subkernel
def _fill(a: Integers, variant: int, start: int, stop: int, row: Singles) -> None:
    source = RowSource(
        array_at((a[0, 0], a[0, 1], a[0, 2]), np.float64),
        array_at((a[1, 0], a[1, 1], a[1, 2]), np.float32),
        array_at((a[2, 0], a[2, 1], a[2, 2]), np.uint8),
        array_at((a[3, 0], a[3, 1], a[3, 2]), np.uint64),
        array_at((a[4, 0], a[4, 1]), np.float64),
        array_at((a[5, 0], a[5, 1], a[5, 2]), np.float32),
        array_at((a[6, 0], a[6, 1], a[6, 2]), np.int64),
        array_at((a[7, 0], a[7, 1]), np.int64),
        array_at((a[8, 0], a[8, 1]), np.float64),
        array_at((a[9, 0], a[9, 1], a[9, 2]), np.float32),
        array_at((a[10, 0], a[10, 1]), np.float32),
    )
    fill_row(by_reference(source), variant, start, stop, row)


@subkernel
def load_row(cache: RowCache, variant: int, extent: int) -> int:
    """The place of a variant's row, filled for at least the first ``extent`` variants."""
    ledger, place = cache.ledger, cache.place[variant]
    if place < 0:
        place = ledger[CLOCK, 1]
        if place < cache.rows.shape[1]:
            ledger[CLOCK, 1] += 1
        else:
            place = 0
            for other in range(cache.rows.shape[1]):
                place = other if ledger[LAST_USE, other] < ledger[LAST_USE, place] else place
            cache.place[ledger[OWNER, place]] = -1
        cache.place[variant], ledger[OWNER, place], ledger[EXTENT, place] = place, variant, 0
    if ledger[EXTENT, place] < extent:
        for study in range(len(cache.sources)):
            _fill(cache.sources[study], variant, ledger[EXTENT, place], extent, cache.rows[study, place])
        ledger[EXTENT, place] = extent
    ledger[CLOCK, 0] += 1
    ledger[LAST_USE, place] = ledger[CLOCK, 0]
    return place


@subkernel
def between(cache: RowCache, study: int, a: int, b: int) -> float:
    """The LD of two variants: from the row of either if it reaches the other, and otherwise worked out alone."""
    first, second, extent = cache.place[a], cache.place[b], cache.ledger[EXTENT]
    if first >= 0 and extent[first] > b:
        return cache.rows[study, first, b]
    if second >= 0 and extent[second] > a:
        return cache.rows[study, second, a]
    _fill(cache.sources[study], a, b, b + 1, cache.spare)
    return cache.spare[b]
