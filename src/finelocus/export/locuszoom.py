"""Statistics and LD for LocusZoom, compressed with bgzip and indexed with tabix."""

from collections.abc import Iterable

import polars as pl

from finelocus.errors import needs
from finelocus.export.part import Part
from finelocus.io.output import Staging, write_table


def write(parts: Iterable[Part], stage: Staging) -> None:
    for part in parts:
        _write_indexed(stage, f"{part.stem}.locuszoom.tsv", _statistics(part), "#chrom", "pos")
        if part.signals:
            _write_indexed(stage, f"{part.stem}.ld.tsv", _ld(part), "CHR_B", "BP_B")


def _statistics(part: Part) -> pl.DataFrame:
    """Variants left out of the fit are drawn too, with no PIP."""
    return part.sites.drop_nulls(["chromosome", "position", "ref", "alt", "neg_log10_p"]).select(
        pl.col("chromosome").alias("#chrom"),
        pos="position",
        rsid="variant_id",
        ref="ref",
        alt="alt",
        neg_log_pvalue="neg_log10_p",
        beta="beta",
        stderr_beta="se",
        alt_allele_freq="frequency",
        pip=pl.when("fitted").then("pip"),
        credible_set="credible_set",
    )


def _ld(part: Part) -> pl.DataFrame:
    marker = pl.format("{}:{}_{}/{}", "chromosome", "position", "ref", "alt")
    sites, tables = part.sites.select(CHR_B="chromosome", BP_B="position", SNP_B=marker), []
    for signal in part.signals:
        first, r = part.ld_with_signal(signal)
        named = (
            pl.lit(value).alias(name) for name, value in zip(("CHR_A", "BP_A", "SNP_A"), sites.row(first), strict=True)
        )
        tables.append(sites.select(*named, pl.all(), R2=pl.Series(r**2, nan_to_null=True).clip(0, 1)).drop_nulls())
    return pl.concat(tables, how="vertical_relaxed")


def _write_indexed(stage: Staging, name: str, table: pl.DataFrame, chromosome: str, position: str) -> None:
    with needs("formats", "Writing for LocusZoom"):
        import pysam
    plain, packed = stage.folder / name, str(stage.path(f"{name}.gz"))
    write_table(table.sort(chromosome, position, maintain_order=True), plain)
    pysam.tabix_compress(str(plain), packed)
    sequence, start = table.columns.index(chromosome), table.columns.index(position)
    index = str(stage.path(f"{name}.gz.tbi"))
    pysam.tabix_index(packed, seq_col=sequence, start_col=start, end_col=start, line_skip=1, index=index)
