"""The validation and benchmark scripts of the joint models, at toy size."""

import runpy
from pathlib import Path

import pytest
from base_fixture import SHARED, needs_shared

ROOT = Path(__file__).parents[1]


def script(name):
    return runpy.run_path(str(ROOT / name))


@pytest.mark.parametrize("overlap", [False, True])
def test_sharing_is_told_from_linkage(overlap):
    for shared, linked in script("validation/sharing.py")["results"](2, 150, overlap, None).values():
        assert shared.min() > linked.max()


@needs_shared
def test_ancestries():
    sets, n_causal = script("validation/ancestries.py")["results"](SHARED / "genotypes", 1, 2)
    assert 0 < sets["joint"][:, 1].sum() <= n_causal


def test_benchmark_lists_every_size(capsys):
    script("benchmarks/joint.py")["by_studies"](40, 1)
    assert capsys.readouterr().out.count("| ancestries |") == 4
