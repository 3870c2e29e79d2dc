import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_runs import refusal, run, summary, table

import finelocus as fl


def test_version():
    assert fl.__version__ in run("--version").stdout


def test_the_example_finds_the_truth_and_its_suggestions_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown, out = run("example", "--out", "my example").stdout, Path("my example")
    assert "3 of 3 causal variants are in a set" in shown
    assert (out / "report.html").is_file()
    for line in shown.splitlines()[-2:]:
        run(*shlex.split(line)[1:], "--no-report")
    assert (out / "again/variants.tsv").read_bytes() == (out / "variants.tsv").read_bytes()
    expected = fl.load(out).with_count_prior("poisson:0.1")
    np.testing.assert_array_equal(table(out / "sceptical/variants.tsv")["pip"], expected.pip)
    assert summary(out / "sceptical")["settings"]["count_prior"] == "poisson:0.1"

    shutil.rmtree(out / "input")
    shown = run("reprior", out, "--count-prior", "poisson:0.5", "--out", "half", "--no-report").stdout
    assert "could not be tried without the inputs" in shown
    assert "sumstats.tsv (sumstats) is gone" in refusal("reprior", out, "--count-prior", "fixed:30", "--out", "many")
    assert not Path("many").exists()


def test_reprior_needs_results(tmp_path):
    assert "Give a folder of results" in refusal("reprior", tmp_path, "--count-prior", "fixed:1", "--out", tmp_path)


def test_simulated_files_hold_the_study(tmp_path):
    run("simulate", "--out", tmp_path, "--people", 300, "--variants", 20, "--causal", 1, "--seed", 5)
    study = fl.simulate_study(300, 20, 1, seed=5)
    locus = fl.read_locus(tmp_path / "sumstats.tsv", tmp_path / "genotypes.bed")
    np.testing.assert_allclose(locus.z, study.locus().z)
    np.testing.assert_allclose(locus.column("panel_frequency"), study.genotypes.mean(axis=0) / 2)
    assert table(tmp_path / "truth.tsv").select("variant_id", "effect").rows() == [
        (f"sim{study.causal[0] + 1}", study.effects[0])
    ]
    assert "n_causal" in refusal("simulate", "--out", tmp_path, "--variants", 2)


def test_simulate_refuses_a_folder_name_that_is_not_utf8(tmp_path):
    assert "not valid UTF-8" in refusal("simulate", "--out", tmp_path / "a\udcff", "--people", 50, "--variants", 20)
    assert not any(tmp_path.iterdir())


def test_prior_shows_the_worked_example():
    shown = run("prior", "--count-prior", "0.2,0.5,0.3", "--variants", 4, "--tau", 0.008293621, "--within", 0.05).stdout
    assert "E[K] = 1.1." in shown
    assert "inclusion probability is 0.275" in shown
    assert shown.splitlines()[-1].split() == ["0.05", "0.01"]


def test_prior_warns_once_about_a_finemap_file(tmp_path):
    (tmp_path / "prior.k").write_text("0.6 0.4")
    assert run("prior", "--count-prior", tmp_path / "prior.k").stderr.count("assumes a signal") == 1


@pytest.mark.parametrize(
    "words", [("--tau", "estimate"), ("--variants", 10**10), ("--n", -1), ("--count-prior", "fixed:9", "--variants", 3)]
)
def test_prior_refuses_bad_input(words):
    assert refusal("prior", *words).startswith("Error: ")
