from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed

from finelocus.locus import regress
from finelocus.pipeline import scan
from finelocus.simulate import simulate_study

PEOPLE = [f"p{number}" for number in range(600)]


def write_bed(path, genotypes, variants):
    names = {"chromosome": "chromosome", "sid": "variant_id", "bp_position": "position"}
    names |= {"allele_1": "effect_allele", "allele_2": "other_allele"}
    to_bed(path, genotypes, {key: variants[name].to_list() for key, name in names.items()} | {"iid": PEOPLE})


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """One causal variant on each of three chromosomes, and none on a fourth."""
    folder, tables, genotypes, causal, traits = tmp_path_factory.mktemp("study"), [], [], [], {}
    for chromosome in "1234":
        part = simulate_study(600, 40, int(chromosome != "4"), heritability=0.15, seed=int(chromosome))
        beta, se = regress(part.genotypes, part.phenotype, np.empty((600, 0)))
        table = part.variants.with_columns(
            chromosome=pl.lit(chromosome), variant_id=f"c{chromosome}" + pl.col("variant_id"), beta=beta, se=se, n=600
        )
        write_bed(folder / f"chr{chromosome}.bed", part.genotypes, table)
        tables.append(table)
        genotypes.append(part.genotypes)
        causal += table["variant_id"][part.causal].to_list()
        traits[f"gene{chromosome}"] = part.phenotype
    table = pl.concat(tables)
    table.write_csv(folder / "gwas.tsv", separator="\t")
    write_bed(folder / "all.bed", np.hstack(genotypes), table)
    files = {"sumstats": folder / "gwas.tsv", "ld": folder / "all.bed", "folder": folder}
    return SimpleNamespace(**files, table=table, causal=causal, traits=traits, people=PEOPLE, genotypes=genotypes)


@pytest.fixture(scope="session")
def finished(study, tmp_path_factory):
    return scan(study.sumstats, study.ld, tmp_path_factory.mktemp("scan"), in_sample=True, report=False)
