"""Tables of phenotypes and covariates, with people in rows or in columns, put in the order of the genotypes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.people import id_column, no_shared_people, overlap, spelled_as, unmatched_people
from finelocus.io.text import MISSING, as_numbers, open_table, read_table

MAX_CATEGORIES = 200
#: -9, and runs of one digit such as -99, 999 and -8888, as questionnaires and statistics packages mark what is missing
_MISSING_CODES = [-9, *(sign * int(digit * size) for sign in (-1, 1) for digit in "789" for size in range(2, 10))]
_NUMBER_LIKE = r"^[-+−<>]?\s*[.,]?\d[\d.,' ]*(e[-+]?\d+)?\s*%?$"  # a number, even if it cannot be read as one
_MISSING_MARKS = list({*MISSING, "-", "?", "<NA>", "#NULL!", "missing", "Missing"})
_PLINK_ID_NAMES = {"FID", "IID"}
_ID_NAMES = _PLINK_ID_NAMES | {"SID", "PAT", "MAT", "ID", "ID_1", "ID_2", "EID", "SAMPLE", "SAMPLE_ID"}


@dataclass(frozen=True, eq=False)
class PeopleTable:
    """Measurements as text: a row for each person in the genotypes, null where the table lacks them."""

    name: str
    values: pl.DataFrame
    plink: bool  # the header has FID or IID, so PLINK's codes for a missing value apply
    warnings: list[str] = field(default_factory=list)

    def choose(self, column: str | None) -> str:
        names = self.values.columns
        if column is None and len(names) == 1:
            return names[0]
        found = [name for name in names if name == column] or [n for n in names if n.lower() == str(column).lower()]
        if column is None or len(found) != 1:
            listed = ", ".join(names[:6]) + (", …" if len(names) > 6 else "")
            has = "has" if column is None else f"has no {column!r} among its"
            raise InputError(f"{self.name} {has} {len(names):,} columns of values ({listed}). Name one of them.")
        return found[0]

    def numbers(self, column: str) -> Floats:
        """One column, with NaN for what is missing."""
        numbers = np.array(as_numbers(self._with_decimal_points(column), self.name).to_numpy())
        numbers[np.isinf(numbers)] = np.nan
        for code in _missing_codes(numbers):
            self._read_as_missing(numbers, code, column)
        return numbers

    def trait(self, column: str) -> Floats:
        numbers = self.numbers(column)
        if self.plink and set(np.unique(numbers[np.isfinite(numbers)])) == {0, 1, 2}:
            self._read_as_missing(numbers, 0, column)
        if len(far := _far_out(numbers)):
            self.warnings.append(
                Doubt(
                    f"{self.name}: {column} has outliers ({len(far):,}, such as {far[0]:g}) that hold most of its "
                    "variance, so rare variants of those people may pass for signals. "
                    "If they mean 'missing', write NA.",
                    "outliers",
                )
            )
        return numbers

    def design(self, columns: list[str]) -> Floats:
        """People by covariates. A column of words, in any letter case, becomes an indicator for each but the first."""
        parts = []
        for column in columns:
            text = self.values[column].str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(". ")
            if 2 * text.str.contains(_NUMBER_LIKE).sum() > text.count():
                parts.append(self.numbers(column))
                continue
            categories = text.drop_nulls().unique().sort()
            if not 0 < len(categories) <= min(MAX_CATEGORIES, text.count() // 2):
                raise InputError(f"{self.name}: {column} has {len(categories):,} categories. Leave that column out.")
            parts += [(text == category).cast(pl.Float64).to_numpy() for category in categories[1:]]
        return np.array(parts).reshape(len(parts), len(self.values)).T

    def _with_decimal_points(self, column: str) -> pl.Series:
        """26,3 can only be a decimal. 1,234 is one only in such company."""
        text = self.values[column]
        with_comma = text.filter(text.str.contains(",", literal=True))
        if with_comma.is_empty() or not with_comma.str.contains(r"^[-+]?\d*,\d+([eE][-+]?\d+)?$").all():
            return text
        if with_comma.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all() or text.str.contains(".", literal=True).any():
            raise InputError(
                f"{self.name}: {column} holds {with_comma[0]!r}, in which the comma may mark decimals or thousands. "
                "Write numbers with a decimal point and no other mark."
            )
        return text.str.replace(",", ".", literal=True)

    def _read_as_missing(self, numbers: Floats, code: float, column: str) -> None:
        count, why = np.sum(numbers == code), "as in PLINK" if code in (0, -9) else "being far from all the others"
        self.warnings.append(
            Doubt(
                f"{self.name}: {count:,} values of {code:.0f} in {column} were read as missing, {why}.", "missing_code"
            )
        )
        numbers[numbers == code] = np.nan


def _missing_codes(numbers: Floats) -> list[float]:
    """Those of the usual codes that lie further from the other values than these do from each other."""
    is_code = np.isin(numbers, _MISSING_CODES)
    codes, others = np.unique(numbers[is_code]), numbers[np.isfinite(numbers) & ~is_code]
    if len(codes) == 0 or len(others) == 0:
        return []
    low, high = others.min(), others.max()
    if low == high:
        return [-9] if -9 in codes else []
    return [c for c in codes if (c == -9 and low >= -6) or max(low - c, c - high) > min(high - low, 10 * others.std())]


def _far_out(numbers: Floats) -> Floats:
    """The few values, if any, that would decide a regression by themselves."""
    values = numbers[np.isfinite(numbers)]
    if len(values) < 20:
        return values[:0]
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    far = np.abs(values - middle) > 10 * (high - low)
    return values[far] if high > low and values[~far].var() < values.var() / 2 else values[:0]


def read_people_table(table: Any, people: pl.Series, genotypes: str, sample_map: Any = None) -> PeopleTable:
    """Read a file or a frame. ``sample_map`` is a table that pairs its ids with the genotypes', if they differ."""
    name = str(table) if isinstance(table, str | Path) else "the table"
    cells, header = _cells(table, people)
    ids = people
    if sample_map is not None:
        mentioned = pl.concat([header, *cells[:, :2].get_columns()])
        ids = max(people, _renamed(people, _sample_map(sample_map), mentioned), key=lambda own: overlap(mentioned, own))
    header = spelled_as(header, ids)
    own, id_names = id_column(cells, ids) if overlap(header, ids) <= len(cells) else (header.clear(), [])
    if overlap(header, ids) > overlap(own, ids):
        own, values = _transposed(cells, header, ids)
    else:
        unused = [c.name for c in cells if c.name.lstrip("#").upper() in _ID_NAMES or _is_spare(c)]
        family = [name for name in id_names[:-1] if name.lower().startswith(("column_", "fam"))]
        values = cells.drop({*id_names[-1:], *family, *unused})
    if overlap(own, ids) == 0:
        raise no_shared_people(name, own, genotypes, people, "Give a table of both ids with --sample-map.")
    if values.width == 0:
        raise InputError(f"{name} has ids but no values. Add a column of them.")
    if len(repeated := own.filter(own.is_duplicated() & own.is_in(ids.drop_nulls().implode()))):
        raise InputError(f"{name} lists {repeated[0]} more than once. Keep one entry per person.")
    place = {person: row for row, person in enumerate(own) if person is not None}
    rows = pl.Series([place.get(person) for person in ids], dtype=pl.UInt32)
    values = values.select(pl.all().gather(rows).replace(_MISSING_MARKS, None))
    plink = any(name.lstrip("#").upper() in _PLINK_ID_NAMES for name in cells.columns[:2])
    return PeopleTable(name, values, plink, unmatched_people(name, own, genotypes, ids))


