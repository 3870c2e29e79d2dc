"""Both engines against the plain NumPy Bayes factor, and the model's terms against their definitions."""

from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from small_loci import ar1, scores

import finelocus as fl
from finelocus.engines.enumeration import enumerate_all, log_bayes_factors
from finelocus.engines.mcmc.rounds import sample
from finelocus.matching.union import align
from finelocus.model.bayes_factor import log_bayes_factor
from finelocus.model.build import build_model
from finelocus.model.likelihood import likelihood_of
from finelocus.model.stack import Stack
from finelocus.model.study import prepare
from finelocus.priors.sharing import PatternPrior

N, LD, Q = 50_000, ar1(4, 0.7), [0.2, 0.4, 0.4]
PRIOR, SHARING = fl.PiMOM(8 / N), PatternPrior.for_traits(2, 0.3)
Z = scores(LD, {0: 6, 2: 3.5}, 1), scores(LD, {1: 5}, 2)


def study(z, ld=LD, rows=slice(None), n=N, **origin):
    variants = pl.DataFrame({"variant_id": [f"v{j}" for j in range(len(z))]})[rows]
    locus = fl.Locus(z=z[rows], ld=ld[rows][:, rows], n=n, statistic="score", variants=variants, **origin)
    return prepare(locus)[0]


def joint(studies, prior=PRIOR, correlation=0.0):
    names = ["a", "b"]
    stack = Stack(studies, names, align([s.locus for s in studies], names))
    return build_model(stack, prior, None, sharing=SHARING, correlation=np.where(np.eye(2), 1, correlation))


@cache
def model_of(case):
    if case in ("independent", "correlated"):  # the second study has other LD, and lacks a variant
        studies = [study(Z[0], reference_size=300), study(Z[1], ar1(4, 0.65), [0, 1, 3], in_sample=True)]
        return joint(studies, correlation=0.5 * (case == "correlated"))
    one = {
        "exact": lambda: replace(study(Z[0], in_sample=True), freedom=0.0),
        "in-sample": lambda: study(Z[0], n=200, in_sample=True),
        "panel": lambda: study(Z[0], reference_size=100),
        "conditioned": lambda: study(Z[0] + 8 * LD[3], reference_size=500, condition_on=[3]),
    }[case]()
    return build_model(one, fl.PiMOM(8 / one.n), np.array([1, 0.5, 0.2, 1]))


@cache
def listed(case):
    """Every configuration of up to two variants: its members, its patterns as bits, and its plain log Bayes factor."""
    model, rows = model_of(case), []
    for k in range(len(Q)):
        for members, bits in product(
            combinations(range(len(model)), k), product(range(1, 2 ** len(model.ld)), repeat=k)
        ):
            acting = np.array(bits, int)[:, None] >> np.arange(len(model.ld)) & 1
            rows.append((members, bits, log_bayes_factor(model, members, acting, draws=4000)))
    return rows


def posterior(case):
    """The probability of each listed configuration, and the PIPs: in any study, then in each."""
    model, rows = model_of(case), listed(case)
    weight = np.exp(model.terms.log_weight)
    total = [sum(weight[list(c)].prod() for c in combinations(range(len(model)), k)) for k in range(len(Q))]
    log_mass, inside = [], np.zeros((len(rows), 1 + len(model.ld), len(model)))
    for i, (members, bits, log_bf) in enumerate(rows):
        patterns = np.prod([SHARING.probability(b.bit_count()) for b in bits]) if model.patterns else 1
        log_mass.append(
            log_bf + np.log(Q[len(members)] * weight[list(members)].prod() / total[len(members)] * patterns)
        )
        for j, b in zip(members, bits, strict=True):
            inside[i, :, j] = [1, *(b >> s & 1 for s in range(len(model.ld)))]
    mass = special.softmax(log_mass)
    return mass, model.per_input(np.tensordot(mass, inside, 1))


