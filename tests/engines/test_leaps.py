"""Leaps carry the chains between modes that sweeps cannot connect."""

import numpy as np
import pytest

import finelocus as fl


def rival_pairs(strength):
    """Variants 0 and 1 sum to the same signal as 2 and 3 do, and no mixed pair comes near it. 4 is a proxy of 0."""
    x = np.eye(6)
    x = np.array([x[0] + x[1], x[0] - x[1], x[0] + x[2], x[0] - x[2], x[0] + x[1] + 0.1 * x[3], x[4]])
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return fl.Locus(z=strength * x[:, 0], ld=x @ x.T, n=50_000, in_sample=True, statistic="score")


def pips(correlation, engine):
    options = {"engine": engine, "weights": [1, 1, 0.3, 1, 1, 1], "count_prior": [0.1, 0.3, 0.4, 0.2]}
    if correlation is None:
        return fl.finemap(rival_pairs(20), **options).pip
    joint = fl.finemap_traits([rival_pairs(20), rival_pairs(5)], trait_correlation=correlation, **options)
    return np.array([fit.pip for fit in joint.fits])


@pytest.mark.parametrize("correlation", [None, 0, 0.3], ids=["one study", "separate", "overlapping"])
def test_leaps_alone_weigh_the_modes_exactly(correlation, monkeypatch):
    exact = pips(correlation, fl.Enumerate())
    np.testing.assert_allclose(pips(correlation, fl.MCMC(target_mcse=0.004)), exact, atol=0.02)  # five errors
    monkeypatch.setattr("finelocus.engines.mcmc.rounds.LEAPS", 0)
    assert np.abs(pips(correlation, fl.MCMC(max_sweeps=10_000)) - exact).max() > 0.1
