"""Simulated studies, for examples, tests and benchmarks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.locus import MAX_VARIANTS, Locus
from finelocus.priors.checks import positive, whole
from finelocus.priors.effect import EffectPrior, Seed

Genotypes = NDArray[np.int8]

MAX_GENOTYPES = 10_000_000_000  # a byte each
FOUNDERS = 400  # haplotypes per block
TREE_DEPTH = 4
BLOCK_VARIANTS = (20, 100)
RECOMBINATION = 0.35  # the chance that a haplotype changes founder between blocks
MEAN_SPACING_BP = 300
CAUSAL_MAF = 0.1
CAUSAL_ABS_R = 0.2
CAUSAL_TRIES = 200
ALLELE_PAIRS = np.array([list(pair) for pair in ("AC", "AG", "CA", "CT", "GA", "GT", "TC", "TG")])  # no A/T or C/G


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A simulated study of one region, with the truth."""

    genotypes: Genotypes  #: people by variants, counting the effect allele
    variants: pl.DataFrame  #: variant_id, chromosome, position, effect_allele, other_allele, frequency
    phenotype: Floats  #: the genetic effects, plus noise of variance 1
    causal: NDArray[np.intp]  #: rows of ``variants``, in order
    effects: Floats  #: of the causal variants, per effect allele

    def locus(self, **options: Any) -> Locus:
        """The study's summary statistics, with in-sample LD. ``options`` go to :meth:`Locus.from_individuals`."""
        return Locus.from_individuals(self.genotypes, self.phenotype, **{"variants": self.variants, **options})

    def __repr__(self) -> str:
        return f"Study({len(self.phenotype):,} people, {len(self.variants):,} variants, causal={self.causal.tolist()})"


def simulate_genotypes(n_people: int, n_variants: int, seed: Seed = 0) -> Genotypes:
    """Allele counts, people by variants, in blocks of LD. Every variant varies.

    Each haplotype copies one founder per block, and tends to stay with it in the next. People are independent, so a
    subset of the rows is a reference panel for the rest. Another seed is another population, with other LD.
    """
    n_people, n_variants = whole(n_people, "n_people", least=3), whole(n_variants, "n_variants", least=1)
    if n_variants > MAX_VARIANTS or n_people * n_variants > MAX_GENOTYPES:
        raise InputError(
            f"{n_people:,} people by {n_variants:,} variants is over the limit of {MAX_VARIANTS:,} variants or "
            f"{MAX_GENOTYPES:,} genotypes. Simulate fewer."
        )
    rng = np.random.default_rng(seed)
    genotypes = np.empty((n_people, n_variants), np.int8)
    copied, start = rng.integers(FOUNDERS, size=(2, n_people)), 0
    while start < n_variants:
        founders = _founder_haplotypes(min(int(rng.integers(*BLOCK_VARIANTS)), n_variants - start), rng)
        block = founders.take(copied[0], axis=0) + founders.take(copied[1], axis=0)
        constant = np.flatnonzero((block == block[0]).all(axis=0))
        block[rng.integers(n_people, size=len(constant)), constant] = block[0, constant] != 1
        genotypes[:, start : start + block.shape[1]] = block
        start += block.shape[1]
        copied = np.where(rng.random(copied.shape) < RECOMBINATION, rng.integers(FOUNDERS, size=copied.shape), copied)
    return genotypes


