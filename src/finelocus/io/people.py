"""Finding the people of a genotype file in other tables."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.text import read_table

MOSTLY_MATCHED = 0.9  # of the shorter list of people
MAX_ID_COLUMN = 200  # ids are sought no further to the right


def id_column(table: pl.DataFrame, people: pl.Series) -> tuple[pl.Series, list[str]]:
    """The ids that best match ``people``, and the columns that they take up: IID, FID IID, or FID_IID."""
    first, *rest = table.get_columns()
    choices = [(first, [first.name])]
    if rest:  # in a tie, FID equals IID
        choices = [(rest[0], table.columns[:2]), *choices, (first + "_" + rest[0], table.columns[:2])]
    choices = [(spelled_as(ids, people), names) for ids, names in choices]
    if not any(overlap(ids, people) for ids, _ in choices):
        choices = [(column, [column.name]) for column in table[:, :MAX_ID_COLUMN]]
    return max(choices, key=lambda choice: overlap(choice[0], people))


def spelled_as(ids: pl.Series, people: pl.Series) -> pl.Series:
    """Undo what R and spreadsheets do to ids, where that leaves no doubt: 007 as 7 or 7.0, HG-1 as HG.1, and case."""
    if overlap(ids, people) >= min(ids.count(), people.count()):
        return ids
    known = pl.DataFrame({"key": _plain(people), "id": people}).drop_nulls().unique("key", keep="none")
    known = known.filter(~pl.col("id").is_in(ids.drop_nulls().implode()))
    found = _plain(ids).replace_strict(known["key"], known["id"], default=None, return_dtype=pl.String)
    return found.fill_null(ids).alias(ids.name) if len(known) else ids


def _plain(ids: pl.Series) -> pl.Series:
    return ids.str.to_uppercase().str.replace(r"^X?0*(\d+)(\.0)?$", "${1}").str.replace_all("-", ".", literal=True)


def unmatched_people(name: str, ids: pl.Series, genotypes: str, people: pl.Series) -> list[str]:
    """A warning if both lists have many people that the other lacks. One list may well be a part of the other."""
    shared, listed = overlap(ids, people), ids.drop_nulls().n_unique()
    if shared >= MOSTLY_MATCHED * min(listed, len(people)) - 1:
        return []
    stranger = ids.filter(~ids.is_in(people.drop_nulls().implode())).drop_nulls()[-1]
    return [
        Doubt(
            f"Only {shared:,} people were matched: {listed - shared:,} of the {listed:,} in {name}, such as "
            f"{stranger}, are not in {genotypes}, which has {len(people) - shared:,} others. "
            "Check that the ids are spelled alike.",
            "people",
        )
    ]


def overlap(ids: pl.Series, people: pl.Series) -> int:
    """How many of ``people`` are among ``ids``."""
    return int(people.is_in(ids.drop_nulls().implode()).sum())


def no_shared_people(name: str | Path, ids: pl.Series, genotypes: str, people: pl.Series, remedy: str) -> InputError:
    return InputError(
        f"{name} shares no person with {genotypes}: it has ids such as {ids.drop_nulls().tail(2).to_list()}, and the "
        f"genotypes have {people.head(2).to_list()}. {remedy}"
    )


def listed_people(
    keep: str | Path | Sequence[str], people: pl.Series, genotypes: str
) -> tuple[NDArray[np.intp], int, list[str]]:
    """The indices of the people in a list or a file, the length of that list, and any warning."""
    if isinstance(keep, str | os.PathLike):
        name, ids = str(keep), id_column(read_table(keep, header=False), people)[0]
    else:
        name, ids = "keep", spelled_as(pl.Series([str(person) for person in keep], dtype=pl.String), people)
    kept = np.flatnonzero(people.is_in(ids.implode()).to_numpy())
    if len(kept) == 0:
        raise no_shared_people(name, ids, genotypes, people, "List one id per line, or FID and IID.")
    return kept, len(ids), unmatched_people(name, ids, genotypes, people)
