"""The parts of a fit that are worked out only when asked for. Like the evidence, they are kept by count."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.ld import LDRows
from finelocus.model.study import CheckedStudy
from finelocus.results.evidence import Evidence, Posterior
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

QUANTILES = np.array([0.001, 0.01, 0.025, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.975, 0.99, 0.999])
INTERVAL = 0.025, 0.975
EFFECT_COLUMNS = tuple(
    f"effect_{kind}{part}" for kind in ("", "averaged_") for part in ("mean", "sd", "lower", "upper")
)


@dataclass(frozen=True, eq=False)
class Details:
    """Arrays behind ``Fit.configurations``, the effect sizes and the figures. "Variant" axes follow the input."""

    configurations: Integers  #: the most probable of each count, padded with -1
    configuration_log_share: Floats  #: log r(C | k)
    configuration_log_bf: Floats
    configuration_posterior: Floats  #: given the count
    effect_variants: Integers
    effects: Singles  #: count, effect variant, then mean, variance and QUANTILES given inclusion; NaN where not known
    signal_groups: Integers
    signal_leads: Integers  #: each one's most probable variant, under the prior that was sampled
    signal_log_bf: Singles  #: signal, variant: the log Bayes factor for the variant as that signal's cause
    signal_ld: Singles  #: signal, variant: r with that lead
    expected_z: Floats  #: from the other variants' z
    expected_z_sd: Floats

    def effect_columns(self, evidence: Evidence, posterior: Posterior) -> dict[str, Floats]:
        """EFFECT_COLUMNS: each variant's effect given its inclusion, and averaged over inclusion."""
        known = np.isfinite(self.effects[..., 0])
        weight = posterior.counts[:, None] * evidence.inclusion[:, self.effect_variants] * known
        columns = np.full((len(EFFECT_COLUMNS), len(posterior.pip)), np.nan)
        columns[4:] = np.where(posterior.pip < INTERVAL[0], 0, np.nan)
        counts, usable = weight.any(axis=1), weight.sum(axis=0) > 0
        if usable.any():
            weight, effects = weight[counts][:, usable], np.nan_to_num(self.effects[counts][:, usable])
            weight /= weight.sum(axis=0)
            variants = self.effect_variants[usable]
            pip, mean = posterior.pip[variants], (weight * effects[..., 0]).sum(axis=0)
            variance = (weight * (effects[..., 1] + (effects[..., 0] - mean) ** 2)).sum(axis=0)
            intervals = _intervals(weight, effects[..., 2:].astype(float), pip)
            averaged = pip * mean, np.sqrt(pip * variance + pip * (1 - pip) * mean**2)
            columns[:, variants] = [mean, np.sqrt(variance), *intervals[:2], *averaged, *intervals[2:]]
        return dict(zip(EFFECT_COLUMNS, columns, strict=True))


@dataclass(frozen=True, eq=False)
class DeferredDetails:
    """All that ``Details`` are worked out from. None of it is the caller's to change."""

    study: CheckedStudy
    settings: Settings
    evidence: Evidence
    candidates: Candidates
    counts: Floats  # the weight of each count
    groups: Integers
    leads: Integers
    signal_ld: Floats  # of each lead with the study's variants
    ld: LDRows  # in place of the likelihood's. Of a caller's matrix, it is a copy of a few rows
    readable: Integers  # the input's variants whose rows of ``ld`` may be read

    @cached_property
    def details(self) -> Details:
        from finelocus.fitting.effects import work_out

        return work_out(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """The details themselves are smaller than the study."""
        return Details, tuple(vars(self.details).values())


def _intervals(weight: Floats, quantiles: Floats, pip: Floats) -> list[Floats]:
    """Each variant's interval under a mixture over counts; then that of the same with mass 1 - pip at 0."""
    main = quantiles[weight.argmax(axis=0), np.arange(len(pip))]
    quantiles = np.where(weight[..., None] > 0, quantiles, main)
    grid, levels = np.sort(np.hstack(list(quantiles)), axis=1), np.tile(QUANTILES, (len(pip), 1))
    cdf = np.einsum("kj,kjg->jg", weight, [_interpolated(grid, knots, levels, 0, 1) for knots in quantiles])
    ends, chance = np.array(INTERVAL), np.maximum(pip, 1e-300)[:, None]
    given = _interpolated(np.tile(ends, (len(pip), 1)), cdf, grid, grid[:, :1], grid[:, -1:])
    below = _interpolated(ends / chance, cdf, grid, grid[:, :1], np.inf)
    above = _interpolated(1 - (1 - ends) / chance, cdf, grid, -np.inf, grid[:, -1:])
    return [*given.T, *np.where(chance < INTERVAL[0], 0, np.where(below < 0, below, np.maximum(above, 0))).T]


def _interpolated(x: Floats, xp: Floats, fp: Floats, left: Floats | float, right: Floats | float) -> Floats:
    """``np.interp`` for each row."""
    place = np.clip((x[..., None] >= xp[:, None]).sum(axis=2), 1, xp.shape[1] - 1)
    x0, x1, f0, f1 = (np.take_along_axis(values, place + step, 1) for values in (xp, fp) for step in (-1, 0))
    inside = f0 + (f1 - f0) * (np.clip(x, x0, x1) - x0) / np.maximum(x1 - x0, 1e-300)
    return np.where(x < xp[:, :1], left, np.where(x > xp[:, -1:], right, inside))
