"""Bayes' rule over a table of configurations, for Bayes factors from any source."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.priors.configuration import ConfigurationPrior, Members, checked_table

MAX_SEARCH = 10_000  # configurations tried, beyond the table's own, for an example of one that is missing


@dataclass(frozen=True, eq=False)
class ConfigurationPosterior:
    """What a table of Bayes factors and a prior imply. The three arrays over counts are indexed by k."""

    pip: Floats
    count_prior: Floats  #: q_k
    count_posterior: Floats  #: P(K = k | data)
    log_evidence: Floats = field(repr=False)  #: log A_k; NaN where the table does not determine it
    configurations: dict[Members, float] = field(repr=False)  #: the posterior probability of each
    log_bayes_factor: float  #: log Σ q_k A_k, over the table: the whole model against the reference
    missing_prior_mass: float = 0.0  #: of the configurations that the table omits
    warnings: tuple[str, ...] = ()


def posterior_from_bayes_factors(
    bayes_factors: Mapping[Any, float], prior: ConfigurationPrior, *, log: bool = False, allow_missing: bool = False
) -> ConfigurationPosterior:
    """Combine ``{configuration: Bayes factor}``, all against one reference, with a prior.

    With ``log``, the values are natural logs. A table that omits a configuration with prior mass is refused. With
    ``allow_missing``, the result is instead conditional on the listed configurations, and carries a warning.
    """
    if not isinstance(prior, ConfigurationPrior):
        raise InputError(f"The prior is {prior!r}. Give ConfigurationPrior(count_prior, n_variants).")
    table = checked_table(bayes_factors, prior.n_variants, "The table of Bayes factors")
    sizes = np.array([len(members) for members in table])
    log_bf, log_q = _log_bayes_factors(table, log), prior.log_count_probabilities
    log_share = np.array([prior.log_share(members) for members in table])
    listed = Counter(sizes[log_share > -np.inf].tolist())

    notes, missing_mass = [], 0.0
    needed = (int(k) for k in np.flatnonzero(log_q > -np.inf))
    if (short := next((k for k in needed if listed[k] < prior.n_configurations(k)), None)) is not None:
        missing_mass = max(1 - math.fsum(np.exp(log_q[sizes] + log_share)), 0.0)
        problem = (
            f"The table of Bayes factors omits configurations with a prior mass of {missing_mass:.3g}, "
            f"such as {_missing_example(table, prior, short)}."
        )
        if not allow_missing:
            raise InputError(f"{problem} Add them, use a prior that rules them out, or pass allow_missing=True.")
        notes.append(f"{problem} The posterior assumes that none of them is the true one.")
        warnings.warn(notes[0], stacklevel=2)

    log_joint = log_q[sizes] + log_share + log_bf
    log_total = float(np.logaddexp.reduce(log_joint))
    if log_total == -math.inf:
        raise InputError("Every configuration with prior mass has a Bayes factor of 0. Check the table and the prior.")
    probability = np.exp(log_joint - log_joint.max())
    probability /= probability.sum()
    members = np.array([variant for configuration in table for variant in configuration], np.intp)
    n_counts = min(max(sizes.max() + 1, prior.count_prior.length or 0), prior.n_variants + 1)
    log_evidence = np.full(n_counts, np.nan)
    for k, found in listed.items():
        if found == prior.n_configurations(k):
            log_evidence[k] = np.logaddexp.reduce((log_share + log_bf)[sizes == k])
    return ConfigurationPosterior(
        pip=np.minimum(np.bincount(members, np.repeat(probability, sizes), prior.n_variants), 1.0),
        count_prior=np.exp(log_q[:n_counts]),
        count_posterior=np.minimum(np.bincount(sizes, probability, n_counts), 1.0),
        log_evidence=log_evidence,
        configurations=dict(zip(table, probability.tolist(), strict=True)),
        log_bayes_factor=log_total,
        missing_prior_mass=missing_mass,
        warnings=(*prior.warnings, *notes),
    )


def _log_bayes_factors(table: dict[Members, float], already_logs: bool) -> Floats:
    values = np.array(list(table.values()))
    if already_logs:
        return values
    if values.min() < 0:
        raise InputError(
            f"The Bayes factor of {list(table)[values.argmin()]} is negative ({values.min():g}). "
            "If the table holds natural logs, pass log=True."
        )
    with np.errstate(divide="ignore"):
        return np.log(values)


def _missing_example(table: dict[Members, float], prior: ConfigurationPrior, k: int) -> str:
    for members, _ in zip(combinations(range(prior.n_variants), k), range(len(table) + MAX_SEARCH), strict=False):
        if members not in table and prior.log_share(members) > -math.inf:
            return str(members) if members else "the empty one, (), whose Bayes factor against itself is 1"
    return f"some of size {k}"
