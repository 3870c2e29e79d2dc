import numpy as np
import polars as pl
import pytest
from cli_runs import table
from coloc_cases import LD, VARIANTS, fitted
from scipy.stats import norm
from small_loci import ar1

import finelocus as fl
from finelocus.export import export_results
from finelocus.export.supplement import nearest_genes
from finelocus.io.vep import consequences_of

VEP = """\
## ENSEMBL VARIANT EFFECT PREDICTOR
#Uploaded_variation\tLocation\tAllele\tGene\tFeature\tConsequence\tExtra
a\tchr1:100\tG\tENSG1\tT1\tintron_variant\tIMPACT=MODIFIER;SYMBOL=ONE
a\tchr1:100\tG\tENSG2\tT2\tsplice_region_variant,missense_variant\tIMPACT=MODERATE;SYMBOL=TWO
a\tchr1:100\tT\tENSG2\tT2\tstop_gained\tIMPACT=HIGH;SYMBOL=TWO
b\t1:201-202\t-\tENSG3\tT3\tframeshift_variant\tIMPACT=HIGH
c\t1:300-301\tGG\t-\t-\tintergenic_variant\t-
rs4\t1:9999\tC\tENSG4\tT4\tsynonymous_variant\t-
"""


def test_the_share_of_untested_variants_is_not_hidden(tmp_path):
    ld = ar1(12, 0.97)
    z = np.where(np.arange(12) == 5, np.nan, 10 * ld[5])
    fit = fl.finemap(fl.Locus(z=z, ld=ld, n=50_000, in_sample=True, variants=VARIANTS.head(12)), count_prior="fixed:1")
    exported = export_results(fit, "supplement", tmp_path / "out")
    members = table(tmp_path / "out/credible_set_members.tsv")
    coverage, untested = members["set_coverage", "set_untested_probability"].row(0)
    assert untested == pytest.approx(fit.untested["pip"].sum(), abs=1e-6)
    assert members["pip"].sum() + untested == pytest.approx(coverage, abs=1e-6)
    assert "untested" in exported.warnings[0]
    assert "untested" in export_results(fit, "finemap", tmp_path / "other").warnings[0]
    assert all(c.posterior <= fit.pip[list(c.members)].min(initial=1) + 1e-3 for c in fit.configurations)


def test_members_and_methods(tmp_path):
    fit = fitted({13: 7, 45: 7})
    (tmp_path / "genes.bed").write_text("1\t11000\t12000\tLEFT\n1\t15000\t16000\tRIGHT\n2\t1\t99999\tOTHER\n")
    exported = export_results(fit, "supplement", tmp_path / "out", name="ldl", genes=tmp_path / "genes.bed")
    members = table(tmp_path / "out/credible_set_members.tsv")
    rows = [int(row) for found in fit.credible_sets for row in found.members]
    assert members["variant_id"].to_list() == VARIANTS["variant_id"][rows].to_list()
    assert members["pip"].to_list() == pytest.approx(fit.pip[rows])
    assert (10 ** -members["neg_log10_p"] / (2 * norm.sf(members["z"].abs()))).to_list() == pytest.approx(
        [1] * len(rows)
    )
    assert members["nearest_gene"].to_list() == ["LEFT" if row < 30 else "RIGHT" for row in rows]
    assert (set(members["locus"]), exported.warnings) == ({"ldl"}, [])
    text = (tmp_path / "out/methods.md").read_text(encoding="utf-8")
    assert "sample size of 50,000" in text
    assert "- Karhunen" in text
    assert "McLaren" not in text


def test_a_joint_fit_has_each_studys_members_and_plain_names(tmp_path):
    loci = [fl.Locus(z=9 * LD[j], ld=LD, n=50_000, in_sample=True, variants=VARIANTS) for j in (13, 45)]
    export_results(fl.finemap_traits(loci, names=["<b>x", "*y*"], trait_correlation=0), "supplement", tmp_path)
    leads = table(tmp_path / "study_credible_set_members.tsv").filter("is_lead")
    assert leads.select("trait", "variant_id").rows() == [("<b>x", "rs13"), ("*y*", "rs45")]
    assert table(tmp_path / "credible_set_members.tsv")["credible_set"].n_unique() == 2
    assert r"\<b>x, \*y\*" in (tmp_path / "methods.md").read_text(encoding="utf-8")


def test_the_nearest_gene_is_coding_and_a_tie_goes_to_the_nearest_start():
    rows = [("LONG", "1", 100, 900, "+", True), ("BACK", "1", 200, 600, "-", True), ("RNA", "1", 940, 990, "+", False)]
    genes = pl.DataFrame(rows, ["name", "chromosome", "start", "end", "strand", "coding"], orient="row")
    variants = pl.DataFrame({"chromosome": ["1", "1", "1", "2"], "position": [210, 550, 950, 5]})
    assert nearest_genes(variants, genes).rows() == [("LONG", 0), ("BACK", 0), ("LONG", 50), (None, None)]


def test_consequences_are_those_of_the_members_own_alleles(tmp_path):
    (path := tmp_path / "vep.txt").write_text(VEP)
    rows = [("rs1", 100, "A", "G"), ("rs2", 200, "C", "CTT"), ("rs3", 300, "AGG", "A"), ("rs4", 400, "C", "T")]
    names = ["variant_id", "position", "effect_allele", "other_allele"]
    variants = pl.DataFrame([*rows, ("rs5", 100, "A", "C")], names, orient="row").with_columns(chromosome=pl.lit("1"))
    assert consequences_of(variants, path).rows() == [
        ("missense_variant", "TWO", "missense_variant,splice_region_variant,intron_variant"),
        ("frameshift_variant", "ENSG3", "frameshift_variant"),
        ("intergenic_variant", None, "intergenic_variant"),
        ("synonymous_variant", "ENSG4", "synonymous_variant"),
        (None, None, None),
    ]
    with pytest.raises(fl.InputError, match="none of the sets' members"):
        export_results(fitted({45: 9}), "supplement", tmp_path / "out", vep=path)
