"""Finding the people of a genotype file in other tables."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.text import read_table

MAX_ID_COLUMN = 200  # ids are sought no further to the right


def id_column(table: pl.DataFrame, people: pl.Series) -> tuple[pl.Series, list[str]]:
    """The ids that best match ``people``, and the columns that they take up: IID, FID IID, or FID_IID."""
    first, *rest = table.get_columns()
    choices = [(first, [first.name])]
    if rest:  # in a tie, FID equals IID
        choices = [(rest[0], table.columns[:2]), *choices, (first + "_" + rest[0], table.columns[:2])]
    if not any(overlap(ids, people) for ids, _ in choices):
        choices = [(column, [column.name]) for column in table[:, :MAX_ID_COLUMN]]
    return max(choices, key=lambda choice: overlap(choice[0], people))


def overlap(ids: pl.Series, people: pl.Series) -> int:
    """How many of ``people`` are among ``ids``."""
    return int(people.is_in(ids.drop_nulls().implode()).sum())


def no_shared_people(name: str | Path, ids: pl.Series, genotypes: str, people: pl.Series, remedy: str) -> InputError:
    return InputError(
        f"{name} shares no person with {genotypes}: it has ids such as {ids.drop_nulls().tail(2).to_list()}, and the "
        f"genotypes have {people.head(2).to_list()}. {remedy}"
    )


def listed_people(keep: str | Path | Sequence[str], people: pl.Series, genotypes: str) -> tuple[NDArray[np.intp], int]:
    """The indices of the people in a list or a file, and the length of that list."""
    if isinstance(keep, str | os.PathLike):
        name, ids = str(keep), id_column(read_table(keep, header=False), people)[0]
    else:
        name, ids = "keep", pl.Series([str(person) for person in keep], dtype=pl.String)
    kept = np.flatnonzero(people.is_in(ids.implode()).to_numpy())
    if len(kept) == 0:
        raise no_shared_people(name, ids, genotypes, people, "List one id per line, or FID and IID.")
    return kept, len(ids)
