from itertools import combinations
from math import comb, log, prod

import numpy as np
import pytest

from finelocus import ConfigurationPrior, CountPrior, InputError, posterior_from_bayes_factors
from finelocus.priors.configuration import log_elementary_symmetric

WEIGHTS = [3, 1e-6, 0.5, 40, 1, 2]
SUBSETS = [c for k in range(7) for c in combinations(range(6), k)]


def brute_force(q, weights):
    def score(c):
        at_count = weights.get(len(c)) if isinstance(weights, dict) else weights
        return prod(at_count[j] for j in c) if at_count else 1

    return {c: q[len(c)] * score(c) / sum(map(score, combinations(range(6), len(c)))) for c in SUBSETS}


def marginals(table):
    return [sum(p for c, p in table.items() if j in c) for j in range(6)]


@pytest.mark.parametrize("weights", [None, WEIGHTS, {1: WEIGHTS, 2: WEIGHTS[::-1], 5: WEIGHTS}])
@pytest.mark.parametrize("spec", ["poisson:2", "0,0,1", "0.5,0,0.5", "fixed:0", "fixed:6", "binomial:0.4"])
def test_priors_and_posteriors_against_brute_force(spec, weights):
    table = brute_force(CountPrior.parse(spec).pmf(6, 6), weights)
    bayes_factors = dict(zip(SUBSETS, np.random.default_rng(0).lognormal(0, 3, 64), strict=True))
    total = sum(table[c] * bayes_factors[c] for c in SUBSETS)
    expected = {c: table[c] * bayes_factors[c] / total for c in SUBSETS}
    for prior in (ConfigurationPrior(spec, 6, weights), ConfigurationPrior.from_table(table, 6, spec)):
        assert {c: prior.probability(c[::-1]) for c in SUBSETS} == pytest.approx(table, rel=1e-10, abs=0)
        assert prior.inclusion == pytest.approx(marginals(table), rel=1e-10, abs=0)
        assert prior.expected_count == pytest.approx(sum(marginals(table)))
        posterior = posterior_from_bayes_factors(bayes_factors, prior)
        assert posterior.configurations == pytest.approx(expected)
        assert posterior.pip == pytest.approx(marginals(expected))
        joint = np.nan_to_num(posterior.count_prior * np.exp(posterior.log_evidence))
        assert posterior.count_posterior == pytest.approx(joint / total)


def test_elementary_symmetric_against_exact_integers():
    exponents = np.random.default_rng(0).integers(0, 300, 200).tolist()
    exact = [1] + [0] * 12
    for exponent in exponents:
        exact = [a + 10**exponent * b for a, b in zip(exact, [0, *exact], strict=False)]
    assert log_elementary_symmetric(10.0 ** np.array(exponents), 12) == pytest.approx(list(map(log, exact)), rel=1e-13)
    assert np.exp(log_elementary_symmetric([2, 0, 3], 4)) == pytest.approx([1, 5, 6, 0, 0])


def test_100_000_variants():
    size = 100_000
    assert log_elementary_symmetric(np.ones(size), 30)[30] == pytest.approx(log(comb(size, 30)), rel=1e-11)
    weights = 10 ** np.random.default_rng(0).uniform(-200, 0, size)
    weights[7] = 1e100
    prior = ConfigurationPrior("poisson:1", size, weights)
    assert prior.inclusion.sum() == pytest.approx(1, rel=1e-9)
    assert prior.inclusion[7] == pytest.approx(1 - np.exp(-1), rel=1e-9)
    assert prior.inclusion.min() > 0
    with pytest.raises(InputError, match="limit"):
        _ = ConfigurationPrior("binomial:0.5", size, weights).inclusion


def test_a_zero_weight_excludes_a_variant_and_says_so():
    with pytest.warns(UserWarning, match="excludes 1 of 3"):
        prior = ConfigurationPrior("poisson:2", 3, [2, 0, 1])
    assert prior.probability([1]) == prior.probability([0, 1, 2]) == prior.inclusion[1] == 0
    assert prior.inclusion[[0, 2]] == pytest.approx(ConfigurationPrior("poisson:2", 2, [2, 1]).inclusion)
    assert "excludes" in posterior_from_bayes_factors({(): 1, (0,): 2, (2,): 2, (0, 2): 1}, prior).warnings[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 values for 3 variants"),
        ([1, -1, 1], "negative"),
        ([1, None, 1], "missing"),
        ([0, 0, 0], "all zero"),
        (["a", 1, 1], "numbers"),
        ([1, 0, 0], "fewer variants have a weight"),
        ({2: [1, 0, 0]}, "fewer variants have a weight"),
        ({4: [1, 1, 1]}, "above the number of variants"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(InputError, match=message):
        ConfigurationPrior([0.2, 0.5, 0.3], 3, weights)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({(): 0.2, (0,): 0.5, (1,): 0.5, (0, 1): 0.3}, "given to each configuration"),
        ({(): 0.2, (0,): 0.5}, "sum to 0.7, not 1"),
        ({(): 1.1, (0,): -0.1}, "negative mass"),
        ({(): 0.2, (0,): 0.8}, "size 1 sum to 0.8, but q_1 is 0.5"),
        ({(0, 1): 0.5, (1, 0): 0.5}, "twice"),
        ({(0, 0): 1}, "repeats"),
        ({(2,): 1}, "outside"),
        ({(-1,): 1}, "outside"),
        ({0: 1}, "not a configuration"),
        ({(): np.nan}, "finite"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(InputError, match=message):
        ConfigurationPrior.from_table(table, 2, [0.2, 0.5, 0.3])


def test_mass_above_the_number_of_variants():
    with pytest.raises(InputError, match="above the number of variants"):
        ConfigurationPrior([0.2, 0.5, 0.3], 1)
