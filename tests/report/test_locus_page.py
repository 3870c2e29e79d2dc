import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import finelocus as fl
from finelocus.report import notebook_view, render_fit
from finelocus.report.methods import methods

APOE = Path(__file__).parents[3] / "shared/data/loci/APOE_dementia_panukb"
POINTS = "#regional .scatterlayer .point"


def column(page, table, title):
    titles = page.locator(f"{table} th").all_text_contents()
    return page.locator(f"{table} td:nth-child({titles.index(title) + 1})").all_text_contents()


def test_the_page_opens_with_the_findings(visit, fit, study):
    page = visit(render_fit(fit, sensitivity=fit.sensitivity(), truth=study.causal))
    opening = page.inner_text("#findings")
    assert opening.startswith(f"{sum(s.probability >= 0.5 for s in fit.signals)} signals")
    for signal in fit.signals:
        assert f"Signal {signal.number} is led by {study.variants['variant_id'][signal.lead]} " in opening
    assert "known to be causal" in opening
    assert page.locator("#sensitivity table").first.locator("tbody tr").count() == len(fit.signals)
    everything = 2 * (len(fit.pip) + len(study.causal)) + sum(map(len, fit.credible_sets))
    assert page.locator(POINTS).count() == everything

    panel = page.locator("#regional .nsewdrag").first
    panel.drag_to(panel, source_position={"x": 300, "y": 50}, target_position={"x": 500, "y": 50}, force=True)
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length < {everything / 2}")
    panel.dblclick(force=True)
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length === {everything}")


def test_a_signal_that_depends_on_the_prior_is_a_doubt():
    weak = fl.finemap(fl.Locus(z=np.append(4.2, np.zeros(99)), ld=np.eye(100), n=5000, in_sample=True))
    assert "Signal 1 (0) depends on the prior" in render_fit(weak, sensitivity=weak.sensitivity())


def test_a_null_locus_without_ids_or_positions(visit, null_fit):
    page = visit(render_fit(null_fit, sensitivity=null_fit.sensitivity()), width=380)
    assert page.inner_text(".headline") == "No signal was found."
    assert "in the order of the input" in page.inner_text("#regional")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.skipif(not APOE.exists(), reason="the public loci are not here")
def test_a_real_locus(visit):
    fit = fl.finemap(fl.read_locus(APOE / "sumstats_with_susie_pip.txt", ld=APOE / "1kg_eur.vcf.gz", n=420_473))
    page = visit(render_fit(fit), width=380)
    assert page.locator(".doubts li").all_text_contents() == fit.warnings
    page.fill("#variants input", "45,411,941")
    assert column(page, "#variants", "Variant") == ["rs429358"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_loaded_fit_gives_the_same_page(fit, tmp_path):
    fit.save(tmp_path / "out", report=False, sensitivity=False)
    same = render_fit(fl.load(tmp_path / "out")) == render_fit(fit)  # too long for pytest to compare in detail
    assert same


def test_hostile_text_stays_text(visit, hostile_fit, hostile):
    genes = pl.select(name=pl.lit(hostile), chromosome=pl.lit("1"), start=1, end=10**7, strand=pl.lit("+"), coding=True)
    page = visit(render_fit(hostile_fit, genes=genes, title=hostile, sensitivity=hostile_fit.sensitivity()))
    assert page.inner_text("h1") == hostile
    assert all(name.startswith(hostile) for name in column(page, "#variants", "Variant"))
    assert hostile + "→" in page.text_content("#regional")
    page.evaluate("Plotly.Fx.hover('regional', [{curveNumber: 1, pointNumber: 0}])")
    assert page.text_content("#regional .hovertext").startswith(hostile)
    assert page.locator("main img, main a, main script").count() == 0
    assert "<img" not in notebook_view(hostile_fit)


def test_a_large_locus_is_small_and_thinned(visit):
    size, rng = 50_000, np.random.default_rng(0)
    genotypes = rng.integers(3, size=(300, size), dtype=np.int8)
    position = 10**8 + np.cumsum(rng.integers(1, 100, size))
    ids = [f"rs{number}_2:{p}:A:G" for number, p in zip(rng.integers(10**9, size=size), position, strict=True)]
    variants = pl.DataFrame({"variant_id": ids, "chromosome": "2", "position": position})
    trait = genotypes[:, 777] + rng.standard_normal(300)
    html = render_fit(fl.finemap(fl.Locus.from_individuals(genotypes, trait, variants=variants)))
    assert len(html.encode()) < 10_000_000
    page = visit(html)
    assert page.locator(POINTS).count() < 8000
    assert column(page, "#variants", "Variant")[0] == ids[777]
    page.fill("#variants input", ids[-1])
    assert column(page, "#variants", "Variant") == [ids[-1]]
    low, high = (position[[1000, 1300]] - 0.5) / 1e6
    page.evaluate(f"Plotly.relayout('regional', {{'xaxis.range[0]': {low}, 'xaxis.range[1]': {high}}})")
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length === 600")


def test_the_table_sorts_and_pages(visit, fit):
    page = visit(render_fit(fit))
    page.click("#variants th >> text=Position")
    page.click("#variants >> text=Next")
    assert column(page, "#variants", "Variant") == [f"sim{number}" for number in range(16, 31)]


def test_methods_state_the_settings(study):
    options = {"count_prior": [0.2, 0.5, 0.3], "effect_prior": fl.Normal(0.15), "coverage": 0.9}
    exact = methods(fl.finemap(study.locus(), engine=fl.Enumerate(), **options))
    for phrase in ("200 variants", "in-sample", "0.2, 0.5, 0.3", "deviation 0.15", "90% credible", "enumerating"):
        assert phrase in exact
    assert "4 chains, seed 7" in methods(fl.finemap(study.locus(), engine=fl.MCMC(chains=4), seed=7))


def test_the_notebook_view_is_light(fit):
    html = fit._repr_html_()
    assert "<script" not in html
    assert len(html) < 5000
    assert all(warning in unescape(html) for warning in fit.warnings)
    assert fit.label(fit.signals[0].lead) in html


def test_plotly_is_not_imported():
    code = "import sys, finelocus.report.page as page; page._plotly(); sys.exit('plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
