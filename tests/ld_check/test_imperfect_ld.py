"""LD that is noisy, flipped, from other people, or for other variants."""

import numpy as np
import polars as pl
import pytest
from base_fixture import CAUSAL, SHARED, N, base, needs_shared
from small_loci import ar1, exact_locus, members, panel_ld, scores

import finelocus as fl

LD = base().ld
CODING = np.random.default_rng(0).choice([-1, 1], 200)
SIGNED = LD * np.outer(CODING, CODING)


def fitted(z, ld, n=N, **options):
    return fl.finemap(fl.Locus(z=z, ld=ld, n=n, statistic="score", **options))


@pytest.mark.parametrize("origin", [{"reference_size": 500}, {}])
@pytest.mark.parametrize("strength", [6, 12, 25, 50, 100])
def test_sets_do_not_multiply_with_z(strength, origin):
    for seed in range(3):
        fit = fitted(scores(LD, {CAUSAL: strength}, seed), panel_ld(LD, 500, seed), **origin)
        assert len(fit.signals) >= 1
        assert [CAUSAL in found for found in members(fit)] in ([True], [] if strength == 6 else [True])


def test_close_proxies_of_a_strong_signal_stay_one_signal():
    ld = np.eye(60)
    ld[:11, :11] = np.where(np.eye(11), 1, 0.985)
    fit = fitted(scores(ld, {0: 30}), panel_ld(ld, 500))
    assert [0 in found for found in members(fit)] == [True]


def test_a_wide_locus_keeps_its_signals_with_a_small_panel():
    """The panel correlates the 600 blocks by chance, which must pass neither for signals nor for bad LD."""
    rng, root = np.random.default_rng(0), np.linalg.cholesky(ar1(5, 0.9))
    draws = (rng.standard_normal((401, 600, 5)) @ root.T).reshape(401, -1)
    z, causal = draws[0], np.arange(2, 3000, 500)
    for variant in causal:
        z[variant - 2 : variant + 3] += 11 * ar1(5, 0.9)[2]
    fit = fl.finemap(fl.Locus(z=z, ld=fl.GenotypeLD(draws[1:]), n=400_000))
    assert fit.ld_check.verdict == "pass"
    assert sorted(len(found & set(causal)) for found in members(fit)) == [1] * 6


def test_the_verdict_follows_the_panel():
    z = scores(LD, {CAUSAL: 30})
    assert fitted(z, LD, in_sample=True).ld_check.verdict == "pass"
    assert fitted(scores(LD, {CAUSAL: 60}), LD).ld_check.tempering < 1.2
    assert fitted(z, panel_ld(LD, 5000), reference_size=5000).ld_check.verdict == "pass"
    assert fitted(z, panel_ld(LD, 200), reference_size=200).ld_check.verdict == "pass"
    drifted = fitted(z, panel_ld(np.kron(np.eye(10), ar1(20, 0.999)), 500), reference_size=500)
    assert drifted.ld_check.verdict != "pass"
    assert len(drifted.credible_sets) == 1


def test_a_false_claim_of_in_sample_ld_is_not_believed():
    fit = fitted(scores(LD, {CAUSAL: 40}), panel_ld(LD, 300), in_sample=True)
    assert any("declared in-sample" in warning for warning in fit.warnings)
    assert members(fit) == [{CAUSAL}]


def test_a_matrix_of_unstated_origin_is_warned_of():
    fit = fitted([5, 4], ar1(2, 0.8))
    assert fit.ld_check.effective_reference_size == 500
    assert "500 people was assumed" in fit.warnings[0]


@pytest.mark.parametrize("origin", [{"in_sample": True}, {"reference_size": 500}, {}])
@pytest.mark.parametrize("flips", [[72], [CAUSAL], [66, 71, 75]])
def test_flips_are_named_and_undone(flips, origin):
    z = scores(LD, {CAUSAL: 12})
    wrong = z.copy()
    wrong[flips] *= -1
    fit = fitted(wrong, LD, **origin)
    assert sorted((f.variant, f.kind) for f in fit.ld_check.flagged) == [(j, "flipped") for j in flips]
    np.testing.assert_allclose(fit.pip, fitted(z, LD, **origin).pip, atol=0.03)
    row = fit.variants.row(flips[0], named=True)
    assert (row["z"], row["status"]) == (wrong[flips[0]], "flipped (LD check)")
    assert row["expected_z"] == pytest.approx(z[flips[0]], abs=2)


