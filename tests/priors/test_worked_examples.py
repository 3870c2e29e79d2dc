"""Worked examples small enough to check by hand, to the digits at which they are usually quoted."""

from itertools import combinations
from math import comb, log

import pytest

import finelocus as fl

BAYES_FACTORS = {(): 1, (0,): 8, (1,): 2, (0, 1): 4}


def test_four_variants():
    prior = fl.ConfigurationPrior(fl.CountPrior([0.2, 0.5, 0.3, 0, 0]), n_variants=4)
    assert [prior.n_configurations(k) for k in range(3)] == [1, 4, 6]
    assert [prior.probability(c) for c in ([], [1], [0, 2], [0, 1, 2])] == pytest.approx([0.2, 0.125, 0.05, 0])
    assert sum(prior.probability(c) for k in range(5) for c in combinations(range(4), k)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("q", "priors", "weights", "total", "pip"),
    [
        ([0.5, 0.4, 0.1], [0.5, 0.2, 0.2, 0.1], [0.5, 1.6, 0.4, 0.4], 2.9, [0.690, 0.276]),
        ([0.1, 0.5, 0.4], [0.1, 0.25, 0.25, 0.4], [0.1, 2.0, 0.5, 1.6], 4.2, [0.857, 0.500]),
    ],
)
def test_two_count_priors(q, priors, weights, total, pip):
    prior = fl.ConfigurationPrior(fl.CountPrior(q), n_variants=2)
    posterior = fl.posterior_from_bayes_factors(BAYES_FACTORS, prior)
    assert [prior.probability(c) for c in BAYES_FACTORS] == pytest.approx(priors)
    assert posterior.log_bayes_factor == pytest.approx(log(total))
    assert [p * total for p in posterior.configurations.values()] == pytest.approx(weights)
    assert posterior.pip == pytest.approx(pip, abs=5e-4)
    assert posterior.log_evidence == pytest.approx([0, log(5), log(4)])


def test_count_posterior():
    posterior = fl.posterior_from_bayes_factors(BAYES_FACTORS, fl.ConfigurationPrior([0.5, 0.4, 0.1], 2))
    assert posterior.count_posterior == pytest.approx([0.172, 0.690, 0.138], abs=5e-4)


def test_weights_at_one_count():
    prior = fl.ConfigurationPrior(fl.CountPrior([0.1, 0.6, 0.3]), n_variants=3, weights={1: [3, 2, 1]})
    probabilities = [prior.probability(c) for k in range(3) for c in combinations(range(3), k)]
    assert probabilities == pytest.approx([0.1, 0.3, 0.2, 0.1, 0.1, 0.1, 0.1])
    assert prior.inclusion == pytest.approx([0.5, 0.4, 0.3])
    assert [prior.inclusion.sum(), prior.expected_count] == pytest.approx([1.2, 1.2])


def test_exercise_singleton():
    assert fl.ConfigurationPrior([0.6, 0.4], 5).probability([3]) == pytest.approx(0.08)


def test_exercise_expected_count():
    prior = fl.ConfigurationPrior([0.2, 0.5, 0.3], 4)
    assert prior.expected_count == pytest.approx(1.1)
    assert prior.inclusion == pytest.approx([0.275] * 4)


def test_exercise_independent_inclusion_is_binomial():
    m, pi = 5, 0.3
    table = {c: pi**k * (1 - pi) ** (m - k) for k in range(m + 1) for c in combinations(range(m), k)}
    binomial = fl.ConfigurationPrior(fl.CountPrior.binomial(pi), m)
    assert {c: binomial.probability(c) for c in table} == pytest.approx(table)
    assert binomial.expected_count == pytest.approx(m * pi)
    expected = [comb(m, k) * pi**k * (1 - pi) ** (m - k) for k in range(m + 1)]
    assert fl.ConfigurationPrior.from_table(table, m).count_prior.pmf(m, m) == pytest.approx(expected)


def test_exercise_the_pair_moves_a_weak_variant():
    priors = (fl.ConfigurationPrior(q, 2) for q in ([0.6, 0.4, 0], [0.5, 0.4, 0.1], [0.2, 0.4, 0.4]))
    pips = [fl.posterior_from_bayes_factors(BAYES_FACTORS, prior).pip[1] for prior in priors]
    assert pips == pytest.approx([0.4 / 2.6, 0.8 / 2.9, 2.0 / 3.8])


def test_tau_from_a_threshold():
    prior = fl.PiMOM.from_threshold(0.05, probability=0.01)
    assert prior.tau == pytest.approx(0.008293621, abs=5e-10)
    assert round(prior.tau, 4) == 0.0083
    assert prior.cdf(0.05) - prior.cdf(-0.05) == pytest.approx(0.01)


def test_pimom_against_wakefield():
    pimom, normal = fl.PiMOM(tau=0.0083, r=1), fl.Normal(sd=0.15)
    assert pimom.pdf(0) == 0
    assert normal.pdf(0) == pytest.approx(2.6596, abs=5e-5)
    assert pimom.pdf(0.8) > 1e4 * normal.pdf(0.8)
    assert pimom.pdf(100) / pimom.pdf(200) == pytest.approx(4)  # Cauchy-like tails
