import numpy as np
import pytest
from scipy import stats
from small_loci import ar1, scores

import finelocus as fl

R = ar1(6, 0.8)
Z = scores(R, {2: 7})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"z": Z[:5]}, "6 variants, but there are 5"),
        ({"ld": R[:5]}, "not square"),
        ({"ld": [["a"] * 6] * 6}, "not a numeric matrix"),
        ({"ld": None}, "LD is missing"),
        ({"n": None}, "sample size is missing"),
        ({"n": 0}, "sample size must be"),
        ({"n": [1000, 1000]}, "n has 2 values for 6"),
        ({"z": None}, "statistics are missing"),
        ({"z": []}, "empty"),
        ({"z": ["x"] * 6}, "not all values are numbers"),
        ({"z": np.full(6, np.nan)}, "No variant can be used"),
        ({"beta": Z}, "go together"),
        ({"statistic": "p"}, "Use 't'"),
        ({"statistic": "score", "n": 20}, "cannot exceed"),
        ({"in_sample": True, "reference_size": 500}, "only one"),
        ({"ld": R + np.triu(R, 1) * -0.5}, "not symmetric"),
        ({"ld": np.where(np.eye(6), 1, 2 * R)}, "beyond ±1"),
        ({"ld_index": [0, 0, 1, 2, 3, 4]}, "its own row"),
        ({"condition_on": [9]}, "indices from 0 to 5"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(fl.InputError, match=cause):
        fl.Locus(**{"z": Z, "ld": R, "n": 1000} | changes)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_statistic_is_dropped_not_zeroed(value):
    z = Z.copy()
    z[3] = value
    fit = fl.finemap(fl.Locus(z=z, ld=R, n=5000, in_sample=True))
    others = [0, 1, 2, 4, 5]
    without = fl.finemap(fl.Locus(z=Z[others], ld=R, ld_index=others, n=5000, in_sample=True))
    assert fit.pip[3] == 0
    np.testing.assert_allclose(fit.pip[others], without.pip)
    assert fit.variants["status"][3] == "dropped: missing or infinite statistic"
    assert any("1 of 6 variants were dropped" in warning for warning in fit.warnings)


@pytest.mark.parametrize(
    ("matrix", "repair"),
    [
        (R * np.outer(np.arange(1, 7), np.arange(1, 7)), "covariance"),
        (np.tril(R), "mirrored"),
        (np.where(np.triu(R), R, np.nan), "mirrored"),
        (np.tril(R) - np.eye(6) / 2, "0.5 on the diagonal"),
    ],
)
def test_a_matrix_with_one_right_repair_gets_it(matrix, repair):
    locus = fl.Locus(z=Z, ld=matrix, n=1000)
    np.testing.assert_allclose(locus.ld.rows(range(6)), R, atol=1e-6)
    assert repair in locus.warnings[0]


def test_missing_ld_drops_the_fewest_variants():
    matrix = R.copy()
    matrix[1, [3, 4]] = matrix[[3, 4], 1] = np.nan
    assert fl.Locus(z=Z, ld=matrix, n=1000).used.tolist() == [True, False, True, True, True, True]


def test_a_lost_lead_is_named():
    locus = fl.Locus(z=[1, 9, 6], ld=ar1(2, 0.5), ld_index=[0, -1, 1], n=1000)
    assert "variant 1 (z = 9.0) is the lead variant" in locus.warnings[1]


def test_the_arguments_are_left_alone():
    z, matrix = Z.copy(), np.tril(R)
    fl.finemap(fl.Locus(z=z, ld=matrix, n=1000))
    assert np.array_equal(z, Z)
    assert np.array_equal(matrix, np.tril(R))
    assert z.flags.writeable
    assert matrix.flags.writeable


@pytest.mark.parametrize("people", [37, 300, 40_000])
@pytest.mark.parametrize("kind", ["calls", "missing", "dosages"])
def test_genotype_ld_against_numpy(kind, people):
    rng = np.random.default_rng(1)
    calls = fl.simulate_genotypes(300, 12, seed=2)[rng.integers(300, size=people)]
    calls[:3] = np.arange(3)[:, None]
    given = values = calls.astype(float)
    if kind == "calls":
        given = calls
    elif kind == "missing":
        given = np.where(rng.random(calls.shape) < 0.03, np.nan, values)
        values = np.where(np.isnan(given), np.nanmean(given, axis=0), given)
    else:
        given = values = np.clip(values + rng.normal(0, 0.1, calls.shape), 0, 2)
    covariates = rng.normal(size=(people, 2)) + values[:, :2]
    design = np.column_stack([np.ones(people), covariates])
    expected = np.corrcoef((values - design @ np.linalg.lstsq(design, values)[0]).T)
    rows = fl.Locus(z=np.ones(12), ld=fl.GenotypeLD(given, covariates), n=1000).ld.rows(range(12))
    # Whole counts are stored exactly, and other values to 1/254 of their range.
    np.testing.assert_allclose(rows, expected, atol=1e-5 if kind == "calls" else 5e-3)


def test_a_missing_call_in_a_late_block_keeps_the_earlier_ones():
    calls = fl.simulate_genotypes(700, 9, seed=1).astype(float)
    calls[0, 8] = calls[1:, 8].mean()
    late = np.where(np.arange(700)[:, None] == 0, [calls[0, 7], np.nan], calls[:, 7:])
    ld = fl.GenotypeLD.from_blocks([calls[:, :4], calls[:, 4:7], late], 9)
    np.testing.assert_allclose(fl.Locus(z=np.ones(9), ld=ld, n=1000).ld.rows(range(9)), np.corrcoef(calls.T), atol=1e-3)


def test_individuals_give_least_squares_statistics():
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.3, (200, 5))
    calls[:, 4] = 1
    phenotype = calls[:, 1] * 0.5 + rng.normal(size=200)
    phenotype[7] = np.nan
    locus, known = fl.Locus.from_individuals(calls, phenotype), np.isfinite(phenotype)
    lines = [stats.linregress(calls[known, j], phenotype[known]) for j in range(4)]
    np.testing.assert_allclose(locus.z[:4], [line.slope / line.stderr for line in lines])
    assert locus.status[4] == "dropped: monomorphic in panel"
    assert "1 people with a missing phenotype" in locus.warnings[0]


