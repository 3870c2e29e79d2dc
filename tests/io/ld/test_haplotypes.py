"""Phased files give haplotypes, where those are complete."""

import numpy as np
import polars as pl
import pytest
from base_fixture import base, locus_ld, write_vcf

from finelocus import GenotypeLD, HaplotypeLD, open_ld, read_locus

pysam, pgenlib, bgen = (pytest.importorskip(name) for name in ("pysam", "pgenlib", "bgen"))

TABLE = base().table[60:72]
PEOPLE = [f"p{i}" for i in range(40)]
HAPLOTYPES = (base().calls(80)[:, 60:72] > 0).astype(np.int8)
CALLS = HAPLOTYPES[::2] + HAPLOTYPES[1::2]
SITES = TABLE.select("position", "variant_id", "other_allele", "effect_allele").rows()
HETEROZYGOTE = int(np.argmax(CALLS[:, 5] == 1))


def vcf(folder, change=lambda calls: None, fields="GT"):
    calls = np.char.add(np.char.add(HAPLOTYPES[::2].astype(str), "|"), HAPLOTYPES[1::2].astype(str)).astype(object)
    change(calls)
    return write_vcf(folder / "x.vcf", [("1", *site, c) for site, c in zip(SITES, calls.T, strict=True)], fields)


def bcf(folder):
    with pysam.VariantFile(vcf(folder)) as old, pysam.VariantFile(folder / "x.bcf", "wb", header=old.header) as new:
        for record in old:
            new.write(record)
    return folder / "x.bcf"


def pgen(folder, phased=True):
    with pgenlib.PgenWriter(bytes(folder / "x.pgen"), 40, 12, False, hardcall_phase_present=True) as writer:
        for number, copies in enumerate(HAPLOTYPES.T):
            writer.append_alleles(np.ascontiguousarray(copies, np.int32), phased or number != 5)
    (folder / "x.pvar").write_text(
        "#CHROM\tPOS\tID\tREF\tALT\n" + "".join("1\t{}\t{}\t{}\t{}\n".format(*s) for s in SITES)
    )
    (folder / "x.psam").write_text("\n".join(["#IID", *PEOPLE, ""]))
    return folder / "x.pgen"


def phased_bgen(folder, certainty=1.0):
    with bgen.BgenWriter(folder / "x.bgen", 40, PEOPLE) as writer:
        for (position, name, *alleles), copies in zip(SITES, HAPLOTYPES.T * certainty, strict=True):
            chances = np.column_stack([1 - copies, copies]).reshape(40, 4)
            writer.add_variant(name, name, "1", position, alleles, chances, phased=True)
    return folder / "x.bgen"


def kind_of(path, **options):
    source = open_ld(path, **options)
    return type(source.load(source.variants()).ld)


@pytest.mark.parametrize("write", [vcf, bcf, pgen, phased_bgen])
def test_a_panel_gives_haplotypes_and_the_studys_own_people_genotypes(tmp_path, write):
    path = write(tmp_path)
    source = open_ld(path, keep=PEOPLE[10:])
    assert np.array_equal(np.hstack(list(source.blocks(source.variants(), phased=True))), HAPLOTYPES[20:])
    for each in (source, source.in_memory()):
        panel, own = (read_locus(TABLE, each, in_sample=in_sample) for in_sample in (False, True))
        assert (panel.provenance["ld"]["phased"], own.provenance["ld"]["phased"], panel.panel_size) == (True, False, 30)
        np.testing.assert_allclose(locus_ld(own), np.corrcoef(CALLS[10:].T), atol=1e-5)
        np.testing.assert_allclose(panel.variants["panel_frequency"], HAPLOTYPES[20:].mean(axis=0))


def test_one_heterozygote_of_unknown_phase_gives_genotypes_unless_that_person_is_left_out(tmp_path):
    path = vcf(tmp_path, lambda calls: calls.__setitem__((HETEROZYGOTE, 5), "0/1"))
    assert kind_of(path) is kind_of(pgen(tmp_path, phased=False)) is GenotypeLD
    assert kind_of(path, keep=np.delete(PEOPLE, HETEROZYGOTE)) is HaplotypeLD


def test_haploid_missing_and_homozygous_calls_need_no_phase(tmp_path):
    def change(calls):
        calls[0], calls[1, 2], calls[2, 3] = HAPLOTYPES[0].astype(str), "./.", "1/1"

    expected = HAPLOTYPES.copy()
    expected[1], expected[2:4, 2], expected[4:6, 3] = expected[0], -1, 1
    source = open_ld(vcf(tmp_path, change))
    assert np.array_equal(np.hstack(list(source.blocks(source.variants(), phased=True))), expected)


def test_people_with_one_haplotype_each_count_once(tmp_path):
    assert kind_of(vcf(tmp_path, lambda calls: np.copyto(calls, HAPLOTYPES[::2].astype(str)))) is GenotypeLD


@pytest.mark.parametrize(("scale", "kind"), [(1, HaplotypeLD), (0.9, GenotypeLD)])
def test_uncertain_dosages_are_not_rounded_to_haplotypes(tmp_path, scale, kind):
    path = vcf(
        tmp_path, lambda calls: np.copyto(calls, calls + ":" + (CALLS * scale).astype(str).astype(object)), "GT:DS"
    )
    assert kind_of(path) is kind_of(phased_bgen(tmp_path, scale)) is kind


def test_phase_sets_are_not_whole_haplotypes(tmp_path):
    assert kind_of(vcf(tmp_path, lambda calls: np.copyto(calls, calls + ":7"), "GT:PS")) is GenotypeLD


def test_untested_variants_follow_the_tested_ones(tmp_path):
    source = open_ld(vcf(tmp_path))
    tested = source.variants().filter(pl.col("row") % 3 == 0)
    panel = source.load(tested, source.variants().join(tested, on="row", how="anti"))
    np.testing.assert_allclose(panel.frequency_at(panel.untested), np.delete(HAPLOTYPES.mean(axis=0), np.s_[::3]))
