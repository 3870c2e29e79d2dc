"""Make fresh whole loci, of the design and in the format that `wide.py` reads. It needs msprime.

    python validation/wide_simulate.py OUT [--regions N] [--seed N]
    python validation/wide.py OUT > validation/wide_simulate.md

A region is 3 Mb with hot spots, in a population that passed a bottleneck and then grew. Exact LD is that of the 6,000
people behind the statistics. The panel's 503 people split from them 60 generations ago, and its statistics come from
20,000 people, who stand for the study's population.
"""

import argparse
from pathlib import Path

import msprime
import numpy as np

LENGTH, EXACT, STUDY, PANEL, MIN_MAF, TRAITS = 3_000_000, 6000, 20_000, 503, 0.01, 20
BACKGROUND = (30, 1), (4, 10), (0.2, 100)  # the mean number of effects, and their variance on the scale of z
# The lead's range, the mean number of further effects, their reach, and the background's density.
KINDS = {"typical": ((6, 20), 1, 250e3, 1), "crowded": ((15, 50), 4, 1300e3, 3), "peak": ((25, 80), 4, 250e3, 1)}


def haplotypes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Variants by haplotypes, the study's before the panel's; and the positions."""
    history = msprime.Demography()
    for name in ("study", "panel"):
        history.add_population(name=name, initial_size=30_000)
    history.add_population(name="before", initial_size=38_000, growth_rate=0.004)
    history.add_population_split(60, derived=["study", "panel"], ancestral="before")
    for generations, size in ((900, 2000), (2500, 14_000)):
        history.add_population_parameters_change(generations, population="before", initial_size=size, growth_rate=0)
    steps = LENGTH // 2000
    rate = 3e-9 + (rng.random(steps) < 0.02) * rng.exponential(3.5e-7, steps)
    ancestry, mutation = rng.integers(1, 2**31, 2)
    trees = msprime.sim_ancestry(
        {"study": STUDY, "panel": PANEL},
        demography=history,
        recombination_rate=msprime.RateMap(position=np.arange(steps + 1) * 2000, rate=rate),
        model=[msprime.DiscreteTimeWrightFisher(duration=30), msprime.StandardCoalescent()],
        random_seed=ancestry,
    )
    trees = msprime.sim_mutations(trees, 1.7e-8, model=msprime.BinaryMutationModel(), random_seed=mutation)
    kept = [
        (variant.genotypes.astype(np.int8), int(variant.site.position))
        for variant in trees.variants(copy=False)
        if abs(variant.genotypes[: 2 * EXACT].mean() - 0.5) <= 0.5 - MIN_MAF and np.ptp(variant.genotypes[2 * STUDY :])
    ]
    return tuple(map(np.array, zip(*kept, strict=True)))


def log_uniform(low: float, high: float, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
    return low * (high / low) ** rng.random(size)


def effects_of(kind: str, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    span, further, reach, density = KINDS[kind]
    effects = np.zeros(len(position), np.float32)
    for number, variance in BACKGROUND:
        places = rng.choice(len(position), rng.poisson(density * number), replace=False)
        effects[places] += rng.normal(0, variance**0.5, len(places))
    lead, size = rng.choice(np.flatnonzero(np.abs(position - LENGTH / 2) < 200e3)), log_uniform(*span, rng)
    others = rng.choice(np.flatnonzero(np.abs(position - position[lead]) < reach), rng.poisson(further), replace=False)
    effects[others] = log_uniform(4, max(size / 2, 4), rng, len(others)) * rng.choice([-1, 1], len(others))
    effects[lead] = size * rng.choice([-1, 1])
    return effects


def statistics(genotypes: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of effects, z ~ N(Rλ, R) under these people's LD."""
    unit = genotypes - genotypes.mean(axis=1, keepdims=True, dtype=np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    return (effects @ unit + rng.standard_normal((len(effects), unit.shape[1]), np.float32)) @ unit.T


def region(rng: np.random.Generator) -> dict[str, np.ndarray]:
    alleles, position = haplotypes(rng)
    genotypes = alleles[:, ::2] + alleles[:, 1::2]
    arrays = {
        "position": position,
        "genotypes": np.hstack([genotypes[:, :EXACT], genotypes[:, STUDY:]]),
        "panel_first_haplotype": alleles[:, 2 * STUDY :: 2],
    }
    arrays |= {f"{kind}_effect": np.array([effects_of(kind, position, rng) for _ in range(TRAITS)]) for kind in KINDS}
    for source, people in (("exact", genotypes[:, :EXACT]), ("panel", genotypes[:, :STUDY])):
        arrays[f"{source}_frequency"] = people.mean(axis=1) / 2
        arrays |= {f"{kind}_{source}_z": statistics(people, arrays[f"{kind}_effect"], rng) for kind in KINDS}
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--regions", type=int, default=4, help=f"each has {TRAITS} loci of each kind")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    (options.out / "regions").mkdir(parents=True, exist_ok=True)
    for number in range(options.regions):
        arrays = region(np.random.default_rng([options.seed, number]))
        np.savez(options.out / f"regions/fresh{number}.npz", **arrays)


if __name__ == "__main__":
    main()
