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
from finelocus.model.study import CheckedStudy


@dataclass(frozen=True, eq=False)
class Stack:
    """Checked studies, and where each variant of their union is in each."""

    studies: Sequence[CheckedStudy]
    names: Sequence[str]
    alignment: Alignment

    @cached_property
    def places(self) -> Integers:
        """Study by variant: its position in that study's arrays, or -1 if that study says nothing of it."""
        places = []
        for study, rows in zip(self.studies, self.alignment.rows, strict=True):
            place = np.full(len(study.locus) + 1, -1)
            place[study.variants] = np.where(study.information > 0, np.arange(len(study.variants)), -1)
            places.append(place[rows])
        return np.array(places)

    @cached_property
    def signs(self) -> Floats:
        """Turns each study's z and LD to the union's effect allele. 0 where the study lacks the variant."""
        own = [study.sign[place] for study, place in zip(self.studies, self.places, strict=True)]
        return np.where(self.places >= 0, own * self.alignment.sign, 0)

    @cached_property
    def z(self) -> Floats:
        """Study by variant, for the union's effect allele."""
        return self.signs * [study.z[place] for study, place in zip(self.studies, self.places, strict=True)]

    @property
    def measured(self) -> NDArray[np.bool_]:
        """Study by variant: whether the study has a usable statistic of its own."""
        return (self.places >= 0) & (self.alignment.rows >= 0)

    def check_shared(self) -> None:
        """Refuse a study that has no variant in common with the rest."""
        present = self.measured
        for name, own in zip(self.names, present, strict=True):
            if len(present) > 1 and not np.any(own & (present.sum(axis=0) > 1)):
                raise InputError(
                    f"{name} shares no usable variant with the others. Check that all cover the same region, on the "
                    "same genome build."
                )
