"""Several checked studies, lined up on the union of their variants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.matching.union import Alignment
from finelocus.model.study import CheckedStudy, with_untested


@dataclass(frozen=True, eq=False)
class Stack:
    """Checked studies, and where each variant of their union is in each."""

    studies: Sequence[CheckedStudy]
    names: Sequence[str]
    alignment: Alignment

    @cached_property
    def completed(self) -> list[CheckedStudy]:
        """Each study, with the variants that only others measured predicted by its own LD source, if that has them."""
        rows = [own[own >= 0] for own in self._untested[0]]
        return [with_untested(s, own) if len(own) else s for s, own in zip(self.studies, rows, strict=True)]

    @cached_property
    def _untested(self) -> tuple[Integers, Floats]:
        """Study by variant: its row of ``locus.untested`` if it is to be completed, or -1; and the alleles' signs."""
        untested, sign = self.alignment.untested.copy(), self.alignment.sign.copy()
        wanted = self.lacking & self.measured.any(axis=0)
        for s, (study, rows) in enumerate(zip(self.studies, self.alignment.rows, strict=True)):
            if len(blank := np.flatnonzero(wanted[s] & (rows >= 0))):  # in the input, but without a statistic
                listed = np.full(len(study.locus) + 1, -1)
                listed[study.locus.untested["row"].fill_null(-1).to_numpy()] = np.arange(len(study.locus.untested))
                untested[s, blank] = listed[rows[blank]]
                sign[s, blank] *= study.locus.ld_sign[rows[blank]]
        return np.where(wanted, untested, -1), sign

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        """Study by variant: whether the study has a usable statistic of its own."""
        return self._places(self.studies, np.full_like(self.alignment.rows, -1)) >= 0

    @cached_property
    def places(self) -> Integers:
        """Study by variant: its position in the ``completed`` study's arrays, or -1 if that says nothing of it."""
        return self._places(self.completed, self._untested[0])

    @cached_property
    def lacking(self) -> NDArray[np.bool_]:
        """Study by variant: whether it has no statistic there. It does not lack a variant that it conditions away."""
        return ~np.array([np.isin(rows, s.variants) for s, rows in zip(self.studies, self.alignment.rows, strict=True)])

    @cached_property
    def signs(self) -> Floats:
        """Turns each study's z and LD to the union's effect allele. 0 where the study says nothing of the variant."""
        own = [study.sign[place] for study, place in zip(self.completed, self.places, strict=True)]
        return np.where(self.places >= 0, own * self._untested[1], 0)

    @cached_property
    def z(self) -> Floats:
        """Study by variant, for the union's effect allele. 0 where it was not measured."""
        return self.signs * self.measured * [s.z[place] for s, place in zip(self.completed, self.places, strict=True)]

    def _places(self, studies: Sequence[CheckedStudy], completed: Integers) -> Integers:
        places = []
        for study, rows, untested in zip(studies, self.alignment.rows, completed, strict=True):
            size = len(study.locus)
            place = np.full(max(size + untested.max(), study.variants.max()) + 2, -1)
            place[study.variants] = np.where(study.information > 0, np.arange(len(study.variants)), -1)
            places.append(place[np.where(untested >= 0, size + untested, rows)])
        return np.array(places)

    def check_shared(self) -> None:
        """Refuse a study that has no variant in common with the rest."""
        present = self.measured
        for name, own in zip(self.names, present, strict=True):
            if len(present) > 1 and not np.any(own & (present.sum(axis=0) > 1)):
                raise InputError(
                    f"{name} shares no usable variant with the others. Check that all cover the same region, on the "
                    "same genome build."
                )
