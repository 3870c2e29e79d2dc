"""Tables like those of a scan, for its report."""

import numpy as np
import polars as pl


def loci_table(size):
    row = pl.int_range(size)
    failed = row == 1
    return pl.select(
        locus=pl.format("L{}", row),
        chromosome=(row * 22 // max(size, 1) + 1).cast(str),
        start=row * 1_000_000 % 90_000_000,
        end=row * 1_000_000 % 90_000_000 + 500_000,
        status=pl.when(failed).then(pl.lit("failed")).otherwise(pl.lit("ok")),
        reason=pl.when(failed).then(pl.lit("No variant is in the LD.")),
        trait=pl.format("gene{}", row),
        n_used=200,
        lead=pl.format("rs{}", row),
        lead_position=pl.when(~failed).then(row * 1_000_000 % 90_000_000 + 1000),
        lead_z=6 + row / max(size, 1) * 10,
        expected_count=1.5,
        n_signals=pl.when(~failed).then(2),
        n_credible_sets=pl.when(~failed).then(2),
        max_pip=0.95,
        ld_check=pl.lit("pass"),
        converged=True,
        warnings=pl.lit(None, str),
    )


def overview():
    rng = np.random.default_rng(0)
    columns = rng.integers(1, 23, 20_000).astype(str), rng.integers(10**8, size=20_000), rng.exponential(0.6, 20_000)
    return pl.DataFrame(columns, ["chromosome", "position", "neg_log10_p"], orient="col")
