"""Split GEUVADIS's people in two. Are the leads of one half confirmed in the other, and confident PIPs in the whole?

Usage: python validation/replication.py DATA [RSCRIPT [WINDOW_BP [GENES]]], with DATA as for
annotation_geuvadis.py. Without RSCRIPT, or with "", susieR is left out.
"""

import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from annotation_geuvadis import inputs, tracks
from annotation_passes import KEY, both_passes

import finelocus as fl
from finelocus.io.phenotypes import read_people_table
from finelocus.ld import covariate_basis
from finelocus.locus import regress

MIN_Z = 4.5  # in a half, for its lead to be tested
ODDS = 20  # against a lead in the other half, beyond which it is not confirmed
CONFIDENT, REJECTED = 0.9, 0.1
METHODS = {"pip": "finelocus, with annotations", "pip_even": "finelocus, without", "susie": "susieR"}


class Study:
    """The expression of each gene less its covariates, which every method and sample then shares."""

    def __init__(self, data: Path, window_bp: int) -> None:
        files = inputs(data)
        source = fl.open_ld(files["ld"])
        self.files, self.people, self.window_bp, self.variants = files, source.people, window_bp, source.variants(None)
        self.genotypes = np.hstack(list(source.blocks(self.variants)))
        self.genes = pl.read_csv(files["phenotypes"], separator="\t")
        covariates = read_people_table(files["covariates"], source.people, source.name, None)
        basis = covariate_basis(covariates.design(covariates.values.columns), len(self.people))
        expression = self.genes.select(self.people.to_list()).to_numpy()
        self.traits = dict(zip(self.genes["gene"], expression - expression @ basis @ basis.T, strict=True))
        self.starts = dict(self.genes.select("gene", "start").iter_rows())

    def locus(self, gene: str, people: np.ndarray) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """The variants with their z, their genotypes, and the trait."""
        start = self.starts[gene]
        near = self.variants["position"].is_between(start - self.window_bp, start + 1 + self.window_bp).to_numpy()
        genotypes, trait = self.genotypes[:, near][people], self.traits[gene][people]
        beta, se = regress(genotypes, trait, covariate_basis(None, len(people)))
        table = self.variants.filter(near).rename({"counted_allele": "effect_allele"})
        return table.with_columns(locus=pl.lit(gene), z=np.nan_to_num(beta / se)).select(*KEY, "z"), genotypes, trait

    def scan(self, genes: list[str], people: np.ndarray, folder: Path, annotations: list) -> pl.DataFrame:
        places = self.genes.filter(pl.col("gene").is_in(genes)).select("#chr", "start", "end", "gene")
        values = np.array([self.traits[gene][people] for gene in places["gene"]])
        table = places.hstack(pl.DataFrame(values, self.people[people].to_list(), orient="row"))
        table.write_csv(folder / "traits.bed", separator="\t")
        options = {"sumstats": None, "ld": self.files["ld"], "phenotypes": folder / "traits.bed"}
        [result] = both_passes(folder, [annotations], cis_window_bp=self.window_bp, **options)
        return result.variants.select(*KEY, "pip", "pip_even")

    def susie(self, genes: list[str], people: np.ndarray, folder: Path, rscript: str) -> pl.DataFrame:
        tables = {}
        for gene in genes:
            tables[folder / gene], genotypes, trait = self.locus(gene, people)
            np.vstack([trait, genotypes.T]).astype(np.float32).tofile(folder / gene)
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), str(len(people)), *tables], check=True)
        return pl.concat(own.select(*KEY, susie=np.fromfile(f"{file}.pip")) for file, own in tables.items())


def confirmations(half: pl.DataFrame, method: str) -> pl.DataFrame:
    """By gene and half, the share of its most probable variants that the other half confirms. Ties count equally."""
    log_likelihood = pl.col("freedom") / 2 * (1 + pl.col("other_z") ** 2 / pl.col("freedom")).log()
    close = log_likelihood.max().over("half", "locus") - log_likelihood < np.log(ODDS)
    holds = pl.col("other_z") * pl.col("z").sign() > 1.96
    leads = half.with_columns(confirmed=close & holds).filter(
        pl.col(method) >= pl.col(method).max().over("half", "locus") * (1 - 1e-4)
    )
    return leads.group_by("half", "locus").agg(pl.mean("confirmed")).sort("half", "locus")


def main(data: Path, rscript: str = "", window_bp: int = 250_000, most: int | None = None) -> None:
    study = Study(data, window_bp)
    everyone = np.arange(len(study.people))
    halves = [np.sort(own) for own in np.array_split(np.random.default_rng(0).permutation(everyone), 2)]
    annotations, parts = ["distance"] if most else [*tracks(data), "distance"], []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number, (own, other) in enumerate([halves, halves[::-1]]):
            tables = (study.locus(gene, own)[0] for gene in study.traits)
            tables = list(islice((table for table in tables if table["z"].abs().gt(MIN_Z).any()), most))
            genes = [table["locus"][0] for table in tables]
            other_z = pl.concat(study.locus(gene, other)[0] for gene in genes)["z"]
            part = pl.concat(tables).with_columns(half=number, other_z=other_z, freedom=len(other) - 2)
            part = part.join(study.scan(genes, own, folder, annotations), on=KEY)
            parts.append(part.join(study.susie(genes, own, folder, rscript), on=KEY) if rscript else part)
        found = pl.concat(parts)
        whole = study.scan(found["locus"].unique().to_list(), everyone, folder, annotations)
        if rscript and (sure := found.filter(pl.col("susie") > 0.5)["locus"].unique().to_list()):
            whole = whole.join(study.susie(sure, everyone, folder, rscript), on=KEY, how="left")
        found = found.join(whole, on=KEY, how="left", suffix="_whole")

    even = confirmations(found, "pip_even")["confirmed"]
    print("# Replication between halves of GEUVADIS\n\nWritten by `validation/replication.py`.")
    print(f"Chromosome 22, with windows of {window_bp:,} bp on each side, and covariates removed before the split.")
    print(
        f"Each half of {len(halves[0])} people has a lead at each gene with |z| over {MIN_Z} there: {len(even)} in all."
    )
    print("Each half learns its own enrichments. A lead is confirmed if, in the other half, it has the same sign at")
    print(f"p < 0.05 and a likelihood within a factor of {ODDS} of the best variant's. A confident variant fails to")
    print(f"replicate if the same method gives it a PIP below {REJECTED} in all {len(everyone)} people.\n")
    print(
        f"| Method | Leads confirmed | Against no annotations | Failures at PIP > {CONFIDENT} | Failures at PIP > 0.5 |"
    )
    print("|---" * 5 + "|")
    for method, name in METHODS.items():
        if method in found.columns:
            confirmed = confirmations(found, method)["confirmed"]
            gain = f"{(confirmed - even).mean():+.3f} ± {(confirmed - even).std() / np.sqrt(len(even)):.3f}"
            later = found.get_column(f"{method}_whole", default=found[method])
            failed = [later.filter(found[method] > level) < REJECTED for level in (CONFIDENT, 0.5)]
            rates = " | ".join(f"{own.sum()} of {len(own)} ({own.mean() or 0:.3f})" for own in failed)
            print(f"| {name} | {confirmed.mean():.3f} | {'–' if method == 'pip_even' else gain} | {rates} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:3], *map(int, sys.argv[3:]))
