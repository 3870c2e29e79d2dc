"""The rows of a delimited table, read as strings in blocks of bounded size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.text.files import read_blocks
from finelocus.io.text.layout import MISSING, Layout, find_layout

_NEWLINE, _TAB, _SPACE, _QUOTE = b'\n\t "'
TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")  # the labels of a spreadsheet's last rows


def read_table(path: str | Path, header: bool | None = None) -> pl.DataFrame:
    """Read a whole table as strings. Only an empty field is null; `MISSING` lists the usual other marks.

    With `header=None` a first row without numbers is the header. Without one, columns are column_1, column_2, ….
    """
    table = open_table(path, header)
    empty = pl.DataFrame(schema=dict.fromkeys(table.names, pl.String))
    return pl.concat([empty, *(block.read(table.names) for block in table.blocks())])


def as_numbers(text: pl.Series, path: str | Path) -> pl.Series:
    """A column as numbers, null where it is marked as missing. Anything else is refused."""
    values = text.cast(pl.Float64, strict=False)
    if len(words := text.filter(values.is_null() & ~text.is_in(MISSING))):
        raise InputError(f"{path}: {text.name} holds {words[0]!r}. Give plain numbers, and NA for a missing value.")
    return values


def open_table(path: str | Path, header: bool | None = None) -> "TextTable":
    """Look at a table's opening lines. `header` is as for `read_table`."""
    return TextTable(**vars(find_layout(path, header)))


