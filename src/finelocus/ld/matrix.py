"""LD from a matrix, with the repairs that have one right answer."""

from __future__ import annotations

from functools import partial
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.kernels.rows import survey_matrix
from finelocus.kernels.threads import in_parallel
from finelocus.ld.labels import Labels, are_row_numbers, labels_of
from finelocus.ld.source import LD, NO_STORE, LDRows, Selection, checked_index, read_only

SURVEYED_ROWS = 1024  # by one thread at a time
MAX_MATRIX_VARIANTS = 150_000  # 90 GB in single precision; wider loci take their LD from genotypes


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
        self.labels, columns = _labels(matrix, name)
        values = values[:, columns]
        self.matrix = read_only(values.T if values.flags.f_contiguous else np.ascontiguousarray(values))
        self.n_variants = len(values)

    def select(self, index: Integers) -> Selection:
        matrix, index, repairs = self.matrix, checked_index(index, self.n_variants), []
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
        gap, excess, fingerprint = _survey(matrix, index, np.where(constant, 0, scale))
        if not gap <= 1 and _is_triangle(matrix, index[~constant]):
            matrix, index = _mirrored(matrix, index), np.arange(len(index))
            np.fill_diagonal(matrix, diagonal)
            repairs.append(f"{self.name} holds one triangle of the LD matrix; it was mirrored.")
            gap, excess, fingerprint = _survey(matrix, index, np.where(constant, 0, scale))
        if not np.isfinite(gap):
            incomplete[~constant] = _cover_missing(matrix, index[~constant])
            gap, excess, fingerprint = _survey(matrix, index, np.where(constant | incomplete, 0, scale))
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
        store = {"doubles" if matrix.dtype == np.float64 else "singles": read_only(matrix)}
        source = NO_STORE._replace(stored=index, scale=scale, factors=np.empty((0, len(index)), np.float32), **store)
        return Selection(
            LDRows(source),
            {"no variance in the LD source": constant, "LD missing": incomplete},
            repairs,
            None,
            fingerprint,
        )


def _labels(matrix: ArrayLike, name: str) -> tuple[Labels | None, list[int] | slice]:
    """A DataFrame's labels, and what puts its columns in the order of its rows."""
    rows, columns = labels_of(matrix), labels_of(matrix, "columns")
    if rows is None or columns is None or list(map(str, rows)) == list(map(str, columns)):
        return rows or columns, slice(None)
    place = {str(label): i for i, label in enumerate(columns)}
    if len(place) == len(rows) and place.keys() == set(map(str, rows)):
        return rows, [place[str(label)] for label in rows]
    if are_row_numbers(rows):
        return columns, slice(None)
    raise InputError(f"{name}: its index and its columns name different variants. Label both by the same ids.")


def check_matrix_size(n_variants: int, name: str) -> None:
    """Refuse a dense matrix that is too large, before anything is allocated for it."""
    if n_variants > MAX_MATRIX_VARIANTS:
        raise InputError(
            f"{name}: an LD matrix of {n_variants:,} variants is over the limit of {MAX_MATRIX_VARIANTS:,}. "
            "Narrow the region, or give genotypes."
        )


def _survey(matrix: Floats, index: Integers, scale: Floats) -> tuple[float, bool, int]:
    """Asymmetry in units of what rounding can explain (NaN if values are missing), any |r| above 1, and a checksum."""
    probe, by_row, excess = np.zeros(len(matrix)), np.zeros(len(matrix)), np.zeros(len(matrix), np.int64)
    probe[index] = scale * (1.5 + np.sin(np.arange(len(index)) ** 2.0) / 2)
    parts = np.array_split(np.flatnonzero(probe), -(-len(index) // SURVEYED_ROWS))
    by_column = np.zeros((len(parts), len(matrix)))
    tasks = [
        partial(survey_matrix, read_only(matrix), rows, probe, by_row, own, excess)
        for rows, own in zip(parts, by_column, strict=True)
    ]
    in_parallel(tasks, len(index))
    with np.errstate(invalid="ignore"):
        gap = np.abs((by_row - by_column.sum(axis=0))[index] * scale).max()
    return float(gap / (0.02 + 1e-4 * np.sqrt(len(index)))), bool(excess.any()), crc32(by_row.tobytes())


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
