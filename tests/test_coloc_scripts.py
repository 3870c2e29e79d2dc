"""The validation and the benchmark of colocalisation, at toy size."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl

import finelocus as fl
from finelocus.io.coloc_store import write_blocks

ROOT = Path(__file__).parents[1]


def test_the_validation_knows_which_pair_is_shared():
    script = runpy.run_path(str(ROOT / "validation/coloc.py"))
    traits = script["simulated"](0, 4)
    pairs = script["signal_pairs"](traits, "exact")
    assert pairs.filter("shared").select("a", "b").rows() == [(0, 1), (2, 3)]
    assert pairs.filter("shared")["h4"].min() > pairs.filter(~pl.col("shared"))["h4"].median()


def test_the_benchmarks_two_layouts_hold_the_same_signals(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = runpy.run_path(str(ROOT / "benchmarks/coloc.py"))
    (block,) = script["blocks"](0, 20, 200)
    write_blocks(tmp_path / "a.zip", [block])
    script["long_table"](block).write_parquet(tmp_path / "b.parquet")
    stored, published = (fl.colocalise(tmp_path / "a.zip", tmp_path / name)["h4"] for name in ("a.zip", "b.parquet"))
    assert len(stored) >= 20
    np.testing.assert_allclose(stored.to_numpy(), published.to_numpy(), atol=1e-6)
