"""Each case checks the LD that reaches the model against the matrix that the statistics were drawn from."""

import numpy as np
import polars as pl
import pytest
from base_fixture import CAUSAL, base, edited, locus_ld, swapped, write_bed

from finelocus import InputError, finemap, read_locus

BASE = base()
CALLS = BASE.calls(400)
SOME = np.flatnonzero(np.random.default_rng(1).random(200) < 0.3)
COMPLEMENT = {"A": "T", "T": "A", "C": "G", "G": "C"}


def read(table=BASE.table, variants=BASE.variants, ld=BASE.ld, **options):
    return read_locus(table, ld, ld_variants=variants, **options)


def recoded(rows, ld=BASE.ld):
    sign = np.where(np.isin(np.arange(len(ld)), rows), -1, 1)
    return ld * np.outer(sign, sign)


def assert_ld(locus, expected):
    np.testing.assert_allclose(locus_ld(locus), expected[np.ix_(locus.used, locus.used)], atol=1e-5)


def other_strand(table, rows):
    return edited(table, rows, **{c: pl.col(c).replace(COMPLEMENT) for c in ("effect_allele", "other_allele")})


def said(locus, words):
    return any(words in warning for warning in locus.warnings)


def test_a_clean_locus_has_nothing_to_report():
    locus = read()
    assert set(locus.status) == {"ok"}
    assert locus.warnings == []
    assert_ld(locus, BASE.ld)


def test_swapped_alleles_change_the_ld_and_not_the_users_effects():
    table = swapped(BASE.table, SOME)
    locus = read(table)
    assert_ld(locus, recoded(SOME))
    assert np.flatnonzero(locus.status == "alleles swapped").tolist() == SOME.tolist()
    np.testing.assert_array_equal(locus.beta, table["beta"])
    assert locus.variants["effect_allele"].equals(table["effect_allele"])
    assert any(f"{len(SOME)} alleles swapped" in note for note in locus.provenance["notes"])


def test_strand_flips():
    locus = read(other_strand(swapped(BASE.table, [6, 7]), [5, 6]))
    assert list(locus.status[5:8]) == ["strand flipped", "strand flipped, alleles swapped", "alleles swapped"]
    assert_ld(locus, recoded([6, 7]))


def test_rows_in_another_order():
    order = np.random.default_rng(2).permutation(200)
    locus = read(BASE.table[order], BASE.variants[::-1], BASE.ld[::-1, ::-1])
    assert locus.variants["variant_id"].equals(BASE.table["variant_id"][order])
    assert_ld(locus, BASE.ld[np.ix_(order, order)])


def with_palindrome(row, **values):
    return edited(BASE.table, row, effect_allele="A", other_allele="T", **values)


def test_a_palindrome_by_frequency(tmp_path):
    rare = int(BASE.table["eaf"].arg_min())
    table = with_palindrome(rare)
    bed = write_bed(tmp_path / "x.bed", table, CALLS)
    for flipped, ending in (([], ""), (rare, ", strand flipped")):
        locus = read_locus(other_strand(table, flipped), bed)
        assert locus.status[rare] == "palindromic: resolved by frequency" + ending
        assert_ld(locus, np.corrcoef(CALLS.T))
        np.testing.assert_allclose(locus.column("panel_frequency"), CALLS.mean(axis=0) / 2)


def test_a_mislabelled_frequency_column_flips_no_palindrome(tmp_path):
    table = with_palindrome(int(BASE.table["eaf"].arg_min()))
    locus = read_locus(table.with_columns(eaf=1 - pl.col("eaf")), write_bed(tmp_path / "x.bed", table, CALLS))
    assert_ld(locus, np.corrcoef(CALLS.T))


def test_a_common_palindrome_by_ld():
    table = with_palindrome(CAUSAL + 1, eaf=0.48)
    locus = read(other_strand(table, CAUSAL + 1), table)
    assert locus.status[CAUSAL + 1] == "palindromic: resolved by LD, strand flipped"
    assert_ld(locus, BASE.ld)


@pytest.mark.parametrize(
    ("flipped", "status"),
    [([], "strand assumed"), (range(200), "strand assumed, strand flipped"), (SOME[SOME != 0], "unresolved")],
)
def test_a_palindrome_with_no_evidence_of_its_own(flipped, status):
    table = with_palindrome(0, beta=0.0)
    locus = read(other_strand(table, list(flipped)), table)
    assert locus.status[0] == f"palindromic: {status}"
    assert said(locus, "could not be settled") == (status == "unresolved")
    assert_ld(locus, BASE.ld)


INSERTION = edited(BASE.table, CAUSAL, effect_allele="TG", other_allele="T", eaf=0.1)


