import errno
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import finelocus as fl
from finelocus.cli import main
from finelocus.io.output import read_table
from finelocus.pipeline import merge_scan, plan_scan, reprior_scan, run_scan, scan
from finelocus.pipeline.lock import locked
from finelocus.pipeline.task import Fitter
from finelocus.pipeline.workers import Pool

OPTIONS = {"in_sample": True, "report": False}


def files(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def invoke(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def test_each_locus_is_the_fit_of_its_region(study, finished):
    assert finished.loci["status"].to_list() == ["ok"] * 3
    assert set(study.causal) <= set(finished.table("variants").drop_nulls("credible_set")["variant_id"])
    name = finished.loci["locus"][1]
    fit = finished.fit(name)
    alone = fl.finemap(fl.read_locus(study.sumstats, study.ld, region=name, in_sample=True), seed=fit.settings.seed)
    assert np.allclose(fit.pip, alone.pip, rtol=0, atol=1e-4)  # the most that storing can round away
    assert np.array_equal(finished.table("variants").filter(locus=name)["pip"], fit.pip)
    assert np.array_equal(fit.refit().pip, alone.pip)
    assert finished.table("sensitivity").filter(locus=name).drop("locus").equals(alone.sensitivity().table)
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).refit().pip, alone.pip)


def test_the_text_has_the_variants_that_matter_and_parquet_has_all(study, finished, tmp_path):
    every, lazy = finished.table("variants"), finished.variants().collect()
    assert every["variant_id"].equals(study.table["variant_id"].head(120))
    assert lazy["variant_id", "z"].equals(every["variant_id", "z"])
    assert np.allclose(lazy["pip"], every["pip"])
    types = finished.summary["columns"]["variants"]
    is_lead = pl.col("variant_id").is_in(finished.loci["lead"].implode())
    matter = every.filter((pl.col("pip") >= 0.01) | pl.col("credible_set").is_not_null() | is_lead)
    assert len(matter) < 60
    assert read_table(finished.folder / "variants.tsv", types).equals(matter)
    out = shutil.copytree(finished.folder, tmp_path / "out")
    assert invoke("scan", "merge", out, "--all-variants", "--no-report").exit_code == 0
    assert read_table(out / "variants.tsv", types).equals(every)


def test_a_script_needs_no_main_guard(study, finished, tmp_path):
    call = f"fl.scan({str(study.sumstats)!r}, {str(study.ld)!r}, 'out', **{OPTIONS})"
    (tmp_path / "script.py").write_text(f"import finelocus as fl\nprint('ran')\n{call}\n")
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("ran\n", "")
    assert files(tmp_path / "out") == files(finished.folder)


def test_a_dask_cluster_is_waited_for_and_gives_the_same_files(study, finished, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    local["scheduler_kwargs"]["dashboard"] = False
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **local) as cluster:
        told = []
        monkeypatch.setattr(
            "finelocus.pipeline.cluster.log.warning", lambda text: told.append(text) or cluster.scale(2)
        )
        scan(study.sumstats, study.ld, tmp_path, scheduler=cluster.scheduler_address, **OPTIONS)
    assert ["has no workers" in text for text in told] == [True]
    assert files(tmp_path) == files(finished.folder)


def test_a_killed_run_resumes_on_two_workers_to_the_same_files(study, finished, tmp_path):
    words = ["scan", study.sumstats, "--ld", study.ld, "--out", tmp_path, "--in-sample", "--no-report"]
    program = [sys.executable, "-c", "from finelocus.cli import main; main()", *words]
    with subprocess.Popen(program, start_new_session=True) as process:
        while process.poll() is None and not any(tmp_path.glob("scan/*/fits/*.zip")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert invoke(*words, "--workers", 2).exit_code == 0
    assert files(tmp_path) == files(finished.folder)


def test_a_killed_worker_fails_one_locus(study, finished, tmp_path, monkeypatch):
    scheduled, before = Pool._scheduled, set(multiprocessing.active_children())

    def kill_the_first(pool, number):
        task = scheduled(pool, number)
        if number == 0:
            while not task.running():  # after which the worker still has its kernels to load
                time.sleep(0.001)
            (worker,) = set(multiprocessing.active_children()) - before
            worker.kill()
        return task

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "_scheduled", kill_the_first)
        result = scan(study.sumstats, study.ld, tmp_path, **OPTIONS)
    assert result.loci["status"].to_list() == ["failed", "ok", "ok"]
    assert "killed by signal 9" in result.loci["reason"][0]
    assert len(result.table("unmapped")) == result.loci["n_significant"][0] > 0
    Fitter(result.plan).run(0)
    assert files(merge_scan(tmp_path, report=False).folder) == files(finished.folder)


