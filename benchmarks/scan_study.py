"""Time and memory of a scan of 5 million variants and 200 loci.

Usage: python benchmarks/scan_study.py [--toy]. It needs Linux, and about 3 GB of disk.
"""

import argparse
import shutil
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from finelocus.locus import regress
from finelocus.pipeline import merge_scan, plan_scan, run_scan
from finelocus.pipeline.task import rehearsal
from finelocus.saving.simulated import save_study
from finelocus.simulate import simulate_study

PEOPLE, SEGMENT_BP, LOCUS_EVERY, CHROMOSOMES = 1000, 3_000_000, 5, (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)
FIT = """import atexit, sys
atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))
from finelocus.cli import main; main()"""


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


def watch_workers(peaks: dict[str, int], stop: threading.Event) -> None:
    """Record the peak memory, in kB, of each child of this process."""
    while not stop.wait(0.2):
        with suppress(OSError, IndexError):
            for listing in Path("/proc/self/task").glob("*/children"):
                for child in listing.read_text().split():
                    peaks[child] = int(Path(f"/proc/{child}/status").read_text().split("VmHWM:")[1].split()[0])


def whole_study(folder: Path, loci: int, variants: int) -> None:
    write_study(folder, loci, variants)
    start = time.perf_counter()
    plan = plan_scan(folder / "gwas.tsv", folder / "ld.bed", folder / "1", in_sample=True)
    print(
        f"{loci * LOCUS_EVERY * variants:,} variants, {len(plan.loci)} loci; plan {time.perf_counter() - start:.1f} s"
    )
    (folder / "gwas.tsv").unlink()
    print("The statistics are now deleted: only the plan reads them.")
    shutil.copytree(folder / "1", folder / "2")
    seconds = {}
    for workers in (1, 2):
        peaks, stop, start = {}, threading.Event(), time.perf_counter()
        threading.Thread(target=watch_workers, args=(peaks, stop), daemon=True).start()
        outcomes = run_scan(folder / str(workers), workers=workers)
        seconds[workers] = time.perf_counter() - start
        stop.set()
        stages = sum((Counter(outcome.seconds) for outcome in outcomes), Counter())
        print(f"{workers} workers: {seconds[workers]:.1f} s; peak {max(peaks.values(), default=0) / 1024:.0f} MB each")
        print(
            "  seconds per locus:", ", ".join(f"{name} {total / len(outcomes):.3f}" for name, total in stages.items())
        )
    print(f"Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one.")
    for name, report in (("1", False), ("2", True)):
        start = time.perf_counter()
        result = merge_scan(folder / name, report=report)
        print(f"merge, report={report}: {time.perf_counter() - start:.1f} s; {result}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true")
    arguments = parser.parse_args()
    rehearsal()
    with tempfile.TemporaryDirectory() as temporary:
        whole_study(Path(temporary), *((4, 200) if arguments.toy else (200, 5000)))
