"""Print the tables of the manual's benchmark page. Every ratio comes from this one run, on one thread.

    python benchmarks/run.py [--toy] [--rscript PATH] [--r-library FOLDER ...] [--only PART ...]

Peers that are not installed are left out. Each --r-library may hold another version of susieR, or finimom.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = "locus", "panel", "wide", "bed", "start", "growth", "python", "inner", "joint", "ld", "region", "scan", "coloc"


def script(name: str, *arguments: str) -> None:
    """Run a benchmark that measures its own process."""
    print(flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(name), *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toy", action="store_true", help="only check that the benchmarks run")
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--r-library", action="append", default=[])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    os.environ |= dict.fromkeys(
        ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"), "1"
    )
    import against_peers  # after the thread limits, which the libraries read on import
    import interfaces

    size, people, count, repeats = (30, 300, 1, 1) if options.toy else (1000, 5000, 30, 5)
    peers, toy = (options.rscript, options.r_library), ["--toy"] if options.toy else []
    with_r = ["--rscript", options.rscript] if options.rscript else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "locus": lambda: against_peers.per_locus(folder, *peers, size, count),
            "panel": lambda: against_peers.on_panel(folder, *peers, 1 if toy else 100),
            "wide": lambda: against_peers.on_whole_loci(folder, *peers, *((1, 0) if toy else (40, 1))),
            "bed": lambda: against_peers.from_bed(folder, *peers, 10 * size, people),
            "start": lambda: interfaces.start_up(folder, repeats, cold=not options.toy),
            "growth": lambda: interfaces.growth(folder, 10 * size, people),
            "python": lambda: interfaces.in_python(folder, size, 1 + count // 3),
            "inner": lambda: interfaces.inner_scan(size),
            "joint": lambda: script("joint.py", *toy, *with_r),
            "ld": lambda: script("read_ld.py", *toy),
            "region": lambda: script("read_region.py", *(["22000"] if toy else [])),
            "scan": lambda: script(
                "scan_study.py", *toy, *with_r, *(f"--r-library={name}" for name in options.r_library)
            ),
            "coloc": lambda: script("coloc.py", "--scale", "0.002" if toy else "1", *with_r),
        }
        for part in options.only:
            parts[part]()


if __name__ == "__main__":
    main()
