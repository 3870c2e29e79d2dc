"""Is H4 calibrated, and does it tell sharing from linkage as well as coloc.susie does?

    python validation/coloc.py [--regions 16] [--rscript PATH] > validation/coloc.md

A region has many traits of separate samples. They come in twos that share a causal variant, and half have a second of
their own. Causal variants lie anywhere, so some pairs of traits are closely linked by chance. Each trait is fitted
alone, with exact LD and with a panel, and compared with every other.
"""

import argparse
import itertools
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
from finelocus.analysis.coloc_signals import signal_rows
from finelocus.io.coloc_store import write_store

TRAITS, VARIANTS, N, POPULATION, PANEL = 20, 200, 50_000, 3000, 500
Z_RANGE, STRONG_Z, TAGS_R2, SURE, RESAMPLES = (4, 10), 6, 0.3, 0.8, 200
LINKED_R2 = (0.3, 0.7), (0.7, 0.99)
BINS = (0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)
LD = ("exact", "panel")


class Traits(NamedTuple):
    z: np.ndarray
    causal: list[np.ndarray]
    weakest: list[float]  # of each trait's effects, as an expected z
    ld: dict[str, np.ndarray]


def unit_columns(genotypes: np.ndarray) -> np.ndarray:
    centred = genotypes - genotypes.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def simulated(seed: int, count: int = TRAITS) -> Traits:
    rng = np.random.default_rng(seed)
    genotypes = fl.simulate_genotypes(POPULATION + PANEL, VARIANTS + 20, rng)
    genotypes = genotypes[:, genotypes[POPULATION:].std(axis=0) > 0][:, :VARIANTS]
    unit, panel = unit_columns(genotypes[:POPULATION]), unit_columns(genotypes[POPULATION:])
    ld, shared = unit.T @ unit, rng.integers(VARIANTS, size=count // 2).repeat(2)
    causal = [np.unique([first, *rng.integers(VARIANTS, size=rng.integers(2))]) for first in shared]
    effects = [rng.uniform(*Z_RANGE, len(own)) * rng.choice([-1, 1], len(own)) for own in causal]
    expected = [ld[:, own] @ effect for own, effect in zip(causal, effects, strict=True)]
    z = expected + rng.standard_normal((count, POPULATION)) @ unit
    return Traits(z, causal, [np.abs(effect).min() for effect in effects], {"exact": ld, "panel": panel.T @ panel})


def signal_pairs(traits: Traits, ld: str) -> pl.DataFrame:
    """Each pair's H4, and whether the causal variants that its two signals tag are one."""
    origin = {"in_sample": True} if ld == "exact" else {"reference_size": PANEL}
    fits = [fl.finemap(fl.Locus(z=z, ld=traits.ld[ld], n=N, statistic="score", **origin)) for z in traits.z]
    tagged = {}
    for trait, (fit, causal) in enumerate(zip(fits, traits.causal, strict=True)):
        r2 = traits.ld["exact"][np.ix_([signal.lead for signal in fit.signals], causal)] ** 2
        while r2.size and r2.max() > TAGS_R2:
            signal, variant = np.unravel_index(r2.argmax(), r2.shape)
            tagged[trait, signal + 1], r2[signal], r2[:, variant] = causal[variant], 0, 0
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "traits.zip")
        write_store(store, (signal_rows(fit, "region", str(trait)) for trait, fit in enumerate(fits)))
        pairs = fl.colocalise(store, store).with_columns(a=pl.col("trait_a").cast(int), b=pl.col("trait_b").cast(int))
    pairs = pairs.filter(pl.col("a") < pl.col("b"), pl.col("h4").is_not_null())
    rows = pairs.select("a", "signal_a", "b", "signal_b").rows()
    return pairs.with_columns(shared=np.array([tagged.get(r[:2], -1) == tagged.get(r[2:], -2) for r in rows], bool))


def trait_pairs(traits: Traits) -> pl.DataFrame:
    """Of the pairs of two traits' causal variants: how many there are, how many are one, and the largest r²."""
    rows = [
        (a, b, x.size * y.size, np.isin(x, y).sum(), (traits.ld["exact"][np.ix_(x, y)] ** 2).max())
        for (a, x), (b, y) in itertools.combinations(enumerate(traits.causal), 2)
    ]
    table = pl.DataFrame(rows, {"a": int, "b": int, "n": int, "n_same": int, "r2": float}, orient="row")
    return table.with_columns(weakest=np.array(traits.weakest)[table["a", "b"].to_numpy()].min(axis=1))


def with_susie(pairs: pl.DataFrame, regions: list[Traits], rscript: str) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        for (number, traits), ld in itertools.product(enumerate(regions), LD):
            np.vstack([traits.ld[ld], traits.z]).tofile(Path(folder, f"{number}{ld}"))
        pairs.select("a", "b", file=pl.format("{}{}", "region", "ld")).write_csv(Path(folder, "pairs"))
        words = [rscript, Path(__file__).resolve().with_name("coloc_traits.R"), *map(str, (VARIANTS, TRAITS, N))]
        printed = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
    return pairs.with_columns(susie=np.array(printed.split(), float))


