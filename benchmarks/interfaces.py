"""What each interface costs, how that grows with the variants, and how near the inner scan is to its limit."""

import sys
import time
from pathlib import Path

import numpy as np
from measure import FINELOCUS, best_of, cost_of, cpu_seconds, fitted, gwas_locus, heading, row

import finelocus as fl
from finelocus.engines.mcmc.chains import Runner
from finelocus.engines.mcmc.search import find_modes
from finelocus.kernels.sampler import Schedule
from finelocus.model.build import build_model
from finelocus.report import render_fit

LIBRARIES = "import bed_reader, click, jinja2, numba, numpy, polars, scipy.linalg, scipy.special"


def fit_command(folder: Path, size: int, people: int) -> tuple:
    study = folder / f"study{size}"
    cost_of(*FINELOCUS, "simulate", "--out", study, "--variants", size, "--people", people)
    return (
        *FINELOCUS,
        "fit",
        study / "sumstats.tsv",
        "--ld",
        study / "genotypes.bed",
        "--in-sample",
        "--out",
        study / "fit",
    )


def start_up(folder: Path, repeats: int, cold: bool) -> None:
    heading("Starting up", "Command", "Seconds", "Against", "Seconds", "Ratio")
    fit = fit_command(folder, 200, 4000)
    later = best_of(repeats + 1, *fit)
    pairs = [
        (
            "`--help`",
            best_of(3 * repeats, *FINELOCUS, "--help"),
            "importing click",
            best_of(3 * repeats, sys.executable, "-c", "import click"),
        ),
        ("`fit`, 200 variants", later, "importing its libraries", best_of(repeats, sys.executable, "-c", LIBRARIES)),
    ]
    if cold:
        pairs.append(("The first `fit`", cost_of(*fit, FINELOCUS_CACHE=str(folder / "cache")), "a later one", later))
    again = (*FINELOCUS, "reprior", fit[-1], "--count-prior", "poisson:0.5", "--out", folder / "again")
    pairs.append(("`reprior`", best_of(repeats, *again), "`fit`", later))
    for name, ours, other, theirs in pairs:
        row(name, f"{ours.seconds:.3f}", other, f"{theirs.seconds:.3f}", f"{ours.seconds / theirs.seconds:.2f}")


def growth(folder: Path, size: int, people: int) -> None:
    heading(
        f"`fit` from a bed file of {people:,} people, with its report", "Variants", "Seconds", "Peak MB", "On two cores"
    )
    for variants in size, 5 * size, 10 * size:
        command = fit_command(folder, variants, people)
        cost, both = cost_of(*command), cost_of(*command, OMP_NUM_THREADS="2", NUMBA_NUM_THREADS="2")
        row(f"{variants:,}", f"{cost.seconds:.1f}", f"{cost.megabytes:,.0f}", f"{both.seconds:.1f}")


def in_python(folder: Path, size: int, count: int) -> None:
    heading("In Python: median CPU milliseconds", "Call", f"{size:,} variants", f"{10 * size:,} variants")
    times: dict[str, dict[int, list[float]]] = {}
    for variants, loci in (size, count), (10 * size, 1 + count // 5):
        for seed in range(loci):
            z, ld = gwas_locus(variants, seed)
            fit = fitted(z, ld)
            tasks = {
                "For scale: NumPy's sum of the matrix": ld.sum,
                "`Locus` and `finemap`, in-sample": lambda z=z, ld=ld: fitted(z, ld),
                "The same, with `reference_size=500`": lambda z=z, ld=ld: fitted(z, ld, reference_size=500),
                "`with_count_prior`, no new samples": lambda fit=fit: fit.reweighted("poisson:0.5"),
                "`variants`, with effect sizes": lambda fit=fit: fit.variants,
                "`sensitivity`": fit.sensitivity,
                "The report": lambda fit=fit: render_fit(fit),
                "`save`, without those two": lambda fit=fit: fit.save(
                    folder / "saved", report=False, sensitivity=False
                ),
                "`load`": lambda: fl.load(folder / "saved"),
                "`export_results` for coloc": lambda fit=fit: fl.export_results(fit, "coloc", folder / "coloc"),
            }
            for name, task in tasks.items():
                times.setdefault(name, {}).setdefault(variants, []).append(cpu_seconds(task))
    for name, by_size in times.items():
        row(name, *(f"{1e3 * np.median(seconds):.2f}" for seconds in by_size.values()))


def inner_scan(size: int) -> None:
    """Sweeps at a fixed count of three: one scan for each slot, and none for a new one."""
    heading("The inner scan, given two other variants", "Variants", "ns per variant", "The same for copying its data")
    for variants in size, 10 * size:
        z, ld = gwas_locus(variants, 0)
        fit = fitted(z, ld)
        model = build_model(fit.data.studies[0], fit.effect_prior, None)
        runner, weights = Runner(model, 0), 1e6 * np.arange(4.0)
        state = runner.advance(find_modes(runner, weights)[0], Schedule(weights, 10))
        seconds = cpu_seconds(runner.advance, state, Schedule(weights, 300))
        # The least that a scan can touch: two rows of LD, the scores, the priors, and the probabilities it writes.
        source, target = np.ones((2, 3, variants), np.float32)
        start = time.process_time()
        for _ in range(3000):
            np.copyto(target, source)
        copying = (time.process_time() - start) / 3000
        row(f"{variants:,}", f"{1e9 * seconds / 900 / variants:.2f}", f"{1e9 * copying / variants:.2f}")
