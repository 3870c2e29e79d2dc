"""LD from genotypes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.kernels.rows import COLUMN
from finelocus.ld.labels import labels_of
from finelocus.ld.source import LD, NO_STORE, LDRows, Selection, read_only

DOSAGE_LEVELS = 254  # even, so that a heterozygote is stored exactly
BLOCK_CELLS = 1 << 21  # genotypes converted at a time
KEPT_ROWS, KEPT_CELLS = 1024, 1 << 25  # limits on the LD that a locus keeps, once computed
PEOPLE_PER_LINE, WORDS_PER_LINE = 512, 8  # bits are padded to whole cache lines


class GenotypeLD(LD):
    """LD from genotypes, at two bits per person and variant, or at one byte if there are dosages or missing calls.

    ``people_by_variants`` holds allele counts or dosages. A missing call is NaN (or negative, in an integer array) and
    takes the variant's mean. Whole counts are stored exactly, and other values to 1/254 of the variant's range.
    ``covariates`` (people by covariates) are projected out of the LD, as is the mean.
    """

    def __init__(
        self, people_by_variants: ArrayLike, covariates: ArrayLike | None = None, *, name: str = "genotypes"
    ) -> None:
        values = as_genotypes(people_by_variants, name)
        self.labels = labels_of(people_by_variants, "columns")
        self._store(genotype_blocks(values), values.shape[1], covariates, name)

    @classmethod
    def from_blocks(
        cls,
        blocks: Iterable[NDArray[Any]],
        n_variants: int,
        covariates: ArrayLike | None = None,
        *,
        name: str = "genotypes",
    ) -> GenotypeLD:
        """Build from successive people-by-variants blocks, of at most ``n_variants`` in all, held one at a time."""
        self = cls.__new__(cls)
        self._store(blocks, n_variants, covariates, name)
        return self

    def _store(self, blocks: Iterable[NDArray[Any]], n_variants: int, covariates: ArrayLike | None, name: str) -> None:
        self.name, self.n_variants = name, n_variants
        self.frequency = np.empty(n_variants)  #: half the mean dosage of each variant
        self.variance = np.empty(n_variants)  #: of each variant's dosage, before covariates
        self._totals, self._squares = np.empty((2, n_variants))
        self._calls, self._dosages = NO_STORE.calls, NO_STORE.dosages
        done = 0
        for block in blocks:
            if done == 0:
                self.n_people = people = len(block)
                if people < 3:
                    raise InputError(f"{name}: LD cannot be estimated from {people} people. Use a larger panel.")
                basis = covariate_basis(covariates, people)
                self._calls = np.zeros((n_variants, 2 * -(-people // PEOPLE_PER_LINE) * WORDS_PER_LINE), np.uint64)
                self._loadings = np.empty((basis.shape[1], n_variants))
            part = slice(done, done := done + block.shape[1])
            stored, step, self.frequency[part] = _quantised(block.T)
            total, squares = self._keep(stored, part)
            self._totals[part] = total / np.sqrt(people)
            self._squares[part] = squares - self._totals[part] ** 2
            self.variance[part] = self._squares[part] * step**2 / people
            if basis.shape[1]:
                self._loadings[:, part] = (stored @ basis).T
        if done == 0:
            raise InputError(f"{name}: there are no variants. Check the region.")
        self.n_variants, self._loadings = done, self._loadings[:, :done]
        for array in ("frequency", "variance", "_totals", "_squares", "_calls", "_dosages"):
            setattr(self, array, getattr(self, array)[:done])

    def _keep(self, levels: NDArray[np.uint8], part: slice) -> tuple[Floats, Floats]:
        """Store some variants, as bits for as long as all are whole counts. Return their sums and sums of squares."""
        if len(self._calls) and levels.max() <= 2:
            planes = self._calls[part].reshape(len(levels), 2, -1)
            for copies in range(2):
                packed = np.packbits(levels > copies, axis=1)
                planes[:, copies].view(np.uint8)[:, : packed.shape[1]] = packed
            once, twice = np.bitwise_count(planes).sum(axis=2, dtype=np.float64).T
            return once + twice, once + 3 * twice
        if len(self._calls):
            self._dosages = np.empty((self.n_variants, levels.shape[1]), np.uint8)
            for variant, planes in enumerate(self._calls[: part.start].view(np.uint8)):
                self._dosages[variant] = np.unpackbits(planes.reshape(2, -1), axis=1, count=levels.shape[1]).sum(axis=0)
            self._calls = NO_STORE.calls
        self._dosages[part] = levels
        return levels.sum(axis=1, dtype=np.float64), np.square(levels, dtype=np.uint16).sum(axis=1, dtype=np.float64)

    def select(self, index: Integers) -> Selection:
        squares, loadings = self._squares[index], self._loadings[:, index]
        residual = squares - (loadings**2).sum(axis=0)
        constant = squares < 0.25
        absorbed = ~constant & (residual < 1e-4 * squares)
        scale = 1 / np.sqrt(np.where(constant | absorbed, 1.0, residual))
        run = np.arange(index.min(), index.max() + 1)
        ledger = np.zeros((4, len(run)), np.int64)
        ledger[COLUMN] = run
        source = NO_STORE._replace(
            dosages=read_only(self._dosages),
            calls=read_only(self._calls),
            totals=self._totals,
            kept=np.empty((min(KEPT_ROWS, len(run), KEPT_CELLS // len(run)), len(run)), np.float32),
            ledger=ledger,
            stored=index,
            scale=scale,
            factors=np.empty((0, len(index)), np.float32),
        )
        unusable = {"monomorphic in panel": constant, "no variance beyond the covariates": absorbed}
        return Selection(LDRows(source).plus(loadings * scale, -1.0), unusable, variance=self.variance[index])


def as_genotypes(people_by_variants: ArrayLike, name: str) -> NDArray[Any]:
    """The input as a numeric array of people by variants."""
    values = np.asarray(people_by_variants)
    if values.ndim != 2 or values.dtype.kind not in "fiub":
        raise InputError(
            f"{name}: expected numbers for people by variants, but got shape {values.shape} and type {values.dtype}."
        )
    return values


def genotype_blocks(people_by_variants: NDArray[Any]) -> Iterable[NDArray[Any]]:
    """Successive groups of variants, each small enough to convert in cache."""
    width = max(1, BLOCK_CELLS // max(len(people_by_variants), 1))
    return (people_by_variants[:, start : start + width] for start in range(0, people_by_variants.shape[1], width))


def mean_imputed(variants_by_people: NDArray[Any], dtype: type[np.floating] = np.float64) -> NDArray[Any]:
    """A floating-point copy in which missing calls take their variant's mean."""
    values = variants_by_people.astype(dtype)
    missing = ~np.isfinite(values) if variants_by_people.dtype.kind == "f" else values < 0
    if missing.any():
        values[missing] = 0
        means = values.sum(axis=1, dtype=np.float64) / np.maximum((~missing).sum(axis=1), 1)
        np.copyto(values, means[:, None], where=missing)
    return values


