"""The validations of accuracy, at toy size."""

import runpy
from pathlib import Path

import numpy as np
import pytest

VALIDATION, SHARED = Path(__file__).parents[1] / "validation", Path(__file__).parents[2] / "shared"
GENOTYPES = SHARED / "data/genotypes"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the data in ../shared are absent")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(VALIDATION)
    return lambda name: runpy.run_path(str(VALIDATION / name))


@needs_shared
def test_panel_scores_every_method_on_the_same_few_loci(script, capsys):
    script("panel.py")["report"](SHARED / "panel", 1, ["linked"])
    printed = capsys.readouterr().out
    rows = [line.split(" | ") for line in printed.splitlines() if line.startswith("| linked")]
    assert [row[1] for row in rows] == ["finelocus", "susieR", "susieR, best", "finimom"]
    assert all(1 <= int(row[2]) <= 4 for row in rows)
    assert "at 0 of 1 loci" in printed


@needs_shared
def test_whole_loci_are_scored_for_each_source_of_ld(script, capsys):
    script("wide.py")["report"](SHARED / "wide", 1)
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "| finelocus |" in line]
    assert len(rows) == 9
    assert all(int(row[4]) >= 1 for row in rows)


def test_simulated_study_has_the_z_that_its_ld_and_effects_imply(script):
    pytest.importorskip("cyvcf2")
    rng = np.random.default_rng(0)
    pool = (rng.standard_normal((100, 30)).cumsum(axis=1) > 0).astype(np.int8)
    effects = 50.0 * (np.arange(30) == 10)
    z, unit = script("real_haplotypes.py")["study"](pool, effects, "quantitative", rng)
    ld = np.corrcoef(pool.T)
    assert np.abs(unit.T @ unit - ld).max() < 0.02
    assert np.abs(z - ld @ effects).max() < 4


@needs_shared
def test_real_haplotypes_find_one_strong_variant(script):
    pytest.importorskip("cyvcf2")
    validation = script("real_haplotypes.py")
    loci = list(validation["simulate"](GENOTYPES, 2, "resampled", "case-control", 20))
    for ld in ("haplotypes", "genotypes", "matrix"):
        score = validation["score"](loci, ld)
        assert (score["sets"], score["coverage"], score["power"]) == (2, 1, 1)


@needs_shared
def test_verdicts_tell_exact_ld_from_another_ancestry(script):
    pytest.importorskip("cyvcf2")
    counts = script("ld_verdict.py")["results"](GENOTYPES, 1)
    assert counts["exact", "in-sample"]["pass"] == 1
    assert counts["other ancestry", "genotypes"]["pass"] == 0
