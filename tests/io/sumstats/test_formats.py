"""One variant, 1:100 with effect allele G against A, z = 2 and frequency 0.3, as each tool would write it."""

# ruff: noqa: E501

import runpy
from pathlib import Path

import pytest

from finelocus import InputError

ROOT = Path(__file__).parents[3]
LAYOUTS = [
    ("GWAS-SSF", "chromosome base_pair_location effect_allele other_allele hazard_ratio standard_error effect_allele_frequency ref_allele", "1 100 G A 1.221403 0.1 0.3 OA"),
    ("GWAS Catalog", "hm_chrom hm_pos hm_other_allele hm_effect_allele hm_beta hm_effect_allele_frequency effect_allele other_allele beta standard_error", "1 100 A G 0.2 0.3 A G -0.2 0.1"),
    ("REGENIE", "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ TEST BETA SE LOG10P", "1 100 rs1 A G 0.3 ADD 0.2 0.1 1.34199"),
    ("SAIGE", "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE Tstat", "1 100 rs1 A G 0.3 0.2 0.1 20"),
    ("BOLT-LMM", "SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ BETA SE P_BOLT_LMM_INF", "rs1 1 100 0.5 G A 0.3 0.2 0.1 4.6E-02"),
    ("PLINK 2", "#CHROM POS ID REF ALT A1 ALT_FREQS TEST BETA SE", "1 100 rs1 G A G 0.7 ADD 0.2 0.1"),
    ("METAL", "MarkerName Allele1 Allele2 Freq1 Weight Zscore Direction", "1:100 g a 0.3 900 2.000 ++"),
    ("fastGWA", "CHR SNP POS A1 A2 AF1 T SE_T BETA SE", "1 rs1 100 G A 0.3 20 10 0.2 0.1"),
    ("FinnGen", "#chrom pos ref alt rsids beta sebeta af_alt", "1 100 A G rs1,rs2 0.2 0.1 0.3"),
    ("Neale", "variant minor_allele n_complete_samples AC ytx beta se", "1:100:A:G A 1000 600 5 0.2 0.1"),
    ("Pan-UKB", "chr pos ref alt af_EUR beta_EUR se_EUR low_confidence_EUR", "1 100 A G 0.3 0.2 0.1 false"),
    ("tensorQTL", "phenotype_id variant_id af slope slope_se", "gene chr1_100_A_G_b38 0.3 0.2 0.1"),
    ("GWAMA", "rs_number reference_allele other_allele eaf beta se", "1:100 G A 0.3 0.2 0.1"),
    ("GEMMA", "chr rs ps n_miss allele1 allele0 af beta se", "1 rs1 100 3 G A 0.3 0.2 0.1"),
    ("GWAMA", "rs_number reference_allele other_allele eaf OR OR_se z effects", "1:100 G A 0.3 1.221403 0.1109 2 ++"),
    ("MTAG", "SNP CHR BP A1 A2 Z N FRQ mtag_beta mtag_se mtag_z mtag_pval", "rs1 1 100 G A 1.1 900 0.3 0.2 0.1 2 0.0455"),
    ("MVP", "SNP_ID chrom pos ref alt ea af num_samples beta sebeta", "rs1 1 100 G A G 0.3 900 0.2 0.1"),
    ("Hail", "locus alleles AF beta standard_error", 'chr1:100 [A,G] 0.3 0.2 0.1'),
    ("Open Targets", "variantId beta pValueMantissa effectAlleleFrequencyFromSource standardError", "1_100_A_G 0.2 4.55 0.3 0.1"),
    ("MetaBrain", "Gene SNPChr SNPPos SNPAlleles SNPEffectAllele SNPEffectAlleleFreq MetaBeta MetaSE", "gene 1 100 G/A G 0.3 0.2 0.1"),
    ("GMMAT", "CHR SNP cM POS A1 A2 N AF SCORE VAR PVAL", "1 rs1 0 100 A G 900 0.3 40 400 0.0455"),
    ("GMMAT", "SNP CHR POS REF ALT N MISSRATE AF SCORE VAR PVAL", "rs1 1 100 A G 900 0 0.3 40 400 0.0455"),
    ("GMMAT", "CHR SNP cM POS A1 A2 N AF BETA SE PVAL converged", "1 rs1 0 100 A G 900 0.3 0.2 0.1 0.0455 TRUE"),
    ("MungeSumstats", "SNP CHR BP A1 A2 FRQ BETA SE LP", "rs1 1 100 A G 0.3 0.2 0.1 1.342"),
    ("EPACTS", "#CHROM BEG END MARKER_ID NS AC MAF PVALUE BETA SEBETA", "1 100 100 1:100_A/G_rs1 1000 600 0.3 0.0455 0.2 0.1"),
    ("EPACTS", "#CHROM BEGIN END MARKER_ID NS AC MAF PVALUE SCORE", "1 100 100 1:100_A/G 1000 600 0.3 0.0455 2"),
    ("column names", "CHROM POS REF ALT AF U_STAT SQRT_V_STAT", "1 100 A G 0.3 20 10"),
    ("column names", "chr pos EA OA EAF beta varbeta", "1 100 G A 0.3 0.2 0.01"),
    ("column names", "chr pos EA OA EAF OR 95%CI", "1 100 G A 0.3 1.221403 (1.004012-1.485864)"),
    ("column names", "chr pos EA OA EAF beta L95 U95", "1 100 G A 0.3 0.2 1.004012 1.485864"),
    ("column names", "CHROM POS REF ALT N_INFORMATIVE AF U_STAT ALT_EFFSIZE PVALUE", "1 100 A G 900 0.3 20 0.2 0.0455003"),
    ("column names", "chr bp_hg19 effect_allele noneffect_allele effect_allele_freq beta se_dgc p_dgc", "1 100 G A 0.3 0.2 0.1 0.0455"),
    ("column names", "Chromsome Position EffectAllele NonEffectAllele Beta SE EAF", "1 100 G A 0.2 0.1 0.3"),
    ("column names", "Chr Pos(hg19) Tested_Allele Other_Allele Freq_Tested_Allele Effect StdErr", "chr1 100 G A 0.3 0.2 0.1"),
    ("column names", "CHR BP REF ALT EA AF Z", "01 1e2 G A G 0.7 2"),
    ("column names", "CHR BP Allele1 Allele2 Freq2 Z", "1 100 A G 0.3 2"),
    ("column names", "MarkerName Allele1 Allele2 Freq.Allele1.HapMapCEU b SE", "chr1:100 g a 0.3 0.2 0.1"),
    ("column names", "SNP EA EAF LDL.beta LDL.se", "1:100:G:A G 0.3 0.2 0.1"),
    ("column names", "chr pos a1 a2 freq OR L95 U95", "1 100 G A 0.3 1.221403 1.004012 1.485864"),
]  # fmt: skip


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize(("name", "header", "row"), LAYOUTS)
def test_layout(load, name, header, row, case):
    sumstats = load(case(header), row)
    assert name in sumstats.format
    assert sumstats.effect_allele_known
    assert any("effect allele is" in note for note in sumstats.notes)
    table = sumstats.table
    assert table.select("chromosome", "position", "effect_allele", "other_allele", "status").row(0) == (
        "1",
        100,
        "G",
        "A",
        "ok",
    )
    assert table.select("z", "frequency").row(0) == pytest.approx((2, 0.3), abs=1e-4)


