"""Does a joint scan of three ancestries keep its coverage, and what does it cost beside their single scans?

Usage: python validation/joint_scan.py [LOCI] [WORKERS]
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from bed_reader import to_bed

import finelocus as fl
from finelocus.locus import regress
from finelocus.pipeline.task import rehearsal

PEOPLE = {"EUR": 2000, "AFR": 1200, "EAS": 1200}
PRESENCE, EFFECT, APART_BP = 0.8, 0.17, 5_000_000
BIM = {"chromosome": "chromosome", "sid": "variant_id", "bp_position": "position"}
BIM |= {"allele_1": "effect_allele", "allele_2": "other_allele"}


def write_studies(folder: Path, n_loci: int, n_variants: int) -> set[str]:
    """Each ancestry has its own LD and frequencies. One to three variants a locus act in some. Return those."""
    rng, causal = np.random.default_rng(0), set()
    tables, genotypes = {name: [] for name in PEOPLE}, {name: [] for name in PEOPLE}
    for locus in range(n_loci):
        parts = [fl.simulate_study(n, n_variants, 0, seed=3 * locus + s) for s, n in enumerate(PEOPLE.values())]
        common = np.flatnonzero(np.all([part.genotypes.std(axis=0) > 0.2 for part in parts], axis=0))
        chosen = rng.choice(common, rng.integers(1, 4), replace=False)
        acts = rng.random((len(parts), len(chosen))) < PRESENCE
        acts[rng.integers(len(parts), size=len(chosen)), np.arange(len(chosen))] |= ~acts.any(axis=0)
        effects = acts * rng.choice([-EFFECT, EFFECT], len(chosen)) * rng.uniform(0.6, 1.4, acts.shape)
        variants = parts[0].variants.select(
            "effect_allele",
            "other_allele",
            variant_id=pl.format("rs{}", pl.int_range(n_variants) + locus * n_variants),
            chromosome=pl.lit(str(locus % 5 + 1)),
            position=pl.int_range(n_variants) * 500 + (locus // 5 + 1) * APART_BP,
        )
        causal |= set(variants["variant_id"][chosen])
        for name, part, effect in zip(PEOPLE, parts, effects, strict=True):
            carried = part.genotypes[:, chosen]
            trait = carried / carried.std(axis=0) @ effect + rng.normal(size=len(carried))
            beta, se = regress(part.genotypes, trait, np.empty((len(trait), 0)))
            tables[name].append(variants.with_columns(beta=beta, se=se, n=len(trait)))
            genotypes[name].append(part.genotypes)
    for name in PEOPLE:
        table = pl.concat(tables[name])
        table.write_csv(folder / f"{name}.tsv", separator="\t")
        to_bed(folder / f"{name}.bed", np.hstack(genotypes[name]), {key: table[c].to_list() for key, c in BIM.items()})
    return causal


def cpu_seconds() -> float:
    """Of this process, and of its workers that have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main(n_loci: int = 100, workers: int = 2, n_variants: int = 1000) -> None:
    print("# A joint scan of three ancestries\n\nWritten by `validation/joint_scan.py`.")
    print(f"{n_loci} simulated loci of {n_variants:,} variants, with in-sample LD, under the defaults.\n")
    print("| Scan | Loci | Sets | Coverage | Causal variants in a set | Median size | CPU seconds |")
    print("|---|---|---|---|---|---|---|")
    rehearsal()
    with tempfile.TemporaryDirectory() as temporary:
        folder, costs = Path(temporary), {}
        causal = write_studies(folder, n_loci, n_variants)
        for label, names in {**{name: [name] for name in PEOPLE}, "Joint": list(PEOPLE)}.items():
            files, start = ([folder / f"{name}.{kind}" for name in names] for kind in ("tsv", "bed")), cpu_seconds()
            result = fl.scan(*files, folder / label, in_sample=True, ancestries=len(names) > 1, workers=workers)
            costs[label] = cpu_seconds() - start
            assert not result.failed, result.failed
            sets = [set(members.split(",")) for members in result.table("credible_sets")["members"]]
            coverage, found = np.mean([bool(s & causal) for s in sets]), len(causal & set().union(*sets)) / len(causal)
            row = (
                f"{len(result.loci)} | {len(sets)} | {coverage:.3f} | {found:.3f} | {np.median(list(map(len, sets))):g}"
            )
            print(f"| {label} | {row} | {costs[label]:.1f} |")
    print(f"\nThe joint scan costs {costs.pop('Joint') / sum(costs.values()):.2f} times the sum of the single scans.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
