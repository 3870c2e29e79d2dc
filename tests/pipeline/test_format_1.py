"""``format_1/scan`` was written by version 0.1.0, from the simulated study beside it."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import finelocus as fl
from finelocus.io.output import read_table
from finelocus.pipeline import merge_scan


@pytest.fixture
def old(tmp_path):
    """With its inputs where the plan says."""
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "old")
    plan = folder / "scan/scan/plan.json"
    plan.write_text(plan.read_text().replace("/tmp/study", str(folder)))
    return fl.load_scan(folder / "scan")


def test_it_opens_whole(old):
    for name, types in old.summary["columns"].items():
        assert old.table(name).equals(read_table(old.folder / f"{name}.tsv", types))
    assert len(old.variants().collect()) == 60
    assert (len(old.loci), old.plan.settings.background) == (2, 0)
    for name in old.loci["locus"]:
        fit, rows = old.fit(name), old.table("variants").filter(locus=name)
        assert np.allclose(fit.pip, rows["pip"], rtol=1e-12)
        assert fit.variants["credible_set", "effect_mean"].equals(rows["credible_set", "effect_mean"])
        assert fit.sensitivity().table.equals(old.table("sensitivity").filter(locus=name).drop("locus"))


def test_it_can_be_colocalised(old, tmp_path):
    pairs = fl.colocalise(old.folder, old, out=tmp_path / "coloc")
    own = pairs.filter(pl.col("locus_a") == pl.col("locus_b"), pl.col("signal_a") == pl.col("signal_b"))
    assert set(own["lead_a"]) >= set(old.table("credible_sets")["lead"])
    assert own["h4"].min() > 0.9
    assert set(own["direction"]) == {1}


def test_it_can_be_repriored_and_exported_but_not_continued(old, tmp_path):
    new = fl.reprior_scan(old.folder, "poisson:0.8", tmp_path / "new")
    for name in old.loci["locus"]:
        assert np.allclose(new.fit(name).pip, old.fit(name).with_count_prior("poisson:0.8").pip, atol=0.05)
    fl.export_results(old.folder, "eqtl-catalogue", tmp_path / "export", alt="effect")
    files = (tmp_path / "export").glob("*credible_sets*")
    exported = pl.concat(pl.read_csv(file, separator="\t") for file in files)
    assert len(exported) == old.table("credible_sets")["size"].sum()
    with pytest.raises(fl.InputError, match="earlier version"):
        merge_scan(old.folder)
