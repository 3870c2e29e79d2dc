import re
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import column, drag, found, in_both_browsers, saved_figure
from cli_runs import run

import finelocus as fl
from finelocus.report import notebook_view, render_fit
from finelocus.report.geometry import ld_with_lead
from finelocus.report.methods import methods
from finelocus.report.payload import shortened
from finelocus.report.wording import probability

APOE = Path(__file__).parents[3] / "shared/data/loci/APOE_dementia_panukb"
POINTS = "#regional .scatterlayer .point"


@pytest.fixture(scope="module")
def page(visit, fit, study):
    return visit(render_fit(fit, sensitivity=fit.sensitivity(), truth=study.causal))


@pytest.fixture(scope="module")
def awkward():
    """A known signal (rs0), one with 40 tied variants, a weak one (rs41), and a variant with no statistic (rs42)."""
    ld = np.eye(60)
    ld[1:41, 1:41] = 1
    z = np.concatenate([[12], np.full(40, 8.0), [3.9, np.nan], np.zeros(17)])
    row = pl.int_range(60)
    variants = pl.select(variant_id=pl.format("rs{}", row), chromosome=pl.lit("19"), position=45_411_941 + 1000 * row)
    return fl.finemap(fl.Locus(z=z, ld=ld, n=5000, in_sample=True, variants=variants, condition_on=[0]))


@pytest.fixture(scope="module")
def awkward_page(visit, awkward):
    return visit(render_fit(awkward))


def test_the_page_opens_with_the_findings(page, fit, study):
    opening = page.inner_text("#findings")
    assert opening.startswith(f"{sum(s.probability >= 0.5 for s in fit.signals)} signals")
    for signal in fit.signals:
        assert f"Signal {signal.number} is led by {study.variants['variant_id'][signal.lead]} " in opening
    assert "known to be causal" in opening
    assert page.locator("#sensitivity table").first.locator("tbody tr").count() == len(fit.signals)


def test_the_figure_zooms_and_pans(page, fit, study):
    everything = 2 * (len(fit.pip) + len(study.causal)) + sum(map(len, fit.credible_sets))
    assert page.locator(POINTS).count() == everything
    drag(page, "#regional", 300, 500)
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length < {everything / 2}")
    low, high = page.evaluate("$('#regional').layout.xaxis.range")
    page.click("#regional [data-title=Pan]")
    for _ in range(2):
        drag(page, "#regional", 500, 400)
        page.wait_for_function(f"$('#regional').layout.xaxis.range[1] > {high}")
        moved = page.evaluate("$('#regional').layout.xaxis.range")
        assert moved[1] - moved[0] == pytest.approx(high - low)
        low, high = moved
    page.locator("#regional .nsewdrag").first.dblclick(force=True)
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length === {everything}")


def test_a_saved_figure_keeps_its_key_and_its_prior(page, fit):
    leads = [f"{fit.label(s.lead)} (signal {s.number})" for s in fit.signals if s.group in fit.details.signal_groups]
    offered = page.locator("#ld-signal option").all_text_contents()
    assert [name.rpartition("stand-in for ")[2] for name in offered] == leads
    page.select_option("#ld-signal", index=0)
    assert f"r² with {offered[0].partition(' (')[0]}" in saved_figure(page, "regional")
    assert saved_figure(page, "regional").count("██") == 5
    assert f"Count prior {fit.settings.count_prior.spec}<" in saved_figure(page, "regional")
    page.fill("#prior-spec", "poisson:1.5")
    for figure in ("regional", "counts"):
        assert "Count prior poisson:1.5 (not " in saved_figure(page, figure)
    page.click("#other-prior button")


def test_a_pip_is_rounded_once(page):
    values = np.array([0.12349, 0.123501, 0.4444999, 0.00099996, 0.0010001, 0.99900004, 0.99896, 0, 1])
    shown = page.evaluate("(values) => values.map(probability)", shortened(values, 3).tolist())
    assert shown == ["0.123", "0.124", "0.444", "<0.001", "0.001", ">0.999", "0.999", "<0.001", ">0.999"]


def test_every_pip_is_that_of_the_fit_even_after_trying_a_prior(page, fit):
    expected = [probability(pip, 3) for pip in np.sort(fit.pip)[::-1][:15]]
    assert column(page, "#variants", "PIP") == expected
    page.fill("#prior-spec", "poisson:0.1")
    page.click("#other-prior button")
    assert column(page, "#variants", "PIP") == expected


def test_the_condition_is_named(awkward_page):
    assert awkward_page.inner_text(".headline").startswith("Conditioned on rs0, 2 further signals")
    assert "conditioned on rs0" in saved_figure(awkward_page, "regional")
    alone = fl.finemap(fl.Locus(z=np.append(12, np.zeros(9)), ld=np.eye(10), n=5000, in_sample=True, condition_on=[0]))
    assert f"Conditioned on {alone.label(0)}, no further signal was found." in notebook_view(alone)


