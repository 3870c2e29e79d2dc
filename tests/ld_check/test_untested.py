"""Variants that the LD has and the statistics lack."""

import numpy as np
import polars as pl
import pytest
from small_loci import ar1, scores

import finelocus as fl
from finelocus.model.study import prepare, with_untested

R = ar1(12, 0.9)
Z = scores(R, {5: -12})
ABSENT = [5, 9]
KEPT = np.delete(np.arange(12), ABSENT)


@pytest.mark.parametrize("known", [[], [0]])
def test_untested_variants_are_the_regression_on_the_tested(known):
    locus = fl.Locus(Z[KEPT], ld=R, ld_index=KEPT, n=50_000, statistic="score", in_sample=True, condition_on=known)
    assert locus.untested["ld_index"].to_list() == ABSENT
    before = prepare(locus)[0]
    study = with_untested(before, [0, 1])
    assert study.variants[-2:].tolist() == [10, 11]
    np.testing.assert_array_equal(study.z[:10], before.z)
    np.testing.assert_allclose(study.ld.among(range(10)), before.ld.among(range(10)), atol=1e-5)

    weights = np.vstack([np.eye(10), np.linalg.solve(R[np.ix_(KEPT, KEPT)], R[np.ix_(KEPT, ABSENT)]).T])
    z, covariance = weights @ Z[KEPT], weights @ R[np.ix_(KEPT, KEPT)] @ weights.T
    for j in known:
        z, covariance = z - covariance[j] * z[j], covariance - np.outer(covariance[j], covariance[j])
    scale = study.sign * np.sqrt(study.information)
    # The tolerances are the shrinkage from the small ridge that steadies the weights.
    np.testing.assert_allclose(study.z * scale, z[study.variants], atol=0.02)
    found = study.ld.among(range(12)) * np.outer(scale, scale)
    np.testing.assert_allclose(found, covariance[np.ix_(study.variants, study.variants)], atol=2e-3)


def test_a_variant_with_no_statistic_is_untested_in_the_coding_of_the_ld():
    variants = pl.DataFrame({"variant_id": list("abcdefghijkl"), "effect_allele": "A", "other_allele": "G"})
    z, sign = np.where(np.arange(12) == 5, np.nan, Z), np.where(np.arange(12) == 5, -1, 1)
    untested = fl.Locus(z, ld=R, ld_sign=sign, n=5000, variants=variants).untested
    assert untested.select("ld_index", "row", "variant_id", "effect_allele").rows() == [(5, 5, "f", "G")]


def test_an_unusable_untested_variant_costs_the_tested_nothing():
    matrix = R.copy()
    matrix[0, ABSENT] = matrix[ABSENT, 0] = np.nan
    locus = fl.Locus(Z[KEPT], ld=matrix, ld_index=KEPT, n=5000, untested=pl.DataFrame({"ld_index": ABSENT}))
    assert locus.used.all()
    assert locus.untested.is_empty()


def test_a_binary_trait_keeps_its_z_and_a_known_variance():
    binary, linear = (prepare(fl.Locus(Z / 2, ld=R, n=400, in_sample=True, binary=b))[0] for b in (True, False))
    np.testing.assert_allclose(binary.z * binary.sign, Z[binary.variants] / 2, rtol=1e-6)
    assert (binary.freedom, linear.freedom) == (0, 399)


def test_a_panels_chance_ld_lends_an_untested_variant_no_evidence():
    """Each has one real proxy, among 60 independent and associated variants, so it can only echo that proxy's z."""
    rng = np.random.default_rng(0)
    tested = rng.binomial(2, 0.4, (300, 60))
    copies = np.where(rng.random(tested.shape) < 0.7, tested, rng.binomial(2, 0.4, tested.shape))
    z = rng.choice([-4.0, 4.0], 60)
    locus = fl.Locus(z, ld=fl.GenotypeLD(np.hstack([tested, copies])), ld_index=np.arange(60), n=400_000)
    study = with_untested(prepare(locus)[0], np.arange(60))
    np.testing.assert_allclose((study.z * study.sign)[60:], z, atol=0.2)
