"""Whether two signals share their causal variant: the five hypotheses, the prior on sharing, and the best genes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from finelocus.analysis.coloc_pairs import MIN_MEASURED
from finelocus.arrays import Floats
from finelocus.errors import InputError

CERTAIN = 0.995  # a probability that a sampler cannot tell from 1
TEACHING = 0.9  # the probability that both signals exist, for a pair to inform p12
P12_GRID = np.logspace(-9, -3, 241)
P12_SD = 1.0  # of log10 p12, before the pairs are seen
LIKELY_H4, LIKELY_CLPP = 0.5, 0.01
MAX_GENES = 5  # listed for one signal
SIGNAL_A = ("study_a", "locus_a", "trait_a", "signal_a", "lead_a")
SIGNAL_B = ("study_b", "locus_b", "trait_b", "signal_b", "lead_b")
HYPOTHESES = ("h0", "h1", "h2", "h3", "h4")
COLUMNS = (
    *SIGNAL_A,
    *SIGNAL_B,
    *("gene", "n_shared", *HYPOTHESES, "clpp", "direction", "shared_variant", "raising_allele", "shared_variants"),
    *("p12", "p12_half", "probability_a", "probability_b", "measured_a", "measured_b", "note"),
)


@dataclass(frozen=True)
class ColocPriors:
    """The prior probability that a variant is causal for the first trait only, for the second only, and for both."""

    p1: float = 1e-4
    p2: float = 1e-4
    p12: float = 5e-6

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, float | int) or not 0 < value < 1:
                raise InputError(f"{name} is {value!r}. Give a probability between 0 and 1, such as 1e-5.")


@dataclass(frozen=True)
class LearnedSharing:
    """The posterior median of p12 and its 95% interval, from so many pairs."""

    p12: float
    lower: float
    upper: float
    n_pairs: int


def _log_odds(sums: pl.DataFrame, side: str, prior: float) -> Floats:
    """That a signal exists, from its own study alone. Its fit's probability is a ceiling."""
    probability = sums[f"probability_{side}"].fill_null(1).to_numpy()
    with np.errstate(divide="ignore"):
        ceiling = np.where(probability < CERTAIN, np.log(probability) - np.log1p(-np.minimum(probability, 1)), np.inf)
    return np.minimum(np.log(prior) + sums[f"log_sum_{side}"].to_numpy(), ceiling)


def _is_measured() -> pl.Expr:
    return pl.col("is_measured_a") & pl.col("is_measured_b")


def _is_testable() -> pl.Expr:
    return _is_measured() & pl.col("has_bayes_factors_a") & pl.col("has_bayes_factors_b")


def with_posteriors(sums: pl.DataFrame, priors: ColocPriors) -> pl.DataFrame:
    """Add what COLUMNS lacks to the table from ``compare_blocks``."""
    a, b, same = _log_odds(sums, "a", priors.p1), _log_odds(sums, "b", priors.p2), sums["same"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shared = a + b + np.log(same * priors.p12 / (priors.p1 * priors.p2))
        terms = np.array([np.zeros(len(a)), a, b, a + b + np.log1p(-np.minimum(same, 1)), shared])
        posterior = np.exp(terms - terms.max(axis=0))
        posterior /= posterior.sum(axis=0)
        half = pl.lit(pl.Series(priors.p12 * posterior[:4].sum(axis=0) / posterior[4]))
    return sums.with_columns(
        *(
            pl.when(_is_testable()).then(pl.Series(h)).alias(name)
            for name, h in zip(HYPOTHESES, posterior, strict=True)
        ),
        pl.when(_is_measured()).then(
            pl.col("clpp", "direction", "shared_variant", "raising_allele", "shared_variants")
        ),
        p12=pl.when(_is_testable()).then(priors.p12),
        p12_half=pl.when(_is_testable() & (half < 1)).then(half),
        note=_note(),
    )


def _note() -> pl.Expr:
    notes = []
    for side, own, other in (("a", "A", "B"), ("b", "B", "A")):
        lacking, inside = ~pl.col(f"is_measured_{side}"), pl.col(f"inside_{side}")
        tagged = _is_measured() & (pl.col(f"measured_{side}") < MIN_MEASURED)
        notes += [
            pl.when(lacking & inside).then(
                pl.lit(f"not measured: {other} lacks the likely variants of {own}'s signal")
            ),
            pl.when(lacking & ~inside).then(pl.lit(f"not measured: {own}'s signal lies outside {other}'s region")),
            pl.when(tagged).then(pl.lit(f"{other} is sparser, and has only some likely variants of {own}'s signal")),
            pl.when(~pl.col(f"has_bayes_factors_{side}")).then(pl.lit(f"CLPP only: {own} has no Bayes factors")),
            pl.lit(f"{own}'s fit ") + pl.col(f"doubt_{side}"),
        ]
    return pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)


