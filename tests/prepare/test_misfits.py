"""Statistics that do not fit their panel as written: shifted positions, mirrored frequencies and other labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from base_fixture import base, edited, locus_ld, swapped, write_bed, write_vcf

from finelocus import InputError, read_locus
from finelocus.doubts import warnings_among

BASE = base()
CALLS = BASE.calls(400)
R = np.corrcoef(CALLS.T)
SOME = np.flatnonzero(np.random.default_rng(1).random(200) < 0.4)
SIGN = np.where(np.isin(np.arange(200), SOME), -1, 1)
SCATTERED = BASE.table.with_columns(position=10**6 + np.random.default_rng(2).integers(1, 60, 200).cumsum())
STRONG = BASE.table.with_columns(beta=pl.col("se") * (20 * R[70] + 15 * R[130]))


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "x.bed", SCATTERED, CALLS)


def shifted(offset):
    return SCATTERED.drop("variant_id").with_columns(pl.col("position") + offset)


@pytest.mark.parametrize(("offset", "culprit"), [(-1, "The table"), (1, "x.bed")])
def test_positions_counted_from_zero(bed, offset, culprit):
    locus = read_locus(shifted(offset), bed)
    np.testing.assert_allclose(locus_ld(locus), R, atol=1e-5)
    assert locus.variants["position"].equals(SCATTERED["position"] + max(offset, 0))
    warnings = warnings_among(locus.warnings)
    assert any("0-based" in warning and (offset < 0 or culprit in warning) for warning in warnings)


@pytest.mark.parametrize("offset", [2, -503, 5_900, 326_491])
def test_another_build_is_named_by_its_offset(bed, offset):
    with pytest.raises(InputError, match=f"offset of \\{-offset:+,} bases"):
        read_locus(shifted(offset), bed)


def test_matches_by_chance_are_refused_and_a_real_overlap_is_not(bed):
    elsewhere = 10**6 + np.random.default_rng(3).integers(1, 60, 200).cumsum()
    with pytest.raises(InputError, match="genome builds"):
        read_locus(shifted(0).with_columns(position=elsewhere), bed)
    partly = shifted(0).with_columns(
        position=SCATTERED["position"] + np.where(np.arange(200) % 5, elsewhere % 997 + 9_000, 0)
    )
    assert read_locus(partly, bed).used[::5].all()


@pytest.fixture
def panel(tmp_path):
    return write_bed(tmp_path / "y.bed", BASE.variants, CALLS)


def assert_truth(locus, truth):
    assert locus.variants["effect_allele"].equals(truth["effect_allele"])
    np.testing.assert_allclose(locus.variants["frequency"], truth["eaf"])
    np.testing.assert_allclose(locus.beta, truth["beta"])
    sign = np.where(truth["effect_allele"] == BASE.table["effect_allele"], 1, -1)
    np.testing.assert_allclose(locus_ld(locus), R * np.outer(sign, sign), atol=1e-5)


def test_mirrored_frequencies_overrule_a_guessed_effect_allele(panel):
    truth = swapped(STRONG, SOME)
    locus = read_locus(truth.rename({"effect_allele": "A2", "other_allele": "A1", "eaf": "FRQ"}), panel)
    assert_truth(locus, truth)
    assert any("A2 was taken for the effect allele" in warning for warning in locus.warnings)


def test_mirrored_frequencies_yield_to_a_stated_effect_allele(panel):
    locus = read_locus(STRONG.with_columns(eaf=1 - pl.col("eaf")), panel)
    assert_truth(locus, STRONG)
    assert any("other allele" in warning for warning in locus.warnings)


def test_ld_tells_whether_the_effects_follow_the_frequencies(panel):
    truth = swapped(STRONG, SOME)
    assert_truth(read_locus(truth.with_columns(STRONG["eaf"]), panel), truth)
    assert_truth(read_locus(truth.with_columns(STRONG["eaf"], STRONG["beta"]), panel), STRONG)


def test_a_minor_allele_frequency_is_not_the_effect_alleles(tmp_path):
    calls = np.where(SIGN < 0, 2 - CALLS, CALLS)
    third = np.flatnonzero(np.arange(200) % 3 == 0)
    table = swapped(swapped(STRONG, SOME), third).with_columns(STRONG["eaf"])
    locus = read_locus(table, write_bed(tmp_path / "z.bed", swapped(BASE.variants, SOME), calls))
    assert locus.variants["frequency"].count() == 0
    np.testing.assert_allclose(locus.variants["maf"], STRONG["eaf"])


def test_a_guessed_effect_allele_that_is_always_ref(tmp_path):
    spelled = np.array(["0/0", "0/1", "1/1"])[CALLS.T]
    records = [("1", p, name, b, a, c) for (name, _, p, a, b), c in zip(BASE.variants.rows(), spelled, strict=True)]
    vcf, table = write_vcf(tmp_path / "x.vcf", records), STRONG.drop("eaf")
    for names, doubted in ((("A2", "A1"), True), (("A1", "A2"), False)):
        locus = read_locus(table.rename({"effect_allele": names[0], "other_allele": names[1]}), vcf)
        assert any("REF throughout" in warning for warning in locus.warnings) == doubted


@pytest.mark.parametrize("label", ["{0}_{1}_{2}", "{0}:{1}:{2}", "{0}_{1}", "{0}_{1}(/{2})"])
def test_labels_that_end_in_alleles(tmp_path, label):
    rows = swapped(BASE.variants, SOME).select("variant_id", "effect_allele", "other_allele").rows()
    labels = [label.format(*row) for row in rows]
    pd.DataFrame(R * np.outer(SIGN, SIGN), labels, labels).to_csv(tmp_path / "r.csv")
    for table in (STRONG, STRONG.with_columns(variant_id=pl.Series(labels))):
        np.testing.assert_allclose(locus_ld(read_locus(table[::-1], tmp_path / "r.csv")), R[::-1, ::-1], atol=1e-5)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("named", "counted"),
    [("MAJ", "MAJ"), ("MAJ REF", "MAJ"), ("REF ALT MAJ", "MAJ"), ("NONMAJ", "MAJ"), ("REF", "REF"), ("REF MAJ", "REF")],
)
def test_plink2_pair_lists(tmp_path, named, counted, listed):
    """The effect alleles are the minor ones, and are REF for some variants."""
    part, by_ref = slice(60, 80), swapped(BASE.variants, SOME)
    columns = {"CHROM": by_ref["chromosome"], "POS": by_ref["position"], "ID": by_ref["variant_id"]}
    alleles = {"REF": by_ref["other_allele"], "ALT": by_ref["effect_allele"]}
    alleles |= {"MAJ": BASE.variants["other_allele"], "NONMAJ": BASE.variants["effect_allele"]}
    side = pl.DataFrame(columns | {name: alleles[name] for name in named.split()})[part]
    r, (a, b) = (R * np.outer(SIGN, SIGN) if counted == "REF" else R)[part, part], np.triu_indices(20, 1)
    pairs = side[a].select(pl.all().name.suffix("_A")).hstack(side[b].select(pl.all().name.suffix("_B")))
    pairs.with_columns(UNPHASED_R=r[a, b]).rename({"CHROM_A": "#CHROM_A"}).write_csv(
        tmp_path / "x.vcor", separator="\t"
    )
    locus = read_locus(STRONG[part].drop("eaf"), tmp_path / "x.vcor", ld_variants=by_ref if listed else None)
    np.testing.assert_allclose(locus_ld(locus), R[part, part], atol=1e-5)
    assert locus.used.all()


def test_a_placeholder_for_ids_matches_nothing(tmp_path):
    variants = edited(BASE.variants, range(50), variant_id="---")
    table = edited(STRONG, range(50), variant_id="---").drop("chromosome", "position")
    assert np.flatnonzero(~read_locus(table, R, ld_variants=variants).used).tolist() == list(range(50))
