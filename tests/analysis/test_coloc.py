import itertools

import numpy as np
import polars as pl
import pytest
from coloc_cases import COMPLEMENT, LD, SIZE, VARIANTS, fitted
from scipy.special import logsumexp
from small_loci import ar1

import finelocus as fl
from finelocus.analysis.coloc import HYPOTHESES, ColocPriors, learn_p12
from finelocus.export.colocalisation import colocalise

NUMBERS = ("n_shared", *HYPOTHESES, "clpp", "direction")


@pytest.fixture(scope="module")
def gwas():
    return fitted({13: 9, 45: 8})


def log_bf(fit, number):
    return fit.details.signal_log_bf[fit.details.signal_groups.tolist().index(fit.signals[number - 1].group)]


def by_configuration(a, b, p1=1e-4, p2=1e-4, p12=5e-6):
    """H0 to H4, from every placing of the two causal variants."""
    a, b = a.astype(float), b.astype(float)
    apart = [a[i] + b[j] for i, j in itertools.permutations(range(len(a)), 2)]
    terms = [0, *(np.log(p) + logsumexp(x) for p, x in ((p1, a), (p2, b), (p1 * p2, apart), (p12, a + b)))]
    return np.exp(terms - logsumexp(terms))


def test_hypotheses_are_sums_over_the_shared_variants(gwas):
    gene = fitted({13: -7}, seed=1, rows=slice(5, None))
    pairs = colocalise(gwas, gene, p1=2e-4, p12=1e-5)
    assert pairs["n_shared"].to_list() == [SIZE - 5] * 2
    for pair in pairs.iter_rows(named=True):
        expected = by_configuration(log_bf(gwas, pair["signal_a"])[5:], log_bf(gene, 1), p1=2e-4, p12=1e-5)
        np.testing.assert_allclose([pair[h] for h in HYPOTHESES], expected, atol=1e-7)
    shared = pairs.sort("h4").row(-1, named=True)
    assert (shared["shared_variant"], shared["raising_allele"], shared["direction"]) == ("rs13", "A", -1)
    assert shared["clpp"] == pytest.approx(gwas.pip[5:30] @ gene.pip[:25], abs=1e-3)
    again = colocalise(gwas, gene, p1=2e-4, p12=shared["p12_half"])
    assert again["h4"].max() == pytest.approx(0.5)


def test_a_doubtful_signal_is_no_surer_than_its_fit(gwas):
    gene = fitted({30: 6}, seed=1, count_prior=[0.5, 0.5])
    doubted = gene.with_count_prior(
        np.array([1, 3 / np.exp(gene.log_evidence[1])]) / (1 + 3 / np.exp(gene.log_evidence[1]))
    )
    (signal,) = doubted.signals
    assert signal.probability == pytest.approx(0.75, abs=0.03)
    assert colocalise(gwas, gene)["h1"].max() < 0.1
    pair = colocalise(gwas, doubted).sort("h4").row(0, named=True)
    assert pair["h1"] == pytest.approx(1 - signal.probability, abs=0.01)


def test_direction_is_that_given_the_other_signals():
    masked, gene = fitted({20: 30, 25: -14}), fitted({25: 9}, seed=1)
    assert masked.inputs["z"][25] > 0
    shared = colocalise(masked, gene).sort("h4").row(-1, named=True)
    assert (shared["lead_a"], shared["direction"]) == ("rs25", -1)


