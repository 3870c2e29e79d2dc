"""Is a variant that two traits share told from two variants in LD, and as well as by susieR and coloc.susie?

    python validation/sharing.py [--loci N] [--rscript PATH] > validation/sharing.md

Each trait has one causal variant with an expected z of 9: the same one, or two with |r| from 0.3 to 0.7. The traits
are measured in separate people, or in the same people with correlated noise.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import finelocus as fl

PEOPLE, Z, NOISE_CORRELATION = 3000, 9, 0.6
LINKED = 0.3, 0.7


def simulate(seed: int, size: int, shared: bool, overlap: bool, n_traits: int = 2) -> list[tuple[np.ndarray, ...]]:
    """Each trait's z and in-sample LD. Unless ``shared``, all traits but the first have the linked variant."""
    rng = np.random.default_rng([seed, shared, overlap])
    genotypes = fl.simulate_genotypes(PEOPLE * (1 if overlap else n_traits), size, rng)
    common = np.flatnonzero(np.abs(genotypes.mean(axis=0) - 1) < 0.9)
    ld = np.abs(np.corrcoef(genotypes[:PEOPLE, common].T))
    causal = common[rng.choice(np.argwhere((ld > LINKED[0]) & (ld < LINKED[1])))]
    in_both, traits = rng.standard_normal(PEOPLE), []
    for trait in range(n_traits):
        people = genotypes if overlap else genotypes[trait * PEOPLE : (trait + 1) * PEOPLE]
        unit = (people - people.mean(axis=0)) / people.std(axis=0)
        part = NOISE_CORRELATION * overlap
        noise = np.sqrt(part) * in_both + np.sqrt(1 - part) * rng.standard_normal(PEOPLE)
        values = unit[:, causal[int(trait > 0 and not shared)]] * rng.choice([-Z, Z]) / np.sqrt(PEOPLE) + noise
        r = unit.T @ (values - values.mean()) / values.std() / PEOPLE
        traits.append((r * np.sqrt((PEOPLE - 2) / (1 - r**2)), unit.T @ unit / PEOPLE))
    return traits


def loci_of(traits: Sequence[tuple[np.ndarray, ...]]) -> list[fl.Locus]:
    return [fl.Locus(z=z, ld=ld, n=PEOPLE, in_sample=True) for z, ld in traits]


def coloc_susie(pairs: Sequence[Sequence[tuple[np.ndarray, ...]]], rscript: str) -> np.ndarray:
    """Two rows: each pair's largest P(H4), and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        for number, pair in enumerate(pairs):
            for trait, (z, ld) in enumerate(pair):
                np.vstack([z, ld]).tofile(Path(folder, f"{number}_{trait}.bin"))
        words = rscript, Path(__file__).with_name("coloc_susie.R"), folder, len(pairs), len(pairs[0][0][0]), PEOPLE
        printed = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True).stdout
    return np.loadtxt(printed.splitlines(), ndmin=2).T


def auc(shared: np.ndarray, linked: np.ndarray) -> float:
    """The chance that a shared locus scores above a linked one, with ties counted as a half."""
    return float(np.mean(np.sign(shared[:, None] - linked) + 1) / 2)


def results(n_loci: int, size: int, overlap: bool, rscript: str | None) -> dict[str, np.ndarray]:
    """By method, P(shared) in two rows: at the shared loci, and at the linked."""
    pairs = [simulate(seed, size, shared, overlap) for shared in (True, False) for seed in range(n_loci)]
    correlations = {"estimated": None, "given": NOISE_CORRELATION * overlap}
    found = {
        f"finelocus, correlation {name}": [
            fl.finemap_traits(loci_of(pair), trait_correlation=value).shared_probability[0, 1] for pair in pairs
        ]
        for name, value in correlations.items()
    }
    if rscript:
        found["susieR, then coloc.susie"] = coloc_susie(pairs, rscript)[0]
    return {method: np.reshape(values, (2, n_loci)) for method, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loci", type=int, default=20, help="of each kind")
    parser.add_argument("--variants", type=int, default=400)
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="without R, coloc is left out")
    options = parser.parse_args()
    print("# Sharing or linkage\n\nWritten by `validation/sharing.py`.")
    print(f"Each row: {options.loci} shared and {options.loci} linked loci of {options.variants} simulated variants,")
    print(f"with {PEOPLE:,} people a trait. Overlapping traits have a noise correlation of {NOISE_CORRELATION}.")
    print("The mean P(shared) should be near 1 if shared, and near 0 if linked.\n")
    print("| Samples | Method | Mean if shared | Mean if linked | AUC |\n|---|---|---|---|---|")
    for samples, overlap in (("separate", False), ("the same", True)):
        for method, (shared, linked) in results(options.loci, options.variants, overlap, options.rscript).items():
            print(f"| {samples} | {method} | {shared.mean():.3f} | {linked.mean():.2g} | {auc(shared, linked):.3f} |")


if __name__ == "__main__":
    main()
