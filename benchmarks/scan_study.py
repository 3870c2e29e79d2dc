"""Time, memory and size of whole scans. It needs Linux.

Usage: python benchmarks/scan_study.py [--toy] [--only gwas|plan|genes] [--millions 50] [--region CHR:START-END]
                                       [--rscript PATH] [--r-library FOLDER ...]

gwas: 5 million variants and 200 loci, in about 3 GB of disk. plan: the memory for planning a file of so many million
variants, in 0.15 GB of disk for each. genes: the whole command on the 608 genes of ../shared/data/loci/geuvadis_chr22,
against susieR's fits alone, of 12 evenly spaced genes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from against_peers import installed, write_locus

import finelocus as fl
from finelocus.io.sumstats import iter_sumstats
from finelocus.locus import regress
from finelocus.pipeline import merge_scan, plan_scan, run_scan
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.task import rehearsal
from finelocus.saving.simulated import save_study
from finelocus.simulate import simulate_study

PEOPLE, SEGMENT_BP, LOCUS_EVERY, CHROMOSOMES = 1000, 3_000_000, 5, (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)
GEUVADIS = Path(__file__).resolve().parents[2] / "shared/data/loci/geuvadis_chr22"
SUSIE_GENES, SPACING_BP, PEAK_EVERY = 12, 50, 250_000
ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def write_study(folder: Path, loci: int, variants: int) -> None:
    """Segments have the same genotypes, dealt to other people. Each five share a trait with 1 to 3 causal variants."""
    study, rng = simulate_study(PEOPLE, variants, 0), np.random.default_rng(0)
    save_study(study, folder / "segment")
    shutil.copy(folder / "segment/genotypes.fam", folder / "ld.fam")
    packed = np.fromfile(folder / "segment/genotypes.bed", np.uint8)
    common = np.flatnonzero(np.abs(study.variants["frequency"].to_numpy() - 0.5) < 0.4)
    with (folder / "ld.bed").open("wb") as bed, (folder / "ld.bim").open("wb") as bim:
        bed.write(packed[:3].tobytes())
        for segment in range(loci * LOCUS_EVERY):
            chromosome, place = divmod(segment, -(-loci // len(CHROMOSOMES)) * LOCUS_EVERY)
            turn = segment % LOCUS_EVERY - LOCUS_EVERY // 2  # 0 for the middle segment of a group
            if segment % LOCUS_EVERY == 0:
                causal = study.genotypes[:, rng.choice(common, rng.integers(1, 4), replace=False)]
                trait = 0.35 * (causal / causal.std(axis=0)).sum(axis=1) + rng.normal(size=PEOPLE)
            beta, se = regress(np.roll(study.genotypes, 4 * turn, axis=0), trait, np.empty((PEOPLE, 0)))
            table = study.variants.with_columns(
                variant_id=pl.format("rs{}", pl.int_range(variants) + segment * variants),
                chromosome=CHROMOSOMES[chromosome],
                position=pl.int_range(variants) * (SEGMENT_BP // variants) + place * SEGMENT_BP + 1,
            )
            with (folder / "gwas.tsv").open("ab") as gwas:
                rows = table.with_columns(beta=beta, se=se, n=PEOPLE)
                rows.write_csv(gwas, separator="\t", include_header=not segment, float_precision=6)
            listed = table.select("chromosome", "variant_id", pl.lit(0), "position", "effect_allele", "other_allele")
            listed.write_csv(bim, separator="\t", include_header=False)
            bed.write(np.roll(packed[3:].reshape(variants, -1), turn, axis=1).tobytes())  # four people to a byte


def peak_mb(process: str) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def watch_workers(peaks: dict[str, float], stop: threading.Event) -> None:
    """Record the peak memory of each child of this process."""
    while not stop.wait(0.2):
        with suppress(OSError, IndexError):
            for listing in Path("/proc/self/task").glob("*/children"):
                peaks |= {child: peak_mb(child) for child in listing.read_text().split()}


@contextmanager
def stage(name: str, seconds: dict[str, float]) -> Iterator[None]:
    """Time a stage, and print the peak memory of this process and of its largest worker."""
    peaks, stop = {}, threading.Event()
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    threading.Thread(target=watch_workers, args=(peaks, stop), daemon=True).start()
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start
    stop.set()
    per_worker = f", {max(peaks.values()):.0f} MB in a worker" if peaks else ""
    print(f"{name}: {seconds[name]:.1f} s; peak {peak_mb('self'):.0f} MB in the main process{per_worker}")


def whole_study(folder: Path, loci: int, variants: int) -> None:
    write_study(folder, loci, variants)
    seconds, parsed, total = {}, [], loci * LOCUS_EVERY * variants

    def counting(*arguments, **options):
        for chunk in iter_sumstats(*arguments, **options):
            parsed.append(len(chunk.table))
            yield chunk

    with stage("Plan", seconds), mock.patch("finelocus.pipeline.spool.iter_sumstats", counting):
        plan = plan_scan(folder / "gwas.tsv", folder / "ld.bed", folder / "1", in_sample=True)
    print(f"  {total:,} variants; {len(plan.loci)} loci of {plan.loci['n_variants'].mean():,.0f} variants on average")
    hashed = plan.record["inputs"][0]["hashed"]
    print(f"  passes over the statistics: {sum(parsed) / total:.2f}, besides a checksum ({hashed})")
    (folder / "gwas.tsv").unlink()  # which shows that no later stage reads them
    shutil.copytree(folder / "1", folder / "2")
    for workers in (1, 2):
        with stage(f"Fit on {workers}", seconds):
            outcomes = run_scan(folder / str(workers), workers=workers)
        steps = sum((Counter(outcome.seconds) for outcome in outcomes), Counter())
        print("  seconds per locus:", ", ".join(f"{name} {spent / len(outcomes):.3f}" for name, spent in steps.items()))
    print(f"Two workers are {seconds['Fit on 1'] / seconds['Fit on 2']:.2f} times as fast as one.")
    with stage("Merge", seconds):
        one = merge_scan(folder / "1", report=False)
    with stage("Merge and report", seconds):
        two = merge_scan(folder / "2")
    same = one.summary["files"].items() <= two.summary["files"].items()
    print(
        f"Loci: {two.summary['n_loci']}. The tables from one worker and two are {'the same' if same else 'DIFFERENT'}."
    )


def command(*words: object) -> tuple[float, float]:
    """The CPU seconds of a finelocus command with its workers, and the peak MB of its largest process."""
    program = [sys.executable, "-c", "from finelocus.cli import main; main()", *map(str, words)]
    # A process between the two, because a child's peak starts from that of its parent.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    printed = subprocess.check_output([sys.executable, "-c", measure, *program], env=os.environ | ONE_THREAD).split()
    return float(printed[0]), int(printed[1]) / 1024


def plan_memory(folder: Path, n_variants: int) -> None:
    """Null statistics with a peak every 250,000 variants, and a panel of four people that has all the variants."""
    rng, chunk = np.random.default_rng(0), min(n_variants, 500_000)
    per_chromosome = -(-n_variants // len(CHROMOSOMES))
    (folder / "wide.fam").write_text("".join(f"p{i} p{i} 0 0 0 -9\n" for i in range(4)))
    (folder / "wide.bed").write_bytes(b"\x6c\x1b\x01" + b"\x2b" * n_variants)
    with (folder / "wide.tsv").open("wb") as gwas, (folder / "wide.bim").open("wb") as bim:
        for first in range(0, n_variants, chunk):
            row = np.arange(first, min(first + chunk, n_variants))
            z = np.where(row % PEAK_EVERY == 100, 8, rng.normal(size=len(row)).clip(-5, 5))
            table = pl.DataFrame({"variant_id": row, "beta": z / 100, "se": 0.01, "n": 10_000}).with_columns(
                variant_id=pl.format("rs{}", "variant_id"),
                chromosome=np.array(CHROMOSOMES)[row // per_chromosome],
                position=row % per_chromosome * SPACING_BP + 1,
                effect_allele=pl.lit("A"),
                other_allele=pl.lit("G"),
            )
            table.write_csv(gwas, separator="\t", include_header=not first, float_precision=5)
            listed = table.select("chromosome", "variant_id", pl.lit(0), "position", "effect_allele", "other_allele")
            listed.write_csv(bim, separator="\t", include_header=False)
    seconds, peak = command("scan", "plan", folder / "wide.tsv", "--ld", folder / "wide.bed", "--out", folder / "wide")
    print(f"Plan of {n_variants:,} variants: peak {peak:.0f} MB, {seconds:.1f} s of CPU")


def genes(folder: Path, region: str | None, rscript: str | None, libraries: list[str]) -> None:
    inputs = ["--phenotypes", GEUVADIS / "genes.50percent.chr22.bed.gz", "--ld", GEUVADIS / "genotypes.chr22.vcf.gz"]
    inputs += ["--covariates", GEUVADIS / "genes.covariates.pc50.txt.gz", *(["--region", region] if region else [])]
    out = folder / "genes"
    seconds, peak = command("scan", *inputs, "--out", out)
    result = fl.load_scan(out)
    numbers = result.plan.loci.filter(result.loci["status"] == "ok")["number"].to_numpy()
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 1e6
    print(f"scan --phenotypes, {len(numbers)} genes: {seconds / len(numbers):.3f} s of CPU a gene; peak {peak:.0f} MB")
    print(f"  folder {size / len(numbers):.3f} MB a gene; report {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
    if rscript is None:
        print("  there is no Rscript, so there is no comparison with susieR")
        return
    reader, sample = Reader(result.plan, shares=False), []
    for number in np.unique(numbers[(np.arange(SUSIE_GENES) * 2 + 1) * len(numbers) // (2 * SUSIE_GENES)]):
        locus = reader.locus(int(number))
        r = locus.ld.among(np.flatnonzero(locus.used)).astype(np.float64)
        sample.append(write_locus(folder / f"{number}.bin", locus.z[locus.used], r))
    for label, package in installed(rscript, libraries, "susieR").items():
        theirs = package.seconds("susie", sample, int(locus.n.max()))
        mean, error, ours = theirs.mean(), theirs.std() / max(len(theirs) - 1, 1) ** 0.5, seconds / len(numbers)
        print(f"  {label}, {len(theirs)} of them: {mean:.2f} ± {error:.2f} s a gene, {mean / ours:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true")
    parser.add_argument("--only", choices=("gwas", "plan", "genes"))
    parser.add_argument("--millions", type=float, default=50)
    parser.add_argument("--region")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="of an R that has susieR")
    parser.add_argument("--r-library", action="append", default=[], help="that holds another version")
    arguments = parser.parse_args()
    if arguments.only != "plan":
        rehearsal()
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.only in (None, "gwas"):
            whole_study(Path(temporary), *((4, 200) if arguments.toy else (200, 5000)))
        if arguments.only in (None, "plan"):
            plan_memory(Path(temporary), 2000 if arguments.toy else int(arguments.millions * 1e6))
        if arguments.only in (None, "genes") and GEUVADIS.exists() and not arguments.toy:
            genes(Path(temporary), arguments.region, arguments.rscript, arguments.r_library)
