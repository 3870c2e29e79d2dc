"""A joint run as a Fit over the union of the variants: which are causal in any study."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers, Singles
from finelocus.doubts import Doubt
from finelocus.engines.mcmc.rounds import Run
from finelocus.fitting.assemble import count_weights, likely_variants
from finelocus.fitting.effects import CONFIGURATIONS_PER_COUNT, signal_leads
from finelocus.locus import DROPPED
from finelocus.model.model import Model
from finelocus.model.stack import Stack
from finelocus.results.data import DESCRIBED, Design, FitData, InputColumns
from finelocus.results.details import QUANTILES, Details
from finelocus.results.evidence import Evidence
from finelocus.results.fit import Fit
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

VERDICTS = ("pass", "warn", "fail")


def combined_fit(data: FitData, design: Design, fits: list[Fit], model: Model, settings: Settings, run: Run) -> Fit:
    """z is the meta-analysis's for ancestries, and the strongest study's for traits. Effects belong to the studies."""
    stack, named = data.stack, list(zip(design.names, fits, strict=True))
    sizes = np.array([study.n for study in stack.studies])[:, None] * stack.measured
    z = np.take_along_axis(stack.z, np.abs(stack.z).argmax(axis=0)[None], axis=0)[0]
    if design.kind == "ancestries":
        z = (np.sqrt(sizes) * stack.z).sum(axis=0) / np.sqrt(np.maximum(sizes.sum(axis=0), 1))
    check = replace(
        max((fit.ld_check for fit in fits), key=lambda c: (VERDICTS.index(c.verdict), c.tempering)),
        reasons=tuple(f"{name}: {reason}" for name, fit in named for reason in fit.ld_check.reasons),
        flagged=(),
    )
    used = np.isin(np.arange(len(z)), model.variants)
    known = [np.isin(rows, fit.conditioned_on) for rows, fit in zip(stack.alignment.rows, fits, strict=True)]
    return Fit(
        **_sampled(stack, model, settings, run, z),
        ld_check=check,
        n_variants=len(model),
        n=float(sizes.sum(axis=0).max()),
        data_warnings=tuple(Doubt.of(warning).about(name) for name, fit in named for warning in fit.data_warnings),
        provenance={"studies": {name: fit.provenance for name, fit in named}},
        used=used,
        conditioned_on=tuple(np.flatnonzero(np.any(known, axis=0)).tolist()),
        input_columns=_input_columns(stack, fits, z, used),
        data=data,
        design=design,
    )


def resampled_union(fit: Fit, model: Model, settings: Settings, run: Run) -> Fit:
    """The same union, from another run."""
    return replace(fit, **_sampled(fit.data.stack, model, settings, run, fit.inputs["z"].to_numpy()))


def _sampled(stack: Stack, model: Model, settings: Settings, run: Run, z: Floats) -> dict[str, Any]:
    """The fields of a Fit that depend on the run."""
    evidence = run.evidence
    counts, posterior = count_weights(settings, evidence, len(model))
    chosen = model.variants[likely_variants((counts @ evidence.inclusion)[model.variants], z[model.variants])]
    ld = _mean_ld(stack, chosen, chosen)
    candidates = Candidates.grouped(chosen, z[chosen], ld, evidence, counts)
    return {
        "settings": settings,
        "evidence": evidence,
        "candidates": candidates,
        "stored_details": _details(stack, model, evidence, *signal_leads(candidates, evidence, counts, posterior)),
        "acting": np.array([own.draws >= 0 for own in run.by_study]),
        "is_reweighted": False,
        "saved_sensitivity": None,
    }


def _mean_ld(stack: Stack, rows: Integers, columns: Integers) -> Singles:
    """r averaged over the studies that have both variants, in proportion to their sizes."""
    sizes = np.array([study.n for study in stack.completed], np.float32)
    total, has = np.zeros((len(rows), len(columns)), np.float32), (stack.places >= 0).astype(np.float32)
    for study, size, place, sign in zip(stack.completed, sizes, stack.places, stack.signs, strict=True):
        ld = study.ld.take(place, sign)
        total += size * (ld.among(rows) if rows is columns else ld.rows(rows)[:, columns])
    total /= np.maximum((has[:, rows].T * sizes) @ has[:, columns], 1)
    return total


def _input_columns(stack: Stack, fits: list[Fit], z: Floats, used: np.ndarray) -> InputColumns:
    """Each variant is described by the first study that has it."""
    import polars as pl

    rows, present = stack.alignment.rows, stack.measured
    owner = np.argmax(rows >= 0, axis=0)
    table = pl.concat(fits[s].inputs.select(*DESCRIBED, "status")[rows[s, owner == s]] for s in np.unique(owner))
    status, names = table["status"].to_numpy().copy(), np.array(stack.names)
    status[present.any(axis=0)] = "ok"
    for variant in np.flatnonzero(used & ~present.all(axis=0)):
        status[variant] = "absent from " + ", ".join(names[~present[:, variant]])
    status[present.any(axis=0) & ~used] = DROPPED + "zero weight"
    columns = {"status": status, "z": np.where(present.any(axis=0), z, np.nan)}
    columns |= dict.fromkeys(("beta", "se", "n", "weight"), np.full(len(z), np.nan))
    columns |= {f"z_{name}": own for name, own in zip(stack.names, np.where(present, stack.z, np.nan), strict=True)}
    return InputColumns(table, fits[0].input_columns.has_ids, columns)


def _details(stack: Stack, model: Model, evidence: Evidence, groups: Integers, leads: Integers) -> Details:
    distinct, which = np.unique(-np.sort(-evidence.draws, axis=1), axis=0, return_inverse=True)
    frequency, k = np.bincount(which, evidence.draw_share), np.count_nonzero(distinct >= 0, axis=1)
    order, size = np.lexsort((-frequency, k)), model.n_input
    top = order[np.arange(len(order)) - np.searchsorted(k[order], k[order]) < CONFIGURATIONS_PER_COUNT]
    log_weight = np.append(model.per_input(model.terms.log_weight), 0)
    log_share = log_weight[distinct[top]].sum(axis=1) - model.log_total_weight(evidence.cap)[k[top]]
    log_bf = evidence.log_evidence[k[top]] + np.log(frequency[top]) - log_share
    return Details(
        *(distinct[top], log_share, log_bf, frequency[top]),
        effect_variants=np.empty(0, np.int64),
        effects=np.empty((evidence.cap + 1, 0, 2 + len(QUANTILES)), np.float32),
        signal_groups=groups,
        signal_leads=leads,
        signal_log_bf=np.full((len(groups), size), np.nan, np.float32),
        signal_ld=_mean_ld(stack, leads, np.arange(size)),
        expected_z=np.full(size, np.nan),
        expected_z_sd=np.full(size, np.nan),
    )