def calibration(signals: pl.DataFrame, truth: pl.DataFrame) -> Iterator[tuple]:
    """Shared pairs are weighted, so that two causal variants are one as often as the default priors say."""
    odds = ColocPriors.p12 / (ColocPriors.p1 * ColocPriors.p2 * (VARIANTS - 1))
    weight = odds * (truth["n"].sum() / truth["n_same"].sum() - 1)
    signals = signals.with_columns(bin=np.digitize(signals["h4"].to_numpy(), BINS[1:-1]))
    for (ld, place), own in signals.sort("ld", "bin").group_by("ld", "bin", maintain_order=True):
        weights, h3, h4 = np.where(own["shared"], weight, 1), own["h3"], own["h4"]
        means = (f"{np.average(own[name], weights=weights):.3f}" for name in ("h4", "shared"))
        expected = (f"{(h4 / (h4 + weight * rest)).sum():.1f}" for rest in (1 - h4, h3))
        yield ld, f"{BINS[place]} to {BINS[place + 1]}", len(own), *means, own["shared"].sum(), *expected


def areas(shared: pl.DataFrame, linked: pl.DataFrame, method: str) -> np.ndarray:
    """The area under the ROC curve; and then the same in resamples of the regions."""
    count = max(shared["region"].max(), linked["region"].max()) + 1
    times = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)])
    x, y = times[:, shared["region"]], times[:, linked["region"]]
    wins = (1 + np.sign(shared[method].to_numpy()[:, None] - linked[method].to_numpy())) / 2
    return (x @ wins * y).sum(axis=1) / (x.sum(axis=1) * y.sum(axis=1))


def comparison(pairs: pl.DataFrame) -> Iterator[tuple]:
    methods = [name for name in ("h4", "susie") if name in pairs.columns]
    for weakest, ld, (low, high) in itertools.product((Z_RANGE[0], STRONG_Z), LD, LINKED_R2):
        kept = pairs.filter(pl.col("weakest") >= weakest, ld=ld)
        shared, linked = kept.filter(pl.col("n_same") > 0), kept.filter(pl.col("r2").is_between(low, high))
        found = [areas(shared, linked, method) for method in methods]
        gain = found[0] - found[-1]
        calls = (" / ".join(f"{(own[method] >= SURE).mean():.2f}" for method in methods) for own in (shared, linked))
        figures = " / ".join(f"{area[0]:.3f}" for area in found), f"{gain[0]:+.3f} ± {np.nanstd(gain[1:]):.3f}"
        yield weakest, ld, f"{low} to {high}", len(shared), len(linked), *figures, *calls


def show(title: str, header: tuple[str, ...], rows: Iterator[tuple]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def measured(count: int, rscript: str | None) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The pairs of signals; the pairs of traits; and those of them that are shared or linked, with their best H4."""
    regions = [simulated(seed) for seed in range(count)]
    truth = pl.concat(trait_pairs(traits).with_columns(region=number) for number, traits in enumerate(regions))
    signals = pl.concat(
        signal_pairs(traits, ld).with_columns(region=number, ld=pl.lit(ld))
        for (number, traits), ld in itertools.product(enumerate(regions), LD)
    )
    key = ["region", "ld", "a", "b"]
    close = truth.filter(pl.col("r2") >= LINKED_R2[0][0]).join(pl.DataFrame({"ld": LD}), how="cross")
    close = close.join(signals.group_by(key).agg(pl.max("h4")), on=key, how="left").fill_null(0).sort(key)
    return signals, truth, with_susie(close, regions, rscript) if rscript else close


def report(signals: pl.DataFrame, truth: pl.DataFrame, close: pl.DataFrame) -> None:
    print(
        f"# Colocalisation\n\nWritten by `validation/coloc.py`, from {truth['region'].n_unique()} regions of "
        f"{VARIANTS} variants and {TRAITS} traits.\nExpected z is from {Z_RANGE[0]} to {Z_RANGE[1]}, and the panel has "
        f"{PANEL} people."
    )
    title = (
        "Pairs of signals. The mean and the fraction are weighted, so that sharing is as common as the default priors "
        "say.\nThe counts are not. Every trait here has a signal, which those priors think unlikely in so few variants;"
        "\nthe last column takes it as known, by using H4 / (H3 + H4)."
    )
    header = "LD", "H4", "Pairs", "Mean H4", "Fraction shared", "Number shared", "Expected", "Expected if both exist"
    show(title, header, calibration(signals, truth))
    title = "Pairs of traits, by their largest H4" + ": finelocus / `coloc.susie`" * ("susie" in close.columns)
    title += ". The difference has its standard error over regions."
    header = "Least z", "LD", "r² of the linked", "Shared", "Linked", "Area under ROC", "Difference"
    show(title, (*header, f"Shared, H4 ≥ {SURE}", f"Linked, H4 ≥ {SURE}"), comparison(close))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--regions", type=int, default=16)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    options = parser.parse_args()
    report(*measured(options.regions, options.rscript))
