import numpy as np
import polars as pl
import pytest
from browsing import column, found, in_both_browsers, saved_figure
from scan_tables import loci_table, overview

import finelocus as fl
from finelocus.report import notebook_view, render_fit, render_joint, render_scan


@pytest.fixture(scope="module")
def loci(study):
    """Two halves of one study, which share every causal variant, and a trait with none."""
    noise = np.random.default_rng(0).standard_normal(2000)
    parts = (slice(1000), study.phenotype), (slice(1000, None), study.phenotype), (slice(None), noise)
    return [fl.Locus.from_individuals(study.genotypes[s], trait[s], variants=study.variants) for s, trait in parts]


@pytest.fixture(scope="module")
def joint(loci, hostile):
    return fl.finemap_traits(loci, names=["LDL", hostile, "Noise"], trait_correlation=0)


@pytest.fixture(scope="module")
def html(joint):
    return render_joint(joint, sharing_sensitivity=joint.sharing_sensitivity())


@pytest.fixture(scope="module")
def crossed():
    """The first trait has rs0 and, weakly, rs2. The second has rs1 and rs0, in that order of strength."""
    variants = pl.select(variant_id=pl.format("rs{}", pl.int_range(30)))
    scores = ([20, 0, 3.4], [7, 12, 0])
    loci = [
        fl.Locus(z=np.append(z, np.zeros(27)), ld=np.eye(30), n=5000, in_sample=True, variants=variants) for z in scores
    ]
    return fl.finemap_traits(loci, names=["A", "B"], trait_correlation=0)


@pytest.fixture(scope="module")
def crossed_page(visit, crossed):
    return visit(render_joint(crossed, sensitivity=crossed.combined.sensitivity()))


def test_the_page_says_what_is_shared_and_leads_to_each_study(visit, joint, html, hostile):
    page = visit(html)
    opening = page.inner_text("#overall")
    assert f"LDL and {hostile} probably share a causal variant" in opening
    assert "LDL and Noise probably share no causal variant" in opening
    assert hostile in page.text_content("#studies")
    shown = [float(text.strip("<>")) for text in page.locator("#acting td.shaded").all_text_contents()]
    np.testing.assert_allclose(shown, joint.acting_probability.ravel(), atol=1e-3)
    assert page.locator("#sharing-priors tbody tr").count() == 3
    assert "on more than one trait with prior probability 0.2" in page.inner_text("#methods")

    page.fill("#prior-spec", "poisson:2")
    counts = joint.combined.evidence.posterior(
        fl.CountPrior.poisson(2).log_pmf(joint.combined.evidence.cap, 200)
    ).counts
    assert page.locator("#live-table td").nth(2).inner_text() == f"{counts @ np.arange(len(counts)):.2f}"
    assert "The sharing tables and each study stay as fitted" in page.inner_text("#other-prior")
    assert "do not follow the prior control" in page.inner_text("#sharing")
    page.click("#study-choice >> text=Noise")
    page.wait_for_selector("#findings >> text=/No (probable )?signal/")
    assert page.locator("main img, main a, #prior-slider").count() == 0


def test_verdicts_on_the_prior_are_given(crossed_page):
    assert "Signal 3 (rs2) depends on the prior" in crossed_page.inner_text("#overall .doubts")
    assert column(crossed_page, "#sensitivity > .scroll", "Verdict") == ["robust", "robust", "prior-dependent"]


def test_a_signal_keeps_its_number_and_colour_in_every_tab(crossed_page, crossed):
    assert [s.lead for s in crossed.fits[1].signals] == [1, 0]
    colours = """Object.fromEntries($('#regional').data.filter((t) => t.name?.startsWith('Set'))
        .map((t) => [t.hovertext[0].match(/rs\\d+/)[0], [t.name, t.marker.color]]))"""
    together = crossed_page.evaluate(colours)
    crossed_page.click("#study-choice >> text='B'")
    assert crossed_page.evaluate(colours) == together == {"rs0": ["Set 1", "#d55e00"], "rs1": ["Set 2", "#009e73"]}
    assert "Signal 2 is led by rs1" in crossed_page.inner_text("#findings")
    assert found(crossed_page, "#variants", "set 2", "Variant") == ["rs1"]
    crossed_page.click("#study-choice >> text=All together")


def test_a_saved_figure_of_the_studies_has_its_key(crossed_page):
    saved = saved_figure(crossed_page, "studies")
    assert "PIP of a credible set" in saved
    assert "Count prior" in saved


def test_what_was_not_measured_is_not_zero(visit, crossed, monkeypatch):
    acting, shared = crossed.acting_probability.copy(), crossed.shared_probability.copy()
    acting[0, 1] = shared[0, 1] = shared[1, 0] = np.nan
    monkeypatch.setattr(type(crossed), "acting_probability", acting)
    monkeypatch.setattr(type(crossed), "shared_probability", shared)
    page = visit(render_joint(crossed))
    assert column(page, "#acting", "B")[0] == column(page, "#shared", "B")[0] == "not measured"
    assert "Whether A and B share a causal variant is not known" in page.inner_text("#overall")


@in_both_browsers
def test_a_scan_shows_its_joint_loci(visit, crossed):
    page = visit(render_scan(loci_table(1), overview(), lambda name: crossed))
    page.click("#loci a")
    page.wait_for_selector("#locus #acting")
    page.click("#study-choice >> text='B'")
    assert "Signal 2 is led by rs1" in page.inner_text("#findings")


def test_a_fit_of_ancestries_and_its_parts_have_pages_of_their_own(loci):
    fit = fl.finemap_ancestries(loci[:2], names=["EUR", "AFR"])
    assert "Across 2 ancestries" in render_joint(fit.joint)
    for own in (fit, fit.joint.fits[1]):
        assert "We jointly fine-mapped 200 variants in 2" in render_fit(own)
        assert "signal" in notebook_view(own)
