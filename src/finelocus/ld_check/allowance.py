"""What the model allows for the noise in a panel's LD."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.ld_check.comparison import MAX_RIDGE, Comparison
from finelocus.ld_check.quality import SIGNAL_CHI2

TEMPERING = 0.7  # c = 1 + TEMPERING · χ² / B, with the χ² of all the signals
RARE_TEMPERING = 0.1  # likewise, times each signal's χ² and rarity
RIDGE = 15.0  # over B
RARITY = 4.0  # over the square of the number of copies in the panel
MAX_SPLIT_CHI2 = 12.0


def rarity_of(noise: float, copies: Floats) -> Floats:
    """The variance of z that comes from a variant's having so few ``copies`` per person in the panel."""
    return np.clip(RARITY * (noise / copies) ** 2 - RIDGE * noise / 3, 0, RARITY)


def tempering_of(found: Comparison, noise: float) -> float:
    """c: the factor by which errors in the LD inflate the variance of z, once the signals are allowed for."""
    if noise == 0:
        return 1.0
    chi2 = np.square(found.sketch.scores, dtype=np.float64)
    # Over a wide locus, the noise that earlier pivots spread would otherwise pass for further signals.
    signals = chi2 > SIGNAL_CHI2 * (1 + noise * np.maximum(found.scattered[:-1] - 2 * found.max_chi2, 0))
    rare = RARE_TEMPERING * chi2[signals] @ found.rarity[found.sketch.pivots[signals]]
    return float(1 + TEMPERING * noise * max(chi2[signals].sum(), found.max_chi2) + rare)


def ridge_of(found: Comparison, noise: float, tempering: float) -> Floats:
    """Variance to add to the LD's diagonal.

    A ridge rewards splitting a strong effect between proxies, so a rare variant's is bounded by that reward.
    """
    bounded = np.minimum(found.rarity, MAX_SPLIT_CHI2 * tempering / np.maximum(found.z**2, 1e-6))
    return min(RIDGE * noise, MAX_RIDGE) + bounded * (noise > 0)
