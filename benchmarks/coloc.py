"""CPU time and memory of `finelocus coloc`, from files to table, beside a loop over coloc.bf_bf and gpu-coloc.

    python benchmarks/coloc.py [--scale 1] [--rscript PATH] [--gpu-coloc PATH]

At full scale, 1,000 GWAS signals in windows of 3 Mb meet 100,000 molecular signals in windows of 2 Mb, over 3 Gb with a
variant in each kb. A smaller scale is a shorter genome. The molecular signals are a scan's store, or the eQTL
Catalogue's Parquet. R runs a sample of the pairs, and its time is scaled up. gpu-coloc gets files in its own layout,
whose making is not timed.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from measure import FINELOCUS, cost_of, heading, row

from finelocus.analysis.coloc_signals import SignalBlock
from finelocus.export.colocalisation import colocalise
from finelocus.io.coloc_store import SignalStore, write_blocks

PIECES, PIECE_VARIANTS, SPACING_BP = 100, 30_000, 1000
GWAS, MOLECULAR = (10, 3000), (1000, 2000)  # signals in a piece of the genome, and variants in each
PEER_SCALE, PARQUET_SCALE, R_PAIRS = 0.02, 0.1, 200


def blocks(scale: float, count: int, size: int) -> Iterator[SignalBlock]:
    """Peaks that fall away with distance. A tenth of the molecular ones are at a GWAS signal."""
    for piece in range(max(round(PIECES * scale), 1)):
        rng, rows = np.random.default_rng([piece, count]), np.arange(PIECE_VARIANTS)
        peaks = rng.integers(size, PIECE_VARIANTS - size, count)
        at_gwas = max(count // 10, GWAS[0])
        peaks[:at_gwas] = np.resize(np.linspace(GWAS[1], PIECE_VARIANTS - GWAS[1], GWAS[0]), at_gwas)
        peaks.sort()
        variants = pl.select(
            chromosome=pl.lit(str(piece // 5 + 1)),
            position=pl.Series((piece % 5 * PIECE_VARIANTS + rows + 1) * SPACING_BP),
            effect_allele=pl.lit("G"),
            other_allele=pl.lit("A"),
        ).with_columns(variant_id=pl.format("chr{}_{}_A_G", "chromosome", "position"))
        offsets = np.arange(size) - size // 2
        z = rng.uniform(5, 12, (count, 1)) * np.exp(-np.abs(offsets) / 30) + 0.3 * rng.standard_normal((count, size))
        names = pl.Series([f"trait{piece}_{number}" for number in range(count)])
        signals = pl.DataFrame({"locus": names, "trait": names, "gene": names, "lead": variants["variant_id"][peaks]})
        signals = signals.with_columns(
            signal=pl.lit(1, pl.Int64), probability=1.0, has_bayes_factors=True, doubt=pl.lit(None, pl.String)
        )
        owners, near = np.arange(count), (peaks[:, None] + np.arange(-5, 5)).ravel()
        members = pl.DataFrame({"owner": owners.repeat(10), "row": near, "pip": 0.1}).with_columns(
            sign=pl.lit(1, pl.Int8)
        )
        factors = owners.repeat(size), (peaks[:, None] + offsets).ravel(), (z**2 / 2 - 2).ravel()
        yield SignalBlock.of(variants, signals, factors, members)


def long_table(block: SignalBlock) -> pl.DataFrame:
    """The eQTL Catalogue's layout."""
    first, size, _ = block.spans.T
    region = pl.format("chr{}:{}-{}", "chromosome", "start", "end")
    about = block.signals.select("top", molecular_trait_id="trait", region=region)[np.arange(len(size)).repeat(size)]
    sites = block.variants.select("chromosome", "position", variant="variant_id")
    sites = sites[(first[:, None] + np.arange(size[0])).ravel()]
    return about.hstack(sites).with_columns(lbf_variable1=pl.col("top") + pl.Series(block.log_bf)).drop("top")


def write_for_gpu_coloc(folder: Path, scale: float, shape: tuple[int, int]) -> None:
    for number, block in enumerate(blocks(scale, *shape)):
        wide = np.full((len(block.signals), len(block.variants)), -1e6)
        for own, (first, size, offset), top in zip(wide, block.spans, block.signals["top"], strict=True):
            own[first : first + size] = block.log_bf[offset : offset + size].astype(float) + top
        about = block.signals.select(
            "chromosome",
            signal="trait",
            location_min="start",
            location_max="end",
            signal_strength="top",
            lead_variant="lead",
        )
        place = folder / block.signals["chromosome"][0]
        place.mkdir(parents=True, exist_ok=True)
        about.hstack(pl.from_numpy(wide, block.variants["variant_id"].to_list())).write_parquet(
            place / f"{number}.parquet"
        )


