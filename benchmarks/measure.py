"""Clocks and inputs that the benchmarks share."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np

import finelocus as fl

N = 100_000
FINELOCUS = (sys.executable, "-m", "finelocus")
# Runs a command in a small process of its own, because a child's peak memory starts from its parent's.
METER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


def cpu_seconds(task, *arguments) -> float:
    start = time.process_time()
    task(*arguments)
    return time.process_time() - start


def cost_of(*command, **environment) -> Cost:
    """The wall time, peak memory and CPU time of a command."""
    words = [sys.executable, "-S", "-c", METER, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def best_of(repeats: int, *command) -> Cost:
    return min((cost_of(*command) for _ in range(repeats)), key=lambda cost: cost.seconds)


def gwas_locus(size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """z and its exact LD: one to five causal variants, the strongest with an expected z from 6 to 30."""
    rng = np.random.default_rng([size, seed])
    genotypes = fl.simulate_genotypes(3000, size, seed=seed).T.astype(float)
    genotypes -= genotypes.mean(axis=1, keepdims=True)
    genotypes /= np.linalg.norm(genotypes, axis=1, keepdims=True)
    causal = rng.choice(size, rng.integers(1, 6), replace=False)
    effects = (
        6 * 5 ** rng.random() * np.r_[1, rng.uniform(0.2, 0.8, len(causal) - 1)] * rng.choice([-1, 1], len(causal))
    )
    ld = genotypes @ genotypes.T
    np.fill_diagonal(ld, 1)
    return ld[:, causal] @ effects + genotypes @ rng.standard_normal(3000), ld


def fitted(z, ld, n=N, **origin) -> fl.Fit:
    """All that a user waits for: the Locus, the fit, and its sets and warnings."""
    fit = fl.finemap(fl.Locus(z=z, ld=ld, n=n, **(origin or {"in_sample": True})))
    _ = fit.pip, fit.credible_sets, fit.warnings
    return fit


def row(*cells) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