@pytest.mark.parametrize(
    ("effect", "other"), [("TG", "T"), ("tg", "t"), ("I", "D"), ("I", "R"), ("G", "-"), ("TGGG", "TGG")]
)
def test_spellings_of_an_indel(effect, other):
    table = edited(INSERTION, CAUSAL, effect_allele=effect, other_allele=other)
    assert read(table, INSERTION).status[CAUSAL] == "ok"
    locus = read(swapped(table, CAUSAL), INSERTION)
    assert locus.status[CAUSAL] == "alleles swapped"
    assert_ld(locus, recoded(CAUSAL))


def test_a_swapped_indel_needs_its_frequency_to_agree(tmp_path):
    bed = write_bed(tmp_path / "x.bed", INSERTION, type(BASE)(INSERTION, BASE.ld).calls(400))
    table = swapped(INSERTION, CAUSAL)
    assert read_locus(table, bed).status[CAUSAL] == "alleles swapped"
    other_variant = read_locus(edited(table, CAUSAL, eaf=0.3), bed)
    assert other_variant.status[CAUSAL] == "dropped: indel with swapped alleles and another frequency"


def second_at_site(table, **alleles):
    return edited(
        table, CAUSAL + 1, position=table["position"][CAUSAL], variant_id=table["variant_id"][CAUSAL], **alleles
    )


@pytest.mark.parametrize("every_row_swapped", [False, True])
def test_mirrored_indels_stay_two_variants(every_row_swapped):
    both = second_at_site(INSERTION, effect_allele="T", other_allele="TG")
    locus = read(swapped(both, range(200)) if every_row_swapped else both, both[::-1], BASE.ld[::-1, ::-1])
    assert locus.used.all()
    assert_ld(locus, BASE.ld)


def test_a_mirrored_indel_that_the_source_lacks():
    both = second_at_site(INSERTION, effect_allele="T", other_allele="TG")
    locus = read(both, edited(both, CAUSAL + 1, position=5, variant_id="x"))
    assert list(locus.status[CAUSAL : CAUSAL + 2]) == ["ok", "dropped: another row fits its LD variant better"]


MULTIALLELIC = second_at_site(
    edited(BASE.table, CAUSAL, effect_allele="A", other_allele="G"), effect_allele="T", other_allele="G"
)


@pytest.mark.parametrize("match_by", [None, "id"])
def test_a_multiallelic_site_in_any_order(match_by):
    locus = read(MULTIALLELIC, MULTIALLELIC[::-1], BASE.ld[::-1, ::-1], match_by=match_by)
    assert locus.used.all()
    assert_ld(locus, BASE.ld)


def test_a_multiallelic_site_without_alleles_in_the_source():
    assert read(MULTIALLELIC, MULTIALLELIC["variant_id"]).used.all()
    locus = read(MULTIALLELIC, MULTIALLELIC["variant_id"][::-1], BASE.ld[::-1, ::-1])
    assert list(locus.status[~locus.used]) == ["dropped: ambiguous without both alleles"] * 2
    assert_ld(locus, BASE.ld)


def test_other_alleles_are_not_matched():
    locus = read(edited(BASE.table, 3, effect_allele="A", other_allele="ATT"))
    assert locus.status[3] == "dropped: alleles differ in the LD source"


def test_of_duplicates_the_row_with_most_people_is_kept():
    extra = pl.concat([BASE.table[3], swapped(BASE.table[4], 0).with_columns(pl.col("n") + 1)])
    locus = read(pl.concat([BASE.table, extra]))
    assert np.flatnonzero(locus.status == "dropped: duplicate of another row").tolist() == [4, 200]
    assert locus.used.sum() == 200


@pytest.mark.parametrize(("own", "theirs"), [("chr1", "01"), ("23", "X"), ("chrX", "23")])
def test_chromosome_spellings(own, theirs):
    anonymous = BASE.variants.drop("variant_id").with_columns(chromosome=pl.lit(theirs))
    assert read(BASE.table.with_columns(chromosome=pl.lit(own)), anonymous).used.all()


@pytest.mark.parametrize("shift", [120_000, 3 * 1_003, 2_000_000])
def test_another_genome_build(shift):
    moved = BASE.table.with_columns(pl.col("position") + shift)
    locus = read(moved)
    assert said(locus, "different genome builds")
    assert locus.used.all()
    assert_ld(locus, BASE.ld)
    assert locus.variants["position"].equals(moved["position"])
    assert read(moved, match_by="id").warnings == []
    with pytest.raises(InputError, match=r"match but their positions do not.*--match-by id"):
        read(moved, match_by="position")


def test_another_build_and_no_ids():
    with pytest.raises(InputError, match=r"no variant in common.*genome builds"):
        read(BASE.table.drop("variant_id").with_columns(pl.col("position") + 120_001))


def test_one_variant_placed_differently():
    assert read(edited(BASE.table, 9, position=pl.col("position") + 1)).status[9] == "matched by id"


