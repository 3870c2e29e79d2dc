import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from base_fixture import CAUSAL, N, base, edited, locus_ld, write_bed
from scipy.special import log_ndtr

from finelocus import GenotypeLD, InputError, read_locus
from finelocus.io.ld import open_ld
from finelocus.io.region import Region
from finelocus.io.sumstats import load_sumstats
from finelocus.prepare.build import build_locus
from finelocus.prepare.options import LocusOptions
from finelocus.prepare.read import reread

BASE = base()
CALLS = BASE.calls(100)
FIRST_HUNDRED = "chr1:1,000,000-1,100,000"
ELSEWHERE = BASE.table.with_columns(pl.col("variant_id") + "b", chromosome=pl.lit("2"))


@pytest.fixture
def files(tmp_path):
    BASE.table.write_csv(tmp_path / "gwas.tsv", separator="\t")
    return tmp_path / "gwas.tsv", write_bed(tmp_path / "panel.bed", BASE.variants, CALLS)


@pytest.mark.parametrize("n_peaks", [3, 13])
def test_a_wide_file_is_one_locus_unless_it_has_many_peaks(n_peaks):
    z = np.where(np.arange(200) < n_peaks, 8.0, 0)
    table = pl.DataFrame({"variant_id": [f"v{i}" for i in range(200)], "position": 10**6 * np.arange(1, 201), "z": z})
    table = table.with_columns(chromosome=pl.lit("1"))
    arguments = {"ld": np.eye(200), "ld_variants": table["variant_id"].to_list(), "n": N}
    if n_peaks > 12:
        with pytest.raises(InputError, match="Give --region"):
            read_locus(table, **arguments)
    else:
        locus = read_locus(table, **arguments)
        assert locus.used.all()
        assert any("fitted as one locus" in warning for warning in locus.warnings)


def test_ld_from_memory():
    ids = BASE.table["variant_id"].to_list()
    labelled = pd.DataFrame(BASE.ld, ids, ids).iloc[::-1, ::-1]
    np.testing.assert_allclose(locus_ld(read_locus(BASE.table.to_pandas(), labelled)), BASE.ld, atol=1e-6)
    assert read_locus(BASE.table, GenotypeLD(CALLS)).panel_size == 100


@pytest.mark.parametrize("size", [100, 200])
def test_a_bare_matrix_covers_the_region_or_the_file(size):
    locus = read_locus(BASE.table[::-1][-size:], BASE.ld[:size, :size][::-1, ::-1], region=FIRST_HUNDRED)
    np.testing.assert_allclose(locus_ld(locus), BASE.ld[:100, :100][::-1, ::-1], atol=1e-6)


def test_statistics_without_ids_are_matched_by_order_and_numbered(files):
    locus = read_locus(pl.DataFrame({"z": BASE.z}), files[1], n=N)
    assert locus.variants["variant_id"][:2].to_list() == ["v1", "v2"]
    assert locus.variants["position"].equals(BASE.table["position"])


def test_the_locus_is_the_span_of_a_small_ld_source(files):
    study = pl.concat([ELSEWHERE, BASE.table])
    for ld, options in ((files[1], {}), (BASE.ld, {"ld_variants": BASE.table["variant_id"]})):
        assert read_locus(study, ld, **options).variants["variant_id"].equals(BASE.table["variant_id"])


def test_a_region_for_statistics_with_ids_alone(files):
    locus = read_locus(BASE.table.drop("chromosome", "position"), files[1], region=FIRST_HUNDRED)
    assert locus.variants["position"].equals(BASE.table["position"].head(100))


