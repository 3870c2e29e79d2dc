"""Is H4 calibrated, and does it tell sharing from linkage as well as coloc.susie does?

    python validation/coloc.py [--loci 300] [--peer-loci 30] [--rscript PATH] > validation/coloc.md

Two traits of separate samples have one or two causal variants each, with expected z from 4 to 12. Each is fitted alone,
with exact LD or with a panel. For calibration, variants are shared as often as the default priors say, and otherwise
lie anywhere. For the comparison, the traits share a variant, or have two whose r² is from 0.5 to 0.95.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import finelocus as fl
from finelocus.analysis.coloc import ColocPriors

VARIANTS, N, POPULATION, PANEL = 400, 50_000, 3000, 500
Z_RANGE, LINKED_R2, TAGS_R2, SURE = (4, 12), (0.5, 0.95), 0.3, 0.8
BINS = (0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)
LD = ("exact", "panel")


class TwoTraits(NamedTuple):
    z: list[np.ndarray]
    causal: list[np.ndarray]
    ld: dict[str, np.ndarray]


def unit_columns(genotypes: np.ndarray) -> np.ndarray:
    centred = genotypes - genotypes.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def simulated(scenario: str, seed: int) -> TwoTraits:
    rng = np.random.default_rng([seed, sum(scenario.encode())])
    genotypes = fl.simulate_genotypes(POPULATION + PANEL, VARIANTS + 20, rng)
    genotypes = genotypes[:, genotypes[POPULATION:].std(axis=0) > 0][:, :VARIANTS]
    unit, panel = unit_columns(genotypes[:POPULATION]), unit_columns(genotypes[POPULATION:])
    ld, counts = unit.T @ unit, rng.integers(1, 3, 2)
    causal = rng.choice(VARIANTS, (2, 2), replace=False)
    if scenario == "prior":
        odds = ColocPriors.p12 / (ColocPriors.p1 * ColocPriors.p2 * VARIANTS)
        ways = np.array([1, counts.prod() * odds, 2 * odds**2 * (counts.min() == 2)])
        shared = rng.choice(3, p=ways / ways.sum())
        causal[1, :shared] = causal[0, :shared]
    else:
        causal[:, 0] = rng.choice(np.argwhere((ld**2 > LINKED_R2[0]) & (ld**2 < LINKED_R2[1])))
        causal[1, 0] = causal[int(scenario == "linked"), 0]
    own = [row[:count] for row, count in zip(causal, counts, strict=True)]
    effects = [rng.uniform(*Z_RANGE, count) * rng.choice([-1, 1], count) for count in counts]
    z = [ld[:, c] @ e + unit.T @ rng.standard_normal(POPULATION) for c, e in zip(own, effects, strict=True)]
    return TwoTraits(z, own, {"exact": ld, "panel": panel.T @ panel})


def our_pairs(traits: TwoTraits, ld: str) -> pl.DataFrame:
    """Each pair's H4, and whether the causal variants that its two signals tag are one."""
    origin = {"in_sample": True} if ld == "exact" else {"reference_size": PANEL}
    fits = [fl.finemap(fl.Locus(z=z, ld=traits.ld[ld], n=N, statistic="score", **origin)) for z in traits.z]
    tagged = []
    for fit, causal in zip(fits, traits.causal, strict=True):
        r2 = traits.ld["exact"][np.ix_([signal.lead for signal in fit.signals], causal)] ** 2
        tagged.append({})
        while r2.size and r2.max() > TAGS_R2:
            signal, variant = np.unravel_index(r2.argmax(), r2.shape)
            tagged[-1][signal + 1], r2[signal], r2[:, variant] = causal[variant], 0, 0
    rows = fl.colocalise(*fits).select("signal_a", "signal_b", "h4").drop_nulls().rows()
    found = [(h4, bool(tagged[0].get(a, -1) == tagged[1].get(b, -2))) for a, b, h4 in rows]
    return pl.DataFrame(found, {"h4": pl.Float64, "shared": pl.Boolean}, orient="row")


def susie_h4(loci: list[TwoTraits], ld: str, rscript: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        for number, traits in enumerate(loci):
            for trait, z in enumerate(traits.z):
                np.append(z, traits.ld[ld]).tofile(Path(folder, f"{number}_{trait}.bin"))
        words = [rscript, Path(__file__).with_name("coloc_susie.R"), folder, *map(str, (len(loci), VARIANTS, N))]
        printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return np.array([float(line.split()[0]) for line in printed.splitlines()])


def calibration(count: int) -> Iterator[tuple]:
    found = {ld: [] for ld in LD}
    for seed in range(count):
        traits = simulated("prior", seed)
        for ld in LD:
            found[ld].append(our_pairs(traits, ld))
    for ld, tables in found.items():
        table = pl.concat(tables)
        table = table.with_columns(bin=np.digitize(table["h4"].to_numpy(), BINS[1:-1])).sort("bin")
        for (place,), own in table.group_by("bin", maintain_order=True):
            error = np.sqrt((own["h4"] * (1 - own["h4"])).sum()) / len(own)
            figures = f"{own['h4'].mean():.3f}", f"{own['shared'].mean():.3f} ± {error:.3f}"
            yield ld, f"{BINS[place]} to {BINS[place + 1]}", len(own), *figures


def comparison(count: int, rscript: str | None) -> Iterator[tuple]:
    loci = [simulated(scenario, seed) for scenario in ("shared", "linked") for seed in range(count)]
    for ld in LD:
        h4 = {"finelocus": np.array([our_pairs(traits, ld)["h4"].max() or 0 for traits in loci])}
        if rscript:
            h4["coloc.susie"] = susie_h4(loci, ld, rscript)
        for method, values in h4.items():
            shared, linked = values[:count], values[count:]
            area = (1 + np.sign(shared[:, None] - linked)).mean() / 2
            yield ld, method, f"{area:.3f}", f"{np.mean(shared >= SURE):.2f}", f"{np.mean(linked >= SURE):.2f}"


def show(title: str, header: tuple[str, ...], rows: Iterator[tuple]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loci", type=int, default=300)
    parser.add_argument("--peer-loci", type=int, default=30)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    options = parser.parse_args()
    print(f"# Colocalisation\n\nWritten by `validation/coloc.py`. The panel has {PANEL} people.")
    title = f"Pairs of signals at {options.loci} loci. The error is the one expected if H4 is right."
    show(title, ("LD", "H4", "Pairs", "Mean H4", "Truly shared"), calibration(options.loci))
    title = f"A locus's largest H4, at {options.peer_loci} shared and {options.peer_loci} linked loci."
    header = "LD", "Method", "Area under ROC", f"Shared, H4 ≥ {SURE}", f"Linked, H4 ≥ {SURE}"
    show(title, header, comparison(options.peer_loci, options.rscript))


if __name__ == "__main__":
    main()
