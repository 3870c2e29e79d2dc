"""Where a table's header and rows begin, and what separates their fields."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from finelocus.errors import InputError
from finelocus.io.text.files import read_blocks

MISSING = ("", ".", "NA", "na", "N/A", "n/a", "#NA", "#N/A", "NaN", "nan", "-nan", "NAN", "NULL", "null", "None")
_SAMPLE_LINES = 60
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?[iI]nf")


@dataclass(frozen=True)
class Layout:
    path: str | Path
    names: tuple[str, ...]
    has_header: bool
    separator: str  # a space also stands for runs of spaces and tabs
    decimal_comma: bool
    preamble: tuple[str, ...]  # every line above the first row, the header included


def find_layout(path: str | Path, header: bool | None) -> Layout:
    """Find a table's separator, header and first row from its opening lines."""
    lines, numbers = _opening_lines(path)
    separator = find_separator([lines[number] for number in numbers])
    rows = [split_fields(lines[number].removeprefix("# "), separator) for number in numbers]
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
    return Layout(path, _distinct(names), has_header, separator, decimal_comma, preamble)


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


def split_fields(line: str, separator: str) -> list[str]:
    """A space stands for any run of spaces and tabs."""
    if separator == " ":
        return [field.strip('"') for field in re.findall(r'"[^"]*"|\S+', line)] if '"' in line else line.split()
    fields = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return [field.strip() for field in fields]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of fields; in a tie, the greater."""
    return max(Counter(map(len, rows)).items(), key=lambda item: (item[1], item[0]))[0]


def find_separator(lines: Sequence[str]) -> str:
    """Tab, semicolon, comma or space, from the opening lines of a table, or of a square or triangular matrix."""
    lines = lines[:20]
    by_spaces = [split_fields(line, " ") for line in lines]
    spaces_fit = len(set(map(len, by_spaces))) == 1
    longest = max(by_spaces, key=len)[:50]
    spaced_numbers = len(longest) > 2 and all(is_value(field) and field[-1:] != "," for field in longest[1:])
    for separator in "\t;" if spaced_numbers else "\t;,":
        rows = [split_fields(line, separator) for line in lines]
        spaces_fit_better = spaces_fit and any(len(row) < len(by_spaces[0]) for row in rows)
        if _usual_width(rows) > 1 and not spaces_fit_better:
            return separator
    return " "


def is_value(field: str) -> bool:
    """Whether a field is a number or a mark for a missing one."""
    return field in MISSING or _NUMBER.fullmatch(field) is not None


def _has_values(row: Sequence[str]) -> bool:
    return any(field and is_value(field) for field in row)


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
