import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from cli_runs import refusal, run, summary, table

import finelocus as fl
from finelocus.io.output import write_table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    run("simulate", "--out", folder, "--people", 2000, "--variants", 60, "--causal", 2, "--seed", 1)
    return folder


@pytest.fixture
def fit(study, tmp_path):
    """The words of a fit that writes to ``tmp_path``."""
    return "fit", study / "sumstats.tsv", "--ld", study / "genotypes.bed", "--in-sample", "--out", tmp_path


def test_the_command_gives_what_python_gives(study, fit, tmp_path):
    shown = run(*fit, "--seed", 4, "--count-prior", "poisson:2", "--coverage", 0.9).stdout
    locus = fl.read_locus(study / "sumstats.tsv", study / "genotypes.bed", in_sample=True)
    direct = fl.finemap(locus, seed=4, count_prior="poisson:2", coverage=0.9)
    variants = table(tmp_path / "variants.tsv")
    np.testing.assert_array_equal(variants["pip"], direct.pip)
    assert (variants["pip_min"] <= variants["pip"]).all()
    assert (variants["pip"] <= variants["pip_max"]).all()
    assert {*table(study / "truth.tsv")["variant_id"]} <= {*variants.drop_nulls("credible_set")["variant_id"]}
    for words in ("The effect allele is effect_allele", "2 credible sets at 90%", "P(K=2)", "LD check: pass", "robust"):
        assert words in shown


def test_genes_reach_the_report_and_no_report_removes_it(fit, tmp_path):
    (tmp_path / "genes.bed").write_text("chr1\t1000000\t1005000\tMYGENE\n")
    run(*fit, "--genes", tmp_path / "genes.bed")
    assert "and crowded genes" in (tmp_path / "report.html").read_text(encoding="utf-8")
    run(*fit, "--no-report")
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), fl.PiMOM.from_sample_size(2000)),
        (("--r", 3), fl.PiMOM.from_sample_size(2000, 3)),
        (("--tau", 0.02, "--r", 2, "--tau-scale", "allele"), fl.PiMOM(0.02, 2, "allele")),
        (("--normal-sd", 0.15), fl.Normal(0.15)),
    ],
)
def test_effect_priors(fit, tmp_path, words, expected):
    run(*fit, "--no-report", *words)
    assert fl.load(tmp_path).effect_prior == expected


def test_an_estimate_of_tau_is_used_and_recorded(fit, tmp_path):
    assert "is estimated at" in run(*fit, "--no-report", "--tau", "estimate").stdout
    estimate = summary(tmp_path)["provenance"]["tau_estimate"]
    assert estimate["interval"][0] < fl.load(tmp_path).effect_prior.tau == estimate["tau"] < estimate["interval"][1]


def test_engines(fit, tmp_path):
    run(*fit, "--no-report", "--engine", "enumerate", "--count-prior", "0.2,0.5,0.3")
    assert summary(tmp_path)["convergence"]["exact"]
    assert "budget" in run(*fit, "--no-report", "--max-sweeps", 8, "--target-mcse", 1e-5).stderr
    assert not summary(tmp_path)["convergence"]["converged"]


def test_reading_options_reach_the_reader(study, tmp_path):
    known, other = table(study / "truth.tsv")["variant_id"]
    stats = table(study / "sumstats.tsv").rename({"beta": "slope"}).drop("n")
    write_table(stats.with_columns(SNPVAR=(pl.col("variant_id") != other) * 1.0), tmp_path / "gwas.tsv")
    run(
        *("fit", tmp_path / "gwas.tsv", "--ld", study / "genotypes.bed", "--out", tmp_path, "--no-report"),
        *("--column", "beta=slope", "--cases", 1000, "--controls", 1000, "--weights", "SNPVAR", "--min-maf", 0.08),
        *("--condition-on", known, "--match-by", "id", "--reference-size", 2000),
    )
    status = dict(table(tmp_path / "variants.tsv").select("variant_id", "status").iter_rows())
    assert (status[known], status[other]) == ("dropped: conditioned on", "dropped: zero weight")
    assert "dropped: MAF below 0.08" in status.values()
    assert summary(tmp_path)["n"] == 2000