@pytest.mark.parametrize("dropped", [[], ["chromosome", "position"]])
def test_a_whole_study_needs_a_region(tmp_path, dropped):
    study = pl.concat([ELSEWHERE, BASE.table])
    bed = write_bed(tmp_path / "x.bed", study, np.hstack([CALLS, CALLS]))
    with pytest.raises(InputError, match=r"--region.*scan"):
        read_locus(study.drop(dropped), bed)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (BASE.table, {"ld": None}, "LD is missing"),
        (BASE.table, {"ld": "nowhere.bed"}, "nowhere.bed does not exist"),
        (BASE.table.head(150), {}, "150 variants and ld has 200"),
        (BASE.table, {"region": "5:1-100"}, "no variants in 5:1-100"),
        (BASE.table.drop("n"), {}, "no sample size. Give --n.*about 50,000"),
        (BASE.table, {"n": 1}, "n is 1"),
        (BASE.table, {"cases": 10}, "go together"),
        (BASE.table, {"n": N, "cases": 10, "controls": 10}, "one or the other"),
        (BASE.table, {"min_info": 0.8}, "no imputation score"),
        (BASE.table, {"min_maf": 5}, "min_maf is 5"),
        (BASE.table, {"condition_on": ["rs1"]}, "Cannot condition on rs1"),
        (BASE.table, {"keep": ["p1"]}, "no people to choose from"),
        (BASE.table, {"ld_variants": ELSEWHERE["variant_id"]}, "no variant in common.*rs1000.*rs1000b"),
        (BASE.table.with_columns(molecular_trait_id=pl.col("variant_id")), {}, "200 traits.*--trait"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(InputError, match=message):
        read_locus(table, **{"ld": BASE.ld} | options)


def test_a_variant_without_a_statistic_is_dropped():
    locus = read_locus(edited(edited(BASE.table, 3, beta=None), 4, beta=np.inf), BASE.ld)
    assert np.flatnonzero(~locus.used).tolist() == [3, 4]


def test_filters_weights_and_conditioning(files):
    table = BASE.table.with_columns(info=np.linspace(0.5, 1, 200), prior=np.arange(200.0))
    locus = read_locus(table, files[1], min_maf=0.1, min_info=0.6, weights="prior", condition_on="rs1198")
    assert np.array_equal(locus.used, (table["info"] >= 0.6) & (table["eaf"] >= 0.1))
    assert set(locus.status[~locus.used]) == {"dropped: INFO below 0.6", "dropped: MAF below 0.1"}
    np.testing.assert_array_equal(locus.column("weight"), np.arange(200))
    assert locus.condition_on.tolist() == [198]


def test_uneven_sample_sizes_survive_a_given_n():
    table = edited(BASE.table, CAUSAL, n=20_000)
    assert read_locus(table, BASE.ld).n[[0, CAUSAL]].tolist() == [50_000, 20_000]
    locus = read_locus(table, BASE.ld, n=25_000)
    assert locus.n[[0, CAUSAL]].tolist() == [25_000, 10_000]
    assert "25,000, replaces 50,000" in locus.warnings[0]


def test_cases_and_controls_give_the_effective_size():
    log_odds = BASE.table.drop("n").with_columns(pl.col("beta", "se") * np.sqrt(N / (400_000 * 0.005 * 0.995)))
    locus = read_locus(log_odds, BASE.ld, cases=2_000, controls=398_000)
    np.testing.assert_allclose(locus.n, 7_960)
    assert locus.warnings == []


def test_log_odds_ratios_with_few_cases_are_no_cause_for_a_warning():
    log_odds = BASE.table.drop("n").with_columns(pl.col("beta", "se") * np.sqrt(N / (400_000 * 0.005 * 0.995)))
    locus = read_locus(log_odds, BASE.ld, n=400_000)
    assert locus.warnings == []
    assert any("log odds ratios with about 2,000 cases" in note for note in locus.provenance["notes"])
    (warning,) = read_locus(log_odds, BASE.ld, cases=100_000, controls=300_000).warnings
    assert warning.kind == "sample_size"


def test_the_number_of_variants_given_as_n():
    (warning,) = read_locus(BASE.table.drop("n"), BASE.ld, n=200).warnings
    assert "n is 200, but the standard errors and frequencies imply about 50,000" in warning


def test_a_small_panel_declared_in_sample(files):
    assert "has 100 people and the study 50,000" in read_locus(*files, in_sample=True).warnings[0]


def test_p_values_past_the_range_of_a_double():
    log10_p = (log_ndtr(-100.0) + np.log(2)) / np.log(10)
    p = f"{10 ** (log10_p % 1):.6f}e{int(log10_p // 1)}"
    table = pl.DataFrame({"variant_id": ["a", "b"], "beta": [-0.2, 0.1], "p": [p, "0.05"]})
    np.testing.assert_allclose(read_locus(table, np.eye(2), n=10**6).z, [-100, 1.959964], rtol=1e-6)


def test_the_uk_biobank_layout(tmp_path):
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.coo_matrix(np.tril(BASE.ld) - np.eye(200) / 2))
    variants = BASE.variants.rename({"variant_id": "rsid", "other_allele": "allele1", "effect_allele": "allele2"})
    variants.to_pandas().to_csv(tmp_path / "x.gz", sep="\t", index=False)
    locus = read_locus(BASE.table[50:150], tmp_path / "x")
    assert set(locus.status) == {"ok"}
    assert locus.warnings == []
    np.testing.assert_allclose(locus_ld(locus), BASE.ld[50:150, 50:150], atol=1e-6)


def test_a_finemap_master_file(tmp_path):
    for name, size in (("a", 200), ("b", 20)):
        BASE.table.head(size).select("variant_id", "beta", "se").write_csv(tmp_path / f"{name}.z", separator=" ")
        np.savetxt(tmp_path / f"{name}.ld", BASE.ld[:size, :size])
    (master := tmp_path / "master").write_text("z;ld;snp;n_samples\na.z;a.ld;a.snp;5000\nold/b.z;old/b.ld;b.snp;700\n")
    locus = read_locus(master, dataset=2)
    assert (len(locus), locus.n[0]) == (20, 700)
    np.testing.assert_array_equal(reread(locus.provenance).z, locus.z)
    with pytest.raises(InputError, match="2 data sets"):
        read_locus(master)
    master.write_text("My loci\n\nZ,LD,N_samples\nb.z,b.ld,700\n", encoding="utf-8-sig", newline="\r\n")
    assert read_locus(master).n[0] == 700
    master.write_text("z;ld;n_samples\nb.z;b.ld;1e+05\nb.z;b.ld;5,363\n")
    assert read_locus(master, dataset=1).n[0] == 100_000
    with pytest.raises(InputError, match="n_samples in plain digits"):
        read_locus(master, dataset=2)


