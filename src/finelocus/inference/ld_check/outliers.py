"""Find variants whose z contradicts their neighbours': flipped in sign, or simply discordant.

A causal variant also departs from its prediction. The two differ in what they do to the neighbours. An effect explains
the neighbours' z along with its own, so they fit. An error in one z makes the neighbours misfit too, in a known pattern.
"""

from dataclasses import dataclass

import numpy as np

from finelocus.inference.ld_check.prediction import LeaveOneOut
from finelocus.kernels.factors import Sketch
from finelocus.kernels.rows import Floats

FLIP_CHI2 = 14.0  # by which the opposite sign must fit better
DISCORD_CHI2 = 30.0
MIN_BLAME = 0.55  # the share of the expected misfit that the neighbours must show
MAX_EFFECT = 3.0  # times the largest z: a variant that would need a larger effect to fit is discordant
MAX_ROUNDS = 60
MAX_JUDGED = 12  # per round


@dataclass(frozen=True)
class Outlier:
    """``variant`` was predicted to have z = ``expected``; ``chi2`` is the misfit that its repair removes."""

    variant: int
    flipped: bool
    expected: float
    chi2: float


def suspicious(sketch: Sketch, ridge: float, inflation: float) -> bool:
    """Whether any variant is far from what earlier pivots predict well. If none is, none can be an outlier."""
    pivot_variance = sketch.factors[np.arange(len(sketch.pivots)), sketch.pivots] ** 2
    far = np.square(sketch.residual) > FLIP_CHI2 * inflation * (np.abs(sketch.variance) + ridge)
    far_pivot = sketch.scores**2 * pivot_variance > FLIP_CHI2 * inflation * (pivot_variance + ridge)
    return bool(far.any() or (far_pivot & (pivot_variance < 0.9)).any())


def find_flips(others: LeaveOneOut, z: Floats, inflation: float, trusting: bool) -> list[Outlier]:
    """Variants that fit their neighbours far better with the opposite sign. ``z`` is not changed."""
    z, flips = z.copy(), dict[int, Outlier]()
    for _ in range(MAX_ROUNDS):
        pull = others.pull(z)
        expected = z - pull / others.precision
        gain = -4 * z * expected * others.precision / inflation
        fits = np.abs(z + expected) < 0.6 * np.abs(z)
        suspects = np.flatnonzero((gain > FLIP_CHI2) & fits & (others.precision > 1.5))
        suspects = suspects[np.argsort(-gain[suspects])]
        found: list[int] = []
        for j in suspects[: MAX_JUDGED + len(suspects) // 4]:
            influence = others.influence(j)
            # A flip found in this round may be all that is wrong with its neighbour.
            disturbed = abs(2 * influence[found] @ z[found]) > 0.2 * abs(pull[j])
            if not disturbed and _to_blame(others, influence, pull, j, inflation, trusting):
                found.append(j)
            elif not found and len(suspects) > MAX_JUDGED and not trusting:
                found.append(j)  # among many flips the pattern is blurred
        if not found:
            break
        for j in found:
            if flips.pop(j, None) is None:
                flips[j] = Outlier(int(j), True, float(expected[j]), float(gain[j]))
        z[found] *= -1
    return list(flips.values())


def find_discordant(others: LeaveOneOut, z: Floats, inflation: float, trusting: bool) -> list[Outlier]:
    """Variants that neither noise in the LD nor a believable effect can reconcile with their neighbours."""
    pull, outliers = others.pull(z), dict[int, Outlier]()
    believable = MAX_EFFECT * np.abs(z).max()
    judged = np.zeros(len(z), bool)
    for _ in range(MAX_ROUNDS):
        chi2 = np.where((np.abs(pull) > believable) & ~judged, pull**2 / others.precision / inflation, 0)
        j = int(chi2.argmax())
        if chi2[j] < DISCORD_CHI2:
            break
        influence, gap, judged[j] = others.influence(j), pull[j] / others.precision[j], True
        if _to_blame(others, influence, pull, j, inflation, trusting):
            outliers[j] = Outlier(j, False, float(z[j] - gap), float(chi2[j]))
            pull -= gap * influence
            pull[j] = 0
    return list(outliers.values())


def _to_blame(others: LeaveOneOut, influence: Floats, pull: Floats, j: int, inflation: float, trusting: bool) -> bool:
    """Whether the neighbours misfit as they would if z_j alone were wrong.

    Two variants with no other neighbour look the same whether one is wrong or both are causal. If the LD is trusted,
    that case needs a second witness, or effects too large to believe.
    """
    scale = 1 / np.sqrt(others.precision * inflation)
    predicted, observed = influence * (pull[j] / others.precision[j]) * scale, pull * scale
    if predicted @ observed <= MIN_BLAME * (predicted @ predicted):
        return False
    witnessed = predicted * np.where(predicted * observed > 0, np.sign(predicted) * np.abs(observed), 0)
    return not trusting or witnessed.sum() - witnessed.max() > 9 or abs(pull[j]) > 200
