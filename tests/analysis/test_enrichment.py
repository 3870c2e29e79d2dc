from dataclasses import replace

import numpy as np
import pytest

import finelocus as fl
from finelocus.analysis.enrichment import EVEN_SHARE, MAX_ROWS, Enrichments, Lesson, learn_enrichments
from finelocus.analysis.held_out import HeldOut

GAMMA = np.array([1.5, -0.5], np.float32)


def two_signals(size):
    """Variants 0 to 2 share one signal, and 3 and 4 another."""
    ld, z = np.eye(size), np.random.default_rng(0).normal(size=size)
    ld[:3, :3], ld[3:5, 3:5], z[:5] = 0.98, 0.98, [7, 6.9, 6.8, 4.2, 4.1]
    np.fill_diagonal(ld, 1)
    values = np.column_stack([np.arange(size) % 25 == 1, np.cos(np.arange(size))]).astype(np.float32)
    return fl.Locus(z=z, ld=ld, n=50_000, in_sample=True), values


@pytest.mark.parametrize(("prior", "tolerance"), [("0.5,0.5", 1e-3), ("0.3,0.4,0.3", 0.05)])
def test_the_gain_is_that_of_enumerating_again_with_the_weights(prior, tolerance):
    """Exact for one causal variant. For two, e_2 of 100 weights is within 2% of half their squared sum."""
    locus, values = two_signals(100)
    even = fl.finemap(locus, count_prior=prior, engine=fl.Enumerate())
    weighted = even.refit(weights=np.exp(values @ GAMMA))
    before, after = (np.log(fit.count_prior @ np.exp(fit.log_evidence)) for fit in (even, weighted))
    assert abs(after - before) > 0.2
    assert Lesson.of(even, values).expansion(GAMMA)[0] == pytest.approx(after - before, abs=tolerance)


def test_gradient_and_curvature_are_those_of_the_gain():
    locus, values = two_signals(100)
    lesson = Lesson.of(fl.finemap(locus), values)
    _, gradient, information = lesson.expansion(GAMMA)
    for axis, step in enumerate(np.eye(2, dtype=np.float32) / 64):
        up, down = lesson.expansion(GAMMA + step), lesson.expansion(GAMMA - step)
        assert (up[0] - down[0]) * 32 == pytest.approx(gradient[axis], abs=1e-3)
        assert (down[1] - up[1]) * 32 == pytest.approx(information[axis], abs=1e-3)


def test_a_sample_of_the_variants_stands_for_a_large_locus(monkeypatch):
    locus, values = two_signals(1500)
    fit = fl.finemap(locus)
    thinned = Lesson.of(fit, values)
    monkeypatch.setattr("finelocus.analysis.enrichment.MAX_ROWS", 1500)
    assert len(thinned.values) <= MAX_ROWS + 1
    assert thinned.expansion(2 * GAMMA)[0] == pytest.approx(Lesson.of(fit, values).expansion(2 * GAMMA)[0], abs=0.1)


def lessons(count, gamma, rng):
    """Loci of 100 variants, in which the data narrow the one causal variant down to a run of four."""
    made = []
    for _ in range(count):
        values = (rng.random((100, len(gamma))) < 0.1).astype(np.float32)
        weights = np.exp(values @ gamma)
        run = np.arange(100) // 4 == rng.choice(100, p=weights / weights.sum()) // 4
        made.append(
            Lesson(values, np.full(100, 0.01), (run / 4).astype(np.float32)[None], np.ones((1, 1)), np.zeros(1))
        )
    return made


def test_real_enrichments_are_found_among_useless_ones():
    gamma = np.append([2.5, 1.5], np.zeros(40))
    learnt = learn_enrichments(lessons(200, gamma, np.random.default_rng(1)))
    assert np.all(np.abs(learnt.log_enrichment - gamma) < 3 * learnt.se)
    assert learnt.se[:2].max() < 0.3
    assert np.abs(learnt.log_enrichment / learnt.se)[2:].mean() < 0.4  # without shrinkage it is 0.8


def test_the_units_of_an_annotation_change_only_those_of_its_enrichment():
    given = lessons(60, np.array([2.0, 1.0]), np.random.default_rng(2))
    small, large = (learn_enrichments([replace(own, values=own.values * by + by) for own in given]) for by in (2, 2000))
    assert small.log_enrichment == pytest.approx(1000 * large.log_enrichment, rel=1e-3)


@pytest.mark.parametrize(("gamma", "helps"), [(2.5, True), (0, False)])
def test_only_real_enrichments_gain_when_held_out(gamma, helps):
    folds = np.arange(80) % 4
    given = lessons(80, np.append(gamma, np.zeros(10)), np.random.default_rng(3))
    assert HeldOut.learn(given, folds, [folds != fold for fold in range(4)]).helps is helps


def test_no_value_rules_a_variant_out_or_counts_beyond_the_range_that_was_seen():
    learnt = Enrichments(np.array([50.0]), np.ones(1), np.zeros(1), np.ones(1))
    ratios = learnt.ratios(np.array([[0], [1], [9]], np.float32), np.full(3, 1 / 3))
    assert ratios == pytest.approx([EVEN_SHARE, 1.5 - EVEN_SHARE / 2, 1.5 - EVEN_SHARE / 2])


@pytest.mark.parametrize(("gain", "error", "helps"), [(2, 0.1, False), (4, 5, False), (4, 1, True)])
def test_a_gain_must_be_both_large_and_clear(gain, error, helps):
    assert HeldOut(None, [], gain, error).helps is helps
