"""How long do the commands take, against importing the libraries that they need?

Targets: --help within 1.5 times `import click`; a small fit within twice the import of its libraries.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIBRARIES = "import bed_reader, click, jinja2, numba, numpy, polars, scipy.linalg, scipy.special"


def seconds(*words):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start


def compare(name, ours, baseline, repeats):
    """The two alternate, and each keeps its best time. The first round, which may compile, is left out."""
    rounds = [(seconds("-m", "finelocus", *ours), seconds("-c", baseline)) for _ in range(repeats + 1)]
    command, imports = map(min, zip(*rounds[1:], strict=True))
    print(f"{name}: {command:.3f} s, imports {imports:.3f} s, ratio {command / imports:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--variants", type=int, default=200)
    options = parser.parse_args()
    compare("--help", ["--help"], "import click", options.repeats)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds("-m", "finelocus", "simulate", "--out", folder, "--variants", options.variants)
        fit = ["fit", folder / "sumstats.tsv", "--ld", folder / "genotypes.bed", "--in-sample", "--out", folder / "fit"]
        compare("fit", fit, LIBRARIES, options.repeats)


if __name__ == "__main__":
    main()
