import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed

from finelocus.model.background import SHARE
from finelocus.pipeline import plan_scan
from finelocus.pipeline.results import Fits
from finelocus.pipeline.task import Fitter

LOCI, VARIANTS, PEOPLE, VARIANCE = 4, 800, 1000, 0.2


def test_all_loci_get_the_background_that_they_show_together(tmp_path):
    """With unlinked variants, a background of variance v makes the variance of z 1 + v."""
    rng, row = np.random.default_rng(0), np.arange(LOCI * VARIANTS)
    genotypes = rng.binomial(2, 0.4, (PEOPLE, len(row))).astype(np.int8)
    scaled = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0) / np.sqrt(PEOPLE)
    z = np.concatenate([x.T @ rng.normal(0, np.sqrt(1 + VARIANCE), PEOPLE) for x in np.split(scaled, LOCI, axis=1)])
    table = pl.DataFrame({"chromosome": (row // VARIANTS + 1).astype(str), "position": row * 100 + 1, "z": z})
    table = table.with_columns(
        variant_id=pl.format("rs{}", "position"), effect_allele=pl.lit("A"), other_allele=pl.lit("G")
    )
    table.write_csv(tmp_path / "gwas.tsv", separator="\t")
    names = {"chromosome": "chromosome", "sid": "variant_id", "bp_position": "position"}
    names |= {"allele_1": "effect_allele", "allele_2": "other_allele"}
    to_bed(tmp_path / "ld.bed", genotypes, {key: table[name].to_list() for key, name in names.items()})
    (tmp_path / "loci.bed").write_text("".join(f"{number + 1}\t0\t1000000\n" for number in range(LOCI)))

    def planned(name, **options):
        files = tmp_path / "gwas.tsv", tmp_path / "ld.bed", tmp_path / name
        return plan_scan(*files, regions=tmp_path / "loci.bed", n=PEOPLE, in_sample=True, sensitivity=False, **options)

    plan = planned("shared")
    shared, ld_score = plan.record["background"], 1 + VARIANTS / PEOPLE
    assert shared["n_loci"] == LOCI
    # Three standard errors of the mean χ².
    error = 3 * (1 + VARIANCE) * np.sqrt(2 * ld_score / len(row))
    assert shared["variance"] * ld_score / SHARE == pytest.approx(VARIANCE, abs=error)
    assert planned("given", background=0.01).record["background"] is None
    Fitter(plan).run(1)
    assert Fits(plan)(plan.loci["locus"][1]).background == shared["variance"]