@pytest.mark.parametrize("strands", ["one", "other", "mixed"])
def test_order_coding_and_strand_change_nothing(gwas, strands):
    rng = np.random.default_rng(0)
    swapped = rng.random(SIZE) < 0.5
    turned = {"one": np.zeros(SIZE, bool), "other": np.ones(SIZE, bool), "mixed": np.arange(SIZE) % 3 == 1}[strands]
    effect, other = pl.col("effect_allele"), pl.col("other_allele")
    recoded = VARIANTS.with_columns(
        effect_allele=pl.when(pl.Series(swapped)).then(other).otherwise(effect),
        other_allele=pl.when(pl.Series(swapped)).then(effect).otherwise(other),
        variant_id="x" + pl.col("variant_id"),
    ).with_columns(pl.when(pl.Series(turned)).then(own.replace(COMPLEMENT)).otherwise(own) for own in (effect, other))
    gene = fitted({13: 14}, seed=1, rows=rng.permutation(SIZE), sign=np.where(swapped, -1, 1), variants=recoded)
    expected = colocalise(gwas, fitted({13: 14}, seed=1)).select(NUMBERS)
    assert expected.sort("h4")["direction"][-1] == 1  # at an A/T SNP
    np.testing.assert_allclose(colocalise(gwas, gene).select(NUMBERS), expected, atol=1e-3)


def test_a_signal_that_was_not_measured_has_no_answer(gwas):
    cut, holed = (fitted({13: 7}, seed=1, rows=rows) for rows in (slice(30), np.r_[:40, 50:SIZE]))
    for gene, reason in ((cut, "outside B's region"), (holed, "B lacks the likely variants")):
        measured, lost = colocalise(gwas, gene).sort("measured_a", descending=True).iter_rows(named=True)
        assert measured["h4"] > 0.9
        assert [lost[name] for name in (*HYPOTHESES, "clpp", "direction")] == [None] * 7
        assert reason in lost["note"]


def test_a_sparse_study_is_compared_on_the_variants_that_it_has():
    ld = ar1(SIZE, 0.998)
    loci = [
        fl.Locus(z=8 * ld[30, rows], ld=ld[rows][:, rows], n=50_000, in_sample=True, variants=VARIANTS[rows])
        for rows in (slice(None), slice(2, None, 5))
    ]
    dense, sparse = (fl.finemap(locus, count_prior=[0.5, 0.5]) for locus in loci)
    pair = colocalise(sparse, dense).row(0, named=True)
    assert pair["measured_b"] == pytest.approx(0.2, abs=0.03)
    assert pair["h4"] == pytest.approx(by_configuration(log_bf(sparse, 1), log_bf(dense, 1)[2::5])[4], abs=1e-6)
    assert pair["note"].startswith("A is sparser")


def test_fits_without_positions_are_matched_by_id(gwas):
    expected = colocalise(gwas, fitted({13: 7}, seed=1))["h4"]
    for variants in (None, VARIANTS.select("variant_id")):
        found = colocalise(fitted({13: 9, 45: 8}, variants=variants), fitted({13: 7}, seed=1, variants=variants))
        np.testing.assert_allclose(found["h4"], expected, atol=1e-6)
    with pytest.raises(fl.InputError, match="cannot be matched"):
        colocalise(fitted({13: 9}, variants=None), fitted({13: 9}, rows=slice(2, None), variants=None))


def test_each_study_of_a_joint_fit_is_compared(gwas):
    loci = [fl.Locus(z=9 * LD[j], ld=LD, n=50_000, in_sample=True, variants=VARIANTS) for j in (13, 45)]
    pairs = colocalise(gwas, fl.finemap_traits(loci, names=["x", "y"], trait_correlation=0))
    assert set(pairs.filter(pl.col("h4") > 0.9).select("trait_b", "shared_variant").rows()) == {
        ("x", "rs13"),
        ("y", "rs45"),
    }


@pytest.mark.parametrize("p12", [1e-6, 2e-5])
def test_p12_is_learned_from_the_share_of_pairs_that_share(p12):
    size, count = 2000, 4000
    shared = np.arange(count) < count * p12 / (p12 + 1e-8 * (size - 1))
    sides = {"probability": 1.0, "log_sum": 50.0, "is_measured": True, "has_bayes_factors": True}
    sums = pl.DataFrame(
        {"same": shared * 1.0, "n_shared": size} | {f"{k}_{s}": v for k, v in sides.items() for s in "ab"}
    )
    found = learn_p12(sums, ColocPriors())
    assert found.p12 == pytest.approx(p12, rel=0.03)
    assert found.lower < p12 < found.upper < 1.3 * p12
