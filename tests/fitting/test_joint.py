from itertools import permutations, product

import numpy as np
import polars as pl
import pytest
from base_fixture import CAUSAL, N, base, swapped
from reference import quadrature
from scipy import special, stats
from small_loci import ar1, assert_agree, exact_locus, members, panel_ld, scores

import finelocus as fl

LD = base().ld


def traits(ld, effects, correlation=0.0, seed=0):
    noise = np.array([scores(ld, {}, seed + 100 * t) for t in range(len(effects))])
    noise = np.linalg.cholesky(np.where(np.eye(len(effects)), 1, correlation)) @ noise
    return [ld[:, list(own)] @ list(own.values()) + e for own, e in zip(effects, noise, strict=True)]


def by_listing(size, log_bf, pattern_prior, q):
    """PIPs by study and P(shared) for two studies, from every assignment of a pattern to every variant."""
    states = np.array([s for s in product(range(4), repeat=size) if np.count_nonzero(s) < len(q)])
    k = np.count_nonzero(states, axis=1)
    log_mass = np.log(np.take(q, k) / special.comb(size, k)) + np.log(np.take([1, *pattern_prior], states)).sum(axis=1)
    mass = special.softmax(log_mass + [log_bf(np.flatnonzero(s & 1), np.flatnonzero(s & 2)) for s in states])
    return [mass @ (states & 1 > 0), mass @ (states & 2 > 0)], mass @ (states == 3).any(axis=1)


ENGINES = pytest.mark.parametrize(
    ("engine", "tolerance"), [(fl.Enumerate(), 0.004), (fl.MCMC(target_mcse=0.005), 0.025)]
)


@ENGINES
@pytest.mark.parametrize("kind", ["traits", "ancestries"])
def test_independent_studies_against_quadrature(kind, engine, tolerance):
    lds, q = [ar1(4, 0.85), ar1(4, 0.85 if kind == "traits" else 0.6)], [0.3, 0.4, 0.3]
    z = [scores(lds[0], {1: 5}, 1), scores(lds[1], {2: 4}, 2)]
    loci = [exact_locus(own, ld) for own, ld in zip(z, lds, strict=True)]

    def log_bf(*acting):
        return sum(
            quadrature.log_bayes_factor(own, ld, m, 20.8, n=N) for own, ld, m in zip(z, lds, acting, strict=True)
        )

    if kind == "traits":
        joint, prior = fl.finemap_traits(loci, trait_correlation=0, count_prior=q, engine=engine), [0.4, 0.4, 0.2]
    else:
        joint, prior = (
            fl.finemap_ancestries(loci, count_prior=q, engine=engine).joint,
            np.array([0.16, 0.16, 0.64]) / 0.96,
        )
    pips, shared = by_listing(4, log_bf, prior, q)
    np.testing.assert_allclose([fit.pip for fit in joint.fits], pips, atol=tolerance)
    assert joint.shared_probability[0, 1] == pytest.approx(shared, abs=1.5 * tolerance)


@ENGINES
@pytest.mark.parametrize("correlation", [0.6, -0.4])
def test_overlapping_samples_against_a_closed_form(correlation, engine, tolerance):
    ld, q = ar1(4, 0.8), [0.3, 0.4, 0.2, 0.1]
    z = traits(ld, [{1: 4.5}, {2: 3}], correlation, seed=4)
    null = np.kron([[1, correlation], [correlation, 1]], ld)

    def log_bf(first, second):
        design = np.kron(np.eye(2), ld)[:, [*first, *(second + 4)]]
        density = [
            stats.multivariate_normal(cov=null + scale * design @ design.T).logpdf(np.ravel(z)) for scale in (25, 0)
        ]
        return density[0] - density[1]

    loci = [exact_locus(own, ld) for own in z]
    joint = fl.finemap_traits(
        loci, trait_correlation=correlation, count_prior=q, effect_prior=fl.Normal(5 / N**0.5), engine=engine
    )
    pips, shared = by_listing(4, log_bf, [0.4, 0.4, 0.2], q)
    np.testing.assert_allclose([fit.pip for fit in joint.fits], pips, atol=tolerance)
    assert joint.shared_probability[0, 1] == pytest.approx(shared, abs=1.5 * tolerance)


def test_the_engines_agree_on_overlapping_samples_and_a_noisy_panel():
    ld = ar1(5, 0.85)
    loci = [fl.Locus(z=z, ld=ld, n=N, reference_size=300) for z in traits(ld, [{1: 7}, {2: 5}], 0.5)]
    exact, sampled = (
        fl.finemap_traits(loci, trait_correlation=0.5, engine=e) for e in (fl.Enumerate(), fl.MCMC(target_mcse=0.005))
    )
    np.testing.assert_allclose([fit.pip for fit in sampled.fits], [fit.pip for fit in exact.fits], atol=0.025)


