"""The validations of annotations, at toy size."""

import runpy
import sys
from pathlib import Path

import pytest

VALIDATION, DATA = Path(__file__).parents[1] / "validation", Path(__file__).parents[2] / "shared/data"
needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="the data in ../shared are absent")
FEW_GENES = "22:37400000-37560000"


@pytest.fixture
def rows(monkeypatch, capsys):
    """Run a script, and return the rows of its tables."""
    monkeypatch.syspath_prepend(VALIDATION)

    def run(name, *arguments):
        runpy.run_path(str(VALIDATION / name))["main"](*arguments)
        return [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line[:2] == "| "]

    return run


def test_simulated_sets_hold_their_causal_variants(rows):
    found = [row for row in rows("annotation_simulated.py", 6, 1) if len(row) == 10][1:]
    assert len(found) >= 4
    assert all(float(row[4]) >= 0.75 for row in found)


@needs_shared
def test_polyfun_priors_give_the_same_fit_from_a_file(rows):
    found = rows("annotation_weights.py", DATA / "loci/polyfun_chr1")
    assert [row[1:] for row in found[1:3]] == [["0", "yes"]] * 2
    assert float(found[3][1]) > 0


@needs_shared
def test_a_few_genes_keep_even_weights(rows):
    found = rows("annotation_geuvadis.py", DATA, FEW_GENES)
    assert found[1][1:5] == found[2][1:5] == found[3][1:5]


@needs_shared
def test_each_half_is_checked_in_the_other(rows):
    found = rows("replication.py", DATA, "", 50_000, 2)
    assert found[1][1] == found[2][1]
    assert float(found[1][1]) > 0


@needs_shared
@pytest.mark.skipif(sys.platform != "linux", reason="it reads memory in Linux's units")
def test_each_scan_is_measured(rows):
    found = rows("annotation_cost.py", DATA, FEW_GENES, 0)
    assert [row[0] for row in found[1:]] == ["None", "17 tracks and distance", "187"]
    assert all(50 < float(row[3]) < 2000 for row in found[1:])
