import json
import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed
from cli_runs import refusal, run, table

import finelocus as fl
from finelocus.analysis.enrichment import learn_enrichments
from finelocus.pipeline import merge_scan, plan_scan, run_scan
from finelocus.pipeline.annotated import Annotator

GENES, SIZE, PEOPLE = 20, 30, 400
QUICK = {"sensitivity": False, "cis_window_bp": 60_000, "count_prior": "0.5,0.5"}


@pytest.fixture(scope="module")
def qtl(tmp_path_factory):
    """Genes whose causal variant is in a promoter, and has a twin that is not. Neighbours' windows overlap."""
    folder, rng = tmp_path_factory.mktemp("qtl"), np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.4, (PEOPLE, GENES * SIZE)).astype(np.int8)
    causal = np.arange(GENES) * SIZE + rng.integers(8, 14, GENES)
    genotypes[:, causal + 5] = genotypes[:, causal]
    positions, people = 100_000 + 3000 * np.arange(GENES * SIZE), [f"p{number}" for number in range(PEOPLE)]
    ids = [f"v{number}" for number in range(len(positions))]
    labels = {"chromosome": ["1"] * len(ids), "bp_position": positions, "sid": ids, "iid": people}
    to_bed(folder / "ld.bed", genotypes, labels | {"allele_1": ["A"] * len(ids), "allele_2": ["G"] * len(ids)})
    expression = genotypes[:, causal] * np.linspace(0.22, 0.7, GENES) + rng.normal(size=(PEOPLE, GENES))
    starts = positions[SIZE // 2 :: SIZE]
    genes = pl.DataFrame({"#chr": "1", "start": starts - 1, "end": starts, "gene": [f"g{n}" for n in range(GENES)]})
    genes.hstack(pl.DataFrame(expression.T, people, orient="row")).write_csv(folder / "genes.bed", separator="\t")
    (folder / "promoter.bed").write_text("".join(f"chr1\t{p - 10}\t{p + 10}\n" for p in positions[causal]))
    variants = pl.DataFrame({"CHR": 1, "BP": positions, "SNP": ids, "noise": rng.random(len(ids))})
    variants.write_parquet(folder / "noise.parquet")
    files = [folder / "promoter.bed", folder / "noise.parquet", "distance"]

    def call(function, out, annotations=files, **options):
        options = QUICK | {"phenotypes": folder / "genes.bed", "annotations": annotations} | options
        return function(None, folder / "ld.bed", out, **options)

    return SimpleNamespace(folder=folder, call=call, causal=[ids[row] for row in causal], files=files)


@pytest.fixture(scope="module")
def learnt(qtl):
    return qtl.call(fl.scan, qtl.folder / "out")


def test_the_promoter_variant_wins_over_its_twin(qtl, learnt):
    enrichment = table(learnt.folder / "enrichment.tsv")
    assert enrichment.columns == ["annotation", "log_enrichment", "se"]
    assert enrichment["annotation"][:3].to_list() == ["promoter", "noise", "distance_0.1kb_vs_1kb"]
    assert enrichment["log_enrichment"][0] > 3 * enrichment["se"][0]
    assert learnt.summary["enrichment"]["used"]
    own = pl.DataFrame({"locus": [f"g{n}" for n in range(GENES)], "variant_id": qtl.causal})
    causal = table(learnt.folder / "variants.tsv").join(own, on=["locus", "variant_id"])
    assert causal["pip_even"].max() < 0.51
    assert causal["pip"].median() > 0.9
    assert 'id="enrichment-figure"' in (learnt.folder / "report.html").read_text(encoding="utf-8")


def test_a_set_that_needs_the_weights_is_marked(learnt):
    had_set = learnt.variants().group_by("locus").agg(had=pl.col("credible_set_even").count() > 0).collect()
    sets = table(learnt.folder / "credible_sets.tsv").join(had_set, on="locus")
    assert sets["only_with_weights"].any()
    assert (sets["only_with_weights"] != sets["had"]).all()


def test_no_locus_is_weighted_by_itself_or_by_one_that_overlaps_it(learnt, tmp_path):
    """With g7's lesson gone, the folds of g6, g7 and g8 learn just what they did, and others do not."""
    plan = fl.load_scan(shutil.copytree(learnt.folder, tmp_path / "copy")).plan
    plan.first_pass_file(7).unlink()
    Annotator(plan).learn()
    before, after = (json.loads(own.enrichment_file.read_text())["learnt"]["by_fold"] for own in (learnt.plan, plan))
    assert [fold for fold in range(10) if before[fold] == after[fold]] == [3, 4]


def test_parts_that_are_run_twice_give_the_same_results(qtl, learnt, tmp_path):
    plan = qtl.call(plan_scan, tmp_path)
    run_scan(plan, part=1, parts=2)
    assert plan.is_learning
    for part in (2, 1):
        run_scan(plan, part=part, parts=2)
    merge_scan(plan, report=False)
    for name in ("enrichment.tsv", "variants.tsv"):
        assert (tmp_path / name).read_bytes() == (learnt.folder / name).read_bytes()


@pytest.mark.parametrize(("region", "cause"), [(None, "do not predict"), ("1:1-400000", "Too few loci")])
def test_without_a_gain_the_weights_stay_even(qtl, tmp_path, region, cause):
    result = qtl.call(fl.scan, tmp_path, qtl.files[1], region=region, report=False)
    [warning] = [text for text in result.summary["warnings"] if "noise.parquet" in text]
    assert cause in warning
    variants = result.variants().collect()
    assert variants["weight"].count() == 0
    assert variants["pip"].to_numpy() == pytest.approx(variants["pip_even"].to_numpy(), abs=1e-4)


def test_fit_applies_what_the_scan_learnt_elsewhere(qtl, learnt, tmp_path, monkeypatch):
    row = learnt.loci.row(9, named=True)
    given = ("fit", "--ld", qtl.folder / "ld.bed", "--phenotype", qtl.folder / "genes.bed", "--trait", "g9")
    given += ("--count-prior", QUICK["count_prior"], "--enrichment", learnt.folder, "--out", tmp_path / "fit")
    region = ("--region", "1:{start}-{end}".format(**row))
    run(*given, *region)
    fit = fl.load(tmp_path / "fit")
    for name in ("weight", "pip", "pip_even"):
        assert fit.variants[name].to_numpy() == pytest.approx(learnt.fit("g9").variants[name].to_numpy(), abs=1e-3)
    assert "not given, such as noise" in refusal(*given, *region, "--annotations", qtl.files[0])

    taught_by = []
    spy = lambda lessons: taught_by.append(len(lessons)) or learn_enrichments(lessons)  # noqa: E731
    monkeypatch.setattr("finelocus.analysis.held_out.learn_enrichments", spy)
    run(*given, "--region", "1:800000-1200000", "--overwrite", "--no-report")  # g7 to g12: no fold left all those out
    assert taught_by == [len(set(json.loads(learnt.plan.enrichment_file.read_text())["loci"]) - set(range(7, 13)))]


def test_a_table_on_another_build_is_refused_before_any_fit(qtl, tmp_path):
    pl.read_parquet(qtl.files[1]).with_columns(pl.col("BP") + 500).write_parquet(tmp_path / "moved.parquet")
    with pytest.raises(fl.InputError, match=r"moved\.parquet is on another genome build"):
        qtl.call(fl.scan, tmp_path / "out", tmp_path / "moved.parquet")


def test_finished_loci_outlive_a_change_of_annotations(qtl, learnt):
    with pytest.raises(fl.InputError, match="results of another scan: annotations"):
        qtl.call(fl.scan, learnt.folder, qtl.files[:1])
    assert fl.load_scan(learnt.folder).summary["n_loci"]["ok"] == GENES


def test_a_scan_takes_weights_from_a_file_per_chromosome(study, tmp_path):
    weights = study.table.select(
        "chromosome", "position", "effect_allele", "other_allele", weight=pl.col("position") % 7 + 1
    )
    for (chromosome,), own in weights.group_by("chromosome"):
        own.write_csv(tmp_path / f"w{chromosome}.csv")
    given = ("--weights", tmp_path / "w{chromosome}.csv", "--in-sample", "--no-report", "--no-sensitivity")
    run("scan", study.sumstats, "--ld", study.ld, *given, "--out", tmp_path / "out")
    variants = fl.load_scan(tmp_path / "out").variants().collect()
    assert variants["chromosome"].n_unique() == 3
    assert (variants["weight"] == variants["position"] % 7 + 1).all()
    assert "--trait-positions" in refusal(
        "scan", study.sumstats, "--ld", study.ld, "--annotations", "distance", "--out", tmp_path / "other"
    )


def test_a_joint_scan_weights_the_union_of_its_variants(qtl, tmp_path):
    genes = pl.read_csv(qtl.folder / "genes.bed", separator="\t")[4:]
    loci = [
        fl.read_individuals(
            qtl.folder / "ld.bed", qtl.folder / "genes.bed", trait=gene, region=f"1:{at - 40_000}-{at + 40_000}"
        )
        for gene, at in genes.select("gene", "end").iter_rows()
    ]
    statistics = pl.concat(own.variants.drop("status").with_columns(z=1.5 * own.z, n=PEOPLE) for own in loci)
    statistics.write_csv(tmp_path / "a.csv")
    statistics.reverse()[3:].write_csv(tmp_path / "b.csv")
    options = {"window_bp": 20_000, "ancestries": True, "in_sample": True, "annotations": qtl.files[0], "report": False}
    result = fl.scan(
        [tmp_path / "a.csv", tmp_path / "b.csv"], qtl.folder / "ld.bed", tmp_path / "out", **QUICK | options
    )
    causal = table(tmp_path / "out/variants.tsv").filter(pl.col("variant_id").is_in(qtl.causal))
    assert result.summary["enrichment"]["used"]
    assert causal["pip_even"].max() < 0.55
    assert causal["pip"].median() > 0.9
