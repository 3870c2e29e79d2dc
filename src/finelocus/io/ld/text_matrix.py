"""Square and triangular matrices as text, with or without a header and row names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Integers
from finelocus.errors import InputError
from finelocus.io.ld.matrix import MatrixSource
from finelocus.io.ld.variants import from_ids
from finelocus.io.text import MISSING, find_separator, is_value, read_blocks, split_fields
from finelocus.ld import check_matrix_size

_OPENING_LINES = 12
_BATCH_VALUES = 1 << 18  # small enough to stay in cache
_FILLER = b" \t,;"


@dataclass(frozen=True)
class _MatrixLayout:
    separator: bytes  # a space stands for any run of spaces and tabs
    first_line: int  # of the numbers, counted from 1
    header: list[str] | None
    has_row_names: bool


class TextMatrix(MatrixSource):
    """The whole matrix is parsed on opening, in single precision."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        layout = _find_layout(path)
        self._matrix, row_names = _parse(path, layout)
        self.size = len(self._matrix)
        header = layout.header if layout.header and len(layout.header) >= self.size else None
        column_names = _real_names(header[-self.size :] if header else [])
        if (names := _real_names(row_names)) and column_names and names != column_names:
            self._order_columns(names, column_names)
        if names or column_names:
            self.own_variants = from_ids(names or column_names)

    def _order_columns(self, row_names: list[str], column_names: list[str]) -> None:
        place = {name: column for column, name in enumerate(column_names)}
        if len(place) == self.size and place.keys() == set(row_names):
            self._matrix = self._matrix[:, [place[name] for name in row_names]].copy()
            self.notes.append(f"The columns of {self.name} were put in the order of its rows.")

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        return self._matrix, rows


def _real_names(names: list[str]) -> list[str]:
    """Labels such as V1, V2, … or 0, 1, … are only a program's numbering."""
    numbers = [re.sub(r"^(V|X|column_)", "", name) for name in names]
    counted = any(numbers == [str(start + i) for i in range(len(names))] for start in (0, 1))
    return [] if counted else names


def _lines(path: Path, block_bytes: int = 1 << 20) -> Iterator[tuple[int, bytes]]:
    """The lines that are not empty, with their numbers."""
    number = 0
    for text in read_blocks(path, block_bytes):
        for line in (text.replace(b'"', b"") if b'"' in text else text).split(b"\n")[:-1]:
            number += 1
            if line:
                yield number, line


def _find_layout(path: Path) -> _MatrixLayout:
    opening = list(islice((item for item in _lines(path, 1 << 16) if item[1].strip(_FILLER)), _OPENING_LINES))
    if not opening:
        raise InputError(f"{path} is empty. Check the step that wrote it.")
    lines = [line.decode(errors="replace") for _, line in opening]
    separator = find_separator(lines)
    rows = [split_fields(line, separator) for line in lines]
    named = not is_value(rows[-1][0]) or _is_counting([row[0] for row in rows[-3:]])

    def holds_numbers(row: list[str]) -> bool:
        values = [field for field in row[named:] if field][:50]
        if not values:  # a variant with no correlations, or a title in a spreadsheet
            return named and row is not rows[0]
        return 2 * sum(map(is_value, values)) > len(values) and not (named and not row[0]) and not _is_counting(values)

    top = next(
        (i for i, row in enumerate(rows) if holds_numbers(row) and (named or is_value(row[0]) or len(row) > 3)), None
    )
    if top is None:
        raise InputError(f"{path} is not a matrix of numbers. Give signed correlations, or a file of genotypes.")
    header = [field.lstrip("# ") for field in rows[top - 1] if field] if top else None
    return _MatrixLayout(separator.encode(), opening[top][0], header, named)


def _is_counting(fields: list[str]) -> bool:
    """Whether these are distinct whole numbers past 1, as labels can be and correlations cannot."""
    return all(map(str.isdecimal, fields)) and len(set(fields)) == len(fields) > 1 and max(map(int, fields)) > 1


