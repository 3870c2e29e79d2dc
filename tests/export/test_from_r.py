"""The R code of the manual, and R's coloc as a reference."""

import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from coloc_cases import SIZE, VARIANTS, fitted, needs_r

from finelocus.analysis.coloc import HYPOTHESES
from finelocus.export import export_results
from finelocus.export.colocalisation import colocalise

PAGE = Path(__file__).parents[2] / "docs/r.md"
READER, READING, RECIPE = re.findall(r"^```r\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
pytestmark = needs_r


def printed_by(folder, *code):
    (folder / "script.R").write_text("\n".join(code))
    done = subprocess.run(["Rscript", "script.R"], cwd=folder, capture_output=True, text=True)
    if "no package called" in done.stderr:
        pytest.skip("R's coloc is not installed")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_reader_keeps_text_as_text(tmp_path):
    ids = ["=1+1", *(f"{j:03}" for j in range(1, SIZE))]
    fit = fitted(
        {13: 9},
        variants=VARIANTS.with_columns(variant_id=pl.Series(ids), effect_allele=pl.lit("T"), other_allele=pl.lit("G")),
    )
    fit.save(tmp_path / "results", report=False, sensitivity=False)
    shown = "variants$variant_id[1:2], variants$effect_allele[1], class(sets$conditional_only), length(members[[1]])"
    *words, total = printed_by(tmp_path, READER, READING, f"cat({shown}, sum(variants$pip))")
    assert words == ["=1+1", "001", "T", "logical", str(len(fit.credible_sets[0]))]
    assert float(total) == pytest.approx(fit.pip.sum(), rel=1e-6)


def test_hypotheses_equal_those_of_coloc_whatever_the_order(tmp_path):
    shuffled = np.random.default_rng(0).permutation(SIZE)
    fits = {"ldl": fitted({13: 7, 45: 8}), "eqtl": fitted({15: 7, 45: 7}, seed=1, rows=shuffled)}
    for name, fit in fits.items():
        export_results(fit, "coloc", tmp_path / name, name=name)
    (tmp_path / "for_coloc").mkdir()
    for path in tmp_path.glob("*/*.coloc.tsv"):
        path.rename(tmp_path / "for_coloc" / path.name)
    shown = 'cat(format(t(found[order(idx1, idx2), paste0("PP.H", 0:4, ".abf"), with = FALSE]), digits = 12))'
    theirs = printed_by(tmp_path, RECIPE.replace("coloc::", "found <- coloc::"), shown)
    ours = colocalise(*fits.values()).select(HYPOTHESES).to_numpy()
    assert ((ours[:, 4] > 0.01) & (ours[:, 4] < 0.99)).any()
    np.testing.assert_allclose(ours.ravel(), np.array(theirs, float), atol=1e-6, rtol=0)
