import numpy as np
import pytest
from scipy import stats

from finelocus import ConfigurationPrior, PiMOM
from finelocus.priors.summary import count_table, effect_table, overview_table


def test_tables_of_a_weighted_vector():
    prior = ConfigurationPrior([0.1, 0.6, 0.3], 3, {1: [3, 2, 1]})
    assert count_table(prior).to_numpy() == pytest.approx(np.array([[0, 0.1, 1], [1, 0.6, 0.9], [2, 0.3, 0.3]]))
    assert overview_table(prior).row(0) == pytest.approx((3, 1.2, 0.9, 0.4, 0.3, 0.5))


def test_an_open_ended_prior_is_shown_until_its_tail_is_small():
    table = count_table(ConfigurationPrior("poisson:1", 1000))
    assert table["at_least"].to_numpy() == pytest.approx(stats.poisson(1).sf(np.arange(-1, 6)))


def test_effect_table():
    assert effect_table(PiMOM.from_threshold(0.05), [0.05], n=10_000).row(0) == pytest.approx((0.05, 0.01, 5))
    assert effect_table(PiMOM(1, scale="allele"), n=10_000).columns == ["effect", "probability_within"]
