"""A joint run as Fits: one for each study, and one for the variants that act in any."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.fitting.assemble import assemble, candidate_counts, likely_variants
from finelocus.fitting.effects import CONFIGURATIONS_PER_COUNT, SMALLEST_SHARE, detailed_groups
from finelocus.ld_report import LDCheck
from finelocus.locus import DROPPED
from finelocus.model.joint import Stack
from finelocus.model.model import Model
from finelocus.priors.count import CountPrior
from finelocus.results.details import QUANTILES, Details
from finelocus.results.evidence import Evidence, normalised
from finelocus.results.fit import Fit
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

if TYPE_CHECKING:
    import polars as pl

VERDICTS = ("pass", "warn", "fail")


def study_fit(
    stack: Stack,
    study: int,
    check: LDCheck,
    settings: Settings,
    joint: Evidence,
    own: Evidence,
    share: float,
    n_variants: int,
) -> Fit:
    """One study's marginal posterior. ``own`` has its variants by joint count, and ``share`` their prior share."""
    log_prior = settings.count_prior.log_pmf(joint.cap, n_variants)
    rows, size = stack.alignment.rows[study], len(stack.studies[study].locus)
    evidence = _by_own_count(joint, own, log_prior)
    thinned = _thinned(normalised(log_prior), share)[: min(joint.cap, n_variants) + 1]

    def localised(values: Floats) -> Floats:
        local = np.zeros((*values.shape[:-1], size))
        local[..., rows[rows >= 0]] = values[..., rows >= 0]
        return local

    with np.errstate(divide="ignore", invalid="ignore"):
        log_evidence = np.where(thinned > 0, evidence.log_evidence - np.log(thinned), -np.inf)
    evidence = replace(
        evidence,
        log_evidence=log_evidence,
        inclusion=localised(evidence.inclusion),
        inclusion_mcse=localised(evidence.inclusion_mcse),
        draws=np.append(rows, -1)[evidence.draws],
    )
    weights = None if settings.weights is None else localised(settings.weights)
    own_settings = replace(settings, count_prior=CountPrior(thinned / thinned.sum()), weights=weights)
    fit = assemble(stack.studies[study], check, own_settings, evidence, n_variants, _refuse_refit)
    return replace(fit, provenance=fit.provenance | {"part_of_joint": list(stack.names)})


def _refuse_refit(_: Settings) -> Fit:
    raise InputError("This fit is one study's part of a joint fit. Change the priors of the joint fit instead.")


def _thinned(prior: Floats, share: float) -> Floats:
    """The prior on the number of causal variants that act in one study."""
    thinned, binomial = np.zeros(len(prior)), np.ones(1)
    for mass in prior:
        thinned[: len(binomial)] += mass * binomial
        binomial = np.convolve(binomial, [1 - share, share])
    return thinned


def _by_own_count(joint: Evidence, own: Evidence, log_prior: Floats) -> Evidence:
    """Regroup by the study's own count. ``log_evidence`` holds the log posterior of that count.

    PIPs and their errors stay those of the averaged conditionals. Only their division among the counts is from draws.
    """
    posterior, counts, cap = own.posterior(log_prior), own.draw_counts, joint.cap
    weight = joint.draw_share * posterior.counts[joint.draw_counts]
    mass = np.bincount(counts, weight, cap + 1) / weight.sum()
    by_draws = np.zeros((cap + 1, len(posterior.pip) + 1))
    np.add.at(by_draws, (counts[:, None], own.draws), weight[:, None] / weight.sum())
    # What the draws get wrong of a PIP is spread over the counts in proportion, within the bounds of a probability.
    sampled, expected = by_draws[:, :-1].sum(axis=0), (mass * np.arange(cap + 1))[:, None]
    given = by_draws[:, :-1] / np.maximum(mass, SMALLEST_SHARE)[:, None]
    room = np.where(posterior.pip > sampled, (1 - given) * (expected > 0), given)
    given += room * (posterior.pip - sampled) / np.maximum(mass @ room, SMALLEST_SHARE)
    if mass[0] == 1:  # no draw holds a variant, yet the conditionals give each a little
        mass[:2] = 1 - posterior.pip.sum(), posterior.pip.sum()
        given[1] = posterior.pip / max(mass[1], SMALLEST_SHARE)
    kept = weight > 0
    with np.errstate(divide="ignore"):
        return Evidence(
            log_evidence=np.log(mass),
            step_mcse=np.zeros(cap),
            sweeps=np.full(
                cap + 1, np.inf if posterior.rough_mass == 0 and np.isinf(own.sweeps).all() else own.sweeps.sum()
            ),
            inclusion=np.clip(given, 0, 1),
            inclusion_mcse=np.tile(posterior.pip_mcse / np.linalg.norm(mass), (cap + 1, 1)),
            draws=-np.sort(-own.draws[kept], axis=1),
            draw_share=weight[kept] / weight.sum() / mass[counts[kept]],
        )


