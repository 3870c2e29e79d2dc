"""Matrices in binary files: PLINK's .bin, and NumPy's .npy and .npz."""

import math
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Integers
from finelocus.errors import InputError
from finelocus.io.ld.matrix import MatrixSource, from_triangle
from finelocus.io.ld.variants import from_ids
from finelocus.io.text import unreadable
from finelocus.ld import check_matrix_size

_UNREADABLE = (OSError, ValueError, EOFError, KeyError, BadZipFile, zlib.error)


class PlinkBinary(MatrixSource):
    """Bare numbers, memory-mapped. The file's size and its diagonal tell the precision and the shape."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        length = path.stat().st_size
        for precision in (np.float32, np.float64):
            count, spare = divmod(length, np.dtype(precision).itemsize)
            if spare or not count:
                continue
            self._values = np.memmap(path, precision, "r")
            side, rows = math.isqrt(count), math.isqrt(2 * count)
            self._starts = np.cumsum(np.arange(rows))
            if side**2 == count and _is_unit(self._values[:: side + 1]):
                self.size, self._square = side, True
                return
            if rows * (rows + 1) == 2 * count and _is_unit(self._values[self._starts + np.arange(rows)]):
                self.size, self._square = rows, False
                return
        cause = f"{length:,} bytes are no square or triangle of correlations with 1 on the diagonal"
        raise unreadable(path, ValueError(cause))

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        if self._square:
            return self._values.reshape(self.size, self.size), rows
        return from_triangle(self._values, self._starts, rows, lower=True), np.arange(len(rows))


def _is_unit(diagonal: NDArray[Any]) -> bool:
    sample = diagonal[:: max(1, len(diagonal) // 200)]
    return bool(np.all(np.isnan(sample) | (np.abs(sample - 1) < 0.01)))


class NumpyMatrix(MatrixSource):
    """A .npy file, memory-mapped."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._matrix = np.load(path, mmap_mode="r")
        except _UNREADABLE as error:
            raise unreadable(path, error) from error
        self.size = _side(path, self._matrix.shape)

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        return self._matrix, rows


class NumpyArchive(MatrixSource):
    """A .npz file: one dense matrix, perhaps with an array of ids, or a SciPy sparse matrix as PolyFun writes."""

    list_suffixes = (".gz", ".parquet")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with np.load(path) as archive:
                self._sparse = {"format", "shape", "data"} <= set(archive.files)
                self._matrix = _sparse_matrix(path) if self._sparse else self._dense_matrix(archive)
        except InputError:
            raise
        except _UNREADABLE as error:
            raise unreadable(path, error) from error
        self.size = _side(path, self._matrix.shape)

    def _dense_matrix(self, archive: Any) -> NDArray[Any]:
        shapes = {name: _describe(archive, name) for name in archive.files}
        square = [name for name, (shape, _) in shapes.items() if len(shape) == 2 and shape[0] == shape[1]]
        if len(square) != 1:
            raise InputError(f"{self.name} holds {len(square)} square arrays among {archive.files}. Save just one.")
        size = shapes[square[0]][0][0]
        check_matrix_size(size, self.name)
        labels = [name for name, (shape, kind) in shapes.items() if shape == (size,) and kind in "US"]
        if len(labels) == 1:
            self.own_variants = from_ids(archive[labels[0]].astype(str).tolist())
        return archive[square[0]]

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        if not self._sparse:
            return self._matrix, rows
        part: Any = self._matrix[rows][:, rows].astype(np.float32)
        if np.nanmax(part.diagonal(), initial=0) == 0.5:  # PolyFun's layout: R = M + Mᵀ
            part = part + part.T
        return part.toarray(), np.arange(len(rows))


def _describe(archive: Any, name: str) -> tuple[tuple[int, ...], str]:
    """The shape and kind of an array, without unpacking it."""
    with archive.zip.open(f"{name}.npy") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    return shape, dtype.kind


def _sparse_matrix(path: Path) -> Any:
    from scipy.sparse import load_npz

    return load_npz(path).tocsr()


def _side(path: Path, shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"{path} has shape {shape}, so it is not square. Give one row and one column per variant.")
    return shape[0]