def test_one_study_gives_the_plain_answer():
    locus = exact_locus(scores(LD, {CAUSAL: 8, 150: 5}), LD)
    plain = fl.finemap(locus)
    assert np.array_equal(fl.finemap_traits([locus]).fits[0].pip, plain.pip)
    assert np.array_equal(fl.finemap_ancestries([locus]).pip, plain.pip)


def test_eight_traits_in_two_groups():
    effects = [{CAUSAL: 9}] * 3 + [{78: -9}] * 3 + [{CAUSAL: 8, 150: 8}, {}]
    joint = fl.finemap_traits([exact_locus(z, LD) for z in traits(LD, effects)])
    expected = [[bool(a.keys() & b.keys()) for b in effects] for a in effects]
    np.testing.assert_allclose(joint.shared_probability, expected, atol=0.15)
    assert [len(fit.credible_sets) for fit in joint.fits] == [1] * 6 + [2, 0]


def test_the_engines_agree_on_patterns_among_five_traits(monkeypatch):
    monkeypatch.setattr("finelocus.priors.sharing.BROAD_SHARE", 0.3)  # so that every part of the prior matters
    ld = ar1(2, 0.8)
    loci = [exact_locus(z * ld[1], ld) for z in (4.5, 3, 2.8, -2.6, 2)]
    exact, sampled = (
        fl.finemap_traits(loci, trait_correlation=0, count_prior=[0.3, 0.4, 0.3], engine=engine)
        for engine in (fl.Enumerate(), fl.MCMC(target_mcse=0.004))
    )
    np.testing.assert_allclose([fit.pip for fit in sampled.fits], [fit.pip for fit in exact.fits], atol=0.02)
    np.testing.assert_allclose(sampled.shared_probability, exact.shared_probability, atol=0.035)


def test_a_variant_that_acts_on_many_traits_stays_one_signal():
    joint = fl.finemap_traits([exact_locus(z, LD) for z in traits(LD, [{CAUSAL: 8}] * 24)], trait_correlation=0)
    assert len(joint.combined.credible_sets) == 1
    assert joint.acting_probability[0].min() > 0.9


def test_an_overlap_is_found_and_reported():
    loci = [exact_locus(z, LD) for z in traits(LD, [{CAUSAL: 9}, {CAUSAL: 7}], 0.6)]
    joint = fl.finemap_traits(loci, engine=fl.MCMC(target_mcse=0.001))  # the answer is near the bound below
    assert joint.trait_correlation[0, 1] == pytest.approx(0.6, abs=0.15)
    assert any("The samples overlap" in warning for warning in joint.warnings)
    assert joint.shared_probability[0, 1] > 0.9
    separate = fl.finemap_traits([exact_locus(z, LD) for z in traits(LD, [{CAUSAL: 9}, {CAUSAL: 7}])])
    assert separate.trait_correlation[0, 1] == 0


def test_alleles_order_and_missing_variants_are_lined_up():
    def locus(z, rows, flipped=()):
        table = (
            swapped(base().table.with_columns(beta=z), list(flipped))
            if len(flipped)
            else base().table.with_columns(beta=z)
        )
        sign = np.where(np.isin(np.arange(200), flipped), -1, 1)
        ld = (LD * np.outer(sign, sign))[np.ix_(rows, rows)]
        return fl.Locus(
            z=table["beta"].to_numpy()[rows],
            ld=ld,
            n=N,
            in_sample=True,
            variants=table[rows].select(base().variants.columns),
        )

    z, everyone = traits(LD, [{CAUSAL: 9}, {CAUSAL: 8}], 0.6), np.arange(200)
    plain = fl.finemap_traits([locus(z[0], everyone), locus(z[1], everyone)])
    mixed = fl.finemap_traits([locus(z[0], everyone), locus(z[1], everyone[::-1], everyone[::3])])
    assert mixed.trait_correlation[0, 1] == pytest.approx(plain.trait_correlation[0, 1], abs=1e-3)
    np.testing.assert_allclose(mixed.fits[1].pip[::-1], plain.fits[1].pip, atol=0.04)

    z = traits(LD, [{CAUSAL: 9}, {CAUSAL: 8, 195: 9}])
    fit = fl.finemap_ancestries([locus(z[0], everyone[:180]), locus(z[1], everyone)], names=["A", "B"])
    assert fit.variants["status"][195] == "absent from A"
    by_lead = {j: acting for found, acting in zip(members(fit), fit.acting_probability, strict=False) for j in found}
    np.testing.assert_allclose([by_lead[CAUSAL], by_lead[195]], [[1, 1], [np.nan, 1]], atol=0.05)
    assert len(members(fit)) == 2


def tabled(z, rows=slice(None), *, swap=(), restrand=False):
    """A locus of the base variants: perhaps only some, with some alleles swapped, or on the other strand."""
    sign, rows = np.where(np.isin(np.arange(200), swap), -1, 1), np.arange(200)[rows]
    table = base().variants.with_columns(
        pl.when(pl.Series(sign > 0)).then(own).otherwise(other).alias(own)
        for own, other in permutations(["effect_allele", "other_allele"])
    )
    if restrand:
        table = table.with_columns(pl.col("effect_allele", "other_allele").replace(list("ACGT"), list("TGCA")))
    ld = (LD * np.outer(sign, sign))[np.ix_(rows, rows)]
    return fl.Locus(z=(z * sign)[rows], ld=ld, n=N, statistic="score", reference_size=2000, variants=table[rows])


