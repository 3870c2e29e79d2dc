"""Fit a sample of the whole loci that have exact LD with susieR's infinitesimal effects, for `wide.py --susie-inf`.

    python validation/wide_susie.py OUT.json.gz [FOLDER] [--loci N] [--rscript PATH]

It needs susieR 0.16.5, which takes several minutes a locus, so OUT is written after each one. With a panel's LD, one
locus takes it over 20 minutes.
"""

import argparse
import gzip
import json
import runpy
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

WIDE = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("wide.py"))))
SUSIE = """
file <- file(commandArgs(TRUE)[1], "rb"); numbers <- as.numeric(commandArgs(TRUE)[-1])
z <- readBin(file, "double", numbers[1]); ld <- matrix(readBin(file, "double", numbers[1]^2), numbers[1])
fit <- susieR::susie_rss(z, ld, n = numbers[2], unmappable_effects = "inf")
cat(fit$pip, "\\n"); for (members in fit$sets$cs) cat(members - 1, "\\n")
"""


def fitted(rscript: str, z: np.ndarray, genotypes: np.ndarray, n: int) -> dict:
    with tempfile.NamedTemporaryFile() as file:
        np.vstack([z, np.corrcoef(genotypes)]).tofile(file.name)
        printed = subprocess.check_output([rscript, "-e", SUSIE, file.name, str(len(z)), str(n)], text=True)
    pip, *sets = (line.split() for line in printed.strip().splitlines())
    return {
        "pip": {j: float(value) for j, value in enumerate(pip) if float(value) > 1e-3},
        "sets": [list(map(int, members)) for members in sets],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("folder", nargs="?", type=Path, default=WIDE.FOLDER)
    parser.add_argument("--loci", type=int, default=2, help="of each kind")
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    wide, results = WIDE.open_wide(options.folder), {}
    for number, kind in product(range(options.loci), WIDE.KINDS):
        given = WIDE.loci_of(options.folder, kind, "exact", number + 1)[-1]
        results[given.name] = fitted(options.rscript, given.z, given.genotypes, wide.N)
        options.out.write_bytes(gzip.compress(json.dumps(results).encode()))


if __name__ == "__main__":
    main()
