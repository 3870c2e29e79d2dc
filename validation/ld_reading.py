"""What does it cost to read a locus from each file of genotypes? Needs plink2, bcftools and about 1 GB of disk.

    python validation/ld_reading.py > validation/ld_reading.md

Each read_locus runs in a process of its own, after the imports. The statistics have every other variant.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

CASES = {(2_500, 6_000): ("bed", "pgen", "bgen", "vcf.gz", "bcf"), (400_000, 2_000): ("bed", "pgen")}
READ = """
import re, sys, time
import bed_reader, bgen, cyvcf2, pgenlib, pysam, polars as pl
from finelocus import Locus, read_locus
table = pl.read_csv("x.pvar", separator="\\t", comment_prefix="##")[::2].with_columns(Z=1.0, N=500_000)
Locus([1.0, 2.0], ld=[[1, 0.5], [0.5, 1]], n=100)
began = time.process_time()
locus = read_locus(table, sys.argv[1])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
kind = "haplotypes" if locus.provenance["ld"].get("phased") else "genotypes"
print(f"{kind} | {time.process_time() - began:.2f} | {peak / 2**20:.2f}")
"""


def run(*words: object, folder: str) -> str:
    return subprocess.check_output(list(map(str, words)), cwd=folder, text=True)


def write(people: int, variants: int, endings: tuple[str, ...], folder: str) -> None:
    plink = ("plink2", "--memory", 2000, "--threads", 1, "--out", "x")
    run(*plink, "--dummy", people, variants, 0, "acgt", "--seed", 1, "--make-pgen", folder=folder)
    run(*plink, "--pfile", "x", "--make-bed", folder=folder)
    if "bcf" in endings:
        run(*plink, "--pfile", "x", "--export", "bgen-1.2", "bits=8", "ref-first", folder=folder)
        run(*plink, "--pfile", "x", "--export", "vcf", "bgz", folder=folder)
        run("bcftools", "view", "-Ob", "-o", "x.bcf", "x.vcf.gz", folder=folder)
        for name in ("x.vcf.gz", "x.bcf"):
            run("bcftools", "index", name, folder=folder)


def main() -> None:
    print(
        "# The cost of reading genotypes\n\nWritten by `validation/ld_reading.py`. Half of the variants are untested.\n"
    )
    print("| People | Variants | File | Read as | CPU seconds | Peak memory, GB |\n|---|---|---|---|---|---|")
    for (people, variants), endings in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            write(people, variants, endings, folder)
            for ending in endings:
                cost = run(sys.executable, "-c", READ, Path(folder, f"x.{ending}"), folder=folder).strip()
                print(f"| {people:,} | {variants:,} | `.{ending}` | {cost} |", flush=True)


if __name__ == "__main__":
    main()
