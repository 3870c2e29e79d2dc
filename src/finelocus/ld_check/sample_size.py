"""Put the statistics on one scale, and check the sample size against them."""

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.ld_check.comparison import PREDICTION_RIDGE
from finelocus.ld_check.prediction import N_PIVOTS, sketch_of
from finelocus.ld_check.quality import SIGNAL_CHI2
from finelocus.locus import Locus

FULL_SHARE = 0.995  # of the sample: a variant with less is completed
INFERRED_FULL_SHARE = 0.85, 0.6  # the same where n comes from se and frequency: if many fall short, and if few do
NEGLIGIBLE_R2 = 0.05  # of the trait: where no variant explains more, n hardly touches the fit
DECISIVE = 20.0  # twice the log likelihood ratio against the stated n
SLACK = 1.1  # by which χ² may exceed n, as covariates and rounding can make it


@dataclass(frozen=True, eq=False)
class Scores:
    """Score statistics for every variant of the input, and 0 for those that are dropped."""

    z: Floats
    per_z: Floats  # a score over the statistic that it came from
    doubts: tuple[str, ...] = ()  # that n is the regression's; if there is one, the residual variance is taken as known


def scores_of(locus: Locus, noise: float) -> Scores:
    """Turn t statistics into scores, unless z shows that n is wrong. Raises InputError if n is impossible."""
    z, n = np.where(locus.used, locus.z, 0), np.where(locus.used, locus.n, 3)
    given = Scores(z, np.ones(len(z)))
    if locus.binary:
        return given
    per_z = np.sqrt((n - 1) / (z * z + n - 2)) if locus.statistic == "t" else given.per_z
    stated, full = Scores(z * per_z, per_z), float(n.max())
    if locus.regressed or np.max(z * z) < max(NEGLIGIBLE_R2 * full, SIGNAL_CHI2):
        return stated

    used = np.flatnonzero(locus.used)
    used = used[np.argsort(-np.abs(z[used]), kind="stable")]
    ld, missing = locus.ld.take(used), full / n[used] - 1
    ridge = np.full(len(used), max(PREDICTION_RIDGE * noise, 0.01))
    scale = np.sqrt(1 + missing)
    sketch = sketch_of(ld, z[used] * scale, missing, ridge, width=4 * N_PIVOTS if locus.in_sample else N_PIVOTS)
    # The same whitening serves both readings of z. The likelihood of the stated one has the Jacobian of t's change.
    raw = sketch.scores.astype(np.float64) ** 2
    own = np.linalg.solve(sketch.factors[:, sketch.pivots].T, (stated.z[used] * scale)[sketch.pivots]) ** 2
    signal = raw > SIGNAL_CHI2 * (1 + noise * np.max(z * z))
    signal[0] = True
    near = ~signal & (np.arange(len(raw)) < N_PIVOTS)
    left = max(1 - own[signal].sum() / full, 0.01) if locus.in_sample else 1.0
    jacobian = 3 * np.log(per_z[used][sketch.pivots[near]]).sum()
    against = own[near].sum() / left + near.sum() * np.log(left) - 2 * jacobian - raw[near].sum()
    # In-sample, all directions together explain no more than the whole trait. With a panel that holds of the signals.
    explained = own.sum() if locus.in_sample else own[signal].sum()
    if explained < SLACK * full and (against < DECISIVE or locus.statistic != "t"):
        return stated

    finding = f"The sample size of {full:,.0f} is too small for these statistics"
    remedy = "Check that n is the number of people; for a binary trait, give the numbers of cases and controls."
    if (needed := raw[signal].sum()) > full and (against > 0 or own[signal].sum() > SLACK * full):
        raise InputError(
            f"{finding}: their signals, of z up to {np.abs(z).max():.1f}, need at least {needed:,.0f}. {remedy}"
        )
    kept = given if against > 0 else stated
    doubt = f"{finding} and their LD, so it was not used to estimate the residual variance. {remedy}"
    return Scores(kept.z, kept.per_z, (doubt,))


def sample_shares(locus: Locus, variants: Integers) -> tuple[float, Floats]:
    """The full sample's size, and the share of it behind each variant."""
    n = locus.n[variants]
    if n.min() < n.max():
        full = float(np.sort(n)[int(0.9 * (len(n) - 1) + 0.99)])
        return full, np.where(np.abs(n / full - 1) < 1 - FULL_SHARE, 1, np.minimum(n / full, 1))
    frequency = locus.column("frequency")
    if locus.in_sample or locus.se is None or frequency is None:
        return float(n[0]), np.ones(len(n))
    # se² is in inverse proportion to n and to the variance of the genotype.
    f, z = frequency[variants], locus.z[variants]
    known = np.minimum(f, 1 - f) > 0.005
    implied = 1 / np.where(known, (locus.se[variants] ** 2 * f * (1 - f)) * (1 + z * z / n), np.nan)
    if np.isfinite(implied).sum() < 10:
        return float(n[0]), np.ones(len(n))
    share = implied / np.nanquantile(implied, 0.8)
    # A saddlepoint or Firth correction widens the se of associated variants alone, which is no sign of fewer people.
    widespread = np.mean(share[np.abs(z) < 2] < INFERRED_FULL_SHARE[0]) > 0.1 if np.any(np.abs(z) < 2) else False
    limit = INFERRED_FULL_SHARE[0 if widespread else 1]
    return float(n[0]), np.where(share < limit, share, 1)
