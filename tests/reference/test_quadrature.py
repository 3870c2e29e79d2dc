"""The reference against a plain, even grid over scipy.stats densities."""

import numpy as np
import pytest
from reference.quadrature import log_bayes_factor, posterior
from scipy import integrate, special, stats

ACCURACY = 1e-4


def log_pimom(effect, tau, r):
    return stats.invgamma.logpdf(effect**2, r / 2, scale=tau) + np.log(np.abs(effect))


def plain_grid(z, ld, tau, r, limit, step):
    axis = np.arange(-limit + step / 2, limit, step)
    effects = np.ix_(*[axis] * len(z))
    value = 0
    for i, effect in enumerate(effects):
        value = value + effect * z[i] + log_pimom(effect, tau, r) - ld[i][i] * effect**2 / 2
        for j in range(i):
            value = value - ld[i][j] * effect * effects[j]
    return special.logsumexp(value) + len(z) * np.log(step)


@pytest.mark.parametrize("r", [0.5, 1, 4])
@pytest.mark.parametrize("tau", [0.5, 20.8, 4000])
@pytest.mark.parametrize("z", [0, 2.5, -6, 40])
def test_one_member(z, tau, r):
    expected = plain_grid([z], [[1]], tau, r, 60, 0.005)
    assert log_bayes_factor([z], [[1]], [0], tau, r) == pytest.approx(expected, abs=ACCURACY)


@pytest.mark.parametrize("tau", [0.5, 20.8, 4000])
@pytest.mark.parametrize(("z", "rho"), [([0, 0], 0.98), ([40, 39.2], 0.98), ([9, -8], -0.95), ([3, -4], 0.5)])
def test_two_members(z, rho, tau):
    ld = [[1, rho], [rho, 1]]
    expected = plain_grid(z, ld, tau, 1, 75, 0.08 if tau < 1 else 0.25)
    assert log_bayes_factor(z, ld, [0, 1], tau) == pytest.approx(expected, abs=ACCURACY)


@pytest.mark.parametrize("tau", [20.8, 400])
def test_three_correlated_members(tau):
    ld = np.array([[1, 0.9, -0.6], [0.9, 1, -0.5], [-0.6, -0.5, 1]])
    z = ld @ [7, 0, 4]
    assert log_bayes_factor(z, ld, [2, 0, 1], tau) == pytest.approx(plain_grid(z, ld, tau, 1, 28, 0.35), abs=ACCURACY)


def test_independent_members_multiply():
    z, tau = [40, 0.3, -5], [0.5, 4000, 20.8]
    alone = sum(log_bayes_factor(z, np.eye(3), [j], tau) for j in range(3))
    assert log_bayes_factor(z, np.eye(3), [0, 1, 2], tau) == pytest.approx(alone, abs=ACCURACY)


@pytest.mark.parametrize(("z", "n"), [([4, 1], 40), ([12, 9], 300), ([40, 25], 2000), ([7, 3], 500_000)])
def test_residual_variance(z, n):
    ld, nu = [[1, 0.6], [0.6, 1]], n - 1
    centre = (1 - z @ np.linalg.solve(ld, z) / nu) ** -0.5
    u = centre * np.exp(np.linspace(-9, 7, 41) / np.sqrt(2 * nu))
    given_u = [log_bayes_factor(value * np.array(z), ld, [0, 1], 20.8) for value in u]
    terms = stats.chi.logpdf(u, nu, scale=nu**-0.5) + np.log(u) + given_u
    expected = terms.max() + np.log(integrate.trapezoid(np.exp(terms - terms.max()), np.log(u)))
    assert log_bayes_factor(z, ld, [0, 1], 20.8, n=n) == pytest.approx(expected, abs=ACCURACY)


def test_posterior_shares_mass_and_bans_near_duplicates():
    z, ld = [5, 4.9, 4], np.array([[1, 0.995, 0], [0.995, 1, 0], [0, 0, 1]])
    a, b, c = (np.exp(log_bayes_factor(z, ld, [j], 20.8)) for j in range(3))
    pip, counts, log_evidence = posterior(z, ld, [0.2, 0.5, 0.3], 20.8, weights=[3, 2, 1])
    evidence = np.array([1, (3 * a + 2 * b + c) / 6, (3 * a * c + 2 * b * c) / 11])
    joint = evidence * [0.2, 0.5, 0.3]
    assert log_evidence == pytest.approx(np.log(evidence), abs=ACCURACY)
    assert counts == pytest.approx(joint / joint.sum(), abs=ACCURACY)
    assert pip[0] == pytest.approx((0.5 * 3 * a / 6 + 0.3 * 3 * a * c / 11) / joint.sum(), abs=ACCURACY)
