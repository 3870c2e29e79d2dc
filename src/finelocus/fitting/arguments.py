"""Check the arguments that every fit takes, and fill in their defaults."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.locus import Locus
from finelocus.locus.alignment import vector
from finelocus.model.likelihood import Background
from finelocus.priors.configuration import ConfigurationPrior, checked_weights
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.results.data import FitData
from finelocus.results.settings import MCMC, Enumerate, Settings

DEFAULT_COUNT_PRIOR = CountPrior.poisson(1)
MAX_BACKGROUND = 1.0


def checked_settings(
    data: FitData,
    *,
    count_prior: CountPrior | ConfigurationPrior | str | ArrayLike | None,
    effect_prior: PiMOM | Normal | None,
    weights: ArrayLike | None,
    coverage: float,
    engine: MCMC | Enumerate | None,
    seed: int,
    background: Background,
) -> Settings:
    """The settings for one study, or over the union of several. There is a keyword for each field of ``Settings``."""
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise InputError(f"coverage is {coverage!r}. Give a probability between 0 and 1, such as 0.95.")
    if not isinstance(effect_prior, PiMOM | Normal | None):
        raise InputError(f"effect_prior is {effect_prior!r}. Give PiMOM(...) or Normal(...).")
    if not isinstance(engine, MCMC | Enumerate | None):
        raise InputError(f"engine is {engine!r}. Give MCMC() or Enumerate().")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
    loci = [study.locus for study in data.studies]
    rows = data.stack.alignment.rows if len(loci) > 1 else np.arange(len(loci[0]))[None]
    if isinstance(count_prior, ConfigurationPrior):
        if weights is not None:
            raise InputError("A ConfigurationPrior has weights of its own. Give them to it, and leave out weights.")
        if count_prior.n_variants != rows.shape[1]:
            raise InputError(f"{count_prior} does not suit {rows.shape[1]:,} variants. Build it for that number.")
        count_prior, weights = count_prior.count_prior, count_prior.product_weights()
        if weights is None and _own_weights(loci, rows) is not None:  # its equal shares override a column of weights
            weights = np.ones(rows.shape[1])
    weights = _own_weights(loci, rows) if weights is None else _aligned(weights, loci, rows)
    return Settings(
        count_prior=DEFAULT_COUNT_PRIOR if count_prior is None else as_count_prior(count_prior),
        effect_prior=effect_prior or PiMOM.from_sample_size(data.studies[0].n),
        weights=None if weights is None else checked_weights(weights, rows.shape[1]),
        coverage=float(coverage),
        engine=engine,
        seed=int(seed),
        background=checked_background(background),
    )


def checked_background(background: object) -> Background:
    """The variance of the polygenic background, or the word for estimating it."""
    if isinstance(background, str) and background == "estimate":
        return "estimate"
    if not isinstance(background, Real) or not 0 <= float(background) <= MAX_BACKGROUND:
        raise InputError(
            f'background is {background!r}. Give "estimate", 0 for none, or the variance of each variant\'s effect on '
            f"the scale of z, such as 0.005, up to {MAX_BACKGROUND:g}."
        )
    return float(background)


def _aligned(weights: ArrayLike, loci: list[Locus], rows: Integers) -> Floats:
    """Labelled weights are matched by id. In a union, a variant has the id of the first study that holds it."""
    if len(loci) == 1:
        return loci[0].aligned(weights, "weights")
    ids = np.full(rows.shape[1], None)
    for locus, own in zip(loci[::-1], rows[::-1], strict=True):
        if locus.variants is not None and "variant_id" in locus.variants.columns:
            ids[own >= 0] = locus.variants["variant_id"].to_numpy()[own[own >= 0]]
    return vector(weights, "weights", len(ids), [ids.tolist()])


def _own_weights(loci: list[Locus], rows: Integers) -> Floats | None:
    """From the loci's ``weight`` columns: the first that gives a variant any."""
    weights = None
    for locus, own in zip(loci, rows, strict=True):
        if (column := locus.column("weight")) is not None and not np.isnan(column).all():
            column = np.append(checked_weights(np.where(locus.used, column, 0), len(locus)), 0)[own]
            weights = column if weights is None else np.where(weights > 0, weights, column)
    return weights
