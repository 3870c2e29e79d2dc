"""LD among haplotypes: given, weighted to a study's allele frequencies, or inferred from genotypes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.errors import InputError
from finelocus.ld.genotypes import GenotypeLD
from finelocus.ld.source import LDRows

CALIBRATION_RIDGE = 0.3  # stands for the study's haplotypes that the panel lacks
CALIBRATION_STEPS = 12
PHASING_STEPS = 16
LEAST_WEIGHT = 0.02  # of a haplotype, where 1 is even


class HaplotypeLD(GenotypeLD):
    """LD from a phased panel, which is less noisy than that from the same people's genotypes.

    ``haplotypes_by_variants`` holds 0 or 1, and rows 2i and 2i + 1 are person i. A missing call is NaN (or negative, in
    an integer array) and takes the variant's mean.
    """

    def __init__(self, haplotypes_by_variants: ArrayLike, *, name: str = "haplotypes") -> None:
        super().__init__(haplotypes_by_variants, name=name)

    def _store(self, blocks: Iterable[NDArray[Any]], n_variants: int, covariates: ArrayLike | None, name: str) -> None:
        super()._store(_checked(blocks, name), n_variants, covariates, name)
        self.n_people = (self.n_people or 0) // 2
        self.frequency *= 2
        self.variance *= 2


def _checked(blocks: Iterable[NDArray[Any]], name: str) -> Iterable[NDArray[Any]]:
    for block in blocks:
        if len(block) % 2 or (block > 1).any():
            raise InputError(
                f"{name}: expected two rows of 0 and 1 for each person. For allele counts or dosages, use GenotypeLD."
            )
        yield block


def alleles(ld: LDRows, variants: Integers, n_haplotypes: int) -> Singles:
    """Variants by haplotypes: 1 for the allele that ``ld`` counts. No call may be missing."""
    source = ld.source
    bits = source.calls[source.stored[variants], : source.calls.shape[1] // 2].view(np.uint8)
    bits[source.scale[variants] < 0] ^= 255
    return np.unpackbits(bits, axis=1, count=n_haplotypes).astype(np.float32)


def phased_row(ld: LDRows, variant: int, n_people: int) -> Floats:
    """A variant's r among haplotypes, from whole genotypes: only double heterozygotes leave their phase to EM."""
    source, copies = ld.source, 2 * n_people
    once, twice = np.hsplit(source.calls, 2)
    own = source.stored[variant]
    one, two = once[own] & ~twice[own], twice[own]
    with_one, with_two, others, own_others = (
        np.bitwise_count(plane & mask).sum(axis=1, dtype=np.uint32)[source.stored].astype(np.float64)
        for plane, mask in ((once, one), (twice, one), (once, two), (twice, two))
    )
    certain, doubtful = (with_two + others + own_others) / copies, (with_one - with_two) / copies
    b = source.totals[source.stored] / (2 * n_people**0.5)
    a, both = b[variant], certain + doubtful / 2
    for _ in range(PHASING_STEPS):
        together, apart = both * (1 - a - b + both), (a - both) * (b - both)
        both = certain + doubtful * together / np.maximum(together + apart, 1e-30)
    return (both - a * b) / np.sqrt(a * (1 - a) * b * (1 - b)) * np.sign(source.scale * source.scale[variant])


def calibrated_weights(haplotypes: Singles, frequency: Floats, importance: Floats) -> Singles:
    """Weights under which the haplotypes have nearly these frequencies: ridge regression, by conjugate gradients."""
    count, own = haplotypes.shape[1], haplotypes.mean(axis=1)
    scale = np.sqrt(importance / (frequency * (1 - frequency))).astype(np.float32)
    x = (haplotypes - own[:, None]) * scale[:, None]
    residual = ((frequency - own) * scale).astype(np.float32) @ x
    excess, direction, size = np.zeros(count, np.float32), residual, residual @ residual
    for _ in range(CALIBRATION_STEPS):
        if size < 1e-10:
            break
        image = (x @ direction) @ x / count + CALIBRATION_RIDGE * direction
        step = size / (direction @ image)
        excess, residual = excess + step * direction, residual - step * image
        previous, size = size, residual @ residual
        direction = residual + size / previous * direction
    weights = np.maximum(1 + excess, np.float32(LEAST_WEIGHT))
    return weights / weights.sum()
