import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from small_loci import ar1, assert_agree, exact_locus, scores

import finelocus as fl

LD = ar1(6, 0.6)
Z = scores(LD, {1: 4, 4: 3})
IDS = [f"rs{j}" for j in range(6)]


def named(z=Z):
    return fl.Locus(z=z, ld=LD, n=50_000, in_sample=True, variants=pl.DataFrame({"variant_id": IDS}))


@pytest.mark.parametrize("size", [50, 600])
def test_a_fit_does_not_change_with_the_callers_matrix(size):
    ld = ar1(size, 0.9)
    z = scores(ld, {10: 9, 14: -7, 40: 4})
    expected, fit = fl.finemap(exact_locus(z, ld.copy())), fl.finemap(exact_locus(z, ld))
    ld[:] = np.eye(size)
    assert fit.variants.equals(expected.variants)
    assert fit.configurations == expected.configurations
    np.testing.assert_array_equal(fit.details.signal_ld, expected.details.signal_ld)
    np.testing.assert_allclose(fit.details.signal_ld, ar1(size, 0.9)[fit.details.signal_leads], atol=1e-6)
    with pytest.raises(fl.InputError, match="has changed since the fit"):
        fit.refit(seed=1)


def test_a_pickled_fit_is_whole_and_can_sample_more():
    fit = fl.finemap(named(), count_prior=[0.5, 0.5])
    again = pickle.loads(pickle.dumps(fit))
    assert again.variants.equals(fit.variants)
    np.testing.assert_array_equal(again.with_count_prior("poisson:2").pip, fit.with_count_prior("poisson:2").pip)


def test_a_large_matrix_is_not_pickled(monkeypatch):
    monkeypatch.setattr("finelocus.results.data.MAX_PICKLED_CELLS", 1000)
    ld = ar1(600, 0.9)
    fit = fl.finemap(exact_locus(scores(ld, {10: 9}), ld))
    data = pickle.dumps(fit)
    assert len(data) < ld.nbytes / 5
    assert pickle.loads(data).variants.equals(fit.variants)
    with pytest.raises(fl.InputError, match="inputs are needed"):
        pickle.loads(data).refit(seed=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coverage": 95}, "coverage"),
        ({"weights": [1, 2]}, "2 values for 6"),
        ({"engine": "mcmc"}, "engine"),
        ({"seed": -1}, "seed"),
        ({"tau": 1}, "cannot change tau"),
    ],
)
def test_refit_checks_its_arguments(changes, message):
    with pytest.raises(fl.InputError, match=message):
        fl.finemap(named()).refit(**changes)


def test_labelled_weights_are_aligned_by_id():
    weights = pd.Series([5.0, 1, 9, 2, 7, 3], IDS)
    expected = fl.finemap(named(), weights=weights.to_numpy())
    np.testing.assert_array_equal(fl.finemap(named(), weights=weights.sort_values()).pip, expected.pip)
    np.testing.assert_array_equal(fl.finemap(named()).refit(weights=weights.sort_values()).pip, expected.pip)
    joint = fl.finemap_ancestries([named(), named()], weights=weights.sort_values())
    assert joint.settings.weights.tolist() == weights.tolist()
    with pytest.raises(fl.InputError, match="matches no id"):
        fl.finemap(named(), weights=weights.set_axis(list("abcdef")))


WEIGHTS, COUNTS = np.array([5.0, 1, 9, 2, 7, 3]), [0.3, 0.4, 0.3]
PRODUCT = fl.ConfigurationPrior(COUNTS, 6, WEIGHTS)
CONFIGURATIONS = [(), *((j,) for j in range(6)), *((j, k) for j in range(6) for k in range(j + 1, 6))]


@pytest.mark.parametrize(
    "prior",
    [
        fl.ConfigurationPrior(COUNTS, 6),
        PRODUCT,
        fl.ConfigurationPrior(COUNTS, 6, {1: WEIGHTS, 2: 3 * WEIGHTS}),
        fl.ConfigurationPrior([0.5, 0.5], 6, {1: WEIGHTS}),
        fl.ConfigurationPrior.from_table({c: PRODUCT.probability(c) for c in CONFIGURATIONS}, 6),
        fl.ConfigurationPrior.from_table({c: PRODUCT.probability(c) / 0.3 for c in CONFIGURATIONS[7:]}, 6),
    ],
)
def test_a_configuration_prior_gives_bayes_rule(prior):
    listed = fl.finemap(named(), count_prior=COUNTS, engine=fl.Enumerate()).configurations
    exact = fl.posterior_from_bayes_factors({c.members: c.log_bf for c in listed}, prior, log=True)
    fit = fl.finemap(named(), count_prior=prior, engine=fl.Enumerate())
    np.testing.assert_allclose(fit.pip, exact.pip, atol=0.005)  # the Bayes factors come from lattices of two sizes


