"""Variants that the statistics lack, but that may be the cause of a signal."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers

DESCRIPTION = ("variant_id", "chromosome", "position", "effect_allele", "other_allele")


@dataclass(frozen=True, eq=False)
class Untested:
    """In the evidence and the sets, each is counted with its stand-in: the tested variant in closest LD with it."""

    stand_in: Integers = field(default_factory=lambda: np.empty(0, np.int64))  #: rows of the input
    r: Floats = field(default_factory=lambda: np.empty(0))  #: with the stand-in
    inclusion: Floats = field(default_factory=lambda: np.empty((0, 0)))  #: count by untested variant
    #: untested variant by DESCRIPTION; empty where not known
    described: NDArray[np.str_] = field(default_factory=lambda: np.empty((0, len(DESCRIPTION)), str))

    def __len__(self) -> int:
        return len(self.stand_in)

    def pip(self, counts: Floats) -> Floats:
        """Each one's probability of being causal, when the counts have these probabilities."""
        return counts @ self.inclusion if len(self) else np.empty(0)

    def borrowed_by_count(self, rows: Integers) -> Floats:
        """By count: the part of these input variants' probabilities that belongs to the untested."""
        return self.inclusion @ (self.stand_in[:, None] == rows)

    def borrowed(self, counts: Floats, n_input: int) -> Floats:
        """The part of each input variant's probability that belongs to those for which it stands in."""
        return np.bincount(self.stand_in, self.pip(counts), n_input).astype(float)
