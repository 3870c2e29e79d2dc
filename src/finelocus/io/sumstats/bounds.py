"""p-values that are only bounds: zeros, "<2.2e-16", and the floors at which programs stop.

Taken as exact they flatten a peak, and dropped as missing they cut it off. Either way its neighbours become signals.
"""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.sumstats.rounding import Estimate

ONLY_A_BOUND = "p is only a bound, so z is unknown"
INFINITE = "infinite statistic"
NO_SE = "its standard error is not a positive number"
MISSING_STATISTIC = "missing statistic"
HAS_ONLY_A_BOUND = pl.col("status") == f"dropped: {ONLY_A_BOUND}"
SIGNIFICANT = -math.log10(5e-8)

# Where double precision ends, and the stand-ins that programs write for it. One p here is enough.
_DOUBLE_FLOORS = -np.log10([5e-324, 1e-323, 1e-308, 2e-308, 2.225e-308, 2.225e-307, 1e-300])
_DOUBLE_FLOOR_Z = np.array([38.4674, 38.4854, 37.5194, 37.5379, 37.4766, 37.0471, 37.0658])  # by one tail or two
# Where 1 - p and single precision end. Real p-values come here too, so these only count as round numbers.
_LESSER_FLOORS = -np.log10([2.22e-16, 2e-16, 1.11e-16, 1.175e-38, 1.4e-45])
_SAME_FLOOR = 0.006  # in log10 p, for a floor written to two digits
_PROXY_SPREAD = 0.2  # the least by which the z of imperfect proxies tend to differ
_UNLIKELY = 0.005


def at_floor(neg_log10_p: Floats, from_p: Estimate, effect: Estimate) -> NDArray[np.bool_]:
    """Mark p-values at a known floor, or tied for the smallest in a way that neither LD nor rounding explains.

    Perfect proxies tie in their `effect` too; floored rows do not.
    """
    floored = np.zeros(len(neg_log10_p), bool)
    far = np.flatnonzero(neg_log10_p > 299)
    floored[far] = (np.abs(neg_log10_p[far, None] - _DOUBLE_FLOORS) < _SAME_FLOOR).any(axis=1)
    top = np.max(neg_log10_p, where=np.isfinite(neg_log10_p), initial=0)
    tied = np.flatnonzero(neg_log10_p == top)
    if top < 3 or len(tied) < 2:
        return floored
    z, error = abs(from_p.z[tied[0]]), from_p.error[tied[0]]
    chance = 1.0  # of all this arising in exact p-values
    if abs(top - round(top)) < 1e-9 or (np.abs(top - _LESSER_FLOORS) < _SAME_FLOOR).any():
        chance = min(1.0, 2 * error * z / math.log(10))
    sizes = np.abs(effect.z[tied])
    if (known := sizes > 0).any():
        alike = max(0.002, 10 * error / z, 2 * np.max(effect.error[tied][known] / sizes[known]))
        kinds = len(np.unique(np.log(sizes[known] / sizes[known].min()) // alike))
        chance *= np.clip(2 * error / _PROXY_SPREAD, 0.02, 0.3) ** (kinds - 1)  # one coincidence is never enough
    floored[tied] |= chance < _UNLIKELY
    return floored


def from_floor(estimate: Estimate) -> NDArray[np.bool_]:
    """Mark z-scores that were themselves worked out from a floored p, directly or by way of a standard error."""
    size = np.abs(estimate.z)
    top = np.max(size, where=np.isfinite(size), initial=0)
    if not 37 < top < 38.5:
        return np.zeros(len(size), bool)
    slack = estimate.error + 1e-3
    tied = (top - size <= 2 * slack) & (np.abs(size[:, None] - _DOUBLE_FLOOR_Z).min(axis=1) <= slack) & (slack < 0.02)
    return tied & (tied.sum() > 1)


def strongest_without_z(table: pl.DataFrame) -> pl.DataFrame:
    """The rows of a standard table that have no z and are, or may be, stronger than all that have."""
    status, log_p = pl.col("status").str.strip_prefix("dropped: "), pl.col("neg_log10_p")
    is_kept = pl.col("z").is_not_null() & ~pl.col("status").str.starts_with("dropped")
    top_z, top_log_p = (value.filter(is_kept).max().fill_null(0) for value in (pl.col("z").abs(), log_p))
    overflows = (status == INFINITE) | ((status == NO_SE) & (pl.col("se") == 0) & (pl.col("beta") != 0))
    effect = pl.col("beta").abs() * (pl.col("maf") * (1 - pl.col("maf"))).sqrt().fill_null(0.5)
    lead_effect = effect.filter(pl.col("z").abs() == top_z).max()
    is_blanked = (status == MISSING_STATISTIC) & pl.col("se").is_null().all() & (effect > lead_effect)
    # Where z climbs to the end of double precision, or to a p of 2.2e-16, and stops, the rows beyond were lost.
    underflows, stops_at_epsilon = top_z.is_between(30, 38.5), top_z.is_between(7, 8.3)
    return table.filter(
        HAS_ONLY_A_BOUND
        | (status.is_in([INFINITE, NO_SE, MISSING_STATISTIC]) & (log_p > SIGNIFICANT) & (log_p > top_log_p))
        | ((overflows | is_blanked) & underflows)
        | (is_blanked & stops_at_epsilon)
    )


def describe_loss(lost: pl.DataFrame, name: str) -> str:
    first = lost.row(0, named=True)
    cause = first["status"].removeprefix("dropped: ")
    if cause == ONLY_A_BOUND:
        cause = 'the p-value is 0, a bound such as "<2.2e-16", or tied at a floor'
    return (
        f"{name} gives no z for {len(lost):,} of its strongest variants, such as {first['variant_id']}: {cause}. "
        "Without them, their neighbours would be taken for signals. Add a column of standard errors, z-scores or "
        "exact -log10 p. If those rows are artefacts, remove them."
    )


def require_strongest(table: pl.DataFrame, name: str) -> None:
    """Refuse a locus whose peak is unknown."""
    if len(lost := strongest_without_z(table)):
        raise InputError(describe_loss(lost, name))
