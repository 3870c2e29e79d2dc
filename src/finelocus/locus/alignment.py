"""Put labelled values in the order of a locus's variants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.ld import LD
from finelocus.ld.labels import Labels, are_row_numbers, labels_of


def places_of(wanted: Labels, labels: Labels, name: str) -> Integers:
    """Where each wanted label is among ``labels``, or -1."""
    if wanted == labels:
        return np.arange(len(wanted))
    place = {label: i for i, label in enumerate(labels)}
    found = np.array([place.get(label, -1) for label in wanted], np.int64)
    present = found[found >= 0]
    if len(present) and (len(place) < len(labels) or len(np.unique(present)) < len(present)):
        raise InputError(f"{name} cannot be aligned by its index, as labels repeat. Give an array in the right order.")
    return found


def order_of(labels: Labels | None, known: Sequence[Labels], name: str) -> Integers | slice:
    """What puts values with these labels in the order of ``known``: one or more ways to name the same things."""
    if labels is None:
        return slice(None)
    for wanted in known:
        places = places_of(wanted, labels, name)
        if (places >= 0).all():
            return places
        if (places >= 0).any():
            raise InputError(
                f"{name}: its index lacks {(places < 0).sum():,} of {len(places):,} labels, such as "
                f"{wanted[places.argmin()]}. Give a value for each, or an array in the right order."
            )
    if are_row_numbers(labels) and np.all(np.diff(np.array(labels)) > 0):
        return slice(None)
    raise InputError(
        f"{name}: its index ({labels[0]}, …) matches no id of the other inputs, so its order cannot be checked. "
        "Label both by the same ids, or give an array in the right order."
    )


def vector(values: Any, name: str, size: int | None = None, known: Sequence[Labels] | None = None) -> Floats:
    """A copy of ``values`` as numbers. A Series or a mapping is put in the order of ``known``, if that is given."""
    labels = labels_of(values)
    if isinstance(values, Mapping):
        labels, values = list(values), list(values.values())
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: not all values are numbers ({error}). Use NaN for a missing value.") from None
    if numbers.ndim != 1:
        raise InputError(f"{name} has shape {numbers.shape}. Give a one-dimensional array.")
    if known is not None:
        numbers = numbers[order_of(labels, known, name)]
    if size is not None and len(numbers) != size:
        raise InputError(f"{name} has {len(numbers)} values for {size} variants. Give one per variant.")
    return numbers


def variant_labels(variants: Any, statistic: Any, others: Sequence[Any], ld_is_labelled: bool) -> list[Labels]:
    """The ways in which the input names its variants, in the order of the table or else of the first statistic."""
    known = [] if variants is None or (index := labels_of(variants)) is None else [index]
    if variants is not None and "variant_id" in variants.columns:
        known.append(variants["variant_id"].to_list())
    own = labels_of(statistic)
    if own is None or own in known:
        return known or [labels for labels in map(labels_of, others) if labels and not are_row_numbers(labels)][:1]
    if not any(set(own) & set(labels) for labels in known):
        if are_row_numbers(own) or all(map(are_row_numbers, known)):
            return [own, *known]
    elif not ld_is_labelled:
        raise InputError(
            "The statistics' index and the variants table differ in order or content, and the LD has no labels to say "
            "which it follows. Put all three in one order."
        )
    return known


def ld_rows_of(ld_index: Any, source: LD, size: int, known: Sequence[Labels]) -> Integers:
    """Each variant's row of the LD source, or -1: as stated, or else by label, or else by order."""
    if ld_index is not None:
        index = vector(ld_index, "ld_index", size, known)
        present = index[~(index < 0)]
        if len(np.unique(present)) != len(present) or not np.all(
            (present < source.n_variants) & (present // 1 == present)
        ):
            raise InputError(f"ld_index must give each variant its own row of {source.name}, or -1.")
        return np.maximum(index, -1).astype(np.int64)
    if source.labels is not None:
        for wanted in known:
            if (places := places_of(wanted, source.labels, source.name)).max() >= 0:
                return places
        if not are_row_numbers(source.labels) and not all(map(are_row_numbers, known)):
            raise InputError(
                f"{source.name}: its labels ({source.labels[0]}, …) match no variant id. Label both by the same ids, "
                "or give the LD as an array in the order of the statistics."
            )
    if source.n_variants != size:
        raise InputError(
            f"{source.name} has {source.n_variants} variants, but there are {size} statistics. "
            "Give both for the same variants, in the same order."
        )
    return np.arange(size)


def as_polars(table: Any, name: str) -> Any:
    """A polars or pandas table as polars. An index of names becomes ``variant_id``, if there is no such column."""
    import polars as pl

    if isinstance(table, pl.DataFrame):
        return table.clone()
    if not hasattr(table, "iloc") or table.ndim != 2:
        raise InputError(f"{name} is a {type(table).__name__}. Give a polars or pandas DataFrame.")
    columns = {str(key): column.astype(object).where(column.notna(), None).tolist() for key, column in table.items()}
    if (index := labels_of(table)) is not None and not are_row_numbers(index):
        columns.setdefault("variant_id", list(map(str, index)))
    return pl.DataFrame(columns, strict=False)
