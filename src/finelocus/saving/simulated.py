"""Write a simulated study as the files that a real one would come in."""

import os
from typing import Any

import numpy as np
import polars as pl
from bed_reader import to_bed

from finelocus.io.output import staged
from finelocus.io.text import check_utf8_name
from finelocus.locus import regress
from finelocus.simulate import Study

SUMSTATS, GENOTYPES = "sumstats.tsv", "genotypes.bed"


def save_study(study: Study, folder: str | os.PathLike[str], **settings: Any) -> None:
    """Write summary statistics, PLINK genotypes, the phenotype and the truth. ``settings`` go in simulation.json."""
    check_utf8_name(os.fspath(folder))
    variants, n = study.variants, len(study.phenotype)
    beta, se = regress(study.genotypes, study.phenotype, np.empty((n, 0)))
    people = [f"person{number}" for number in range(1, n + 1)]
    properties = {
        "fid": people,
        "iid": people,
        "chromosome": variants["chromosome"].to_list(),
        "sid": variants["variant_id"].to_list(),
        "bp_position": variants["position"].to_list(),
        "allele_1": variants["effect_allele"].to_list(),
        "allele_2": variants["other_allele"].to_list(),
    }
    with staged(folder, "simulation", record="simulation.json") as stage:
        stage.write(SUMSTATS, variants.with_columns(beta=beta, se=se, n=n))
        stage.write("phenotype.tsv", pl.DataFrame({"IID": people, "trait": study.phenotype}))
        stage.write("truth.tsv", variants[study.causal].with_columns(effect=study.effects))
        companions = {"fam_filepath": stage.path("genotypes.fam"), "bim_filepath": stage.path("genotypes.bim")}
        to_bed(stage.path(GENOTYPES), study.genotypes, properties, **companions)  # type: ignore[arg-type]
        stage.summary = {"settings": settings}