def combined_fit(
    stack: Stack,
    fits: list[Fit],
    model: Model,
    settings: Settings,
    evidence: Evidence,
    pooled: bool,
    refit: Callable[[Settings], Fit],
) -> Fit:
    """The fit over the union of the variants. z is the meta-analysis's if ``pooled``, else the strongest study's."""
    sizes = np.array([study.n for study in stack.studies])[:, None] * (stack.places >= 0)
    z = np.take_along_axis(stack.z, np.abs(stack.z).argmax(axis=0)[None], axis=0)[0]
    if pooled:
        z = (np.sqrt(sizes) * stack.z).sum(axis=0) / np.sqrt(np.maximum(sizes.sum(axis=0), 1))
    counts = candidate_counts(settings, evidence, len(model))
    chosen = model.variants[likely_variants((counts @ evidence.inclusion)[model.variants], z[model.variants])]
    ld = _mean_ld(stack, chosen, chosen).astype(np.float32)
    candidates = Candidates.grouped(chosen, z[chosen], ld, evidence, counts)
    checks = [fit.ld_check for fit in fits]
    check = replace(
        max(checks, key=lambda c: (VERDICTS.index(c.verdict), c.tempering)),
        reasons=tuple(f"{name}: {reason}" for name, c in zip(stack.names, checks, strict=True) for reason in c.reasons),
        flagged=(),
    )
    warnings = tuple(f"{name}: {w}" for name, fit in zip(stack.names, fits, strict=True) for w in fit.data_warnings)
    provenance = {"studies": {name: fit.provenance for name, fit in zip(stack.names, fits, strict=True)}}
    source = Union(stack, fits, model, z, evidence, candidates, counts, refit)
    return Fit(
        settings,
        evidence,
        candidates,
        check,
        len(model),
        float(sizes.sum(axis=0).max()),
        warnings,
        provenance,
        source,
    )


def _mean_ld(stack: Stack, rows: Integers, columns: Integers) -> Floats:
    """r averaged over the studies that have both variants, in proportion to their sizes."""
    total, weight, both = (
        np.zeros((len(rows), len(columns))),
        np.zeros((len(rows), len(columns))),
        np.concatenate([columns, rows]),
    )
    for study, place, sign in zip(stack.studies, stack.places, stack.signs, strict=True):
        ld = study.ld.take(place[both], sign[both])
        total += study.n * (
            ld.among(np.arange(len(rows)))
            if rows is columns
            else ld.rows(len(columns) + np.arange(len(rows)))[:, : len(columns)]
        )
        weight += study.n * np.outer(place[rows] >= 0, place[columns] >= 0)
    return total / np.maximum(weight, 1)


@dataclass(frozen=True, eq=False)
class Union:
    """The ``Source`` of a combined fit. Effects belong to the studies, so it has none."""

    stack: Stack
    fits: list[Fit]
    model: Model
    z: Floats
    evidence: Evidence
    candidates: Candidates
    counts: Floats
    refit: Callable[[Settings], Fit]

    def details(self) -> Details:
        return self._details

    def inputs(self) -> pl.DataFrame:
        return self._inputs

    def label(self, variant: int) -> str:
        study = int(np.argmax(self.stack.alignment.rows[:, variant] >= 0))
        return self.stack.studies[study].locus.label(self.stack.alignment.rows[study, variant])

    @cached_property
    def _inputs(self) -> pl.DataFrame:
        import polars as pl

        stack, described = (
            self.stack,
            ("variant_id", "chromosome", "position", "effect_allele", "other_allele", "status"),
        )
        rows, owner = stack.alignment.rows, np.argmax(stack.alignment.rows >= 0, axis=0)
        table = pl.concat(fit.inputs.select(described)[rows[s, owner == s]] for s, fit in enumerate(self.fits))
        present, modelled = stack.places >= 0, np.isin(np.arange(len(table)), self.model.variants)
        absent = pl.concat_str(
            [pl.when(pl.Series(~own)).then(pl.lit(name)) for name, own in zip(stack.names, present, strict=True)],
            separator=", ",
            ignore_nulls=True,
        )
        status = (
            pl.when(pl.Series(present.sum(axis=0) == 0)).then("status")
            .when(pl.Series(~modelled)).then(pl.lit(DROPPED + "zero weight"))
            .when(pl.Series(present.sum(axis=0) == len(present))).then(pl.lit("ok"))
            .otherwise("absent from " + absent)
        )  # fmt: skip
        by_study = {
            f"z_{name}": np.where(own, z, np.nan) for name, own, z in zip(stack.names, present, stack.z, strict=True)
        }
        blank = dict.fromkeys(("beta", "se", "n", "weight"), np.full(len(table), np.nan))
        numbers = {"z": np.where(present.any(axis=0), self.z, np.nan)} | blank | by_study
        return table.with_columns(status.alias("status")).hstack(pl.DataFrame(numbers, nan_to_null=True))

    @cached_property
    def _details(self) -> Details:
        evidence, candidates, size = self.evidence, self.candidates, len(self.z)
        distinct, which = np.unique(-np.sort(-evidence.draws, axis=1), axis=0, return_inverse=True)
        frequency, k = np.bincount(which, evidence.draw_share), np.count_nonzero(distinct >= 0, axis=1)
        order = np.lexsort((-frequency, k))
        top = order[np.arange(len(order)) - np.searchsorted(k[order], k[order]) < CONFIGURATIONS_PER_COUNT]
        log_weight = np.append(self.model.per_input(self.model.terms.log_weight), 0)
        log_share = log_weight[distinct[top]].sum(axis=1) - self.model.log_total_weight(evidence.cap)[k[top]]
        log_bf = evidence.log_evidence[k[top]] + np.log(frequency[top]) - log_share
        groups = detailed_groups(candidates, self.counts @ evidence.inclusion)
        return Details(
            *(distinct[top], log_share, log_bf, frequency[top]),
            effect_variants=np.empty(0, np.int64),
            effects=np.empty((evidence.cap + 1, 0, 2 + len(QUANTILES)), np.float32),
            signal_groups=groups,
            signal_log_bf=np.full((len(groups), size), np.nan, np.float32),
            signal_ld=_mean_ld(self.stack, candidates.variants[groups], np.arange(size)).astype(np.float32),
            expected_z=np.full(size, np.nan),
            expected_z_sd=np.full(size, np.nan),
        )
