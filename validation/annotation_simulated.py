"""In studies with known enrichments, do their intervals cover, and are sets and PIPs still calibrated?

Usage: python validation/annotation_simulated.py [LOCI [REPEATS]]. Funmap is compared if it can be imported.
"""

import sys
import tempfile
from contextlib import redirect_stdout
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from annotation_passes import both_passes
from bed_reader import to_bed

import finelocus as fl
from finelocus.analysis.enrichment import Lesson, learn_enrichments

N, PEOPLE, PANEL, VARIANTS, MAX_Z = 100_000, 1500, 500, 150, 15
TRUTH = {"rare": 2.5, "common": 1.0, "depleted": -1.0, "continuous": 0.5}
SHARES = np.array([0.03, 0.2, 0.4])  # of variants, in the binary annotations
USELESS, FUNMAP_LOCI = 100, 40
NAMES = [*TRUTH, *(f"useless{number}" for number in range(USELESS))]
BINS = (0.02, 0.1, 0.5, 0.9, 1.01)


def annotations(causal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Variant by annotation, given which variants are causal. Ten useless ones are noisy copies of the common one."""
    gamma = np.array(list(TRUTH.values())) * causal[:, None]
    odds = SHARES / (1 - SHARES) * np.exp(gamma[:, :3])
    binary = rng.random(odds.shape) < odds / (1 + odds)
    useless = rng.random((len(causal), USELESS)) < np.geomspace(0.01, 0.5, USELESS)
    useless[:, :10] = np.where(rng.random((len(causal), 10)) < 0.7, binary[:, 1:2], rng.random((len(causal), 10)) < 0.2)
    return np.column_stack([binary, rng.normal(gamma[:, 3]), useless]).astype(np.float32)


def simulate(folder: Path, n_loci: int, seed: int = 1) -> tuple[pl.DataFrame, list[np.ndarray]]:
    """Write a study whose counts and effects follow the default priors. Returns its table, and each locus's LD."""
    rng, tables, genotypes, ld = np.random.default_rng(seed), [], [], []
    for locus in range(n_loci):
        genotypes.append(fl.simulate_genotypes(PEOPLE + PANEL, 3 * VARIANTS, rng)[:, ::3])
        centred = genotypes[-1][:PEOPLE] - genotypes[-1][:PEOPLE].mean(axis=0)
        unit, effects = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9), np.zeros(VARIANTS)
        drawn = fl.PiMOM.from_sample_size(N).sample(rng.poisson(1), rng) * np.sqrt(N)
        effects[rng.choice(VARIANTS, len(drawn), replace=False)] = np.clip(drawn, -MAX_Z, MAX_Z)
        position = (locus // 5 + 1) * 10**6 + 100 * np.arange(VARIANTS)
        z = (unit @ effects + rng.normal(size=PEOPLE)) @ unit
        tables.append(pl.DataFrame({"BP": position, "z": z, "causal": effects != 0}).with_columns(CHR=locus % 5 + 1))
        ld.append(unit.T @ unit)
    table = pl.concat(tables).with_columns(SNP=pl.format("v{}_{}", "CHR", "BP"), A1=pl.lit("A"), A2=pl.lit("G"), n=N)
    table.drop("causal").write_parquet(folder / "gwas.parquet")
    labels = {"chromosome": "CHR", "bp_position": "BP", "sid": "SNP", "allele_1": "A1", "allele_2": "A2"}
    for name, people in (("own", slice(PEOPLE)), ("panel", slice(PEOPLE, None))):
        properties = {key: table[column].to_list() for key, column in labels.items()}
        to_bed(folder / f"{name}.bed", np.hstack([own[people] for own in genotypes]), properties)
    starts = table.gather_every(VARIANTS).select("CHR", pl.col("BP") - 1, end=pl.col("BP") + 100 * VARIANTS)
    starts.write_csv(folder / "loci.bed", separator="\t", include_header=False)
    values = pl.DataFrame(annotations(table["causal"].to_numpy(), rng), NAMES, orient="row")
    table.select("SNP", "CHR", "BP", "A1", "A2").hstack(values).write_parquet(folder / "annotations.parquet")
    return table.hstack(values), ld


def scores(variants: pl.DataFrame, pip: str, sets: str) -> str:
    """The cells of a row of the table of sets and PIPs."""
    found = variants.drop_nulls(sets).group_by("locus", sets).agg(pl.any("causal"), pl.len())
    cells = [f"{len(found)} | {found['causal'].mean() or 0:.3f} | {found['len'].median() or 0:g}"]
    for ends in pairwise(BINS):
        part = variants.filter(pl.col(pip).is_between(*ends, closed="left"))
        cells.append(f"{part['causal'].sum()} / {part[pip].sum():.0f}")
    return " | ".join(cells)


def funmap_results(table: pl.DataFrame, ld: list[np.ndarray]) -> pl.DataFrame:
    from funmap import FUNMAP

    parts = []
    for locus, (part, matrix) in enumerate(zip(table.iter_slices(VARIANTS), ld, strict=False)):
        values = part.select(NAMES).to_numpy().astype(float)
        with redirect_stdout(None):
            fit = FUNMAP(part["z"].to_numpy(), matrix, values, N, L=5, verbose=False)
        in_set = pl.Series(dtype=pl.Int64).clear(VARIANTS)
        for number, members in enumerate((fit.sets["cs"] or {}).values()):
            in_set.scatter(np.array(members), number)
        parts.append(part.select("causal", locus=locus, pip=pl.Series(np.asarray(fit.pip)), credible_set=in_set))
    return pl.concat(parts)


def intervals(even: list[fl.Fit], table: pl.DataFrame, width: int, repeats: int) -> str:
    """Draw the annotations anew for the same fits, and learn from each draw."""
    rng, causal = np.random.default_rng(2), table.filter("causal")["SNP"].implode()
    fits = [fit for fit in even if fit.count_posterior[0] <= 0.5 and fit.ld_check.verdict != "fail"]
    fits = [(fit, fit.inputs["variant_id"].is_in(causal).to_numpy()) for fit in fits]
    truth, estimates, covered = np.append(list(TRUTH.values()), np.zeros(USELESS))[:width], [], []
    for _ in range(repeats):
        learnt = learn_enrichments([Lesson.of(fit, annotations(own, rng)[:, :width]) for fit, own in fits])
        estimates.append(learnt.log_enrichment)
        covered.append(np.abs(learnt.log_enrichment - truth) < 1.96 * learnt.se)
    real, useless = np.split(np.array(covered), [len(TRUTH)], axis=1)
    means = [f"{mean:.2f}" for mean in np.mean(estimates, axis=0)[: len(TRUTH)]]
    return " | ".join([*means, f"{real.mean():.3f}", f"{useless.mean():.3f}" if useless.size else "–"])


def main(n_loci: int = 200, repeats: int = 10) -> None:
    by_scan, by_repeat = [], []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        table, matrices = simulate(folder, n_loci)
        truth, file = table.select("causal", variant_id="SNP"), folder / "annotations.parquet"

        for ld, label in (("own", "exact"), ("panel", f"panel of {PANEL}")):
            options = {"sumstats": folder / "gwas.parquet", "ld": folder / f"{ld}.bed", "regions": folder / "loci.bed"}
            [result] = both_passes(folder, [file], even := [], statistic="score", in_sample=ld == "own", **options)
            variants = result.variants.join(truth, on="variant_id")
            gain = "{held_out_gain:.0f} ± {held_out_gain_se:.0f}".format(**result.summary)
            by_scan.append(f"{label} | none | – | {scores(variants, 'pip_even', 'credible_set_even')}")
            by_scan.append(f"{label} | {len(NAMES)} | {gain} | {scores(variants, 'pip', 'credible_set')}")
            for width in (len(TRUTH), len(NAMES)):
                by_repeat.append(f"{label} | {width} | {intervals(even, table, width, repeats)}")
            if ld == "own" and find_spec("funmap"):
                first = table.head(FUNMAP_LOCI * VARIANTS)
                ours = variants.filter(pl.col("variant_id").is_in(first["SNP"].implode()))
                for name, own in (("finelocus", ours), ("Funmap", funmap_results(first, matrices))):
                    cells = scores(own, "pip", "credible_set")
                    by_scan.append(f"exact, {len(first) // VARIANTS} loci, {name} | {len(NAMES)} | – | {cells}")

    print("# Annotations in simulated studies\n\nWritten by `validation/annotation_simulated.py`.")
    print(
        f"{n_loci} loci of {VARIANTS} variants, with {table['causal'].sum()} causal variants from the default priors."
    )
    print(f"Four annotations have true enrichments, and {USELESS} have none; ten of those copy a real one with noise.")
    print("A bin of PIPs gives the causal variants found in it, over the number that its PIPs promise.\n")
    bins = " | ".join(f"PIP {low} to {min(high, 1)}" for low, high in pairwise(BINS))
    print(f"| LD | Annotations | Held-out gain | Sets | Coverage | Median size | {bins} |\n" + "|---" * 10 + "|")
    print("\n".join(f"| {row} |" for row in by_scan))
    print(f"\nThe mean log enrichments over {repeats} draws of the annotations, and how often 95% intervals cover:\n")
    names = " | ".join(f"{name} ({value})" for name, value in TRUTH.items())
    print(f"| LD | Annotations | {names} | Covered, real | Covered, useless |\n" + "|---" * 8 + "|")
    print("\n".join(f"| {row} |" for row in by_repeat))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
