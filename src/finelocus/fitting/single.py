"""Fine-map one locus."""

import numpy as np
from numpy.typing import ArrayLike

from finelocus.engines.enumeration import enumerate_all, n_configurations
from finelocus.engines.mcmc.rounds import FIRST_CAP, Run, count_cap, sample
from finelocus.errors import InputError
from finelocus.fitting.arguments import DEFAULT_COUNT_PRIOR, checked_settings
from finelocus.fitting.assemble import assemble
from finelocus.fitting.untested import extended_weights, folded
from finelocus.locus import Locus
from finelocus.model.build import build_model
from finelocus.model.likelihood import Background
from finelocus.model.model import MAX_COUNT, Model
from finelocus.priors.configuration import ConfigurationPrior
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.data import FitData
from finelocus.results.fit import Fit
from finelocus.results.settings import MCMC, Enumerate, Settings

CHEAP_TO_ENUMERATE = 300  # configurations


def finemap(
    locus: Locus,
    *,
    count_prior: CountPrior | ConfigurationPrior | str | ArrayLike = DEFAULT_COUNT_PRIOR,
    effect_prior: PiMOM | Normal | None = None,
    weights: ArrayLike | None = None,
    background: Background = "estimate",
    coverage: float = 0.95,
    engine: MCMC | Enumerate | None = None,
    seed: int = 0,
) -> Fit:
    """Find which variants are probably causal, and how many there are.

    Parameters
    ----------
    count_prior
        On the number of causal variants: a ``CountPrior``, its text such as ``"poisson:2"``, or q_0, q_1, ….
        A ``ConfigurationPrior`` gives the weights too.
    effect_prior
        On each causal variant's effect. The default is ``PiMOM.from_sample_size(n)``.
    weights
        Each variant's relative prior chance of being causal; 0 excludes it. The default is the locus's ``weight``
        column if it has one, and otherwise equal weights. A pandas Series is matched to the variants by its labels.
    background
        The variance, on the scale of z, of a small normal effect at every variant. By default it is estimated, and is 0
        unless the locus shows one. 0 gives a sparse model.
    coverage
        The probability with which a credible set holds a causal variant.
    engine
        ``MCMC()`` or ``Enumerate()``. The default is whichever is cheaper.
    seed
        One seed gives one answer.
    """
    if not isinstance(locus, Locus):
        raise InputError(f"finemap needs a Locus, not {type(locus).__name__}. Build one with Locus or read_locus.")
    data = FitData((locus,))
    settings = checked_settings(
        data,
        count_prior=count_prior,
        effect_prior=effect_prior,
        weights=weights,
        background=background,
        coverage=coverage,
        engine=engine,
        seed=seed,
    )
    return fit_study(data, settings)


def fit_study(data: FitData, settings: Settings) -> Fit:
    """Run an engine on one study."""
    [(_, check)], study, weights = data.checked, data.with_proxies, settings.weights
    allowed = study.locus.used if weights is None else study.locus.used & (weights > 0)
    weights = extended_weights(study, weights, allowed)
    model = build_model(study, settings.effect_prior, weights, background=settings.background)
    evidence, untested = folded(study, run_engine(model, settings).evidence, allowed)
    return assemble(data, study, check, settings, evidence, int(np.sum(model.variants < len(allowed))), untested)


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