def test_allele1_of_an_unknown_tool_is_not_trusted_until_named(load):
    lines = "SNP Allele1 Allele2 freq Z", "rs1 A G 0.7 2"
    unsure = load(*lines)
    assert not unsure.effect_allele_known
    assert "--column effect_allele=NAME" in unsure.warnings[0]
    assert unsure.table.select("frequency", "maf").row(0) == (None, pytest.approx(0.3))
    named = load(*lines, columns={"effect_allele": "allele1"})
    assert named.effect_allele_known
    assert named.table.select("effect_allele", "other_allele").row(0) == ("A", "G")


def test_alleles_in_an_id_of_unknown_order_are_not_used(load):
    lines = "SNP Z", "1:100:A:G 2"
    assert load(*lines).table.select("position", "effect_allele").row(0) == (100, None)
    assert load(*lines, columns={"variant": "SNP"}).table["effect_allele"][0] == "G"


def test_hail_writes_alleles_as_json(load):
    table = load("locus\talleles\tbeta\tstandard_error", 'chr1:100\t["A","GT"]\t0.2\t0.1').table
    assert table.select("variant_id", "effect_allele", "other_allele", "z").row(0) == ("1:100:A:GT", "GT", "A", 2)


def test_ldak_gives_chi_square_and_a_direction(load):
    table = load("Predictor A1 A2 Direction Stat n", "rs1 G A -1 4 900", "rs2 G A 0.03 9 900").table
    assert table["z"].to_list() == [-2, 3]


def test_finemaps_flip_column_reverses_the_effect(load):
    lines = "rsid chromosome position allele1 allele2 maf beta se flip", "a 1 1 A G 0.3 0.2 0.1 0", "b 1 2 A G 0.3 0.4 0.1 1"  # fmt: skip
    sumstats = load(*lines)
    assert sumstats.table.select("z", "beta").rows() == [(2, 0.2), (-4, -0.4)]
    assert sumstats.table.select("effect_allele", "other_allele").rows() == [("G", "A"), ("A", "G")]
    assert load(*lines, columns={"flip": "none"}).table["z"].to_list() == [2, 4]


