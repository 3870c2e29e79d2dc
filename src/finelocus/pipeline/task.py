"""Fit one locus of a plan, and store the result."""

from __future__ import annotations

import hashlib
import time
from functools import cached_property
from typing import Any

import numpy as np

from finelocus.analysis.tau import log_likelihood_curve
from finelocus.fitting.joint import finemap_ancestries, finemap_traits
from finelocus.fitting.single import finemap
from finelocus.locus import Locus
from finelocus.model.study import prepare
from finelocus.pipeline.genome import genomes_of
from finelocus.pipeline.learn import TAU_FACTORS
from finelocus.pipeline.plan import Plan, region_of
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.store import read_findings, store, stored_fit
from finelocus.pipeline.tables import Result, whole_fit
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import PiMOM
from finelocus.results.evidence import MAX_MASS_AT_CAP
from finelocus.results.fit import Fit
from finelocus.simulate import simulate_study

LIKELY = 0.5  # the probability of a signal


class Fitter:
    """Fits the loci of one plan, one after another."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings = plan, plan.settings
        self.readers = [Reader(plan, place, genome) for place, genome in enumerate(genomes_of(plan.studies))]

    def run(self, number: int) -> dict[str, float]:
        """Return the seconds that each stage took."""
        row, clock = self.plan.loci.row(number, named=True), _Clock()
        result = reweighted = self._reweighted(number)
        if result is None:
            loci = {place: reader.locus(number) for place, reader in enumerate(self.readers) if reader.has(number)}
            clock.lap("read LD")
            result = self._fitted(loci, locus_seed(self.settings.seed, row))
        fit = whole_fit(result)
        clock.lap("fit")
        sensitivity = fit.sensitivity() if self.settings.sensitivity and self._has_conclusion(fit) else None
        clock.lap("sensitivity")
        teaches = row["learn_tau"] and fit.ld_check.verdict != "fail" and isinstance(fit.effect_prior, PiMOM)
        curve = self._tau_curve(number, fit, reweighted is not None) if teaches and fit is result else None
        clock.lap("learn tau")
        store(self.plan, number, result, sensitivity, {"tau_curve": curve})
        clock.lap("effects and tables")
        return clock.seconds

    def _fitted(self, loci: dict[int, Locus], seed: int) -> Result:
        """``loci`` are by study, for those that have variants here."""
        settings, effect_prior, first = self.settings, self.settings.effect_prior, next(iter(loci.values()))
        options: dict[str, Any] = {"coverage": settings.coverage, "engine": settings.engine, "seed": seed}
        options["count_prior"] = self._count_prior(max(int(locus.used.sum()) for locus in loci.values()))
        if effect_prior is None and (settings.r is not None or settings.tau_factor != 1):
            effect_prior = PiMOM.from_sample_size(prepare(first)[0].n, settings.r or 1)
        if effect_prior is not None:
            options["effect_prior"] = effect_prior.scaled(settings.tau_factor)
        if (correlation := self.plan.record.get("trait_correlation")) is not None:
            options["trait_correlation"] = np.array(correlation)[np.ix_(list(loci), list(loci))]
        return _finemapped(loci, settings, **options)

    def _has_conclusion(self, fit: Fit) -> bool:
        """Whether there is anything for other priors to overturn: a likely signal, or a significant one denied."""
        likely = any(signal.probability >= LIKELY for signal in fit.signals)
        return likely or fit.inputs["z"].abs().gt(self.settings.threshold_z).any()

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
        earlier = stored_fit(self._origin, number, self.readers)
        result = earlier.reweighted(self._count_prior(whole_fit(earlier).evidence.cap))
        if result is None:
            return None
        fit = whole_fit(result)
        was_cut = fit.settings.count_prior.length != self.settings.count_prior.length
        if was_cut and fit.evidence.cap < fit.n_variants and fit.posterior.counts[-1] > MAX_MASS_AT_CAP:
            return None
        return result

    def _tau_curve(self, number: int, fit: Fit, reweighted: bool) -> dict[str, Any] | None:
        """The log likelihood at multiples of τ, with the count prior under which it holds."""
        if self._origin is not None and reweighted:
            return read_findings(self._origin, number)["tau_curve"]
        return {"log_likelihood": log_likelihood_curve(fit, TAU_FACTORS), "count_prior": fit.count_prior}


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
