import pickle

import numpy as np
import polars as pl
import pytest
from base_fixture import base, write_bed, write_vcf

from finelocus import InputError
from finelocus.io.ld import open_ld
from finelocus.io.region import Region

pysam, pgenlib, bgen = (pytest.importorskip(name) for name in ("pysam", "pgenlib", "bgen"))

VARIANTS = base().variants.head(12)
CALLS = base().calls(30)[:, :12]
CALLS[3, 4] = -1
EXPECTED = np.where(CALLS < 0, np.nan, CALLS)
REGION = Region("chr1", VARIANTS["position"][2], VARIANTS["position"][7])
PEOPLE = [f"p{i}" for i in range(30)]


def values(source, region=None):
    blocks = source.blocks(source.variants(region))
    return np.hstack([np.where(block < 0, np.nan, block) for block in blocks])


def vcf(folder):
    spelled = np.array(["0/0", "0|1", "1/1", "./."])[CALLS.T]
    records = [("chr1", p, name, b, a, c) for (name, _, p, a, b), c in zip(VARIANTS.rows(), spelled, strict=True)]
    return write_vcf(folder / "x.vcf", records)


def pgen(folder, dosages=EXPECTED):
    with pgenlib.PgenWriter(bytes(folder / "x.pgen"), 30, 12, False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.ascontiguousarray(np.nan_to_num(dosages.T, nan=-9), np.float32))
    names = {"#CHROM": "chromosome", "POS": "position", "ID": "variant_id", "REF": "other_allele"}
    VARIANTS.select(**names, ALT="effect_allele").write_csv(folder / "x.pvar", separator="\t")
    (folder / "x.psam").write_text("#FID\tIID\tSEX\n" + "".join(f"f\t{name}\tNA\n" for name in PEOPLE))
    return folder / "x.pgen"


def indexed_bgen(folder):
    with bgen.BgenWriter(folder / "x.bgen", 30, PEOPLE) as writer:
        for (name, _, position, counted, other), calls in zip(VARIANTS.rows(), CALLS.T, strict=True):
            chances = np.vstack([np.eye(3), [np.nan] * 3])[calls]
            writer.add_variant(name, name, "01", position, [other, counted], chances)
    return folder / "x.bgen"


def bare_bgen(folder):
    indexed_bgen(folder)
    (folder / "x.bgen.bgi").unlink()
    return folder / "x.bgen"


def dosage_table(folder):
    table = VARIANTS.select(
        CHROM="chromosome", POS="position", ID="variant_id", REF="other_allele", ALT="effect_allele"
    )
    table.hstack(pl.DataFrame(EXPECTED.T, PEOPLE)).write_csv(folder / "x.tsv", separator="\t")
    return folder / "x.tsv"


