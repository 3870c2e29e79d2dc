"""One study at one locus, with the quantities that several formats need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from finelocus.analysis.coloc_signals import comparable_signals, signal_place
from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.export.results import Results, study_fits
from finelocus.pipeline import Scan
from finelocus.results.fit import Fit
from finelocus.results.pvalues import reported_log_p
from finelocus.results.remarks import NOTABLE_UNTESTED
from finelocus.results.signals import Signal

MAX_STEM = 80
OPTIONAL = {"frequency": pl.Float64, "maf": pl.Float64, "neg_log10_p": pl.Float64, "effect_is_alt": pl.Boolean}


@dataclass(frozen=True, eq=False)
class Part:
    """A fit, and what the export calls it."""

    fit: Fit
    study: str
    stem: str  #: begins the names of its files
    alt: str | None
    study_type: str

    @cached_property
    def variants(self) -> pl.DataFrame:
        """Every input variant, with its ``row``, whether it was ``fitted``, and the OPTIONAL columns."""
        table = self.fit.variants
        table = table.with_columns(
            pl.lit(None, kind).alias(name) for name, kind in OPTIONAL.items() if name not in table.columns
        )
        return table.with_columns(
            row=pl.int_range(pl.len()),
            fitted=self.fit.used,
            neg_log10_p=pl.Series(reported_log_p(table), nan_to_null=True),
        )

    @cached_property
    def sites(self) -> pl.DataFrame:
        """``variants`` with ``ref`` and ``alt``, and with effects and frequencies turned to ALT."""
        stated = pl.lit(self.alt == "effect" if self.alt else None, pl.Boolean)
        table = self.variants.with_columns(pl.col("effect_is_alt").fill_null(stated))
        fitted = table.filter("fitted")
        for column in ("chromosome", "position", "effect_allele", "other_allele"):
            if missing := fitted[column].null_count():
                raise InputError(
                    f"{self.stem}: this format names variants by position and alleles, and {missing:,} have no "
                    f"{column}. Fit statistics that give it, or export for coloc or finemap."
                )
        if fitted["effect_is_alt"].has_nulls():
            raise InputError(
                f"{self.stem}: this format needs REF and ALT, and the statistics do not say which allele is which. "
                "If the effect allele is always ALT, give --alt effect; if always REF, --alt other."
            )
        same = pl.col("effect_is_alt")
        return table.with_columns(
            pl.col("z", "beta", "effect_mean") * pl.when(same).then(1).when(~same).then(-1),
            ref=pl.when(same).then("other_allele").when(~same).then("effect_allele"),
            alt=pl.when(same).then("effect_allele").when(~same).then("other_allele"),
            frequency=pl.when(same).then("frequency").when(~same).then(1 - pl.col("frequency")),
        )

    @cached_property
    def span(self) -> tuple[str, int, int]:
        """The chromosome, and the first and last fitted positions."""
        fitted = self.sites.filter("fitted").sort("position")
        return fitted["chromosome"][0], fitted["position"][0], fitted["position"][-1]

    @cached_property
    def signals(self) -> list[Signal]:
        """Those that have a credible set, or are more probable than not."""
        return comparable_signals(self.fit)

    def log_bf(self, signal: Signal) -> Floats:
        """Each variant's natural-log Bayes factor as the signal's cause, given the other signals; NaN if dropped."""
        return self.fit.details.signal_log_bf[signal_place(self.fit, signal)].astype(float)

    def log10_bf(self, signal: Signal) -> float:
        """The signal's own Bayes factor: the mean of its variants', by their prior weights."""
        log_bf = self.log_bf(signal)
        usable = np.isfinite(log_bf)
        return float(np.logaddexp.reduce(log_bf[usable] + np.log(self.prior_share[usable])) / np.log(10))

    @cached_property
    def prior_share(self) -> Floats:
        """Each variant's share of the prior weight."""
        weights = self.fit.settings.weights
        weights = np.where(self.variants["fitted"].to_numpy(), 1.0 if weights is None else weights, 0)
        return weights / weights.sum()

    def ld_with_signal(self, signal: Signal) -> tuple[int, Floats]:
        """The row of the signal's first variant, and every variant's r with it."""
        return int(self.fit.details.signal_leads[signal_place(self.fit, signal)]), self.fit.details.signal_ld[
            signal_place(self.fit, signal)
        ]

    def ld_among(self, members: Integers) -> Floats:
        """|r| among the members of a set."""
        candidates = self.fit.candidates
        order = np.argsort(candidates.variants)
        places = order[np.searchsorted(candidates.variants, members, sorter=order)]
        return np.minimum(np.abs(candidates.ld[np.ix_(places, places)]), 1).astype(float)

    def pairwise_ld(self, members: Integers) -> Floats:
        """|r| of each pair of members; 1 for a lone variant."""
        return self.ld_among(members)[np.triu_indices(len(members), int(len(members) > 1))]

    def doubts(self) -> list[str]:
        """What a reader of the export would not otherwise learn."""
        fit = self.fit
        doubts = {
            f"its LD check gave '{fit.ld_check.verdict}'. See the fit's warnings": fit.ld_check.verdict != "pass",
            "its sampler did not converge": not fit.converged,
            "much of a set's probability lies with untested variants, which this format leaves out": any(
                fit.untested_probability(found.members) >= NOTABLE_UNTESTED for found in fit.credible_sets
            ),
            "it has no credible set": not fit.credible_sets,
        }
        return [f"{self.stem}: {doubt}." for doubt, holds in doubts.items() if holds]


def parts_of(results: Results, name: str | None, default: str, alt: str | None, study_type: str) -> Iterator[Part]:
    """One at a time, so that a scan need not fit in memory. ``default`` names a study that has no name of its own."""
    taken = set()
    for number, (fit, study, label) in enumerate(_named_fits(results, name, default), 1):
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", label).strip("_-")[:MAX_STEM] or "study"
        while stem.lower() in taken:
            stem += f"_{number}"
        taken.add(stem.lower())
        yield Part(fit, study, stem, alt, study_type)


def _named_fits(results: Results, name: str | None, default: str) -> Iterator[tuple[Fit, str, str]]:
    """Each fit, with its study's id and a label for its files."""
    loci: Iterable[tuple[Any, str | None, str | None]] = [(results, None, None)]
    if isinstance(results, Scan):
        if name is not None and results.loci["trait"].n_unique() > 1:
            raise InputError("The traits of this scan keep their own names. Leave out --name.")
        fitted = results.loci.filter(status="ok").select("locus", "trait").rows()
        loci = ((results.fit(locus), locus, trait) for locus, trait in fitted)
    for result, locus, trait in loci:
        for fit, own in study_fits(result, trait):
            if name is not None and fit.is_part and fit is not results:
                raise InputError("The studies of a joint fit keep their own names. Leave out --name.")
            study = str(name or own or default)
            yield fit, study, f"{locus}_{study}" if locus and fit.is_part else locus or study
