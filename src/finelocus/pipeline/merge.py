"""Join the results of the loci into the tables of the scan."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import polars as pl

from finelocus.analysis.coloc_signals import MIN_PROBABILITY, signal_rows
from finelocus.doubts import Doubt, ranked, warnings_among
from finelocus.io.coloc_store import STORE, write_store
from finelocus.io.genes import read_genes
from finelocus.io.output import Staging, column_types, read_table, staged, write_table, write_whole
from finelocus.pipeline import learn
from finelocus.pipeline.annotated import Annotator
from finelocus.pipeline.background import background_note
from finelocus.pipeline.doubts import few_loci, scan_doubts, why_no_loci
from finelocus.pipeline.findings import FINDINGS_SCHEMA
from finelocus.pipeline.lock import locked_plan
from finelocus.pipeline.plan import HIT_SCHEMA, NUMBER, Folder, Plan, batch_name, of_study
from finelocus.pipeline.planning import KIND, clear_partial, make_ready
from finelocus.pipeline.results import (
    FAILED,
    GENES,
    OK,
    SKIPPED,
    Fits,
    Scan,
    load_scan,
    stored_genes,
    stored_sensitivity,
)
from finelocus.pipeline.spool import significant
from finelocus.pipeline.store import FINDINGS, opened
from finelocus.pipeline.tables import locus_tables, study_fits
from finelocus.pipeline.task import rehearsal
from finelocus.priors.count import CountPrior
from finelocus.saving.records import REPORT

NOT_RUN = "It has not been run. Run the scan, or its part, again."


def merge_scan(
    plan: Plan | Folder, *, report: bool = True, genes: Any = None, all_variants: bool = False, overwrite: bool = False
) -> Scan:
    """Write the tables and the report from whatever has finished. A locus that has not is listed as failed.

    ``overwrite`` replaces tables that have been edited. The other arguments are those of :func:`finelocus.scan`.
    """
    with locked_plan(plan) as plan:
        make_ready(plan.folder, overwrite)
        clear_partial(plan.folder, plan.work, *plan.work.glob("*/"))
        if genes is not None:
            (genes if isinstance(genes, pl.DataFrame) else read_genes(genes)).write_parquet(buffer := io.BytesIO())
            write_whole(plan.work / f"{GENES}.parquet", buffer.getvalue())
        with staged(plan.folder, KIND, overwrite=True) as stage:
            _stage_results(plan, stage, report, all_variants)
        return load_scan(plan.folder)


def _stage_results(plan: Plan, stage: Staging, report: bool, all_variants: bool) -> None:
    fits, done = Fits(plan), plan.loci.filter(pl.Series(map(plan.is_done, plan.loci["number"]), dtype=pl.Boolean))
    example = fits(done["locus"][0]) if len(done) else rehearsal(plan.settings)
    blank = {name: table.clear() for name, table in locus_tables("", example, None).items()}
    findings = _join(plan, done, blank, stage, fits if all_variants else None)
    loci = _loci_table(plan, findings)
    write_store(stage.path(STORE), _signal_rows(loci, fits))
    tables = {"loci": loci, "unmapped": _unmapped(plan, loci, findings)}
    tables["learned_prior"], learned = _learned(plan, findings)
    enrichment = None
    if "annotations" in plan.record and not plan.is_learning:
        annotator = Annotator(plan)
        tables["enrichment"], enrichment = annotator.table(), annotator.summary()
    for name, table in tables.items():
        stage.write(f"{name}.tsv", table)
    stage.summary = _summary(plan, loci, tables["unmapped"], findings, enrichment) | {"learned": learned}
    stage.summary["all_variants"] = all_variants
    stage.summary["columns"] = {name: column_types(table) for name, table in (tables | blank).items()}
    if report:
        stage.write(REPORT, _report(plan, tables, stage, fits))


def _join(
    plan: Plan, done: pl.DataFrame, blank: dict[str, pl.DataFrame], stage: Staging, in_full: Fits | None
) -> dict[int, Any]:
    """Write the tables of the fits, a locus at a time. Return each locus's findings."""
    findings = {}
    with ExitStack() as stack:
        files = {name: stack.enter_context(stage.path(f"{name}.tsv").open("wb")) for name in blank}
        for name, file in files.items():
            write_table(blank[name], file)
        for number, locus in done.select("number", "locus").iter_rows():
            full = in_full.every_variant(locus) if in_full else {}
            with opened(plan, number) as archive:
                findings[number] = json.loads(archive.read(FINDINGS)) | {"locus": locus}
                texts = {name: archive.read(name) for name in archive.namelist() if name in files.keys() - full}
            for name, text in texts.items():
                files[name].write(text)
            for name, table in full.items():
                write_table(table, files[name], header=False)
    return findings


def _signal_rows(loci: pl.DataFrame, fits: Fits) -> Iterator[pl.DataFrame]:
    """What ``coloc`` reads. A locus with so small a count has no signal that is more probable than not."""
    may_have = (pl.col("expected_count") >= MIN_PROBABILITY) | (pl.col("n_credible_sets") > 0)
    for locus, trait in loci.filter(may_have, status=OK).select("locus", "trait").iter_rows():
        for study, fit in study_fits(fits(locus)):
            yield signal_rows(fit, locus, f"{study}:{trait}" if study and trait else study or trait)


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
    if plan.settings.names:
        columns["studies"] = pl.String
        rows = [row | {"studies": ",".join(row.get("studies", ())) or None} for row in rows]
    return pl.DataFrame([[row.get(name) for name in columns] for row in rows], schema=columns, orient="row")