def test_many_flips_fail_the_check_and_add_no_signal():
    z = scores(SIGNED, {CAUSAL: 12}) * np.where(np.random.default_rng(1).random(200) < 0.3, -1, 1)
    fit = fitted(z, SIGNED)
    assert fit.ld_check.verdict == "fail"
    assert any("Likely flipped" in warning for warning in fit.warnings)
    assert [CAUSAL in found for found in members(fit)] == [True]


@pytest.mark.parametrize("origin", [{"in_sample": True}, {}])
def test_a_discordant_variant_is_not_a_signal(origin):
    z = scores(LD, {CAUSAL: 15})
    z[72] = 0.5
    fit = fitted(z, LD, **origin)
    assert [(f.variant, f.kind) for f in fit.ld_check.flagged] == [(72, "discordant")]
    assert [CAUSAL in found for found in members(fit)] == [True]


@pytest.mark.parametrize("origin", [{"in_sample": True}, {}])
@pytest.mark.parametrize(("partner", "strength"), [(71, 30), (72, 18), (72, 60), (76, 10)])
def test_a_masked_pair_survives(partner, strength, origin):
    fit = fitted(scores(LD, {CAUSAL: strength, partner: -strength}), LD, **origin)
    assert fit.ld_check.flagged == ()
    assert sorted(min(found & {CAUSAL, partner}) for found in members(fit)) == [CAUSAL, partner]


def test_a_signal_that_exists_only_conditionally_is_flagged():
    fit = fitted(LD[CAUSAL] * 20 - LD[74] * 16, LD, in_sample=True)
    (hidden,) = (signal for signal in fit.signals if signal.conditional_only)
    assert (hidden.lead, round(hidden.conditional_z)) == (74, -9)
    assert any("only conditionally" in warning for warning in fit.warnings)


@pytest.mark.parametrize("unsigned", [np.abs(SIGNED), SIGNED**2])
def test_unsigned_ld_is_refused(unsigned):
    with pytest.raises(fl.InputError, match="unsigned"):
        fitted(scores(SIGNED, {CAUSAL: 8}), unsigned)


@pytest.mark.parametrize("effects", [{CAUSAL: 8}, {CAUSAL: 30, 150: 10}])
def test_ld_in_another_order_is_refused(effects):
    with pytest.raises(fl.InputError, match="another order"):
        fitted(np.random.default_rng(0).permutation(scores(LD, effects)), LD)


def test_indefinite_ld_is_reported_and_gives_finite_pips():
    calls = base().calls(100).astype(float)
    calls[np.random.default_rng(0).random(calls.shape) < 0.05] = np.nan
    pairwise = np.ma.corrcoef(np.ma.masked_invalid(calls.T)).filled(np.nan).round(3)
    fit = fitted(scores(np.corrcoef(base().calls(20_000).T), {CAUSAL: 8}), np.clip(pairwise, -1, 1), reference_size=100)
    assert any("not positive semidefinite" in warning for warning in fit.warnings)
    assert [CAUSAL in found for found in members(fit)] == [True]


def test_an_inconsistent_cluster_is_not_split_into_signals():
    ld = np.eye(40)
    ld[:4, :4] = [[1, 0.99, 0.99, 0.85], [0.99, 1, 0.99, 0.85], [0.99, 0.99, 1, 0.85], [0.85, 0.85, 0.85, 1]]
    fit = fitted(np.r_[4.4, 4.5, 4.3, -1.3, scores(np.eye(36), {})], ld)
    assert len(fit.credible_sets) <= 1 or any("only conditionally" in warning for warning in fit.warnings)
    assert np.sum(fit.pip > 0.9) <= 1


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("origin", [{"reference_size": 50_000}, {}])
def test_a_causal_variant_measured_in_fewer_people(told, origin):
    cohorts = np.array([scores(LD, {CAUSAL: 20 * 0.2**0.5}, seed) for seed in range(5)])
    z, n = cohorts.sum(axis=0) / 5**0.5, np.full(200, float(N))
    z[CAUSAL], n[CAUSAL] = cohorts[:2, CAUSAL].sum() / 2**0.5, 0.4 * N
    frequency = base().table["eaf"].to_numpy()
    se = 1 / np.sqrt(2 * frequency * (1 - frequency) * n)
    fit = fitted(z, LD, n if told else N, beta=z * se, se=se, variants=pl.DataFrame({"frequency": frequency}), **origin)
    assert fit.ld_check.n_undersampled == 1
    assert [CAUSAL in found for found in members(fit)] == [True]


