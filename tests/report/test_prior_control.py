import numpy as np
import pytest
from browsing import in_both_browsers

import finelocus as fl
from finelocus.report import render_fit

SPECS = [
    *(f"{family}:{mean}" for family in ("poisson", "geometric") for mean in (0.001, 0.02, 0.3, 1, 2, 4, 10, 30)),
    *(f"fixed:{k}" for k in range(13)),
    *("binomial:0.004", "beta-binomial:1,200", "0.2,0.5,0.3", "0,0.5,0,0.5", "0.5" + ",0" * 11 + ",0.5"),
]
REWEIGHT = """async (specs) => {
  const { evidence, signals } = await unpack($("#data"));
  return specs.map((spec) => {
    const { doubt, counts, prior, pip, mcse } = reweight(evidence, spec);
    const chances = counts && signals.map((signal) => dot(counts, signal.byCount));
    const { followed } = evidence;
    return { doubt, counts, prior, chances, followed, pip: [...(pip ?? [])], mcse: [...(mcse ?? [])] };
  });
}"""


@pytest.mark.parametrize("options", [{}, {"count_prior": "0.2,0.5,0.3", "engine": fl.Enumerate()}])
def test_the_browser_reweights_as_python_does(visit, study, options):
    assert_reweights_alike(visit, fl.finemap(study.locus(), **options))


def test_untested_proxies_keep_their_share_under_every_prior(visit, thinned_fit):
    assert thinned_fit.tested_share.min() < 0.5
    assert_reweights_alike(visit, thinned_fit)


def assert_reweights_alike(visit, fit):
    results = visit(render_fit(fit)).evaluate(REWEIGHT, SPECS)
    assert 2 < sum(result["doubt"] is None for result in results) < len(SPECS) - 2
    for spec, result in zip(SPECS, results, strict=True):
        assert (result["doubt"] is None) == (fit.reweighted(spec) is not None), spec
        if result["doubt"] is None:
            other, followed = fit.with_count_prior(spec), result["followed"]
            np.testing.assert_allclose(result["counts"], other.posterior.counts, atol=1e-12)
            np.testing.assert_allclose(result["prior"][: len(other.count_prior)], other.count_prior, atol=1e-12)
            # The page holds probabilities by count to the nearest 1e-5.
            np.testing.assert_allclose(result["pip"], other.pip[followed], atol=1e-5)
            np.testing.assert_allclose(result["mcse"], other.pip_mcse[followed], atol=2e-5)
            assert np.delete(other.pip, followed).max(initial=0) < 0.001
            shown = dict(zip((signal.group for signal in fit.signals), result["chances"], strict=True))
            for signal in other.signals:
                assert shown.get(signal.group, signal.probability) == pytest.approx(signal.probability, abs=1e-5)


@in_both_browsers
def test_the_control_changes_what_is_shown(visit, fit):
    page = visit(render_fit(fit))
    page.locator("#prior-slider").press("ArrowLeft")
    other = fit.reweighted(page.input_value("#prior-spec"))
    count = other.count_posterior @ np.arange(len(other.count_posterior))
    before, after = page.locator("#live-table tbody tr").first.locator("td").all_text_contents()[1:]
    assert before != after == f"{count:.2f}"
    drawn = page.evaluate("$('#regional').data.filter((trace) => trace.yaxis === 'y2').flatMap((trace) => trace.y)")
    np.testing.assert_allclose(sorted(drawn)[-10:], np.sort(other.pip)[-10:], atol=1e-5)

    page.select_option("#prior-family", "fixed")
    hatched = page.evaluate("[...$('#prior-support').children].map((stop) => stop.className === 'unsupported')")
    assert hatched == [fit.reweighted(f"fixed:{k}") is None for k in range(fit.evidence.cap + 1)]
    page.fill("#prior-spec", "fixed:40")
    assert "do not support" in page.inner_text("#prior-status")
    for nonsense in ("poisson:-1", "0.2,0.2", "constructor:1", "", "a:b:c"):
        page.fill("#prior-spec", nonsense)
        assert page.inner_text("#prior-status").startswith("Write poisson:2")
    page.click("#other-prior button")
    assert page.locator("#live-table td").nth(2).inner_text() == before
    assert page.is_hidden("#other-prior")
