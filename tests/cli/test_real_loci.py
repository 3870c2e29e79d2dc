"""Published loci, through the command."""

import polars as pl
import pytest
from base_fixture import SHARED, needs_shared
from cli_runs import run, table

import finelocus as fl
from finelocus.locus import GENOME_WIDE_Z

pytestmark = needs_shared
UKB = SHARED / "loci/ukb_1p36_seven_traits"


def fitted(out, sumstats, ld, *words):
    run("fit", sumstats, "--ld", ld, "--out", out, "--no-report", *words)
    return table(out / "variants.tsv"), table(out / "credible_sets.tsv")


def ukb(out, trait):
    size = ("--n", 460_000) if trait.startswith("ukb-b") else ()
    return fitted(out, UKB / f"{trait}.tsv.gz", UKB / "1kg_eur_hg37.bed", *size)


def test_smim1_finds_the_known_causal_variant(tmp_path):
    folder = SHARED / "loci/SMIM1_rbc_interval"
    variants, sets = fitted(tmp_path, folder / "ML12.tsv", folder / "ld.txt.gz", "--n", 18310)
    assert len(sets) == 1
    assert variants.filter(pl.col("variant_id").str.ends_with("rs1175550"))["pip"].item() > 0.85


def test_one_peak_gives_one_set(tmp_path):
    assert len(ukb(tmp_path, "ukb-d-30270_irnt")[1]) == 1


def test_no_peak_gives_no_set(tmp_path):
    assert ukb(tmp_path, "ukb-b-6358")[1].is_empty()
    assert table(tmp_path / "counts.tsv")["posterior"][0] > 0.9


@pytest.mark.parametrize("trait", ["ukb-b-10787", "ukb-b-16446", "ukb-b-19953", "ukb-b-8875", "ukb-d-2395_1"])
def test_a_significant_peak_has_a_set_or_a_reason(tmp_path, trait):
    variants, _ = ukb(tmp_path, trait)
    strength = variants.select(pl.col("z").abs() * ~pl.col("status").str.starts_with("dropped")).to_series()
    signals = table(tmp_path / "signals.tsv")
    assert (signals["has_set"] | signals["reason"].is_not_null()).all()
    if strength.max() >= GENOME_WIDE_Z:
        tagged = abs(fl.load(tmp_path).details.signal_ld[:, strength.arg_max()])
        assert not signals.is_empty()
        assert tagged.max() >= 0.5


def test_finimom_example_agrees_with_finimom(tmp_path):
    folder = SHARED / "loci/finimom_example"
    variants, sets = fitted(tmp_path, folder / "sumstats.tsv", folder / "in_sample.ld.gz", "--in-sample")
    both = variants.join(table(folder / "expected.tsv"), on="variant_id")
    pairs = both.select("credible_set", "finimom_set").drop_nulls().unique()
    assert len(sets) == len(pairs) == pairs["credible_set"].n_unique() == pairs["finimom_set"].n_unique() == 3
    assert (both["pip"] - both["finimom_pip"]).abs().max() < 0.2