def test_a_dropped_variant_was_not_assessed(awkward_page):
    assert found(awkward_page, "#variants", "rs42", "PIP") == ["not assessed"]
    assert found(awkward_page, "#variants", "rs59", "PIP") != ["not assessed"]
    assert "PIP not assessed" in awkward_page.evaluate("$('#regional').data.flatMap((t) => t.hovertext).join()")


def test_search_finds_a_place_as_it_is_printed(awkward_page):
    for text in ("19:45,411,941", "chr19:45411941", "45,411,941"):
        assert found(awkward_page, "#variants", text, "Variant") == ["rs0"]
    assert found(awkward_page, "#variants", "18:45,411,941", "Variant") == []


def test_a_signal_without_a_set_shows_its_best_one(awkward_page, awkward):
    weak = awkward.signals[1]
    assert (weak.lead, weak.credible_set) == (41, None)
    chance = f"{weak.best_set.coverage:.3f}"
    assert column(awkward_page, "#sets", "Coverage")[1] == chance
    assert column(awkward_page, "#sets", "Set size")[1] == "no set; best has 1"
    opening = awkward_page.inner_text("#findings")
    assert weak.reason in opening
    assert f"Its best set is rs41 (probability {weak.best_set.coverage:.2f})" in opening


def test_untested_proxies_are_listed_under_their_signal(visit, thinned_fit):
    page, best = visit(render_fit(thinned_fit)), thinned_fit.signals[0].best_set
    share = thinned_fit.untested_probability(best.members)
    assert thinned_fit.untested.row(0, named=True)["pip"] == pytest.approx(share)
    assert f"{share:.2f} lies with close proxies that were not tested" in page.inner_text("#findings")
    assert column(page, "#sets", "Of it, untested")[0] == f"{share:.3f}"
    assert [column(page, f"#untested-{number}", "Untested variant") for number in (1, 2)] == [["rs5"], ["rs18"]]
    assert "the statistics lacked could also be causal" in page.inner_text("#methods")


def test_a_signal_without_a_pure_set_names_its_alternatives(visit):
    ld = np.eye(30)
    ld[0, 1] = ld[1, 0] = 0.45
    fit = fl.finemap(fl.Locus(z=[6.0, 5.9, *[0] * 28], ld=ld, n=5000, in_sample=True), count_prior="fixed:1")
    (signal,) = fit.signals
    page = visit(render_fit(fit))
    assert f"Instead, or as well, a cause may be {fit.label(1)}" in page.inner_text("#findings")
    assert column(page, "#alternatives-1", "Probability") == [f"{fit.pip[1]:.3f}"]
    assert signal.best_set.members.tolist() == [0]


def test_the_background_and_the_cost_of_a_panel_are_given(study):
    z = study.locus().z
    locus = fl.Locus(z=z * 20 / np.abs(z).max(), ld=fl.GenotypeLD(study.genotypes[:300]), n=200_000)
    fit = fl.finemap(locus, background=0.002)
    page = " ".join(render_fit(fit).split())
    assert "a variance of 0.002 on the scale of z (fixed before this locus was fitted)" in page
    assert f"needs a z of about {5.4513 * fit.ld_check.tempering**0.5:.1f}" in page
    for phrase in ("variance of 0.002 on the scale of z, fixed before", "discounted for the error that reached it"):
        assert phrase in methods(fit)
    assert "ridge" not in methods(fit)


def test_a_fit_of_format_1_is_described_by_the_model_that_made_it(tmp_path):
    old = fl.load(Path(__file__).parents[1] / "saving/format_1")
    old = replace(old, ld_check=replace(old.ld_check, effective_reference_size=500))
    old.with_count_prior("poisson:0.5").save(tmp_path, report=False, sensitivity=False)
    for fit in (old, fl.load(tmp_path)):
        assert "a ridge was added" in methods(fit)
        assert "background" not in methods(fit)


def test_warnings_come_worst_first_and_notes_apart(visit, null_fit):
    doubts = fl.Doubt("Slight.", "reading"), "Plain.", fl.Doubt("Grave, in /home/me/a.tsv.", "ld_failed")
    page = visit(render_fit(replace(null_fit, data_warnings=doubts)))
    assert page.locator(".doubts li").all_text_contents() == ["Grave, in a.tsv.", "Plain."]
    assert page.locator(".doubts .serious").count() == 1
    assert page.locator(".lesser li").all_text_contents() == ["Slight."]


def test_printing_lists_every_member(awkward_page):
    members = "details:has(#others-1)"
    assert "rs40" not in awkward_page.inner_text(members)
    awkward_page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert set(re.findall(r"rs\d+", awkward_page.inner_text(members))) == {f"rs{j}" for j in range(1, 41)}
    awkward_page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert "rs40" not in awkward_page.inner_text(members)


