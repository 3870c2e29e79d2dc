"""Do the credible sets of a QTL scan hold the lead variants of the eQTL Catalogue's permutation test?

Usage: python validation/geuvadis_leads.py FOLDER [WORKERS], where FOLDER holds its GEUVADIS test data.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import finelocus as fl


def main(folder: Path, workers: int = 2) -> None:
    with tempfile.TemporaryDirectory() as out:
        result = fl.scan(
            None,
            folder / "LCL.dose.tsv.gz",
            out,
            phenotypes=folder / "GEUVADIS_cqn.tsv",
            covariates=folder / "GEUVADIS_test_ge.covariates.txt",
            sample_map=folder / "GEUVADIS_sample_metadata.tsv",
            trait_positions=folder / "GEUVADIS_phenotype_metadata.tsv",
            workers=workers,
            sensitivity=False,
            report=False,
        )
        print(result, result.failed)
        loci, variants = result.loci, result.table("variants")
    leads = pl.read_csv(folder / "GEUVADIS_test_ge.permuted.tsv.gz", separator="\t", infer_schema_length=None)
    leads = leads.select("position", "p_beta", locus="molecular_trait_id")
    at_lead = variants.group_by("locus", "position").agg(in_set=pl.col("credible_set").count() > 0)
    genes = leads.join(loci, on="locus").join(at_lead, on=["locus", "position"], how="left")
    counts = genes.group_by(permutation_p_below_001=pl.col("p_beta") < 0.01).agg(
        genes=pl.len(),
        lead_in_window=pl.col("in_set").count(),
        with_a_set=(pl.col("n_credible_sets") > 0).sum(),
        lead_in_a_set=pl.col("in_set").sum(),
    )
    print(counts.sort("permutation_p_below_001"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