def _parse(path: Path, layout: _MatrixLayout) -> tuple[NDArray[np.float32], list[str]]:
    separator, names = layout.separator, []
    numbers: list[int] = []
    widths: list[int] = []
    batch: list[bytes] = []
    rows: list[NDArray[np.float32]] = []
    blank_rows: list[int] = []  # where lines of nothing but separators stood
    waiting = columns = 0
    for number, line in _lines(path):
        if not line.lstrip(_FILLER):
            blank_rows.append(len(widths))
            continue
        if number < layout.first_line:
            continue
        if separator == b" ":
            line = b" ".join(line.split()) if b"\t" in line or _has_run_of_spaces(line) else line.strip()
        if layout.has_row_names:
            name, _, line = line.partition(separator)
            names.append(name.strip().decode(errors="replace"))
        length = len(line)
        batch.append(line := line.rstrip(separator + b" "))
        numbers.append(number)
        widths.append(int(np.count_nonzero(np.frombuffer(line, np.uint8) == ord(separator))) + 1)
        columns = max(columns, widths[-1] + length - len(line))
        check_matrix_size(max(widths[-1], len(widths)), str(path))
        if (waiting := waiting + widths[-1]) > _BATCH_VALUES:
            rows += _numbers(path, batch, separator, numbers[len(rows) :], widths[len(rows) :])
            batch, waiting = [], 0
    if batch:
        rows += _numbers(path, batch, separator, numbers[len(rows) :], widths[len(rows) :])
    if columns == len(rows) + len(blank_rows) and separator != b" " and _ends_in_empty_cells(widths, len(blank_rows)):
        rows = [np.pad(row, (0, columns - len(row)), constant_values=np.nan) for row in rows]
        for place in reversed(blank_rows):
            rows.insert(place, np.full(columns, np.nan, np.float32))
    return _square(path, rows, numbers), names


def _ends_in_empty_cells(widths: list[int], blank_rows: int) -> bool:
    """Whether this is a square whose missing values are empty cells, as pandas writes them, and not a triangle."""
    return set(widths) - {1} == {max(widths)} and (blank_rows > 0 or min(widths) < len(widths)) and len(widths) > 2


def _has_run_of_spaces(line: bytes) -> bool:
    spaces = np.frombuffer(line, np.uint8) == ord(" ")  # ten times as quick as a search for two spaces
    return bool((spaces[1:] & spaces[:-1]).any())


def _numbers(
    path: Path, lines: list[bytes], separator: bytes, numbers: list[int], widths: list[int]
) -> list[NDArray[np.float32]]:
    """Parse all values as one column, which polars does several times as fast as many columns."""
    column = b"\n".join([b"r", *lines, b""]).translate(bytes.maketrans(b"," + separator, b".\n"))
    ends = np.cumsum(widths)
    try:
        values = pl.read_csv(column, schema={"r": pl.Float32}, quote_char=None, separator="\0").to_series()
    except pl.exceptions.ComputeError:
        text = pl.Series(column.decode(errors="replace").split("\n")[1:-1]).str.strip_chars()
        values = text.cast(pl.Float32, strict=False)
        if (wrong := (values.is_null() & ~text.is_in(MISSING)).arg_true()).len():
            raise InputError(
                f"{path}, line {numbers[np.searchsorted(ends, wrong[0], 'right')]}: {text[wrong[0]][:30]!r} is not "
                "a number. Write a missing correlation as NA."
            ) from None
    return np.split(values.to_numpy(), ends[:-1])


def _square(path: Path, rows: list[NDArray[np.float32]], numbers: list[int]) -> NDArray[np.float32]:
    size, widths = len(rows), np.array([len(row) for row in rows])
    shapes = {"square": np.full(size, size), "lower": np.arange(1, size + 1), "upper": np.arange(size, 0, -1)}
    shape = min(shapes, key=lambda name: np.count_nonzero(shapes[name] != widths))
    if np.any(widths != shapes[shape]):
        raise _misshapen(path, widths, shapes[shape], numbers)
    matrix = np.empty((size, size), np.float32)
    while rows:  # from the end, so that each batch is freed once it is copied
        values, row = rows.pop(), len(rows)
        part = slice(row, None) if shape == "upper" else slice(len(values))
        matrix[row, part] = values
        if shape != "square":
            matrix[part, row] = values
    return matrix


def _misshapen(path: Path, widths: Integers, expected: Integers, numbers: list[int]) -> InputError:
    if np.all(widths == widths[0]):
        return InputError(
            f"{path} has {len(widths):,} rows of {widths[0]:,} values, so it is not square. Give one row and one "
            "column per variant. If rows are missing, the file may be truncated."
        )
    if np.mean(widths == np.median(widths)) > 0.5:
        expected = np.full(len(widths), int(np.median(widths)))
    row = np.flatnonzero(widths != expected)[0]
    return InputError(
        f"{path}, line {numbers[row]}: {widths[row]:,} values where {expected[row]:,} are expected. "
        "Write the matrix again. If that line is the last, the file may be truncated."
    )