@pytest.mark.parametrize("region", [None, "1:1000000-1100000"])
def test_the_position_column_that_fits_is_taken(region):
    table = BASE.table.drop("variant_id").rename({"position": "POS19"}).with_columns(POS38=pl.col("POS19") + 50_001)
    for columns in (table.columns, table.columns[::-1]):
        locus = read(table.select(columns), region=region)
        assert locus.used.all()
        assert locus.variants["position"].equals(BASE.table["position"].head(100 if region else 200))


def test_a_lost_lead_is_named():
    rows, lead = np.arange(5, 200, 10), int(np.abs(BASE.z).argmax())
    locus = read(variants=BASE.variants[rows], ld=BASE.ld[np.ix_(rows, rows)])
    assert len(locus) == 200
    assert np.flatnonzero(locus.used).tolist() == rows.tolist()
    assert said(locus, "180 of 200 variants were dropped")
    assert said(locus, f"{BASE.table['variant_id'][lead]} (z = {BASE.z[lead]:.1f}) is the lead variant")


def test_a_monomorphic_variant(tmp_path):
    calls = CALLS.copy()
    calls[:, 17] = 0
    locus = read_locus(BASE.table, write_bed(tmp_path / "x.bed", BASE.variants, calls))
    assert list(locus.status[~locus.used]) == [locus.status[17]] == ["dropped: monomorphic in panel"]


def test_a_missing_pair_costs_one_variant():
    ld = BASE.ld.copy()
    ld[3, 9] = ld[9, 3] = np.nan
    locus = read(ld=ld)
    assert list(locus.status[~locus.used]) == ["dropped: LD missing"]
    assert_ld(locus, BASE.ld)


@pytest.mark.parametrize("unsigned", [np.square, np.abs])
def test_unsigned_ld_is_refused_and_not_realigned(unsigned):
    with pytest.raises(InputError, match=r"no negative value.*signed r"):
        read(swapped(BASE.table, SOME), None, unsigned(recoded(SOME)))


# BASE has no negative correlation, so give one variant's minor allele the opposite effect.
MIXED, MIXED_LD = edited(BASE.table, 1, beta=-pl.col("beta")), recoded(1)


@pytest.mark.parametrize("listed", [None, "ids", "alleles"])
def test_a_matrix_that_counts_minor_alleles_whatever_its_list_says(listed):
    table = swapped(MIXED, SOME)
    locus = read(table, {None: None, "ids": table["variant_id"], "alleles": table}[listed], MIXED_LD)
    assert said(locus, "counts the minor")
    assert_ld(locus, recoded(SOME, MIXED_LD))


def test_a_matrix_that_counts_alt_alleles():
    table = swapped(MIXED, SOME).drop("eaf", "other_allele").rename({"effect_allele": "A1"})
    locus = read(table.with_columns(REF=BASE.table["other_allele"], ALT=BASE.table["effect_allele"]), None, MIXED_LD)
    assert said(locus, "counts the ALT")
    assert_ld(locus, recoded(SOME, MIXED_LD))


def test_a_matrix_that_counts_effect_alleles_is_left_alone():
    locus = read(swapped(BASE.table, SOME), None, recoded(SOME))
    assert locus.warnings == []
    assert_ld(locus, recoded(SOME))


def test_statistics_without_alleles_are_flagged_with_genotypes(tmp_path):
    table = swapped(BASE.table, SOME).drop("effect_allele", "other_allele")
    locus = read_locus(table, write_bed(tmp_path / "x.bed", BASE.variants, CALLS))
    assert said(locus, "no alleles")
    clear = (BASE.table["eaf"] < 0.44).to_numpy()
    expected = recoded(SOME, np.corrcoef(CALLS.T))
    np.testing.assert_allclose(locus_ld(locus)[clear][:, clear], expected[clear][:, clear], atol=1e-5)


def test_an_indefinite_matrix_from_pairwise_calls(tmp_path):
    calls = np.where(np.random.default_rng(0).random((100, 200)) < 0.05, np.nan, CALLS[:100])
    ld = np.round(pl.DataFrame(calls).to_pandas().corr().to_numpy(), 3)
    assert np.linalg.eigvalsh(ld)[0] < -0.01
    np.savetxt(tmp_path / "x.ld", ld)
    assert_ld(read_locus(BASE.table, tmp_path / "x.ld"), ld)


def test_recoding_and_reordering_leave_the_pips_alone():
    order = np.random.default_rng(2).permutation(200)
    clean, untidy = finemap(read()), finemap(read(other_strand(swapped(BASE.table, SOME), range(0, 200, 7))[order]))
    error = np.hypot(clean.pip_mcse[order], untidy.pip_mcse)
    assert clean.pip.sum() > 0.9
    assert np.all(np.abs(clean.pip[order] - untidy.pip) < 5 * error + 1e-3)
