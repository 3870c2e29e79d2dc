"""One effect under a prior that is a mixture of Gaussians.

For a score x with precision v, put t = x / √v and s² = v τ. Then log BF = t² / 2 + h(t, s), where
h = log Σ_l w_l N(t; s μ_l, 1 + s² σ_l²) √(2π) is never positive.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Singles
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.scalars import f32, fast_exp, largest

# The table's nodes are the floats whose low bits are 0, so a lookup needs no logarithm.
ROW_SHIFT, COLUMN_SHIFT = 18, 19  # 32 rows per doubling of t² + 1, and 16 columns per doubling of s²
FIRST_ROW = 127 << (23 - ROW_SHIFT)


class EffectTable(NamedTuple):
    """An effect prior of unit scale."""

    mixture: Singles  # rows: log weight, mean and variance of each component
    table: Singles  # h by t² and s², flattened; empty for a single Gaussian, which has a closed form
    width: int
    first_column: int


@subkernel
def component_odds(mixture: Singles, t: float, s: float, odds: Singles) -> tuple[float, float]:
    """Fill ``odds`` with each component's posterior weight, unnormalised. Return their sum, and h(t, s)."""
    log_weight, mean, variance = mixture[0], mixture[1], mixture[2]
    score, scale = f32(t), f32(s)
    for c in range(len(odds)):
        gap = score - scale * mean[c]
        odds[c] = log_weight[c] - f32(0.5) * gap * gap / (f32(1) + scale * scale * variance[c])
    top, total = largest(odds), f32(0)
    for c in range(len(odds)):
        odds[c] = fast_exp(odds[c] - top) / np.sqrt(f32(1) + scale * scale * variance[c])
        total += odds[c]
    return float(total), top + math.log(total)


@kernel
def fill_table(prior: EffectTable, odds: Singles) -> None:
    """Compute h at every node."""
    for row in range(len(prior.table) // prior.width):
        t = math.sqrt(np.int32((row + FIRST_ROW) << ROW_SHIFT).view(np.float32) - 1.0)
        for column in range(prior.width):
            s = math.sqrt(np.int32((column + prior.first_column) << COLUMN_SHIFT).view(np.float32) + 0.0)
            prior.table[row * prior.width + column] = component_odds(prior.mixture, t, s, odds)[1]


@subkernel
def look_up(prior: EffectTable, t2: Singles, s2: Singles, cells: NDArray[np.uint32], out: Singles) -> None:
    """Add h(t, s) to each element of ``out``. ``t2`` and ``s2`` are overwritten, and ``cells`` is scratch.

    Finding the cells in a loop of their own lets that part vectorise, which makes the whole three times faster.
    """
    table, size = prior.table, len(out)
    if len(table) == 0:
        for i in range(size):
            out[i] -= f32(0.5) * (t2[i] / (f32(1) + s2[i]) + math.log1p(s2[i]))
        return
    width, first_column = np.int32(prior.width), np.int32(prior.first_column)
    last_row = np.int32(len(table) // width - 2)
    for i in range(size):
        row_bits, column_bits = f32(t2[i] + f32(1)).view(np.int32), f32(s2[i]).view(np.int32)
        row = max(min(np.int32((row_bits >> ROW_SHIFT) - FIRST_ROW), last_row), np.int32(0))
        column = max(min(np.int32((column_bits >> COLUMN_SHIFT) - first_column), np.int32(width - 2)), np.int32(0))
        cells[i] = row * width + column
        t2[i] = f32(np.int32(row_bits & ((1 << ROW_SHIFT) - 1))) * f32(2.0**-ROW_SHIFT)
        s2[i] = f32(np.int32(column_bits & ((1 << COLUMN_SHIFT) - 1))) * f32(2.0**-COLUMN_SHIFT)
    near, far, one = table, table[width:], np.uint64(1)
    for i in range(size):
        cell = np.uint64(cells[i])
        above = near[cell] + s2[i] * (near[cell + one] - near[cell])
        below = far[cell] + s2[i] * (far[cell + one] - far[cell])
        out[i] += above + t2[i] * (below - above)