WRITERS = {
    "bed": lambda folder: write_bed(folder / "x.bed", VARIANTS, CALLS),
    "pgen": pgen,
    "indexed bgen": indexed_bgen,
    "bgen": bare_bgen,
    "vcf": vcf,
    "indexed vcf": lambda folder: folder / pysam.tabix_index(str(vcf(folder)), preset="vcf"),
    "dosages": dosage_table,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_region_and_a_subset_of_people(tmp_path, kind):
    path = WRITERS[kind](tmp_path)
    source = open_ld(path)
    assert source.variants().drop("row").rows() == VARIANTS.rows()
    np.testing.assert_array_equal(values(source), EXPECTED)
    np.testing.assert_array_equal(values(pickle.loads(pickle.dumps(source)), REGION), EXPECTED[:, 2:8])
    assert source.variants(Region("2", 1, 10**7)).is_empty()
    some = open_ld(path, keep=["p9", "p3", "nobody", "p20"])
    assert some.n_people == 3
    np.testing.assert_array_equal(values(some, REGION), EXPECTED[[3, 9, 20], 2:8])


@pytest.mark.parametrize("kind", WRITERS)
def test_truncated_files_are_named(tmp_path, kind):
    path = WRITERS[kind](tmp_path)
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(InputError, match=f"{path.name}.*truncated"):
        values(open_ld(path))


@pytest.mark.parametrize("name", ["x", "x.bim"])
def test_a_prefix_or_a_companion_finds_the_file(tmp_path, name):
    WRITERS["bed"](tmp_path)
    assert open_ld(tmp_path / name).name == str(tmp_path / "x.bed")


@pytest.mark.parametrize(("kind", "name"), [("bed", "x.bim"), ("bed", "x.fam"), ("pgen", "x.pvar"), ("pgen", "x.psam")])
def test_a_missing_companion_is_named(tmp_path, kind, name):
    path = WRITERS[kind](tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"needs .*{name}"):
        open_ld(path)


@pytest.mark.parametrize("listing", ["p1\np2\np5\n", "#FID IID\n0 p1\n0 p2\n0 p5\n", "p1,EUR\np2,EUR\np5,EUR\n"])
def test_lists_of_people(tmp_path, listing):
    (tmp_path / "keep.txt").write_text(listing)
    assert open_ld(WRITERS["bed"](tmp_path), keep=tmp_path / "keep.txt").people.to_list() == ["p1", "p2", "p5"]


def test_a_list_of_strangers(tmp_path):
    with pytest.raises(InputError, match="shares no person"):
        open_ld(WRITERS["bed"](tmp_path), keep=["x", "y"])


def test_pgen_dosages(tmp_path):
    np.testing.assert_allclose(values(open_ld(pgen(tmp_path, EXPECTED * 0.7))), EXPECTED * 0.7, atol=1e-4)


def test_each_alt_allele_of_a_pgen_site(tmp_path):
    with pgenlib.PgenWriter(bytes(tmp_path / "x.pgen"), 3, 2, False, allele_ct_limit=3) as writer:
        writer.append_alleles(np.int32([0, 1, 1, 2, 2, 2]), False, allele_ct=3)
        writer.append_alleles(np.int32([0, 0, 0, 1, 1, 1]), False, allele_ct=2)
    (tmp_path / "x.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n1\t5\ta\tA\tC,G\n1\t6\tb\tT\tC\n")
    (tmp_path / "x.psam").write_text("#IID\np0\np1\np2\n")
    source = open_ld(tmp_path / "x")
    assert source.variants()["counted_allele"].to_list() == ["C", "G", "C"]
    np.testing.assert_array_equal(values(source).T, [[1, 1, 0], [0, 1, 2], [0, 1, 2]])


def test_vcf_alleles_and_haploid_calls(tmp_path):
    records = [("X", 5, "a", "A", "C,G", ["0/1", "1/2", "2", "./1"]), ("X", 6, "b", "T", "C", ["1", "0", ".", "1"])]
    source = open_ld(write_vcf(tmp_path / "x.vcf", records))
    np.testing.assert_array_equal(values(source).T, [[1, 1, 0, np.nan], [0, 1, 2, np.nan], [2, 0, np.nan, 2]])


def test_vcf_dosages_come_before_calls(tmp_path):
    records = [("X", 5, "a", "A", "C", ["0/1:0.75", "1/1:.", "1:0.875", "./.:."])]
    source = open_ld(write_vcf(tmp_path / "x.vcf", records, "GT:DS"))
    np.testing.assert_array_equal(values(source).T, [[0.75, 2, 1.75, np.nan]])


def test_phased_and_haploid_bgen(tmp_path):
    ploidy, nan = np.uint8([2, 1, 1]), np.nan
    with bgen.BgenWriter(tmp_path / "x.bgen", 3) as writer:
        writer.add_variant("a", "a", "X", 5, ["A", "C"], np.array([[0, 1, 0], [0, 1, nan], [1, 0, nan]]), ploidy)
        phased = np.array([[0, 1, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]], float)
        writer.add_variant("b", "b", "X", 6, ["A", "C"], phased, phased=True)
    np.testing.assert_array_equal(values(open_ld(tmp_path / "x.bgen")).T, [[1, 2, 0], [1, 2, 0]])


def test_too_many_genotypes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("finelocus.io.ld.genotype_source.MAX_GENOTYPES", 100)
    source = open_ld(WRITERS["bed"](tmp_path))
    with pytest.raises(InputError, match="over the limit"):
        source.load(source.variants())


def test_a_vcf_of_dosages_alone_and_no_contigs(tmp_path):
    path = write_vcf(tmp_path / "x.vcf", [("1", 5, ".", "A", "C", [0.5, ".", 2])], "DS")
    path.write_text(path.read_text().replace("##contig=<ID=1>\n", ""))
    for _ in ("plain", "indexed"):
        np.testing.assert_array_equal(values(open_ld(path), Region("1", 1, 9)).T, [[0.5, np.nan, 2]])
        path = path if path.suffix == ".gz" else tmp_path / pysam.tabix_index(str(path), preset="vcf")


def test_a_plink_traw_table(tmp_path):
    (tmp_path / "x.traw").write_text("CHR\tSNP\t(C)M\tPOS\tCOUNTED\tALT\t0_a\t0_b\t0_c\n1\trs1\t0\t5\tA\tG\t0\tNA\t2\n")
    source = open_ld(tmp_path / "x.traw")
    assert source.variants().row(0) == (0, "rs1", "1", 5, "A", "G")
    np.testing.assert_array_equal(values(source).T, [[0, np.nan, 2]])


def test_a_compressed_pvar(tmp_path):
    pa = pytest.importorskip("pyarrow")
    pgen(tmp_path)
    text = b"##fileformat=PVARv1.0\n" + (tmp_path / "x.pvar").read_bytes()
    (tmp_path / "x.pvar").unlink()
    (tmp_path / "x.pvar.zst").write_bytes(pa.compress(text, "zstd", asbytes=True))
    assert open_ld(tmp_path / "x").variants().drop("row").rows() == VARIANTS.rows()


@pytest.mark.parametrize("indexed", [True, False])
def test_each_further_allele_of_a_bgen_record(tmp_path, indexed):
    with bgen.BgenWriter(tmp_path / "x.bgen", 3) as writer:
        writer.add_variant("a", "a", "1", 5, ["A", "C", "T"], np.eye(6)[[1, 4, 5]])  # A/C, C/T and T/T
        writer.add_variant("b", "b", "1", 5, ["A", "G"], np.eye(3))
        writer.add_variant("c", "c", "1", 6, ["A", "C", "T"], np.eye(3)[[0, 1, 1, 2, 2, 2]].reshape(3, 6), phased=True)
    if not indexed:
        (tmp_path / "x.bgen.bgi").unlink()
    source = open_ld(tmp_path / "x.bgen")
    assert source.variants()["counted_allele"].to_list() == ["C", "T", "G", "C", "T"]
    np.testing.assert_array_equal(values(source).T, [[1, 1, 0], [0, 1, 2], [0, 1, 2], [1, 1, 0], [0, 1, 2]])
    np.testing.assert_array_equal(values(source, Region("1", 6, 6)).T, [[1, 1, 0], [0, 1, 2]])


@pytest.mark.parametrize("kind", ["vcf", "bcf"])
def test_whole_dosages_with_missing_calls(tmp_path, kind):
    path = write_vcf(tmp_path / "x.vcf", [("1", 5, "a", "A", "C", ["0/1:1", "./.:.", "1/1:2", "1/1:."])], "GT:DS")
    path.write_text(path.read_text().replace("Type=Float", "Type=Integer"))
    if kind == "bcf":
        with (
            pysam.VariantFile(path) as old,
            pysam.VariantFile(path := tmp_path / "x.bcf", "wb", header=old.header) as new,
        ):
            new.write(next(old))
    np.testing.assert_array_equal(values(open_ld(path)).T, [[1, np.nan, 2, 2]])


@pytest.mark.parametrize("kind", ["bed", "pgen"])
def test_a_list_of_variants_too_long_to_hold(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("finelocus.io.ld.variant_store.HELD_VARIANTS", 3)
    monkeypatch.setattr("finelocus.io.text.files.BLOCK_BYTES", 70)
    source = open_ld(WRITERS[kind](tmp_path))
    assert source.variants(REGION).drop("row").rows() == VARIANTS[2:8].rows()
    assert source.span() == Region("1", *VARIANTS["position"][[0, -1]])
    np.testing.assert_array_equal(values(source, REGION), EXPECTED[:, 2:8])


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("Out of memory")])
@pytest.mark.parametrize(("kind", "reader"), [("bgen", "bgen.BgenReader"), ("pgen", "pgenlib.PgenReader")])
def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, kind, reader, error):
    def fail(*arguments, **options):
        raise error

    path = WRITERS[kind](tmp_path)
    monkeypatch.setattr(reader, fail)
    with pytest.raises(MemoryError):
        values(open_ld(path))
