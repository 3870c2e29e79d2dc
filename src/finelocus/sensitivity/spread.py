"""How a fit's conclusions move when its priors do."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.kernels.threads import in_parallel
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.results.evidence import normalised
from finelocus.results.fit import Fit
from finelocus.results.settings import MCMC
from finelocus.results.signals import Signal
from finelocus.sensitivity.tipping import TippingPoint, tipping_point

COUNT_PRIORS = ("poisson:0.1", "poisson:0.5", "poisson:1", "poisson:2", "poisson:4", "geometric:1")
TAU_FACTORS = (0.5, 2.0)
AS_FITTED = "as fitted"
SHORT_RUN = MCMC(target_mcse=0.02, max_sweeps=8000)
RUNAWAY_MASS = 0.02  # on a count that Poisson priors all but exclude
REWEIGHTING = MCMC(target_mcse=0.025)  # only its error target is used
MIN_LISTED_PIP = 0.01
_CENTRE = CountPrior.poisson(1)  # from whose samples most plausible priors can be reached

_TEXT, _WHOLE, _REAL = pl.String(), pl.Int64(), pl.Float64()
_PRIOR = {"prior": _TEXT, "count_prior": _TEXT, "tau_factor": _REAL}
_RUN = {"expected_count": _REAL, "max_pip_mcse": _REAL, "method": _TEXT, "note": _TEXT}
_SIGNAL = {"signal": _WHOLE, "lead": _TEXT}
_VERDICT = {"verdict": _TEXT, "tipping_point": _REAL, "log10_tipping_point": _REAL, "tipping_note": _TEXT}
SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "table": _SIGNAL | _PRIOR | {"probability": _REAL, "lead_pip": _REAL} | _VERDICT | _RUN,
    "signals": _SIGNAL | {"probability": _REAL, "probability_min": _REAL, "probability_max": _REAL} | _VERDICT,
    "priors": _PRIOR | _RUN,
    "counts": {"prior": _TEXT, "k": _WHOLE, "prior_probability": _REAL, "posterior": _REAL},
    "pip_range": {"variant_id": _TEXT, "pip": _REAL, "pip_min": _REAL, "pip_max": _REAL},
    "pips": {"variant": _WHOLE, "variant_id": _TEXT, "prior": _TEXT, "pip": _REAL},
}


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """A fit under a spread of priors, as polars tables. A prior that could not be tried has nulls and a ``note``.

    A signal's verdict is "robust" if its probability is one half or more under every prior, and "prior-dependent" if
    it is less under any. It is "undetermined" if that turns on a prior that could not be tried.
    """

    table: pl.DataFrame  #: a row per signal and prior: ``sensitivity.tsv``
    signals: pl.DataFrame  #: a row per signal, with its range, verdict and tipping point
    priors: pl.DataFrame  #: a row per prior, with the posterior mean count, the Monte Carlo error and the method
    counts: pl.DataFrame  #: a row per prior and count
    pip_range: pl.DataFrame  #: a row per input variant
    pips: pl.DataFrame  #: a row per prior and variant, for the variants whose PIP ever reaches 0.01

    def to_tables(self) -> dict[str, pl.DataFrame]:
        """Every table, by name."""
        return {name: getattr(self, name) for name in SCHEMAS}

    @classmethod
    def from_tables(cls, tables: Mapping[str, pl.DataFrame]) -> Sensitivity:
        """The inverse of :meth:`to_tables`. The columns may have been read as text."""
        return cls(**{name: _typed(tables[name], name) for name in SCHEMAS})

    def __repr__(self) -> str:
        robust = self.signals.filter(verdict="robust").height
        return f"Sensitivity({self.priors.height} priors, {robust} of {self.signals.height} signals robust)"

    def __str__(self) -> str:
        count = self.priors["expected_count"].drop_nulls().to_numpy()
        lines = [
            f"Over {len(count)} priors, the posterior mean count runs from {count.min():.2f} to {count.max():.2f}."
        ]
        lines += [
            "Signal {signal} ({lead}): {verdict}. Probability {probability:.2f}, from {probability_min:.2f} to "
            "{probability_max:.2f}. Tipping point: {tipping_note}.".format(**row)
            for row in self.signals.iter_rows(named=True)
        ] or ["The fit has no signal."]
        noted = self.priors.drop_nulls("note").group_by("note", maintain_order=True).agg("prior")
        return "\n".join(lines + [f"{', '.join(priors)}: {note}" for note, priors in noted.iter_rows()])


@dataclass(frozen=True, eq=False)
class _Trial:
    """The fit under one pair of priors, or the reason why there is none."""

    fit: Fit | None
    method: str | None
    note: str | None = None


def sensitivity(
    fit: Fit,
    *,
    count_priors: Iterable[CountPrior | str | ArrayLike] = COUNT_PRIORS,
    tau_factors: Iterable[float] = TAU_FACTORS,
) -> Sensitivity:
    """Follow each signal, the count and each PIP through other priors, changing one at a time.

    Parameters
    ----------
    count_priors
        Each is reached by reweighting where the samples support it, and by a short run where not.
    tau_factors
        Each multiplies τ, or a normal prior's variance, in a short run.
    """
    own, runs = fit.settings.count_prior, _Runs(fit)
    others = [prior for prior in dict.fromkeys(map(as_count_prior, count_priors)) if prior != own]
    scale = "tau" if fit.effect_prior.family == "pimom" else "variance"
    groups = [
        lambda: {(prior.spec, prior.spec, 1.0): runs.with_count_prior(prior) for prior in others},
        *(lambda by=by: {(f"{scale} x {by:g}", own.spec, float(by)): runs.with_tau_times(by)} for by in tau_factors),
    ]
    centre = runs.with_count_prior(_CENTRE)
    trials = {(AS_FITTED, own.spec, 1.0): _Trial(fit, AS_FITTED)}
    for group in in_parallel(groups, fit.n_variants):
        trials |= group

    ids = fit.inputs["variant_id"]
    fits = {name: trial.fit for (name, *_), trial in trials.items()}
    tried = {name: other for name, other in fits.items() if other is not None}
    priors = _table("priors", [(*key, *_run_summary(trial)) for key, trial in trials.items()])
    signals, followed = [], []
    for signal in fit.signals:
        chance = {name: float(f.posterior.counts @ _by_count(fit, signal, f)) for name, f in tried.items()}
        low, high = min(chance.values()), max(chance.values())
        verdict = "prior-dependent" if low < 0.5 else "robust" if len(tried) == len(fits) else "undetermined"
        tipping = _tipping_columns(fit, signal, centre.fit)
        signals.append((signal.number, ids[signal.lead], signal.probability, low, high, verdict, *tipping))
        followed += [(signal.number, name, chance.get(name), f and f.pip[signal.lead]) for name, f in fits.items()]
    by_signal = _table("signals", signals)
    schema = {"signal": _WHOLE, "prior": _TEXT, "probability": _REAL, "lead_pip": _REAL}
    table = pl.DataFrame(followed, schema=schema, orient="row").join(priors, on="prior", maintain_order="left")
    table = table.join(by_signal.drop("probability"), on="signal", maintain_order="left")
    return Sensitivity(_typed(table, "table"), by_signal, priors, _count_table(tried), *_pip_tables(tried, ids))


class _Runs:
    """Reaches other priors with as few runs as it can: each run's samples serve the priors that follow."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.samples = fit, [fit]
        self.latest = fit  # a refit holds the data in memory, where a loaded fit would read them again

    def with_count_prior(self, prior: CountPrior) -> _Trial:
        if prior == self.fit.settings.count_prior:
            return _Trial(self.fit, AS_FITTED)
        if (prior.max_count or 0) > self.fit.n_variants:
            return self._refit(count_prior=prior, engine=SHORT_RUN)  # which refuses it, and notes why
        for fit in self.samples:
            if prior == fit.settings.count_prior:
                return self._trial(fit)
            if reweighted := replace(fit, settings=replace(fit.settings, engine=REWEIGHTING)).reweighted(prior):
                return _Trial(reweighted, "reweighted" if fit is self.fit else "refit")
        bounded = self._bounded(prior)
        trial = self._refit(count_prior=bounded, engine=SHORT_RUN)
        self.samples += [trial.fit] if trial.fit else []
        if trial.fit and bounded is not prior:
            return replace(trial, note=f"The count runs away under this prior, so it was held to {bounded.max_count}.")
        return trial

    def _bounded(self, prior: CountPrior) -> CountPrior:
        """A long tail lets the many weak signals of a polygenic locus drive the count to its limit, at great cost."""
        widest = max(self.samples, key=lambda fit: fit.evidence.cap)
        if prior.max_count is not None or widest.settings.count_prior.max_count is not None:
            return prior
        log_prior = prior.log_pmf(widest.evidence.cap, widest.n_variants)
        runs_away = widest.evidence.posterior(log_prior).counts[-1] > RUNAWAY_MASS
        return CountPrior(normalised(log_prior)) if runs_away and widest.evidence.cap < widest.n_variants else prior

    def with_tau_times(self, factor: float) -> _Trial:
        engine = self.fit.settings.engine if np.isinf(self.fit.evidence.sweeps).all() else SHORT_RUN
        return self._refit(effect_prior=self.fit.effect_prior.scaled(factor), engine=engine)

    def _refit(self, **changes: Any) -> _Trial:
        try:
            self.latest = refit = self.latest.source.refit(replace(self.fit.settings, **changes))
        except InputError as error:
            return _Trial(None, None, f"Not tried, as it needs a new run. {error}")
        return self._trial(refit)

    @staticmethod
    def _trial(refit: Fit) -> _Trial:
        return _Trial(refit, "refit", None if refit.converged else "The short run did not converge, so it is rough.")


