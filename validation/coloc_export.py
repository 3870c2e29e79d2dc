"""Does the R package coloc read our export, and find the signal that two traits share?

    python validation/coloc_export.py [--rscript PATH] > validation/coloc_export.md

Two traits have two causal variants each, and one of these in common. Each trait is fitted alone.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import finelocus as fl
from finelocus.export import export_results

PEOPLE, Z, SURE = 4000, 9, 0.9


def results(seed: int, rscript: str) -> pl.DataFrame:
    """coloc's answer for each pair of signals, beside the truth."""
    study, rng = fl.simulate_study(2 * PEOPLE, 300, 3, seed=seed), np.random.default_rng(seed)
    files = []
    with tempfile.TemporaryDirectory() as folder:
        for name, people, causal in (("a", slice(PEOPLE), [0, 1]), ("b", slice(PEOPLE, None), [1, 2])):
            dosages = study.genotypes[people][:, study.causal[causal]]
            trait = (dosages / dosages.std(axis=0)).sum(axis=1) * Z / np.sqrt(PEOPLE) + rng.standard_normal(PEOPLE)
            fit = fl.finemap(fl.Locus.from_individuals(study.genotypes[people], trait, variants=study.variants))
            files += export_results(fit, "coloc", Path(folder, name), name=name).files
        words = [rscript, Path(__file__).with_suffix(".R"), *files]
        printed = subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout
    ld = np.abs(np.corrcoef(study.genotypes.T)[study.causal])
    tagged = dict(zip(study.variants["variant_id"], ld.argmax(axis=0), strict=True))
    found = pl.read_csv(printed, separator="\t")
    a, b = (pl.col(hit).replace_strict(tagged) for hit in ("hit1", "hit2"))
    # Only variant 1 acts on both traits. It is matched to the first signal of each that tags it.
    return found.with_columns(shared=(a == 1) & (b == 1) & pl.struct(a, b).is_first_distinct())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loci", type=int, default=10)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    options = parser.parse_args()
    if not options.rscript:
        parser.error("Rscript is not on the PATH. Give --rscript.")
    found = pl.concat(results(seed, options.rscript) for seed in range(options.loci))
    shared, distinct = (found.filter(shared=truth)["PP.H4.abf"].to_numpy() for truth in (True, False))
    print("# The export to coloc\n\nWritten by `validation/coloc_export.py`.")
    print(f"`coloc.bf_bf` read the exports of {options.loci} loci, each with one shared signal.\n")
    print("| Pairs of signals | Found | Mean P(H4) | Lowest | Highest |\n" + "|---" * 5 + "|")
    for truth, values in (("shared", shared), ("distinct", distinct)):
        print(f"| {truth} | {len(values)} | {values.mean():.3f} | {values.min():.3f} | {values.max():.3f} |")
    if len(shared) != options.loci or shared.mean() < SURE or distinct.max() > 0.5:
        sys.exit("coloc did not give the expected answer.")


if __name__ == "__main__":
    main()
