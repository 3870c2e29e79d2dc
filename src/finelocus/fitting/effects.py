"""Work out a fit's details, by going back over the configurations that the engine found."""

from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.engines.enumeration import log_bayes_factors
from finelocus.kernels.effects import mixture_quantiles, revisit
from finelocus.model.model import MAX_COUNT, Model
from finelocus.model.single import effect_units, single_study
from finelocus.model.study import CheckedStudy
from finelocus.results.details import QUANTILES, Details
from finelocus.results.evidence import Evidence
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

MIN_COUNT_WEIGHT = 0.004  # for a count's details to be worked out
CONFIGURATIONS_PER_COUNT = 25
CONFIGURATION_POINTS = 192
MIN_HITS = 30  # draws of the listed configurations, for their frequency to set the scale of their probabilities
REVISITS = 96  # configurations, shared among the counts
MIN_REVISITS = 6
MIN_EFFECT_PIP = 1e-3
SMALL_LOCUS = 200  # in which every variant's effect is reported
MIN_SIGNAL_MASS = 0.03
SMALLEST_SHARE = 1e-30


def work_out(
    study: CheckedStudy, settings: Settings, evidence: Evidence, candidates: Candidates, counts: Floats
) -> Details:
    """The details at the counts that have weight."""
    model = single_study(study, settings.effect_prior, settings.weights)
    place = np.full(model.n_input + 1, -1)
    place[model.variants] = np.arange(len(model))
    pip = counts @ evidence.inclusion
    reported = pip[model.variants] >= (MIN_EFFECT_PIP if len(model) > SMALL_LOCUS else 0)
    wanted = np.flatnonzero(reported)
    groups = detailed_groups(candidates, pip)
    signal = np.full(len(model) + 1, -1)
    for number, group in enumerate(groups):
        signal[place[candidates.variants[candidates.group == group]]] = number

    in_study = np.argsort(study.variants)[np.searchsorted(np.sort(study.variants), model.variants)]
    units = (effect_units(study) / np.sqrt(np.maximum(study.information, 1e-9)))[in_study][wanted]
    effects = np.full((evidence.cap + 1, len(wanted), 2 + len(QUANTILES)), np.nan, np.float32)
    by_signal, scans = np.zeros((len(groups), len(model))), np.zeros(len(groups))
    cache, work = model.workspace()
    work.random[0] = settings.seed % 2**63
    for k in np.flatnonzero(counts[1:] >= MIN_COUNT_WEIGHT) + 1:
        draws = place[evidence.resampled(np.arange(evidence.cap + 1) == k, int(REVISITS * counts[k]) + MIN_REVISITS)]
        # A lone effect owes nothing to the LD, so its interval is not widened for the LD's noise.
        terms = (
            model.terms if k > 1 else single_study(study, settings.effect_prior, settings.weights, tempered=False).terms
        )
        slots = np.zeros((len(draws), k, 2), np.int64)
        slots[..., 0] = draws[:, :k]
        moments, work = (
            np.zeros((len(wanted), 3, terms.prior.mixture.shape[1])),
            work._replace(odds=terms.prior.mixture[0].copy()),
        )
        revisit(terms, cache, work, slots, signal, np.empty((4, MAX_COUNT)), wanted, moments, by_signal, scans)
        effects[k] = _summaries(moments, units * np.sqrt(study.tempering if k > 1 else 1))

    log_bf = by_signal / np.maximum(scans, 1)[:, None] - model.terms.log_weight
    orientation = np.sign(study.to_user[in_study])
    firsts = place[candidates.variants[groups]]
    ld = model.ld[0].rows(firsts) * orientation * orientation[firsts, None]
    expected = np.full((2, model.n_input), np.nan)
    expected[:, study.variants] = study.expected_z()
    return Details(
        *_top_configurations(model, place, evidence, counts),
        effect_variants=model.variants[wanted],
        effects=effects,
        signal_groups=groups,
        signal_log_bf=model.per_input(log_bf, np.nan).astype(np.float32),
        signal_ld=model.per_input(ld, np.nan).astype(np.float32),
        expected_z=expected[0],
        expected_z_sd=expected[1],
    )


def detailed_groups(candidates: Candidates, pip: Floats) -> Integers:
    """The signals that are probable enough to have details."""
    return np.flatnonzero(np.bincount(candidates.group, pip[candidates.variants]) >= MIN_SIGNAL_MASS)


def _summaries(moments: Floats, units: Floats) -> Floats:
    """Mean, variance and quantiles of each variant's effect, from its moments by mixture component."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mass, first, second = np.moveaxis(moments / moments[:, 0].sum(axis=1)[:, None, None], 1, 0)
        mean = first / mass * units[:, None]
        sd = np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 1e-12)) * np.abs(units[:, None])
    quantiles = np.empty((len(moments), len(QUANTILES)))
    mixture_quantiles(np.ascontiguousarray(mass), mean, sd, QUANTILES, quantiles)
    overall = first.sum(axis=1)
    return np.column_stack([overall * units, (second.sum(axis=1) - overall**2) * units**2, quantiles])


def _top_configurations(
    model: Model, place: Integers, evidence: Evidence, counts: Floats
) -> tuple[Integers, Floats, Floats, Floats]:
    """Each count's most probable configurations, with log r(C | k), log BF and P(C | k, data)."""
    log_total_weight, parts = model.log_total_weight(evidence.cap), list[tuple[Any, ...]]()
    for k in np.flatnonzero((counts >= MIN_COUNT_WEIGHT) | (np.arange(len(counts)) == 0) | np.isinf(evidence.sweeps)):
        own = evidence.draw_counts == k
        if k == 0:
            parts.append((np.full((1, evidence.cap), -1), np.zeros(1), np.zeros(1), np.ones(1)))
        if k == 0 or not own.any():
            continue
        distinct, which = np.unique(np.sort(evidence.draws[own, :k], axis=1), axis=0, return_inverse=True)
        frequency, exact = np.bincount(which, evidence.draw_share[own]), np.isinf(evidence.sweeps[k])
        # Among sampled configurations, the product of the members' probabilities ranks them with less noise.
        promise = (
            frequency
            if exact
            else np.log(evidence.inclusion[k][distinct] + SMALLEST_SHARE).sum(axis=1) + np.log(frequency)
        )
        top = np.argsort(-promise, kind="stable")[:CONFIGURATIONS_PER_COUNT]
        members = place[distinct[top]]
        log_bf = log_bayes_factors(model, members, np.full(len(top), CONFIGURATION_POINTS))
        log_share = model.terms.log_weight[members].sum(axis=1) - log_total_weight[k]
        mass = np.exp(log_share + log_bf - np.max(log_share + log_bf))
        if exact:
            posterior = frequency[top]
        elif k == 1:
            posterior = evidence.inclusion[1][distinct[top, 0]]
        elif frequency[top].sum() * own.sum() >= MIN_HITS + 2 * len(top):
            posterior = mass / mass.sum() * frequency[top].sum()
        else:
            posterior = np.exp(np.minimum(log_share + log_bf - evidence.log_evidence[k], 0))
            posterior /= max(posterior.sum(), 1)
        padded = np.pad(distinct[top], ((0, 0), (0, evidence.cap - int(k))), constant_values=-1)
        parts.append((padded, log_share, log_bf, posterior))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return columns[0], columns[1], columns[2], columns[3]
