import numpy as np
import pytest

from finelocus import ConfigurationPrior, InputError, posterior_from_bayes_factors

PRIOR = ConfigurationPrior([0.5, 0.4, 0.1], 2)


def test_omitted_configurations_are_refused_or_flagged():
    table = {(): 1, (0,): 8, (0, 1): 4}
    with pytest.raises(InputError, match=r"omits.*0\.2, such as \(1,\)"):
        posterior_from_bayes_factors(table, PRIOR)
    with pytest.warns(UserWarning, match="omits"):
        posterior = posterior_from_bayes_factors(table, PRIOR, allow_missing=True)
    assert posterior.missing_prior_mass == pytest.approx(0.2)
    assert posterior.pip == pytest.approx([0.8, 0.16])
    assert np.isnan(posterior.log_evidence[1])
    assert "omits" in posterior.warnings[0]


def test_an_omission_too_small_to_show_in_the_sum_is_refused():
    with pytest.raises(InputError, match="omits"):
        posterior_from_bayes_factors({(): 1, (0,): 8, (1,): 2}, ConfigurationPrior([0.5, 0.5, 1e-30], 2))


def test_configurations_without_prior_mass_may_be_omitted():
    posterior = posterior_from_bayes_factors({(0,): 8, (1,): 2}, ConfigurationPrior("fixed:1", 2))
    assert posterior.pip == pytest.approx([0.8, 0.2])
    assert posterior.warnings == ()


def test_logs_beyond_double_precision():
    table = {(): 0, (0,): 5000 + np.log(3), (1,): 5000, (0, 1): -np.inf}
    assert posterior_from_bayes_factors(table, PRIOR, log=True).pip == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(("value", "message"), [(-1, "negative"), (np.inf, "finite"), (np.nan, "finite"), (0, "of 0")])
def test_bad_bayes_factors(value, message):
    with pytest.raises(InputError, match=message):
        posterior_from_bayes_factors({(): 0, (0,): value, (1,): 0, (0, 1): 0}, PRIOR)
