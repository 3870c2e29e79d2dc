"""Prior weights from a file of their own."""

from __future__ import annotations

import os
import re
from copy import copy, deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.annotations import VariantTable, files_of, split_columns
from finelocus.io.sumstats.formats import key
from finelocus.locus import Locus
from finelocus.prepare.excerpt import Excerpt, Reach
from finelocus.prepare.provenance import describe_input

USUAL_COLUMNS = ("snpvar", "snpvarbin", "weight", "weights", "priorweight", "prior")
NO_WEIGHT = "no weight: given the median"
_LIKE_A_FILE = r"(?i)\{chromosome\}|\.(parquet|tsv|csv|txt|b?gz|zst)$"


def weights_file(weights: str | os.PathLike[str] | None) -> str | None:
    """FILE[:COLUMN] with the file's whole path, or None if ``weights`` is a column of the statistics."""
    if weights is None:
        return None
    path, column = split_columns(weights)
    is_file = os.path.isfile(path) or os.path.isdir(os.path.dirname(weights)) or re.search(_LIKE_A_FILE, path)
    if isinstance(weights, str) and not is_file:
        return None
    return f"{path}:{column}" if column else path


def read_weights(spec: str, reach: Reach, folder: Path) -> Excerpt:
    """Set aside the weights that some loci need."""
    path, column = split_columns(spec)

    def choose(table: VariantTable) -> list[str]:
        if column:
            return [table.named(column)]
        usual = [name for wanted in USUAL_COLUMNS for name in table.names if key(name) == wanted]
        if not usual and len(table.names) != 1:
            raise InputError(
                f"{table.path} has no column called SNPVAR or weight. Name the one to use, as in --weights FILE:COLUMN."
                f" Its other columns are: {', '.join(table.names[:30]) or 'none'}."
            )
        return (usual or table.names)[:1]

    excerpt = Excerpt.read(path, choose, reach, folder, "weights")
    [(low, high)] = excerpt.extremes
    if low is None or not high or low < 0:
        fault = "a negative weight" if low and low < 0 else "no weight above 0 within the loci"
        raise InputError(f"{path}: {excerpt.names[0]} has {fault}. Give positive weights, and not their logarithms.")
    return excerpt


def weighted(locus: Locus, excerpt: Excerpt, folder: Path) -> Locus:
    """A copy of the locus with a ``weight`` column. A variant that has none gets the median, and a status."""
    assert locus.variants is not None
    weights = excerpt.values(locus.variants, folder)[:, 0].astype(float)
    lacking, known = np.isnan(weights) & locus.used, weights[locus.used & (weights > 0)]
    weights[lacking] = np.median(known) if len(known) else 1
    locus, status = copy(locus), locus.status.copy()
    status[lacking] = [f"{before}; {NO_WEIGHT}".removeprefix("ok; ") for before in status[lacking]]
    locus.variants = locus.variants.with_columns(weight=pl.Series(weights, nan_to_null=True))  # type: ignore[union-attr]
    locus.status, locus.provenance = status, deepcopy(locus.provenance)
    lack = f"{lacking.sum():,} of {locus.used.sum():,} variants have no weight in {excerpt.path}, and got the median."
    locus.provenance.setdefault("notes", []).append(f"The weights are {excerpt.names[0]} in {excerpt.path}.")
    if 2 * lacking.sum() > locus.used.sum():
        locus.warnings = [*locus.warnings, Doubt(lack, "weights")]
    elif lacking.any():
        locus.provenance["notes"].append(lack)
    return locus


def with_weights(locus: Locus, weights: str | os.PathLike[str]) -> Locus:
    """A copy of the locus with the prior weights of a file, given as FILE or FILE:COLUMN.

    Variants are matched by position and alleles, or by id where a position is lacking.
    """
    if locus.variants is None:
        raise InputError("The locus does not say what its variants are. Give Locus a table of variants.")
    reach = Reach.of(locus.variants)
    with TemporaryDirectory() as folder:
        excerpt = read_weights(os.fspath(weights), reach, Path(folder))
        excerpt.check([locus.variants], Path(folder))
        locus = weighted(locus, excerpt, Path(folder))
    files = files_of(excerpt.path, reach.spans.chromosomes or None)
    locus.provenance.setdefault("inputs", []).extend(describe_input("weights", path) for path, _ in files)
    return locus
