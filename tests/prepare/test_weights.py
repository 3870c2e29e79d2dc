from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed
from cli_runs import run, table

import finelocus as fl
from finelocus.prepare.weights import NO_WEIGHT

POLYFUN = {"chromosome": "CHR", "position": "BP", "variant_id": "SNP", "effect_allele": "A1", "other_allele": "A2"}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder, study = tmp_path_factory.mktemp("weights"), fl.simulate_study(500, 40, 1, heritability=0.1)
    variants = study.variants.select(*POLYFUN).rename(POLYFUN).with_columns(SNPVAR=np.linspace(1e-7, 4e-6, 40))
    variants.with_columns(Z=study.locus().z, N=500).write_csv(folder / "gwas.tsv", separator="\t")
    names = dict(zip(("chromosome", "bp_position", "sid", "allele_1", "allele_2"), POLYFUN.values(), strict=True))
    people = {"iid": [f"p{number}" for number in range(500)]}
    to_bed(folder / "ld.bed", study.genotypes, {key: variants[name].to_list() for key, name in names.items()} | people)
    pl.DataFrame(people | {"trait": study.phenotype}).write_csv(folder / "trait.tsv", separator="\t")

    def read(weights):
        return fl.read_locus(folder / "gwas.tsv", folder / "ld.bed", in_sample=True, weights=weights)

    return SimpleNamespace(folder=folder, variants=variants, read=read, weights=variants["SNPVAR"].to_numpy())


def test_a_file_gives_the_fit_that_a_column_gives_whatever_its_order_and_alleles(case, tmp_path):
    turned = case.variants.reverse().rename({"A1": "A2", "A2": "A1", "SNPVAR": "snpvar_bin"}).drop("SNP")
    decoys = turned.with_columns(A1=pl.lit("AT"), A2=pl.lit("A"), snpvar_bin=1.0)
    pl.concat([decoys, turned]).write_parquet(tmp_path / "priors.1.parquet")
    from_file = fl.finemap(case.read(f"{tmp_path}/priors.{{chromosome}}.parquet"))
    assert np.array_equal(from_file.pip, fl.finemap(case.read("SNPVAR")).pip)
    assert np.array_equal(fl.reread(from_file.provenance).column("weight"), case.weights)


@pytest.mark.parametrize("columns", [("SNP",), ("CHR", "BP"), ("place",)])
def test_any_table_that_names_its_variants_will_do(case, tmp_path, columns):
    rows = case.variants.with_columns(place=pl.concat_str("CHR", "BP", "A1", "A2", separator=":"))
    rows = rows.select(*columns, other=1, h2="SNPVAR").rename({"place": "variant_id"}, strict=False)
    rows.write_csv(tmp_path / "w.csv")
    assert case.read(f"{tmp_path}/w.csv:H2").column("weight") == pytest.approx(case.weights)


def test_a_variant_without_a_weight_gets_the_median_and_a_status(case, tmp_path):
    case.variants[5:].write_csv(tmp_path / "w.csv")
    given = ("--ld", case.folder / "ld.bed", "--phenotype", case.folder / "trait.tsv", "--no-report")
    run("fit", *given, "--weights", tmp_path / "w.csv", "--out", tmp_path / "out")
    variants = table(tmp_path / "out/variants.tsv")
    assert variants["status"].to_list() == [NO_WEIGHT] * 5 + ["ok"] * 35
    assert variants["weight"][:5].to_list() == pytest.approx([np.median(case.weights[5:])] * 5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"BP": pl.col("BP") + 7}, "another genome build"),
        ({"BP": pl.col("BP") + 1, "SNP": pl.lit(None)}, "matches 0 of the 40"),
        ({"CHR": pl.lit(2), "SNP": pl.lit(None)}, "no variant within"),
        ({"SNPVAR": pl.col("SNPVAR").log()}, "negative weight"),
        ({"SNPVAR": pl.lit(0)}, "no weight above 0"),
        ({"SNPVAR": pl.lit("high")}, "SNPVAR holds 'high'"),
    ],
)
def test_bad_weights_are_refused_by_file_and_cause(case, tmp_path, change, cause):
    case.variants.with_columns(**change).write_csv(tmp_path / "w.csv")
    with pytest.raises(fl.InputError, match=rf"w\.csv.*{cause}"):
        case.read(tmp_path / "w.csv")


def test_a_missing_file_is_not_taken_for_a_column(case):
    with pytest.raises(fl.InputError, match=r"priors\.parquet.*(exist|such file)"):
        case.read("priors.parquet")
