"""Complete noisy statistics from their better-measured neighbours."""

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers, Singles
from finelocus.ld import LDRows
from finelocus.ld_check.comparison import Comparison, Tolerance
from finelocus.ld_check.prediction import N_PIVOTS, closest_proxies, covariance_among, sketch_of
from finelocus.ld_check.quality import SIGNAL_CHI2

TWIN_R = 0.99
MAX_TWINNED = 256
MAX_PREDICTORS = 12


def complete(found: Comparison, tolerance: Tolerance) -> tuple[Floats, LDRows, Floats]:
    """Return the expected noise-free z given all the statistics, its covariance, and that covariance's diagonal.

    These are sufficient for the effects, so they replace z and the LD in the Bayes factor. A variant is predicted from
    the pivots, and keeps a share of its own residual. One without noise keeps all of it, and is unchanged.
    """
    ld, z, discord, ridge = found.ld, found.z, found.discord, tolerance.ridge
    missing, own = found.missing / tolerance.inflation, found.rarity + found.deficit
    if not (missing.any() or discord.any()):
        return z, ld, np.ones(len(z))
    sketch = sketch_of(ld, z, missing, discord + own)
    loadings = np.linalg.inv(sketch.factors[:, sketch.pivots].T) @ sketch.rows
    explained = np.minimum(np.einsum("aj,aj->j", loadings, loadings), 1)
    covariance = np.maximum(1 - np.einsum("aj,aj->j", loadings, sketch.factors), 0) + own + ridge
    gain = np.minimum(covariance / (np.maximum(sketch.variance, 0) + ridge), 1)
    kept = np.minimum(gain * covariance / (1 - explained + own + ridge), 1)
    kept[sketch.pivots] = 0
    clean = missing + discord == 0
    kept[clean] = 1
    root, donor, predicted = np.sqrt(kept), np.arange(len(z)), sketch.scores @ loadings
    completed = np.where(clean, z, predicted + gain * sketch.residual)
    # What the pivots leave unexplained is better known from a fully measured twin than from a variant's own noisy z.
    noisy = np.flatnonzero(~clean & (predicted**2 > SIGNAL_CHI2))[:MAX_TWINNED]
    r = ld.rows(noisy) * clean
    twin = np.abs(r).argmax(axis=1)
    r = r[np.arange(len(noisy)), twin]
    found_one = (np.abs(r) > TWIN_R) & (1 - explained[twin] > 1 - r * r)
    noisy, twin, r = noisy[found_one], twin[found_one], r[found_one]
    donor[noisy], root[noisy] = twin, r
    completed[noisy] = predicted[noisy] + r * (z - predicted)[twin]
    rows = ld.take(donor, root).plus(loadings, 1).plus(loadings[:, donor] * root, -1)
    return completed, rows, np.minimum(explained + root**2 * (1 - explained[donor]), 1)


def impute(
    raw: LDRows, n_tested: int, z: Floats, ld: LDRows, information: Floats, pivots: Integers, ridge: float, noise: float
) -> tuple[Floats, LDRows, Floats]:
    """Return untested variants' expected z, ``ld`` with their covariances appended, and their variances.

    ``raw`` is the source's LD: the tested variants first, then the untested. Each untested z is a weighted sum of
    tested ones, so it inherits their repairs and conditioning. The weights are on the pivots, and on the closest
    proxies of the untested variants that seem most associated.
    """
    root = np.sqrt(information)

    def weights_on(basis: Integers) -> Floats:
        among, cross = covariance_among(raw, basis, np.full(len(basis), ridge)), raw.rows(basis)[:, n_tested:]
        return _stepwise(among, cross, noise) if noise else np.linalg.solve(among, cross).astype(np.float64)

    strongest = np.argsort(-np.abs((z * root)[pivots] @ weights_on(pivots)), kind="stable")[:N_PIVOTS]
    proxies = closest_proxies(raw.rows(n_tested + strongest)[:, :n_tested])
    proxies = proxies[np.sort(np.unique(proxies, return_index=True)[1])]
    basis = np.concatenate([pivots, proxies[~np.isin(proxies, pivots)][:N_PIVOTS]])
    weights, rows = weights_on(basis) * root[basis, None], ld.rows(basis)
    among = rows[:, basis] @ weights
    # The new covariances are AᵀB + BᵀA, which is a difference of two squares.
    a, b = np.hstack([rows, among / 2]), np.hstack([np.zeros_like(rows), weights])
    none = np.zeros(weights.shape[1], np.int64)
    padded = ld.take(np.append(np.arange(len(z)), none), np.append(np.ones(len(z)), none))
    extended = padded.plus(a + b, 0.5).plus(a - b, -0.5)
    return z[basis] @ weights, extended, np.minimum(np.einsum("aj,aj->j", weights, among), 1)


def _stepwise(among: NDArray[np.floating], cross: Singles, noise: float) -> Floats:
    """Regression weights for each column of ``cross``, on only those variants whose LD with it is beyond chance.

    A panel's chance LD with many associated variants would otherwise add up to a z that no variant has.
    """
    weights, live = np.zeros(cross.shape), np.arange(cross.shape[1])
    chosen = np.empty((len(live), 0), np.int64)
    for _ in range(min(MAX_PREDICTORS, len(among))):
        unexplained = 1 - np.einsum("aj,aj->j", weights[:, live], cross[:, live])
        gain = (cross[:, live] - among @ weights[:, live]) ** 2
        real = gain.max(axis=0) > SIGNAL_CHI2 * noise * np.maximum(unexplained, noise)
        live, chosen = live[real], np.column_stack([chosen, gain.argmax(axis=0)])[real]
        own = chosen, live[:, None]
        weights[own] = np.linalg.solve(among[chosen[:, :, None], chosen[:, None]], cross[own][..., None])[..., 0]
    return weights
