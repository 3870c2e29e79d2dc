"""Variants that the LD source has and the statistics lack."""

import numpy as np
import polars as pl
import pytest
from base_fixture import CAUSAL, base, edited, swapped, write_bed

from finelocus import open_ld, read_locus

BASE = base()
CALLS = BASE.calls(300)
TESTED = [*range(10, 191, 2)]
BETWEEN = [*range(11, 190, 2)]


def untested_rows(locus):
    return sorted(int(name[2:]) - 1000 for name in locus.untested["variant_id"])


@pytest.mark.parametrize("kind", ["file", "in memory", "matrix", "matrix of ids"])
def test_those_within_the_span_come_with_their_ld(tmp_path, monkeypatch, kind):
    given = {}
    monkeypatch.setattr("finelocus.prepare.build.Locus", lambda z, **options: given.update(options) or Recorded())
    ld, options, expected = write_bed(tmp_path / "x.bed", BASE.variants, CALLS), {}, np.corrcoef(CALLS.T)
    if kind.startswith("matrix"):
        np.save(ld := tmp_path / "x.npy", expected)
        options = {"ld_variants": BASE.variants if kind == "matrix" else BASE.variants["variant_id"].to_list()}
    read_locus(BASE.table[TESTED], open_ld(ld).in_memory() if kind == "in memory" else ld, **options)
    untested = given["untested"]
    assert untested["variant_id"].equals(BASE.variants["variant_id"][BETWEEN])
    index = np.append(given["ld_index"], untested["ld_index"])
    r = given["ld"].select(index).rows.among(np.arange(len(index)))
    np.testing.assert_allclose(r, expected[np.ix_(TESTED + BETWEEN, TESTED + BETWEEN)], atol=1e-5)
    if not kind.startswith("matrix"):
        assert untested["effect_allele"].equals(BASE.variants["effect_allele"][BETWEEN])
        np.testing.assert_allclose(untested["panel_frequency"], CALLS.mean(axis=0)[BETWEEN] / 2)


class Recorded:
    def __init__(self):
        self.provenance = {}


def test_filters_and_rarity(tmp_path):
    calls = CALLS.copy()
    calls[:, 5], calls[1:, 7] = 0, 0
    bed = write_bed(tmp_path / "x.bed", BASE.variants, calls)
    table = edited(edited(BASE.table.with_columns(info=1.0), 20, info=0.1), 21, beta=None)
    common, rare = (int(row) for row in 30 + np.argsort(CALLS.mean(axis=0)[30:190])[[-1, 0]])
    table = table.filter(~pl.int_range(200).is_in([5, 7, common, rare]))
    assert untested_rows(read_locus(table, bed, min_info=0.8)) == sorted([21, common, rare])
    assert rare not in untested_rows(read_locus(table, bed, min_maf=0.1))


def test_beyond_the_limit_those_near_the_peak_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("finelocus.io.ld.genotype_source.UNTESTED_GENOTYPES", 0)
    locus = read_locus(BASE.table[::10], write_bed(tmp_path / "x.bed", BASE.variants, CALLS))
    assert len(locus.untested) == 20
    assert np.abs(np.array(untested_rows(locus)) - CAUSAL).max() <= 12


def test_positions_are_on_the_statistics_build_and_alleles_follow_the_matrixs_reading():
    table = swapped(BASE.table, range(200))[TESTED].with_columns(pl.col("position") + 40_001)
    untested = read_locus(table, BASE.ld, ld_variants=BASE.variants).untested
    assert untested["position"].to_list() == (BASE.table["position"][BETWEEN] + 40_001).to_list()
    assert untested["effect_allele"].to_list() == BASE.table["other_allele"][BETWEEN].to_list()
