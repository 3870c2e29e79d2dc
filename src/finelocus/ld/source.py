"""What every source of LD offers: rows, so that no step needs the whole matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.rows import RowSource, fill_rows


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Kernels compile once per array type, and a memory-mapped store is read-only, so all stores are."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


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

    def take(self, variants: NDArray[np.integer], multiplier: Floats | float = 1.0) -> LDRows:
        """These variants in this order, each multiplied by a number: -1 counts the other allele."""
        s = self.source
        factors = np.ascontiguousarray(s.factors[:, variants] * multiplier, np.float32)
        return LDRows(s._replace(stored=s.stored[variants], scale=s.scale[variants] * multiplier, factors=factors))

    def plus(self, factors: NDArray[np.floating], polarity: float) -> LDRows:
        """The LD with ``polarity`` times factorsᵀ·factors added."""
        s = self.source
        polarities = np.concatenate([s.polarity, np.full(len(factors), polarity)], dtype=np.float32)
        return LDRows(s._replace(factors=np.concatenate([s.factors, factors], dtype=np.float32), polarity=polarities))

    def rows(self, variants: ArrayLike) -> Singles:
        """The LD of each of ``variants`` with every variant."""
        wanted = np.array(variants, np.int64, ndmin=1)
        rows = np.empty((len(wanted), len(self)), np.float32)
        fill_rows(self.source, wanted, rows)
        return rows

    def among(self, variants: NDArray[np.integer]) -> Singles:
        """The square matrix of LD among ``variants``."""
        return self.take(variants).rows(np.arange(len(variants)))


@dataclass(frozen=True, eq=False)
class Selection:
    """What an LD source can serve of the variants asked for."""

    rows: LDRows  # one per variant asked for; those that are unusable must not be read
    unusable: dict[str, NDArray[np.bool_]]  # reason, and the variants to which it applies
    repairs: list[str] = field(default_factory=list)
    variance: Floats | None = None  # of each variant's dosage, where the source knows it


class LD(ABC):
    """A source of LD. ``name`` stands for it in messages."""

    name: str
    n_variants: int
    n_people: int | None = None

    @abstractmethod
    def select(self, index: Integers) -> Selection:
        """Check these distinct variants, and serve their rows."""
