"""The scripts that measure a scan, at toy size."""

import runpy
import sys
from concurrent.futures import Future
from pathlib import Path

import pytest

from finelocus.pipeline.task import Fitter
from finelocus.pipeline.workers import Outcome, Pool

ROOT = Path(__file__).parents[2]


@pytest.fixture
def without_workers(monkeypatch):
    """Starting a worker takes longer than all the fits of a toy scan."""

    def fitted_here(pool, number):
        task = Future()
        task.set_result(Outcome(number, seconds=Fitter(pool.plan).run(number)))
        return task

    monkeypatch.setattr(Pool, "_scheduled", fitted_here)


def test_the_learned_prior_is_set_beside_the_truth(without_workers, capsys):
    runpy.run_path(str(ROOT / "validation/learned_prior.py"))["main"](12, 1)
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line[2:3].isdigit() and "|" in line]
    assert [float(row[1]) for row in rows] == [0.5, 0.25, 0.1, 0.15, 0, 0]
    assert sum(float(row[4]) for row in rows) == pytest.approx(1, abs=0.02)


def test_a_joint_scan_is_set_beside_its_single_scans(without_workers, capsys):
    runpy.run_path(str(ROOT / "validation/joint_scan.py"))["main"](3, 1, 60)
    joint = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| Joint")).split(" | ")
    assert int(joint[1]) == 3
    assert float(joint[3]) >= 0.75


@pytest.mark.skipif(sys.platform != "linux", reason="it reads memory from /proc")
def test_the_benchmark_reads_the_statistics_once(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    runpy.run_path(str(ROOT / "benchmarks/scan_study.py"))["whole_study"](tmp_path, 2, 100)
    printed = capsys.readouterr().out
    assert "passes over the statistics: 1.00" in printed
    assert "'failed': 0" in printed
    assert "are the same" in printed
