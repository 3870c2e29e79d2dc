"""How a fit's conclusions move when its priors do."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.fitting.refit import sampled_again
from finelocus.priors.checks import positive
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.results.evidence import normalised
from finelocus.results.fit import Fit
from finelocus.results.settings import MCMC, Enumerate
from finelocus.results.signals import Signal
from finelocus.sensitivity.effect_scale import EffectScales
from finelocus.sensitivity.tipping import TippingPoint, tipping_point

COUNT_PRIORS = ("poisson:0.1", "poisson:0.5", "poisson:1", "poisson:2", "poisson:4", "geometric:1")
TAU_FACTORS = (0.5, 2.0)
AS_FITTED = "as fitted"
SHORT_RUN = MCMC(target_mcse=0.02, max_sweeps=8000)
RUNAWAY_MASS = 0.02  # on a count that Poisson priors all but exclude
REWEIGHTED_MCSE = 0.025  # of a PIP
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
        return cls(**{name: tables[name].select(*own).cast(pl.Schema(own)) for name, own in SCHEMAS.items()})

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
    """The posterior under one pair of priors."""

    prior: Floats  # by count
    counts: Floats
    pip: Floats
    signals: list[float]  # the probability of each of the first fit's
    max_pip_mcse: float
    method: str
    note: str | None = None

    @classmethod
    def of(cls, fit: Fit, other: Fit, method: str, note: str | None = None) -> _Trial:
        signals = [float(other.posterior.counts @ _by_count(fit, signal, other)) for signal in fit.signals]
        if method == "refit" and not other.converged:
            note = note or "The short run did not converge, so it is rough."
        return cls(other.count_prior, other.count_posterior, other.pip, signals, other.pip_mcse.max(), method, note)


def short_run(fit: Fit) -> MCMC | Enumerate | None:
    """The engine for trying another prior on a fit's data."""
    return fit.settings.engine if np.isinf(fit.evidence.sweeps).all() else SHORT_RUN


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
        Each multiplies τ, or a normal prior's variance, and is reached in the same way.
    """
    own, runs = fit.settings.count_prior, _Runs(fit)
    scale = "tau" if fit.effect_prior.family == "pimom" else "variance"
    try:
        centre = runs.fit_under(_CENTRE)[0]
    except InputError:
        centre = None
    changes: dict[tuple[str, str, float], CountPrior | float] = {(AS_FITTED, own.spec, 1.0): own}
    changes |= {(prior.spec, prior.spec, 1.0): prior for prior in map(as_count_prior, count_priors) if prior != own}
    changes |= {(f"{scale} x {by:g}", own.spec, by): by for by in (positive(by, "A factor on τ") for by in tau_factors)}
    trials, rows = {}, list[tuple[Any, ...]]()
    for key, change in changes.items():
        try:
            trial = _Trial.of(fit, *runs.fit_under(change)) if isinstance(change, CountPrior) else runs.scaled(change)
        except InputError as error:
            rows.append((*key, None, None, None, f"Not tried, as it needs a new run. {error}"))
        else:
            trials[key[0]] = trial
            rows.append(
                (*key, trial.counts @ np.arange(len(trial.counts)), trial.max_pip_mcse, trial.method, trial.note)
            )

    ids, signals, followed = fit.inputs["variant_id"], [], []
    for s, signal in enumerate(fit.signals):
        low, high = (extreme(trial.signals[s] for trial in trials.values()) for extreme in (min, max))
        verdict = "prior-dependent" if low < 0.5 else "robust" if len(trials) == len(rows) else "undetermined"
        named, judged = (signal.number, ids[signal.lead]), (verdict, *_tipping_columns(fit, signal, centre))
        signals.append((*named, signal.probability, low, high, *judged))
        for row in rows:
            found = (trials[row[0]].signals[s], trials[row[0]].pip[signal.lead]) if row[0] in trials else (None, None)
            followed.append((*named, *row[:3], *found, *judged, *row[3:]))
    counts = [
        (name, k, *pair) for name, t in trials.items() for k, pair in enumerate(zip(t.prior, t.counts, strict=True))
    ]
    tables: dict[str, Any] = {"table": followed, "signals": signals, "priors": rows, "counts": counts}
    return Sensitivity(
        **{name: pl.DataFrame(own, schema=SCHEMAS[name], orient="row") for name, own in tables.items()},
        **_pip_tables(trials, ids),
    )


class _Runs:
    """Reaches other priors with as few runs as it can: each run's samples serve the priors that follow."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.samples = fit, [fit]
        # Where the full run did not converge, a short one would not either: rough reweighting is as good, and quick.
        self.rough = None if fit.converged else "The fit did not converge, so this is rough."
        self.reweighting = MCMC(target_mcse=max(REWEIGHTED_MCSE, 2 * float(fit.pip_mcse.max()) * (not fit.converged)))

    def fit_under(self, prior: CountPrior) -> tuple[Fit, str, str | None]:
        """The fit under a count prior, with the method and any note."""
        prior.log_pmf(0, self.fit.n_variants)  # refuses a count that the locus cannot hold
        for fit in self.samples:
            if prior == fit.settings.count_prior:
                return fit, AS_FITTED if fit is self.fit else "refit", None
            settings = replace(fit.settings, count_prior=prior, engine=self.reweighting)
            if not fit.is_part and (reweighted := replace(fit, settings=settings, is_reweighted=True)).supported:
                return reweighted, "reweighted" if fit is self.fit else "refit", self.rough
        bounded = self._bounded(prior)
        self.samples.append(sampled_again(self.fit, count_prior=bounded, engine=SHORT_RUN))
        note = f"The count runs away under this prior, so it was held to {bounded.max_count}."
        return self.samples[-1], "refit", None if bounded is prior else note

    def _bounded(self, prior: CountPrior) -> CountPrior:
        """A long tail lets the many weak signals of a polygenic locus drive the count to its limit, at great cost."""
        widest = max(self.samples, key=lambda fit: fit.evidence.cap)
        if prior.max_count is not None or widest.settings.count_prior.max_count is not None:
            return prior
        log_prior = prior.log_pmf(widest.evidence.cap, widest.n_variants)
        runs_away = widest.evidence.posterior(log_prior).counts[-1] > RUNAWAY_MASS
        return CountPrior(normalised(log_prior)) if runs_away and widest.evidence.cap < widest.n_variants else prior

    @cached_property
    def _scales(self) -> EffectScales:
        return EffectScales(self.fit)

    def scaled(self, factor: float) -> _Trial:
        """Under a multiple of τ."""
        fit, scales, candidates = self.fit, self._scales, self.fit.candidates
        if not (rescaled := scales.at(factor)).reliable and fit.converged:
            other = sampled_again(fit, effect_prior=fit.effect_prior.scaled(factor), engine=short_run(fit))
            return _Trial.of(fit, other, "refit")
        signals = [
            scales.probability(
                rescaled,
                _by_count(fit, signal, fit)[:, None],
                np.isin(scales.draws, candidates.variants[candidates.group == signal.group]).sum(axis=1, keepdims=True)
                > 0,
            ).item()
            for signal in fit.signals
        ]
        counts = fit.by_count(rescaled.counts, 0.0)
        error = max(fit.pip_mcse.max(), rescaled.error)
        return _Trial(fit.count_prior, counts, scales.pip(rescaled), signals, error, "reweighted", self.rough)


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


def _pip_tables(trials: dict[str, _Trial], ids: pl.Series) -> dict[str, pl.DataFrame]:
    pips = np.array([trial.pip for trial in trials.values()])
    listed = np.flatnonzero(pips.max(axis=0) >= MIN_LISTED_PIP)
    variants, priors = np.tile(listed, len(pips)), np.repeat(list(trials), len(listed)).tolist()
    columns = {
        "pip_range": (ids, pips[0], pips.min(axis=0), pips.max(axis=0)),
        "pips": (variants, ids[variants], priors, pips[:, listed].ravel()),
    }
    return {
        name: pl.DataFrame(dict(zip(SCHEMAS[name], own, strict=True)), SCHEMAS[name]) for name, own in columns.items()
    }