def _is_spare(column: pl.Series) -> bool:
    """A separator at the end of each line leaves a column with no name and no values."""
    return column.name.startswith("column_") and column.count() == 0


def _sample_map(table: Any) -> pl.DataFrame:
    """A file's first row is kept: if it is a header, it matches nobody."""
    return read_table(table, header=False) if isinstance(table, str | Path) else _cells(table)[0]


def _cells(table: Any, people: pl.Series | None = None) -> tuple[pl.DataFrame, pl.Series]:
    """A table as text, and its column names."""
    if isinstance(table, str | Path):
        layout = open_table(table)
        names = pl.Series(layout.names)
        if people is not None and 0 < overlap(names[:2], people) == overlap(names, people):
            cells = _below_header(read_table(table, header=False), people)  # a person's row of words looks like one
        else:
            cells = read_table(table, header=layout.has_header or _starts_with_names(table))
    else:
        is_indexed = hasattr(table, "iloc") and (table.index.name or table.index.dtype.kind not in "iu")
        frame = table if isinstance(table, pl.DataFrame) else pl.from_pandas(table, include_index=bool(is_indexed))
        cells = frame.select(pl.all().cast(pl.String))
    return cells, pl.Series(cells.columns)


def _below_header(rows: pl.DataFrame, people: pl.Series) -> pl.DataFrame:
    """Take the first row as the names of the columns, unless it is a person's."""
    top = pl.Series(rows.row(0), dtype=pl.String)
    if overlap(top[:2], people) or top.n_unique() < len(top):
        return rows
    return rows[1:].rename({old: new for old, new in zip(rows.columns, top, strict=True) if new})


def _starts_with_names(path: str | Path) -> bool:
    """A header of numeric ids, as in a biobank's transposed table: whole numbers above rows that are not."""
    top = read_table(path, header=False).head(2)
    whole = [all(str(field).isdigit() for field in row[-5:]) for row in top.iter_rows()]
    return top.width > 10 and whole == [True, False]


def _renamed(people: pl.Series, sample_map: pl.DataFrame, mentioned: pl.Series) -> pl.Series:
    """What the table calls each person, by the map's two columns that best fit the genotypes and the table."""
    genotype_ids = max((spelled_as(c, people) for c in sample_map), key=lambda column: overlap(column, people))
    others = [column for column in sample_map.get_columns() if column.name != genotype_ids.name] or [genotype_ids]
    table_ids = max(others, key=lambda column: overlap(column, mentioned))
    pairs = pl.DataFrame({"old": genotype_ids, "new": table_ids}).drop_nulls().unique()
    pairs = pairs.filter(pl.col("new").is_in(mentioned.implode()) & pl.col("old").is_in(people.implode()))
    if len(repeated := pairs.filter(pl.col("old").is_duplicated())):
        raise InputError(f"The sample map gives {repeated['old'][0]} several samples. Keep one per person.")
    return people.replace_strict(pairs["old"], pairs["new"], default=None, return_dtype=pl.String)


def _transposed(cells: pl.DataFrame, header: pl.Series, ids: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    """Each row is named by the first column, or by the fourth in a BED file of molecular traits."""
    first_person = header.is_in(ids.drop_nulls().implode()).arg_max() or 0
    is_bed = first_person >= 4 and header[0].lstrip("#").lower() in ("chr", "chrom", "chromosome")
    labels = cells.to_series(3 if is_bed else 0).fill_null("")
    if first_person == 0 or labels.is_duplicated().any():
        labels = pl.Series([f"row_{number}" for number in range(1, len(cells) + 1)])
    return header[first_person:], cells[:, first_person:].transpose(column_names=labels)