def test_population_is_chosen_by_trait(load):
    lines = "chr pos ref alt beta_AFR beta_EUR se_AFR se_EUR", "1 100 A G 0.1 0.2 0.1 0.1"
    assert load(*lines, trait="eur").table["z"][0] == 2
    with pytest.raises(InputError, match=r"AFR, EUR.*--trait"):
        load(*lines)


def test_gwas_vcf(load):
    lines = (
        "##contig=<ID=1,assembly=HG19/GRCh37>",
        "##SAMPLE=<ID=b,TotalControls=300,TotalCases=100>",
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb",
        "1\t100\t.\tA\tG\t.\tPASS\t.\tES:SE\t1:1\t0.2:0.1",
        "1\t200\t.\tA\tG\t.\tPASS\t.\tSE:ID:ES\t1:x:1\t0.1:rs2:-0.3",
        "1\t300\trs3\tA\tG\t.\tPASS\t.\tES:SE\t1:1\t.",
    )
    sumstats = load(*lines, trait="b")
    assert sumstats.build == "GRCh37"
    assert sumstats.table["variant_id"].to_list() == ["1:100:A:G", "rs2", "rs3"]
    assert sumstats.table["z"].to_list() == pytest.approx([2, -3, None])
    assert sumstats.table["n"].to_list() == pytest.approx([300] * 3)
    with pytest.raises(InputError, match="a, b"):
        load(*lines)


def test_later_gwas_vcf(load):
    sumstats = load(
        '##trait=<ID=t,Description="d",Type="binary",TotalSamples=400,TotalCases=100>',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tt",
        "1\t100\t.\tA\tG\t.\tPASS\tRSID=rs1\tNS:NC:ES:SE\t200:100:0.2:0.1",
        "1\t200\t.\tA\tG\t.\tPASS\tX=1;RSID=rs2\tES:SE\t0.3:0.1",
        keep_ids=["rs1", "rs2"],
    )
    assert sumstats.binary
    assert sumstats.table.select("variant_id", "n").rows() == [("rs1", 200), ("rs2", pytest.approx(300))]


@pytest.mark.parametrize("info", ["MAC=9", "REGENIE_SE=0.010000;INFO=0.9;LOG10P=783.61"])
@pytest.mark.parametrize(
    ("model", "effects", "controls", "n"),
    [("ADD-WGR-LR", "0.6 0.5804 0.6196", "NA", 1000), ("ADD-WGR-FIRTH", "1.822119 1.786753 1.858184", "3000", 3000)],
)
def test_regenie_htp(load, model, effects, controls, n, info):
    sumstats = load(
        "Name Chr Pos Ref Alt Trait Cohort Model Effect LCI_Effect UCI_Effect Pval AAF Num_Cases Num_Controls Info",
        f"rs1 1 100 A G y c {model} {effects} 2.22507e-307 0.3 1000 {controls} {info}",
    )
    row = sumstats.table.row(0, named=True)
    assert (row["effect_allele"], sumstats.binary, sumstats.warnings) == ("G", controls != "NA", ())
    assert (row["z"], row["beta"], row["n"], row["frequency"]) == pytest.approx((60, 0.6, n, 0.3), rel=1e-4)


@pytest.mark.parametrize(
    ("header", "stated"),
    [("EA OA Z", True), ("A1 A2 Z", False), ("ALT REF Z", False), ("Allele1 Allele2 Z", False)],
)
def test_a_convention_is_told_from_a_statement(load, header, stated):
    sumstats = load(header, "A G 2")
    assert (sumstats.effect_allele_stated, sumstats.allele_columns) == (stated, tuple(header.split()[:2]))
    assert load(header, "A G 2", columns={"effect_allele": header.split()[0]}).effect_allele_stated


def test_a_provisional_ref_is_not_taken_for_the_genomes(load):
    lines = "REF ALT PROVISIONAL_REF? A1 TEST BETA SE", "A G N G ADD 0.2 0.1", "A G Y G ADD 0.2 0.1"
    assert load(*lines).table.select("effect_is_alt", "effect_is_listed_alt").rows() == [(True, True), (None, True)]


def test_real_files_agree_with_an_independent_reading():
    folder = ROOT.parent / "shared/data/sumstats"
    if not folder.exists():
        pytest.skip("needs the sample data in ../shared")
    rows = runpy.run_path(str(ROOT / "validation/sumstats_formats.py"))["check_all"](folder)
    assert len(rows) > 40
    assert [row for row in rows if "WRONG" in row[-1]] == []
