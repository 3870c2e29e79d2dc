"""The labels that pandas and polars objects carry."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

Labels = list[Hashable]
AUTOMATIC = re.compile(r"(column_|V|X|)(\d+)")  # what polars, R and pandas call unnamed columns


def labels_of(table: Any, axis: str = "index") -> Labels | None:
    """The labels along ``"index"`` or ``"columns"``, or None where there are none or they only count up."""
    found = getattr(table, axis, None)
    if found is None or callable(found):
        return None
    labels = list(found)
    if len(labels) and (first := AUTOMATIC.fullmatch(str(labels[0]))) and int(first[2]) <= 1:
        prefix, start = first[1], int(first[2])
        if all(str(label) == f"{prefix}{start + i}" for i, label in enumerate(labels)):
            return None
    return labels


def are_row_numbers(labels: Labels) -> bool:
    """Whether labels are what sorting or filtering leaves of a default index, rather than names."""
    return all(isinstance(label, int | np.integer) for label in labels)
