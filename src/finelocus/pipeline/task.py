"""Fit one locus of a plan, and store the result."""

from __future__ import annotations

import hashlib
import time
from functools import cached_property
from typing import Any

import numpy as np

from finelocus.analysis.tau import log_likelihood_curve
from finelocus.fitting.single import finemap
from finelocus.locus import Locus
from finelocus.model.study import prepare
from finelocus.pipeline.learn import TAU_FACTORS
from finelocus.pipeline.plan import Plan, region_of
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.results import stored_fit
from finelocus.pipeline.store import read_findings, store
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import PiMOM
from finelocus.results.evidence import MAX_MASS_AT_CAP
from finelocus.results.fit import Fit
from finelocus.simulate import simulate_study


class Fitter:
    """Fits the loci of one plan, one after another."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings, self.reader = plan, plan.settings, Reader(plan)

    def run(self, number: int) -> dict[str, float]:
        """Return the seconds that each stage took."""
        row, clock = self.plan.loci.row(number, named=True), _Clock()
        fit = self._reweighted(number)
        if fit is None:
            locus = self.reader.locus(number)
            clock.lap("read LD")
            fit = self._fitted(locus, locus_seed(self.settings.seed, row))
        clock.lap("fit")
        sensitivity = fit.sensitivity() if self.settings.sensitivity else None
        clock.lap("sensitivity")
        teaches = row["learn_tau"] and fit.ld_check.verdict != "fail" and isinstance(fit.effect_prior, PiMOM)
        curve = self._tau_curve(number, fit) if teaches else None
        clock.lap("learn tau")
        store(self.plan.fit_file(number), row["locus"], fit, sensitivity, {"tau_curve": curve})
        clock.lap("effects and tables")
        return clock.seconds

    def _fitted(self, locus: Locus, seed: int) -> Fit:
        settings, effect_prior = self.settings, self.settings.effect_prior
        options: dict[str, Any] = {"coverage": settings.coverage, "engine": settings.engine, "seed": seed}
        if effect_prior is None and (settings.r is not None or settings.tau_factor != 1):
            effect_prior = PiMOM.from_sample_size(prepare(locus)[0].n, settings.r or 1)
        if effect_prior is not None:
            options["effect_prior"] = effect_prior.scaled(settings.tau_factor)
        return finemap(locus, count_prior=self._count_prior(int(locus.used.sum())), **options)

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

    def _reweighted(self, number: int) -> Fit | None:
        if self._origin is None or not self._origin.is_done(number) or self.plan.record["origin"]["refit"]:
            return None
        earlier = stored_fit(self._origin.fit_file(number), self.reader, number)
        fit = earlier.reweighted(self._count_prior(earlier.evidence.cap))
        if fit is None:
            return None
        was_cut = fit.settings.count_prior.length != self.settings.count_prior.length
        if was_cut and fit.evidence.cap < fit.n_variants and fit.posterior.counts[-1] > MAX_MASS_AT_CAP:
            return None
        return fit

    def _tau_curve(self, number: int, fit: Fit) -> dict[str, Any] | None:
        """The log likelihood at multiples of τ, with the count prior under which it holds."""
        if self._origin is not None and fit.provenance.get("reweighted"):
            return read_findings(self._origin.fit_file(number))["tau_curve"]
        return {"log_likelihood": log_likelihood_curve(fit, TAU_FACTORS), "count_prior": fit.count_prior}


def locus_seed(seed: int, locus: dict[str, Any]) -> int:
    """A locus's own seed, which no other locus and no order of work can change."""
    digest = hashlib.sha256(f"{seed} {locus['trait'] or ''} {region_of(locus)}".encode()).digest()
    return int.from_bytes(digest[:4])


def rehearsal() -> Fit:
    """A small fit, which compiles or loads the kernels."""
    fit = finemap(simulate_study(400, 60, 2, heritability=0.3).locus())
    _ = fit.details
    return fit


class _Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._last = now - self._last, now