def _quantised(variants_by_people: NDArray[Any]) -> tuple[NDArray[np.uint8], Floats | float, Floats]:
    """Dosages as bytes, the dosage that one level stands for, and half the mean dosage."""
    if variants_by_people.min() >= 0 and variants_by_people.max() <= 2:
        counts = variants_by_people.astype(np.uint8, order="C")
        if variants_by_people.dtype.kind != "f" or np.array_equal(counts, variants_by_people):
            return counts, 1.0, counts.sum(axis=1, dtype=np.uint32) / (2 * counts.shape[1])
    values = mean_imputed(variants_by_people, np.float32)
    frequency, low = values.mean(axis=1, dtype=np.float64) / 2, values.min(axis=1, keepdims=True)
    step = (values.max(axis=1, keepdims=True) - low) / DOSAGE_LEVELS
    values -= low
    values /= np.where(step > 0, step, 1)
    return np.rint(values, out=values).astype(np.uint8), step[:, 0].astype(np.float64), frequency


def covariate_basis(covariates: ArrayLike | None, n_people: int) -> Floats:
    """Orthonormal columns that span the centred covariates. Redundant covariates add none."""
    if covariates is None:
        return np.empty((n_people, 0))
    try:
        values = np.array(covariates, np.float64)
    except (TypeError, ValueError):
        raise InputError("covariates: not all are numbers. Code categories as columns of 0 and 1.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != n_people or not np.isfinite(values).all():
        raise InputError(f"covariates: expected {n_people} rows, one per person, with no missing value.")
    values = values[:, np.ptp(values, axis=0) > 0]
    values -= values.mean(axis=0)
    basis, strength, _ = np.linalg.svd(values / np.linalg.norm(values, axis=0), full_matrices=False)
    return basis[:, strength > 1e-7]