@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize("changed", [0, 1])
def test_swapping_alleles_or_strands_moves_no_pip(changed, correlation):
    z, rows = traits(LD, [{CAUSAL: 9, 150: 6}, {CAUSAL: 8}], correlation), [slice(None), slice(10, None)]

    def fits(**change):
        loci = [tabled(z[s], rows[s], **(change if s == changed else {})) for s in range(2)]
        return fl.finemap_traits(loci, trait_correlation=correlation).fits

    plain = fits()
    for change in {"swap": np.arange(0, 200, 3)}, {"restrand": True}:
        for a, b in zip(plain, fits(**change), strict=True):
            assert_agree(a, b)


def test_a_repaired_flip_stays_repaired_among_correlated_traits():
    z = traits(LD, [{CAUSAL: 12}, {CAUSAL: 12}], 0.3)
    proxy = np.argsort(-abs(LD[CAUSAL]))[2]
    clean = fl.finemap_traits([tabled(own) for own in z], trait_correlation=0.3)
    z[1][proxy] *= -1
    repaired = fl.finemap_traits([tabled(own) for own in z], trait_correlation=0.3)
    assert [flagged.variant for flagged in repaired.fits[1].ld_check.flagged] == [proxy]
    assert_agree(clean.fits[1], repaired.fits[1])


@pytest.mark.parametrize("rows", [slice(1 - CAUSAL % 2, None, 2), slice(0, CAUSAL - 20)], ids=["thinned", "cut short"])
def test_a_sparse_correlated_trait_costs_the_other_nothing(rows):
    z = traits(LD, [{CAUSAL: 14, 150: 7}, {}], 0.8)
    alone = fl.finemap(tabled(z[0]))
    joint = fl.finemap_traits([tabled(z[0]), tabled(z[1], rows)], trait_correlation=0.8)
    assert [len({CAUSAL, 150} & found) for found in members(joint.fits[0])] == [1, 1]
    assert joint.fits[0].pip[[CAUSAL, 150]].sum() > alone.pip[[CAUSAL, 150]].sum() - 0.1
    assert members(joint.fits[1]) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_strong_signal_does_not_leak_into_a_correlated_trait_through_a_panel(seed):
    z, ld = traits(LD, [{CAUSAL: 40}, {150: 7}], 0.7, seed), panel_ld(LD, 500, seed)
    loci = [fl.Locus(z=own, ld=ld, n=N, statistic="score", reference_size=500) for own in z]
    joint = fl.finemap_traits(loci, trait_correlation=0.7)
    # The panel's error may leave the first trait a further signal, but only one that it also has alone.
    alone, together = ([s for s in fit.signals if s.probability > 0.5] for fit in (fl.finemap(loci[0]), joint.fits[0]))
    assert CAUSAL in members(joint.fits[0])[0]
    assert len(together) <= len(alone)
    assert [150 in found for found in members(joint.fits[1])] == [True]
    assert joint.shared_probability[0, 1] < 0.2


def test_a_causal_variant_that_one_ancestry_lacks_is_completed_from_its_ld():
    z, rows = traits(LD, [{CAUSAL: 16}, {CAUSAL: 16}]), np.delete(np.arange(200), CAUSAL)
    whole = tabled(z[1])
    lacking = fl.Locus(
        z=np.where(np.isin(np.arange(200), rows), z[1], np.nan), ld=LD, n=N, in_sample=True, variants=whole.variants
    )
    fit = fl.finemap_ancestries([tabled(z[0]), lacking])
    assert [CAUSAL in found for found in members(fit)] == [True]
    np.testing.assert_allclose(fit.acting_probability[0], 1, atol=0.05)


def test_loci_that_cannot_be_lined_up_are_refused():
    def locus(rows, shift=0):
        variants = base().variants[rows].with_columns(position=base().variants["position"][rows] + shift)
        return fl.Locus(z=base().z[rows], ld=LD[rows, rows], n=N, variants=variants)

    with pytest.raises(fl.InputError, match="shares no usable variant"):
        fl.finemap_traits([locus(slice(0, 50)), locus(slice(50, 100))])
    with pytest.raises(fl.InputError, match="different genome builds"):
        fl.finemap_ancestries([locus(slice(0, 50)), locus(slice(0, 50), 120_000)])
    with pytest.raises(fl.InputError, match="no ids"):
        fl.finemap_traits([exact_locus([1, 2], np.eye(2)), exact_locus([1], np.eye(1))])
    with pytest.raises(fl.InputError, match="singular"):
        fl.finemap_traits([locus(slice(0, 50))] * 2, trait_correlation=1)
