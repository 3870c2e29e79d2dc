import json
import shutil

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed
from cli_runs import refusal, run, summary, table
from coloc_cases import VARIANTS, fitted
from polars.testing import assert_frame_equal

import finelocus as fl
from finelocus.export.colocalisation import colocalise
from finelocus.io import coloc_store
from finelocus.locus import regress


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A GWAS with a signal on each of two chromosomes. NEAR shares the first, and FAR lies beside it."""
    folder, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    parts = [fl.simulate_study(800, 80, 2, seed=seed) for seed in (1, 2)]
    variants = pl.concat(
        part.variants.with_columns(chromosome=pl.lit(name), variant_id=f"c{name}" + pl.col("variant_id"))
        for name, part in zip("12", parts, strict=True)
    )
    genotypes = np.hstack([part.genotypes for part in parts])
    names = {"chromosome": "chromosome", "sid": "variant_id", "bp_position": "position"}
    names |= {"allele_1": "effect_allele", "allele_2": "other_allele"}
    to_bed(folder / "ld.bed", genotypes, {key: variants[name].to_list() for key, name in names.items()})

    def statistics(causal, effect):
        trait = (genotypes[:, causal] / genotypes[:, causal].std(axis=0)).sum(axis=1) * effect + rng.standard_normal(
            800
        )
        beta, se = regress(genotypes, trait, np.empty((800, 0)))
        return variants.with_columns(beta=beta, se=se, n=800)

    shared, other = parts[0].causal
    genes = {"NEAR": statistics([shared], -0.4), "FAR": statistics([other], 0.4)}
    studies = {
        "gwas": statistics([shared, 80 + parts[1].causal[0]], 0.4),
        "eqtl": pl.concat(own[:80].with_columns(molecular_trait_id=pl.lit(gene)) for gene, own in genes.items()),
    }
    for name, own in studies.items():
        own.write_csv(folder / f"{name}.tsv", separator="\t")
        fl.scan(folder / f"{name}.tsv", folder / "ld.bed", folder / name, in_sample=True, report=False)
    return folder


def test_a_scan_against_a_scan(scans, tmp_path):
    printed = run("coloc", scans / "gwas", scans / "eqtl", "--out", tmp_path).stdout
    assert "Probably shared: 1 of the 2 signals of gwas." in printed
    best = table(tmp_path / "best_genes.tsv")
    assert best.select("gene", "colocalises", "direction").rows() == [("NEAR", True, -1), (None, None, None)]
    assert best["note"][1] == "no other signal overlaps it"
    pairs = colocalise(fl.load_scan(scans / "gwas"), scans / "eqtl")
    assert_frame_equal(table(tmp_path / "coloc.tsv"), pairs, check_dtypes=False)
    assert pairs.filter(gene="FAR")["h3"].item() > 0.99
    assert (tmp_path / "report.html").is_file()


def test_the_store_holds_what_the_fits_do(scans, tmp_path, monkeypatch):
    """A scan of the first format has no store, and is read fit by fit."""
    assert coloc_store.STORE in summary(scans / "eqtl")["files"]
    shutil.copytree(scans / "eqtl", older := tmp_path / "eqtl")
    record = summary(older)
    del record["files"][coloc_store.STORE]
    (older / "summary.json").write_text(json.dumps(record))
    (older / coloc_store.STORE).unlink()
    monkeypatch.setattr(coloc_store, "BLOCK_VALUES", 1)
    assert_frame_equal(colocalise(scans / "gwas", older), colocalise(scans / "gwas", scans / "eqtl"))


def test_p12_is_learned_for_each_study(scans, tmp_path):
    words = scans / "gwas", scans / "eqtl", scans / "gwas", "--p12", "learned", "--no-report"
    assert "leans on the default" in run("coloc", *words, "--out", tmp_path).stderr
    learned = {name: found["p12"] for name, found in summary(tmp_path)["learned"].items()}
    assert dict(table(tmp_path / "coloc.tsv").select("study_b", "p12").rows()) == learned
    assert len(set(learned.values())) == 2


def test_damaged_and_unfinished_folders_are_refused(scans, tmp_path):
    shutil.copytree(scans / "eqtl", broken := tmp_path / "eqtl")
    words = "coloc", scans / "gwas", broken, "--out", tmp_path / "out"
    content = bytearray((broken / coloc_store.STORE).read_bytes())
    content[200] ^= 1
    (broken / coloc_store.STORE).write_bytes(content)
    assert "missing or damaged" in refusal(*words)
    (broken / "summary.json").unlink()
    assert "has not finished" in refusal(*words)
    assert "does not exist" in refusal("coloc", scans / "gwas", tmp_path / "none", "--out", tmp_path / "out")
    assert "between 0 and 1" in refusal("coloc", scans / "gwas", scans / "eqtl", "--p12", 2, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": pl.col("position") + 500}, "same variant ids at different positions"),
        ({"position": pl.col("position") + 550, "variant_id": "x" + pl.col("variant_id")}, "different genome builds"),
        ({"chromosome": pl.lit("2")}, "do not overlap"),
    ],
)
def test_other_builds_and_regions_are_refused(change, message):
    with pytest.raises(fl.InputError, match=message):
        colocalise(fitted({13: 9}), fitted({13: 9}, variants=VARIANTS.with_columns(**change)))


def test_no_signal_is_a_result_and_other_results_are_kept(tmp_path):
    signal, null = fitted({13: 9}), fitted({13: 0})
    for a, b in ((null, signal), (signal, null)):
        assert colocalise(a, b, out=tmp_path, overwrite=True).is_empty()
        assert len(summary(tmp_path)["warnings"]) == 1
    with pytest.raises(fl.InputError, match="--overwrite"):
        colocalise(signal, signal, out=tmp_path)


def test_the_supplement_of_a_scan(scans, tmp_path):
    run("export", scans / "eqtl", "--format", "supplement", "--out", tmp_path)
    members, variants = table(tmp_path / "credible_set_members.tsv"), table(scans / "eqtl/variants.tsv")
    columns = "locus", "credible_set", "variant_id", "position", "beta", "se", "pip"
    assert sorted(members.select(columns).rows()) == sorted(variants.drop_nulls("credible_set").select(columns).rows())
    text = (tmp_path / "methods.md").read_text(encoding="utf-8")
    for phrase in ("We fine-mapped 2 loci", "cis region", "in-sample", "2 passed", "- Johnson and Rossell (2012)"):
        assert phrase in text
