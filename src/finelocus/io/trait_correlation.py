"""Read a matrix of correlations between traits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.text import read_table


def read_trait_correlation(path: str | Path, names: Sequence[str]) -> NDArray[np.float64]:
    """The matrix in the order of ``names``. A file with labels may have another order, and further traits."""
    table = read_table(path)
    table = table.select(column.name for column in table if column.count() or table.is_empty())
    labels = [] if table.columns[0] == "column_1" else table.columns[-len(table) :]
    if table.width == len(table) + 1:
        row_labels, table = table.to_series().to_list(), table[:, 1:]
        if labels:
            by_label = {label.lower(): label for label in labels}
            columns = [by_label.get(str(label).lower(), "") for label in row_labels]
            if sorted(columns) != sorted(labels):
                raise InputError(f"{path} names its rows and columns differently. Give both the same traits.")
            table = table.select(pl.selectors.by_name(columns))
        labels = row_labels
    matrix = table.select(pl.all().cast(pl.Float64, strict=False)).to_numpy()
    if table.width != len(table) or not np.isfinite(matrix).all():
        odd = "".join(f" It holds {cell!r}." for cell in table.to_numpy()[~np.isfinite(matrix)][:1] if cell)
        raise InputError(f"{path} is not a square matrix of numbers.{odd} Give a row and a column for each trait.")
    if not labels:
        return matrix
    if absent := [name for name in names if name not in labels]:
        raise InputError(f"{path} has no trait called {absent[0]}. Use its labels as --name, or remove them.")
    order = [labels.index(name) for name in names]
    return matrix[np.ix_(order, order)]
