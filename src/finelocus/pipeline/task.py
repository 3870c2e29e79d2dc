"""Fit one locus of a plan, and store the result."""

from __future__ import annotations

import hashlib
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from finelocus.analysis.tau import log_likelihood_curve
from finelocus.arrays import Floats
from finelocus.fitting.joint import finemap_ancestries, finemap_traits
from finelocus.fitting.single import finemap
from finelocus.locus import Locus
from finelocus.model.study import prepare
from finelocus.pipeline.annotated import Annotator, first_pass_engine
from finelocus.pipeline.genome import genomes_of
from finelocus.pipeline.learn import TRIED_FACTORS
from finelocus.pipeline.plan import Plan, region_of
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.store import read_findings, store, stored_fit
from finelocus.pipeline.tables import Result, whole_fit
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import PiMOM
from finelocus.results.details import QUANTILES, Details
from finelocus.results.evidence import MAX_MASS_AT_CAP
from finelocus.results.fit import Fit
from finelocus.results.settings import Enumerate
from finelocus.simulate import simulate_study

LIKELY = 0.5  # the probability of a signal


class Fitter:
    """Fits the loci of one plan, one after another."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings = plan, plan.settings
        self.readers = [Reader(plan, place, genome) for place, genome in enumerate(genomes_of(plan.studies))]
        self._annotator = Annotator(plan) if "annotations" in plan.record else None

    def run(self, number: int) -> dict[str, float]:
        """Return the seconds that each stage took."""
        row, clock = self.plan.loci.row(number, named=True), _Clock()
        result = reweighted = self._reweighted(number)
        if result is None:
            loci = {place: reader.locus(number) for place, reader in enumerate(self.readers) if reader.has(number)}
            clock.lap("read LD")
            fitted = partial(self._fitted, loci, locus_seed(self.settings.seed, row))
            if self._annotator is None:
                result = fitted()
            elif self.plan.is_learning:
                self._annotator.keep(number, fitted(rough=True))
                clock.lap("first pass")
                return clock.seconds
            else:
                result = self._annotator.second_pass(number, None if self.settings.names else loci[0].variants, fitted)
        fit = whole_fit(result)
        clock.lap("fit")
        significant = bool((np.abs(fit.inputs["z"].to_numpy()) > self.settings.threshold_z).any())
        has_conclusion = significant or any(signal.probability >= LIKELY for signal in fit.signals)
        sensitivity = fit.sensitivity() if self.settings.sensitivity and has_conclusion else None
        clock.lap("sensitivity")
        teaches = (
            row["learn_tau"] and significant and fit.ld_check.verdict != "fail" and isinstance(fit.effect_prior, PiMOM)
        )
        curve = self._tau_curve(number, fit, reweighted is not None) if teaches and fit is result else None
        clock.lap("learn tau")
        if fit is result and not fit.signals and not significant:
            result = _without_details(fit)
        store(self.plan, number, result, sensitivity, {"tau_curve": curve})
        clock.lap("effects and tables")
        return clock.seconds

    def _fitted(self, loci: dict[int, Locus], seed: int, weights: Floats | None = None, rough: bool = False) -> Result:
        """``loci`` are by study, for those that have variants here."""
        settings, effect_prior, first = self.settings, self.settings.effect_prior, next(iter(loci.values()))
        options: dict[str, Any] = {"coverage": settings.coverage, "engine": settings.engine, "seed": seed}
        options["weights"] = weights
        if rough and not isinstance(settings.engine, Enumerate):
            options["engine"] = first_pass_engine(settings.engine)
        options["count_prior"] = self._count_prior(max(int(locus.used.sum()) for locus in loci.values()))
        shared = self.plan.record.get("background")
        options["background"] = shared["variance"] if shared else settings.background
        if effect_prior is None and (settings.r is not None or settings.tau_factor != 1):
            effect_prior = PiMOM.from_sample_size(prepare(first)[0].n, settings.r or 1)
        if effect_prior is not None:
            options["effect_prior"] = effect_prior.scaled(settings.tau_factor)
        if (correlation := self.plan.record.get("trait_correlation")) is not None:
            options["trait_correlation"] = np.array(correlation)[np.ix_(list(loci), list(loci))]
        return _finemapped(loci, settings, **options)

    def _count_prior(self, max_count: int) -> CountPrior:
        """A learned prior reaches as far as the study's richest locus did, so it is cut to suit each of the others."""
        prior = self.settings.count_prior
        if not self.plan.record.get("count_prior_learned"):
            return prior
        mass = np.array(prior.parameters[: max_count + 1])
        return CountPrior(mass / mass.sum())

    @cached_property
    def _origin(self) -> Plan | None:
        """The scan that this one puts under another count prior, if it is still there."""
        origin = self.plan.record["origin"]
        return origin and Plan(self.plan.folder.joinpath(origin["folder"]), {"id": origin["id"]})

    def _reweighted(self, number: int) -> Result | None:
        if self._origin is None or not self._origin.is_done(number) or self.plan.record["origin"]["refit"]:
            return None
        if self._annotator:  # its PIPs under even weights would be those of the earlier count prior
            return None
        earlier = stored_fit(self._origin, number, self.readers)
        result = earlier.reweighted(self._count_prior(whole_fit(earlier).evidence.cap))
        if result is None:
            return None
        fit = whole_fit(result)
        if fit.signals and not whole_fit(earlier).signals:  # it was stored without details
            return None
        was_cut = fit.settings.count_prior.length != self.settings.count_prior.length
        if was_cut and fit.evidence.cap < fit.n_variants and fit.posterior.counts[-1] > MAX_MASS_AT_CAP:
            return None
        return result

    def _tau_curve(self, number: int, fit: Fit, reweighted: bool) -> dict[str, Any] | None:
        """The log likelihood at multiples of τ, with the count prior under which it holds."""
        if self._origin is not None and reweighted:
            return read_findings(self._origin, number)["tau_curve"]
        return {"log_likelihood": log_likelihood_curve(fit, TRIED_FACTORS), "count_prior": fit.count_prior}


