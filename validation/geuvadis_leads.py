"""Do the credible sets of a QTL scan hold the lead variants of the eQTL Catalogue's permutation test?

Usage: python validation/geuvadis_leads.py FOLDER [WORKERS], where FOLDER holds its GEUVADIS test data.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import finelocus as fl

STRONG_P = 0.01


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
        loci, variants = result.loci, result.table("variants")
    leads = pl.read_csv(folder / "GEUVADIS_test_ge.permuted.tsv.gz", separator="\t", infer_schema_length=None)
    leads = leads.select("position", "p_beta", locus="molecular_trait_id")
    at_lead = variants.group_by("locus", "position").agg(in_set=pl.col("credible_set").count() > 0, pip=pl.max("pip"))
    genes = leads.join(loci, on="locus").join(at_lead, on=["locus", "position"], how="left").sort("p_beta")
    strong = pl.col("p_beta") < STRONG_P

    print("# Credible sets and permutation leads in GEUVADIS\n\nWritten by `validation/geuvadis_leads.py`.")
    print("A scan of the eQTL Catalogue's test data, from expression, covariates and dosages, under the defaults.")
    print("Genes: {ok} fitted, {skipped} skipped, {failed} failed.".format(**result.summary["n_loci"]))
    for reason, count in loci["reason"].drop_nulls().value_counts().sort("reason").rows():
        print(f"{count} were not fitted: {reason}.")
    print("\n| Permutation p | Genes fitted | Lead among the variants | With a set | Lead in a set |")
    print("|---|---|---|---|---|")
    for label, which in ((f"below {STRONG_P}", strong), (f"{STRONG_P} or more", ~strong)):
        part = genes.filter(which, status="ok")
        with_set, in_set = (part["n_credible_sets"] > 0).sum(), part["in_set"]
        print(f"| {label} | {len(part)} | {in_set.count()} | {with_set} | {in_set.sum()} |")
    print(f"\nThe genes with a permutation p below {STRONG_P}:\n")
    print("| Gene | Permutation p | Strongest z here | Sets | PIP of the lead | Lead in a set |")
    print("|---|---|---|---|---|---|")
    for gene in genes.filter(strong, status="ok").iter_rows(named=True):
        lead = "– | absent" if gene["pip"] is None else f"{gene['pip']:.3f} | {'yes' if gene['in_set'] else 'no'}"
        print("| {locus} | {p_beta:.1e} | {lead_z:.1f} | {n_credible_sets} |".format(**gene), lead, "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
