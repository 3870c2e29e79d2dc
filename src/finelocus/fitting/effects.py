"""Work out a fit's details, by going back over the configurations that the engine found."""

from dataclasses import replace
from typing import Any

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.engines.enumeration import log_bayes_factors
from finelocus.kernels.effects import add_effect_moments, mixture_quantiles
from finelocus.ld import LDRows
from finelocus.ld.source import NO_STORE, read_only
from finelocus.model.build import build_model
from finelocus.model.likelihood import likelihood_of
from finelocus.model.model import Model
from finelocus.model.study import CheckedStudy
from finelocus.results.details import QUANTILES, DeferredDetails, Details
from finelocus.results.evidence import Evidence
from finelocus.results.parts import SMALLEST_SHARE
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates

MIN_COUNT_WEIGHT = 0.02  # for a count's details to be worked out
CONFIGURATIONS_PER_COUNT = 25
CONFIGURATION_POINTS = 16, 512  # of the lattice for a Bayes factor: the least, and what is shared out by probability
MIN_HITS = 30  # draws of the listed configurations, for their frequency to set the scale of their probabilities
REVISITS = 96  # configurations, shared among the counts
MIN_REVISITS = 6
MIN_COUNT_SHARE = 0.05
MIN_EFFECT_PIP = 1e-3
SMALL_LOCUS = 200  # in which every variant's effect is reported
MIN_SIGNAL_MASS = 0.03
OWNED_CANDIDATES = 64  # the most probable, whose rows of a matrix are copied for listing configurations


def tested_model(study: CheckedStudy, settings: Settings) -> Model:
    """The model of one study, without its untested variants."""
    size = len(study.locus)
    weights = np.zeros(max(size, study.variants.max() + 1))
    weights[:size] = 1 if settings.weights is None else settings.weights
    return replace(build_model(study, settings.effect_prior, weights, background=settings.background), n_input=size)


def deferred(
    study: CheckedStudy,
    settings: Settings,
    evidence: Evidence,
    candidates: Candidates,
    counts: Floats,
    posterior: Floats,
) -> DeferredDetails:
    """Set aside what the details need. A matrix is the caller's, so the rows that will be read are copied."""
    ld, readable = likelihood_of(study, settings.background).ld, study.variants
    groups, leads = signal_leads(candidates, evidence, counts, posterior)
    if len(ld.source.doubles) or len(ld.source.singles):
        needed = np.full(max(len(study.locus), study.variants.max() + 1), len(ld) <= SMALL_LOCUS)
        for variants in (leads, candidates.variants[:OWNED_CANDIDATES], *_revisited(evidence, counts).values()):
            needed[variants] = True
        order = np.argsort(~needed[study.variants], kind="stable")
        readable = study.variants[order[: np.count_nonzero(needed[study.variants])]]
        ld = copied_rows(ld, order, len(readable))
    places = np.argmax(study.variants == leads[:, None], axis=1)
    with_leads = study.ld.rows(places) * study.sign * study.sign[places, None]
    return DeferredDetails(study, settings, evidence, candidates, counts, groups, leads, with_leads, ld, readable)


def copied_rows(ld: LDRows, order: Integers, count: int) -> LDRows:
    """LD that holds the rows of the first ``count`` variants in ``order``, as the top of a square matrix."""
    top, no_factors = ld.take(order).rows(np.arange(count)), np.empty((0, len(ld)), np.float32)
    return LDRows(
        NO_STORE._replace(singles=read_only(top), stored=order.argsort(), scale=np.ones(len(ld)), factors=no_factors)
    )


def _revisited(evidence: Evidence, counts: Floats) -> dict[int, Integers]:
    """By count, the configurations from which effects are worked out."""
    return {
        k: evidence.resampled(np.arange(len(counts)) == k, int(REVISITS * counts[k]) + MIN_REVISITS)[:, :k]
        for k in range(1, len(counts))
        if counts[k] >= MIN_COUNT_WEIGHT
    }