def learn_p12(sums: pl.DataFrame, priors: ColocPriors) -> LearnedSharing | None:
    """From the pairs whose signals both exist. Among Q variants, such a pair shares with odds p12 / (p1 p2 (Q − 1))."""
    sums = sums.filter(_is_testable(), pl.col("n_shared") > 1)
    weaker = np.minimum(_log_odds(sums, "a", priors.p1), _log_odds(sums, "b", priors.p2))
    sums = sums.filter(weaker >= np.log(TEACHING / (1 - TEACHING)))
    if sums.is_empty():
        return None
    # A pair enters through two numbers only, so pairs that agree in both to 1% are counted together.
    alike = sums.group_by((pl.col("same", "n_shared").log().clip(-30) * 100).round()).len().sort(pl.all())
    same, size = (np.exp(alike[name].to_numpy() / 100) for name in ("same", "n_shared"))
    count, grid = alike["len"].to_numpy().astype(float), np.log10(P12_GRID)
    ratios = P12_GRID / (priors.p1 * priors.p2)
    log_density = np.array([count @ np.log((1 - same + ratio * same) / (size - 1 + ratio)) for ratio in ratios])
    log_density -= 0.5 * ((grid - np.log10(priors.p12)) / P12_SD) ** 2
    mass = np.exp(log_density - log_density.max())
    quantiles = np.interp([0.5, 0.025, 0.975], (np.cumsum(mass) - mass / 2) / mass.sum(), grid)
    median, lower, upper = (float(f"{10**value:.3g}") for value in quantiles)
    return LearnedSharing(median, lower, upper, len(sums))


def is_likely() -> pl.Expr:
    """By H4, or by CLPP where there is no H4."""
    return pl.coalesce(pl.col("h4") >= LIKELY_H4, pl.col("clpp") >= LIKELY_CLPP, False)


def by_strength(pairs: pl.DataFrame) -> pl.DataFrame:
    """Likely pairs first, and those with no answer last."""
    return pairs.sort(is_likely(), "h4", "clpp", descending=True, nulls_last=True, maintain_order=True)


def best_genes(signals: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """For each of ``signals`` (SIGNAL_A): its likely genes, each at its best pair; or else the nearest miss."""
    key = list(SIGNAL_A)
    kept = ("study_b", "locus_b", "trait_b", "signal_b", "lead_b", "h4", "clpp", "direction", "shared_variant", "note")
    ranked = by_strength(pairs.select(*key, "gene", *kept)).unique([*key, "gene"], keep="first", maintain_order=True)
    ranked = ranked.with_columns(rank=pl.int_range(1, pl.len() + 1).over(key), colocalises=is_likely())
    ranked = ranked.filter((pl.col("rank") == 1) | (pl.col("colocalises") & (pl.col("rank") <= MAX_GENES)))
    table = signals.join(ranked, on=key, how="left", nulls_equal=True, maintain_order="left_right")
    return table.select(*key, "rank", "gene", "colocalises", *kept).with_columns(
        colocalises=pl.when(pl.col("clpp").is_not_null()).then("colocalises"),
        note=pl.when(pl.col("rank").is_null()).then(pl.lit("no other signal overlaps it")).otherwise("note"),
    )
