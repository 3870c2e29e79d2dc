"""A Fit as polars tables."""

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers
from finelocus.results.fit import Fit
from finelocus.results.pvalues import reported_log_p
from finelocus.results.untested import DESCRIPTION

FIRST_COLUMNS = (
    *("variant_id", "chromosome", "position", "effect_allele", "other_allele"),
    *("z", "pip", "pip_mcse", "credible_set", "status"),
)
LEAD_COLUMNS = ("chromosome", "position", "effect_allele", "other_allele", "beta", "se", "neg_log10_p")
SIGNAL_SCHEMA = {
    "signal": pl.Int64,
    "lead": pl.String,
    "probability": pl.Float64,
    "has_set": pl.Boolean,
    "size": pl.Int64,
    "coverage": pl.Float64,
    "min_abs_r": pl.Float64,
    "lead_pip": pl.Float64,
    "marginal_z": pl.Float64,
    "conditional_z": pl.Float64,
    "conditional_only": pl.Boolean,
    "reason": pl.String,
    "untested_probability": pl.Float64,
    "members": pl.String,
}
MIN_UNTESTED_PIP = 1e-3


def variant_table(fit: Fit) -> pl.DataFrame:
    """A row per input variant."""
    details = fit.details
    results = {"pip": fit.pip, "pip_mcse": fit.pip_mcse, "credible_set": set_numbers(fit)}
    results |= details.effect_columns(fit.evidence, fit.posterior._replace(pip=fit.pip))
    results |= {"expected_z": details.expected_z, "expected_z_sd": details.expected_z_sd}
    table = fit.inputs.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in results.items())
    return table.with_columns(pl.col("credible_set").cast(pl.Int64)).select(*FIRST_COLUMNS, pl.exclude(FIRST_COLUMNS))


def set_numbers(fit: Fit) -> Floats:
    """By variant: the number of the credible set that holds it, or NaN."""
    numbers = np.full(len(fit.pip), np.nan)
    for signal in fit.signals:
        if signal.credible_set is not None:
            numbers[signal.credible_set.members] = signal.number
    return numbers


def untested_table(fit: Fit, members: Integers | None = None) -> pl.DataFrame:
    """A row per untested variant that is at all probable, most probable first; or only the proxies of ``members``."""
    untested = fit.untested_variants
    table = pl.DataFrame(untested.described.tolist(), schema=dict.fromkeys(DESCRIPTION, pl.String), orient="row")
    table = table.select(pl.all().replace("", None)).with_columns(
        pl.col("position").cast(pl.Int64),
        pip=pl.Series(untested.pip(fit.posterior.counts)),
        credible_set=pl.Series(set_numbers(fit)[untested.stand_in], nan_to_null=True).cast(pl.Int64),
        closest_tested=fit.inputs["variant_id"].gather(untested.stand_in),
        abs_r=pl.Series(np.abs(untested.r)),
    )
    if members is not None:
        table = table.filter(pl.Series(np.isin(untested.stand_in, members)))
    return table.filter(pl.col("pip") >= MIN_UNTESTED_PIP).sort("pip", descending=True, maintain_order=True)


def signal_table(fit: Fit) -> pl.DataFrame:
    """A row per signal. For one without a credible set, the set's columns describe its best pure set."""
    ids = fit.inputs["variant_id"]
    rows = [
        (
            *(s.number, ids[s.lead], s.probability, s.credible_set is not None),
            *(len(s.best_set), s.best_set.coverage, s.best_set.min_abs_r, fit.pip[s.lead]),
            *(s.marginal_z, s.conditional_z, s.conditional_only, s.reason and fit.explanation(s)),
            *(fit.untested_probability(s.best_set.members), ",".join(ids[s.best_set.members])),
        )
        for s in fit.signals
    ]
    return pl.DataFrame(rows, schema=SIGNAL_SCHEMA, orient="row")


def credible_set_table(fit: Fit) -> pl.DataFrame:
    """A row per credible set, with its lead's place, alleles and statistics."""
    table = signal_table(fit).filter("has_set").drop("has_set", "reason").rename({"signal": "credible_set"})
    leads = fit.inputs[[s.lead for s in fit.signals if s.credible_set is not None]]
    leads = leads.with_columns(neg_log10_p=pl.Series(reported_log_p(leads), dtype=pl.Float64))
    first = ("credible_set", "lead", "size", "coverage", "min_abs_r")
    return table.select(*first, pl.exclude(first)).hstack(leads.select(LEAD_COLUMNS))


def count_table(fit: Fit) -> pl.DataFrame:
    """A row per count of causal variants."""
    columns = {
        "k": np.arange(len(fit.count_prior)),
        "prior": fit.count_prior,
        "posterior": fit.count_posterior,
        "log_evidence": fit.log_evidence,
        "log_evidence_mcse": fit.log_evidence_mcse,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def configuration_table(fit: Fit) -> pl.DataFrame:
    """A row per listed configuration, most probable first."""
    ids = fit.inputs["variant_id"]
    rows = [
        (",".join(ids[j] for j in c.members), len(c.members), c.prior, c.log_bf, c.posterior)
        for c in fit.configurations
    ]
    schema = {"members": pl.String, "k": pl.Int64, "prior": pl.Float64, "log_bf": pl.Float64, "posterior": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")
