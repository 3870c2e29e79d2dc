"""Time and memory of a scan of 5 million variants and 200 loci.

Usage: python benchmarks/scan_study.py [--toy]. It needs Linux, and about 3 GB of disk.
"""

import argparse
import shutil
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

from finelocus.io.sumstats import iter_sumstats
from finelocus.locus import regress
from finelocus.pipeline import merge_scan, plan_scan, run_scan
from finelocus.pipeline.task import rehearsal
from finelocus.saving.simulated import save_study
from finelocus.simulate import simulate_study

PEOPLE, SEGMENT_BP, LOCUS_EVERY, CHROMOSOMES = 1000, 3_000_000, 5, (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true")
    arguments = parser.parse_args()
    rehearsal()
    with tempfile.TemporaryDirectory() as temporary:
        whole_study(Path(temporary), *((4, 200) if arguments.toy else (200, 5000)))
