"""A wrong sample size, several wrong statistics, and a panel of mixed ancestry."""

import pickle

import numpy as np
import polars as pl
import pytest
from base_fixture import CAUSAL, N, base
from small_loci import members, panel_ld, scores

import finelocus as fl
from finelocus.model.study import prepare

LD = base().ld


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 500}])
@pytest.mark.parametrize(("effects", "n"), [({CAUSAL: 9}, 10), ({CAUSAL: 30}, 300), ({10: 9, 70: 9, 150: 9}, 100)])
def test_a_sample_too_small_for_z_is_refused(effects, n, origin):
    with pytest.raises(fl.InputError, match="sample size"):
        prepare(fl.Locus(scores(LD, effects), ld=LD, n=n, **origin))


@pytest.mark.parametrize("in_sample", [True, False])
@pytest.mark.parametrize("effect", [1, 4])
def test_a_small_study_with_a_large_effect_is_believed(effect, in_sample):
    calls = base().calls(120)
    trait = effect * calls[:, CAUSAL] + np.random.default_rng(0).standard_normal(120)
    own = fl.Locus.from_individuals(calls, trait)
    study, check = prepare(own if in_sample else fl.Locus(own.z, ld=fl.GenotypeLD(base().calls(500, 2)), n=120))
    assert not any("sample size" in reason for reason in check.reasons)
    assert study.freedom == (119 if in_sample else 0)


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 5000}])
@pytest.mark.parametrize("wrong", [[67, 69, 72, 73], [68, 69, 71]])
def test_several_discordant_variants_frame_no_neighbour(wrong, origin):
    z = scores(LD, {CAUSAL: 16})
    z[wrong] /= 2
    fit = fl.finemap(fl.Locus(z, ld=LD, n=N, **origin))
    assert sorted(f.variant for f in fit.ld_check.flagged) == wrong
    assert [CAUSAL in found for found in members(fit)] == [True]


@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize(("drift", "verdict"), [(1e-6, "pass"), (0.2, "fail")])
def test_a_mixed_panel_shows_without_frequencies(drift, verdict, phased):
    rng = np.random.default_rng(0)
    frequency = rng.beta(0.3 / drift, 0.7 / drift, (2, 200))
    alleles = (rng.random((1000, 200)) < frequency.repeat(500, axis=0)).astype(np.int8)
    ld = fl.ld.HaplotypeLD(alleles) if phased else fl.GenotypeLD(alleles[::2] + alleles[1::2])
    assert prepare(fl.Locus(rng.standard_normal(200), ld=ld, n=N))[1].verdict == verdict


def test_standard_errors_show_another_ancestry():
    rng, own = np.random.default_rng(0), base().table["eaf"].to_numpy()
    for panel, passes in (rng.binomial(1000, own) / 1000, True), (rng.beta(4 * own, 4 * (1 - own)), False):
        se, variants = base().table["se"], pl.DataFrame({"panel_frequency": panel})
        locus = fl.Locus(beta=base().z * se.to_numpy(), se=se, ld=LD, n=N, reference_size=500, variants=variants)
        assert (prepare(locus)[1].verdict == "pass") == passes


@pytest.mark.parametrize(("variant", "share", "warned"), [(71, 0.97, False), (150, 0.5, False), (71, 0.8, True)])
def test_uneven_n_is_warned_of_where_it_matters(variant, share, warned):
    n = np.where(np.arange(200) == variant, share * N, N)
    study, _ = prepare(fl.Locus(scores(LD, {CAUSAL: 8}), ld=panel_ld(LD, 500), n=n, reference_size=500))
    assert any("uneven" in warning for warning in study.warnings) == warned


def test_a_locus_is_checked_once_and_its_study_pickles():
    z, matrix = scores(LD, {CAUSAL: 12}), LD.copy()
    locus = fl.Locus(np.where(np.arange(200) == 72, -z, z), ld=matrix, n=N, statistic="score", reference_size=500)
    study, check = prepare(locus)
    assert prepare(locus)[1] is check
    study = pickle.loads(pickle.dumps(study))
    np.testing.assert_allclose(study.z * study.sign, z[study.variants], rtol=1e-6)
    signed = study.ld.among(range(200)) * np.outer(study.sign, study.sign)
    np.testing.assert_allclose(signed, LD[np.ix_(study.variants, study.variants)], atol=1e-6)
    assert study.expected_z()[0][study.variants == 72] == pytest.approx(check.flagged[0].expected_z)
    matrix[:] = np.eye(200)
    with pytest.raises(fl.InputError, match="has changed"):
        prepare(locus)
