"""Assemble a Fit that keeps its Locus, so that it can work out more when asked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.fitting.effects import work_out
from finelocus.ld_report import LDCheck
from finelocus.locus import DROPPED, GENOME_WIDE_Z
from finelocus.model.study import CheckedStudy, ld_warnings
from finelocus.results.details import Details
from finelocus.results.evidence import Evidence, plausible_counts
from finelocus.results.fit import Fit
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

if TYPE_CHECKING:
    import polars as pl

MIN_CANDIDATE_PIP = 2e-4
MAX_CANDIDATES = 6000
MAX_MASS_LEFT_OUT = 0.003  # from the variants that tag a likely signal


@dataclass(frozen=True, eq=False)
class InMemory:
    """The ``Source`` of a fit that was just made."""

    study: CheckedStudy
    check: LDCheck
    settings: Settings
    evidence: Evidence
    candidates: Candidates
    counts: Floats
    refit: Callable[[Settings], Fit]

    def details(self) -> Details:
        return self._details

    def inputs(self) -> pl.DataFrame:
        return self._inputs

    def label(self, variant: int) -> str:
        return self.study.locus.label(variant)

    @cached_property
    def _details(self) -> Details:
        return work_out(self.study, self.settings, self.evidence, self.candidates, self.counts)

    @cached_property
    def _inputs(self) -> pl.DataFrame:
        import polars as pl

        locus, weights = self.study.locus, self.settings.weights
        status = locus.status.copy()
        for flagged in self.check.flagged:
            before = status[flagged.variant]
            status[flagged.variant] = ("" if before == "ok" else f"{before}; ") + f"{flagged.kind} (LD check)"
        for rows, reason in self.study.exclusions:
            status[rows] = DROPPED + reason
        if weights is not None:
            status[locus.used & (weights == 0)] = DROPPED + "zero weight"
        blank = np.full(len(locus), np.nan)
        numbers = {"z": locus.z, "beta": locus.beta, "se": locus.se, "n": locus.n, "weight": weights}
        table = pl.DataFrame({name: blank if v is None else v for name, v in numbers.items()}, nan_to_null=True)
        table = table.with_columns(status=pl.Series(status.tolist(), dtype=pl.String))
        if locus.variants is not None:
            table = table.hstack(locus.variants.drop(table.columns, strict=False))
        described = {
            "variant_id": pl.String,
            "chromosome": pl.String,
            "position": pl.Int64,
            "effect_allele": pl.String,
            "other_allele": pl.String,
        }
        table = table.with_columns(
            (pl.col(name) if name in table.columns else pl.lit(None)).cast(kind).alias(name)
            for name, kind in described.items()
        )
        return table.with_columns(pl.col("variant_id").fill_null(pl.int_range(pl.len()).cast(pl.String)))


def assemble(
    study: CheckedStudy,
    check: LDCheck,
    settings: Settings,
    evidence: Evidence,
    n_variants: int,
    refit: Callable[[Settings], Fit],
) -> Fit:
    """Form the signals, and wrap everything as a Fit."""
    locus = study.locus
    counts = candidate_counts(settings, evidence, n_variants)
    candidates = _candidates(study, evidence, counts)
    warnings = locus.warnings + ld_warnings(locus, check)
    if settings.weights is not None and (excluded := int(np.sum(locus.used & (settings.weights == 0)))):
        warnings.append(f"{excluded:,} variants have zero weight, so they were excluded: they cannot be causal.")
    source = InMemory(study, check, settings, evidence, candidates, counts, refit)
    origin = {
        "in_sample": locus.in_sample,
        "reference_size": locus.reference_size or locus.panel_size,
        "name": locus.ld_name,
    }
    provenance = {**locus.provenance, "ld": locus.provenance.get("ld", {}) | origin, "statistic": locus.statistic}
    return Fit(settings, evidence, candidates, check, n_variants, study.n, tuple(warnings), provenance, source)


def candidate_counts(settings: Settings, evidence: Evidence, n_variants: int) -> Floats:
    """How to weigh the counts when forming signals that are to serve several priors."""
    log_posterior = settings.count_prior.log_pmf(evidence.cap, n_variants) + evidence.log_evidence
    counts = plausible_counts(log_posterior) * (np.bincount(evidence.draw_counts, minlength=evidence.cap + 1) > 0)
    return counts / counts.sum()


def likely_variants(pip: Floats, z: Floats) -> Integers:
    """The positions of the variants that a set could hold, most probable first."""
    order = np.argsort(-pip, kind="stable")[:MAX_CANDIDATES]
    size = max(np.count_nonzero(pip >= MIN_CANDIDATE_PIP), 1)
    # Thousands of variants in close LD can share a signal so thinly that each is negligible, though their sum is not.
    thin = order[size:][np.abs(z[order[size:]]) >= GENOME_WIDE_Z]
    return np.concatenate([order[:size], thin[np.cumsum(pip[thin][::-1])[::-1] > MAX_MASS_LEFT_OUT]])


def _candidates(study: CheckedStudy, evidence: Evidence, counts: Floats) -> Candidates:
    chosen, pivots = (
        likely_variants((counts @ evidence.inclusion)[study.variants], study.z),
        study.assessment.sketch.pivots,
    )
    peaks = pivots[(np.abs(study.z[pivots]) >= GENOME_WIDE_Z) & (study.information[pivots] > 0)]
    chosen = np.concatenate([chosen, peaks[~(peaks[:, None] == chosen).any(axis=1)]])
    sign = np.sign(study.to_user[chosen])
    ld = study.ld.take(chosen, sign).rows(np.arange(len(chosen)))
    return Candidates.grouped(study.variants[chosen], study.z[chosen] * sign, ld, evidence, counts)
