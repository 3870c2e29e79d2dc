"""The .snp, .config and .cred files of FINEMAP 1.4."""

import io
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from finelocus.export.part import Part
from finelocus.io.output import Staging, write_table
from finelocus.results import tables

LD_SUMMARIES: dict[str, Callable[..., float]] = {"min": np.min, "mean": np.mean, "median": np.median}


def write(parts: Iterable[Part], stage: Staging) -> None:
    for part in parts:
        stage.write(f"{part.stem}.snp", _spaced(_snp(part)))
        stage.write(f"{part.stem}.config", _spaced(_config(part)))
        if count := len(part.fit.credible_sets):
            stage.write(f"{part.stem}.cred{count}", _cred(part))


def _spaced(table: pl.DataFrame) -> str:
    write_table(table.with_columns(pl.col(pl.String).str.replace_all(r"\s", "_")), text := io.BytesIO())
    return text.getvalue().decode().replace("\t", " ")


def _snp(part: Part) -> pl.DataFrame:
    """A variant's Bayes factor is its posterior odds of inclusion over its prior odds."""
    count_prior, pip, frequency = part.fit.count_prior, part.fit.pip, pl.col("frequency")
    prior = np.minimum(count_prior @ np.arange(len(count_prior)) * part.prior_share, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        log10_bf = np.log10(pip / (1 - pip) * (1 - prior) / prior)
    table = part.variants.with_columns(log10bf=pl.Series(log10_bf)).filter("fitted")
    return table.sort("pip", descending=True, maintain_order=True).select(
        index=pl.col("row") + 1,
        rsid="variant_id",
        chromosome="chromosome",
        position="position",
        allele1="other_allele",
        allele2="effect_allele",
        maf=pl.coalesce(pl.min_horizontal(frequency, 1 - frequency), "maf"),
        beta="beta",
        se="se",
        z="z",
        prob="pip",
        log10bf="log10bf",
        mean="effect_averaged_mean",
        sd="effect_averaged_sd",
        mean_incl="effect_mean",
        sd_incl="effect_sd",
    )


def _config(part: Part) -> pl.DataFrame:
    table, probability = tables.configuration_table(part.fit).filter(pl.col("k") > 0), pl.col("posterior")
    return table.select(
        rank=pl.int_range(1, pl.len() + 1),
        config="members",
        prob=probability,
        log10bf=pl.col("log_bf") / np.log(10),
        odds=probability.max() / probability,
        k="k",
        prob_norm_k=probability / pl.Series(part.fit.count_posterior[table["k"].to_numpy()]),
        **dict.fromkeys(("h2", "h2_0.95CI", "mean", "sd"), pl.lit(None, pl.Float64)),
    )


def _cred(part: Part) -> str:
    signals = [signal for signal in part.fit.signals if signal.credible_set is not None]
    sets, count = [signal.best_set.members for signal in signals], len(signals)
    comments = {"log10bf": [part.log10_bf(signal) for signal in signals]}
    comments |= {f"{name}(|ld|)": [of(part.pairwise_ld(own)) for own in sets] for name, of in LD_SUMMARIES.items()}
    lines = [f"# Post-Pr(# of causal SNPs is {count}) = {part.fit.count_posterior[count : count + 1].sum():.6g}"]
    lines += [f"#{name} " + " ".join(f"{value:.6g} NA" for value in values) for name, values in comments.items()]
    table = pl.DataFrame({"index": np.arange(max(map(len, sets))) + 1})
    for number, members in enumerate(sets, 1):
        own = part.variants[members].select(
            pl.col("variant_id").alias(f"cred{number}"), pl.col("pip").alias(f"prob{number}")
        )
        table = table.hstack([column.extend_constant(None, len(table) - len(own)) for column in own])
    return "\n".join([*lines, _spaced(table)])
