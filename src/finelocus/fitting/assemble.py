"""Turn one study's evidence into a Fit."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.doubts import Doubt
from finelocus.fitting.effects import deferred
from finelocus.ld_report import LDCheck
from finelocus.locus import DROPPED, GENOME_WIDE_Z
from finelocus.model.likelihood import likelihood_of
from finelocus.model.study import CheckedStudy
from finelocus.results.data import FitData, InputColumns
from finelocus.results.evidence import Evidence, normalised, plausible_counts
from finelocus.results.fit import Fit
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates
from finelocus.results.untested import Untested

MIN_CANDIDATE_PIP = 2e-4
MAX_CANDIDATES = 6000
MAX_MASS_LEFT_OUT = 0.003  # from the variants that tag a likely signal


def assemble(
    data: FitData,
    study: CheckedStudy,
    check: LDCheck,
    settings: Settings,
    evidence: Evidence,
    n_variants: int,
    untested: Untested,
) -> Fit:
    """Form the signals, and record what became of each variant."""
    locus, weights = study.locus, settings.weights
    counts, posterior = count_weights(settings, evidence, n_variants)
    candidates = _candidates(study, evidence, counts)
    seen = likelihood_of(study, settings.background)
    warnings = [*locus.warnings, *study.warnings]
    unweighted = np.empty(0, np.int64) if weights is None else np.flatnonzero(locus.used & (weights == 0))
    if len(unweighted):
        warnings.append(
            Doubt(
                f"{len(unweighted):,} variants have zero weight, so they were excluded: they cannot be causal.",
                "weights",
            )
        )
    status, used = locus.status.copy(), locus.used.copy()
    for flagged in check.flagged:
        before = status[flagged.variant]
        status[flagged.variant] = ("" if before == "ok" else f"{before}; ") + f"{flagged.kind} (LD check)"
    for rows, reason in (*study.exclusions, (unweighted, "zero weight")):
        status[rows], used[rows] = DROPPED + reason, False
    numbers = {"z": locus.z, "beta": locus.beta, "se": locus.se, "n": locus.n, "weight": weights}
    columns = {name: np.full(len(locus), np.nan) if values is None else values for name, values in numbers.items()}
    described = None if locus.variants is None else locus.variants.clone()
    has_ids = described is not None and "variant_id" in described.columns and described["variant_id"].count() > 0
    provenance = deepcopy(locus.provenance)
    provenance["statistic"] = locus.statistic
    provenance["ld"] = provenance.get("ld", {}) | {
        "in_sample": locus.in_sample,
        "reference_size": locus.reference_size or locus.panel_size,
        "name": locus.ld_name,
    }
    return Fit(
        settings=settings,
        evidence=evidence,
        candidates=candidates,
        ld_check=replace(check, tempering=seen.tempering),
        background=seen.background,
        untested_variants=untested,
        n_variants=n_variants,
        n=study.n,
        data_warnings=tuple(warnings),
        provenance=provenance,
        used=used,
        conditioned_on=tuple(locus.condition_on.tolist()),
        input_columns=InputColumns(described, has_ids, columns | {"status": status}),
        stored_details=deferred(study, settings, evidence, candidates, counts, posterior),
        data=data,
    )


def count_weights(settings: Settings, evidence: Evidence, n_variants: int) -> tuple[Floats, Floats]:
    """How to weigh the counts when forming signals that are to serve several priors; and their posterior."""
    log_posterior = settings.count_prior.log_pmf(evidence.cap, n_variants) + evidence.log_evidence
    counts = plausible_counts(log_posterior) * (np.bincount(evidence.draw_counts, minlength=evidence.cap + 1) > 0)
    return counts / counts.sum(), normalised(log_posterior)


def likely_variants(pip: Floats, z: Floats) -> Integers:
    """The positions of the variants that a set could hold, most probable first."""
    order = np.argsort(-pip, kind="stable")[:MAX_CANDIDATES]
    size = max(np.count_nonzero(pip >= MIN_CANDIDATE_PIP), 1)
    # Thousands of variants in close LD can share a signal so thinly that each is negligible, though their sum is not.
    thin = order[size:][np.abs(z[order[size:]]) >= GENOME_WIDE_Z]
    return np.concatenate([order[:size], thin[np.cumsum(pip[thin][::-1])[::-1] > MAX_MASS_LEFT_OUT]])


def _candidates(study: CheckedStudy, evidence: Evidence, counts: Floats) -> Candidates:
    tested, pivots = study.variants[study.variants < len(study.locus)], study.pivots  # they come first
    chosen = likely_variants((counts @ evidence.inclusion)[tested], study.z)
    peaks = pivots[(np.abs(study.z[pivots]) >= GENOME_WIDE_Z) & (study.information[pivots] > 0)]
    chosen = np.concatenate([chosen, peaks[~(peaks[:, None] == chosen).any(axis=1)]])
    sign = study.sign[chosen]
    ld = study.ld.among(chosen, sign)
    return Candidates.grouped(study.variants[chosen], study.z[chosen] * sign, ld, evidence, counts)