def simulate_study(
    n_people: int = 4000,
    n_variants: int = 600,
    n_causal: int = 3,
    *,
    heritability: float = 0.06,
    effect_prior: EffectPrior | None = None,
    seed: Seed = 0,
) -> Study:
    """A quantitative trait with ``n_causal`` causal variants, common and in weak LD with one another where possible.

    They have equal standardised effects, of random sign, that would together explain ``heritability`` of the trait's
    variance without LD. With ``effect_prior``, the effects are drawn from it instead, in units of the noise's
    standard deviation. The defaults give three signals with |z| near 9.
    """
    n_causal, heritability = whole(n_causal, "n_causal"), positive(heritability, "heritability", below=1)
    if n_causal > whole(n_variants, "n_variants", least=1):
        raise InputError(f"n_causal is {n_causal:,}, above the number of variants ({n_variants:,}). Lower it.")
    rng = np.random.default_rng(seed)
    genotypes = simulate_genotypes(n_people, n_variants, rng)
    frequency = genotypes.mean(axis=0) / 2
    causal = _choose_causal(genotypes, frequency, n_causal, rng)
    dosages = genotypes[:, causal] - 2 * frequency[causal]
    if effect_prior is None:
        effects = rng.choice([-1.0, 1.0], n_causal) * np.sqrt(heritability / (1 - heritability) / max(n_causal, 1))
    else:
        effects = effect_prior.sample(n_causal, rng)
    if effect_prior is None or effect_prior.scale == "standardised":
        effects = effects / dosages.std(axis=0)
    phenotype = dosages @ effects + rng.standard_normal(len(genotypes))
    return Study(genotypes, _variant_table(frequency, rng), phenotype, causal, effects)


def _founder_haplotypes(n_variants: int, rng: np.random.Generator) -> Genotypes:
    """Founders by variants. A variant marks a branch of a random tree; those on one branch are near-duplicates."""
    edges, branches = np.array([0.0, 1.0]), []
    for _ in range(TREE_DEPTH):
        splits = edges[:-1] + np.diff(edges) * rng.uniform(0.2, 0.8, len(edges) - 1)
        edges = np.sort(np.concatenate([edges, splits]))
        branches.append(np.column_stack([edges[:-1], edges[1:]]))
    low, high = np.concatenate(branches).T
    share = high - low
    chosen = rng.choice(len(share), n_variants, p=share / share.sum())
    place = (np.arange(FOUNDERS)[:, None] / FOUNDERS + rng.random()) % 1  # founders are the tree's leaves
    carries = (low[chosen] <= place) & (place < high[chosen])
    strays = rng.random(carries.shape) < share[chosen] * 10 ** rng.uniform(-2.7, -0.5, n_variants)
    counts_ancestral = rng.random(n_variants) < 0.5
    return (carries ^ strays ^ counts_ancestral).astype(np.int8)


def _choose_causal(genotypes: Genotypes, frequency: Floats, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """One variant from each of ``n`` equal stretches of the region."""
    chosen: list[int] = []
    others = np.empty((n, len(genotypes)))
    for stretch in np.array_split(np.arange(len(frequency)), n) if n else []:
        tried = rng.permutation(stretch)[:CAUSAL_TRIES]
        unit = genotypes[:, tried] - 2 * frequency[tried]
        unit /= np.linalg.norm(unit, axis=0)
        linkage = np.abs(others[: len(chosen)] @ unit).max(axis=0, initial=0)
        rare = np.abs(frequency[tried] - 0.5) > 0.5 - CAUSAL_MAF
        best = np.argmin(np.maximum(linkage, CAUSAL_ABS_R) + rare / 2)
        others[len(chosen)] = unit[:, best]
        chosen.append(tried[best])
    return np.array(chosen, np.intp)


def _variant_table(frequency: Floats, rng: np.random.Generator) -> pl.DataFrame:
    alleles = ALLELE_PAIRS[rng.integers(len(ALLELE_PAIRS), size=len(frequency))]
    return pl.select(
        variant_id=pl.format("sim{}", pl.int_range(1, len(frequency) + 1)),
        chromosome=pl.lit("1"),
        position=pl.Series(1_000_000 + np.cumsum(rng.geometric(1 / MEAN_SPACING_BP, len(frequency)))),
        effect_allele=pl.Series(alleles[:, 0]),
        other_allele=pl.Series(alleles[:, 1]),
        frequency=pl.Series(frequency),
    )
