"""Are phased files from plink2 and bcftools, and LD from magenpy, read as the values that went into them?

    python validation/ld_programs.py PYTHON_WITH_MAGENPY > validation/ld_programs.md

One simulated VCF is converted by each program. On chromosome X, its first 60 people are haploid males.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from finelocus import HaplotypeLD, open_ld, simulate_genotypes
from finelocus.io.region import Region

PEOPLE, VARIANTS, MALES = 200, 300, 60
KEPT = np.arange(0, PEOPLE, 2)
HAPLOTYPES = (np.asarray(simulate_genotypes(2 * PEOPLE, VARIANTS, seed=1)) > 0).astype(np.int8)
POSITIONS = 10_000_000 + 500 * np.arange(VARIANTS)
CONVERSIONS = {
    "x.vcf.gz": "bcftools view -Oz -o x.vcf.gz x.vcf && bcftools index x.vcf.gz",
    "x.bcf": "bcftools view -Ob -o x.bcf x.vcf && bcftools index x.bcf",
    "x.pgen": "plink2 --vcf x.vcf --psam sex.psam --make-pgen vzs --out x",
    "x.bgen": "plink2 --pfile x vzs --export bgen-1.2 bits=8 ref-first --out x",
    "y.vcf.gz": "plink2 --pfile x vzs --export vcf bgz vcf-dosage=DS-force --out y",
    "x.bed": "plink2 --pfile x vzs --make-bed --out x",
}
MAGENPY = """
import magenpy, numpy
genotypes = magenpy.GWADataLoader("x")
edges = [[1, 0, 10_075_001], [1, 10_075_001, 11_000_000]]
numpy.savetxt("blocks", edges, "chr%d %d %d", header="chr start stop", comments="")
genotypes.compute_ld("sample", "sample", dtype="float32")
genotypes.compute_ld("windowed", "windowed", window_size=40, dtype="int16")
genotypes.compute_ld("block", "block", ld_blocks_file="blocks", dtype="int8")
print(magenpy.__version__)
"""


def run(command: str | list[str], folder: Path) -> str:
    done = subprocess.run(command, shell=isinstance(command, str), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_vcf(folder: Path, chromosome: str, partly: bool) -> np.ndarray:
    """Returns the haplotypes, with a haploid person's twice."""
    truth, males = HAPLOTYPES.copy(), MALES * (chromosome == "X")
    truth[1 : 2 * males : 2] = truth[: 2 * males : 2]
    calls = np.char.add(np.char.add(truth[::2].astype(str), "|"), truth[1::2].astype(str))
    calls[:males] = truth[: 2 * males : 2].astype(str)
    if partly:
        calls[:, 200] = np.char.replace(calls[:, 200], "|", "/")
    names = [f"p{i}" for i in range(PEOPLE)]
    lines = [
        "##fileformat=VCFv4.2",
        f"##contig=<ID={chromosome}>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="g">',
    ]
    lines.append("\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names]))
    lines += [
        f"{chromosome}\t{p}\trs{p}\tG\tA\t.\t.\t.\tGT\t" + "\t".join(c) for p, c in zip(POSITIONS, calls.T, strict=True)
    ]
    (folder / "x.vcf").write_text("\n".join([*lines, ""]))
    (folder / "sex.psam").write_text("#IID\tSEX\n" + "".join(f"{n}\t{1 + (i >= males)}\n" for i, n in enumerate(names)))
    return truth


def genotype_row(path: Path, truth: np.ndarray) -> str:
    source = open_ld(path, keep=[f"p{i}" for i in KEPT])
    variants = source.variants()
    phased = isinstance(source.load(variants).ld, HaplotypeLD)
    kept = truth.reshape(PEOPLE, 2, -1)[KEPT]
    expected = kept.reshape(-1, VARIANTS) if phased else kept.sum(axis=1)
    error = np.abs(np.hstack(list(source.blocks(variants, phased=phased))) - expected).max()
    return f"{'haplotypes' if phased else 'genotypes'} | {error:.0e}"


def magenpy_row(path: Path, calls: np.ndarray) -> str:
    source = open_ld(path)
    variants = source.variants(Region("1", int(POSITIONS[100]), int(POSITIONS[220])))[::2]
    panel, rows = source.load(variants), np.arange(100, 221, 2)
    read = panel.ld.select(panel.index).rows.among(np.arange(len(rows)))
    stored = {
        "sample": True,
        "windowed": abs(rows[:, None] - rows) < 40,
        "block": (rows[:, None] > 150) == (rows > 150),
    }
    error = np.abs(read - np.corrcoef(calls[:, rows].T) * stored[path.parent.name]).max()
    counted = np.where(variants["counted_allele"] == "A", calls[:, rows], 2 - calls[:, rows]).mean(axis=0) / 2
    return f"{source.n_people} | {error:.0e} | {np.abs(panel.frequency_at(panel.index) - counted).max():.0e}"


def main(python: str) -> None:
    print("# Files written by other programs\n\nWritten by `validation/ld_programs.py`. Every other person was kept.\n")
    print("| Input | Written by | File | Read as | Largest error |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, *layout in (("X", "X", False), ("One variant unphased", "1", True), ("Phased", "1", False)):
            truth = write_vcf(folder, *layout)
            for file, command in CONVERSIONS.items():
                run(command.replace("index", "index -f"), folder)
                print(f"| {label} | {command.split()[0]} | `{file[1:]}` | {genotype_row(folder / file, truth)} |")
        version = run([python, "-c", MAGENPY], folder).split()[-1]
        print(f"\n| magenpy {version} | People | Largest error in r | In frequency |\n|---|---|---|---|")
        for estimator, kind in (("sample", "float32"), ("windowed", "int16"), ("block", "int8")):
            print(f"| {estimator}, {kind} | {magenpy_row(folder / estimator / 'chr_1', truth[::2] + truth[1::2])} |")


if __name__ == "__main__":
    main(sys.argv[1])
