"""Does a scan recover the count prior and τ of a simulated study, though it fits only the significant regions?

Usage: python validation/learned_prior.py [REGIONS [WORKERS]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from bed_reader import to_bed

import finelocus as fl

TRUTH = np.array([0.5, 0.25, 0.1, 0.15])
N, VARIANTS, SPACING_BP, MAX_Z = 1_000_000, 40, 5_000_000, 100


def simulate(folder: Path, regions: int) -> np.ndarray:
    """Every region has the same LD, and effects from the default prior. Returns their counts."""
    rng, genotypes = np.random.default_rng(1), fl.simulate_genotypes(500, 10 * VARIANTS)[:, ::10]
    unit = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0) / np.sqrt(len(genotypes))
    counts, effects = rng.choice(len(TRUTH), regions, p=TRUTH), np.zeros((regions, VARIANTS))
    for row, k in zip(effects, counts, strict=True):
        drawn = fl.PiMOM.from_sample_size(N).sample(k, rng) * np.sqrt(N)
        row[rng.choice(VARIANTS, k, replace=False)] = np.clip(drawn, -MAX_Z, MAX_Z)
    z = (effects @ unit.T + rng.normal(size=(regions, len(unit)))) @ unit
    region, variant = np.divmod(np.arange(z.size), VARIANTS)
    chromosome, position = (region % 5 + 1).astype(str), (region // 5 + 1) * SPACING_BP + variant
    table = pl.DataFrame({"chromosome": chromosome, "position": position, "z": z.ravel()})
    table.with_columns(effect_allele=pl.lit("A"), other_allele=pl.lit("G"), n=N).write_csv(folder / "gwas.csv")
    alleles = {"allele_1": ["A"] * z.size, "allele_2": ["G"] * z.size}
    to_bed(
        folder / "ld.bed", np.tile(genotypes, regions), {"chromosome": chromosome, "bp_position": position} | alleles
    )
    return counts


def main(regions: int = 1000, workers: int = 2) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        counts = simulate(folder, regions)
        options = {"in_sample": True, "statistic": "score", "sensitivity": False, "report": False, "workers": workers}
        result = fl.scan(folder / "gwas.csv", folder / "ld.bed", folder / "out", **options)
        learned, tau = result.table("learned_prior"), result.summary["learned"]["tau"]
    print("# Priors learned from a study\n\nWritten by `validation/learned_prior.py`.")
    print(f"{regions:,} simulated regions of {VARIANTS} variants, with exact LD and effects from the default prior.")
    print(f"The scan fitted the {result.summary['n_loci']['ok']:,} that have a significant variant, under Poisson(1).")
    print("It should recover the true prior of all the regions, significant or not.\n")
    print("| Count | True prior | Drawn | Poisson(1) | Learned | Its standard error |\n|---|---|---|---|---|---|")
    truth, drawn = np.append(TRUTH, [0, 0]), np.bincount(counts, minlength=len(TRUTH) + 2) / regions
    for k, *row in learned.head(len(truth)).iter_rows():
        print(f"| {k} |", " | ".join(f"{value:.3f}" for value in (truth[k], drawn[k], *row)), "|")
    print(f"\nThe true τ is {tau['used']:.3g}. {tau['note']}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
