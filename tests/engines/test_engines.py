"""Both engines against quadrature and each other, and what must not change an answer."""

import numpy as np
import pytest
from base_fixture import CAUSAL, N, base
from reference import quadrature
from small_loci import ar1, assert_agree, exact_locus, members, scores

import finelocus as fl
from finelocus.engines.mcmc import rounds
from finelocus.kernels.tally import DOWN

Q = [0.3, 0.35, 0.25, 0.1]


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize(("effects", "r"), [({}, 0.8), ({3: 4}, 0.95), ({1: 5, 5: 4}, 0.8), ({2: 7, 3: -6}, 0.85)])
def test_against_quadrature(effects, r, n):
    ld = ar1(7, r)
    z = scores(ld, effects, seed=3)
    pip, counts, log_evidence = quadrature.posterior(z, ld, Q, 20.8, n=n)
    exact = fl.finemap(exact_locus(z, ld, n), count_prior=Q, engine=fl.Enumerate())
    sampled = fl.finemap(exact_locus(z, ld, n), count_prior=Q, engine=fl.MCMC())
    np.testing.assert_allclose(exact.pip, pip, atol=0.002)
    np.testing.assert_allclose(exact.log_evidence, log_evidence, atol=0.02)
    np.testing.assert_allclose(sampled.pip, pip, atol=0.03)
    np.testing.assert_allclose(sampled.count_posterior, counts, atol=0.03)
    assert np.all(np.abs(sampled.log_evidence - log_evidence) < 4 * sampled.log_evidence_mcse + 0.05)


@pytest.fixture
def small_pool(monkeypatch):
    """Only 16 variants enter the pool, so much of the posterior is reached through outsiders."""
    learnt = rounds.pooled

    def with_a_small_pool(runner, states):
        runner.seen[8:] = 0
        return learnt(runner, states)

    monkeypatch.setattr(rounds, "pooled", with_a_small_pool)
    monkeypatch.setattr(rounds, "MAX_PIP_OUTSIDE_POOL", 1.0)


def test_outsiders_give_the_variants_beyond_the_pool_their_due(small_pool):
    ld = ar1(70, 0.6)
    locus = exact_locus(scores(ld, {10: 2}, seed=1), ld)
    options = {"count_prior": [0, 0.001, 0.02, 0.979]}
    exact = fl.finemap(locus, engine=fl.Enumerate(), **options)
    sampled = fl.finemap(locus, engine=fl.MCMC(target_mcse=0.002), **options)
    assert np.sort(exact.pip)[:-16].sum() > 0.1
    np.testing.assert_allclose(sampled.pip, exact.pip, atol=0.01)  # five errors
    np.testing.assert_allclose(sampled.count_posterior, exact.count_posterior, atol=0.01)


@pytest.mark.parametrize("correlation", [0, 0.4])
def test_outsiders_do_so_in_a_joint_fit(small_pool, correlation):
    ld = ar1(50, 0.6)
    loci = [exact_locus(scores(ld, {10: 2}, seed), ld) for seed in range(2)]
    options = {"count_prior": [0, 0.01, 0.99], "trait_correlation": correlation}
    exact = fl.finemap_traits(loci, engine=fl.Enumerate(), **options)
    sampled = fl.finemap_traits(loci, engine=fl.MCMC(target_mcse=0.003), **options)
    assert np.sort(exact.combined.pip)[:-16].sum() > 0.05
    for ours, theirs in zip((sampled.combined, *sampled.fits), (exact.combined, *exact.fits), strict=True):
        np.testing.assert_allclose(ours.pip, theirs.pip, atol=0.015)  # five errors


def test_the_chains_enter_a_count_whose_evidence_the_walks_overstated(monkeypatch):
    walk = rounds.walk_counts

    def misled(runner, *arguments):
        walk(runner, *arguments)
        tally = runner.tally
        tally.log_odds[(tally.events[:, 1] == 2) & (tally.events[:, 2] >= DOWN)] = 100

    monkeypatch.setattr(rounds, "walk_counts", misled)
    ld = ar1(20, 0.8)
    locus = exact_locus(scores(ld, {10: 12}, seed=1), ld)
    sampled = fl.finemap(locus, count_prior=Q, engine=fl.MCMC())
    assert sampled.converged
    exact = fl.finemap(locus, count_prior=Q, engine=fl.Enumerate())
    np.testing.assert_allclose(sampled.count_posterior, exact.count_posterior, atol=0.05)