def test_ld_rows_follow_the_input_and_stay_in_bounds():
    locus = fl.Locus(z=np.where(np.arange(6) == 1, np.nan, Z), ld=R, n=1000)
    expected = np.where(np.outer(locus.used, locus.used), R, np.nan)
    np.testing.assert_allclose(locus.ld.rows(range(6)), expected, atol=1e-6)
    genotypes = fl.GenotypeLD(fl.simulate_genotypes(50, 6, seed=1))
    for call in (locus.ld.rows, locus.ld.among, fl.MatrixLD(R).select, genotypes.select):
        for index in ([6], [-1], [0.5]):
            with pytest.raises((fl.InputError, IndexError)):
                call(np.array(index))


def test_labels_are_aligned_or_refused():
    pd = pytest.importorskip("pandas")
    ids, order = list("fedcba"), [3, 0, 5, 1, 4, 2]
    z, n = pd.Series(Z, ids), pd.Series(1000.0 + np.arange(6), ids)
    matrix = pd.DataFrame(R, ids, ids).iloc[order, ::-1]
    locus = fl.Locus(z.sort_index(), ld=matrix, n=n.iloc[order], variants=pd.DataFrame({"position": range(6)}, ids))
    assert (locus.z.tolist(), locus.n.tolist(), locus.label(0)) == (Z.tolist(), n.tolist(), "f")
    np.testing.assert_allclose(locus.ld.rows(range(6)), R, atol=1e-6)
    assert locus.aligned(n.sort_index(), "weights").tolist() == n.tolist()
    for weights in (n.iloc[1:], pd.Series(Z).sort_values()):
        with pytest.raises(fl.InputError, match="index"):
            locus.aligned(weights, "weights")
    with pytest.raises(fl.InputError, match="order"):
        fl.Locus(z.sort_index(), ld=R, n=1000, variants=pd.DataFrame({"variant_id": ids}))
