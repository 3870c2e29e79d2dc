"""Stack several studies into one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.errors import InputError
from finelocus.kernels.conditional import FREEDOM, Terms
from finelocus.kernels.patterns import Patterns
from finelocus.matching.union import Alignment
from finelocus.model.effect_table import effect_table
from finelocus.model.model import MAX_COUNT, Model
from finelocus.model.single import single_study
from finelocus.model.study import CheckedStudy
from finelocus.priors.effect import Normal, PiMOM
from finelocus.priors.sharing import PatternPrior


@dataclass(frozen=True, eq=False)
class Stack:
    """Checked studies, and where each variant of their union is in each."""

    studies: Sequence[CheckedStudy]
    names: Sequence[str]
    alignment: Alignment

    @cached_property
    def places(self) -> Integers:
        """Study by variant: its position in that study's arrays, or -1 if it cannot be causal there."""
        places = []
        for study, rows in zip(self.studies, self.alignment.rows, strict=True):
            place = np.full(len(study.locus) + 1, -1)
            place[study.variants] = np.where(study.information > 0, np.arange(len(study.variants)), -1)
            places.append(place[rows])
        return np.array(places)

    @cached_property
    def signs(self) -> Floats:
        """Turns each study's z and LD to the union's effect allele. 0 where the study lacks the variant."""
        own = [np.sign(study.to_user)[place] for study, place in zip(self.studies, self.places, strict=True)]
        return np.where(self.places >= 0, own * self.alignment.sign, 0)

    @cached_property
    def z(self) -> Floats:
        """Study by variant, for the union's effect allele."""
        return self.signs * [study.z[place] for study, place in zip(self.studies, self.places, strict=True)]

    def check_shared(self) -> None:
        """Refuse a study that has no variant in common with the rest."""
        present = self.places >= 0
        for name, own in zip(self.names, present, strict=True):
            if len(present) > 1 and not np.any(own & (present.sum(axis=0) > 1)):
                raise InputError(
                    f"{name} shares no usable variant with the others. Check that all cover the same region, on the "
                    "same genome build."
                )


def joint_model(
    stack: Stack,
    priors: Sequence[PiMOM | Normal],
    weights: Floats | None,
    sharing: PatternPrior,
    correlation: Floats | None,
) -> Model:
    """The joint model. With a ``correlation`` the studies are of one population, and all take the first's LD."""
    parts = [
        single_study(study, prior, None, keep_all=True) for study, prior in zip(stack.studies, priors, strict=True)
    ]
    weight = np.any(stack.places >= 0, axis=0) * (1.0 if weights is None else weights)
    variants = np.flatnonzero(weight)
    if len(variants) == 0:
        raise InputError("No variant can be causal: each has weight 0. Check the weights.")
    variants = variants[np.argsort(-np.square(stack.z[:, variants]).sum(axis=0).astype(np.float32), kind="stable")]
    places, present = stack.places[:, variants], stack.places[:, variants] >= 0
    sign = present * 1.0 if correlation is None else stack.signs[:, variants] * stack.signs[0, variants]

    def stacked(name: str, factor: NDArray[Any]) -> Singles:
        return np.array(
            [getattr(p.terms, name)[0, own] for p, own in zip(parts, places, strict=True)] * factor, np.float32
        )

    scores, tau = stacked("scores", sign), stacked("tau", present * 1.0)
    studies = np.concatenate([part.terms.studies for part in parts])
    ld = tuple(part.ld[0].take(own, factor) for part, own, factor in zip(parts, places, sign, strict=True))
    n_studies, gain = len(parts), 1.0
    omega: NDArray[Any] = np.empty((0, 0))
    if correlation is not None:
        studies[:, FREEDOM], ld, omega = 0, (ld[0],) * n_studies, np.linalg.inv(correlation)
        gain = float(omega.diagonal().max())
    largest = max(part.largest_z for part in parts) * np.sqrt(gain)
    table = effect_table(priors[0], tau[present].min(), gain * tau.max(), largest)
    log_weight = np.log(weight[variants] / weight.max()).astype(np.float32)
    n_effects = min(len(variants), MAX_COUNT) * len(omega)
    patterns = Patterns(
        *sharing.terms,
        omega=omega,
        factor=np.empty((n_effects, n_effects + 1)),
        effects=np.empty((2, n_effects), np.int64),
        loadings=np.empty((len(omega), n_effects)),
        moments=np.empty((len(omega), len(omega) + 1)),
        particles=np.zeros((len(variants), 1 + len(omega)), np.int64),
        held=np.full(1 + n_studies, -1),
    )
    pivots = tuple(np.flatnonzero(np.isin(own, part.pivots[0])) for part, own in zip(parts, places, strict=True))
    terms = Terms(scores, stacked("extra", present * 1.0), tau, log_weight, studies, table)
    return Model(terms, ld, variants, stack.places.shape[1], pivots, largest, patterns)
