"""Delimited text tables, plain or gzipped, read as strings in blocks of bounded size."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from finelocus.errors import InputError

MISSING = ("", ".", "NA", "na", "N/A", "n/a", "#NA", "#N/A", "NaN", "nan", "-nan", "NAN", "NULL", "null", "None")
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 26
_SAMPLE_LINES = 60
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_VALUE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf")
_NEWLINE, _TAB, _SPACE, _QUOTE = b'\n\t "'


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


def check_utf8_name(path: str | Path) -> None:
    """For paths that go to a library which takes no other names."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(f"The name {path} is not valid UTF-8, which the library for its format needs. Use another.")


def read_blocks(path: str | Path, size: int | None = None) -> Iterator[bytes]:
    """Yield a plain, gzip or bgzip file as runs of whole lines, each ending in one newline."""
    try:
        with igzip.open(path) if is_gzip(path) else open(path, "rb") as stream:
            rest = stream.read(3).removeprefix(b"\xef\xbb\xbf")
            while fresh := stream.read(size or BLOCK_BYTES):
                if b"\0" in fresh:
                    raise InputError(f"{path} is not UTF-8 text. Save it as tab-separated text, plain or gzipped.")
                end = (fresh.rfind(b"\n") + 1) or (fresh.rfind(b"\r", 0, -1) + 1)
                if end:
                    yield _unix_lines(b"".join((rest, memoryview(fresh)[:end])))
                rest = fresh[end:] if end else rest + fresh
                if len(rest) > MAX_LINE_BYTES:
                    raise InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB. Is it the right file?")
            if rest:
                yield _unix_lines(rest + b"\n")
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise _damaged(path, error) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def is_gzip(path: str | Path) -> bool:
    """Look at the first bytes. A bgzip file cut between blocks is valid gzip, so check its end marker too."""
    with open(path, "rb") as file:
        if not file.seekable():
            raise InputError(f"{path} is a pipe, which can be read only once. Save it to a file first.")
        start = file.read(16)
        if start[:4] == _BGZIP_END[:4] and start[12:14] == b"BC":
            file.seek(max(0, os.fstat(file.fileno()).st_size - len(_BGZIP_END)))
            if file.read() != _BGZIP_END:
                raise _damaged(path, "bgzip's end-of-file marker is missing")
    return start[:2] == _BGZIP_END[:2]


def _damaged(path: str | Path, cause: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({cause}). Copy or download it again.")


def _unix_lines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


@dataclass(frozen=True)
class TextTable:
    """The layout of a table, from `open_table`."""

    path: str | Path
    names: tuple[str, ...]
    has_header: bool
    separator: str  # a space also stands for runs of spaces and tabs
    decimal_comma: bool
    preamble: tuple[str, ...]  # every line above the first row, the header included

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
        """Drop empty rows and comments, and refuse a row with the wrong number of fields."""
        block = self.take(~self._is_blank())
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


def open_table(path: str | Path, header: bool | None = None) -> TextTable:
    """Find a table's separator, header and first row from its opening lines."""
    lines, numbers = _opening_lines(path)
    separator = _separator([lines[number] for number in numbers])
    rows = [_split(lines[number].removeprefix("# "), separator) for number in numbers]
    width = _usual_width(rows)
    top, has_header = _top_row(rows, width, header)
    names = rows[top] if has_header else [""] * width
    if has_header and top and len(rows[top - 1]) == len(names) and _is_units(names, rows[top - 1]):
        names = rows[top - 1]
    body = rows[top + has_header :]
    if has_header and len(names) == width - 1 and _has_row_names(lines[numbers[-1]], body):
        names = ["", *names]
    decimal_comma = separator != "," and _has_decimal_commas([field for row in body for field in row], separator)
    preamble = tuple(lines[: numbers[top] + has_header])
    return TextTable(path, _distinct(names), has_header, separator, decimal_comma, preamble)


def _opening_lines(path: str | Path) -> tuple[list[str], list[int]]:
    """Return the first lines, and the indices of those that are neither empty nor comments."""
    lines: list[str] = []
    numbers: list[int] = []
    for text in read_blocks(path, 1 << 14):
        for line in text.decode(errors="replace").split("\n")[:-1]:
            if numbers and line.startswith("#") and lines[numbers[-1]].startswith("#"):
                numbers.pop()  # of a run of comments, only the last can be a header
            if line.strip(" \t,;") and not line.startswith("##"):
                numbers.append(len(lines))
            lines.append(line)
        if len(numbers) >= _SAMPLE_LINES:
            break
    if not numbers:
        raise InputError(f"{path} is empty. Check the step that wrote it.")
    return lines, numbers[:_SAMPLE_LINES]


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [field.strip('"') for field in re.findall(r'"[^"]*"|\S+', line)]
    fields = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return [field.strip() for field in fields]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of fields; in a tie, the greater."""
    return max(Counter(map(len, rows)).items(), key=lambda item: (item[1], item[0]))[0]


def _separator(lines: list[str]) -> str:
    lines = lines[:20]
    by_spaces = [_split(line, " ") for line in lines]
    spaces_fit = len(set(map(len, by_spaces))) == 1
    for separator in "\t;,":
        rows = [_split(line, separator) for line in lines]
        spaces_fit_better = spaces_fit and any(len(row) < len(by_spaces[0]) for row in rows)
        if _usual_width(rows) > 1 and not spaces_fit_better:
            return separator
    return " "


def _has_values(row: Sequence[str]) -> bool:
    return any(field and (field in MISSING or _VALUE.fullmatch(field)) for field in row)


def _top_row(rows: list[list[str]], width: int, header: bool | None) -> tuple[int, bool]:
    """Return the first row below any titles, and whether it is a header."""
    full = [i for i, row in enumerate(rows) if 2 * sum(map(bool, row)) > width or len(rows) == 1] or [0]
    if header is not False:
        # The header is the last row of words above the numbers. A title may hold a number too.
        for i, below in pairwise(full[:5]):
            if not _has_values(rows[i]) and _has_values(rows[below]) and (header or len(rows[i]) >= width - 1):
                return i, True
    top = next((i for i in full if len(rows[i]) == width), 0)
    if header or (header is None and not _has_values(rows[top])):
        return top, True
    # A short row of data is an error, not a title.
    return next((i for i in range(top) if _has_values(rows[i][-2:]) and len(rows[i]) >= width - 2 > 0), top), False


def _is_units(row: list[str], above: list[str]) -> bool:
    """Column names differ from each other. Units repeat, or are left out."""
    return all(above) and len(set(above)) == len(above) > len(set(row) - {"", "-"}) + 1


def _has_decimal_commas(fields: list[str], separator: str) -> bool:
    """A field such as 0,5 settles it. 1,234 counts between semicolons, unless other numbers have decimal points."""

    def any_is(pattern: str) -> bool:
        return any(re.fullmatch(rf"-?{pattern}\d+([eE].*)?", field) for field in fields)

    return any_is("0,") or (separator == ";" and any_is(r"\d+,") and not any_is(r"\d+\."))


def _has_row_names(line: str, body: list[list[str]]) -> bool:
    """R's write.table puts a quoted name or a number before each row, and nothing above it in the header."""
    first = [row[0] for row in body]
    return len(set(first)) == len(first) and (line.startswith('"') or all(name.isdigit() for name in first))


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Name the nameless columns, and number the repeats."""
    seen: Counter[str] = Counter()
    distinct = []
    for number, name in enumerate(names, start=1):
        seen[name] += 1
        distinct.append(f"column_{number}" if not name else name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)
