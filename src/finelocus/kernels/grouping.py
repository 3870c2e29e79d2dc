"""Group variants into signals, and order each signal's variants for its credible set."""

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.jit import kernel, subkernel

LINKAGES = (0.99, 0.95, 0.9, 0.8, 0.65, 0.5, 0.35)
MAX_MASS = 1.6  # expected causal variants in one signal
MAX_OVERLAP = 0.35  # how often two parts of a signal may be causal together, relative to independent signals
MIN_OWN_SHARE = 0.015  # of the draws, in which a part stands alone
HARMLESS_OVERLAP = 0.06  # share of the draws; parts that meet less often than this are not a second signal


@subkernel
def _substitutes(a: float, b: float, both: float) -> bool:
    """Whether two groups, causal with these probabilities, are parts of one signal."""
    unavoidable = max(a + b - 1, 0.0)
    avoid_each_other = both - unavoidable <= MAX_OVERLAP * (a * b - unavoidable)
    return both <= HARMLESS_OVERLAP or (avoid_each_other and min(a, b) - both >= MIN_OWN_SHARE)


@kernel
def group_variants(ld: Singles, mass: Floats, present: NDArray[np.uint8], hits: Integers, leader: Integers) -> None:
    """Merge variants that stand in for one another, closest LD first. ``leader`` gets each group's first variant.

    Variants come most probable first. ``present`` (variant, draw) marks the posterior draws that hold each variant, and
    ``hits`` counts them. These two and ``mass`` are overwritten with the groups' totals.
    """
    draws = present.shape[1]
    for b in range(len(mass)):
        leader[b] = b
    for linkage in LINKAGES:
        for b in range(1, len(mass)):
            if leader[b] != b:
                continue
            best, closest, row, own = -1, linkage, ld[b], present[b]
            for a in range(b):
                if abs(row[a]) >= closest and leader[a] == a and mass[a] + mass[b] <= MAX_MASS:
                    together, other = np.int32(0), present[a]
                    for draw in range(draws if hits[a] and hits[b] else 0):
                        together = np.int32(together + (own[draw] & other[draw]))
                    if _substitutes(hits[a] / draws, hits[b] / draws, together / draws):
                        best, closest = a, abs(row[a])
            if best >= 0:
                leader[b], other = best, present[best]
                mass[best] += mass[b]
                hits[best] = 0
                for draw in range(draws):
                    other[draw] |= own[draw]
                    hits[best] += other[draw]
    for b in range(len(mass)):
        leader[b] = leader[leader[b]]


@kernel
def grow_set(
    ld: Singles,
    order: Integers,
    pip: Floats,
    draws: Integers,
    weight: Floats,
    purity: float,
    rank: Integers,
    out: Floats,
) -> int:
    """Take the variants of ``order`` in turn, skipping any whose |r| with one already taken is under ``purity``.

    Those taken move to the front of ``order``, and their number is returned. out[0] gets the probability that the first
    so many hold a causal variant: their PIPs, less the weight of the ``draws`` that hold more than one. out[1] gets
    their smallest |r|. ``rank`` is scratch, one longer than the LD so that -1 can pad the draws.
    """
    rank[:] = -1
    taken, weakest = 0, 1.0
    for variant in order:
        row, closest = ld[variant], weakest
        for earlier in range(taken):
            closest = min(closest, abs(row[order[earlier]]))
        if closest >= purity:
            order[taken], rank[variant], weakest = variant, taken, closest
            out[0, taken], out[1, taken] = pip[variant], weakest
            taken += 1
    for draw in range(len(draws)):
        first = -1
        for variant in draws[draw]:
            place = rank[variant]
            if place >= 0 and first >= 0:
                out[0, max(place, first)] -= weight[draw]
            if place >= 0:
                first = place if first < 0 else min(place, first)
    total = 0.0
    for place in range(taken):
        total += out[0, place]
        out[0, place] = min(max(total, out[0, place - 1] if place else 0.0), 1.0)
    return taken
