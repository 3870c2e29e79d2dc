"""What a paper needs: a table of the credible sets' members, and the methods."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.export.paper_methods import methods_text
from finelocus.export.results import Results
from finelocus.io.genes import read_genes
from finelocus.io.output import Staging
from finelocus.io.vep import consequences_of
from finelocus.pipeline import Scan
from finelocus.report.wording import listed
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.results.pvalues import reported_log_p
from finelocus.results.remarks import NOTABLE_UNTESTED

MEMBERS: dict[str, Any] = {
    "locus": pl.String,
    "trait": pl.String,
    "credible_set": pl.Int64,
    "variant_id": pl.String,
    "chromosome": pl.String,
    "position": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    **dict.fromkeys(("frequency", "beta", "se", "z", "neg_log10_p", "pip"), pl.Float64),
    "is_lead": pl.Boolean,
    "set_size": pl.Int64,
    "set_coverage": pl.Float64,
    "set_untested_probability": pl.Float64,
    "set_min_abs_r": pl.Float64,
    "ld_check": pl.String,
}
_TABLE, _STUDIES_TABLE = "credible_set_members.tsv", "study_credible_set_members.tsv"


def write(results: Results, name: str, stage: Staging, genes: Any, vep: Any) -> list[str]:
    """Return what the reader of the tables should be told."""
    if genes is None and isinstance(results, Scan):
        genes = results.genes
    genes = genes if genes is None or isinstance(genes, pl.DataFrame) else read_genes(genes)
    parts: dict[str, list[pl.DataFrame]] = {_TABLE: [pl.DataFrame(schema=MEMBERS)]}
    for locus, trait, result in _loci(results, name):
        parts[_TABLE].append(_members(result.combined if isinstance(result, JointFit) else result, locus, trait))
        if isinstance(result, JointFit):
            studies = zip(result.fits, result.names, strict=True)
            parts.setdefault(_STUDIES_TABLE, []).extend(_members(fit, locus, study) for fit, study in studies)
    tables = {file: pl.concat(own) for file, own in parts.items()}
    for file, table in tables.items():
        table = table.hstack(nearest_genes(table, genes))
        tables[file] = table if vep is None else table.hstack(consequences_of(table, vep))
        stage.write(file, tables[file])
    stage.write("methods.md", methods_text(results, with_genes=genes is not None, with_vep=vep is not None))
    return _doubts(tables[_TABLE], genes is not None, vep)


def _loci(results: Results, name: str) -> Iterator[tuple[str, str | None, Fit | JointFit]]:
    if not isinstance(results, Scan):
        yield name, None, results
        return
    for locus, trait in (
        results.loci.filter(status="ok").filter(pl.col("n_signals") > 0).select("locus", "trait").rows()
    ):
        result = results.fit(locus)
        yield locus, trait, getattr(result, "joint", result)


def _members(fit: Fit, locus: str, trait: str | None) -> pl.DataFrame:
    tables = [pl.DataFrame(schema=MEMBERS)]
    for number, found in enumerate(fit.credible_sets, 1):
        table = fit.inputs[found.members]
        table = table.with_columns(pl.lit(None).alias(name) for name in ("trait", "frequency") if name not in table)
        table = table.with_columns(
            locus=pl.lit(locus),
            trait=pl.lit(trait) if trait else "trait",
            credible_set=number,
            neg_log10_p=reported_log_p(table),
            pip=fit.pip[found.members],
            is_lead=found.members == found.lead,
            set_size=len(found),
            set_coverage=found.coverage,
            set_untested_probability=fit.untested_probability(found.members),
            set_min_abs_r=found.min_abs_r,
            ld_check=pl.lit(fit.ld_check.verdict),
        )
        tables.append(table.select(pl.col(name).cast(kind, strict=False) for name, kind in MEMBERS.items()))
    return pl.concat(tables)


def nearest_genes(variants: pl.DataFrame, genes: pl.DataFrame | None) -> pl.DataFrame:
    """The nearest protein-coding gene, and the distance to its span. A tie goes to the nearest start."""
    names: list[str | None] = [None] * len(variants)
    distances: list[int | None] = [None] * len(variants)
    if genes is not None:
        coding = genes.filter("coding") if genes["coding"].any() else genes
        placed = variants.with_row_index("row").drop_nulls(["chromosome", "position"])
        for (chromosome,), own in placed.group_by("chromosome"):
            near = coding.filter(chromosome=chromosome).sort("name")
            start, end = near["start"].to_numpy(), near["end"].to_numpy()
            first = np.where(near["strand"].to_numpy() == "-", end, start)
            for row, position in own.select("row", "position").rows() if len(near) else ():
                gap = np.maximum(np.maximum(start - position, position - end), 0)
                tied = np.flatnonzero(gap == gap.min())
                best = int(tied[np.abs(first[tied] - position).argmin()])
                names[row], distances[row] = near["name"][best], int(gap[best])
    return pl.DataFrame([names, distances], {"nearest_gene": pl.String, "gene_distance": pl.Int64}, orient="col")


def _doubts(members: pl.DataFrame, with_genes: bool, vep: Any) -> list[str]:
    if members.is_empty():
        return ["There is no credible set, so the table has no rows."]
    doubts = []
    if not with_genes:
        doubts.append("nearest_gene is empty. To fill it, give --genes a GTF or BED file on the same genome build.")
    elif lacking := members["nearest_gene"].null_count():
        doubts.append(f"{lacking:,} members have no nearest gene: no gene is listed on their chromosome.")
    if vep is not None and (lacking := members["consequence"].null_count()):
        if lacking == len(members):
            raise InputError(f"{vep} has none of the sets' members. Run VEP on them, on the same genome build.")
        doubts.append(f"{lacking:,} of the {len(members):,} members are not in {vep}, and have no consequence.")
    if len(open_sets := members.filter("is_lead", pl.col("set_untested_probability") >= NOTABLE_UNTESTED)):
        doubts.insert(
            0, f"The cause may be an untested variant in the sets led by {listed([*open_sets['variant_id']])}."
        )
    if len(failed := members.filter(ld_check="fail")["locus"].unique(maintain_order=True)):
        doubts.insert(0, f"The LD check failed at {', '.join(failed)}. Do not publish those sets as they are.")
    return doubts
