"""What the studies of a joint scan have in common across the genome: variants, and people."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.model.correlation import FALSE_OVERLAP, MIN_EIGENVALUE

SAMPLED_SITES, SAMPLED_IDS = 200_000, 20_000
MIN_SHARED = 0.05  # of the smaller study's positions; two builds of dense data share under 0.01 by chance
MIN_TO_JUDGE = 20  # sampled variants
BLOCK_BP = 2_000_000  # variants in different blocks count as independent
MIN_BLOCKS = 20
NULL_DISTANCE = 9.21  # squared Mahalanobis distance, which 99% of null pairs of z are within
TRIMMING_STEPS = 20

_WEAK, _STRONG = ["A", "T"], ["C", "G"]


class VariantSample:
    """The variants whose position, or id, has the smallest hash. Different studies so keep the same ones."""

    def __init__(self) -> None:
        self.sites, self.ids = pl.DataFrame(), pl.DataFrame()

    def add(self, placed: pl.DataFrame) -> None:
        effect, other = pl.col("effect_allele"), pl.col("other_allele")
        # z for the allele that is A or T is the same on either strand. Other kinds of variant are not needed.
        sign: Any = pl.when(effect.is_in(_WEAK) & other.is_in(_STRONG)).then(1)
        sign = sign.when(effect.is_in(_STRONG) & other.is_in(_WEAK)).then(-1)
        usable = pl.when((pl.col("status") == "ok") & pl.col("z").is_finite()).then("z")
        site = pl.struct("chromosome", "position").hash()
        sites = placed.select("chromosome", "position", key=site, z=usable * sign)
        self.sites = _smallest(self.sites, sites, SAMPLED_SITES)
        ids = placed.select("variant_id", "chromosome", "position", key=pl.col("variant_id").hash())
        self.ids = _smallest(self.ids, ids, SAMPLED_IDS)


def _smallest(kept: pl.DataFrame, more: pl.DataFrame, size: int) -> pl.DataFrame:
    more = more.filter(pl.col("key") < kept["key"][-1]) if len(kept) == size else more
    both = pl.concat([kept, more]) if kept.width else more
    return both.unique("key", keep="first", maintain_order=True).sort("key").head(size)


def check_shared(samples: Sequence[VariantSample], names: Sequence[str]) -> None:
    """Refuse studies whose variants cannot be lined up by position."""
    apart = []
    for (first, a), (second, b) in combinations(zip(samples, names, strict=True), 2):
        named = first.ids.join(second.ids, on="variant_id").filter(~pl.col("variant_id").str.contains(r"^v\d+$"))
        moved = named.filter(pl.col("position") != pl.col("position_right")).sort("key")
        if len(named) >= MIN_TO_JUDGE and len(moved) > len(named) / 2:
            variant, chromosome, here, there = moved["variant_id", "chromosome", "position", "position_right"].row(0)
            raise InputError(
                f"{a} and {b} are on different genome builds: {variant} is at {chromosome}:{here} in one and at "
                f"{there} in the other. Lift one over, with its LD."
            )
        full = [sample.sites["key"][-1] for sample in (first, second) if len(sample.sites) == SAMPLED_SITES]
        one, other = (
            s.sites["key"].filter(s.sites["key"] <= min(full)) if full else s.sites["key"] for s in (first, second)
        )
        fewer = min(len(one), len(other))
        if (fewer >= MIN_TO_JUDGE or not full) and one.is_in(other.implode()).sum() < MIN_SHARED * fewer:
            apart += [a, b]
    if alone := [name for name in names if apart.count(name) == len(names) - 1]:
        raise InputError(
            f"{alone[-1]} has almost no positions in common with {', '.join(n for n in names if n != alone[-1])}, so "
            "there is nothing to fit jointly. Check that the files cover the same regions, on one genome build."
        )


def genome_wide_correlation(samples: Sequence[VariantSample], names: Sequence[str]) -> tuple[Floats | None, str]:
    """The correlation of the studies' z at null variants, and a note. None if too little of the genome tells."""
    matrix, found = np.eye(len(samples)), []
    standard_errors = -NormalDist().inv_cdf(FALSE_OVERLAP / len(samples) / (len(samples) - 1))
    for a, b in combinations(range(len(samples)), 2):
        pairs = samples[a].sites.join(samples[b].sites, on="key").drop_nulls().sort("chromosome", "position")
        blocks = pairs.select(pl.struct("chromosome", pl.col("position") // BLOCK_BP).rle_id()).to_series().to_numpy()
        estimate, error = null_correlation(pairs.select("z", "z_right").to_numpy(), blocks.astype(np.int64))
        if np.isinf(error):
            return None, (
                f"{names[a]} and {names[b]} share too little of the genome to show whether their samples overlap, so "
                "each locus estimates that for itself. Give --trait-correlation if you know it."
            )
        if abs(estimate) > standard_errors * error:
            matrix[a, b] = matrix[b, a] = estimate
            found.append(f"{names[a]} and {names[b]} {estimate:.3f} (standard error {error:.3f})")
    if not found:
        return matrix, "Across the genome, the studies' z show no overlap of their samples."
    lift = max(5 * MIN_EIGENVALUE - np.linalg.eigvalsh(matrix)[0], 0)
    note = f"The samples overlap, which was allowed for. The correlation of z at null variants is: {'; '.join(found)}."
    return (matrix + lift * np.eye(len(matrix))) / (1 + lift), note


def null_correlation(z: Floats, blocks: Integers) -> tuple[float, float]:
    """The correlation of two columns of z, and its standard error from the blocks; infinite if there are too few.

    Signals are trimmed along an ellipse of the null's own shape. A box would bias the correlation towards 0.
    """
    if len(np.unique(blocks)) < MIN_BLOCKS or not (scale := np.median(np.abs(z), axis=0) / 0.6745).all():
        return 0.0, np.inf
    x, y = (z / scale).T
    r = 0.0
    for _ in range(TRIMMING_STEPS):
        null = x * x - 2 * r * x * y + y * y < NULL_DISTANCE * (1 - r * r)
        products, squares = np.bincount(blocks, 2 * x * y * null), np.bincount(blocks, (x * x + y * y) * null)
        r = float(np.clip(products.sum() / squares.sum(), -0.999, 0.999))
    return r, float(np.linalg.norm(products - r * squares) / squares.sum())
