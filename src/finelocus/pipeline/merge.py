"""Join the results of the loci into the tables of the scan."""

from __future__ import annotations

import json
from contextlib import ExitStack
from operator import attrgetter
from typing import Any

import polars as pl

from finelocus.io.output import Staging, column_types, read_table, staged, write_table
from finelocus.locus import DROPPED
from finelocus.pipeline import learn
from finelocus.pipeline.lock import locked_plan
from finelocus.pipeline.plan import HIT_SCHEMA, NUMBER, Folder, Plan, batch_name
from finelocus.pipeline.planning import KIND, clear_partial, make_ready
from finelocus.pipeline.results import FAILED, OK, SKIPPED, Fits, Scan, load_scan
from finelocus.pipeline.spool import significant
from finelocus.pipeline.store import FINDINGS_SCHEMA, locus_tables, read_members
from finelocus.pipeline.task import rehearsal
from finelocus.priors.count import CountPrior
from finelocus.saving.records import REPORT
from finelocus.saving.write import TABLES

NOT_RUN = "It has not been run. Run the scan, or its part, again."


def merge_scan(plan: Plan | Folder, *, report: bool = True, genes: Any = None, overwrite: bool = False) -> Scan:
    """Write the tables and the report from whatever has finished. A locus that has not is listed as failed."""
    with locked_plan(plan) as plan:
        _write_results(plan, report, genes, overwrite)
        return load_scan(plan.folder)


def _write_results(plan: Plan, report: bool, genes: Any, overwrite: bool) -> None:
    make_ready(plan.folder, overwrite)
    clear_partial(plan.folder, *plan.work.glob("*/"))
    blank = {name: table.clear() for name, table in locus_tables("", rehearsal(), None).items()}
    with staged(plan.folder, KIND, overwrite=True) as stage:
        findings, dropped = _join(plan, blank, stage)
        loci = _loci_table(plan, findings)
        tables = {"loci": loci, "unmapped": _unmapped(plan, loci, dropped)}
        tables["learned_prior"], learned = _learned(plan, findings)
        for name, table in tables.items():
            stage.write(f"{name}.tsv", table)
        stage.summary = _summary(plan, loci, tables["unmapped"]) | {"learned": learned}
        stage.summary["columns"] = {name: column_types(table) for name, table in (tables | blank).items()}
        if report:
            stage.write(REPORT, _report(plan, tables, stage, genes))


def _join(plan: Plan, blank: dict[str, pl.DataFrame], stage: Staging) -> tuple[dict[int, Any], list[pl.DataFrame]]:
    """Write TABLES, a locus at a time. Return each locus's findings, and the significant variants that it dropped."""
    findings, dropped = {}, []
    with ExitStack() as stack:
        files = {name: stack.enter_context(stage.path(f"{name}.tsv").open("wb")) for name in TABLES}
        for name, file in files.items():
            write_table(blank[name], file)
        for number, trait in plan.loci.select("number", "trait").iter_rows():
            if not plan.is_done(number):
                continue
            members = read_members(plan.fit_file(number), "findings.json", *TABLES)
            variants = pl.read_parquet(members.pop("variants"))
            hits = variants.filter(significant(plan.settings)).with_columns(trait=pl.lit(trait, pl.String))
            findings[number] = json.loads(members.pop("findings.json")) | {"n_significant": len(hits)}
            if len(lost := hits.filter(pl.col("status").str.starts_with(DROPPED))):
                dropped.append(lost.select("locus", *HIT_SCHEMA, reason="status"))
            write_table(variants, files["variants"], header=False)
            for name, text in members.items():
                files[name].write(text.partition(b"\n")[2])
    return findings, dropped


def _loci_table(plan: Plan, findings: dict[int, Any]) -> pl.DataFrame:
    rows = []
    for row in plan.loci.iter_rows(named=True):
        number, failure = row["number"], plan.failure_file(row["number"])
        if number in findings:
            rows.append(row | findings[number] | {"status": OK})
        elif row["skip"]:
            rows.append(row | {"status": SKIPPED, "reason": row["skip"]})
        else:
            rows.append(row | {"status": FAILED, "reason": failure.read_text("utf-8") if failure.exists() else NOT_RUN})
    schema = dict(plan.loci.select("locus", "chromosome", "start", "end").schema)
    schema |= dict.fromkeys(("status", "reason", "trait", "note"), pl.String())
    schema |= dict.fromkeys(("n_variants", "n_significant"), pl.Int64())
    columns: dict[str, Any] = schema | FINDINGS_SCHEMA
    return pl.DataFrame([[row.get(name) for name in columns] for row in rows], schema=columns, orient="row")


