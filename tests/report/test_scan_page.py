import polars as pl
import pytest
from browsing import column, found, in_both_browsers
from scan_tables import loci_table, overview

from finelocus.report import render_scan, scan
from finelocus.results.tables import credible_set_table

SIZE = 620
NULL = "L 2+é&#"  # a locus with no signal, whose name needs care in an address


@pytest.fixture(scope="module")
def html(fit, null_fit):
    """L1 failed. L3 has a signal but no set, and lies almost on top of L4. L5 has a doubt."""
    row = pl.int_range(SIZE)

    def at(rows, value, name):
        return pl.when(row.is_in(rows)).then(pl.lit(value)).otherwise(name).alias(name)

    loci = loci_table(SIZE).with_columns(
        at([2], NULL, "locus"),
        at([2], 0, "n_signals"),
        at([2, 3], 0, "n_credible_sets"),
        at([3], 4_002_000, "lead_position"),
        at([3, 4], 25.0, "lead_z"),
        at([5], "The sample size is uneven.", "warnings"),
    )
    unmapped = {"variant_id": "rsLost", "chromosome": "6", "position": 31_000_000, "z": 9.0, "reason": "in the MHC"}
    return render_scan(
        loci,
        overview(),
        lambda name: fit if name in ("L0", "L4") else null_fit,
        credible_sets=credible_set_table(fit).with_columns(locus=pl.lit("L0")),
        unmapped=pl.DataFrame([unmapped]),
        enrichment=pl.DataFrame({"annotation": ["promoter"], "log_enrichment": [1.5], "se": [0.25]}),
        learned_prior=pl.DataFrame({"k": [0, 1], "prior": [0.5, 0.5], "learned": [0.1, 0.9], "learned_se": [0.3, 0.3]}),
    )


@pytest.fixture(scope="module")
def opened(visit, html):
    return visit(html)


@pytest.fixture
def page(opened):
    opened.evaluate("location.hash = 'all'")
    opened.wait_for_selector("#genome")
    return opened


def test_every_locus_with_a_signal_has_a_view_in_a_small_page(html):
    assert html.count("* plotly.js v") == 1
    assert html.count('id="view-') == SIZE - 2
    assert len(html.encode()) < 15_000_000


def test_the_table_leads_to_each_locus(page):
    assert page.inner_text("#summary .headline") == "1,234 credible sets, in 617 of the 619 loci fitted."
    assert "1 locus could not be fitted: L1." in page.inner_text("#summary")
    assert page.evaluate("$('#learned').layout.yaxis.range[0]") == 0
    for name, words in (("L0", "signals"), (NULL, "No signal"), ("L1", "No variant is in the LD.")):
        page.click(f"#loci >> text='{name}'")
        page.wait_for_selector(f"#locus >> text={words}")
        assert page.inner_text("#locus-name") == name
        page.click("text=All loci")


def test_a_bookmark_is_the_name_of_a_locus(page):
    assert page.get_attribute("#loci a >> nth=0", "href") == "#locus=L0"
    page.evaluate("location.hash = 'locus=L619'")
    page.wait_for_selector("#regional .point")
    assert page.inner_text("#locus-name") == "L619"
    page.evaluate("location.hash = 'locus=gone'")
    page.wait_for_selector("text=no locus of that name")


def test_search_finds_members_and_places(page, fit):
    member = fit.label(max(fit.credible_sets, key=len).members[-1])
    assert found(page, "#loci", member, "Locus") == ["L0"]
    assert found(page, "#loci", "chr1:5,200,000", "Locus") == ["L5"]


def test_the_page_stands_without_its_files(page):
    doubts = column(page, "#locus-doubts", "What is in doubt")
    assert doubts == ["Not fitted: No variant is in the LD.", "The sample size is uneven."]
    assert found(page, "#unmapped", "6:31,000,000", "Reason") == ["in the MHC"]
    assert column(page, "#enrichment", "Log enrichment") == ["1.50"]


def test_a_failed_locus_has_no_p_value(page):
    traces = page.evaluate("$('#genome').data.filter((t) => t.customdata?.includes(1)).map((t) => [t.name, t.yaxis])")
    assert traces == [["Not fitted", "y2"]]


def test_a_locus_with_a_set_gets_the_click(page):
    page.locator("#genome").scroll_into_view_if_needed()
    box = page.locator("#genome .trace:nth-child(3) .point").nth(1).bounding_box()
    page.mouse.move(*(middle := (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)))
    page.wait_for_selector("#genome .hovertext")
    page.mouse.click(*middle)
    page.wait_for_selector("#regional .point")
    assert page.inner_text("#locus-name") == "L4"


def test_a_thinned_view_keeps_its_sets_and_follows_the_prior(page, fit):
    page.click("#loci >> text='L0'")
    page.wait_for_selector("#locus >> text=/Of the 200 variants, \\d+ are drawn/")
    page.fill("#prior-spec", "poisson:1.25")
    drawn = page.evaluate("$('#regional').data.filter((t) => t.name?.startsWith('Set')).map((t) => t.y.toReversed())")
    other = fit.reweighted("poisson:1.25")
    assert drawn == [pytest.approx(other.pip[own.members], abs=1e-5) for own in fit.credible_sets]


def test_loci_that_do_not_fit_in_the_page_keep_their_sets(visit, hostile_fit, hostile, monkeypatch):
    monkeypatch.setattr(scan, "MAX_VIEW_BYTES", 1)
    loci, asked = loci_table(30_000), []
    loci = loci.with_columns(trait=hostile + pl.col("trait"), locus=pl.col("locus") + hostile)
    sets = credible_set_table(hostile_fit).with_columns(locus=pl.lit("L12345" + hostile))
    page = visit(render_scan(loci, overview(), lambda name: asked.append(name) or hostile_fit, credible_sets=sets))
    assert asked == [f"L29999{hostile}"]
    for search, words in (("gene12345", "Set 1 is led by "), ("gene29999", "Signal 1 is led by ")):
        page.fill("#loci input", search)
        page.click("#loci a")
        page.wait_for_selector(f"#locus >> text={words}")
        assert words + hostile in page.inner_text("#locus")
        assert page.locator("img, #locus a").count() == 0
        page.click("text=All loci")


def test_a_locus_shows_the_sensitivity_that_was_stored(visit, fit):
    stored = fit.sensitivity(count_priors=["poisson:2"], tau_factors=[])
    page = visit(render_scan(loci_table(1), overview(), lambda name: fit, sensitivity_of=lambda fit: stored))
    page.click("#loci a")
    assert "poisson:2" in page.text_content("#sensitivity")


@in_both_browsers
def test_a_scan_that_found_nothing_says_why(visit):
    points = pl.DataFrame({"chromosome": "2", "position": [100, 2000], "neg_log10_p": [1.0, 6.0]})
    page = visit(render_scan(loci_table(1).clear(), points, fit_of={}.get))
    assert page.inner_text(".headline") == "No locus was found to fine-map."
    assert "No variant is significant at p < 5e-08. The strongest, at 2:2,000, has p = 1e-06" in page.inner_text("main")
