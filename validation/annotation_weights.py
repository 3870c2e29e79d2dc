"""Do PolyFun's priors give the same result from a file of their own as from a column of the statistics?

Usage: python validation/annotation_weights.py FOLDER, where FOLDER holds chr1.* from PolyFun's example_data.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import finelocus as fl

REGION = "1:46000001-49000001"


def main(folder: Path) -> None:
    sumstats = folder / "chr1.finemap_sumstats.txt.gz"

    def fitted(weights: str | None) -> fl.Fit:
        return fl.finemap(fl.read_locus(sumstats, folder / "chr1.bed", region=REGION, weights=weights))

    priors, column = pl.read_csv(sumstats, separator="\t").drop("Z", "N"), fitted("SNPVAR")
    with tempfile.TemporaryDirectory() as scratch:
        priors.write_csv(f"{scratch}/priors.txt", separator="\t")
        turned = priors.sample(fraction=1, shuffle=True, seed=0).rename(
            {"A1": "A2", "A2": "A1", "SNPVAR": "snpvar_bin"}
        )
        turned.drop("SNP").write_parquet(f"{scratch}/priors.1.parquet")
        fits = {
            "Text": fitted(f"{scratch}/priors.txt:SNPVAR"),
            "Parquet by chromosome: shuffled, alleles swapped, no ids": fitted(
                f"{scratch}/priors.{{chromosome}}.parquet"
            ),
            "No weights": fitted(None),
        }
    print("# Weights from a file\n\nWritten by `validation/annotation_weights.py`.")
    print(f"PolyFun's example at {REGION}, against the fit with its priors in a column.\n")
    print("| Weights | Largest difference in a PIP | Same sets |\n|---|---|---|")
    for name, fit in fits.items():
        ours, theirs = ([own.members.tolist() for own in each.credible_sets] for each in (fit, column))
        print(f"| {name} | {np.abs(fit.pip - column.pip).max():.2g} | {'yes' if ours == theirs else 'no'} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