def test_steps_list_a_slow_locus_and_those_not_run(study, tmp_path):
    assert invoke("scan", "plan", study.sumstats, "--ld", study.ld, "--out", tmp_path).exit_code == 0
    slow = invoke("scan", "run", tmp_path, "--part", 1, "--parts", 3, "--time-limit", 0.001)
    assert slow.exit_code == 1
    merged = invoke("scan", "merge", tmp_path)
    assert merged.exit_code == 1
    assert (merged.stderr.count("time limit"), merged.stderr.count("not been run")) == (1, 2)


def test_changes_are_refused_and_nothing_is_lost(study, finished, tmp_path):
    out = shutil.copytree(finished.folder, tmp_path / "out")
    with pytest.raises(fl.InputError, match="seed was 0, and is now 1"):
        scan(study.sumstats, study.ld, out, seed=1, **OPTIONS)
    study.table.slice(1).write_csv(tmp_path / "other.tsv", separator="\t")
    with pytest.raises(fl.InputError, match="is not the file that it read"):
        scan(tmp_path / "other.tsv", study.ld, out, **OPTIONS)
    assert files(out) == files(finished.folder)
    assert run_scan(out) == []
    assert not plan_scan(study.sumstats, study.ld, out, seed=1, overwrite=True).is_done(0)


def test_a_folder_in_use_refuses_a_second_scan_but_not_other_parts(study, finished, tmp_path):
    out = shutil.copytree(finished.folder, tmp_path / "out")
    whole = ["scan", study.sumstats, "--ld", study.ld, "--out", out, "--overwrite"]
    with ThreadPoolExecutor(1) as other:
        with locked(out, shared=True):
            assert other.submit(run_scan, out).result() == []
            refused = [other.submit(invoke, *words).result() for words in (whole, ["scan", "merge", out])]
        with locked(out):
            refused.append(other.submit(invoke, "scan", "run", out).result())
    assert [(result.exit_code, "Another scan is at work" in result.stderr) for result in refused] == [(2, True)] * 3
    assert files(out) == files(finished.folder)
    assert run_scan(out) == []


def test_a_table_from_another_run_is_refused_until_merged_again(finished, tmp_path):
    out = shutil.copytree(finished.folder, tmp_path / "out")
    (out / "loci.tsv").write_text("locus\nolder\n")
    (out / "counts.tsv").unlink()
    for name in ("loci", "counts"):
        with pytest.raises(fl.InputError, match="from another run"):
            fl.load_scan(out).table(name)
    with pytest.raises(fl.InputError, match=r"loci.tsv has been edited"):
        merge_scan(out, report=False)
    assert files(merge_scan(out, report=False, overwrite=True).folder) == files(finished.folder)


def test_a_replaced_plan_is_refused(study, tmp_path):
    first = plan_scan(study.sumstats, study.ld, tmp_path)
    plan_scan(study.sumstats, study.ld, tmp_path, seed=1)
    with pytest.raises(fl.InputError, match="replaced this one"):
        merge_scan(first)


def test_bad_input_leaves_no_folder(study, tmp_path):
    with pytest.raises(fl.InputError, match="Cannot read"):
        scan(tmp_path / "absent.tsv", study.ld, tmp_path / "new/out")
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_keeps_finished_loci(finished, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    plan = merge_scan(shutil.copytree(finished.folder, tmp_path / "out"), report=False).plan
    plan.fit_file(2).unlink()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fl.InputError, match="No space"):
        Fitter(plan).run(2)
    assert sorted(path.name for path in plan.fit_file(0).parent.iterdir()) == ["0.zip", "1.zip"]


def test_no_significant_variant_gives_the_same_columns(study, finished, tmp_path):
    study.table.filter(chromosome="4").write_csv(tmp_path / "null.tsv", separator="\t")
    assert invoke("scan", tmp_path / "null.tsv", "--ld", study.ld, "--out", tmp_path / "out").exit_code == 0
    (warning,) = fl.load_scan(tmp_path / "out").summary["warnings"]
    assert "no variant has p below 5e-08. The strongest has p =" in warning
    assert "No variant is significant at p &lt; 5e-08. The strongest, at " in (tmp_path / "out/report.html").read_text()
    for table in finished.folder.glob("*.tsv"):
        assert (tmp_path / "out" / table.name).read_text().splitlines() == table.read_text().splitlines()[:1]


def test_reprior_reweights_every_locus(finished, tmp_path):
    result = reprior_scan(finished.folder, "learned", tmp_path, report=False)
    assert any("rest on only 3 loci" in warning for warning in result.summary["warnings"])
    with pytest.raises(fl.InputError, match="results of another scan"):
        reprior_scan(finished.folder, "poisson:2", tmp_path, report=False)
    for name in finished.loci["locus"]:
        before, after = finished.fit(name), result.fit(name)
        assert np.allclose(after.count_prior[:3], finished.learned_count_prior.parameters[:3], atol=1e-3)
        assert np.allclose(after.pip, before.with_count_prior(after.settings.count_prior).pip, atol=0.05)
