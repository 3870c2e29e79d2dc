"""p-values from z, without the cost of importing scipy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

_FAR = 26  # beyond which erfc underflows


def neg_log10_p(z: NDArray[np.float64]) -> NDArray[np.float64]:
    """−log10 of the two-sided p-value of each z, by the normal tail's series where p would underflow."""
    x = np.abs(z) / math.sqrt(2)
    near = np.fromiter(map(math.erfc, np.fmin(x, _FAR).tolist()), float, len(x))
    far = np.maximum(x, _FAR)
    tail = far**2 + np.log(far * math.sqrt(math.pi)) + 1 / (2 * far**2)
    return np.where(x < _FAR, np.log(1 / near), tail) / math.log(10)


def reported_log_p(variants: pl.DataFrame) -> NDArray[np.float64]:
    """Each variant's −log10 p: the study's own where it gave one, since in a small study z is not quite normal."""
    log_p = np.full(len(variants), np.nan)
    if "neg_log10_p" in variants.columns:
        log_p[:] = variants["neg_log10_p"].cast(float).to_numpy()
    lacking = ~np.isfinite(log_p)
    log_p[lacking] = neg_log10_p(variants["z"].to_numpy()[lacking])
    return log_p