class TextTable(Layout):
    """A table whose rows are still to be read."""

    def blocks(self, size: int | None = None) -> Iterator["Block"]:
        """Yield all rows, checked for their number of fields."""
        first_line, skip = len(self.preamble) + 1, len(self.preamble)
        for text in read_blocks(self.path, size):
            if skip:
                *skipped, text = text.split(b"\n", skip)
                skip -= len(skipped)
            if text:
                block = Block.of(self, text, first_line)
                first_line += len(block.lines)
                yield block.checked()


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of a table, not yet parsed, so that a filter can look at a few columns first."""

    table: TextTable
    text: bytes
    starts: NDArray[np.intp]  # offset of each row in text
    lines: NDArray[np.intp]  # line of each row in the file, from 1

    @classmethod
    def of(cls, table: TextTable, text: bytes, first_line: int = 1) -> "Block":
        text = text.replace(b"\t", b" ") if table.separator == " " else text
        starts = _line_starts(text)
        return cls(table, text, starts, np.arange(first_line, first_line + len(starts)))

    def read(self, names: Iterable[str]) -> pl.DataFrame:
        """Parse these columns, as strings."""
        names = list(names)
        if not self.text:
            return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
        rows = pl.scan_csv(
            self.table.separator.join(["x"] * len(self.table.names)).encode() + b"\n" + self.text,
            skip_lines=1,  # the line above, which stops polars from taking a row's first bytes for a zlib stream
            has_header=False,
            separator=self.table.separator,
            quote_char='"' if self._is_quoted() else None,
            schema=dict.fromkeys(self.table.names, pl.String),
            encoding="utf8" if self.text.isascii() else "utf8-lossy",
        ).select(pl.selectors.by_name(names))
        if b'"' in self.text or (self.table.separator != " " and b" " in self.text):
            rows = rows.select(pl.all().str.strip_chars().replace("", None))
        if self.table.decimal_comma:
            is_grouped = pl.all().str.contains(r"^[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
            rows = rows.select(pl.when(is_grouped).then(pl.all().str.replace_all(r"\.", "")).otherwise(pl.all()))
            rows = rows.select(pl.all().str.replace(r"^([-+]?\d*),(\d+([eE][-+]?\d+)?)$", "${1}.${2}"))
        try:
            return rows.collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.table.path}: a quotation mark is out of place between lines {self.lines[0]} and "
                f"{self.lines[-1]}. Remove it, or quote the whole field."
            ) from error

    def take(self, keep: NDArray[np.bool_]) -> "Block":
        """Return the rows where `keep` is true. One value may stand for all."""
        if keep.all():
            return self
        if not keep.any():
            return Block.of(self.table, b"")
        text = self._bytes()[self._per_byte(keep)].tobytes()
        return Block(self.table, text, _line_starts(text), self.lines[keep])

    def checked(self) -> "Block":
        """Drop empty rows, comments and totals, and refuse a row with the wrong number of fields."""
        block = self.take(~self._is_blank() & ~self._is_total())
        width = len(self.table.names)
        widths = block._widths()
        if (widths != width).any() and self.table.separator in " \t":
            block = block._squeezed(widths != width)
            widths = block._widths()
        for row in np.flatnonzero(widths != width)[:1]:
            raise InputError(
                f"{self.table.path}, line {block.lines[row]}: {widths[row]} fields where the table has {width}. "
                "Mend or remove that line. If it is the last, the file may be truncated."
            )
        return block

    def _bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.text, np.uint8)

    def _per_byte(self, per_row: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.repeat(per_row, np.diff(self.starts, append=len(self.text)))

    def _is_quoted(self) -> bool:
        text = self.text
        return b'"' in text and (text[0] == _QUOTE or b'\n"' in text or f'{self.table.separator}"'.encode() in text)

    def _unquoted(self, marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return marks & ~np.logical_xor.accumulate(self._bytes() == _QUOTE) if self._is_quoted() else marks

    def _is_blank(self) -> NDArray[np.bool_]:
        """Mark comments, and rows that hold nothing but separators."""
        data, filler = self._bytes(), list(f"\n\t {self.table.separator}".encode())
        blank = np.isin(data[self.starts], filler)
        if blank.any():
            filled = (data > _SPACE) & (data != ord(self.table.separator))
            blank = ~np.logical_or.reduceat(filled, self.starts)
        second = data[np.minimum(self.starts + 1, len(data) - 1)]
        return blank | ((data[self.starts] == ord("#")) & np.isin(second, list(b"# \n")))

    def _is_total(self) -> NDArray[np.bool_]:
        """A label such as "Total" that heads several rows, or a column, is the name of a trait instead."""
        data, is_total = self._bytes(), np.zeros(len(self.starts), bool)
        first = self.starts + (data[self.starts] == _QUOTE)
        opening = (data.take(first[:, None] + np.arange(3), mode="clip") | 0x20).view("S3").ravel()
        rows = np.flatnonzero(np.isin(opening, [label[:3].encode() for label in TOTALS]))
        label = re.compile(rf'(?i)({"|".join(TOTALS)}):?"?{self.table.separator}'.encode())
        labels = {row: found[1].decode().lower() for row in rows if (found := label.match(self.text, first[row]))}
        counts = Counter([*labels.values(), *map(str.lower, self.table.names)])
        is_total[[row for row, name in labels.items() if counts[name] == 1]] = True
        return is_total

    def _widths(self) -> NDArray[np.integer]:
        separators = self._unquoted(self._bytes() == ord(self.table.separator))
        # Counting 64 bytes at a time is several times faster than np.add.reduceat.
        packed = np.packbits(separators, bitorder="little")
        words = np.pad(packed, (0, 16 - len(packed) % 8)).view("<u8")
        word, bit = np.divmod(np.append(self.starts, len(self.text)), 64)
        from_edge_on = np.bitwise_count(words[word] >> bit.astype(np.uint64))
        return np.diff(np.cumsum(np.bitwise_count(words), dtype=np.intp)[word] - from_edge_on) + 1

    def _squeezed(self, rows: NDArray[np.bool_]) -> "Block":
        """In these rows, turn each run of spaces and tabs into one separator, and trim both ends."""
        data = self._bytes().copy()
        gap = self._unquoted((data == _SPACE) | (data == _TAB)) & self._per_byte(rows)
        data[gap] = ord(self.table.separator)
        keep = ~(gap & np.roll(gap | (data == _NEWLINE), 1))
        data, gap = data[keep], gap[keep]
        text = data[~(gap & np.roll(data == _NEWLINE, -1))].tobytes()
        return replace(self, text=text, starts=_line_starts(text))


def _line_starts(text: bytes) -> NDArray[np.intp]:
    return np.concatenate(([0], np.flatnonzero(np.frombuffer(text, np.uint8) == _NEWLINE) + 1))[:-1]