def _without_details(fit: Fit) -> Fit:
    """A locus with no sign of a signal has no effects, configurations or figures worth their cost."""
    none, size, cap = np.empty(0, np.int64), len(fit.pip), fit.evidence.cap
    by_signal, unknown = np.empty((0, size), np.float32), np.full(size, np.nan)
    details = Details(
        *(np.full((1, cap), -1), np.zeros(1), np.zeros(1), np.ones(1)),  # the configuration with no variant
        effect_variants=none,
        effects=np.empty((cap + 1, 0, 2 + len(QUANTILES)), np.float32),
        signal_groups=none,
        signal_leads=none,
        signal_log_bf=by_signal,
        signal_ld=by_signal,
        expected_z=unknown,
        expected_z_sd=unknown,
    )
    return replace(fit, stored_details=details)


def _finemapped(loci: dict[int, Locus], settings: ScanSettings, **options: Any) -> Result:
    if not settings.names:
        return finemap(loci[0], **options)
    options |= {
        name: getattr(settings, name) for name in ("sharing", "presence") if getattr(settings, name) is not None
    }
    options["names"] = [settings.names[place] for place in loci]
    if settings.ancestries:
        return finemap_ancestries(list(loci.values()), **options).joint
    return finemap_traits(list(loci.values()), **options)


def locus_seed(seed: int, locus: dict[str, Any]) -> int:
    """A locus's own seed, which no other locus and no order of work can change."""
    digest = hashlib.sha256(f"{seed} {locus['trait'] or ''} {region_of(locus)}".encode()).digest()
    return int.from_bytes(digest[:4])


def rehearsal(settings: ScanSettings | None = None) -> Result:
    """A small fit of the scan's kind, which compiles or loads the kernels."""
    settings = settings or ScanSettings()
    locus = simulate_study(400, 60, 2, heritability=0.3).locus()
    options = {"trait_correlation": 0.1} if settings.names and not settings.ancestries else {}
    result = _finemapped(dict.fromkeys(range(len(settings.names[:2]) or 1), locus), settings, **options)
    _ = whole_fit(result).variants
    return result


class _Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._last = now - self._last, now
