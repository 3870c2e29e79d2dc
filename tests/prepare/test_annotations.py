from pathlib import Path

import numpy as np
import polars as pl
import pytest

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.prepare.annotations import Annotations, annotation_specs
from finelocus.prepare.excerpt import Reach

SHARED = Path(__file__).parents[3] / "shared/data/annotations"
VARIANTS = pl.DataFrame({"position": [100, 101, 200, 201, 10_100, 2_000_000]}).with_columns(
    chromosome=pl.lit("22"), effect_allele=pl.lit("A"), other_allele=pl.lit("G")
)


def read(tmp_path, files, variants=VARIANTS, **options):
    for name, text in files.items():
        (tmp_path / name.partition(":")[0]).write_text(text)
    specs = annotation_specs([name if name == "distance" else tmp_path / name for name in files])
    return Annotations.read(specs, Reach.of(variants), tmp_path, **options)


def columns(annotations, variants=VARIANTS):
    values = annotations.values(variants, Region("22", 100, 100), annotations.useful)
    return dict(zip(annotations.useful, values.T.tolist(), strict=True))


@pytest.mark.parametrize("name", ["open.bed", "open.txt"])
def test_a_bed_region_holds_its_end_but_not_its_start(tmp_path, name):
    text = "track name=open\nchr22\t100\t200\nchr22\t150\t160\nchr1\t0\t99999\n"
    assert columns(read(tmp_path, {name: text})) == {"open": [0, 1, 1, 0, 0, 0]}


def test_distance_is_linear_in_its_log_between_knots(tmp_path):
    found = columns(read(tmp_path, {"distance": ""}), VARIANTS.with_columns(pl.col("position").replace(201, 3262)))
    assert found["distance_1kb_vs_10kb"] == pytest.approx([1, 1, 1, 0.5, 0, 0], abs=1e-3)
    assert found["distance_300kb_vs_1000kb"] == [1, 1, 1, 1, 1, 0]


def test_a_variant_that_a_table_lacks_is_unannotated_or_average(tmp_path):
    text = (
        "CHR BP SNP CM base coding score never\n22 100 a 0 1 TRUE 1.5 0\n22 200 b 0 1 FALSE 4.5 0\n1 100 c 0 1 1 9 1\n"
    )
    annotations = read(tmp_path, {"ldsc.annot": text})
    assert columns(annotations) == {"coding": [1, 0, 0, 0, 0, 0], "score": [1.5, 3, 4.5, 3, 3, 3]}
    assert annotations.warnings == [f"{tmp_path}/ldsc.annot: never is constant within the loci, and so left out."]


def test_columns_can_be_chosen(tmp_path):
    text = "chr,pos,gene,score\n22,100,APOL1,1\n22,101,APOL1,0\n"
    assert read(tmp_path, {"a.csv:score": text}).names == ["score"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.bed", "chr21\t100\t200\n", "no overlap"),
        ("a.bed", "chr22\t0\t9000000\n", "constant"),
        ("a.bed", "chr22\t300\t200\n", "ends before it starts"),
        ("a.hg38.bed", "chr22\t100\t200\n", "genome build GRCh38"),
        ("a.bed", "chr22\t100\t200\nchr17\t83000000\t83000100\n", "genome build GRCh38"),
        ("a.csv", "chr,pos,x\n22,100,1\n22,101,1\n", "x is constant"),
        ("a.csv", "chr,pos,x\n22,100,1\n22,101,intron\n", "x holds 'intron'"),
        ("a.csv", "chr,pos,x\n22,100,1\n22,101,inf\n", "infinite"),
        ("a.csv", "chr,pos,x\n21,100,1\n21,101,0\n", "no variant within"),
        ("a.csv", "chr,pos\n22,100\n", "no column of annotations"),
        ("a.annot", "coding intron\n0 1\n1 0\n", "which variant"),
    ],
)
def test_bad_annotations_are_refused_by_file_and_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=rf"{name}.*{cause}"):
        read(tmp_path, {name: text}, build="GRCh37")


@pytest.mark.skipif(not SHARED.is_dir(), reason="the data in ../shared are absent")
@pytest.mark.parametrize("name", ["annotations.22.annot.parquet", "baselineLD.subset.1.annot"])
def test_the_files_of_polyfun_and_ldsc_give_their_own_values(tmp_path, name):
    path = SHARED / name
    whole = pl.read_parquet(path) if "parquet" in name else pl.read_csv(path, separator="\t", infer_schema_length=None)
    some = whole.unique("BP", keep="none", maintain_order=True)[100:300]
    variants = some.select(chromosome=pl.col("CHR").cast(pl.String), position="BP")
    annotations = Annotations.read([str(path)], Reach.of(variants), tmp_path)
    assert annotations.names == [c for c in whole.columns if c not in ("SNP", "CHR", "BP", "A1", "A2", "CM", "base")]
    assert np.allclose(annotations.values(variants, None, annotations.names), some[annotations.names].to_numpy())
