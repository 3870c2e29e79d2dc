import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import finelocus as fl
from finelocus.cli import main
from finelocus.pipeline import merge_scan, plan_scan
from finelocus.pipeline.overlap import VariantSample, genome_wide_correlation
from finelocus.pipeline.task import Fitter

SUSHIE = Path(__file__).parents[3] / "shared/data/loci/sushie_3anc"


def finish(plan):
    fitter = Fitter(plan)
    for number in plan.loci["number"]:
        fitter.run(number)
    return merge_scan(plan)


@pytest.fixture(scope="module")
def traits(study, tmp_path_factory):
    """The first has the signals of chromosomes 1 and 2. The second has those of 1 and 3, and lacks chromosome 2."""
    folder, rng = tmp_path_factory.mktemp("traits"), np.random.default_rng(0)
    r = np.corrcoef(study.genotypes[2].T)
    null = study.table.filter(chromosome="3").with_columns(beta=pl.col("se") * rng.multivariate_normal(np.zeros(40), r))
    pl.concat([study.table.head(80), null]).write_csv(folder / "a.tsv", separator="\t")
    study.table.filter(pl.col("chromosome") != "2").write_csv(folder / "b.tsv", separator="\t")
    return [folder / "a.tsv", folder / "b.tsv"]


def test_loci_come_from_any_trait_and_are_fitted_as_joint_would(study, traits, tmp_path):
    result = finish(plan_scan(traits, study.ld, tmp_path / "out", in_sample=True, trait_correlation=0))
    assert result.loci.select("chromosome", "studies").rows() == [("1", "a,b"), ("2", "a"), ("3", "a,b")]
    acting = result.table("acting").filter(pl.col("signal") == 1)
    assert (acting["acting_probability"] > 0.5).to_list() == [True, True, True, False, True]
    name = result.loci["locus"][2]
    joint, loci = result.fit(name), [fl.read_locus(file, study.ld, region=name, in_sample=True) for file in traits]
    alone = fl.finemap_traits(loci, trait_correlation=0, seed=joint.combined.settings.seed)
    assert np.allclose(joint.combined.pip, alone.combined.pip, rtol=0, atol=1e-4)
    assert np.array_equal(joint.refit().fits[1].pip, alone.fits[1].pip)
    assert len(result.table("study_variants")) == 5 * 40
    with pytest.raises(fl.InputError, match="another order"):
        plan_scan(traits[::-1], study.ld, result.folder, in_sample=True, trait_correlation=0, names=["a", "b"])
    other = fl.reprior_scan(result.folder, "poisson:1", tmp_path / "other", report=False)
    assert np.allclose(other.fit(name).combined.pip, joint.with_count_prior("poisson:1").combined.pip, atol=0.05)


def test_a_killed_joint_scan_resumes_to_the_same_files(study, traits, tmp_path):
    whole = finish(plan_scan(traits, study.ld, tmp_path / "whole", in_sample=[True, False], ancestries=True))
    words = ["scan", *traits, "--ld", study.ld, "--in-sample", "yes", "--in-sample", "no", "--ancestries"]
    program = [sys.executable, "-c", "from finelocus.cli import main; main()", *words, "--out", tmp_path / "out"]
    with subprocess.Popen(program, start_new_session=True) as process:
        while process.poll() is None and not any(tmp_path.glob("out/scan/*/fits/*.zip")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    resumed = fl.scan(traits, study.ld, tmp_path / "out", in_sample=[True, False], ancestries=True)
    assert resumed.summary["files"] == whole.summary["files"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({}, "different genome builds"), ({"variant_id": "x" + pl.col("variant_id")}, "almost no positions in common")],
)
def test_studies_that_cannot_be_lined_up_get_one_message(study, tmp_path, change, message):
    study.table.with_columns(pl.col("position") + 12_345_677, **change).write_csv(tmp_path / "b.tsv", separator="\t")
    with pytest.raises(fl.InputError, match=message):
        plan_scan([study.sumstats, tmp_path / "b.tsv"], study.ld, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("truth", [0, 0.55])
def test_the_overlap_is_found_despite_signals_and_other_codings(truth):
    rng, size = np.random.default_rng(1), 40_000
    z = rng.multivariate_normal([0, 0], [[1, truth], [truth, 1]], size)
    z[:400] += rng.normal(0, 10, (400, 1))  # shared signals, with which the plain correlation is 0.5 or more
    swapped, other_strand = pl.Series(rng.random(size) < 0.5), pl.Series(rng.random(size) < 0.5)
    first = pl.DataFrame(
        {"position": np.arange(size) * 5000 + 1, "z": z[:, 0], "variant_id": np.arange(size).astype(str)}
    )
    first = first.with_columns(
        chromosome=pl.lit("1"), status=pl.lit("ok"), effect_allele=pl.lit("A"), other_allele=pl.lit("G")
    )
    alleles = np.where(other_strand.to_numpy()[:, None], ["T", "C"], ["A", "G"])
    alleles = np.where(swapped.to_numpy()[:, None], alleles[:, ::-1], alleles)
    second = first.with_columns(
        z=np.where(swapped, -1, 1) * z[:, 1], effect_allele=alleles[:, 0], other_allele=alleles[:, 1]
    )
    samples = VariantSample(), VariantSample()
    for sample, table in zip(samples, (first, second.reverse()), strict=True):
        for chunk in table.iter_slices(15_000):
            sample.add(chunk)
    matrix, _ = genome_wide_correlation(samples, ["a", "b"])
    assert matrix[0, 1] == pytest.approx(truth, abs=0.02 if truth else 0)  # four standard errors


@pytest.mark.skipif(not SUSHIE.exists(), reason="it needs ../shared")
def test_three_ancestries_give_their_two_known_variants(tmp_path):
    words = ["scan", "--ancestries", "--out", tmp_path, "--column", "effect_allele=a1", "--column", "other_allele=a0"]
    for name, n in {"EUR": 489, "AFR": 639, "EAS": 481}.items():
        words += [SUSHIE / f"{name}.gwas", "--ld", SUSHIE / f"{name}.bed", "--n", n]
    assert CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert sorted(fl.load_scan(tmp_path).table("credible_sets")["members"]) == ["rs10914958", "rs1886340"]
