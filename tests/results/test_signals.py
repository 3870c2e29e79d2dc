import numpy as np
import pytest
from base_fixture import CAUSAL, N, base
from small_loci import ar1, exact_locus, members, scores

import finelocus as fl

LD = base().ld


def test_a_null_locus_has_no_set():
    fit = fl.finemap(exact_locus(scores(LD, {}), LD))
    assert fit.credible_sets == []
    assert fit.count_posterior[0] > 0.8


def test_a_weak_signal_gets_a_reason_and_its_best_set():
    ld = np.kron(np.eye(100), ar1(20, 0.95))
    fit = fl.finemap(exact_locus(ld[CAUSAL] * 4, ld), coverage=0.99)
    (signal,) = fit.signals
    assert signal.credible_set is None
    assert "below the coverage of 99%" in signal.reason
    assert CAUSAL in signal.best_set.members
    assert fit.count_posterior[0] > 0.5


def test_an_impure_signal_says_so():
    ld = np.full((12, 12), 0.4) + 0.6 * np.eye(12)
    fit = fl.finemap(exact_locus(np.full(12, 7.0), ld), count_prior=[0.5, 0.5])
    assert fit.credible_sets == []
    assert "impure" in fit.signals[0].reason


def test_a_significant_peak_that_the_prior_rules_out_is_still_listed():
    fit = fl.finemap(exact_locus(LD[CAUSAL] * 12 + LD[150] * 7, LD), count_prior=[0.5, 0.5])
    assert [(s.lead, s.credible_set is None) for s in fit.signals] == [(CAUSAL, False), (150, True)]


@pytest.mark.parametrize("seed", range(4))
def test_sets_are_nested_disjoint_and_numbered_alike(seed):
    locus = exact_locus(scores(LD, {30: 8, 110: 6.5, 118: 7}, seed), LD)
    narrow, wide = (fl.finemap(locus, coverage=coverage) for coverage in (0.95, 0.99))
    assert [s.lead for s in narrow.signals] == [s.lead for s in wide.signals]
    assert all(inner <= outer for inner, outer in zip(members(narrow), members(wide), strict=False))
    assert sum(map(len, members(wide))) == len(set().union(*members(wide)))
    assert [s.number for s in narrow.signals if s.credible_set] == list(range(1, len(narrow.credible_sets) + 1))
    for found in narrow.credible_sets:
        assert found.coverage >= 0.95
        assert found.min_abs_r == pytest.approx(np.abs(LD[np.ix_(found.members, found.members)]).min(), abs=1e-5)


def test_coverage_is_the_probability_of_holding_a_causal_variant():
    ld = ar1(5, 0.9)
    fit = fl.finemap(exact_locus(scores(ld, {1: 4, 2: 4}, 2), ld), count_prior="poisson:3", engine=fl.Enumerate())
    found = fit.credible_sets[0]
    held = sum(c.posterior for c in fit.configurations if set(c.members) & set(found.members.tolist()))
    assert fit.pip[found.members].sum() > held + 0.02
    assert found.coverage == pytest.approx(held, abs=1e-6)


def test_a_cap_that_does_not_bind_changes_nothing():
    locus = exact_locus(LD[CAUSAL] * 8 + LD[150] * 4.3, LD)
    poisson = fl.CountPrior.poisson(1).pmf(10, 200)
    five, ten = (fl.finemap(locus, count_prior=poisson[: cap + 1] / poisson[: cap + 1].sum()) for cap in (5, 10))
    np.testing.assert_allclose(five.pip, ten.pip, atol=0.02)


def test_twelve_signals_are_all_found():
    ld = np.kron(np.eye(12), ar1(10, 0.8))
    fit = fl.finemap(fl.Locus(z=scores(ld, dict.fromkeys(range(5, 120, 10), 10)), ld=ld, n=N, in_sample=True))
    assert sorted(found.lead for found in fit.credible_sets) == list(range(5, 120, 10))
