"""An effect prior as the kernels need it: a mixture of Gaussians, and a table of its one-variant Bayes factors."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats, Singles
from finelocus.kernels.compiler import INTERPRETED
from finelocus.kernels.marginal import COLUMN_SHIFT, FIRST_ROW, ROW_SHIFT, EffectTable, fill_table
from finelocus.priors.effect import Normal, PiMOM

SPACING = 1.5  # between neighbouring components, in standard deviations
MIN_PRECISION = 2.0**-11  # of an effect given the others; the floor on eigenvalues keeps it above this
MAX_CONDITIONAL_GAIN = 32  # a conditional t is at most this many times the largest z, for the same reason

_NORMAL = EffectTable(np.array([[0], [0], [1]], np.float32), np.empty(0, np.float32), 1, 0)


def effect_table(prior: PiMOM | Normal, min_tau: float, max_tau: float, max_z: float) -> EffectTable:
    """A table that covers these z-scale values of τ. Ranges are rounded outwards, so that most loci share one table."""
    if isinstance(prior, Normal):
        return _NORMAL
    low = min(4 * math.floor(math.log2(min_tau) / 4), 0)
    high = max(2 * math.ceil(math.log2(max_tau) / 2), 6)
    return _pimom_table(prior.r, low, high, max(3 * math.ceil(math.log2(max_z + 1) / 3), 6))


@lru_cache(maxsize=16)
def _pimom_table(r: float, low: int, high: int, reach: int) -> EffectTable:
    """For τ from 2^low to 2^high, and |z| up to 2^reach."""
    # Without a signal, the posterior of λ / √τ lies near (2 / τ)^¼: the mixture must hold well below that.
    smallest = min(0.72 * (2 / 2**high) ** 0.25, 1 / math.sqrt(r + 10))
    mixture = pimom_mixture(r, smallest, 4 * 2.0 ** (reach - low / 2))
    first, last = (127 + round(power) << 23 - COLUMN_SHIFT for power in (low + math.log2(MIN_PRECISION), high + 1))
    rows = 2 * (reach + round(math.log2(MAX_CONDITIONAL_GAIN))) << 23 - ROW_SHIFT
    width = last - first + 1
    prior = EffectTable(mixture, np.empty(rows * width, np.float32), width, first)
    if INTERPRETED:  # the kernel's loops would take minutes
        t = np.sqrt(((np.arange(rows, dtype=np.int32) + FIRST_ROW) << ROW_SHIFT).view(np.float32) - 1)
        s = np.sqrt(((np.arange(width, dtype=np.int32) + first) << COLUMN_SHIFT).view(np.float32))
        prior.table[:] = np.concatenate([log_prior_fit(mixture, row, s) for row in t])
    else:
        fill_table(prior, np.empty(mixture.shape[1], np.float32))
    return prior


def log_prior_fit(mixture: Singles, t: float, s: ArrayLike) -> Floats:
    """h(t, s): one effect's log Bayes factor less t² / 2, where s is the prior's scale over the standard error."""
    log_weight, mean, variance = mixture.astype(np.float64)
    scale = np.asarray(s)[..., None]
    spread = 1 + scale**2 * variance
    return np.logaddexp.reduce(log_weight - (np.log(spread) + (t - scale * mean) ** 2 / spread) / 2, axis=-1)


def pimom_mixture(r: float, smallest: float, largest: float) -> Singles:
    """Log weights, means and variances of Gaussians whose sum is piMOM(τ = 1, r) for |λ| in this range.

    Components are as wide as the density's curvature allows, because wide ones keep the sampler mobile.
    """
    # A component's own tail must not fill the hole at 0, where the log density is -1 / λ².
    ratio = min(0.6 * smallest, 0.2, 0.5 / math.sqrt(r + 1))

    def width(at: Floats | float) -> Floats:
        return 1 / np.hypot(1 / (ratio * at), 1 / (0.3 * at**2))

    nodes = [smallest]
    while nodes[-1] < 3 * largest:
        nodes.append(nodes[-1] + SPACING * float(width(nodes[-1])))
    at = np.array(nodes)
    sd = width(at)
    mean = at + sd**2 * (2 / at**3 - (r + 1) / at)  # so that each component has the density's slope at its node
    grid = np.exp(np.interp(np.arange(0.6, len(at) - 2, 0.2), np.arange(len(at)), np.log(at)))[:, None]
    log_density = -math.lgamma(r / 2) - (r + 1) * np.log(grid) - 1 / grid**2
    log_basis = -0.5 * ((grid - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi)) - log_density
    peak = log_basis.max(axis=0)
    weight = np.linalg.lstsq(np.exp(log_basis - peak), np.ones(len(grid)))[0]
    half = np.array([np.log(np.maximum(weight, 1e-9)) - peak, mean, sd**2])
    return np.ascontiguousarray(np.hstack([half[:, ::-1] * [[1], [-1], [1]], half]), np.float32)