def test_an_absent_causal_variant_is_warned_of():
    kept = np.delete(np.arange(200), CAUSAL)
    fit = fl.finemap(exact_locus(scores(LD, {CAUSAL: 40})[kept], LD[np.ix_(kept, kept)]))
    assert len(fit.credible_sets) == 2
    assert any("absent from the data" in warning for warning in fit.warnings)


def test_frequencies_from_another_population_fail_the_check():
    frequency, rng = base().table["eaf"].to_numpy(), np.random.default_rng(0)
    drifted = rng.beta(9 * frequency, 9 * (1 - frequency))
    for panel, verdict in (rng.binomial(1000, frequency) / 1000, "pass"), (drifted, "fail"):
        variants = pl.DataFrame({"frequency": frequency, "panel_frequency": panel})
        assert fitted(base().z, LD, variants=variants, reference_size=500).ld_check.verdict == verdict


def real(folder, sumstats, ld, **options):
    fit = fl.finemap(fl.read_locus(SHARED / "loci" / folder / sumstats, ld=SHARED / "loci" / folder / ld, **options))
    return fit, [set(fit.variants["variant_id"][found.members]) for found in fit.credible_sets]


@needs_shared
def test_real_loci_with_mismatched_ld():
    fit, sets = real("susieR_mismatch", "sumstats.tsv", "ld.txt.gz", n=424_367)
    assert len(sets) <= 1
    assert fit.pip.max() < 0.9
    fit, sets = real("LDL_1p36_glgc", "EUR_1_25268937_26268937.txt", "EUR_1_25268937_26268937.bed")
    assert len(sets) in (1, 2)
    assert fit.pip.max() < 0.9


@needs_shared
def test_real_loci_with_a_flip_and_with_two_modes():
    fit, sets = real("susieR_flip", "sumstats.tsv", "reference.ld.gz")
    assert [(f.variant, f.kind) for f in fit.ld_check.flagged] == [(157, "flipped")]
    assert ["v51" in found for found in sets] == [True]
    _, sets = real("susieR_convergence", "sumstats.tsv", "in_sample.ld.gz", in_sample=True)
    assert sorted(found & {"v34", "v87"} == {name} for found in sets for name in ("v34", "v87")) == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(("shift", "shared"), [(0.01, False), (0.25, True)])
def test_an_equal_z_may_be_the_leads_twin_if_the_panel_is_of_another_ancestry(shift, shared):
    rng = np.random.default_rng(0)
    frequency = rng.uniform(0.3, 0.7, 200)
    panel = fl.GenotypeLD(rng.binomial(2, frequency, (500, 200)))
    variants = pl.DataFrame({"frequency": frequency + shift * rng.choice([-1, 1], 200)})
    z = rng.normal(size=200)
    z[7:9] = 20, 19.99
    fit = fl.finemap(fl.Locus(z, ld=panel, n=N, statistic="score", variants=variants))
    assert sorted(map(sorted, members(fit))) == ([] if shared else [[7], [8]])
    assert fit.pip[7:9].sum() > 0.95


def test_a_variant_as_high_as_its_proxy_is_not_discordant():
    """The two strongest are twins, which a panel ties too closely to weaker variants."""
    ld = np.eye(60)
    ld[:10, :10] = 0.93
    ld[:2, :2] = 1
    np.fill_diagonal(ld, 1)
    z = np.r_[35, 35, np.full(8, 20), np.zeros(50)]
    assert not {0, 1} & {flag.variant for flag in fitted(z, ld, reference_size=2000).ld_check.flagged}
