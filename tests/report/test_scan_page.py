import numpy as np
import polars as pl

from finelocus.report import render_scan, scan
from finelocus.results.tables import credible_set_table


def loci_table(size):
    row = pl.int_range(size)
    failed = row == 1
    return pl.select(
        locus=pl.format("L{}", row),
        chromosome=(row * 22 // max(size, 1) + 1).cast(str),
        start=row * 1_000_000 % 90_000_000,
        end=row * 1_000_000 % 90_000_000 + 500_000,
        status=pl.when(failed).then(pl.lit("failed")).otherwise(pl.lit("ok")),
        reason=pl.when(failed).then(pl.lit("No variant is in the LD.")),
        trait=pl.format("gene{}", row),
        n_used=200,
        lead=pl.format("rs{}", row),
        lead_position=pl.when(~failed).then(row * 1_000_000 % 90_000_000 + 1000),
        lead_z=6 + row / max(size, 1) * 10,
        expected_count=1.5,
        n_credible_sets=pl.when(~failed).then(2),
        max_pip=0.95,
        ld_check=pl.lit("pass"),
        converged=True,
        warnings=pl.lit(None, str),
    )


def overview():
    rng = np.random.default_rng(0)
    columns = rng.integers(1, 23, 20_000).astype(str), rng.integers(10**8, size=20_000), rng.exponential(0.6, 20_000)
    return pl.DataFrame(columns, ["chromosome", "position", "neg_log10_p"], orient="col")


def test_the_table_leads_to_each_locus_and_the_library_is_there_once(visit, fit, null_fit):
    learned = pl.DataFrame({"k": [0, 1], "prior": [0.5, 0.5], "learned": [0.1, 0.9], "learned_se": [0.3, 0.3]})
    html = render_scan(
        loci_table(200), overview(), lambda name: null_fit if name == "L2" else fit, learned_prior=learned
    )
    assert html.count("* plotly.js v") == 1
    assert html.count('id="view-') == 199
    page = visit(html)
    assert page.inner_text("#summary .headline") == "398 credible sets, in 199 of the 199 loci fitted."
    assert "1 locus could not be fitted: L1." in page.inner_text("#summary")
    assert page.evaluate("document.querySelector('#learned').layout.yaxis.range[0]") == 0
    for name, words in (("L0", "signals"), ("L2", "No signal"), ("L1", "No variant is in the LD.")):
        page.click(f"#loci >> text='{name}'")
        page.wait_for_selector(f"#locus >> text={words}")
        assert page.inner_text("#locus-name") == name
        page.go_back()
    page.click("#loci th >> text=−log₁₀ p")
    assert page.inner_text("#loci td") == "L199"
    page.locator("#genome .trace:nth-child(3) .point").last.click(force=True)
    page.wait_for_selector("#regional .point")


def test_loci_that_do_not_fit_in_the_page_keep_their_sets(visit, hostile_fit, hostile, monkeypatch):
    monkeypatch.setattr(scan, "MAX_VIEW_BYTES", 1)
    loci, asked = loci_table(30_000), []
    loci = loci.with_columns(trait=hostile + pl.col("trait"), locus=pl.col("locus") + hostile)
    sets = credible_set_table(hostile_fit).with_columns(locus=pl.lit("L12345" + hostile))
    page = visit(render_scan(loci, overview(), lambda name: asked.append(name) or hostile_fit, credible_sets=sets))
    assert asked == [f"L{row}{hostile}" for row in (29_999,)]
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


def test_a_scan_that_found_nothing(visit):
    page = visit(render_scan(loci_table(1).clear(), overview().clear(), fit_of={}.get))
    assert page.inner_text(".headline") == "No locus was found to fine-map."
