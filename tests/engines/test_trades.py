"""Trades divide a shared variant's studies among its proxies in the right proportions."""

import numpy as np
import pytest

import finelocus as fl


@pytest.mark.parametrize("correlation", [0, 0.2])
def test_trades_alone_weigh_the_divisions_exactly(correlation, monkeypatch):
    monkeypatch.setattr("finelocus.engines.mcmc.rounds.LEAPS", 0)
    ld = np.array(
        [[1, -0.993, 0], [-0.993, 1, 0], [0, 0, 1]]
    )  # the first two are too close for both to act in one study
    z = [[20, -19.9, 0], [-19.9, 20, 1], [20, -19.95, -1]]
    loci = [fl.Locus(z=own, ld=ld, n=50_000, in_sample=True, statistic="score") for own in z]

    def pips(engine):
        return np.array([fit.pip for fit in fl.finemap_traits(loci, trait_correlation=correlation, engine=engine).fits])

    exact = pips(fl.Enumerate())
    np.testing.assert_allclose(pips(fl.MCMC(target_mcse=0.004)), exact, atol=0.02)  # five errors
    monkeypatch.setattr("finelocus.engines.mcmc.rounds.TRADES", 0)
    assert np.abs(pips(fl.MCMC(max_sweeps=4000)) - exact).max() > 0.05
