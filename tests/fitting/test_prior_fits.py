"""Every kind of prior reaches both engines, checked against calculations that share no code with them."""

import runpy
from itertools import combinations, islice
from pathlib import Path

import numpy as np
import pytest
from reference import quadrature
from scipy.stats import multivariate_normal

import finelocus as fl

VALIDATION = Path(__file__).parents[2] / "validation"
N, TAU_Z = 20_000, 20.8
LD = 0.6 ** np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
Z = LD @ [0, 4.2, 0, -3.8, 0] + [0.5, -0.2, 0.3, 0.1, -0.6]
Q = [0.3, 0.4, 0.3]
both_engines = pytest.mark.parametrize("engine", [fl.Enumerate(), fl.MCMC()], ids=["enumerate", "mcmc"])


def small_locus(**statistics):
    return fl.Locus(**(statistics or {"z": Z}), ld=LD, n=N, in_sample=True, statistic="score")


def assert_agrees(fit, pip, counts):
    # Five Monte Carlo errors, plus a floor for the mixture that stands in for piMOM.
    assert np.all(np.abs(fit.pip - pip) < 5 * fit.pip_mcse + 0.004)
    assert fit.count_posterior == pytest.approx(counts, abs=5 * fit.pip_mcse.max() + 0.004)


@both_engines
@pytest.mark.parametrize("q", [[0, 0, 1], [0.5, 0, 0.5], [0, 1], [0, 0.9, 0, 0.1], [1, 0]], ids=str)
def test_excluded_counts(engine, q):
    fit = fl.finemap(small_locus(), count_prior=q, engine=engine)
    assert_agrees(fit, *quadrature.posterior(Z, LD, q, TAU_Z, n=N)[:2])
    assert not fit.count_posterior[np.equal(q, 0)].any()


@both_engines
@pytest.mark.parametrize("weights", [[20, 1, 5, 0.5, 10], [1, 0, 1, 2, 1]], ids=str)
def test_weights(engine, weights):
    fit = fl.finemap(small_locus(), count_prior=Q, weights=weights, engine=engine)
    assert_agrees(fit, *quadrature.posterior(Z, LD, Q, TAU_Z, n=N, weights=weights)[:2])
    if 0 in weights:
        assert fit.pip[1] == 0
        assert "zero weight" in fit.variants["status"][1]
        assert any("zero weight" in warning for warning in fit.warnings)


@both_engines
@pytest.mark.parametrize(("tau", "r"), [(5, 0.3), (20, 2), (40, 3.5), (200, 20)])
def test_any_r(engine, tau, r):
    fit = fl.finemap(small_locus(), count_prior=Q, effect_prior=fl.PiMOM(tau / N, r), engine=engine)
    assert_agrees(fit, *quadrature.posterior(Z, LD, Q, tau, r, n=N)[:2])


@both_engines
def test_the_per_allele_scale(engine):
    se = np.array([0.01, 0.05, 0.02, 0.015, 0.03])
    prior = fl.PiMOM(0.008, scale="allele")
    fit = fl.finemap(small_locus(beta=Z * se, se=se), count_prior=Q, effect_prior=prior, engine=engine)
    assert_agrees(fit, *quadrature.posterior(Z, LD, Q, prior.tau / se**2, n=N)[:2])


@both_engines
def test_the_normal_prior(engine):
    pip, counts, variance = np.zeros(5), np.zeros(3), 25
    for k, q in enumerate(Q):
        for members in (every := list(map(list, combinations(range(5), k)))):
            mass = q / len(every) * multivariate_normal.pdf(Z, cov=LD + variance * LD[:, members] @ LD[members])
            pip[members] += mass
            counts[k] += mass
    fit = fl.finemap(small_locus(), count_prior=Q, effect_prior=fl.Normal(np.sqrt(variance / N)), engine=engine)
    assert_agrees(fit, pip / counts.sum(), counts / counts.sum())


def test_fifteen_signals_get_fifteen_sets():
    study = fl.simulate_study(8000, 1500, 15, heritability=0.2)
    sets = fl.finemap(study.locus()).credible_sets
    assert len(sets) == 15
    r = np.corrcoef(study.genotypes[:, [*study.causal, *(found.lead for found in sets)]].T)[:15, 15:]
    assert np.all(np.abs(r).max(axis=1) > 0.9)  # each causal variant has a set, whose coverage calibration checks


@both_engines
@pytest.mark.parametrize("z", [(6.0, -2.5), (-5.0, -4.5)], ids=str)
def test_effects_against_a_grid(engine, z):
    z, ld, se = np.array(z), np.array([[1, 0.3], [0.3, 1]]), np.array([0.02, 3.0])
    locus = fl.Locus(beta=z * se, se=se, ld=ld, n=N, in_sample=True, statistic="score")
    table = fl.finemap(locus, count_prior=Q, engine=engine).variants
    # The prior on each effect, with a spike at the middle of the grid for its absence.
    grid = np.linspace(-12, 12, 1201)
    absent, a, b = np.abs(grid) < 1e-9, grid[:, None], grid[None]
    with np.errstate(divide="ignore", invalid="ignore"):
        prior = np.where(absent, 1, np.sqrt(TAU_Z / np.pi) / grid**2 * np.exp(-TAU_Z / grid**2) * (grid[1] - grid[0]))
    share = np.array([Q[0], Q[1] / 2, Q[2]])[2 - np.add.outer(absent * 1, absent * 1)]
    mass = share * np.outer(prior, prior) * np.exp(a * z[0] + b * z[1] - (a**2 + b**2) / 2 - ld[0, 1] * a * b)
    for j, row in enumerate(table.iter_rows(named=True)):
        for name, marginal in (("effect_averaged", mass.sum(axis=1 - j)), ("effect", mass.sum(axis=1 - j) * ~absent)):
            p = marginal / marginal.sum()
            mean, interval = p @ grid, grid[np.searchsorted(np.cumsum(p), [0.025, 0.975])]
            found = [row[f"{name}_{part}"] / se[j] for part in ("mean", "sd", "lower", "upper")]
            # A tenth of a standard error.
            assert found == pytest.approx([mean, np.sqrt(p @ (grid - mean) ** 2), *interval], abs=0.1)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_calibration_script_at_toy_size(weighted):
    tables = runpy.run_path(str(VALIDATION / "calibration.py"))["results"](20, weighted)["tables"]
    assert max(abs(row[-1]) for rows in tables.values() for row in rows) < 3.5


@pytest.mark.parametrize("source", ["simulated", "panel"])
def test_the_reweighting_script_at_toy_size(source):
    script = runpy.run_path(str(VALIDATION / "reweighting.py"))
    if source == "panel" and not script["PANEL"].is_dir():
        pytest.skip("../shared/panel is absent")
    loci = islice(script["panel_loci"](script["PANEL"]), 2) if source == "panel" else [fl.simulate_study().locus()]
    gaps, enough = script["results"](loci)
    assert gaps.max() <= script["TARGET"]
    assert enough.any()