def ours(folder: Path, scale: float, layout: str) -> tuple[float, pl.DataFrame]:
    gwas, molecular = folder / "gwas.zip", folder / ("qtl.zip" if layout == "store" else "qtl.lbf_variable.parquet")
    write_blocks(gwas, blocks(scale, *GWAS))
    if layout == "store":
        write_blocks(molecular, blocks(scale, *MOLECULAR))
    else:
        for number, block in enumerate(blocks(scale, *MOLECULAR)):
            long_table(block).write_parquet(folder / f"part{number:03}.parquet", compression="lz4")
        pl.scan_parquet(folder / "part*.parquet").sink_parquet(molecular)
    cost = cost_of(*FINELOCUS, "coloc", gwas, molecular, "--out", folder / "out", "--no-report", "--overwrite")
    pairs = pl.read_csv(folder / "out/coloc.tsv", separator="\t", null_values="NA", infer_schema_length=None)
    row(f"finelocus, {layout}", scale, f"{len(pairs):,}", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:,.0f}")
    return cost.cpu_seconds, pairs


def r_loop(folder: Path, pairs: pl.DataFrame, rscript: str) -> tuple[float, float]:
    """Seconds for all the pairs, and the largest difference in H4 over the sample."""
    sample = pairs.filter(pl.col("trait_a").str.starts_with("trait0_"), pl.col("trait_b").str.starts_with("trait0_"))
    sample = sample.sample(min(R_PAIRS, len(sample)), seed=0)
    for side, name in (("a", "gwas.zip"), ("b", "qtl.zip")):
        table = long_table(SignalStore(folder / name).block(0)).rename({"lbf_variable1": "log_bf"})
        for trait in sample[f"trait_{side}"].unique():
            table.filter(molecular_trait_id=trait).select("variant", "log_bf").write_csv(folder / f"{side}{trait}")
    sample.select(a="a" + pl.col("trait_a"), b="b" + pl.col("trait_b")).write_csv(folder / "pairs", separator="\t")
    words = [rscript, Path(__file__).resolve().with_suffix(".R"), "pairs"]
    each, *h4 = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout.split()
    return float(each) * len(pairs), (pl.Series(h4).cast(float, strict=False) - sample["h4"]).abs().max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--gpu-coloc", default=shutil.which("gpu-coloc"))
    options = parser.parse_args()
    heading("Colocalisation, from files to table", "Tool", "Scale", "Pairs", "CPU seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as name:
        folder, small = Path(name), min(PEER_SCALE, options.scale)
        write_blocks(folder / "gwas.zip", blocks(0, *GWAS))
        colocalise(folder / "gwas.zip", folder / "gwas.zip")  # compiles, if this is the first run
        ours_small, pairs = ours(folder, small, "store")
        ratios = []
        if options.gpu_coloc:
            write_for_gpu_coloc(folder / "a", small, GWAS)
            write_for_gpu_coloc(folder / "b", small, MOLECULAR)
            words = "--dir1", folder / "a", "--dir2", folder / "b", "--results", folder / "gpu.tsv", "--p12", 5e-6
            cost = cost_of(options.gpu_coloc, "--run", *words, "--CPU")
            row("gpu-coloc", small, f"{len(pairs):,}", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:,.0f}")
            found = len((folder / "gpu.tsv").read_text().splitlines()) - 1, (pairs["h4"] >= 0.8).sum()
            ratios.append(f"gpu-coloc takes {cost.cpu_seconds / ours_small:.1f} times as long.")
            ratios.append("It has {} pairs with H4 of 0.8 or more, and finelocus {}.".format(*found))
        seconds, pairs = ours(folder, options.scale, "store")
        if options.rscript:
            theirs, difference = r_loop(folder, pairs, options.rscript)
            row("coloc.bf_bf, scaled up", options.scale, f"{len(pairs):,}", f"{theirs:,.0f}", "")
            ratios.append(f"The loop in R takes {theirs / seconds:,.0f} times as long; H4 differs by {difference:.0e}.")
        ours(folder, min(PARQUET_SCALE, options.scale), "Parquet")
    print("\n" + " ".join(ratios))


if __name__ == "__main__":
    main()
