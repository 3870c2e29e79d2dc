"""LDstore's .bcor files, version 1.1: a header, the variants, and the upper triangle as whole numbers."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Integers
from finelocus.errors import InputError
from finelocus.io.ld.matrix import MatrixSource, from_triangle
from finelocus.io.ld.variants import variant_table
from finelocus.io.text import unreadable

_HEADER = struct.Struct("<7sQIIBQ")  # magic, bytes in the file, people, variants, code of the width, start of values
_BYTES_PER_VALUE = {0: 2, 1: 4, 2: 8, 3: 1}
_MISSING = 3.25  # what the code for a missing value decodes to, on the scale r + 1


class Bcor(MatrixSource):
    signs_known = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            if file.read(7) != b"bcor1.1":
                raise InputError(f"{path} is not in LDstore's format bcor1.1. Write it with LDstore 2, or as text.")
            file.seek(0)
            try:
                _, _, people, self.size, code, start = _HEADER.unpack(file.read(_HEADER.size))
                self._width, pairs = _BYTES_PER_VALUE[code], self.size * (self.size - 1) // 2
                self._codes = np.memmap(path, np.uint8, "r")[start : start + pairs * self._width]
                if len(self._codes) < pairs * self._width:
                    raise ValueError("it ends before its last correlation")
                records = [_variant(file) for _ in range(self.size)]
            except (struct.error, KeyError, ValueError) as error:
                raise unreadable(path, error) from error
        self.n_people = people or None
        columns = ["variant_id", "position", "chromosome", "other_allele", "counted_allele"]
        self.own_variants = variant_table(pl.DataFrame(records, schema=columns, orient="row"))

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        every = np.arange(self.size)
        starts = every * (2 * self.size - every - 1) // 2 - every - 1
        matrix = from_triangle(self._codes.view(f"<u{self._width}"), starts, rows, lower=False)
        matrix *= 2.0 ** (2 - 8 * self._width)
        matrix[matrix == _MISSING] = np.nan
        matrix -= 1
        np.fill_diagonal(matrix, 1)
        return matrix, np.arange(len(rows))


def _variant(file: BinaryIO) -> tuple[str, int, str, str, str]:
    def number(width: int) -> int:
        return int.from_bytes(file.read(width), "little")

    def text(width: int) -> str:
        return file.read(number(width)).decode()

    file.read(8)  # the record's length and its index
    return text(2), number(4), text(2), text(4), text(4)
