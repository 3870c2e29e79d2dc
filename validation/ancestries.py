"""Do joint credible sets keep their coverage, and are they smaller than those of any one ancestry?

    python validation/ancestries.py [--loci N] [--genotypes FOLDER] > validation/ancestries.md

Traits are simulated on 1000 Genomes genotypes, with one or two causal variants that are common in every ancestry.
Each ancestry has its own effects, with an expected |z| from 5 to 8, and keeps only the variants of MAF 0.01 or more.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from cyvcf2 import VCF

import finelocus as fl

GENOTYPES = Path(__file__).resolve().parents[2] / "shared/data/genotypes"
ANCESTRIES = ("EUR", "AFR", "EAS")
WIDTH, MIN_MAF, CAUSAL_MAF = 600, 0.01, 0.05


def maf(genotypes: np.ndarray) -> np.ndarray:
    return (1 - np.abs(genotypes.mean(axis=0) - 1)) / 2


def read_region(path: Path, ancestry_of: dict[str, str]) -> list[np.ndarray]:
    """Each ancestry's people by variants."""
    vcf = VCF(str(path), gts012=True)
    calls = np.array([record.gt_types.astype(np.int8) for record in vcf if len(record.ALT) == 1]).T
    ancestry = np.array([ancestry_of.get(person) for person in vcf.samples])
    groups = [calls[ancestry == name] for name in ANCESTRIES]
    kept = np.any([maf(group) >= MIN_MAF for group in groups], axis=0) & (calls <= 2).all(axis=0)
    return [group[:, kept] for group in groups]


def simulate(groups: list[np.ndarray], rng: np.random.Generator) -> tuple[list[fl.Locus], set[str]]:
    """A locus for each ancestry, and the ids of the causal variants."""
    start = rng.integers(groups[0].shape[1] - WIDTH)
    groups = [group[:, start : start + WIDTH] for group in groups]
    common = np.flatnonzero(np.all([maf(group) >= CAUSAL_MAF for group in groups], axis=0))
    causal = rng.choice(common, rng.integers(1, 3), replace=False)
    signs, loci = rng.choice([-1, 1], len(causal)), []
    for group in groups:
        effects = signs * rng.uniform(5, 8, len(causal)) / np.sqrt(len(group)) / group[:, causal].std(axis=0)
        trait = group[:, causal] @ effects + rng.standard_normal(len(group))
        own = np.flatnonzero(maf(group) >= MIN_MAF)
        variants = pl.DataFrame({"variant_id": own.astype(str)})
        loci.append(fl.Locus.from_individuals(group[:, own], trait, variants=variants))
    return loci, set(causal.astype(str))


def results(folder: Path, n_regions: int, loci_per_region: int) -> tuple[dict[str, np.ndarray], int]:
    """By analysis, each set's size and whether it holds a causal variant; and the number of causal variants."""
    lines = (folder / "integrated_call_samples_v3.20130502.ALL.panel").read_text().splitlines()
    ancestry_of = {fields[0]: fields[2] for fields in map(str.split, lines)}
    sets, n_causal = defaultdict(list), 0
    for number, path in enumerate(sorted(folder.glob("1kg_regions/*.vcf.gz"))[:n_regions]):
        groups, rng = read_region(path, ancestry_of), np.random.default_rng(number)
        for _ in range(loci_per_region):
            loci, causal = simulate(groups, rng)
            n_causal += len(causal)
            fits = dict(zip(ANCESTRIES, map(fl.finemap, loci), strict=True)) | {"joint": fl.finemap_ancestries(loci)}
            for name, fit in fits.items():
                for found in fit.credible_sets:
                    sets[name].append((len(found), any(fit.label(j) in causal for j in found.members)))
    return {name: np.array(rows) for name, rows in sets.items()}, n_causal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--genotypes", type=Path, default=GENOTYPES)
    parser.add_argument("--regions", type=int, default=10)
    parser.add_argument("--loci", type=int, default=20, help="in each region")
    options = parser.parse_args()
    sets, n_causal = results(options.genotypes, options.regions, options.loci)
    print("# Ancestries\n\nWritten by `validation/ancestries.py`, on genotypes of the 1000 Genomes Project.")
    print(f"{options.regions * options.loci} loci of up to {WIDTH} variants, with {n_causal} causal variants in all.\n")
    print("| Analysis | 95% sets | Coverage | Its standard error | Median size | Mean size |\n" + "|---" * 6 + "|")
    for name, rows in sets.items():
        size, held = rows.T
        coverage = f"{held.mean():.3f} | {held.std() / np.sqrt(len(held)):.3f}"
        print(f"| {name} | {len(rows)} | {coverage} | {np.median(size):g} | {size.mean():.1f} |")


if __name__ == "__main__":
    main()
