"""What every source of LD offers: rows, so that no step needs the whole matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.errors import InputError
from finelocus.kernels.rows import RowSource, fill_rows, fill_square
from finelocus.ld.labels import Labels


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Kernels compile once per array type, and a memory-mapped store is read-only, so all stores are."""
    if type(array) is np.ndarray and not array.flags.writeable:
        return array
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def checked_index(variants: ArrayLike, size: int) -> Integers:
    """Indices, or a mask, as a new array that kernels can follow. They check no bounds themselves."""
    index = np.array(variants, ndmin=1)
    if index.dtype == bool and index.shape == (size,):
        return np.flatnonzero(index)
    if index.ndim != 1 or (len(index) and (index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= size)):
        raise InputError(f"The LD has {size:,} variants. Give a list of their indices, from 0 to {size - 1}.")
    return index.astype(np.int64)


NO_STORE = RowSource(
    doubles=read_only(np.empty((0, 0))),
    singles=read_only(np.empty((0, 0), np.float32)),
    dosages=read_only(np.empty((0, 0), np.uint8)),
    calls=read_only(np.empty((0, 0), np.uint64)),
    totals=np.empty(0),
    kept=np.empty((0, 0), np.float32),
    ledger=np.empty((0, 0), np.int64),
    stored=np.empty(0, np.int64),
    scale=np.empty(0),
    factors=np.empty((0, 0), np.float32),
    polarity=np.empty(0, np.float32),
)


@dataclass(frozen=True, eq=False)
class LDRows:
    """Correlations among a list of variants, read on demand."""

    source: RowSource

    def __len__(self) -> int:
        return len(self.source.stored)

    def __setstate__(self, state: dict[str, RowSource]) -> None:
        source = state["source"]
        for store in (source.doubles, source.singles, source.dosages, source.calls):
            store.flags.writeable = False
        vars(self).update(state)

    def take(self, variants: NDArray[np.integer], multiplier: Floats | float = 1.0) -> LDRows:
        """These variants in this order, each multiplied by a number: -1 counts the other allele."""
        s = self.source
        stored = s.stored[variants]
        if stored.ndim != 1 or np.shape(multiplier) not in ((), stored.shape):
            raise InputError("Give a list of variants, and one multiplier or one for each.")
        factors = s.factors.take(np.arange(len(self))[variants], axis=1)
        factors *= np.asarray(multiplier, np.float32)
        return LDRows(s._replace(stored=stored, scale=s.scale[variants] * multiplier, factors=factors))

    def plus(self, factors: NDArray[np.floating], polarity: float) -> LDRows:
        """The LD with ``polarity`` times factorsᵀ·factors added."""
        s = self.source
        polarities = np.concatenate([s.polarity, np.full(len(factors), polarity)], dtype=np.float32)
        return LDRows(s._replace(factors=np.concatenate([s.factors, factors], dtype=np.float32), polarity=polarities))

    def rows(self, variants: ArrayLike) -> Singles:
        """The LD of each of ``variants`` with every variant."""
        wanted = checked_index(variants, len(self))
        rows = np.empty((len(wanted), len(self)), np.float32)
        fill_rows(self.source, wanted, rows)
        return rows

    def among(self, variants: ArrayLike, multiplier: Floats | float = 1.0) -> Singles:
        """The square matrix of LD among ``variants``, which are multiplied as in ``take``."""
        wanted = checked_index(variants, len(self))
        square = np.empty((len(wanted), len(wanted)), np.float32)
        fill_square(self.take(wanted, multiplier).source, square)
        return square


@dataclass(frozen=True, eq=False)
class Selection:
    """What an LD source can serve of the variants asked for."""

    rows: LDRows  # one per variant asked for; those that are unusable must not be read
    unusable: dict[str, NDArray[np.bool_]]  # reason, and the variants to which it applies
    repairs: list[str] = field(default_factory=list)
    variance: Floats | None = None  # of each variant's dosage, where the source knows it
    fingerprint: int | None = None  # of the values, where they are the caller's to change

    def __post_init__(self) -> None:
        s = self.rows.source
        if len(checked_index(s.stored, max(len(s.doubles), len(s.singles), len(s.dosages), len(s.calls)))) != len(
            s.scale
        ):
            raise InputError("Select variants by their indices.")


class LD(ABC):
    """A source of LD. ``name`` stands for it in messages."""

    name: str
    n_variants: int
    n_people: int | None = None
    labels: Labels | None = None  # of the variants, where the input had any

    @abstractmethod
    def select(self, index: Integers) -> Selection:
        """Check these distinct variants, and serve their rows."""
