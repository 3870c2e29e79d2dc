"""How long does it take to turn statistics and each kind of LD source into a Locus?

python benchmarks/read_ld.py [--toy]
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import bgen
import numpy as np
import pgenlib
import polars as pl
from isal import igzip
from measure import heading, row

import finelocus as fl
from finelocus.saving.simulated import save_study

VCF_HEAD = '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'


def sources(folder: Path, size: int, people: int) -> Iterator[tuple[str, Path]]:
    """One study's LD in each format. A matrix has a fifth of the variants."""
    study = fl.simulate_study(people, size)
    save_study(study, folder)
    yield ".bed", folder / "genotypes.bed"
    calls, names = np.ascontiguousarray(study.genotypes.T), [f"p{i}" for i in range(people)]
    sites = study.variants.select(
        **{"#CHROM": "chromosome"}, POS="position", ID="variant_id", REF="other_allele", ALT="effect_allele"
    )
    with pgenlib.PgenWriter(bytes(folder / "x.pgen"), people, size, False) as writer:
        writer.append_biallelic_batch(calls)
    sites.write_csv(folder / "x.pvar", separator="\t")
    (folder / "x.psam").write_text("\n".join(["#IID", *names]))
    yield ".pgen", folder / "x.pgen"
    with bgen.BgenWriter(folder / "x.bgen", people, names) as writer:
        for (chromosome, position, name, *alleles), own in zip(sites.rows(), calls, strict=True):
            writer.add_variant(name, name, chromosome, position, alleles, np.eye(3)[own])
    yield ".bgen", folder / "x.bgen"
    with igzip.open(folder / "x.vcf.gz", "wb") as file:
        file.write((VCF_HEAD + "\t".join([*sites.columns, "QUAL", "FILTER", "INFO", "FORMAT", *names])).encode())
        for site, own in zip(sites.rows(), calls, strict=True):
            file.write(("\n" + "\t".join(map(str, site)) + "\t.\t.\t.\tGT").encode())
            file.write(np.array([b"\t0/0", b"\t0/1", b"\t1/1"])[own].tobytes())
    yield ".vcf.gz", folder / "x.vcf.gz"

    table, ld = pl.read_csv(folder / "sumstats.tsv", separator="\t"), np.corrcoef(calls[: size // 5])
    table.head(len(ld)).write_csv(folder / "sumstats.tsv", separator="\t")
    np.save(folder / "x.npy", ld)
    yield ".npy matrix", folder / "x.npy"
    np.savetxt(folder / "x.txt", ld, "%.6f")
    yield "Text matrix", folder / "x.txt"


def seconds(folder: Path, ld: Path) -> float:
    """The better of two runs, so that compiling and importing do not count."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        fl.read_locus(folder / "sumstats.tsv", ld, in_sample=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main(toy: bool) -> None:
    sizes = [(50, 100)] if toy else [(1000, 500), (10_000, 5000)]
    found: dict[str, list[str]] = {}
    for size, people in sizes:
        with tempfile.TemporaryDirectory() as name:
            for kind, ld in sources(Path(name), size, people):
                found.setdefault(kind, []).append(f"{seconds(Path(name), ld):.3f}")
    columns = (f"{size:,} variants, {people:,} people" for size, people in sizes)
    heading("Seconds for `read_locus`. A matrix has a fifth of the variants", "LD source", *columns)
    for kind, times in found.items():
        row(kind, *times)


if __name__ == "__main__":
    main("--toy" in sys.argv)
