"""The benchmarks at toy size. Timings are never asserted."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_every_table_is_printed():
    pytest.importorskip("bgen")
    script = Path(__file__).parents[1] / "benchmarks/run.py"
    parts = "locus", "bed", "python", "inner", "ld", "region"
    done = subprocess.run(
        [sys.executable, script, "--toy", "--rscript", "", "--only", *parts], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n|---") == len(parts)
