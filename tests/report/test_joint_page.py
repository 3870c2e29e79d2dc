import numpy as np
import pytest

import finelocus as fl
from finelocus.report import notebook_view, render_fit, render_joint


@pytest.fixture(scope="module")
def loci(study):
    """Two halves of one study, which share every causal variant, and a trait with none."""
    noise = np.random.default_rng(0).standard_normal(2000)
    parts = (slice(1000), study.phenotype), (slice(1000, None), study.phenotype), (slice(None), noise)
    return [fl.Locus.from_individuals(study.genotypes[s], trait[s], variants=study.variants) for s, trait in parts]


def test_the_page_says_what_is_shared_and_leads_to_each_study(visit, loci, hostile):
    joint = fl.finemap_traits(loci, names=["LDL", hostile, "Noise"], trait_correlation=0)
    page = visit(render_joint(joint, sharing_sensitivity=joint.sharing_sensitivity()))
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
    page.click("#study-choice >> text=Noise")
    page.wait_for_selector("#findings >> text=/No (probable )?signal/")
    assert page.locator("main img, main a, #prior-slider").count() == 0


def test_a_fit_of_ancestries_and_its_parts_have_pages_of_their_own(visit, loci):
    fit = fl.finemap_ancestries(loci[:2], names=["EUR", "AFR"])
    assert "Across 2 ancestries" in render_joint(fit.joint)
    for own in (fit, fit.joint.fits[1]):
        assert visit(render_fit(own)).inner_text("#methods").startswith("We jointly fine-mapped 200 variants in 2")
        assert "signal" in notebook_view(own)
