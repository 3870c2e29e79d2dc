"""What do annotations add to a scan's time and memory?

Usage: python validation/annotation_cost.py DATA [REGION [ROWS]], with DATA as for annotation_geuvadis.py.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from annotation_geuvadis import inputs, tracks

import finelocus as fl

WIDE = 187


def wide_table(data: Path, path: Path, rows: int) -> None:
    """In PolyFun's layout, and in one group of rows, as pandas writes it: the study's variants, and others between."""
    own = fl.open_ld(inputs(data)["ld"]).variants(None).select(BP="position", A1="counted_allele", A2="other_allele")
    rng = np.random.default_rng(0)
    others = pl.DataFrame({"BP": rng.integers(16_000_000, 51_000_000, max(rows - len(own), 0)), "A1": "A", "A2": "AT"})
    table = pl.concat([own, others]).sort("BP").select(pl.lit(22).alias("CHR"), pl.all())
    draws = (rng.random(len(table), np.float32) for _ in range(WIDE))
    values = {f"a{j}": draw if j < 20 else (draw < 0.1).astype(np.int8) for j, draw in enumerate(draws)}
    table.hstack(pl.DataFrame(values)).write_parquet(path, row_group_size=len(table))


def measured(*words: object) -> tuple[float, float]:
    """The CPU seconds of a command with its workers, and the peak memory of the largest of them, in MB."""
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(data: Path, region: str = "22:36000000-40000000", rows: int = 1_000_000) -> None:
    given = [word for role, path in inputs(data).items() if path for word in (f"--{role}", path)]
    with tempfile.TemporaryDirectory() as temporary:
        table, out, results = Path(temporary) / "wide.parquet", Path(temporary) / "out", {}
        measured(__file__, "--table", data, table, rows)  # apart, as a child starts with its parent's peak memory
        fl.finemap(fl.simulate_study().locus()).variants  # noqa: B018  (so that no scan compiles)
        for name, files in {"None": [], "17 tracks and distance": [*tracks(data), "distance"], WIDE: [table]}.items():
            options = [word for file in files for word in ("--annotations", file)]
            results[name] = measured(
                "-m", "finelocus", "scan", *given, *options, "--region", region, "--out", out, "--overwrite"
            )
        genes = fl.load_scan(out).summary["n_loci"]["ok"]
    print("# The cost of annotations\n\nWritten by `validation/annotation_cost.py`.")
    print(f"A scan under the defaults of the {genes} GEUVADIS genes in {region}, with one worker.")
    print(f"Distance counts as six annotations. The {WIDE} are noise, in a Parquet table of about {rows:,} rows.\n")
    print("| Annotations | CPU seconds | Against none | Peak MB of any process |\n|---|---|---|---|")
    for name, (seconds, peak) in results.items():
        print(f"| {name} | {seconds:.0f} | {seconds / results['None'][0]:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    if sys.argv[1] == "--table":
        wide_table(Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
    else:
        main(Path(sys.argv[1]), *sys.argv[2:3], *map(int, sys.argv[3:]))
