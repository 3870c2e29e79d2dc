import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from finelocus import InputError, read_sumstats
from finelocus.io.sumstats import iter_sumstats, load_sumstats, sources
from finelocus.io.sumstats.read import SCHEMA
from finelocus.io.text import files

REGION = "chr2:1,000-1,500"


@pytest.fixture
def study():
    size = 30_000
    row = np.arange(size)
    z = np.random.default_rng(0).normal(size=size).round(4)
    return pl.DataFrame({"CHR": row // 10_000 + 1, "BP": row % 10_000 + 1, "Z": z}).with_columns(
        A1=pl.lit("a"), A2=pl.lit("g")
    )


def test_every_kind_of_source_gives_one_table(study, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 220_000)
    monkeypatch.setattr(sources, "CHUNK_ROWS", 11_000)
    study.write_csv(tmp_path / "gwas.csv")
    study.write_parquet(tmp_path / "gwas.parquet")
    whole = read_sumstats(study)
    assert whole.schema == SCHEMA
    assert whole["z"].equals(study["Z"])
    assert whole["variant_id"][-1] == "3:10000:G:A"
    assert len(list(iter_sumstats(tmp_path / "gwas.csv"))) > 1
    for source in (tmp_path / "gwas.csv", str(tmp_path / "gwas.parquet"), study.lazy(), study.to_pandas()):
        assert_frame_equal(read_sumstats(source), whole)
        assert_frame_equal(read_sumstats(source, region=REGION), whole[10_999:11_500])


@pytest.mark.parametrize("csi", [False, True])
def test_tabix_gives_the_same_rows_without_streaming(study, tmp_path, monkeypatch, csi):
    pysam = pytest.importorskip("pysam")
    study.write_csv(tmp_path / "gwas.tsv", separator="\t")
    path = pysam.tabix_index(str(tmp_path / "gwas.tsv"), seq_col=0, start_col=1, end_col=1, line_skip=1, csi=csi)
    monkeypatch.setattr(files, "BLOCK_BYTES", "streaming would fail")
    assert_frame_equal(read_sumstats(path, region=REGION), read_sumstats(study, region=REGION))


def test_empty_region_shows_what_the_file_has(study):
    with pytest.raises(InputError, match=r"no variants in 9:1-5.*chromosome 1, position 1"):
        read_sumstats(study, region="9:1-5")


def test_region_looks_at_every_position_column(load):
    sumstats = load("CHR POS19 POS38 Z", "1 10 110 1", "1 120 220 2", "1 300 400 3", region="1:100-200")
    assert (sumstats.build, sumstats.alternative_positions) == ("GRCh37", ("POS38",))
    assert sumstats.table.select("position", "POS38").rows() == [(10, 110), (120, 220)]


def test_files_without_positions_are_selected_by_id(load):
    lines = "rs1 1.5", "rs2 -2"
    assert load(*lines, region="1:1-9", keep_ids={"rs2"}).table["z"].to_list() == [-2]
    with pytest.raises(InputError, match="no position"):
        load(*lines, region="1:1-9")


def test_rows_without_ids_are_numbered_across_chunks(load, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 4)
    sumstats = load("z", "1.5", "NA", "-2.5")
    assert not sumstats.ids_given
    assert sumstats.table["variant_id"].to_list() == ["v1", "v2", "v3"]


def test_covariates_go_and_failed_tests_stay(load):
    table = load(
        "#CHROM POS REF ALT A1 TEST BETA SE ERRCODE",
        "1 1 A G A ADD 0.2 0.1 .",
        "1 1 A G A AGE 0.9 0.1 .",
        "1 2 A G G ADD NA NA CONST_OMITTED_ALLELE",
    ).table
    assert table.select("status", "effect_is_alt").rows() == [
        ("ok", False),
        ("dropped: the association test failed", True),
    ]


def test_molecular_traits(load):
    lines = "molecular_trait_id variant beta se an", "a chr1_1_A_G 0.2 0.1 500", "b chr1_1_A_G 0.4 0.1 500"
    assert load(*lines).table["trait"].to_list() == ["a", "b"]
    assert load(*lines, trait="b").table.select("z", "n").rows() == [(4, 250)]
    with pytest.raises(InputError, match="no variants of the trait c"):
        load(*lines, trait="c")


def test_named_and_extra_columns(load):
    lines = "id beta B2 se SNPVAR", "a 0.1 0.3 0.1 1e-6"
    table = load(*lines, columns={"beta": "b2"}, extra_columns=["snpvar"]).table
    assert table.select("z", "snpvar").row(0) == pytest.approx((3, 1e-6))
    with pytest.raises(InputError, match="no column 'B3'"):
        load(*lines, columns={"beta": "B3"})
    with pytest.raises(InputError, match="could be the beta"):
        load("beta se BETA", "0.1 0.1 0.3")


@pytest.mark.parametrize(
    ("header", "row", "n"),
    [
        ("N", "1e4", 10_000),
        ("N N_cases N_controls", "400000 2000 398000", 7960),
        ("N ncase", "400000 2000", 7960),
        ("N ncase", "400000 0", 400_000),
        ("FRQ_A_2000 FRQ_U_398000", "0.1 0.1", 7960),
        ("Neff_half Nca Nco", "3000 2000 398000", 6000),
        ("NCAS NCON NEFF", "53386 77258 58749", 117_498),
        ("NCAS NCON NEFF", "53386 77258 117498", 117_498),
        ("FRQ_A_53386 FRQ_U_77258 Neff", "0.1 0.1 58749", 117_498),
        ("FCAS FCON SE NEFF", "0.5 0.5 0.02 10000", 20_000),
        ("FCON SE NCAS NCON NEFF", "0.5 0.02 20000 400000 20000", 20_000),
        ("SNP N P P(R) OR OR(R)", "rs1 40 0.1336 0.2 1.1 1.1", None),
        ("N", "0", None),
        ("info", "1", None),
    ],
)
def test_sample_size(load, header, row, n):
    assert load(f"z {header}", f"1.5 {row}").table["n"][0] == pytest.approx(n)


def test_gwas_ssf_metadata(load, tmp_path):
    companion = tmp_path / "gwas.txt-meta.yaml"
    companion.write_text(
        "genome_assembly: GRCh38\nsamples:\n" + "- {sample_size: 400, case_count: 100, control_count: 300}\n" * 2
    )
    sumstats = load("id z", "a 1")
    assert (sumstats.build, sumstats.table["n"][0]) == ("GRCh38", pytest.approx(600))
    companion.write_text("samples: [")
    with pytest.raises(InputError, match=r"meta.yaml is not valid"):
        load("id z", "a 1")


@pytest.mark.parametrize(("system", "position"), [("0-based", 100), ("1-based", 99)])
def test_gwas_ssf_coordinates(load, tmp_path, system, position):
    (tmp_path / "gwas.txt-meta.yaml").write_text(f"coordinate_system: {system}\n")
    table = load("chromosome base_pair_location z", "1 99 1", "1 5 1", region=f"1:{position}-{position}").table
    assert table["position"].to_list() == [position]


@pytest.mark.parametrize(
    ("header", "row", "binary"),
    [
        ("OR", "1.1", True),
        ("N ncase", "400 100", True),
        ("af_alt_cases", "0.1", True),
        ("N ncase", "400 0", False),
        ("beta odds_ratio", "0.1 NA", False),
        ("Neff", "400", False),
    ],
)
def test_a_binary_trait_is_recognised(load, header, row, binary):
    assert load(f"z {header}", f"1.5 {row}").binary is binary


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("low_confidence_variant", "false", "true"),
        ("low_confidence", "0", "1"),
        ("Is.SPA.converge", "1", "0"),
        ("converged", "TRUE", "FALSE"),
        ("hm_code", "10", "19"),
        ("REF ALT A1 TEST", "A G G ADD", "A G,T G ADD"),
        ("AF_Allele2 N_case p.value Is.SPA", "0.3 500 1e-9 false", "0.001 500 1e-9 false"),
    ],
)
def test_rows_that_their_tool_disowns(load, header, good, bad):
    lines = f"beta se {header}", f"6.1 1.1 {good}", f"6.1 1.1 {bad}"
    table = load(*(line.replace(" ", "\t") for line in lines)).table
    assert [status.partition(":")[0] for status in table["status"]] == ["ok", "dropped"]