def tagged_pair(strength):
    """Variants 0 and 1 are causal, and variant 2 tags their sum almost as well as they explain it together."""
    rng = np.random.default_rng(5)
    x = rng.standard_normal((9, 20_000))
    x[2] = x[0] + x[1] + 0.45 * x[2]
    x[3], x[4] = x[0] + 0.3 * x[3], x[2] + 0.4 * x[4]
    ld = np.corrcoef(x)
    return ld[:, :2].sum(axis=1) * strength, ld


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 500}])
@pytest.mark.parametrize("seed", range(3))
def test_the_sampler_crosses_between_modes(origin, seed):
    z, ld = tagged_pair(6.5 if "in_sample" in origin else 7)
    locus = fl.Locus(z=z, ld=ld, n=N, **origin)
    exact = fl.finemap(locus, engine=fl.Enumerate())
    assert min(exact.pip[1], exact.pip[2]) > 0.1
    assert_agree(fl.finemap(locus, engine=fl.MCMC(), seed=seed), exact)


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 500}])
def test_a_long_run_weighs_a_pair_against_its_tag_exactly(origin):
    z, ld = tagged_pair(6.5 if "in_sample" in origin else 7)
    locus = fl.Locus(z=z, ld=ld, n=N, **origin)
    exact = fl.finemap(locus, engine=fl.Enumerate())
    sampled = fl.finemap(locus, engine=fl.MCMC(target_mcse=0.002))
    assert sampled.converged
    np.testing.assert_allclose(sampled.pip, exact.pip, atol=0.01)  # five errors
    np.testing.assert_allclose(sampled.count_posterior, exact.count_posterior, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_is_found_beside_its_exact_sum(seed):
    """Variant 2 is the sum of the causal pair, so that it is the best partner of each. Others are significant too."""
    x = np.random.default_rng(1).standard_normal((12, 5000))
    x[2] = x[0] + 0.5 * x[1] + 0.25 * x[2]
    ld = np.corrcoef(x)
    locus = exact_locus(ld[:, [0, 1, 5, 8]] @ [14, 7, 8, 7], ld)
    exact = fl.finemap(locus, engine=fl.Enumerate())
    assert min(exact.pip[1], exact.pip[2]) > 0.05
    assert_agree(fl.finemap(locus, engine=fl.MCMC(), seed=seed), exact)


def test_a_hopeless_run_ends_early_and_says_so():
    z, ld = tagged_pair(6.5)
    fit = fl.finemap(exact_locus(z, ld), engine=fl.MCMC(target_mcse=1e-5, max_sweeps=20_000))
    assert 2000 < fit.evidence.sweeps.sum() < 10_000  # it has a fair try, and does not spend the rest
    assert not fit.converged
    assert any("budget" in warning for warning in fit.warnings)


def test_an_indefinite_triple_counts_for_nothing():
    ld = np.array([[1, 0.9, 0.9], [0.9, 1, 0.5], [0.9, 0.5, 1]])
    for engine in fl.Enumerate(), fl.MCMC():
        fit = fl.finemap(fl.Locus(z=[6, 7, 3], ld=ld, n=N), engine=engine)
        assert fit.log_evidence[3] == -np.inf
        assert np.isfinite(fit.pip).all()


def test_near_duplicates_share_a_set_but_never_a_configuration():
    ld = ar1(6, 0.9)[np.ix_(*[[0, 1, 2, 2, 2, 3, 4, 5]] * 2)]
    locus = exact_locus(ld[2] * 12, ld)
    for engine in fl.Enumerate(), fl.MCMC():
        fit = fl.finemap(locus, engine=engine, coverage=0.5)
        assert members(fit) == [{2, 3, 4}]
        assert all(len({2, 3, 4} & set(c.members)) <= 1 for c in fit.configurations)
    with pytest.raises(fl.InputError, match="more causal variants than the locus can hold"):
        fl.finemap(exact_locus([5, 5], np.ones((2, 2))), count_prior=[0, 0, 1])


@pytest.mark.parametrize("size", [1, 2, 8])
@pytest.mark.parametrize("engine", [None, fl.MCMC()])
def test_tiny_loci(size, engine):
    ld = ar1(size, 0.5)
    fit = fl.finemap(fl.Locus(z=ld[0] * 9, ld=ld, n=N), engine=engine)
    assert members(fit) == [{0}]
    assert fit.variants["effect_mean"][0] == pytest.approx(9 / N**0.5, rel=0.05)


@pytest.mark.parametrize("origin", [{"in_sample": True}, {}, {"reference_size": 500}])
@pytest.mark.parametrize("statistic", ["t", "score"])
def test_a_huge_effect_is_one_signal(origin, statistic):
    ld, n = base().ld, 500_000
    z = scores(ld, {CAUSAL: 300})
    z = z if statistic == "score" else z * np.sqrt((n - 2) / (n - 1 - z * z))
    fit = fl.finemap(fl.Locus(z=z, ld=ld, n=n, statistic=statistic, **origin))
    assert members(fit) == [{CAUSAL}]
    assert np.isfinite(fit.log_evidence).all()


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 500}])
def test_order_coding_and_units_change_nothing(origin):
    ld, rng = base().ld, np.random.default_rng(0)
    beta, se = scores(ld, {30: 6, 36: -5, 150: 4.5}) * 0.01, np.full(200, 0.01)
    fit = fl.finemap(fl.Locus(beta=beta, se=se, ld=ld, n=N, **origin))
    order, sign = rng.permutation(200), rng.choice([-1, 1], 200)
    changed = fl.Locus(
        beta=(beta * sign)[order] * 0.01,
        se=se * 0.01,
        ld=(ld * np.outer(sign, sign))[np.ix_(order, order)],
        n=N,
        **origin,
    )
    other = fl.finemap(changed)
    np.testing.assert_allclose(other.pip, fit.pip[order], atol=1e-6)
    lead = fit.signals[0].lead
    effect = other.variants["effect_mean"].to_numpy()[np.argsort(order)][lead]
    assert effect == pytest.approx(fit.variants["effect_mean"][lead] * sign[lead] * 0.01, rel=1e-3)


