import numpy as np
import pytest
from scipy.special import logsumexp

import finelocus as fl
from finelocus.analysis.tau import FACTORS, TauEstimate, log_likelihood_curve

N = 1_000_000  # so large that the residual variance is known


def independent(z):
    return fl.Locus(z=z, ld=np.eye(len(z)), n=N, in_sample=True, statistic="score")


@pytest.mark.parametrize(("heritability", "weighted"), [(0.06, False), (0.012, True)])
def test_the_curve_agrees_with_enumeration(heritability, weighted):
    locus = fl.simulate_study(4000, 9, 2, heritability=heritability).locus()
    fit = fl.finemap(locus, weights=np.arange(9.0) if weighted else None, engine=fl.MCMC())
    factors = np.array([1, 0.01, 0.1, 0.5, 2, 5, 12])
    runs = [fit.refit(effect_prior=fit.effect_prior.scaled(factor), engine=fl.Enumerate()) for factor in factors]
    exact = np.array([logsumexp(run.log_evidence, b=run.count_prior) for run in runs])
    # A tenth of the drop that bounds the interval.
    assert log_likelihood_curve(fit, factors) == pytest.approx(exact - exact[0], abs=0.19)


@pytest.mark.parametrize("r", [1, 3])
def test_well_measured_effects_give_the_textbook_estimate(r):
    z = np.array([20, -25, 30, 22, -40, *np.zeros(20)])
    estimate = fl.estimate_tau(independent(z), r=r)
    # τ / β² is Gamma(r / 2), so with known effects the likelihood peaks at k r / 2 over Σ 1 / β².
    assert estimate.tau == pytest.approx(5 * r / 2 / np.sum(N / z[:5] ** 2), rel=0.08)
    assert estimate.interval[0] < estimate.tau < estimate.interval[1]
    assert estimate.prior == fl.PiMOM(estimate.tau, r)


def test_curves_summed_over_loci_recover_the_true_tau():
    rng, start = np.random.default_rng(0), fl.PiMOM.from_sample_size(N, r=3)
    truth, factors, total = start.scaled(3), 2.0 ** np.arange(-1, 4.5, 0.5), 0
    for _ in range(15):
        z, count = rng.standard_normal(30), rng.poisson(2)
        z[:count] += truth.sample(count, rng) * np.sqrt(N)
        total += log_likelihood_curve(fl.finemap(independent(z), count_prior="poisson:2", effect_prior=start), factors)
    lower, upper = TauEstimate.from_curve(start, factors, total).interval
    assert start.tau < lower < truth.tau < upper < 2.5 * lower


def test_a_null_locus_does_not_determine_tau():
    estimate = fl.estimate_tau(independent([0.3, *np.linspace(-1.5, 1.5, 20)]))
    assert estimate.tau is None
    assert estimate.prior == fl.PiMOM.from_sample_size(N)
    assert "do not determine τ" in str(estimate)


def test_the_tau_used_is_never_outside_a_one_sided_interval():
    estimate = fl.estimate_tau(independent([300, 400, *np.linspace(-1.5, 1.5, 20)]))
    assert not estimate.determined
    assert fl.PiMOM.from_sample_size(N).tau < estimate.interval[0] == estimate.prior.tau
    assert f"at least {estimate.prior.tau:.3g}" in str(estimate)
    assert "do not determine" not in str(estimate)


def test_the_interval_of_a_normal_curve():
    estimate = TauEstimate.from_curve(fl.PiMOM(1), FACTORS[::-1], -((np.log(FACTORS[::-1]) - 0.5) ** 2) / 2)
    assert np.log([estimate.tau, *estimate.interval]) == pytest.approx([0.5, 0.5 - 1.96, 0.5 + 1.96], abs=0.01)


@pytest.mark.parametrize(("factors", "curve"), [([0, 1, 2], [0, 0, 0]), ([1, 2, 3], [0, 0]), ([1, 1, 2], [0, 0, 0])])
def test_a_bad_curve_is_refused(factors, curve):
    with pytest.raises(fl.InputError, match="factors"):
        TauEstimate.from_curve(fl.PiMOM(1), factors, curve)
