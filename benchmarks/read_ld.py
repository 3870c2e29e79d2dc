"""How long does it take to turn files into a Locus, beside the plainest way of loading the same LD?

python benchmarks/read_ld.py [--variants 50000] [--people 5000] [--matrix 1000]
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from bed_reader import open_bed

from finelocus import read_locus


def seconds(task: Callable[[], object]) -> float:
    """The best of three runs, so that compiling and importing do not count."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)


def write_study(folder: Path, variants: int, people: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    alleles = pl.Series(rng.choice(["AG", "CT", "GA", "TC", "AC", "GT", "AT"], variants))
    table = pl.DataFrame({"chromosome": 1, "position": 100 * np.arange(1, variants + 1)}).with_columns(
        variant_id=pl.format("rs{}", "position"),
        effect_allele=alleles.str.head(1),
        other_allele=alleles.str.tail(1),
        z=rng.standard_normal(variants),
    )
    table.write_csv(folder / "gwas.tsv", separator="\t")
    bim = table.select("chromosome", "variant_id", pl.lit(0), "position", "effect_allele", "other_allele")
    bim.write_csv(folder / "panel.bim", separator="\t", include_header=False)
    (folder / "panel.fam").write_text("".join(f"0 p{i} 0 0 0 -9\n" for i in range(people)))
    called = np.array([byte for byte in range(256) if all(byte >> s & 3 != 1 for s in (0, 2, 4, 6))], np.uint8)
    calls = called[rng.integers(len(called), size=variants * -(-people // 4), dtype=np.uint8)]
    (folder / "panel.bed").write_bytes(b"\x6c\x1b\x01" + calls.tobytes())
    return table


def report(what: str, ours: Callable[[], object], name: str, plain: Callable[[], object]) -> None:
    own, other = seconds(ours), seconds(plain)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"{what}: {own:.3f} s, {own / other:.2f} times {name}; {peak:.0f} MB of arrays")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("variants", 50_000), ("people", 5_000), ("matrix", 1_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = write_study(folder, size.variants, size.people)
        report(
            f"bed of {size.variants:,} variants and {size.people:,} people",
            lambda: read_locus(folder / "gwas.tsv", folder / "panel.bed", n=50_000),
            "bed_reader's read",
            lambda: open_bed(folder / "panel.bed").read(num_threads=1),
        )
        table.head(size.matrix).write_csv(folder / "small.tsv", separator="\t")
        np.savetxt(folder / "r.txt", np.corrcoef(np.random.default_rng(1).random((size.matrix, 200))), "%.6f")
        report(
            f"text matrix of {size.matrix:,} variants",
            lambda: read_locus(folder / "small.tsv", folder / "r.txt", n=50_000),
            "numpy.loadtxt",
            lambda: np.loadtxt(folder / "r.txt"),
        )


if __name__ == "__main__":
    main()
