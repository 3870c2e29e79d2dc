"""LD from phased haplotypes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike, NDArray

from finelocus.errors import InputError
from finelocus.ld.genotypes import GenotypeLD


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
