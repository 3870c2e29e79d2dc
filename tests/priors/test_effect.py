import json
import math

import numpy as np
import pytest
from scipy import integrate, stats

from finelocus import InputError, Normal, PiMOM
from finelocus.priors.effect import effect_prior_from_dict

PRIORS = [PiMOM(0.0083), PiMOM(0.1, r=0.5), PiMOM(0.02, r=5, scale="allele"), Normal(0.15), Normal(1, "allele")]
X = np.array([-30, -0.4, -0.02, 0.05, 0.2, 3])


@pytest.mark.parametrize("r", [0.5, 1, 2, 7])
def test_the_squared_pimom_effect_is_inverse_gamma(r):
    prior, square = PiMOM(0.0083, r), stats.invgamma(r / 2, scale=0.0083)
    assert prior.logpdf(X) == pytest.approx(square.logpdf(X**2) + np.log(np.abs(X)))
    assert prior.cdf(-np.abs(X)) == pytest.approx(square.sf(X**2) / 2, rel=1e-9, abs=0)
    assert prior.probability_within(np.abs(X)) == pytest.approx(square.cdf(X**2), rel=1e-9, abs=0)


def test_normal_against_scipy():
    assert Normal(0.15).logpdf(X) == pytest.approx(stats.norm(0, 0.15).logpdf(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("prior", PRIORS)
class TestEachPrior:
    def test_density_integrates_to_the_cdf(self, prior):
        assert integrate.quad(prior.pdf, -0.1, 0.3)[0] == pytest.approx(prior.cdf(0.3) - prior.cdf(-0.1))
        assert prior.probability_within([-1, 0.2]) == pytest.approx([0, prior.cdf(0.2) - prior.cdf(-0.2)])

    def test_quantiles(self, prior):
        p = [0, 1e-12, 0.2, 0.5, 0.51, 0.99, 1]
        assert prior.cdf(prior.ppf(p)) == pytest.approx(p, rel=1e-9, abs=0)
        assert prior.ppf([0, 0.5, 1]).tolist() == [-np.inf, 0, np.inf]

    def test_samples(self, prior):
        assert stats.kstest(prior.sample(20_000, seed=1), prior.cdf).pvalue > 1e-3
        assert prior.sample(seed=2) == prior.sample(seed=2)

    def test_product_density(self, prior):
        assert prior.product_pdf([[0.1, -0.2], [0.3, 0.3]]) == pytest.approx(
            prior.pdf([0.1, 0.3]) * prior.pdf([0.2, 0.3])
        )

    def test_scaling(self, prior):
        assert prior.scaled(4).cdf(2 * X) == pytest.approx(prior.cdf(X))
        assert prior.scaled(4).square_scale == pytest.approx(4 * prior.square_scale)
        assert prior.scaled(4).scale == prior.scale

    def test_round_trip(self, prior):
        assert effect_prior_from_dict(json.loads(json.dumps(prior.to_dict()))) == prior

    def test_from_threshold(self, prior):
        assert prior.from_threshold(0.05, 0.1).probability_within(0.05) == pytest.approx(0.1)


def test_from_sample_size():
    n = 50_000
    assert PiMOM.from_sample_size(n).tau == 20.8 / n
    assert PiMOM.from_sample_size(n, r=1 + 1e-9).tau == pytest.approx(20.8 / n)
    for r in (0.5, 1, 3):  # 20.8 is rounded to three digits
        assert PiMOM.from_sample_size(n, r).probability_within(3.29 / math.sqrt(n)) == pytest.approx(0.05, abs=1e-4)
    assert Normal.from_sample_size(n).ppf(0.75) == pytest.approx(PiMOM.from_sample_size(n).ppf(0.75))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PiMOM(0), "tau is 0"),
        (lambda: PiMOM(1, r=np.nan), "r is nan"),
        (lambda: Normal("wide"), "sd is 'wide'"),
        (lambda: Normal(1, scale="z"), "scale"),
        (lambda: PiMOM.from_threshold(0.05, 1), "probability"),
        (lambda: PiMOM.from_sample_size(-5), "sample size"),
        (lambda: effect_prior_from_dict({"family": "laplace"}), "does not describe"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