def test_one_seed_gives_one_answer_and_seeds_agree():
    study = fl.simulate_study(seed=3)
    first, again, other = (fl.finemap(study.locus(), seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.pip, again.pip)
    assert not np.array_equal(first.pip, other.pip)
    assert_agree(first, other)
    assert first.converged
    assert first.pip_mcse.max() <= 0.01
    assert first.pip.sum() == pytest.approx(first.count_posterior @ np.arange(len(first.count_posterior)))


def test_genotypes_and_their_matrix_give_one_answer():
    locus = (study := fl.simulate_study()).locus()
    matrix = fl.Locus(z=locus.z, ld=np.corrcoef(study.genotypes.T), n=locus.n, in_sample=True)
    assert_agree(fl.finemap(locus), fl.finemap(matrix))


def test_threads_and_kept_rows_change_nothing(monkeypatch):
    study = fl.simulate_study(1000, 4200, heritability=0.2)
    locus, results = study.locus(), []
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # which would keep every run on one thread
    for threads, rows in ((1, 256), (3, 256), (3, 0)):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        monkeypatch.setattr("finelocus.ld.genotypes.KEPT_ROWS", rows)
        fit = fl.finemap(locus if rows else study.locus())
        results.append(fit.sensitivity().pip_range)
    assert results[0].equals(results[1])
    assert results[0].equals(results[2])


def test_conditioning_leaves_the_other_signal():
    ld = base().ld
    z = scores(ld, {CAUSAL: 15, 77: 9})
    fit = fl.finemap(fl.Locus(z=z, ld=ld, n=N, in_sample=True, condition_on=[CAUSAL]))
    assert [77 in found for found in members(fit)] == [True]
    assert fit.variants["status"][CAUSAL] == "dropped: conditioned on"


@pytest.mark.parametrize(
    "options",
    [
        {"coverage": 1.5},
        {"seed": -1},
        {"engine": "mcmc"},
        {"effect_prior": 0.1},
        {"count_prior": [0.5, 0.6]},
        {"weights": [1]},
    ],
)
def test_bad_options(options):
    with pytest.raises(fl.InputError):
        fl.finemap(exact_locus([1, 2], np.eye(2)), **options)


def test_enumeration_refuses_a_large_locus():
    with pytest.raises(fl.InputError, match="Use the MCMC engine"):
        fl.finemap(exact_locus(base().z, base().ld), engine=fl.Enumerate())
