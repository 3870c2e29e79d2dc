"""Tables of phenotypes and covariates, with people in rows or in columns, put in the order of the genotypes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.people import id_column, no_shared_people, overlap
from finelocus.io.text import MISSING, as_numbers, open_table, read_table

MAX_CATEGORIES = 200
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
        numbers = np.array(as_numbers(self.values[column], self.name).to_numpy())
        if np.any(numbers == -9) and not np.any((numbers < -6) & (numbers != -9)):
            self._read_as_missing(numbers, -9, column)
        return numbers

    def trait(self, column: str) -> Floats:
        numbers = self.numbers(column)
        if self.plink and set(np.unique(numbers[np.isfinite(numbers)])) == {0, 1, 2}:
            self._read_as_missing(numbers, 0, column)
        return numbers

    def design(self, columns: list[str]) -> Floats:
        """People by covariates. A column of words, in any letter case, becomes an indicator for each but the first."""
        parts = []
        for column in columns:
            text = self.values[column].str.to_lowercase()
            if 2 * text.cast(pl.Float64, strict=False).count() > text.count():
                parts.append(self.numbers(column))
                continue
            categories = text.drop_nulls().unique().sort()
            if not 0 < len(categories) <= min(MAX_CATEGORIES, text.count() // 2):
                raise InputError(f"{self.name}: {column} has {len(categories):,} categories. Leave that column out.")
            parts += [(text == category).cast(pl.Float64).to_numpy() for category in categories[1:]]
        return np.array(parts).reshape(len(parts), len(self.values)).T

    def _read_as_missing(self, numbers: Floats, code: int, column: str) -> None:
        count = np.sum(numbers == code)
        self.warnings.append(f"{self.name}: {count:,} values of {code} in {column} were read as missing, as in PLINK.")
        numbers[numbers == code] = np.nan


def read_people_table(table: Any, people: pl.Series, genotypes: str, sample_map: Any = None) -> PeopleTable:
    """Read a file or a frame. ``sample_map`` is a table that pairs its ids with the genotypes', if they differ."""
    name = str(table) if isinstance(table, str | Path) else "the table"
    cells, header = _cells(table)
    ids = people
    if sample_map is not None:
        mentioned = pl.concat([header, *cells[:, :2].get_columns()])
        ids = max(people, _renamed(people, _cells(sample_map)[0], mentioned), key=lambda own: overlap(mentioned, own))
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
    values = values.select(pl.all().gather(rows).replace(list(MISSING), None))
    return PeopleTable(name, values, any(name.lstrip("#").upper() in _PLINK_ID_NAMES for name in cells.columns[:2]))


def _is_spare(column: pl.Series) -> bool:
    """A separator at the end of each line leaves a column with no name and no values."""
    return column.name.startswith("column_") and column.count() == 0


def _cells(table: Any) -> tuple[pl.DataFrame, pl.Series]:
    """A table as text, and its column names."""
    if isinstance(table, str | Path):
        layout = open_table(table)
        cells = read_table(table, header=layout.has_header or _starts_with_names(table))
    else:
        is_indexed = hasattr(table, "iloc") and (table.index.name or table.index.dtype.kind not in "iu")
        frame = table if isinstance(table, pl.DataFrame) else pl.from_pandas(table, include_index=bool(is_indexed))
        cells = frame.select(pl.all().cast(pl.String))
    return cells, pl.Series(cells.columns)


def _starts_with_names(path: str | Path) -> bool:
    """A header of numeric ids, as in a biobank's transposed table: whole numbers above rows that are not."""
    top = read_table(path, header=False).head(2)
    whole = [all(str(field).isdigit() for field in row[-5:]) for row in top.iter_rows()]
    return top.width > 10 and whole == [True, False]


def _renamed(people: pl.Series, sample_map: pl.DataFrame, mentioned: pl.Series) -> pl.Series:
    """What the table calls each person, by the map's two columns that best fit the genotypes and the table."""
    genotype_ids = max(sample_map.get_columns(), key=lambda column: overlap(column, people))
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
