import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import finelocus as fl
from finelocus.results.data import FitData
from finelocus.sensitivity.spread import SCHEMAS, Sensitivity

N = 100_000


def independent(*z, nulls=6):
    z = np.append(z, np.linspace(-1, 1, nulls))
    return fl.Locus(z=z, ld=np.eye(len(z)), n=N, in_sample=True)


def gone():
    raise fl.InputError("gwas.tsv is gone.")


@pytest.fixture(scope="module")
def fit():
    return fl.finemap(independent(9, 3.4), engine=fl.MCMC())


@pytest.fixture(scope="module")
def result(fit):
    return fit.sensitivity()


def test_a_strong_signal_is_robust_and_a_borderline_one_is_not(result):
    assert result.signals["verdict"].to_list() == ["robust", "prior-dependent"]
    assert repr(result) == "Sensitivity(8 priors, 1 of 2 signals robust)"
    assert "Signal 2 (1): prior-dependent" in str(result)
    assert {name: dict(table.schema) for name, table in result.to_tables().items()} == SCHEMAS


def test_every_row_agrees_with_enumeration(fit, result):
    pips = []
    for row in result.table.filter(signal=2).iter_rows(named=True):
        prior = fit.effect_prior.scaled(row["tau_factor"])
        exact = fit.refit(
            count_prior=fl.CountPrior.parse(row["count_prior"]), effect_prior=prior, engine=fl.Enumerate()
        )
        pips.append(exact.pip)
        tolerance = 4 * row["max_pip_mcse"] + 0.005
        assert row["probability"] == pytest.approx(exact.pip[1], abs=tolerance)
        counts = result.counts.filter(prior=row["prior"])["posterior"].to_numpy()
        assert counts == pytest.approx(exact.count_posterior, abs=tolerance)
    assert result.pip_range["pip_min"].to_numpy() == pytest.approx(np.min(pips, axis=0), abs=0.03)
    assert result.pip_range["pip_max"].to_numpy() == pytest.approx(np.max(pips, axis=0), abs=0.03)


@pytest.mark.parametrize("z", [2.8, 3.4, 6, 20])
@pytest.mark.parametrize("engine", [fl.MCMC(), fl.Enumerate()])
def test_the_probability_is_one_half_at_the_tipping_point(z, engine):
    fit = fl.finemap(independent(z), count_prior="poisson:3", engine=engine)
    point = fit.sensitivity(count_priors=[], tau_factors=[]).signals["tipping_point"][0]
    there = fit.refit(count_prior=fl.CountPrior.poisson(point), engine=fl.Enumerate())
    assert there.pip[0] == pytest.approx(0.5, abs=0.05)


def test_a_tipping_point_too_small_for_a_float_is_kept_as_a_log():
    fit = fl.finemap(independent(60), engine=fl.Enumerate())
    row = fit.sensitivity().signals.row(0, named=True)
    assert row["tipping_point"] is None
    assert row["log10_tipping_point"] == pytest.approx(-fit.log_evidence[1] / np.log(10))  # where q_0 = q_1 A_1


def test_a_tipping_point_beyond_the_samples_is_a_true_bound():
    locus = independent(14, 12, 10, 9)
    sampled, exact = (fl.finemap(locus, engine=e).sensitivity().signals for e in (fl.MCMC(), fl.Enumerate()))
    assert sampled["tipping_point"][0] is None
    bound = float(sampled["tipping_note"][0].removeprefix("below ").partition(",")[0])
    assert exact["tipping_point"][0] < bound < 1e-6


def test_a_signal_spread_over_variants_is_followed_through_refits():
    fit = fl.finemap(fl.simulate_study(seed=1).locus(), count_prior=[0.1, 0.5, 0.4])
    rows = fit.sensitivity().table.filter(prior="poisson:1")
    assert rows["method"].unique().to_list() == ["refit"]
    assert rows["lead_pip"].min() < 0.7
    assert rows["probability"].min() > 0.9
    assert rows["expected_count"][0] == pytest.approx(3, abs=0.3)


def test_rows_that_need_missing_inputs_are_null_with_the_reason(fit):
    result = replace(fit, data=FitData((gone,))).sensitivity()
    missing = result.table.filter(pl.col("tau_factor") != 1)
    assert missing["probability"].null_count() == missing.height == 4
    assert missing["note"].str.contains("gwas.tsv is gone", literal=True).all()
    assert result.signals["verdict"].to_list() == ["undetermined", "prior-dependent"]


def test_no_tipping_point_is_guessed_from_a_prior_that_ends_early():
    fit = fl.finemap(independent(9, 8), count_prior=[0.5, 0.5])
    result = replace(fit, data=FitData((gone,))).sensitivity()
    assert result.priors["expected_count"].count() == 1
    assert result.signals["tipping_note"].str.starts_with("unknown").all()


@pytest.mark.parametrize("z", [0.5, 9])
def test_tables_survive_a_trip_through_text(z):
    result = fl.finemap(independent(z), effect_prior=fl.Normal(0.05)).sensitivity()
    assert result.table.is_empty() == (z < 1)
    texts = {name: io.StringIO(table.write_csv()) for name, table in result.to_tables().items()}
    back = Sensitivity.from_tables({name: pl.read_csv(text, infer_schema=False) for name, text in texts.items()})
    for name, table in result.to_tables().items():
        assert_frame_equal(getattr(back, name), table)
    assert str(back) == str(result)


def test_a_count_that_runs_away_is_held_and_noted():
    locus = fl.Locus(z=np.r_[9, np.full(199, 3.4)], ld=np.eye(200), n=100_000, in_sample=True)
    fit = fl.finemap(locus)
    tried = fit.sensitivity(count_priors=["geometric:1"], tau_factors=[]).priors.row(1, named=True)
    assert f"held to {fit.evidence.cap}" in tried["note"]
    assert fit.evidence.cap - 1 < tried["expected_count"] <= fit.evidence.cap


def test_a_prior_that_the_locus_cannot_hold_is_noted(fit):
    assert "above the number of variants" in fit.sensitivity(count_priors=["fixed:20"]).priors["note"][1]


def test_a_fit_that_did_not_converge_is_reweighted_with_a_note():
    fit = fl.finemap(fl.simulate_study(n_variants=200).locus(), engine=fl.MCMC(target_mcse=1e-6, max_sweeps=400))
    assert not fit.converged
    tried = fit.sensitivity(count_priors=["poisson:0.5"]).priors.filter(method="reweighted")
    assert tried["note"].to_list() == ["The fit did not converge, so this is rough."] * 3


def test_a_tau_far_out_of_scale_is_noted(fit):
    notes = fit.sensitivity(count_priors=[], tau_factors=[1e-60, 1e60]).priors["note"][1:]
    assert notes.str.contains("Check the scale of τ").to_list() == [True, True]
