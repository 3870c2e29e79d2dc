"""How accurate is finelocus on whole loci, beside the results recorded with them for susieR?

    python validation/wide.py [FOLDER] [--loci N] [--workers N] [--seeds] [--susie-inf FILE] > validation/wide.md

FOLDER holds the wide panel's loci and the recorded results, or else loci from wide_simulate.py. With --seeds, every
locus with exact LD or an unphased panel is fitted again from another seed. FILE is from wide_susie.py.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import polars as pl

import finelocus as fl

FOLDER = Path(__file__).parents[2] / "shared/wide"
KINDS, SOURCES = ("typical", "crowded", "peak"), ("exact", "unphased", "phased")
RECORDED = {"susieR": "susie", "susieR, robust": "susie_robust"}
AGREEMENT = 0.05


@cache
def open_wide(folder: Path) -> SimpleNamespace:
    """The scorer. Simulated loci use the wide panel's."""
    return SimpleNamespace(**run_path(str(next(s for s in (folder / "wide.py", FOLDER / "wide.py") if s.exists()))))


def scenario_of(kind: str, source: str) -> str:
    return f"{kind}-{'exact' if source == 'exact' else 'panel'}"


def loci_of(folder: Path, kind: str, source: str, n_loci: int) -> list:
    """So many loci, taken in turn from each region."""
    loci = open_wide(folder).loci(scenario_of(kind, source), folder)
    return sorted(loci, key=lambda locus: int(locus.name.rpartition("-")[2]))[:n_loci]


def as_locus(folder: Path, given: SimpleNamespace, source: str) -> fl.Locus:
    """With genotypes or haplotypes, positions and the study's frequencies."""
    wide = open_wide(folder)
    phased = source == "phased"
    ld = fl.HaplotypeLD(wide.panel_haplotypes(given, folder).T) if phased else fl.GenotypeLD(given.genotypes.T)
    variants = pl.DataFrame({"position": given.position, "frequency": given.frequency})
    return fl.Locus(given.z, ld=ld, n=wide.N, statistic="score", in_sample=given.in_sample, variants=variants)


def fit_all(folder: Path, kind: str, source: str, n_loci: int, seeds: bool) -> dict[str, dict]:
    """Results by locus, as the scorer takes them."""
    results = {}
    for given in loci_of(folder, kind, source, n_loci):
        fit = fl.finemap(as_locus(folder, given, source))
        result = {"pip": {int(j): fit.pip[j] for j in np.flatnonzero(fit.pip > 1e-3)}, "converged": fit.converged}
        result["sets"] = [found.members.tolist() for found in fit.credible_sets]
        if seeds and source != "phased":
            again = fit.refit(seed=1)
            result |= {"gap": np.abs(again.pip - fit.pip).max(), "both_converged": fit.converged and again.converged}
        results[given.name] = result
    print(kind, source, file=sys.stderr)
    return results


def print_row(wide: SimpleNamespace, folder: Path, results: dict, kind: str, source: str, method: str) -> None:
    s = wide.score(results, scenario_of(kind, source), folder)
    figures = (
        f"{s['coverage']:.3f} | {s['power']:.3f} | {s['avg_precision']:.3f} | {s['true_pip90']} / {s['false_pip90']}"
    )
    print(f"| {kind} | {source} | {method} | {s['loci']} | {s['sets']} | {figures} |")


def report(folder: Path, n_loci: int = 80, workers: int = 1, seeds: bool = False, inf: Path | None = None) -> None:
    wide, cells = open_wide(folder), [(kind, source) for source, kind in product(SOURCES, KINDS)]
    tasks = zip(*((folder, kind, source, n_loci, seeds) for kind, source in cells), strict=True)
    if workers == 1:
        ours = list(map(fit_all, *tasks))
    else:
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            ours = list(pool.map(fit_all, *tasks))
    files = {method: folder / f"results/{name}.json.gz" for method, name in RECORDED.items()} | {"susieR, inf": inf}
    recorded = {method: wide.read_results(path) for method, path in files.items() if path and path.exists()}
    print("# Whole loci\n\nWritten by `validation/wide.py`, at default settings. AP is average precision.\n")
    print(f"| Loci | LD | Method | Number | Sets | Coverage | Power | AP | PIP > 0.9: true / false |\n{'|---' * 9}|")
    for (kind, source), results in zip(cells, ours, strict=True):
        print_row(wide, folder, results, kind, source, "finelocus")
        for method, theirs in recorded.items():
            if source != "phased" and theirs.keys() & results.keys():
                print_row(wide, folder, theirs, kind, source, method)
    fits = [result for results in ours for result in results.values()]
    print(f"\n{sum(not fit['converged'] for fit in fits)} of the {len(fits)} fits did not converge.")
    if twice := [fit for fit in fits if "gap" in fit]:
        apart = [fit for fit in twice if fit["gap"] > AGREEMENT]
        print(f"Between two seeds, a PIP differs by more than {AGREEMENT} at {len(apart)} of {len(twice)} loci, and at")
        print(f"{sum(fit['both_converged'] for fit in apart)} of those both fits claim to have converged.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--loci", type=int, default=80, help="for each row")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seeds", action="store_true")
    parser.add_argument("--susie-inf", type=Path)
    options = parser.parse_args()
    report(options.folder, options.loci, options.workers, options.seeds, options.susie_inf)


if __name__ == "__main__":
    main()
