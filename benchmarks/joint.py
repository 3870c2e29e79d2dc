"""Time joint fits: against susieR followed by coloc.susie, and by the number of independent studies.

    python benchmarks/joint.py [--toy] [--rscript PATH]

Both sides start from z and an LD matrix in memory, and neither is charged for starting up. Times are medians.
"""

import argparse
import runpy
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np

import finelocus as fl

SHARING = runpy.run_path(str(Path(__file__).parents[1] / "validation/sharing.py"))
STUDIES = 1, 2, 4, 8


def median_seconds(fit, cases) -> float:
    """To the sets and the probabilities of sharing. The first case is run once before, to compile."""
    times = []
    for traits in [cases[0], *cases]:
        start = time.perf_counter()
        joint = fit(SHARING["loci_of"](traits))
        _ = joint.shared_probability, [own.credible_sets for own in (joint.combined, *joint.fits)]
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def against_coloc(size: int, n_loci: int, rscript: str) -> None:
    pairs = [SHARING["simulate"](seed, size, seed % 2 == 0, False) for seed in range(n_loci)]
    theirs = np.median(SHARING["coloc_susie"](pairs, rscript)[1])
    print(f"Two traits, {size:,} variants. susieR, then coloc.susie: {theirs:.3f} s.")
    for name, correlation in (("estimated", None), ("given as 0", 0)):
        ours = median_seconds(partial(fl.finemap_traits, trait_correlation=correlation), pairs)
        print(f"finelocus, correlation {name}: {ours:.3f} s. Ratio: {theirs / ours:.1f}.")


def by_studies(size: int, n_loci: int) -> None:
    cases = [SHARING["simulate"](seed, size, True, False, max(STUDIES)) for seed in range(n_loci)]
    models = {
        "traits": partial(fl.finemap_traits, trait_correlation=0),
        "ancestries": lambda loci: fl.finemap_ancestries(loci).joint,
    }
    print("\n| Model | Studies | Seconds | Against one study |\n|---|---|---|---|")
    for name, fit in models.items():
        times = [median_seconds(fit, [case[:count] for case in cases]) for count in STUDIES]
        for count, seconds in zip(STUDIES, times, strict=True):
            print(f"| {name} | {count} | {seconds:.3f} | {seconds / times[0]:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toy", action="store_true", help="only check that the script runs")
    parser.add_argument("--variants", type=int, default=1000)
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="without R, coloc is left out")
    options = parser.parse_args()
    size, n_loci = (60, 1) if options.toy else (options.variants, 24)
    if options.rscript:
        against_coloc(size, n_loci, options.rscript)
    by_studies(size, n_loci)


if __name__ == "__main__":
    main()
