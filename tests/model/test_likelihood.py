"""The panel's noise, the background and untested proxies, each against dense algebra or a known population."""

import pickle

import numpy as np
import polars as pl
import pytest

import finelocus as fl
from finelocus.fitting.untested import extended_weights
from finelocus.ld.haplotypes import calibrated_weights
from finelocus.model import likelihood
from finelocus.model.background import blurred, without_background
from finelocus.model.likelihood import background_evidence, likelihood_of
from finelocus.model.panel import PanelLD, _falling, _table, _with_margins
from finelocus.model.strong_signals import Sufficient
from finelocus.model.study import prepare, with_close_proxies

N, BLOCK, BLOCKS, PEOPLE = 200_000, 40, 30, 300
LEAD, FAR = 20, 29 * BLOCK + 20
POSITION = 2500 * np.arange(BLOCK * BLOCKS)


def haplotypes(count, seed):
    """Unlinked blocks, in each of which alleles have arisen one after another on a few founders."""
    random, tree = np.random.default_rng(seed), np.random.default_rng(0)
    blocks = []
    for _ in range(BLOCKS):
        start, width = tree.uniform(0, 0.6, (2, BLOCK // 4, 1)).repeat(4, axis=2).reshape(2, BLOCK)
        place = random.random((count, 1))
        blocks.append((start + tree.uniform(0, 0.02, BLOCK) < place) & (place < start + 0.08 + width / 2))
    return np.hstack(blocks).astype(np.int8)


STUDY, PANEL = haplotypes(20_000, 1), haplotypes(2 * PEOPLE, 2)
FREQUENCY = STUDY.mean(axis=0)
STANDARD = ((STUDY - FREQUENCY) / STUDY.std(axis=0) / len(STUDY) ** 0.5).astype(np.float32)
LD = (STANDARD.T @ STANDARD).astype(float)


def scores(effects, seed=0, background=0.0):
    random = np.random.default_rng(seed)
    effect = np.sqrt(background) * random.standard_normal(len(LD))
    effect[list(effects)] += list(effects.values())
    return LD @ effect + random.standard_normal(len(STUDY)).astype(np.float32) @ STANDARD


def locus(z, frequency=FREQUENCY, phased=True, **options):
    ld = fl.HaplotypeLD(PANEL) if phased else fl.GenotypeLD(PANEL[::2] + PANEL[1::2])
    variants = pl.DataFrame({"position": POSITION, "frequency": frequency})
    return fl.Locus(z=z, ld=ld, n=N, statistic="score", variants=variants, reference_size=PEOPLE, **options)


def lead_row(given):
    everyone = np.arange(len(LD))
    return PanelLD.of(given, everyone, np.ones(len(LD)), 1 / PEOPLE).row(LEAD, 2500)


def dense(seen):
    matrix = seen.ld.rows(np.arange(len(seen.z))).astype(float)
    np.fill_diagonal(matrix, 1)
    return matrix * np.sqrt(np.outer(seen.information, seen.information)), seen.z * np.sqrt(seen.information)


def test_a_table_keeps_its_odds_ratio_at_new_margins():
    table = _table(np.array([0.1, 0.02]), 0.3, np.array([0.2, 0.4]))
    moved = _table(_with_margins(table, 0.35, np.array([0.15, 0.5])), 0.35, np.array([0.15, 0.5]))
    np.testing.assert_allclose(moved[0] * moved[3] / moved[1] / moved[2], table[0] * table[3] / table[1] / table[2])


def test_the_decay_is_scipys_isotonic_regression():
    from scipy.optimize import isotonic_regression

    means, counts = np.random.default_rng(0).normal(size=12), np.arange(1, 13)
    expected = isotonic_regression(means, weights=counts, increasing=False).x
    np.testing.assert_allclose(_falling(means * counts, counts), expected)


def test_weights_are_those_of_ridge_regression():
    panel, target = PANEL[:, :12].T.astype(np.float32), FREQUENCY[:12]
    x = (panel - panel.mean(axis=1, keepdims=True)) / np.sqrt(target * (1 - target))[:, None]
    gap = (target - panel.mean(axis=1)) / np.sqrt(target * (1 - target))
    expected = 1 + np.linalg.solve(x.T @ x / len(PANEL) + 0.3 * np.eye(len(PANEL)), x.T @ gap)
    np.testing.assert_allclose(calibrated_weights(panel, target, np.ones(12)), expected / expected.sum(), rtol=1e-3)


@pytest.mark.parametrize("phased", [True, False])
def test_a_signals_ld_is_estimated_better_than_the_panel_gives_it_and_its_error_is_known(phased):
    row = lead_row(locus(scores({}), phased=phased))
    plain, better = (row.plain - LD[LEAD]) ** 2, (row.estimate - LD[LEAD]) ** 2
    assert better[:BLOCK].mean() < plain[:BLOCK].mean() * (0.3 if phased else 0.8)  # from the frequencies
    assert better[BLOCK:].mean() < plain[BLOCK:].mean() / 2  # from distance
    assert 0.2 < better.sum() / row.variance.sum() < 2


def test_a_large_r_survives_distance():
    panel = PANEL.copy()
    panel[:, FAR] = panel[:, LEAD] & (np.arange(len(panel)) % 2)
    given = fl.Locus(z=scores({}), ld=fl.HaplotypeLD(panel), n=N, variants=pl.DataFrame({"position": POSITION}))
    row = lead_row(given)
    assert row.plain[FAR] > 0.6
    assert row.estimate[FAR] == pytest.approx(row.plain[FAR], rel=0.02)


SPOILT = {
    "rounded": np.round(FREQUENCY, 2),
    "mirrored": 1 - FREQUENCY,
    "of the rarer allele": np.minimum(FREQUENCY, 1 - FREQUENCY),
    "copied from the panel": PANEL.mean(axis=0),
    "enriched in cases": FREQUENCY + 0.15 * LD[LEAD] * np.sqrt(FREQUENCY * (1 - FREQUENCY)),
    "from another panel": haplotypes(2 * PEOPLE, 3).mean(axis=0),
    "half missing": np.where(np.arange(len(LD)) % 2, FREQUENCY, np.nan),
}


@pytest.mark.parametrize("kind", SPOILT)
def test_spoilt_frequencies_do_no_harm(kind):
    fit = fl.finemap(locus(scores({LEAD: 50, FAR: 14}), SPOILT[kind]))
    assert [(LEAD in s.members, FAR in s.members) for s in fit.credible_sets] == [(True, False), (False, True)]


def test_a_distant_signal_is_found_beside_a_strong_one_and_the_cost_near_it_is_stated():
    z = scores({LEAD: 60, FAR: 14})
    fit, inflation = fl.finemap(locus(z)), likelihood_of(study := prepare(locus(z))[0], 0).inflation
    assert any(FAR in s.members for s in fit.credible_sets)
    assert inflation[study.variants == FAR] < (1 + 60**2 / PEOPLE) / 2
    assert any("larger panel" in warning for warning in fit.warnings)


@pytest.mark.parametrize("z", [10, 30, 100])
def test_one_causal_variant_gives_one_set_however_strong(z):
    for seed in range(3):
        assert [LEAD in s.members for s in fl.finemap(locus(scores({LEAD: z}, seed))).credible_sets] == [True]


def test_close_proxies_that_the_panel_makes_closer_are_no_pair_of_signals():
    ld = np.eye(30)
    ld[0, 1] = ld[1, 0] = 0.988  # where the study has 0.95, a difference of 1.2 in z is 3.8 standard deviations
    z = np.append([0.6, -0.6], np.zeros(28))
    assert fl.finemap(fl.Locus(z, ld=ld, n=N, in_sample=True)).pip.max() > 0.9
    assert fl.finemap(fl.Locus(z, ld=ld, n=N, reference_size=200)).pip.max() < 0.1


def test_the_lead_keeps_its_evidence_and_the_rest_pay_for_its_error(monkeypatch):
    """Equations 11 and 12 for a bare matrix and one signal, where they have a closed form."""
    monkeypatch.setattr(likelihood, "MAX_BLUR", 1)
    z = 40 * LD[LEAD] + 3 * LD[FAR]
    study = prepare(fl.Locus(z=z, ld=LD, n=N, statistic="score", reference_size=500))[0]
    seen, place = likelihood_of(study, 0), np.argsort(study.variants)
    excess = 1.5 * 0.6 * z[LEAD] ** 2 / 500
    assert seen.z[0] == pytest.approx(abs(z).max(), rel=1e-3)
    assert seen.tempering == pytest.approx(1 + excess, rel=1e-3)
    assert seen.information[place[FAR]] == pytest.approx(1 / (1 + excess * (1 + 5 / 500) + 15 / 500), rel=2e-3)
    assert np.linalg.eigvalsh(dense(seen)[0])[0] > -1e-4


def test_the_background_is_integrated_out_as_dense_algebra_does_it():
    size, variance = 3 * BLOCK, 0.05
    ld, z = LD[:size, :size], scores({LEAD: 9})[:size]
    net = without_background(
        Sufficient(z, fl.MatrixLD(ld).select(np.arange(size)).rows, np.ones(size)), [LEAD], variance, size
    )
    shrink = np.linalg.inv(np.eye(size) + variance * ld)
    # Directions that shrink by under 3% are left as they are.
    np.testing.assert_allclose(net.z, shrink @ z, atol=0.06)
    np.testing.assert_allclose(net.ld.rows(np.arange(size)), ld @ shrink, atol=0.01)
    np.testing.assert_allclose(net.variance, (ld @ shrink).diagonal(), atol=0.01)


def test_blur_widens_a_signal_and_leaves_its_strength():
    study = prepare(fl.Locus(z=12 * LD[LEAD], ld=LD, n=N, statistic="score", in_sample=True))[0]
    seen = likelihood_of(study, 0.5 / likelihood.BLUR_PER_VARIANCE)  # a blur of 1 + r² / 2
    close = np.flatnonzero((np.abs(study.ld.rows([0])[0]) > 0.9) & (study.z < study.z[0] - 0.1))
    assert seen.z[0] == pytest.approx(12, rel=0.01)
    blur = (144 - study.z[close] ** 2) / (seen.z[0] ** 2 - seen.z[close] ** 2)
    np.testing.assert_allclose(blur, 1 + study.ld.rows([0])[0, close] ** 2 / 2, atol=0.08)


def test_blur_makes_no_signal_of_variants_that_add_up():
    x = np.random.default_rng(0).standard_normal((4, 50_000))
    x[1] += 2 * x[0]
    x[3] = x[1] + 2 * x[2] + 0.02 * x[3]
    ld = np.corrcoef(x)
    z = ld @ [20, 0, 6, 0]
    rows = fl.MatrixLD(ld).select(np.arange(4)).rows
    seen = blurred(Sufficient(z, rows, np.ones(4)), np.array([0]), ld[0] ** 2, 3)
    matrix = seen.ld.among(np.arange(4)).astype(float)
    np.fill_diagonal(matrix, seen.variance)
    assert seen.z @ np.linalg.solve(matrix, seen.z) < z @ np.linalg.solve(ld, z) + 5


def exact(z, size=None):
    return fl.Locus(z=z[:size], ld=LD[:size, :size], n=N, statistic="score", in_sample=True)


def test_the_backgrounds_variance_is_recovered_over_loci():
    for variance in (0, 0.05):
        loci = (prepare(exact(scores({LEAD: 15}, seed, variance)))[0] for seed in range(12))
        excess, ld_score, _ = np.sum([background_evidence(study) for study in loci], axis=0)
        assert excess / ld_score == pytest.approx(variance, abs=0.015)  # three standard errors


def test_the_background_is_estimated_or_set_and_a_small_locus_has_none():
    z = scores({LEAD: 15}, 1, 0.1)
    estimated, sparse = fl.finemap(exact(z)), fl.finemap(exact(z), background=0)
    assert estimated.background > 0.01
    assert (sparse.background, fl.finemap(exact(z, 200)).background) == (0, 0)
    assert estimated.count_posterior.argmax() < sparse.count_posterior.argmax()
    np.testing.assert_array_equal(sparse.refit(background=estimated.background).pip, estimated.pip)
    with pytest.raises(fl.InputError, match="background is -1"):
        fl.finemap(exact(z), background=-1)


@pytest.mark.parametrize("phased", [True, False])
def test_a_later_signal_does_not_tell_the_lead_from_its_twin(phased):
    z, twice = scores({LEAD: 50, LEAD + 9: 20, BLOCK + LEAD: 15}), np.append(np.arange(len(LD)), LEAD)
    ld = fl.HaplotypeLD(PANEL[:, twice]) if phased else fl.GenotypeLD((PANEL[::2] + PANEL[1::2])[:, twice])
    variants = pl.DataFrame(
        {"position": POSITION[twice] + (np.arange(len(twice)) == len(LD)), "frequency": FREQUENCY[twice]}
    )
    fit = fl.finemap(fl.Locus(z[twice], ld=ld, n=N, statistic="score", variants=variants))
    assert fit.pip[LEAD] > 0.1
    assert fit.pip[-1] == pytest.approx(fit.pip[LEAD], rel=0.2)


def test_the_lead_is_the_largest_z_however_rare_it_is_in_the_panel():
    panel = PANEL[:, :BLOCK].copy()
    panel[:, :2] = np.arange(len(panel))[:, None] < [2, 5]
    z = 30 * np.corrcoef(panel.T)[0]
    z[1] = 27
    fit = fl.finemap(fl.Locus(z, ld=fl.HaplotypeLD(panel), n=N, statistic="score"))
    assert fit.pip[0] >= fit.pip[1]


def test_the_usual_decay_is_that_of_the_population():
    decay = PanelLD.of(locus(scores({})), np.arange(len(LD)), np.ones(len(LD)), 1 / PEOPLE).decay
    near = np.abs(POSITION - POSITION[:, None]) < 8000
    assert decay[0] == pytest.approx(np.mean(LD[near] ** 2), rel=0.15)
    assert decay[-4:].max() < 2e-4  # the blocks are unlinked, and chance alone gives 1.7e-3


def test_order_and_allele_coding_change_nothing():
    z, random = scores({LEAD: 30, FAR: 12}, background=0.02), np.random.default_rng(0)
    order, swap = random.permutation(len(z)), random.random(len(z)) < 0.5
    variants = pl.DataFrame({"position": POSITION, "frequency": np.where(swap, 1 - FREQUENCY, FREQUENCY)})[order]
    ld = fl.HaplotypeLD((PANEL ^ swap)[:, order])
    other = fl.Locus(np.where(swap, -z, z)[order], ld=ld, n=N, statistic="score", variants=variants, reference_size=300)
    np.testing.assert_allclose(fl.finemap(other).pip, fl.finemap(locus(z)).pip[order], atol=0.04)


def test_untested_proxies_add_no_background():
    genotypes, z = (PANEL[::2] + PANEL[1::2])[:, :BLOCK], scores({LEAD: 8})[:BLOCK]
    strengths = []
    for twins in (1, 50):
        source = fl.GenotypeLD(genotypes[:, [*range(BLOCK), *[LEAD] * twins]])
        untested = pl.DataFrame({"ld_index": BLOCK + np.arange(twins), "variant_id": [f"u{i}" for i in range(twins)]})
        given = fl.Locus(z, ld=source, n=N, ld_index=np.arange(BLOCK), untested=untested, reference_size=PEOPLE)
        strengths.append(likelihood_of(with_close_proxies(prepare(given)[0]), 0.05).z[0])
    assert strengths[0] == pytest.approx(strengths[1], rel=0.01)
    assert strengths[0] < 0.95 * np.abs(z).max()


def test_untested_twins_share_their_signals_prior_weight_and_add_none():
    genotypes, z = (PANEL[::2] + PANEL[1::2])[:, : 2 * BLOCK], 6 * LD[LEAD, : 2 * BLOCK]
    source = fl.GenotypeLD(genotypes[:, [*range(len(z)), *[LEAD] * 50]])
    untested = pl.DataFrame({"ld_index": len(z) + np.arange(50), "variant_id": [f"u{i}" for i in range(50)]})
    given = fl.Locus(z, ld=source, n=N, ld_index=np.arange(len(z)), untested=untested, reference_size=PEOPLE)
    weights = extended_weights(with_close_proxies(prepare(given)[0]), None, given.used)
    assert weights.sum() == pytest.approx(len(z))
    np.testing.assert_array_equal(weights[BLOCK : len(z)], 1)
    np.testing.assert_allclose(weights[len(z) :], weights[LEAD])


def test_an_untested_twin_takes_half_and_is_listed(tmp_path):
    genotypes = (PANEL[::2] + PANEL[1::2])[:, :BLOCK]
    lone = np.flatnonzero((np.abs(np.corrcoef(genotypes.T)[LEAD]) < 0.8) | (np.arange(BLOCK) == LEAD))
    source = fl.GenotypeLD(genotypes[:, [*lone, LEAD]])
    z = 20 * np.corrcoef(genotypes.T)[LEAD, lone]
    untested = pl.DataFrame({"ld_index": [len(lone)], "variant_id": ["twin"]})
    fit = fl.finemap(fl.Locus(z, ld=source, n=N, ld_index=np.arange(len(lone)), untested=untested, in_sample=True))
    fit.save(tmp_path / "out", report=False)
    for result in (
        fit,
        fl.load(tmp_path / "out"),
        pickle.loads(pickle.dumps(fit)),
        fit.with_count_prior("poisson:0.5"),
    ):
        assert result.pip.max() == pytest.approx(0.5, abs=0.03)
        assert len(result.pip) == len(lone)
        assert result.untested.select("variant_id", "credible_set").rows() == [("twin", 1)]
        assert result.untested["pip"][0] == pytest.approx(0.5, abs=0.03)
        assert any("untested" in warning for warning in result.warnings)
