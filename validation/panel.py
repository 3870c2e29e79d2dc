"""How accurate is finelocus on the accuracy panel, beside the results recorded there for susieR and finimom?

    python validation/panel.py [FOLDER] [--loci N] [--scenarios NAME ...] > validation/panel.md

FOLDER holds the panel's loci, its scorer (panel.py) and the recorded results. LD is given as a matrix.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import finelocus as fl

FOLDER = Path(__file__).parents[2] / "shared/panel"
RECORDED = {"susieR": "susie", "susieR, best": "susie_best", "finimom": "finimom"}
ALSO_UNTOLD = "gwas", "reference"


def open_panel(folder: Path, n_loci: int | None = None) -> ModuleType:
    """The panel's own module, which then loads and scores only the first ``n_loci`` of each scenario."""
    spec = importlib.util.spec_from_file_location("accuracy_panel", folder / "panel.py")
    panel = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(panel)
    all_loci = panel.loci
    panel.loci = lambda *arguments: islice(all_loci(*arguments), n_loci)
    return panel


def fit_all(panel: ModuleType, scenario: str, *, told: bool = True, seed: int = 0) -> dict[str, dict[str, Any]]:
    """Results by locus, as the scorer takes them. Unless ``told``, the LD's origin is not stated."""
    results = {}
    for locus in panel.loci(scenario):
        origin = {"in_sample": True} if locus.in_sample else {"reference_size": locus.genotypes.shape[1]}
        fit = fl.finemap(fl.Locus(z=locus.z, ld=locus.ld(), n=locus.n, **(origin if told else {})), seed=seed)
        sets = [found.members.tolist() for found in fit.credible_sets]
        results[locus.name] = {"pip": fit.pip, "sets": sets, "converged": fit.converged}
    return results


def row(scenario: str, method: str, score: dict[str, float], unconverged: int | str) -> str:
    shares = ["" if np.isnan(score[key]) else f"{score[key]:.3f}" for key in ("coverage", "power", "avg_precision")]
    confident = f"{score['true_pip90']} / {score['false_pip90']}"
    cells = scenario, method, score["sets"], score["false_sets"], *shares, confident, unconverged
    return f"| {' | '.join(map(str, cells))} |"


def report(folder: Path, n_loci: int | None = None, scenarios: Sequence[str] = ()) -> None:
    panel = open_panel(folder, n_loci)
    recorded = {method: panel.read_results(folder / f"results/{name}.json.gz") for method, name in RECORDED.items()}
    print("# The accuracy panel\n\nWritten by `validation/panel.py`.")
    print(f"It uses {f'the first {n_loci}' if n_loci else 'all'} loci of each scenario, with LD as a matrix.")
    print('finelocus is told `in_sample` or `reference_size`; "untold" gets neither. The other methods\' results were')
    print("recorded with the panel, and are scored on the same loci. AP is average precision.\n")
    print("| Scenario | Method | Sets | False | Coverage | Power | AP | PIP > 0.9: true / false | Unconverged |")
    print("|---" * 9 + "|")
    gaps = []
    for scenario in scenarios or panel.SCENARIOS:
        ours = {"finelocus": fit_all(panel, scenario)}
        if scenario in ALSO_UNTOLD:
            ours["finelocus, untold"] = fit_all(panel, scenario, told=False)
        for method, results in ours.items():
            unconverged = sum(not result["converged"] for result in results.values())
            print(row(scenario, method, panel.score(results, scenario), unconverged))
        for method, results in recorded.items():
            if f"{scenario}-0" in results:
                print(row(scenario, method, panel.score(results, scenario), ""), flush=True)
        if scenario == "linked":
            again = fit_all(panel, scenario, seed=1)
            gaps = [np.abs(again[name]["pip"] - first["pip"]).max() for name, first in ours["finelocus"].items()]
    if gaps:
        print(f"\nOn `linked`, the largest difference in a PIP between two seeds is {max(gaps):.3f}.")
        print(f"It exceeds 0.05 at {np.count_nonzero(np.greater(gaps, 0.05))} of {len(gaps)} loci.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--loci", type=int, help="of each scenario; all by default")
    parser.add_argument("--scenarios", nargs="+", default=(), help="all by default")
    options = parser.parse_args()
    report(options.folder, options.loci, options.scenarios)


if __name__ == "__main__":
    main()
