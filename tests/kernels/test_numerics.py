import numpy as np
import pytest
from reference import quadrature
from scipy import special
from small_loci import ar1, exact_locus, scores

import finelocus as fl
from finelocus.kernels import cache
from finelocus.model.effect_table import pimom_mixture


@pytest.mark.parametrize(("r", "smallest"), [(1, 0.3), (1, 0.1), (0.2, 0.3), (3, 0.25), (20, 0.18)])
def test_the_mixture_is_the_pimom_density(r, smallest):
    log_weight, mean, variance = pimom_mixture(r, smallest, 500).astype(float)
    x = np.geomspace(1.15 * smallest, 500, 2000)[:, None]
    mixture = special.logsumexp(
        log_weight - (x - mean) ** 2 / (2 * variance) - np.log(2 * np.pi * variance) / 2, axis=1
    )
    np.testing.assert_allclose(mixture, fl.PiMOM(1, r).logpdf(x[:, 0]), atol=0.006)


@pytest.mark.parametrize("tau", [0.5, 20.8, 4000])
@pytest.mark.parametrize(("z", "r"), [([3, 0, 1], 0.3), ([9, 7, 5], 0.9), ([1, -1, -1], 0.95), ([35, 30, 20], 0.7)])
def test_bayes_factors_against_quadrature(z, r, tau):
    ld, n = ar1(3, r), 20_000
    fit = fl.finemap(exact_locus(z, ld, n), effect_prior=fl.PiMOM(tau / n), engine=fl.Enumerate())
    for configuration in fit.configurations:
        if configuration.posterior > 1e-3:
            expected = quadrature.log_bayes_factor(np.array(z, float), ld, configuration.members, tau, n=n)
            assert configuration.log_bf == pytest.approx(expected, abs=0.03)


def test_a_full_cache_changes_nothing(monkeypatch):
    ld = ar1(400, 0.9)
    locus = exact_locus(scores(ld, {50: 7, 300: 5}), ld)
    roomy = fl.finemap(locus)
    monkeypatch.setattr(cache, "CACHE_BYTES", 1)
    assert np.array_equal(fl.finemap(locus).pip, roomy.pip)