def _unmapped(plan: Plan, loci: pl.DataFrame, findings: dict[int, Any]) -> pl.DataFrame:
    """Every significant variant that is not in the model of its locus, or has no locus."""
    left_out = plan.table("left_out")
    rows = [r | {"locus": f["locus"], "reason": r["status"]} for f in findings.values() for r in f["unmapped"]]
    parts = [
        left_out,
        pl.DataFrame([[row.get(name) for name in left_out.columns] for row in rows], left_out.schema, orient="row"),
    ]
    failed = plan.loci.filter(loci["status"] == FAILED, pl.col("n_significant") > 0)
    for number, name, trait, batch in failed.select("number", "locus", "trait", "batch").iter_rows():
        for place, study in enumerate(plan.studies):
            hits = plan.table(batch_name(batch, place)).filter(pl.col(NUMBER) == number, significant(plan.settings))
            hits = hits.with_columns(locus=pl.lit(name), trait=pl.lit(trait, pl.String))
            parts.append(of_study(hits.select("locus", *HIT_SCHEMA, reason=pl.lit("its locus failed")), study.name))
    return pl.concat(parts)


def _learned(plan: Plan, findings: dict[int, Any]) -> tuple[pl.DataFrame, dict[str, Any]]:
    """LD that fails its check invents signals, so such loci teach nothing."""
    sound = [locus for locus in findings.values() if locus["ld_check"] != "fail"]
    selection, passed_over = None, plan.record["passed_over"]
    if sound and passed_over is not None:
        share = len(sound) / plan.loci["batch"].count()
        selection = learn.LocusChoice(plan.settings.threshold_z, passed_over * share)
    table = learn.count_table(sound, plan.settings.count_prior, selection)
    means = table.select(pl.col("prior", "learned").dot(pl.col("k"))).row(0) if sound else (None, None)
    return table, {
        "n_loci": len(sound),
        "caution": few_loci(len(sound)) if sound else None,
        "regions_passed_over": selection and selection.passed_over,
        "count_prior": CountPrior(table["learned"].to_numpy()).spec if sound else None,
        "mean_count": dict(zip(("used", "learned"), means, strict=True)),
        "tau": learn.learn_tau(sound, plan.settings.threshold_z),
    }


def _summary(
    plan: Plan, loci: pl.DataFrame, unmapped: pl.DataFrame, findings: dict[int, Any], enrichment: dict[str, Any] | None
) -> dict[str, Any]:
    record, general = plan.record, ranked(plan.record["warnings"])
    if enrichment and not enrichment["used"]:
        general.append(Doubt(enrichment["note"], "weights"))
    own = {locus["locus"]: [d for d in ranked(locus["doubts"]) if d not in general] for locus in findings.values()}
    doubts = ranked([*scan_doubts(loci.filter(status=OK), own, unmapped), *general])
    if loci.is_empty() and record["sumstats"]:
        doubts.insert(0, Doubt(why_no_loci(plan.table("overview"), len(unmapped), plan.settings.threshold), "no_loci"))
    return {
        "plan": record["id"],
        "n_loci": {status: (loci["status"] == status).sum() for status in (OK, FAILED, SKIPPED)},
        "n_credible_sets": loci["n_credible_sets"].sum(),
        "n_unmapped": len(unmapped),
        "settings": record["settings"],
        "seed": plan.settings.seed,
        "trait_correlation": record.get("trait_correlation"),
        "inputs": record["inputs"] + record["ld_inputs"],
        "background": record.get("background"),
        "enrichment": enrichment,
        "notes": record["notes"] + ([background_note(record["background"])] if record.get("background") else []),
        "warnings": warnings_among(doubts),
        "doubts": [doubt.record for doubt in doubts],
    }


def _report(plan: Plan, tables: dict[str, pl.DataFrame], stage: Staging, fits: Fits) -> str:
    from finelocus.report import render_scan  # jinja2 is slow to import

    summary, learned = stage.summary, stage.summary["learned"]
    tau = learned["tau"] and f"The τ used was {learned['tau']['used']:.3g}. {learned['tau']['note']}"
    return render_scan(
        tables["loci"],
        plan.table("overview"),
        fits,
        sensitivity_of=stored_sensitivity,
        credible_sets=read_table(stage.path("credible_sets.tsv"), summary["columns"]["credible_sets"]),
        learned_prior=tables["learned_prior"],
        n_learned=learned["n_loci"],
        enrichment=tables.get("enrichment"),
        enrichment_note=summary["enrichment"] and summary["enrichment"]["note"],
        notes=[*summary["notes"], *filter(None, (tau, learned["caution"]))],
        warnings=[doubt for doubt in ranked(summary["doubts"]) if doubt.kind != "no_loci"],  # its headline
        threshold=plan.settings.threshold,
        genes=stored_genes(plan),
        unmapped=tables["unmapped"],
        inputs=summary["inputs"],
    )
