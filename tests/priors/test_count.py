import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from finelocus import CountPrior, InputError

NAMED = [
    (CountPrior.poisson(1), lambda n: stats.poisson(1)),
    (CountPrior.poisson(40), lambda n: stats.poisson(40)),
    (CountPrior.binomial(0.001), lambda n: stats.binom(n, 0.001)),
    (CountPrior.beta_binomial(1, 1000), lambda n: stats.betabinom(n, 1, 1000)),
    (CountPrior.beta_binomial(0.5, 0.3), lambda n: stats.betabinom(n, 0.5, 0.3)),
    (CountPrior.geometric(2.5), lambda n: stats.geom(1 / 3.5, loc=-1)),
]
LISTED = [CountPrior.fixed(0), CountPrior.fixed(2), CountPrior([1]), CountPrior([1 / 3, 0, 2 / 3, 0])]


@pytest.mark.parametrize("n", [1, 3, 500, 20_000])
@pytest.mark.parametrize(("prior", "reference"), NAMED)
def test_families_are_normalised_over_the_region_and_not_the_cap(prior, reference, n):
    k = np.arange(n + 1)
    expected = reference(n).pmf(k) / reference(n).pmf(k).sum()
    assert prior.pmf(6, n) == pytest.approx(np.r_[expected, np.zeros(6)][:7], rel=1e-8, abs=0)
    assert prior.pmf(n, n).sum() == pytest.approx(1)
    assert prior.mean(n) == pytest.approx(expected @ k)
    assert (prior.max_count, prior.length) == (None, None)


def test_far_tails_keep_their_digits():
    assert CountPrior.poisson(0.1).log_pmf(400, 1000) == pytest.approx(stats.poisson(0.1).logpmf(np.arange(401)))
    assert CountPrior.beta_binomial(1, 1e10).log_pmf(0, 100_000)[0] == pytest.approx(-np.log1p(1e-5), rel=1e-10)


def test_zeros_and_caps():
    prior = CountPrior([0.5, 0, 0.5, 0, 0])
    assert (prior.max_count, prior.length, prior.mean(2)) == (2, 5, 1)
    assert prior.log_pmf(3, 2).tolist() == [np.log(0.5), -np.inf, np.log(0.5), -np.inf]
    assert prior.pmf(1, 9).tolist() == [0.5, 0]
    assert CountPrior.fixed(2).pmf(3, 9).tolist() == [0, 0, 1, 0]
    assert CountPrior.fixed(2).pmf(1, 9).tolist() == [0, 0]


@pytest.mark.parametrize("prior", [prior for prior, _ in NAMED] + LISTED)
def test_round_trips(prior):
    assert {prior, CountPrior.parse(prior.spec), pickle.loads(pickle.dumps(prior))} == {prior}
    with pytest.raises(AttributeError):
        prior.family = "poisson"


def test_specs_as_typed():
    assert CountPrior.parse(" Beta_Binomial: 1, 1e3").spec == "beta-binomial:1,1000"
    assert repr(CountPrior.parse("[0.2, 0.5, 0.3]")) == "CountPrior([0.2, 0.5, 0.3])"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("0.5,-0.1,0.6", "negative mass at k = 1"),
        ("0.2,0.5,0.2", "sums to 0.9, not 1"),
        ("0.5,nan", "missing"),
        ("poisson:-1", "mean is -1"),
        ("geometric:inf", "finite"),
        ("binomial:2", "below 1"),
        ("fixed:1.5", "whole number"),
        ("absent.k", "absent.k: cannot read"),
        *((spec, "Cannot read") for spec in ("", "1", "poisson", "poisson:1,2", "gamma:1", "0.5,,0.5")),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        CountPrior.parse(spec)


@pytest.mark.parametrize("prior", [CountPrior([0.2, 0.5, 0, 0.3]), CountPrior.fixed(3)])
def test_mass_above_the_number_of_variants(prior):
    with pytest.raises(InputError, match="above the number of variants"):
        prior.log_pmf(1, 2)


@pytest.mark.parametrize("text", ["0.6 0.3 0.1\n", "6\t3\t1", "\ufeff0.6,0.3,0.1,\r\n\r\n", "# k\n0.6\n0.3\n0.1\n"])
def test_finemap_file(tmp_path, text):
    (path := tmp_path / "region.k").write_bytes(text.encode())
    with pytest.warns(UserWarning, match="assumes a signal") as issued:
        prior = CountPrior.parse(str(path))
    assert prior.pmf(3, 10) == pytest.approx([0, 0.6, 0.3, 0.1])
    assert pickle.loads(pickle.dumps(prior)).warnings == (str(issued[0].message),)
    assert CountPrior.parse(prior.spec) == prior


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no count"),
        ("0.5 -0.1", "negative mass at k = 2"),
        ("0,6 0,3 0,1", "decimal commas"),
        ("0.6,,0.4", "empty"),
        ("0.6 0.4 x", "not all values"),
        ("1 0.6\n2 0.4", "2 lines"),
        pytest.param("0 " * 600_000, "limit", id="huge"),
    ],
)
def test_bad_finemap_file(tmp_path, text, message):
    (path := tmp_path / "region.k").write_text(text)
    with pytest.raises(InputError, match=rf"region\.k.*{message}"):
        CountPrior.from_finemap(path)


def test_the_default_priors_do_not_import_scipy():
    code = (
        "import sys, finelocus as fl; fl.PiMOM.from_sample_size(1000).scaled(2).logpdf(0.1); "
        "fl.ConfigurationPrior('poisson:1', 3, [3, 2, 1]).inclusion; sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
