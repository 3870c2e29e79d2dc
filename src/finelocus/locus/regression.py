"""Marginal statistics from individual-level data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.ld import genotype_blocks, mean_imputed


def residual_squares(people_by_variants: NDArray[Any], basis: Floats) -> Floats:
    """Each variant's sum of squares after the mean and the orthonormal covariates."""
    squares = []
    for block in genotype_blocks(people_by_variants):
        centred = mean_imputed(block.T)
        centred -= centred.mean(axis=1, keepdims=True)
        squares.append(np.einsum("ij,ij->i", centred, centred) - ((centred @ basis) ** 2).sum(axis=1))
    return np.concatenate(squares)


def regress(
    people_by_variants: NDArray[Any], phenotype: Floats, basis: Floats, squares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Least-squares slope and standard error of each variant, given an intercept and orthonormal covariates."""
    residual = phenotype - phenotype.mean()
    residual = residual - basis @ (basis.T @ residual)
    freedom, total = len(phenotype) - basis.shape[1] - 2, residual @ residual
    if freedom < 1 or total <= 1e-20 * (phenotype @ phenotype):
        raise InputError("phenotype: no variance is left after the mean and the covariates. Check both.")
    product = np.concatenate([mean_imputed(block.T) @ residual for block in genotype_blocks(people_by_variants)])
    square = residual_squares(people_by_variants, basis) if squares is None else squares
    square = np.where(square > 1e-9, square, np.inf)  # a constant variant gets z = 0, and the LD source drops it
    beta = product / square
    return beta, np.sqrt(np.maximum(total - beta * product, 0) / freedom / np.where(np.isinf(square), 1, square))
