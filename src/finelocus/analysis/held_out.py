"""Enrichments for each part of a study, learnt from the other parts, and the evidence that they help."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from finelocus.analysis.enrichment import Enrichments, Lesson, learn_enrichments
from finelocus.arrays import Flags, Integers

MIN_LOCI = 10  # with a signal, to learn from
MIN_GAIN = 3.0  # in held-out log evidence: odds of 20 to 1 over even weights


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Enrichments are None where there were too few loci."""

    overall: Enrichments | None
    by_fold: list[Enrichments | None]
    gain: float  #: in log evidence, summed over the loci, each under the enrichments of its fold
    gain_se: float

    @classmethod
    def learn(cls, lessons: Sequence[Lesson], folds: Integers, teachers: Sequence[Flags]) -> HeldOut:
        """``folds`` gives each lesson's fold, and ``teachers`` the lessons from which each fold may learn."""
        by_fold = [learnt_from(list(compress(lessons, own))) for own in teachers]
        gains = [own.log_gain(lesson) for lesson, fold in zip(lessons, folds, strict=True) if (own := by_fold[fold])]
        spread = float(np.std(gains) * np.sqrt(len(gains))) if gains else 0.0
        return cls(learnt_from(lessons), by_fold, float(np.sum(gains)), spread)

    @property
    def needed(self) -> float:
        """The gain that is more than chance."""
        return max(MIN_GAIN, 2 * self.gain_se)

    @property
    def helps(self) -> bool:
        return self.gain >= self.needed

    def record(self) -> dict[str, Any]:
        """As JSON."""
        each = [own and {k: v.tolist() for k, v in vars(own).items()} for own in (self.overall, *self.by_fold)]
        return vars(self) | {"overall": each[0], "by_fold": each[1:]}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> HeldOut:
        each = [
            own and Enrichments(**{name: np.array(values) for name, values in own.items()})
            for own in (record["overall"], *record["by_fold"])
        ]
        return cls(each[0], each[1:], record["gain"], record["gain_se"])


def learnt_from(lessons: Sequence[Lesson]) -> Enrichments | None:
    return learn_enrichments(lessons) if len(lessons) >= MIN_LOCI else None