def work_out(given: DeferredDetails) -> Details:
    """The details at the counts that have weight."""
    study, settings, evidence, candidates = given.study, given.settings, given.evidence, given.candidates
    model, counts, seen = tested_model(study, settings), given.counts, likelihood_of(study, settings.background)
    in_study = np.argsort(study.variants)[np.searchsorted(np.sort(study.variants), model.variants)]
    model = replace(model, ld=(given.ld.take(in_study),))
    place = np.full(model.n_input + 1, -1)
    place[model.variants] = np.arange(len(model))
    pip = counts @ evidence.inclusion
    reported = pip[model.variants] >= (MIN_EFFECT_PIP if len(model) > SMALL_LOCUS else 0)
    wanted = np.flatnonzero(reported)
    groups, leads = given.groups, given.leads
    signal = np.full(len(model) + 1, -1)
    for number, group in enumerate(groups):
        signal[place[candidates.variants[candidates.group == group]]] = number

    units = (study.units / np.sqrt(np.maximum(seen.information, 1e-9)))[in_study][wanted]
    effects = np.full((evidence.cap + 1, len(wanted), 2 + len(QUANTILES)), np.nan, np.float32)
    by_signal, scans = np.zeros((len(groups), len(model))), np.zeros(len(groups))
    cache, work = model.workspace()
    work.random[0] = settings.seed % 2**63
    for k, draws in _revisited(evidence, counts).items():
        # Only the counts that account for some of a variant's PIP bear on its effect.
        share = counts[k] * evidence.inclusion[k, model.variants[wanted]]
        rows = np.flatnonzero((share >= MIN_COUNT_SHARE * pip[model.variants[wanted]]) | (len(model) <= SMALL_LOCUS))
        slots = np.zeros((len(draws), k, 2), np.int64)
        slots[..., 0] = place[draws]
        moments = np.zeros((len(rows), 3, len(work.odds)))
        add_effect_moments(model.terms, cache, work, slots, signal, wanted[rows], moments, by_signal, scans)
        effects[k, rows] = _summaries(moments, units[rows])

    log_bf = by_signal / np.maximum(scans, 1)[:, None] - model.terms.log_weight
    expected, tested = np.full((2, model.n_input), np.nan), study.variants < model.n_input
    expected[:, study.variants[tested]] = np.array(study.expected_z())[:, tested]
    expected[1, study.variants[tested]] *= np.sqrt(seen.inflation[tested])
    return Details(
        *_top_configurations(model, place, evidence, counts, given.readable),
        effect_variants=model.variants[wanted],
        effects=effects,
        signal_groups=groups,
        signal_leads=leads,
        signal_log_bf=model.per_input(log_bf, np.nan).astype(np.float32),
        signal_ld=model.per_input(given.signal_ld[:, in_study], np.nan).astype(np.float32),
        expected_z=expected[0],
        expected_z_sd=expected[1],
    )


def signal_leads(
    candidates: Candidates, evidence: Evidence, counts: Floats, posterior: Floats
) -> tuple[Integers, Integers]:
    """The signals that are probable enough to have details, and the most probable variant of each."""
    inclusion = evidence.inclusion[:, candidates.variants]
    groups = np.flatnonzero(np.bincount(candidates.group, counts @ inclusion) >= MIN_SIGNAL_MASS)
    pip = posterior @ inclusion
    return groups, candidates.variants[np.where(candidates.group == groups[:, None], pip, -1).argmax(axis=1)]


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
    model: Model, place: Integers, evidence: Evidence, counts: Floats, readable: Integers
) -> tuple[Integers, Floats, Floats, Floats]:
    """Each count's most probable configurations, with log r(C | k), log BF and P(C | k, data)."""
    log_total_weight, parts = model.log_total_weight(min(evidence.cap, len(model))), list[tuple[Any, ...]]()
    ordered = np.sort(evidence.draws, axis=1)  # an untested variant shows as its stand-in, which can so appear twice
    twice = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
    listable = np.isin(evidence.draws, np.append(readable, -1)).all(axis=1) & ~twice
    for k in np.flatnonzero((counts >= MIN_COUNT_WEIGHT) | (np.arange(len(counts)) == 0) | np.isinf(evidence.sweeps)):
        own = (evidence.draw_counts == k) & listable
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
        share = frequency[top] if len(model) > SMALL_LOCUS else np.ones(len(top))
        points = CONFIGURATION_POINTS[0] + CONFIGURATION_POINTS[1] * np.minimum(share, 1 / 3)
        among = np.unique(members) if len(model) > SMALL_LOCUS else np.arange(len(model))  # so that rows are short
        log_bf = log_bayes_factors(model.take(among), np.searchsorted(among, members), points.astype(np.int64))
        log_share = model.terms.log_weight[members].sum(axis=1) - log_total_weight[k]
        mass = np.exp(log_share + log_bf - np.max(log_share + log_bf))
        if exact:
            posterior = frequency[top]
        elif k == 1:
            posterior = evidence.inclusion[1][distinct[top, 0]]
        elif frequency[top].sum() * np.sum(evidence.draw_counts == k) >= MIN_HITS + 2 * len(top):
            posterior = mass / mass.sum() * frequency[top].sum()
        else:
            posterior = np.exp(np.minimum(log_share + log_bf - evidence.log_evidence[k], 0))
            posterior /= max(posterior.sum(), 1)
        padded = np.pad(distinct[top], ((0, 0), (0, evidence.cap - int(k))), constant_values=-1)
        parts.append((padded, log_share, log_bf, posterior))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return columns[0], columns[1], columns[2], columns[3]