def test_a_flipped_variant_has_one_expected_z(visit):
    study = fl.simulate_study(n_variants=300)
    z = study.locus().z.copy()
    z[np.argsort(-np.abs(z))[6]] *= -1
    fit = fl.finemap(fl.Locus(z=z, ld=fl.GenotypeLD(study.genotypes), n=4000, in_sample=True, variants=study.variants))
    page, flag = visit(render_fit(fit)), fit.ld_check.flagged[0]
    expected = [f"{flag.expected_z:.2f}".replace("-", "−")]
    assert column(page, "details:has-text('repaired variants')", "Expected z") == expected
    position = study.variants["position"][flag.variant]
    assert found(page, "#variants", f":{position}", "Expected z") == expected


def test_on_a_phone_the_page_scrolls_and_wide_tables_say_so(visit, fit):
    page = visit(render_fit(fit), width=380, touch=True)
    page.locator("#regional").scroll_into_view_if_needed()
    before, box = page.evaluate("scrollY"), page.locator("#regional .nsewdrag").first.bounding_box()
    touch = page.context.new_cdp_session(page)
    for kind, rise in (("touchStart", 0), *(("touchMove", step) for step in range(20, 101, 20)), ("touchEnd", None)):
        finger = [] if rise is None else [{"x": 200, "y": box["y"] + 150 - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    page.wait_for_function(f"scrollY > {before + 40}")
    hint = "(table) => getComputedStyle($(table).closest('.scroll'), '::before').content"
    assert "Scroll sideways" in page.evaluate(hint, "#variants table")
    assert page.evaluate(hint, "#live-table") == "none"


def test_a_signal_that_depends_on_the_prior_is_a_doubt():
    weak = fl.finemap(fl.Locus(z=np.append(4.2, np.zeros(99)), ld=np.eye(100), n=5000, in_sample=True))
    assert f"Signal 1 ({weak.label(0)}) depends on the prior" in render_fit(weak, sensitivity=weak.sensitivity())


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
    assert not [doubt for doubt in fit.doubts if doubt.kind in ("sample_size", "other")]
    page.fill("#variants input", "45,411,941")
    assert column(page, "#variants", "Variant") == ["rs429358"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_loaded_fit_gives_the_same_page(fit, tmp_path):
    fit.save(tmp_path / "out", report=False, sensitivity=False)
    same = render_fit(fl.load(tmp_path / "out")) == render_fit(fit)  # too long for pytest to compare in detail
    assert same


def test_reprior_keeps_the_genes(visit, fit, tmp_path):
    (genes := tmp_path / "genes.bed").write_text("1\t1010000\t1020000\tKEPT\n")
    fit.save(tmp_path / "first", genes=genes, sensitivity=False)
    genes.unlink()
    run("reprior", tmp_path / "first", "--count-prior", "poisson:1.25", "--out", tmp_path / "second")
    assert "KEPT" in visit((tmp_path / "second/report.html").read_text("utf-8")).text_content("#regional")


@in_both_browsers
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


@pytest.fixture(scope="session")
def large():
    size, rng = 50_000, np.random.default_rng(0)
    genotypes = rng.integers(3, size=(300, size), dtype=np.int8)
    position = 10**8 + np.cumsum(rng.integers(1, 100, size))
    ids = [f"rs{number}_2:{p}:A:G" for number, p in zip(rng.integers(10**9, size=size), position, strict=True)]
    variants = pl.DataFrame({"variant_id": ids, "chromosome": "2", "position": position})
    trait = genotypes[:, 777] + rng.standard_normal(300)
    return render_fit(fl.finemap(fl.Locus.from_individuals(genotypes, trait, variants=variants))), ids, position


def test_a_large_locus_is_small_and_thinned(visit, large):
    html, ids, position = large
    assert len(html.encode()) < 10_000_000
    page = visit(html)
    assert page.locator(POINTS).count() < 8000
    assert column(page, "#variants", "Variant")[0] == ids[777]
    page.fill("#variants input", ids[-1])
    assert column(page, "#variants", "Variant") == [ids[-1]]
    low, high = (position[[1000, 1300]] - 0.5) / 1e6
    page.evaluate(f"Plotly.relayout('regional', {{'xaxis.range[0]': {low}, 'xaxis.range[1]': {high}}})")
    page.wait_for_function(f"document.querySelectorAll('{POINTS}').length === 600")


def test_the_table_sorts_and_pages(page):
    page.click("#variants th >> text=Position")
    page.click("#variants >> text=Next")
    assert column(page, "#variants", "Variant") == [f"sim{number}" for number in range(16, 31)]
    page.click("#variants th >> text='PIP'")


def test_colours_are_named_for_the_variant_that_they_follow(fit, study):
    r2 = np.corrcoef(study.genotypes.T) ** 2
    for signal in fit.signals[:2]:
        for lead in (signal.lead, int(signal.best_set.members[-1])):  # another prior may favour another member
            colours, named = ld_with_lead(fit, replace(signal, lead=lead))
            assert colours == pytest.approx(r2[named], abs=1e-3)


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
