"""The model of one study or several: every term of its posterior, on the kernels' scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.kernels.cache import RowCache, empty_cache
from finelocus.kernels.conditional import Terms, Work, empty_work
from finelocus.kernels.patterns import Patterns
from finelocus.ld import LDRows
from finelocus.priors.configuration import log_elementary_symmetric

MAX_COUNT = 50


@dataclass(frozen=True, eq=False)
class Model:
    """What ``build_model`` makes and the engines read. It has only the variants that can be causal, strongest first."""

    terms: Terms
    ld: tuple[LDRows, ...]  # by study; 0 for a variant of which it says nothing
    information: Floats  # by study and variant: 1 if measured in full, less if completed, 0 if the study says nothing
    variants: Integers  # each one's row of the input, which for several studies is their union
    n_input: int
    pivots: tuple[Integers, ...]  # by study: variants that between them tag the associated ones
    patterns: Patterns | None  # for several studies

    def __len__(self) -> int:
        return len(self.variants)

    def take(self, order: Integers) -> Model:
        """These variants, in this order."""
        terms, patterns, place = self.terms, self.patterns, np.full(len(self), -1)
        place[order] = np.arange(len(order))
        by_study = {name: getattr(terms, name).take(order, axis=1) for name in ("scores", "tau")}
        if patterns is not None and self.correlated:
            patterns = patterns._replace(
                whitening=patterns.whitening[order], scores=patterns.scores.take(order, axis=1)
            )
        return replace(
            self,
            terms=terms._replace(log_weight=terms.log_weight[order], **by_study),
            ld=tuple(rows.take(order) for rows in self.ld),
            information=self.information[:, order],
            variants=self.variants[order],
            pivots=tuple(place[pivots][place[pivots] >= 0] for pivots in self.pivots),
            patterns=patterns,
        )

    def workspace(self) -> tuple[RowCache, Work]:
        """An empty row cache and scratch space. They are valid while this model is alive."""
        longest = min(len(self), MAX_COUNT)
        cache = empty_cache([rows.source for rows in self.ld], 2 * longest)
        return cache, empty_work(self.terms, longest, self.correlated)

    @property
    def correlated(self) -> bool:
        """Whether this is a joint model of studies with people in common."""
        return self.patterns is not None and len(self.patterns.omega) > 0

    @cached_property
    def weighted(self) -> bool:
        """Whether some variants are likelier than others beforehand."""
        return bool(self.terms.log_weight.any())

    def log_total_weight(self, cap: int) -> Floats:
        """The log of the summed weight of all configurations, at each count up to ``cap``."""
        if self.weighted:
            return log_elementary_symmetric(np.exp(self.terms.log_weight, dtype=np.float64), cap)
        k = np.arange(cap)
        return np.concatenate([[0], np.cumsum(np.log((len(self) - k) / (k + 1)))])

    def per_input(self, values: Floats | Singles, filler: float = 0.0) -> Floats:
        """Spread the last axis over the input's variants, with ``filler`` for those left out."""
        spread = np.full((*values.shape[:-1], self.n_input), filler)
        spread[..., self.variants] = values
        return spread

    def input_rows(self, configurations: Integers) -> Integers:
        """Configurations in terms of the input's variants, keeping -1 as padding."""
        return np.append(self.variants, -1)[configurations]
