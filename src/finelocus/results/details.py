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
            intervals = np.array([_intervals(weight[:, j], effects[:, j, 2:], pip[j]) for j in range(len(pip))]).T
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
    ld: LDRows  # in place of the study's. Of a caller's matrix, it is a copy of a few rows
    readable: Integers  # the input's variants whose rows of ``ld`` may be read

    @cached_property
    def details(self) -> Details:
        from finelocus.fitting.effects import work_out

        return work_out(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """The details themselves are smaller than the study."""
        return Details, tuple(vars(self.details).values())


def _intervals(weight: Floats, quantiles: Singles, pip: float) -> list[float]:
    """The interval of a mixture over counts; then that of the same with mass 1 - pip at 0."""
    weight, quantiles = weight[weight > 0], quantiles[weight > 0]
    grid = np.sort(quantiles.ravel())
    cdf = weight @ [np.interp(grid, knots, QUANTILES, 0, 1) for knots in quantiles]
    lower, upper = np.interp(INTERVAL, cdf, grid)
    if pip < INTERVAL[0]:
        return [lower, upper, 0, 0]
    below = np.interp([level / pip for level in INTERVAL], cdf, grid, right=np.inf)
    above = np.interp([1 - (1 - level) / pip for level in INTERVAL], cdf, grid, left=-np.inf)
    return [lower, upper, *np.where(below < 0, below, np.maximum(above, 0))]
