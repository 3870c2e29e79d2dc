import numpy as np
import polars as pl
import pytest
from base_fixture import base, edited, swapped, write_bed

from finelocus import InputError, Locus, read_locus
from finelocus.matching.match import builds_differ, match_variants
from finelocus.matching.union import align

BASE = base()
COMPLEMENT = {"A": "T", "T": "A", "C": "G", "G": "C"}
PALINDROME = int(BASE.table["eaf"].arg_min())
TABLE = edited(BASE.table, PALINDROME, effect_allele="A", other_allele="T")


def variants(*rows):
    return pl.DataFrame(rows, ["chromosome", "position", "effect_allele", "other_allele"], orient="row")


def restranded(table, rows):
    return edited(table, rows, **{c: pl.col(c).replace(COMPLEMENT) for c in ("effect_allele", "other_allele")})


def matched(first, second, **options):
    return match_variants(first, second, **options).select("first", "second", "sign").rows()


def test_alleles_chromosomes_and_mirrored_indels():
    first = variants(
        ("1", 5, "A", "G"), ("2", 5, "a", "c"), ("1", 9, "TG", "T"), ("1", 9, "T", "TG"), ("1", 7, "A", "G")
    )
    second = variants(
        ("1", 9, "T", "TG"), ("2", 5, "C", "A"), ("1", 9, "TGG", "TG"), ("1", 5, "A", "G"), ("1", 7, "A", "C")
    )
    assert matched(first, second) == [(0, 3, 1), (1, 1, -1), (2, 2, 1), (3, 0, 1)]
    assert matched(first, second.clear()) == []


def test_duplicates_share_a_partner_only_if_asked():
    first, second = variants(("1", 5, "A", "G"), ("1", 5, "G", "A")), variants(("1", 5, "G", "A"))
    assert matched(first.with_columns(used=pl.Series([True, False])), second) == [(0, 0, -1)]
    assert matched(first, second, one_to_one=False) == [(0, 0, -1), (1, 0, 1)]


def test_a_palindrome_takes_the_strand_of_the_others_or_else_its_frequencys():
    assert matched(TABLE, restranded(TABLE, range(200))) == [(i, i, 1) for i in range(200)]
    known = TABLE.rename({"eaf": "frequency"})
    assert matched(known, restranded(known, [*range(0, 200, 3), PALINDROME])) == [(i, i, 1) for i in range(200)]


def test_ids_stand_in_for_positions_but_placeholders_do_not():
    unplaced = edited(TABLE, range(100, 200), variant_id="novel").with_columns(position=None)
    assert matched(unplaced, unplaced[::-1]) == [(i, 199 - i, 1) for i in range(100)]
    assert builds_differ(TABLE, TABLE.with_columns(pl.col("position") + 7))
    assert not builds_differ(TABLE, unplaced)


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "panel.bed", TABLE, BASE.calls(300))


@pytest.mark.parametrize("rows", [range(200), [PALINDROME]])
def test_the_union_keeps_each_locuss_resolved_strand(bed, rows):
    loci = [read_locus(table, bed) for table in (TABLE, restranded(swapped(TABLE, [3]), rows)[::-1])]
    alignment = align(loci, "AB")
    assert alignment.rows[1].tolist() == list(range(200))[::-1]
    assert np.flatnonzero(alignment.sign[1] < 0).tolist() == [3]


def test_a_variant_that_one_study_lacks_is_found_among_its_untested(bed):
    lacking = sorted({70, 71, PALINDROME} - {0, 199})
    whole = restranded(swapped(TABLE, [71]), range(200))
    loci = [read_locus(table, bed) for table in (TABLE.filter(~pl.int_range(200).is_in(lacking)), whole)]
    alignment = align(loci, "AB")
    added = np.flatnonzero(alignment.rows[0] < 0)
    assert np.flatnonzero(alignment.untested[0] >= 0).tolist() == added.tolist()
    assert loci[0].untested["variant_id"][alignment.untested[0, added]].equals(TABLE["variant_id"][lacking])
    assert alignment.sign[0, added].tolist() == [-1 if row == 71 else 1 for row in lacking]
    assert np.all(alignment.untested[1] == -1)


def test_loci_on_different_builds():
    tables = BASE.variants, BASE.variants.with_columns(pl.col("position") + 500)
    with pytest.raises(InputError, match="different genome builds"):
        align([Locus(BASE.z, ld=BASE.ld, n=1000, variants=table) for table in tables], "AB")