def test_a_configuration_prior_that_no_weights_express_is_refused():
    table = fl.ConfigurationPrior.from_table({(): 0.5, (0, 1): 0.25, (2, 3): 0.25}, 6)
    for prior in (table, fl.ConfigurationPrior(COUNTS, 6, {1: WEIGHTS})):
        with pytest.raises(fl.InputError, match="posterior_from_bayes_factors"):
            fl.finemap(named(), count_prior=prior)


@pytest.fixture(scope="module")
def loci():
    return [named(), named(scores(LD, {1: 3.5}, 1))]


def test_a_reweighted_joint_fit_is_the_fit_under_that_prior(loci, tmp_path):
    options = {"trait_correlation": 0, "engine": fl.Enumerate()}
    joint, exact = (fl.finemap_traits(loci, count_prior=q, **options) for q in (COUNTS, [0.7, 0.25, 0.05]))
    joint.save(tmp_path, report=False, sensitivity=False)
    for stored in (pickle.loads(pickle.dumps(joint)), fl.load(tmp_path)):
        other = stored.reweighted([0.7, 0.25, 0.05])
        np.testing.assert_allclose(other.shared_probability, exact.shared_probability, atol=1e-9)
        for ours, theirs in zip(other.fits, exact.fits, strict=True):
            np.testing.assert_allclose(ours.pip, theirs.pip, atol=1e-9)
            np.testing.assert_allclose(ours.count_posterior, theirs.count_posterior, atol=1e-9)
            assert ours.variants.height == 6
    assert abs(joint.fits[0].pip - exact.fits[0].pip).max() > 0.05


def test_an_ancestry_fit_keeps_its_studies(loci):
    fit = fl.finemap_ancestries(loci, names=["A", "B"], engine=fl.MCMC(target_mcse=0.005))
    other, direct = fit.with_count_prior("poisson:0.5"), fit.refit(count_prior="poisson:0.5")
    assert other.is_reweighted
    assert other.joint.names == direct.joint.names == ("A", "B")
    for ours, theirs in zip(other.joint.fits, direct.joint.fits, strict=True):
        assert_agree(ours, theirs)


def test_acting_in_each_and_in_both_are_of_one_variant():
    ld = ar1(4, 0.97)
    joint = fl.finemap_traits(
        [exact_locus(9 * ld[1], ld), exact_locus(9 * ld[2], ld)], trait_correlation=0, engine=fl.Enumerate()
    )
    both = joint.sharing_table().drop_nulls("signal")["shared_probability"].to_numpy()
    either = joint.acting_probability.sum(axis=1) - both
    np.testing.assert_allclose(either, [signal.probability for signal in joint.combined.signals], atol=0.01)
    assert 0.05 < joint.shared_probability[0, 1] < 0.95


def test_sharing_is_not_told_where_a_study_measured_nothing(tmp_path):
    def locus(z):
        ids = pl.DataFrame({"variant_id": IDS[: len(z)]})
        return fl.Locus(z=z, ld=np.eye(len(z)), n=50_000, in_sample=True, variants=ids)

    joint = fl.finemap_traits([locus([0, 0, 1, 0, 0, 9]), locus([0, 1, 0])], names=["A", "B"], trait_correlation=0)
    np.testing.assert_allclose(joint.acting_probability[0], [1, np.nan], atol=0.01)
    assert np.isnan(joint.shared_probability[0, 1])
    assert any("(rs5) was not measured in B" in warning for warning in joint.warnings)
    assert set(joint.sharing_sensitivity()["verdict"]) == {"undetermined"}
    joint.save(tmp_path)
    assert np.isnan(fl.load(tmp_path).shared_probability[0, 1])


@pytest.mark.parametrize("fit", [fl.finemap_traits, lambda *a, **k: fl.finemap_ancestries(*a, **k).joint])
def test_other_priors_on_a_joint_fit_agree_with_enumeration(loci, fit):
    joint = fit(loci, count_prior=COUNTS, engine=fl.MCMC())
    for sharing, shared in joint.sharing_sensitivity().select("sharing", "shared_probability").iter_rows():
        exact = joint.with_sharing(sharing, engine=fl.Enumerate())
        assert shared == pytest.approx(exact.shared_probability[0, 1], abs=0.07)  # a short run's three errors
    for row in joint.combined.sensitivity(count_priors=[]).priors.iter_rows(named=True):
        exact = joint.refit(effect_prior=joint.combined.effect_prior.scaled(row["tau_factor"]), engine=fl.Enumerate())
        assert row["expected_count"] == pytest.approx(exact.combined.count_posterior @ [0, 1, 2], abs=0.04)
