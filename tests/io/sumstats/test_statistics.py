import numpy as np
import pytest
from scipy import stats

from finelocus import InputError

Z = np.random.default_rng(1).normal(0, 3, 300)
P = 2 * stats.norm.sf(abs(Z))


def test_p_far_below_the_smallest_float(load):
    table = load("id beta p", "a -0.1 1e-2000", "b 0.1 2.5E-320", "c 0.1 0.05").table
    assert table["neg_log10_p"].to_list() == pytest.approx([2000, 320 - np.log10(2.5), -np.log10(0.05)])
    # The tail of the normal distribution, by its asymptotic series.
    z = -table["z"][0]
    assert (z**2 / 2 + np.log(z * np.sqrt(np.pi / 2)) + 1 / z**2) / np.log(10) == pytest.approx(2000, abs=1e-6)
    assert table["z"][2] == pytest.approx(1.959964)


def test_p_of_zero(load):
    table = load("id beta se p", "a 2 0.01 0", "b 0.01 0.01 0.32").table
    assert table["z"][0] == 200
    assert table["neg_log10_p"][0] == pytest.approx(8688.29, abs=0.01)


def test_rounded_effects_give_way_to_a_precise_p(load):
    se = 0.00124
    rows = [f"v {z * se:.4f} {se:.4f} {p:.4g}" for z, p in zip(Z, P, strict=True)]
    assert np.abs(np.round(Z * se, 4) / 0.0012 - Z).max() > 0.2
    # A few effects round to 0 and lose their sign.
    assert load("id Effect StdErr P", *rows).table["z"].to_numpy()[abs(Z) > 0.05] == pytest.approx(
        Z[abs(Z) > 0.05], abs=1e-3
    )


def test_a_rough_p_does_not_replace_precise_effects(load):
    rows = [f"v {z * 0.0123:.6g} 0.0123000 {p:.1E}" for z, p in zip(Z, P, strict=True)]
    assert load("id beta se p", *rows).table["z"].to_numpy() == pytest.approx(Z, abs=1e-4)


def test_saddlepoint_p_wins(load):
    table = load("Allele1 Allele2 AF_Allele2 BETA SE p.value", "A G 0.001 -3.0000 0.50000 1.0000e-4").table
    assert table["z"][0] == pytest.approx(stats.norm.ppf(0.5e-4))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("beta p", "-1 -2.995732"),
        ("beta log(P)", "-1 -1.30103"),
        ("signed_p n", "-0.05 9"),
        ("Direction P", "--? 0.05"),
    ],
)
def test_other_ways_to_write_a_signed_p(load, header, row):
    assert load(header, row).table["z"][0] == pytest.approx(-1.959964, abs=1e-5)


def test_placeholder_standard_errors(load):
    sumstats = load("rsid chromosome position allele1 allele2 maf beta se", "a 1 1 A G 0.1 3.5 1", "b 1 2 A G 0.1 -1 1")
    assert sumstats.table.select("z", "beta", "se").rows() == [(3.5, None, None), (-1, None, None)]
    assert not sumstats.effect_allele_known


@pytest.mark.parametrize(
    "row", ["NA 0.1 0.5", "inf 0.1 0.5", "0.1 0 0.5", "0.1 -1 0.5", "0 -nan 1", "0.1 inf 1", "x 0.1 1"]
)
def test_unusable_statistics_are_dropped_not_filled(load, row):
    table = load("beta se p", "0.2 0.1 0.0455", "0.2 0.1 0.0455", row).table
    assert table["z"].to_list() == pytest.approx([2, 2, None], abs=1e-4)
    assert table["status"][2].startswith("dropped: ")


def test_an_odds_ratio_called_effect_is_refused(load):
    lines = "Effect SE", *(f"{np.exp(z * 0.01)} 0.01" for z in Z)
    with pytest.raises(InputError, match="--column odds_ratio=NAME"):
        load(*lines)
    assert load(*lines, columns={"odds_ratio": "Effect"}).table["z"].to_numpy() == pytest.approx(Z)


def test_a_chi_square_called_stat_is_not_taken_for_z(load):
    sumstats = load("BETA STAT P", *(f"{z} {z * z} {p}" for z, p in zip(Z, P, strict=True)))
    assert sumstats.table["z"].to_numpy() == pytest.approx(Z)
    assert "STAT" in sumstats.warnings[0]


def test_contradictions_and_unsigned_z_are_warned_of(load):
    assert "disagree" in load("beta se p", *(f"{z} 3 {p}" for z, p in zip(Z, P, strict=True))).warnings[0]
    assert "signed" in load("id z", *(f"v {abs(z)}" for z in Z)).warnings[0]


@pytest.mark.parametrize(("header", "role"), [("id p n", "beta"), ("id beta n", "se")])
def test_missing_column_names_the_remedy(load, header, role):
    with pytest.raises(InputError, match=rf"gwas.txt: no .*--column {role}=NAME"):
        load(header, "a 0.1 100")


@pytest.mark.parametrize("of_odds", [False, True])
def test_the_standard_error_beside_an_odds_ratio_may_be_on_either_scale(load, of_odds):
    odds = np.exp(0.05 * Z)
    se = 0.05 * odds if of_odds else np.full(len(Z), 0.05)
    table = load("OR SE P", *(f"{o:.5f} {s:.5f} {p:.3g}" for o, s, p in zip(odds, se, P, strict=True))).table
    np.testing.assert_allclose(table["z"], Z, atol=0.005)  # the rounding of the file
    np.testing.assert_allclose(table["se"], 0.05, atol=1e-4)


@pytest.mark.parametrize("odd", ["(0.2)", "0.2-", "\N{EN DASH}0.2", "<0.001"])
def test_a_number_in_another_notation_is_not_taken_for_missing(load, odd):
    with pytest.raises(InputError, match=r"gwas.txt: beta holds .*plain numbers"):
        load("id beta se", "a 0.1 0.1", f"b {odd} 0.1")