def _unmapped(plan: Plan, loci: pl.DataFrame, dropped: list[pl.DataFrame]) -> pl.DataFrame:
    """Every significant variant that is not in the model of its locus, or has no locus."""
    parts = [plan.table("left_out"), *dropped]
    failed = plan.loci.filter(loci["status"] == FAILED, pl.col("n_significant") > 0)
    for number, name, trait, batch in failed.select("number", "locus", "trait", "batch").iter_rows():
        hits = plan.table(batch_name(batch)).filter(pl.col(NUMBER) == number, significant(plan.settings))
        hits = hits.with_columns(locus=pl.lit(name), trait=pl.lit(trait, pl.String))
        parts.append(hits.select("locus", *HIT_SCHEMA, reason=pl.lit("its locus failed")))
    return pl.concat(parts)


def _learned(plan: Plan, findings: dict[int, Any]) -> tuple[pl.DataFrame, dict[str, Any]]:
    """LD that fails its check invents signals, so such loci teach nothing."""
    sound = [locus for locus in findings.values() if locus["ld_check"] != "fail"]
    selection, passed_over = None, plan.record["passed_over"]
    if sound and passed_over is not None:
        share = len(sound) / plan.loci["batch"].count()
        selection = learn.Selection(plan.settings.threshold_z, passed_over * share)
    table = learn.count_table(sound, plan.settings.count_prior, selection)
    means = table.select(pl.col("prior", "learned").dot(pl.col("k"))).row(0) if sound else (None, None)
    return table, {
        "n_loci": len(sound),
        "regions_passed_over": selection and selection.passed_over,
        "count_prior": CountPrior(table["learned"].to_numpy()).spec if sound else None,
        "mean_count": dict(zip(("used", "learned"), means, strict=True)),
        "tau": learn.learn_tau(sound, selection),
    }


def _summary(plan: Plan, loci: pl.DataFrame, unmapped: pl.DataFrame) -> dict[str, Any]:
    return {
        "plan": plan.record["id"],
        "n_loci": {status: (loci["status"] == status).sum() for status in (OK, FAILED, SKIPPED)},
        "n_credible_sets": loci["n_credible_sets"].sum(),
        "n_unmapped": len(unmapped),
        "settings": plan.record["settings"],
        "seed": plan.settings.seed,
        "inputs": plan.record["inputs"] + plan.record["ld_inputs"],
        "notes": plan.record["notes"],
        "warnings": plan.record["warnings"] + _doubts(loci, unmapped),
    }


def _doubts(loci: pl.DataFrame, unmapped: pl.DataFrame) -> list[str]:
    fitted, verdict = loci.filter(status=OK), pl.col("ld_check")
    no_set = (pl.col("n_significant") > 0) & (pl.col("n_credible_sets") == 0)
    sentences = {
        "The LD check failed at {}, whose results are not to be trusted. See loci.tsv.": verdict == "fail",
        "The LD check raised a warning at {}. Try a larger panel, or a smaller --window-bp.": verdict == "warn",
        "There is a significant variant but no credible set at {}. See signals.tsv for the reasons.": no_set,
        "The sampler did not converge at {}, whose PIPs are rough. See loci.tsv.": ~pl.col("converged"),
        "loci.tsv gives the warnings of {}.": pl.col("warnings").is_not_null(),
    }
    counts = {text: len(fitted.filter(which)) for text, which in sentences.items()}
    doubts = [text.format(f"{count:,} of the {len(fitted):,} fitted loci") for text, count in counts.items() if count]
    if len(unmapped):
        doubts.insert(0, f"Of the significant variants, {len(unmapped):,} could not be fine-mapped. See unmapped.tsv.")
    return doubts


def _report(plan: Plan, tables: dict[str, pl.DataFrame], stage: Staging, genes: Any) -> str:
    from finelocus.report import render_scan  # jinja2 is slow to import

    summary, tau = stage.summary, stage.summary["learned"]["tau"]
    return render_scan(
        tables["loci"],
        plan.table("overview"),
        Fits(plan),
        sensitivity_of=attrgetter("source.sensitivity"),  # as stored
        credible_sets=read_table(stage.path("credible_sets.tsv"), summary["columns"]["credible_sets"]),
        learned_prior=tables["learned_prior"],
        n_learned=summary["learned"]["n_loci"],
        notes=summary["notes"] + ([f"The τ used was {tau['used']:.3g}. {tau['note']}"] if tau else []),
        warnings=summary["warnings"],
        threshold=plan.settings.threshold,
        genes=genes,
    )