@pytest.mark.parametrize("options", [{"trait": "EUR"}, {"columns": {"beta": "beta_EUR", "se": "se_EUR"}}])
def test_low_confidence_is_that_of_the_population_taken(load, options):
    header = "beta_AFR se_AFR low_confidence_AFR beta_EUR se_EUR low_confidence_EUR"
    table = load(header, "1 2 true 1 2 false", "1 2 false 1 2 true", **options).table
    assert table["status"].to_list() == ["ok", "dropped: marked as low confidence"]


@pytest.mark.parametrize("names", ["bC bC_se bC_pval", "bJ bJ_se pJ", "BETA_c SE_c p.value_c"])
def test_conditional_columns_are_named_and_never_mixed_in(load, names):
    lines, effect = (f"beta se p {names}", "0.5 0.1 5.7e-7 0.4 0.2 0.0455"), names.split()[0]
    marginal, conditional = load(*lines), load(*lines, columns={"beta": effect})
    assert marginal.table["z"][0] == pytest.approx(5, abs=0.01)
    assert f"--column beta={effect}" in marginal.warnings[0]
    assert conditional.table.select("z", "neg_log10_p").row(0) == pytest.approx((2, 1.342), abs=1e-3)
    assert not conditional.warnings


@pytest.mark.parametrize("placeholder", ["novel", "rs0", "-", "rs999999999"])
def test_an_id_that_many_variants_share_is_no_id(load, placeholder):
    rows = [f"{placeholder} 1 {position} A G 1.5" for position in (1, 2, 3)]
    table = load("SNP CHR BP EA OA Z", *rows, "rs5 1 9 A G 1", "rs5 1 9 T G 1").table
    assert table["variant_id"].to_list() == ["1:1:G:A", "1:2:G:A", "1:3:G:A", "rs5", "rs5"]


def test_missing_and_headed_only_files(load, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        load_sumstats(tmp_path / "absent")
    with pytest.raises(InputError, match="no rows"):
        load("id z")


def test_reading_imports_nothing_heavy(tmp_path):
    (tmp_path / "gwas.txt").write_text("id beta p\na 1 0.1\n")
    code = "import sys, finelocus; finelocus.read_sumstats(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "gwas.txt"], text=True).split()
    assert "polars" in modules
    assert not {"scipy.stats", "numba", "pandas"} & set(modules)


@pytest.mark.parametrize(
    "row",
    ["1;45,411,941;0.5;450,331", "1;45.411.941;0,5;450.331", "1;45 411 941;0,5;450 331", "1;4.5411941e7;.5;450331"],
)
def test_numbers_as_spreadsheets_format_them(load, row):
    assert load("chr;pos;z;n", row).table.select("position", "z", "n").row(0) == (45_411_941, 0.5, 450_331)


def test_words_for_positions_are_refused(load):
    with pytest.raises(InputError, match="'intron', not positions"):
        load("chr position z", "1 intron 0.5")


def test_typeset_minus_sign(load):
    assert load("id z", "a 1.5", "b −2.5").table["z"].to_list() == [1.5, -2.5]
