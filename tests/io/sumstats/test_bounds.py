"""A peak of z = 60, whose p-values each program spoils in its own way."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from finelocus import InputError, read_locus
from finelocus.io.sumstats import load_sumstats, require_strongest

Z = 60 * 0.93 ** np.abs(np.arange(61) - 30.3) * np.where(np.arange(61) % 3, 1, -1)
LOG_P = -(stats.norm.logsf(abs(Z)) + np.log(2)) / np.log(10)
P = 10**-LOG_P
SE = 0.004
SPOILT = {
    "0": {"P": P},
    "the smallest normal double": {"P": np.maximum(P, 2.2e-308)},
    "the smallest double": {"P": np.maximum(P, 5e-324)},
    "1e-300": {"P": np.maximum(P, 1e-300)},
    "1e-99 to two digits": {"P": [f"{p:.1e}" for p in np.maximum(P, 1e-99)]},
    "machine epsilon": {"P": np.maximum(P, 2.2e-16)},
    "the smallest p above 0": {"P": [f"{p:.3g}" for p in np.maximum(P, P[P > 0].min())]},
    "less than": {"P": ["< 2.2e-16" if p < 2.2e-16 else str(p) for p in P]},
    "blanked": {"P": np.where(P < 2.2e-16, np.nan, P)},
    "a capped logarithm": {"LOG10P": np.minimum(LOG_P, 350)},
    "an infinite logarithm": {"LOG10P": np.where(P == 0, np.inf, LOG_P)},
    "more than": {"LOG10P": [">300" if x > 300 else str(x) for x in LOG_P]},
    "z from a floor": {"Z": np.sign(Z) * np.minimum(abs(Z), 37.519).round(3)},
    "z from 0": {"Z": np.where(P == 0, np.inf, Z)},
    "se from a floor": {"SE": abs(Z) * SE / np.minimum(abs(Z), stats.norm.isf(0.5e-300))},
    "se of 0": {"SE": np.where(P == 0, 0, SE)},
    "se and p of 0": {"SE": np.where(P == 0, 0, SE), "P": P},
}
RESCUES = {
    "se": {"SE": SE},
    "interval": {"L95": (Z - 1.959964) * SE, "U95": (Z + 1.959964) * SE},
    "score": {"SCORE": Z / SE, "VAR": SE**-2},
    "chi-square": {"CHISQ": Z**2},
    "parts": {"pValueMantissa": 10 ** (np.ceil(LOG_P) - LOG_P), "pValueExponent": -np.ceil(LOG_P)},
}


def read(**columns):
    return load_sumstats(pl.DataFrame({"SNP": [f"rs{i + 1}" for i in range(len(Z))], "BETA": Z * SE} | columns)).table


@pytest.mark.parametrize("way", SPOILT)
def test_a_peak_without_z_is_refused(way):
    table = read(**SPOILT[way])
    assert table["status"][30].startswith("dropped")
    with pytest.raises(InputError, match=r"gwas gives no z for \d+ of its strongest variants"):
        require_strongest(table, "gwas")


def test_only_the_locus_with_the_bound_is_refused():
    frame = pl.DataFrame({"CHR": 1, "BP": np.arange(61) + 1, "BETA": Z * SE, "P": P, "N": 200_000})
    assert read_locus(frame, np.eye(10), region="1:1-10").z == pytest.approx(Z[:10])
    with pytest.raises(InputError, match="strongest variants"):
        read_locus(frame, np.eye(21), region="1:20-40")


@pytest.mark.parametrize("rescue", RESCUES)
@pytest.mark.parametrize("way", ["0", "1e-300", "less than", "se and p of 0"])
def test_whatever_else_gives_z_is_used(way, rescue):
    table = read(**SPOILT[way] | RESCUES[rescue])
    np.testing.assert_allclose(table["z"], Z, atol=1e-3)
    np.testing.assert_allclose(table["neg_log10_p"], LOG_P, rtol=1e-4)
    require_strongest(table, "gwas")


@pytest.mark.parametrize("floor", [2.2e-308, 1e-300, 1e-100, 3.3e-40])
def test_a_floor_does_not_pass_for_a_saddlepoint_p(floor):
    table = read(Allele1="A", Allele2="G", AF_Allele2=0.3, SE=SE, P=np.maximum(P, floor))
    np.testing.assert_allclose(table["z"], Z, atol=1e-3)


@pytest.mark.parametrize("digits", [1, 2, 4])
def test_proxies_that_tie_are_no_floor(digits):
    """Perfect and nearly perfect proxies at the top of a peak, with p rounded."""
    rng = np.random.default_rng(digits)
    for _ in range(15):
        z = np.r_[rng.uniform(5, 30) + np.r_[0, 0, 0, rng.normal(0, 0.05, 5)], rng.normal(size=40)]
        p = [f"{p:.{digits - 1}e}" for p in 2 * stats.norm.sf(abs(z))]
        beta = z * SE * np.r_[1, 1, 1, rng.normal(1, 0.01, 45)]
        assert load_sumstats(pl.DataFrame({"BETA": beta.round(5), "P": p})).table["z"].null_count() == 0


def test_a_p_of_0_for_an_untested_variant_is_only_missing(load):
    table = load("id beta se p", "a 0.2 0.1 0.0455", "b 0.2 0.1 0.0455", "c 0 0 0", "d NA NA 0").table
    assert table["z"].null_count() == 2
    require_strongest(table, "gwas")


def test_a_standard_error_rounded_to_0_gives_way_to_p(load):
    table = load("beta se p", *["0.0010 0.0005 0.04550"] * 20, "0.0001 0.0000 0.0026998").table
    assert table["z"][-1] == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("p", ["1.97×10−9", "1.97x10^-9", "1.97D-09"])
def test_typeset_p(load, p):
    assert load("beta p", "0.1 0.5", f"0.1 {p}").table["z"][1] == pytest.approx(6, abs=1e-3)


def test_an_unreadable_p_is_not_taken_for_missing(load):
    with pytest.raises(InputError, match=r"p holds '2e-9\*'"):
        load("beta p", "0.1 0.5", "0.1 2e-9*")
