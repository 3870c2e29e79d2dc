"""Fine-map one locus."""

from functools import partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.engines.enumeration import enumerate_all, n_configurations
from finelocus.engines.mcmc.rounds import FIRST_CAP, Run, count_cap, sample
from finelocus.errors import InputError
from finelocus.fitting.assemble import assemble
from finelocus.ld_report import LDCheck
from finelocus.locus import Locus
from finelocus.model.model import MAX_COUNT, Model
from finelocus.model.single import single_study
from finelocus.model.study import CheckedStudy, prepare
from finelocus.priors.configuration import checked_weights
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.fit import Fit
from finelocus.results.settings import MCMC, Enumerate, Settings

DEFAULT_COUNT_PRIOR = CountPrior.poisson(1)
CHEAP_TO_ENUMERATE = 300  # configurations


def finemap(
    locus: Locus,
    *,
    count_prior: CountPrior | str | ArrayLike = DEFAULT_COUNT_PRIOR,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    coverage: float = 0.95,
    engine: MCMC | Enumerate | None = None,
    seed: int = 0,
) -> Fit:
    """Find which variants are probably causal, and how many there are.

    Parameters
    ----------
    count_prior
        On the number of causal variants: a ``CountPrior``, its text such as ``"poisson:2"``, or q_0, q_1, ….
    effect_prior
        On each causal variant's effect. The default is ``PiMOM.from_sample_size(n)``.
    weights
        Each variant's relative prior chance of being causal; 0 excludes it. The default is the locus's ``weight``
        column if it has one, and otherwise equal weights.
    coverage
        The probability with which a credible set holds a causal variant.
    engine
        ``MCMC()`` or ``Enumerate()``. The default is whichever is cheaper.
    seed
        One seed gives one answer.
    """
    if not isinstance(locus, Locus):
        raise InputError(f"finemap needs a Locus, not {type(locus).__name__}. Build one with Locus or read_locus.")
    study, check = prepare(locus)
    settings = checked_settings(study, count_prior, effect_prior, weights, coverage, engine, seed)
    return fit_study(study, check, settings)


def fit_study(study: CheckedStudy, check: LDCheck, settings: Settings) -> Fit:
    """Run an engine on a study that has been checked."""
    model = single_study(study, settings.effect_prior, settings.weights)
    evidence = run_engine(model, settings).evidence
    return assemble(study, check, settings, evidence, len(model), partial(fit_study, study, check))


def run_engine(model: Model, settings: Settings) -> Run:
    """Run the engine that the settings name, or else the cheaper one."""
    prior, engine = settings.count_prior, settings.engine
    if prior.log_pmf(min(len(model), MAX_COUNT), len(model)).max() == -np.inf:
        raise InputError(f"{prior} asks for more than the limit of {MAX_COUNT} causal variants. Allow smaller counts.")
    if engine is None:
        size = n_configurations(model, count_cap(prior, len(model), FIRST_CAP))
        engine = Enumerate() if size <= max(CHEAP_TO_ENUMERATE, len(model) + 1) else MCMC()
    if isinstance(engine, Enumerate):
        return enumerate_all(model, prior, engine)
    return sample(model, prior, engine, settings.seed)


def checked_settings(
    study: CheckedStudy,
    count_prior: CountPrior | str | ArrayLike | None,
    effect_prior: PiMOM | Normal | None,
    weights: ArrayLike | None,
    coverage: float,
    engine: MCMC | Enumerate | None,
    seed: int,
) -> Settings:
    """``finemap``'s arguments, with their defaults filled in."""
    if not 0 < coverage < 1:
        raise InputError(f"coverage is {coverage}. Give a probability between 0 and 1, such as 0.95.")
    if not isinstance(effect_prior, PiMOM | Normal | None):
        raise InputError(f"effect_prior is {effect_prior!r}. Give PiMOM(...) or Normal(...).")
    if not isinstance(engine, MCMC | Enumerate | None):
        raise InputError(f"engine is {engine!r}. Give MCMC() or Enumerate().")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
    return Settings(
        count_prior=DEFAULT_COUNT_PRIOR if count_prior is None else as_count_prior(count_prior),
        effect_prior=effect_prior or PiMOM.from_sample_size(study.n),
        weights=_weights(study.locus, weights),
        coverage=float(coverage),
        engine=engine,
        seed=int(seed),
    )


def _weights(locus: Locus, weights: ArrayLike | None) -> Floats | None:
    if weights is None and (column := locus.column("weight")) is not None and not np.isnan(column).all():
        weights = np.where(locus.used, column, 0)
    return None if weights is None else checked_weights(weights, len(locus))