def largest_miss(model, case):
    """Of the kernels' log Bayes factor from the plain one, over the configurations that matter."""
    return max(
        abs(log_bayes_factors(model, np.array([members]), np.array([256]), np.array([bits]))[0] - log_bf)
        for (members, bits, log_bf), mass in zip(listed(case), posterior(case)[0], strict=True)
        if mass > 0.01 and members
    )


CASES = ["exact", "in-sample", "panel", "conditioned", "independent", "correlated"]
TOLERANCE = 0.08  # four Monte Carlo errors of the plain log Bayes factor at 4,000 draws


@pytest.mark.parametrize("case", CASES)
def test_both_engines_match_the_plain_bayes_factor(case):
    model, prior, expected = model_of(case), fl.CountPrior(Q), posterior(case)[1]
    assert largest_miss(model, case) < TOLERANCE
    for run in enumerate_all(model, prior, fl.Enumerate()), sample(model, prior, fl.MCMC(target_mcse=0.003), 0):
        pips = [plane.posterior(np.log(Q)).pip for plane in (run.evidence, *run.by_study)]
        np.testing.assert_allclose(pips, expected[: len(pips)], atol=0.015)


@pytest.mark.parametrize(
    ("term", "case"),
    [("scores", "panel"), ("tau", "panel"), ("freedom", "in-sample")],
)
def test_every_term_counts(term, case):
    model = model_of(case)
    zeroed = replace(model, terms=model.terms._replace(**{term: np.zeros_like(getattr(model.terms, term))}))
    assert largest_miss(zeroed, case) > 2 * TOLERANCE


def test_the_terms_are_those_of_the_study_s_likelihood():
    checked = study(3 * Z[0], reference_size=100)
    model, seen = build_model(checked, PRIOR, None), likelihood_of(checked, 0.0)
    assert seen.information.min() < 0.9
    np.testing.assert_allclose(model.terms.scores[0], seen.z, rtol=1e-5)
    np.testing.assert_allclose(model.terms.tau[0], 8 * seen.information, rtol=1e-5)
    np.testing.assert_allclose(model.ld[0].rows(range(4)), seen.ld.rows(range(4)), atol=1e-6)


@pytest.mark.parametrize("sparse_first", [False, True])
def test_a_sparser_correlated_trait_against_the_density_of_all_the_statistics(sparse_first):
    ld, kept, rho = ar1(6, 0.8), [0, 2, 3, 5], 0.7
    z = scores(ld, {1: 12}, 1), scores(ld, {1: 6, 3: 4}, 2)
    studies = [
        replace(study(own, ld, rows, in_sample=True), freedom=0.0)
        for own, rows in zip(z, (slice(None), kept), strict=True)
    ]
    step = -1 if sparse_first else 1
    model = joint(studies[::step], fl.Normal(5 / N**0.5), rho)
    union = [0, 2, 3, 5, 1, 4] if sparse_first else range(6)
    place = {union[row]: j for j, row in enumerate(model.variants)}
    seen = [*range(6), *np.add(kept, 6)]
    null = np.kron([[1, rho], [rho, 1]], ld)[np.ix_(seen, seen)]
    for effects in [(0, 1)], [(0, 2)], [(0, 1), (1, 1)], [(0, 1), (1, 3)], [(0, 1), (1, 1), (1, 3), (0, 4)]:
        design = np.kron(np.eye(2), ld)[np.ix_(seen, [6 * s + j for s, j in effects])]
        density = [
            stats.multivariate_normal(cov=null + v * design @ design.T).logpdf(np.ravel(z)[seen]) for v in (25, 0)
        ]
        members = sorted({j for _, j in effects})
        acting = [[(s, j) in effects for s in (0, 1)][::step] for j in members]
        found = log_bayes_factor(model, [place[j] for j in members], acting, draws=20_000)
        assert found == pytest.approx(density[0] - density[1], abs=0.03)
