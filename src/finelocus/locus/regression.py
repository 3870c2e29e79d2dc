"""Marginal statistics from individual-level data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.ld import genotype_blocks, mean_imputed

MAX_SHARE = 0.1  # of the residual variance, in one person
MAX_DEVIATIONS = 5.0
ROUNDS = 8


def _residual(phenotype: Floats, basis: Floats) -> Floats:
    centred = phenotype - phenotype.mean()
    return centred - basis @ (basis.T @ centred)


def winsorised(phenotype: Floats, basis: Floats) -> tuple[Floats, list[Doubt]]:
    """The trait with its extreme residuals pulled in, and a warning, if one person holds much of their variance.

    The difference between two close proxies can single that person out, and would pass for a pair of signals.
    """
    squares, trait = _residual(phenotype, basis) ** 2, phenotype
    least = max(MAX_SHARE * squares.sum(), MAX_DEVIATIONS**2 * squares.mean(), 1e-20 * (phenotype @ phenotype))
    if squares.max() <= least or len(np.unique(phenotype)) <= 2:
        return phenotype, []
    for _ in range(ROUNDS):
        residual = _residual(trait, basis)
        limit = MAX_DEVIATIONS * residual.std()
        trait = trait - (residual - residual.clip(-limit, limit))
    moved = np.count_nonzero(trait != phenotype)
    text = (
        f"One person held {squares.max() / squares.sum():.0%} of the trait's variance after any covariates, which can "
        f"make false credible sets. So {moved:,} extreme {'value was' if moved == 1 else 'values were'} pulled in to "
        f"about {MAX_DEVIATIONS:g} standard deviations. To choose otherwise, transform the trait yourself, as by ranks."
    )
    return trait, [Doubt(text, "outliers")]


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
    residual = _residual(phenotype, basis)
    freedom, total = len(phenotype) - basis.shape[1] - 2, residual @ residual
    if freedom < 1 or total <= 1e-20 * (phenotype @ phenotype):
        raise InputError("phenotype: no variance is left after the mean and the covariates. Check both.")
    product = np.concatenate([mean_imputed(block.T) @ residual for block in genotype_blocks(people_by_variants)])
    square = residual_squares(people_by_variants, basis) if squares is None else squares
    square = np.where(square > 1e-9, square, np.inf)  # a constant variant gets z = 0, and the LD source drops it
    beta = product / square
    return beta, np.sqrt(np.maximum(total - beta * product, 0) / freedom / np.where(np.isinf(square), 1, square))
