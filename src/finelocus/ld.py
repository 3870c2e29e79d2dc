"""Sources of LD. Each serves rows, so that no step needs the whole matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.errors import InputError
from finelocus.kernels.rows import Floats, Integers, RowSource, Singles, fill_rows, survey_matrix

MAX_MATRIX_VARIANTS = 150_000  # 90 GB in single precision; wider loci take their LD from genotypes
DOSAGE_LEVELS = 254  # even, so that a heterozygote is stored exactly
BLOCK_CELLS = 1 << 21  # genotypes converted at a time


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Kernels compile once per array type, and a memory-mapped store is read-only, so all stores are."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


_NO_STORE = RowSource(
    doubles=_read_only(np.empty((0, 0))),
    singles=_read_only(np.empty((0, 0), np.float32)),
    dosages=_read_only(np.empty((0, 0), np.uint8)),
    totals=np.empty(0),
    stored=np.empty(0, np.int64),
    scale=np.empty(0),
    factors=np.empty((0, 0), np.float32),
    polarity=np.empty(0, np.float32),
)


@dataclass(frozen=True, eq=False)
class LDRows:
    """Correlations among a list of variants, read on demand."""

    source: RowSource

    def __len__(self) -> int:
        return len(self.source.stored)

    def take(self, variants: NDArray[np.integer], multiplier: Floats | float = 1.0) -> LDRows:
        """These variants in this order, each multiplied by a number: -1 counts the other allele."""
        s = self.source
        factors = np.ascontiguousarray(s.factors[:, variants] * multiplier, np.float32)
        return LDRows(s._replace(stored=s.stored[variants], scale=s.scale[variants] * multiplier, factors=factors))

    def plus(self, factors: NDArray[np.floating], polarity: float) -> LDRows:
        """The LD with ``polarity`` times factorsᵀ·factors added."""
        s = self.source
        polarities = np.concatenate([s.polarity, np.full(len(factors), polarity)], dtype=np.float32)
        return LDRows(s._replace(factors=np.concatenate([s.factors, factors], dtype=np.float32), polarity=polarities))

    def rows(self, variants: ArrayLike) -> Singles:
        """The LD of each of ``variants`` with every variant."""
        wanted = np.array(variants, np.int64, ndmin=1)
        rows = np.empty((len(wanted), len(self)), np.float32)
        fill_rows(self.source, wanted, rows)
        return rows

    def among(self, variants: NDArray[np.integer]) -> Singles:
        """The square matrix of LD among ``variants``."""
        return self.take(variants).rows(np.arange(len(variants)))


@dataclass(frozen=True, eq=False)
class Selection:
    """What an LD source can serve of the variants asked for."""

    rows: LDRows  # one per variant asked for; those that are unusable must not be read
    unusable: dict[str, NDArray[np.bool_]]  # reason, and the variants to which it applies
    repairs: list[str] = field(default_factory=list)
    variance: Floats | None = None  # of each variant's dosage, where the source knows it


class LD(ABC):
    """A source of LD. ``name`` stands for it in messages."""

    name: str
    n_variants: int
    n_people: int | None = None

    @abstractmethod
    def select(self, index: Integers) -> Selection:
        """Check these distinct variants, and serve their rows."""


class MatrixLD(LD):
    """LD from a square matrix of signed correlations, in memory or memory-mapped.

    A covariance matrix is rescaled, a lone triangle is mirrored, and the fewest variants that account for the missing
    values are dropped. Each repair is reported. A matrix of single or double precision is not copied.
    """

    def __init__(self, matrix: ArrayLike, *, name: str = "ld") -> None:
        self.name = name
        try:
            values = np.asarray(matrix)
            if values.ndim == 2:
                check_matrix_size(len(values), name)
            if values.dtype not in (np.float32, np.float64):
                values = values.astype(np.float32 if values.dtype == np.float16 else np.float64)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: not a numeric matrix ({error}). Give a square matrix of correlations.") from None
        if values.ndim != 2 or values.shape[0] != values.shape[1]:
            raise InputError(
                f"{name}: the LD matrix has shape {values.shape}, so it is not square. Give one row and one column "
                "per variant, or wrap genotypes in GenotypeLD."
            )
        self.matrix = _read_only(values.T if values.flags.f_contiguous else np.ascontiguousarray(values))
        self.n_variants = len(values)

    def select(self, index: Integers) -> Selection:
        matrix, repairs = self.matrix, []
        diagonal = matrix[index, index].astype(np.float64)
        constant = ~(diagonal > 0) | np.isinf(diagonal)
        if constant.all():
            raise InputError(f"{self.name}: no positive value on the diagonal. Give correlations, with 1 there.")
        scale = 1 / np.sqrt(np.where(constant, 1.0, diagonal))
        covariance = np.abs(scale - 1).max() > 0.005
        if covariance and np.all(diagonal[~constant] == 0.5) and _is_triangle(matrix, index[~constant]):
            scale[:], covariance = 1.0, False  # the layout R = M + Mᵀ
            matrix, index = _mirrored(matrix, index), np.arange(len(index))
            repairs.append(f"{self.name} holds one triangle with 0.5 on the diagonal; it was added to its transpose.")
        incomplete = np.zeros(len(index), bool)
        gap, excess = _survey(matrix, index, np.where(constant, 0, scale))
        if not gap <= 1 and _is_triangle(matrix, index[~constant]):
            matrix, index = _mirrored(matrix, index), np.arange(len(index))
            np.fill_diagonal(matrix, diagonal)
            repairs.append(f"{self.name} holds one triangle of the LD matrix; it was mirrored.")
            gap, excess = _survey(matrix, index, np.where(constant, 0, scale))
        if not np.isfinite(gap):
            incomplete[~constant] = _cover_missing(matrix, index[~constant])
            gap, excess = _survey(matrix, index, np.where(constant | incomplete, 0, scale))
        if gap > 1:
            raise InputError(
                f"{self.name}: the LD matrix is not symmetric. Check that its rows and columns are in the same order, "
                "and that no column of labels was read as numbers."
            )
        if covariance:
            repairs.append(f"{self.name} is a covariance matrix, not correlations; it was rescaled.")
            usable = ~(constant | incomplete)
            excess = any(np.abs(matrix[i, index[usable]] * scale[usable]).max() * s > 1.01
                         for i, s in zip(index[usable], scale[usable], strict=True))  # fmt: skip
        if excess:
            raise InputError(f"{self.name}: the LD matrix has correlations beyond ±1. Give signed Pearson r.")
        store = {"doubles" if matrix.dtype == np.float64 else "singles": _read_only(matrix)}
        source = _NO_STORE._replace(stored=index, scale=scale, factors=np.empty((0, len(index)), np.float32), **store)
        return Selection(LDRows(source), {"no variance in the LD source": constant, "LD missing": incomplete}, repairs)


def check_matrix_size(n_variants: int, name: str) -> None:
    """Refuse a dense matrix that is too large, before anything is allocated for it."""
    if n_variants > MAX_MATRIX_VARIANTS:
        raise InputError(
            f"{name}: an LD matrix of {n_variants:,} variants is over the limit of {MAX_MATRIX_VARIANTS:,}. "
            "Narrow the region, or give genotypes."
        )


def _survey(matrix: Floats, index: Integers, scale: Floats) -> tuple[float, bool]:
    """Asymmetry in units of what rounding can explain (NaN if values are missing), and whether any |r| exceeds 1."""
    probe, by_row, by_column = np.zeros((3, len(matrix)))
    probe[index] = scale * (1.5 + np.sin(np.arange(len(index)) ** 2.0) / 2)
    excess = np.zeros(len(matrix), np.int64)
    survey_matrix(_read_only(matrix), probe, by_row, by_column, excess)
    with np.errstate(invalid="ignore"):
        gap = np.abs((by_row - by_column)[index] * scale).max()
    return float(gap / (0.02 + 1e-4 * np.sqrt(len(index)))), bool(excess.any())


def _is_triangle(matrix: Floats, index: Integers) -> bool:
    order = np.sort(index)
    above = any(np.nan_to_num(matrix[i, order[a + 1 :]]).any() for a, i in enumerate(order))
    below = any(np.nan_to_num(matrix[i, order[:a]]).any() for a, i in enumerate(order))
    return above != below


def _mirrored(matrix: Floats, index: Integers) -> Floats:
    part, stored_above = matrix[np.ix_(index, index)], index[:, None] < index
    blank = stored_above if not np.nan_to_num(part[stored_above]).any() else stored_above.T
    part[blank] = 0
    return part + part.T


def _cover_missing(matrix: Floats, index: Integers) -> NDArray[np.bool_]:
    """Greedily choose few variants whose removal leaves no missing value."""
    counts = np.zeros(len(index), np.int64)
    for a, i in enumerate(index):
        missing = ~np.isfinite(matrix[i, index])
        counts += missing
        counts[a] += missing.sum()
    chosen = np.zeros(len(index), bool)
    while counts.max() > 0:
        worst = counts.argmax()
        chosen[worst] = True
        counts -= ~np.isfinite(matrix[index[worst], index])
        counts -= ~np.isfinite(matrix[index, index[worst]])
        counts[chosen] = 0
    return chosen


class GenotypeLD(LD):
    """LD from genotypes, at one byte per person and variant.

    ``people_by_variants`` holds allele counts or dosages. A missing call is NaN (or negative, in an integer array) and
    takes the variant's mean. Whole counts are stored exactly, and other values to 1/254 of the variant's range.
    ``covariates`` (people by covariates) are projected out of the LD, as is the mean.
    """

    def __init__(
        self, people_by_variants: ArrayLike, covariates: ArrayLike | None = None, *, name: str = "genotypes"
    ) -> None:
        values = as_genotypes(people_by_variants, name)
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
        """Build from successive people-by-variants blocks, so that a reader need not hold all of them."""
        self = cls.__new__(cls)
        self._store(blocks, n_variants, covariates, name)
        return self

    def _store(self, blocks: Iterable[NDArray[Any]], n_variants: int, covariates: ArrayLike | None, name: str) -> None:
        self.name, self.n_variants = name, n_variants
        self.frequency = np.empty(n_variants)  #: half the mean dosage of each variant
        self.variance = np.empty(n_variants)  #: of each variant's dosage, before covariates
        self._totals, self._squares = np.empty((2, n_variants))
        done = 0
        for block in blocks:
            if done == 0:
                self.n_people = people = len(block)
                if people < 3:
                    raise InputError(f"{name}: LD cannot be estimated from {people} people. Use a larger panel.")
                basis = covariate_basis(covariates, people)
                self._dosages = np.empty((n_variants, people), np.uint8)
                self._loadings = np.empty((basis.shape[1], n_variants))
            part = slice(done, done := done + block.shape[1])
            stored, step, self.frequency[part] = _quantised(block.T)
            self._dosages[part] = stored
            self._totals[part] = stored.sum(axis=1, dtype=np.uint32) / np.sqrt(people)
            squares = np.square(stored, dtype=np.uint16).sum(axis=1, dtype=np.uint64)
            self._squares[part] = squares - self._totals[part] ** 2
            self.variance[part] = self._squares[part] * step**2 / people
            if basis.shape[1]:
                self._loadings[:, part] = (stored @ basis).T
        if done == 0:
            raise InputError(f"{name}: there are no variants. Check the region.")

    def select(self, index: Integers) -> Selection:
        squares, loadings = self._squares[index], self._loadings[:, index]
        residual = squares - (loadings**2).sum(axis=0)
        constant = squares < 0.25
        absorbed = ~constant & (residual < 1e-4 * squares)
        scale = 1 / np.sqrt(np.where(constant | absorbed, 1.0, residual))
        source = _NO_STORE._replace(
            dosages=_read_only(self._dosages),
            totals=self._totals,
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
    if variants_by_people.dtype.kind != "f" and variants_by_people.min() >= 0 and variants_by_people.max() <= 2:
        counts = variants_by_people.astype(np.uint8)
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
