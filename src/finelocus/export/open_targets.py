"""Credible sets as the StudyLocus Parquet of Open Targets' gentropy."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from finelocus.export.part import Part
from finelocus.io.output import Staging
from finelocus.results.signals import Signal

METHOD = "finelocus"
STATISTICS: dict[str, Any] = {
    "variantId": pl.String,
    "pValueMantissa": pl.Float32,
    "pValueExponent": pl.Int32,
    "beta": pl.Float64,
    "standardError": pl.Float64,
}
MEMBER = {
    "is95CredibleSet": pl.Boolean,
    "is99CredibleSet": pl.Boolean,
    "logBF": pl.Float64,
    "posteriorProbability": pl.Float64,
    **STATISTICS,
    "r2Overall": pl.Float64,
}
SCHEMA = {
    **dict.fromkeys(("studyLocusId", "studyId", "studyType", "chromosome", "region", "finemappingMethod"), pl.String),
    **STATISTICS,
    **dict.fromkeys(("position", "credibleSetIndex", "locusStart", "locusEnd", "sampleSize"), pl.Int32),
    **dict.fromkeys(("zScore", "credibleSetlog10BF", "purityMeanR2", "purityMinR2"), pl.Float64),
    "effectAlleleFrequencyFromSource": pl.Float32,
    "qualityControls": pl.List(pl.String),
    "locus": pl.List(pl.Struct(MEMBER)),
}


def write(parts: Iterable[Part], stage: Staging) -> None:
    rows = [row for part in parts for row in _study_loci(part)]
    pl.DataFrame(rows, schema=SCHEMA).write_parquet(stage.path("study_locus.parquet"))


def _study_loci(part: Part) -> Iterator[dict[str, Any]]:
    """A row for each signal that has a 95% set, whatever the coverage of the fit."""
    exponent = (-pl.col("neg_log10_p")).floor()
    table = part.sites.with_columns(
        variantId=pl.concat_str("chromosome", "position", "ref", "alt", separator="_"),
        pValueMantissa=10.0 ** (-pl.col("neg_log10_p") - exponent),
        pValueExponent=exponent.cast(pl.Int32, strict=False),
        standardError="se",
    )
    chromosome, start, end = part.span
    wider = {signal.group: signal.best_set.members for signal in _signals_at(part, 0.99)}
    for signal in _signals_at(part, 0.95):
        if signal.credible_set is None:
            continue
        lead, r2 = table.row(signal.lead, named=True), part.pairwise_ld(signal.credible_set.members) ** 2
        yield {name: lead[name] for name in (*STATISTICS, "chromosome", "position")} | {
            "studyLocusId": _identifier(part.study + lead["variantId"] + METHOD),
            "studyId": part.study,
            "studyType": part.study_type,
            "region": f"{chromosome}:{start}-{end}",
            "finemappingMethod": METHOD,
            "credibleSetIndex": signal.number,
            "locusStart": start,
            "locusEnd": end,
            "sampleSize": round(part.fit.n),
            "zScore": lead["z"],
            "credibleSetlog10BF": part.log10_bf(signal),
            "purityMeanR2": r2.mean(),
            "purityMinR2": r2.min(),
            "effectAlleleFrequencyFromSource": lead["frequency"],
            "qualityControls": [],
            "locus": _members(part, table, signal, wider[signal.group]),
        }


def _signals_at(part: Part, coverage: float) -> list[Signal]:
    return replace(part.fit, settings=replace(part.fit.settings, coverage=coverage)).signals


def _identifier(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _members(part: Part, table: pl.DataFrame, signal: Signal, wider: np.ndarray) -> list[dict[str, Any]]:
    inner = signal.best_set.members
    members = np.concatenate([inner, wider[~np.isin(wider, inner)]])
    columns: dict[str, Any] = {
        "is95CredibleSet": pl.Series(np.arange(len(members)) < len(inner)),
        "is99CredibleSet": pl.lit(True),
        # PIPs sum to over 1 where two members may both be causal, which gentropy flags as abnormal.
        "posteriorProbability": pl.col("pip") / pl.col("pip").sum().clip(1),
        "logBF": pl.Series(part.log_bf(signal)[members]),
        "r2Overall": pl.Series(part.ld_among(members)[0] ** 2),
    }
    return table[members].with_columns(**columns).select(list(MEMBER)).to_dicts()
