"""Tables of what a prior implies before any data."""

from __future__ import annotations

import math

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from finelocus.errors import InputError
from finelocus.priors.checks import numbers, positive
from finelocus.priors.configuration import ConfigurationPrior
from finelocus.priors.effect import EffectPrior

SHOWN_TAIL = 1e-4
THRESHOLDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def count_table(prior: ConfigurationPrior) -> pl.DataFrame:
    """``k``, ``prior`` (q_k) and ``at_least`` (P(K ≥ k)). An open-ended prior is shown until that is under 1e-4."""
    q = np.exp(prior.log_count_probabilities)
    at_least = np.minimum(np.cumsum(q[::-1])[::-1], 1)
    last = prior.count_prior.max_count
    rows = max(int(np.count_nonzero(at_least >= SHOWN_TAIL)), 2) if last is None else last + 1
    return pl.DataFrame({"k": np.arange(rows), "prior": q[:rows], "at_least": at_least[:rows]})


def overview_table(prior: ConfigurationPrior) -> pl.DataFrame:
    """One row: E[K], P(K ≥ 1), and the mean, least and greatest prior inclusion probability of a variant."""
    return pl.DataFrame(
        {
            "n_variants": [prior.n_variants],
            "expected_count": [prior.expected_count],
            "any_signal": [abs(math.expm1(prior.log_count_probabilities[0]))],
            "inclusion": [prior.expected_count / prior.n_variants],
            "min_inclusion": [prior.inclusion.min()],
            "max_inclusion": [prior.inclusion.max()],
        }
    )


def effect_table(prior: EffectPrior, thresholds: ArrayLike = THRESHOLDS, *, n: float | None = None) -> pl.DataFrame:
    """``effect`` (x) and ``probability_within`` (P(|β| < x)).

    Given the sample size, a standardised prior also gets ``expected_z``: the |z| that an effect of x would have.
    """
    effects = numbers(thresholds, "thresholds")
    if not np.all(effects >= 0):
        raise InputError("thresholds: a value is negative or missing. Give effect sizes of 0 or more.")
    table = pl.DataFrame({"effect": effects, "probability_within": prior.probability_within(effects)})
    if n is None or prior.scale != "standardised":
        return table
    return table.with_columns(expected_z=pl.col("effect") * math.sqrt(positive(n, "The sample size")))