def _by_count(fit: Fit, signal: Signal, other: Fit) -> Floats:
    """P(the signal holds a causal variant | K = k) in another fit.

    A refit forms its own groups. There the signal is its variants, and any that the refit groups with its lead and
    that no other signal claims: a fit knows few of the variants of a signal that its prior suppressed.
    """
    ours, theirs = fit.candidates, other.candidates
    if theirs is ours:
        return ours.probability_by_count(other.evidence, signal.group)
    own = np.isin(theirs.variants, ours.variants[ours.group == signal.group])
    claimed = np.isin(theirs.variants, ours.variants[np.isin(ours.group, [s.group for s in fit.signals])])
    with_lead = np.isin(theirs.group, theirs.group[theirs.variants == signal.lead])
    members = own | (with_lead & ~claimed)
    return replace(theirs, group=np.where(members, 0, -1)).probability_by_count(other.evidence, 0)


def _tipping_columns(fit: Fit, signal: Signal, centre: Fit | None) -> tuple[float | None, float | None, str]:
    power, note = (
        tipping_point(centre.evidence, _by_count(fit, signal, centre), centre.n_variants)
        if centre
        else TippingPoint(None, "unknown, as it needs a new run")
    )
    return 10**power if power is not None and power > sys.float_info.min_10_exp else None, power, note


