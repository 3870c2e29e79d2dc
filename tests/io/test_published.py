import gzip

import numpy as np
import polars as pl
import pytest
from base_fixture import SHARED, needs_shared
from coloc_cases import SIZE, VARIANTS, catalogue_tables, fitted
from polars.testing import assert_frame_equal

import finelocus as fl
from finelocus.analysis.coloc import HYPOTHESES
from finelocus.export.colocalisation import colocalise
from finelocus.io import published, published_blocks


@pytest.fixture(scope="module")
def gwas():
    return fitted({13: 9, 45: 8})


@pytest.fixture(scope="module")
def genes():
    elsewhere = fitted({13: 8}, variants=VARIANTS.with_columns(chromosome=pl.lit("2")))
    return {"G1": fitted({13: -8}, seed=1), "G2": fitted({30: 9, 45: 8}, seed=2, rows=slice(3, None)), "G3": elsewhere}


@pytest.fixture(scope="module")
def expected(gwas, genes):
    return pl.concat(colocalise(gwas, genes[gene]) for gene in ("G1", "G2")).sort("signal_a", maintain_order=True)


def write(folder, tables, ending="tsv"):
    paths = [folder / f"QTD1.{name}.{ending}" for name in ("lbf_variable", "credible_sets")]
    for path, table in zip(paths, tables, strict=False):
        table.write_parquet(path) if ending == "parquet" else table.write_csv(path, separator="\t")
    return paths


@pytest.mark.parametrize("ending", ["tsv", "parquet"])
def test_the_catalogue_gives_what_its_fits_give(gwas, genes, expected, tmp_path, ending):
    factors, sets = write(tmp_path, catalogue_tables(genes), ending)
    pairs = colocalise(gwas, factors)
    np.testing.assert_allclose(
        pairs.select(*HYPOTHESES, "n_shared"), expected.select(*HYPOTHESES, "n_shared"), atol=1e-6
    )
    shared = pairs.filter(pl.col("h4") > 0.9).select("study_b", "trait_b", "gene", "shared_variant", "direction")
    assert shared.sort("gene").rows() == [("QTD1", "G1.1", "G1", "rs13", -1), ("QTD1", "G2.1", "G2", "rs45", 1)]
    for same in ([sets], [tmp_path], [factors, sets]):
        assert_frame_equal(colocalise(gwas, *same), pairs)
    assert sorted(colocalise(factors, gwas)["h4"]) == pytest.approx(sorted(pairs["h4"]))


def test_rows_may_be_shuffled_and_repeated_across_chunks(gwas, genes, tmp_path, monkeypatch):
    tables = catalogue_tables(genes)
    pairs = colocalise(gwas, write(tmp_path, tables, "parquet")[0])
    monkeypatch.setattr(published, "CHUNK_ROWS", 70)
    monkeypatch.setattr(published_blocks, "BLOCK_VALUES", SIZE)
    shuffled = [pl.concat([table, table[::3]]).sample(fraction=1, shuffle=True, seed=0) for table in tables]
    assert_frame_equal(colocalise(gwas, write(tmp_path, shuffled, "parquet")[0]), pairs)


def test_either_file_of_the_catalogue_serves_alone(gwas, genes, expected, tmp_path):
    factors, sets = write(tmp_path, catalogue_tables(genes))
    moved = sets.rename(tmp_path / "other.credible_sets.tsv")
    pairs = colocalise(gwas, factors)
    np.testing.assert_allclose(pairs["h4"], expected["h4"], atol=1e-6)
    assert pairs["direction"].count() == 0
    pairs = colocalise(gwas, moved)
    assert pairs["h4"].count() == 0
    assert pairs["clpp"].max() == pytest.approx(expected["clpp"].max(), abs=0.01)


def test_finngen(gwas, genes, tmp_path):
    fit = genes["G1"]
    table = fit.variants.select(
        trait=pl.lit("T2D"),
        region=pl.lit("chr1:1-30000"),
        v=pl.format("1:{}:{}:{}", "position", "effect_allele", "other_allele"),
        position="position",
        mean=-pl.col("z"),
        cs=pl.col("credible_set").fill_null(-1),
        cs_specific_prob="pip",
        low_purity=1,
        lbf_variable1=pl.Series(fit.details.signal_log_bf[0]).cast(float),
    )
    (path := tmp_path / "R9_T2D.SUSIE.snp.gz").write_bytes(gzip.compress(table.write_csv(separator="\t").encode()))
    pairs = colocalise(gwas, path)
    np.testing.assert_allclose(pairs["h4"], colocalise(gwas, fit)["h4"], atol=1e-6)
    assert pairs.sort("h4").select("study_b", "trait_b", "direction").row(-1) == ("R9_T2D", "T2D", -1)
    assert "low purity" in pairs["note"][0]


def test_gtex_has_clpp_only(gwas, tmp_path, caplog):
    names = VARIANTS.select(pl.format("chr1_{}_{}_{}_b38", "position", "other_allele", "effect_allele")).to_series()
    table = pl.DataFrame(
        {"phenotype_id": "ENSG1.2", "gene_name": "ABC", "variant_id": names[[13, 14]], "pip": [0.7, 0.3]}
    )
    table.with_columns(cs_id=1).write_parquet(path := tmp_path / "Liver.v10.eQTLs.SuSiE_summary.parquet")
    pair = colocalise(gwas, path).sort("clpp").row(-1, named=True)
    assert (pair["gene"], pair["h4"], pair["note"]) == ("ABC", None, "CLPP only: B has no Bayes factors")
    assert pair["clpp"] == pytest.approx(gwas.pip[13:15] @ [0.7, 0.3], abs=1e-4)
    assert "no Bayes factors" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.lit("rs1").alias("variant"), "cannot read the variant 'rs1'"),
        (pl.lit("somewhere").alias("region"), "cannot read the region"),
        (pl.lit("high").alias("lbf_variable1"), "holds 'high'"),
        (pl.lit(np.inf).alias("lbf_variable1"), "infinite"),
        (pl.lit(None, str).alias("molecular_trait_id"), "no trait"),
    ],
)
def test_a_damaged_table_is_refused(gwas, genes, tmp_path, change, message):
    factors, sets = catalogue_tables(genes)
    with pytest.raises(fl.InputError, match=message):
        colocalise(gwas, write(tmp_path, [factors.with_columns(change), sets])[0])


def test_other_files_are_refused(gwas, genes, tmp_path):
    path = write(tmp_path, catalogue_tables(genes), "parquet")[0]
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(fl.InputError, match="cannot be read as Parquet"):
        colocalise(gwas, path)
    gwas.inputs.write_csv(path := tmp_path / "gwas.tsv", separator="\t")
    with pytest.raises(fl.InputError, match="need finelocus scan first"):
        colocalise(gwas, path)


@needs_shared
def test_the_real_examples():
    catalogue, finngen = SHARED / "sumstats/eqtl_catalogue", SHARED / "sumstats/finngen/finngen_R9_AB1_EBV.SUSIE.snp.gz"
    pairs = colocalise(catalogue / "QTD000584.lbf_variable.txt", catalogue)
    aptamers = pairs.filter(trait_a="ISG15:14148.2.3..1", trait_b="ISG15.14151.4.3..1", signal_b=1).row(0, named=True)
    assert (aptamers["shared_variant"], aptamers["direction"]) == ("chr1_1014228_G_A", 1)
    assert aptamers["h4"] > 0.95
    assert colocalise(finngen, finngen).select("lead_a", "n_shared", "direction").rows() == [("6:2912516:CCA:C", 89, 1)]
