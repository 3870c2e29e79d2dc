"""Complete noisy statistics from their better-measured neighbours."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.ld import LDRows
from finelocus.ld_check.prediction import sketch_of


def complete(
    ld: LDRows, z: Floats, missing: Floats, discord: Floats, own: Floats, ridge: float
) -> tuple[Floats, LDRows, Floats]:
    """Return the expected noise-free z given all the statistics, its covariance, and that covariance's diagonal.

    These are sufficient for the effects, so they replace z and the LD in the Bayes factor. A variant is predicted from
    the pivots, and keeps a share of its own residual. One without noise keeps all of it, and is unchanged.
    """
    sketch = sketch_of(ld, z, missing, discord + own)
    loadings = np.linalg.inv(sketch.factors[:, sketch.pivots].T) @ sketch.rows
    explained = np.minimum(np.einsum("aj,aj->j", loadings, loadings), 1)
    covariance = np.maximum(1 - np.einsum("aj,aj->j", loadings, sketch.factors), 0) + own + ridge
    gain = np.minimum(covariance / (np.maximum(sketch.variance, 0) + ridge), 1)
    kept = np.minimum(gain * covariance / (1 - explained + own + ridge), 1)
    kept[sketch.pivots] = 0
    clean = missing + discord == 0
    kept[clean] = 1
    completed = np.where(clean, z, sketch.scores @ loadings + gain * sketch.residual)
    root = np.sqrt(kept)
    rows = ld.take(np.arange(len(z)), root).plus(loadings, 1).plus(loadings * root, -1)
    return completed, rows, explained + kept * (1 - explained)