@pytest.mark.parametrize("matrix", ["a.ld", "bare.ld"])
def test_finemaps_flip_column_lines_effects_up_with_the_matrix(tmp_path, matrix):
    flip = np.arange(200) % 3 == 0
    labels = {"rsid": "variant_id", "allele1": "other_allele", "allele2": "effect_allele", "maf": "eaf"}
    table = BASE.table.select("chromosome", "position", "se", **labels, beta=pl.col("beta") * np.where(flip, -1, 1))
    table.with_columns(flip=flip.astype(int)).write_csv(tmp_path / "a.z", separator=" ")
    np.savetxt(tmp_path / matrix, BASE.ld)
    locus = read_locus(tmp_path / "a.z", tmp_path / matrix, n=N)
    np.testing.assert_allclose(locus.z, BASE.z)
    np.testing.assert_allclose(locus_ld(locus), BASE.ld, atol=1e-6)


def test_the_coding_of_males_is_stated(tmp_path):
    table = BASE.table.with_columns(chromosome=pl.lit("X"))
    locus = read_locus(table, write_bed(tmp_path / "x.bed", table, CALLS))
    assert any("males are coded 0 or 2" in note for note in locus.provenance["notes"])


def test_traits_share_ld_held_in_memory(files):
    source = open_ld(files[1]).in_memory(Region.parse(FIRST_HUNDRED))
    options = pickle.loads(pickle.dumps(LocusOptions(n=N)))
    first, second = (
        build_locus(load_sumstats(BASE.table[rows]), source, options) for rows in (slice(60), slice(40, 90))
    )
    assert np.shares_memory(first.ld.source.calls, second.ld.source.calls)
    np.testing.assert_allclose(locus_ld(second), np.corrcoef(CALLS[:, 40:90].T), atol=1e-5)


def test_a_locus_is_read_again_from_its_record(files, monkeypatch):
    monkeypatch.chdir(files[0].parent)
    locus = read_locus("gwas.tsv", "panel", region=FIRST_HUNDRED, keep=[f"p{i}" for i in range(80)], n=np.int64(N))
    provenance = json.loads(json.dumps(locus.provenance))
    monkeypatch.chdir(files[0].parents[1])
    np.testing.assert_array_equal(locus_ld(reread(provenance)), locus_ld(locus))
    files[0].write_text(files[0].read_text().replace("rs1000", "rs9999"))
    with pytest.raises(InputError, match=r"gwas\.tsv has changed"):
        reread(provenance)
    files[0].unlink()
    with pytest.raises(InputError, match=r"gwas\.tsv \(sumstats\) is gone"):
        reread(provenance)
    with pytest.raises(InputError, match="not read from files"):
        reread(read_locus(BASE.table, files[1]).provenance)


def test_a_change_in_the_middle_of_a_large_file_is_seen(files, monkeypatch):
    monkeypatch.setattr("finelocus.io.ld.source.HASHED_WHOLE_BYTES", 1000)
    monkeypatch.setattr("finelocus.io.output.END_BYTES", 100)
    provenance = read_locus(*files).provenance
    assert provenance["inputs"][1]["hashed"] != "whole file"
    assert len(reread(provenance)) == 200
    calls = CALLS.copy()
    calls[0, 100] = (calls[0, 100] + 1) % 3
    write_bed(files[1], BASE.variants, calls)
    with pytest.raises(InputError, match=r"panel\.bed has changed"):
        reread(provenance)


def test_a_file_for_each_chromosome(tmp_path):
    write_bed(tmp_path / "chr2.bed", ELSEWHERE, CALLS)
    pattern = tmp_path / "chr{chromosome}"
    locus = read_locus(pl.concat([BASE.table, ELSEWHERE]), pattern, region="2:1-2000000")
    assert locus.ld_name == str(tmp_path / "chr2.bed")
    with pytest.raises(InputError, match="Give --region"):
        read_locus(ELSEWHERE, pattern)


def test_genes_stacked_in_one_table_are_never_mixed(files):
    table = pl.concat(
        base(seed=0).table.with_columns(pl.col("beta") * k, gene=pl.lit(g)) for g, k in zip("ab", (1, -2), strict=True)
    )
    with pytest.raises(InputError, match="several different results for 200 of 200 variants"):
        read_locus(table, files[1])
    np.testing.assert_allclose(read_locus(table, files[1], columns={"trait": "gene"}, trait="a").z, BASE.z)


@pytest.mark.parametrize("other", ["!", pl.col("effect_allele")])
def test_an_allele_tested_against_all_others_is_kept(files, other):
    locus = read_locus(edited(BASE.table, CAUSAL, other_allele=other), files[1])
    assert locus.used.all()
    np.testing.assert_array_equal(locus_ld(locus), locus_ld(read_locus(BASE.table, files[1])))
