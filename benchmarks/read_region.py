"""Read one region of an unindexed, gzipped study, against pandas.read_csv on the same file.

Usage: python benchmarks/read_region.py [ROWS ...]     (default: 2.5, 5 and 10 million)

Each reading runs in a fresh process, imports included, so that its peak memory is its own.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip
from scipy.special import ndtr

READERS = {
    "pandas.read_csv": "import pandas; pandas.read_csv(path, sep='\\t')",
    "one region": "import finelocus; finelocus.read_sumstats(path, region='7:1-2000000')",
    "whole file": "import finelocus; finelocus.read_sumstats(path)",
}
# Linux's own record, since ru_maxrss can be inherited from the parent.
PEAK_KB = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def write_study(path, rows):
    rng = np.random.default_rng(0)
    size = rows // 22
    with igzip.open(path, "wb") as file:
        for chromosome in range(1, 23):
            se = rng.uniform(0.002, 0.05, size)
            z = rng.normal(size=size)
            table = pl.DataFrame(
                {
                    "CHR": chromosome,
                    "SNP": "rs" + pl.Series(rng.integers(1, 10**9, size)).cast(pl.String),
                    "POS": np.cumsum(rng.integers(1, 600, size)),
                    "EA": pl.Series(["A", "C"]).gather(rng.integers(2, size=size)),
                    "OA": pl.Series(["G", "T"]).gather(rng.integers(2, size=size)),
                    "EAF": rng.uniform(0.01, 0.99, size),
                    "BETA": se * z,
                    "SE": se,
                    "P": 2 * ndtr(-abs(z)),
                    "N": rng.integers(400_000, 450_000, size),
                }
            )
            file.write(table.write_csv(separator="\t", float_precision=6, include_header=chromosome == 1).encode())


def measure(code, path):
    start = time.perf_counter()
    peak_kb = subprocess.check_output([sys.executable, "-c", f"path = {str(path)!r}; {code}; {PEAK_KB}"])
    return time.perf_counter() - start, int(peak_kb) / 1024


if __name__ == "__main__":
    print("| Rows | Reader | Seconds | Against pandas | Peak MB |\n|---|---|---|---|---|")
    for rows in map(int, sys.argv[1:] or [2_500_000, 5_000_000, 10_000_000]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "study.tsv.gz"
            write_study(path, rows)
            results = {name: measure(code, path) for name, code in READERS.items()}
        for name, (seconds, peak) in results.items():
            print(f"| {rows:,} | {name} | {seconds:.2f} | {seconds / results['pandas.read_csv'][0]:.2f} | {peak:.0f} |")
