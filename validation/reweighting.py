"""Does a fit moved to another count prior agree with a direct run under that prior?

    python validation/reweighting.py [--loci N] [--panel FOLDER] > validation/reweighting.md

Every PIP should differ by 0.05 or less, on every one of the panel's `gwas` loci. The direct run has
another seed, so a reweighting that had to sample anew is not compared with itself.
"""

import argparse
import runpy
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

import finelocus as fl

PRIORS = ("poisson:0.1", "poisson:4", "0.1,0.5,0.4")
TARGET = 0.05
PANEL = Path(__file__).resolve().parents[2] / "shared" / "panel"


def panel_loci(folder: Path) -> Iterator[fl.Locus]:
    for locus in runpy.run_path(str(folder / "panel.py"))["loci"]("gwas", folder):
        yield fl.Locus(z=locus.z, ld=fl.GenotypeLD(locus.genotypes.T), n=locus.n, in_sample=True)


def results(loci: Iterable[fl.Locus]) -> tuple[np.ndarray, np.ndarray]:
    """By locus and prior: the largest difference in a PIP, and whether the stored samples were enough."""
    gaps, enough = [], []
    for locus in loci:
        fit = fl.finemap(locus)
        direct = [fl.finemap(locus, count_prior=prior, seed=1) for prior in PRIORS]
        gaps.append([np.abs(fit.with_count_prior(p).pip - d.pip).max() for p, d in zip(PRIORS, direct, strict=True)])
        enough.append([fit.reweighted(prior) is not None for prior in PRIORS])
    return np.array(gaps), np.array(enough)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loci", type=int, help="only the first so many")
    parser.add_argument("--panel", type=Path, default=PANEL)
    options = parser.parse_args()
    gaps, enough = results(islice(panel_loci(options.panel), options.loci))
    print(f"# Reweighting\n\nWritten by `validation/reweighting.py`, from {len(gaps)} loci.")
    print("A locus's difference is the largest over its PIPs, between the moved default fit and a direct run.\n")
    print(f"| Count prior | Median difference | Largest | At locus | Loci over {TARGET} | Needed no new samples |")
    print("|---" * 6 + "|")
    for prior, gap, free in zip(PRIORS, gaps.T, enough.T, strict=True):
        worst = f"{gap.max():.3f} | gwas-{gap.argmax()} | {np.sum(gap > TARGET)}"
        print(f"| `{prior}` | {np.median(gap):.3f} | {worst} | {free.mean():.0%} |")


if __name__ == "__main__":
    main()