def test_individual_level_data_give_the_result_of_their_statistics(study, fit, tmp_path):
    run(*fit, "--no-report")
    for genotypes in (["--ld", study / "genotypes.bed"], [study / "genotypes.bed"]):
        run("fit", *genotypes, "--phenotype", study / "phenotype.tsv", "--out", tmp_path / "people", "--no-report")
        ours, theirs = table(tmp_path / "people/variants.tsv"), table(tmp_path / "variants.tsv")
        np.testing.assert_allclose(ours["z"], theirs["z"], atol=1e-6)
        np.testing.assert_allclose(ours["pip"], theirs["pip"], atol=0.05)  # five times the target error


def test_a_master_file_with_awkward_ids(tmp_path):
    (tmp_path / "a.z").write_text("rsid beta se\n[bold]\x1b[31m[/x] 0.9 0.1\nb 0.1 0.1\n")
    (tmp_path / "a.ld").write_text("1 0.1\n0.1 1\n")
    (tmp_path / "master").write_text("z;ld;n_samples\na.z;a.ld;5000\n")
    result = run("fit", tmp_path / "master", "--out", tmp_path / "out", "--no-report")
    assert "[bold]\\x1b[31m[/x]" in result.stdout
    assert "Warning: The LD's origin" in result.stderr
    assert "Warning" not in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--count-prior", "0.5,0.6"), "sums to 1.1"),
        (("--count-prior", "absent.k"), "absent.k"),
        (("--tau", "big"), "--tau is 'big'"),
        (("--tau", -1), "tau"),
        (("--r", 0), "--r"),
        (("--tau", 0.1, "--normal-sd", 0.1), "--normal-sd replaces"),
        (("--tau-scale", "allele"), "give a number for --tau"),
        (("--coverage", 95), "coverage is 95"),
        (("--engine", "enumerate", "--max-sweeps", 99), "for the sampler"),
        (("--column", "beta"), "ROLE=NAME"),
        (("--region", "2:1-5"), "2:1-5"),
        (("--ld", "absent.bed"), "absent.bed"),
        (("--genes", "absent.gtf"), "absent.gtf"),
        (("--covariates", "pcs.tsv"), "--covariates is for individual-level data"),
        (("--phenotype", "traits.tsv"), "genotypes alone"),
        (("--phenotype", "traits.tsv", "--n", 5), "--n is for summary statistics"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(fit, tmp_path, words, message):
    assert message in refusal(*fit, *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_an_unwritable_folder_is_found_before_the_inputs_are_read(tmp_path, out):
    (tmp_path / "file").touch()
    assert "Cannot write to" in refusal("fit", "absent.tsv", "--ld", "absent.bed", "--out", tmp_path / out)


def test_the_first_run_says_that_it_compiles(fit, tmp_path_factory, monkeypatch):
    from finelocus.kernels import jit

    cache = tmp_path_factory.mktemp("cache")
    run(*fit, "--no-report")  # so that every kernel is already bound to the real cache
    monkeypatch.setattr(jit, "cache_folder", lambda: cache)
    assert "compiling" in run(*fit, "--no-report").stderr
    (cache / "kernel.nbi").touch()
    assert "compiling" not in run(*fit, "--no-report").stderr


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "finelocus", *map(str, words)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["fit", "--help"], ["reprior", "--help"]])
def test_help_loads_no_heavy_library(words):
    modules = imported_by(*words)
    assert "click" in modules
    assert modules.isdisjoint({"numpy", "polars", "rich", "importlib.metadata"})


def test_a_fit_loads_no_needless_library(fit):
    modules = imported_by(*fit)
    assert "numba" in modules
    assert modules.isdisjoint({"scipy.stats", "pandas", "matplotlib", "rich", "distributed"})