def _run_summary(trial: _Trial) -> tuple[float | None, float | None, str | None, str | None]:
    if trial.fit is None:
        return None, None, None, trial.note
    counts = trial.fit.posterior.counts
    return float(counts @ np.arange(len(counts))), float(trial.fit.pip_mcse.max()), trial.method, trial.note


def _count_table(fits: dict[str, Fit]) -> pl.DataFrame:
    rows = [
        (name, k, *pair)
        for name, fit in fits.items()
        for k, pair in enumerate(zip(fit.count_prior, fit.count_posterior, strict=True))
    ]
    return _table("counts", rows)


def _pip_tables(fits: dict[str, Fit], ids: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    pips = np.array([fit.pip for fit in fits.values()])
    ranges = pl.DataFrame({"variant_id": ids, "pip": pips[0], "pip_min": pips.min(axis=0), "pip_max": pips.max(axis=0)})
    listed = np.flatnonzero(pips.max(axis=0) >= MIN_LISTED_PIP)
    wide = pl.DataFrame({"variant": listed, "variant_id": ids[listed], **dict(zip(fits, pips[:, listed], strict=True))})
    return ranges, _typed(
        wide.unpivot(index=["variant", "variant_id"], variable_name="prior", value_name="pip"), "pips"
    )


def _table(name: str, rows: list[Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=SCHEMAS[name], orient="row")


def _typed(table: pl.DataFrame, name: str) -> pl.DataFrame:
    return table.select(pl.col(column).cast(kind) for column, kind in SCHEMAS[name].items())
