"""From real files to results. The data sets are public, and lie beside the repository."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from base_fixture import SHARED, needs_shared

from finelocus import InputError, finemap, read_locus
from finelocus.prepare.individuals import read_individuals

pytestmark = needs_shared
LOCI = SHARED / "loci"
APOE = SHARED / "genotypes/1kg_eur_APOE_formats"
GLM = SHARED / "sumstats/plink2/made_a6.9.QT.glm.linear"


def ids(locus, rows):
    return set(locus.variants["variant_id"].gather(np.atleast_1d(rows)))


def test_every_ld_file_is_right_or_refused_for_a_true_reason():
    validation = runpy.run_path(str(Path(__file__).parents[2] / "validation/ld_formats.py"))
    results = validation["results"](SHARED)
    assert len(results) >= 22
    for name, _, size, outcome in results:
        unusable = "_r2_" in name or name.endswith(("long.ld.gz", "long.vcor"))
        assert (size is None) == unusable, outcome
        assert unusable or outcome < 1e-6, name  # PLINK writes six digits


def test_six_formats_give_one_answer():
    sources = [APOE / f"apoe_eur.{ending}" for ending in ("bed", "pgen", "bgen", "vcf.gz", "bcf")]
    sources.append(SHARED / "ld/polyfun_layout_made_here/chr19_45380000_45450000.npz")
    pips = np.array([finemap(read_locus(GLM, source, in_sample=True)).pip for source in sources])
    assert pips.max() > 0.3
    assert np.ptp(pips, axis=0).max() < 0.03


@pytest.mark.parametrize("name", ["sumstats_with_susie_pip.txt", "finemap.z"])
def test_apoe_puts_rs429358_first(name):
    locus = read_locus(LOCI / "APOE_dementia_panukb" / name, LOCI / "APOE_dementia_panukb/1kg_eur.vcf.gz", n=420_473)
    assert ids(locus, finemap(locus).pip.argmax()) == {"rs429358"}


def test_smim1():
    locus = read_locus(LOCI / "SMIM1_rbc_interval/ML12.tsv", LOCI / "SMIM1_rbc_interval/ld.txt.gz", n=18_310)
    fit = finemap(locus)
    assert len(fit.credible_sets) == 1
    assert locus.label(fit.pip.argmax()).endswith("rs1175550")
    assert fit.pip.max() > 0.85


def ukb(trait, **options):
    folder = LOCI / "ukb_1p36_seven_traits"
    return finemap(read_locus(folder / f"ukb-{trait}.tsv.gz", folder / "1kg_eur_hg37.bed", **options))


def test_ukb_one_signal():
    assert len(ukb("d-30270_irnt").credible_sets) == 1


def test_ukb_no_signal():
    fit = ukb("b-6358", n=460_000)
    assert len(fit.credible_sets) == 0
    assert fit.count_posterior[0] > 0.5


def test_bst1_is_refused():
    with pytest.raises(InputError, match=r"signs in .*ld95\.txt disagree with the z-scores"):
        read_locus(LOCI / "BST1_parkinson/sumstats_with_pips.tsv.gz", LOCI / "BST1_parkinson/ld95.txt")


def test_the_position_column_that_fits():
    prefix = LOCI / "LDL_1p36_glgc/EUR_1_25268937_26268937"
    locus = read_locus(f"{prefix}.txt", prefix)
    assert locus.used.sum() >= 1_592
    assert locus.variants["position"][0] == 25_269_355


def test_individuals_reproduce_plink():
    table = APOE / "apoe_eur.sim_pheno.tsv"
    own = read_individuals(APOE / "apoe_eur.pgen", table, trait="QT", covariate_names=["C1"])
    plink = read_locus(GLM, APOE / "apoe_eur.pgen")
    sign = np.where(own.variants["effect_allele"] == plink.variants["effect_allele"], 1, -1)
    assert np.array_equal(own.used, plink.used)
    np.testing.assert_allclose((own.beta * sign)[own.used], plink.beta[own.used], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(own.se[own.used], plink.se[own.used], rtol=1e-4)


def test_individuals_of_sushie():
    prefix = LOCI / "sushie_3anc/EUR"
    locus, same = (read_individuals(f"{prefix}.{e}", f"{prefix}.pheno", f"{prefix}.covar") for e in ("bed", "bgen"))
    np.testing.assert_allclose(locus.z, -same.z, atol=1e-4)  # the two files count opposite alleles
    assert {"rs1886340", "rs10914958"} & ids(locus, np.argsort(-finemap(locus).pip)[:5])


def test_individuals_of_geuvadis():
    folder = LOCI / "geuvadis_eqtl_individual"
    locus = read_individuals(
        folder / "LCL.dose.tsv.gz",
        folder / "GEUVADIS_cqn.tsv",
        folder / "GEUVADIS_test_ge.covariates.txt",
        sample_map=folder / "GEUVADIS_sample_metadata.tsv",
        trait="ENSG00000142615",
        region="1:15300000-15600000",
    )
    assert (len(locus), locus.panel_size) == (542, 89)
    assert locus.n[0] == 89 - 12
    assert locus.z[locus.variants["variant_id"].index_of("1:15450791:C:CA")] > 2  # the lead recorded with the data
