"""``finelocus scan``, and its steps for array jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, progress, say, show_table, suggest, warn
from finelocus.cli.options import PATH
from finelocus.cli.studies import SeveralStudies, joining, joint_options, studies, study_names
from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.pipeline import Scan

MAX_SHOWN = 10
LOGGED_STEPS = 20  # lines of progress, where there is no terminal for a bar
AS_GIVEN = (
    *("ld", "region", "columns", "trait", "ld_variants", "keep", "r", "coverage", "seed", "overwrite", "sensitivity"),
    "background",
    *("p_threshold", "window_bp", "max_width_bp", "keep_mhc", "regions", "cis_window_bp", "trait_positions"),
    *("phenotypes", "covariates", "covariate_names", "sample_map", "annotations"),
)


def _distance(name: str, default: int, text: str) -> shared.Decorator:
    return click.option(name, type=int, default=default, show_default=True, metavar="BP", help=text)


folder_argument = click.argument("folder", type=PATH, metavar="DIR")
planning = shared.together(
    click.argument("sumstats", type=PATH, nargs=-1),
    click.option(
        "--ld",
        type=PATH,
        metavar="SOURCE",
        help="Genotypes; a name with {chromosome} in it, for a file per chromosome; or a folder of LD blocks.",
    ),
    shared.out,
    click.option("--overwrite", is_flag=True, help="Discard the scan that is in DIR, and start again."),
    click.option("--p-threshold", type=float, metavar="P", help="The p-value of a lead variant. Default: 5e-8."),
    _distance("--window-bp", 1_500_000, "The reach of a locus on each side of a lead."),
    _distance("--max-width-bp", 6_000_000, "Merged windows are shrunk to this."),
    click.option("--keep-mhc", is_flag=True, help="Fit loci in the MHC too."),
    click.option("--regions", type=PATH, metavar="FILE", help="A BED file of the loci, in place of windows."),
    shared.region,
    click.option(
        "--phenotypes", "--phenotype", type=PATH, metavar="FILE", help="People's traits, in place of SUMSTATS."
    ),
    click.option("--covariates", type=PATH, metavar="FILE", help="A table of their covariates."),
    click.option("--covariate-names", multiple=True, callback=shared.listed, metavar="NAME,...", help="Only these."),
    click.option("--sample-map", type=PATH, metavar="FILE", help="Pairs the genotypes' ids with those of the tables."),
    click.option(
        "--trait-positions", type=PATH, metavar="FILE", help="Each molecular trait's chromosome and position."
    ),
    _distance("--cis-window-bp", 1_000_000, "The reach of a trait's locus on each side of its position."),
    *(shared.study, shared.reading, shared.annotation_files, shared.priors, shared.engine, joining),
    click.option("--sensitivity/--no-sensitivity", default=True, help="Whether to try each locus under other priors."),
)
merging = shared.together(
    click.option(
        "--all-variants", is_flag=True, help="Write every variant to variants.tsv, not only those that matter."
    ),
    shared.report,
)
running = shared.together(
    click.option("--workers", default=1, show_default=True, metavar="N", help="The number of local processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the dask cluster whose scheduler is there."),
    click.option("--time-limit", default=3600.0, show_default=True, metavar="SECONDS", help="For each locus."),
)


@click.command("scan", cls=SeveralStudies)
@planning
@running
@merging
def whole(out: Path, all_variants: bool, **options: Any) -> None:
    """Fine-map every locus of a study. Running the command again resumes.

    SUMSTATS is a genome-wide file of summary statistics, or a file of many molecular traits. Several files are
    fitted together, as traits or as ancestries. To use priors learned from the study,
    give --count-prior learned or --tau estimate.

    \b
      finelocus scan gwas.tsv.gz --ld 'panel.chr{chromosome}.bed' --workers 8 --out results
      finelocus scan --phenotypes expression.bed.gz --covariates pcs.tsv --ld study.bed --out eqtl
      finelocus scan eur.tsv.gz --ld eur.bed --n 50000 afr.tsv.gz --ld afr.bed --n 9000 --ancestries --out both

    For array jobs and workflow managers, the same work comes in three steps, each with its own --help:

    \b
      finelocus scan plan SUMSTATS --ld SOURCE --out DIR
      finelocus scan run DIR --part 7 --parts 100
      finelocus scan merge DIR
    """
    from finelocus.pipeline import scan

    keywords = _plan_options(options) | _run_options(options) | shared.save_options(options)
    with _progress("Reading the study") as count:
        result = scan(out=out, progress=count, all_variants=all_variants, **keywords)
    _finish(result, out)


@click.command("plan", cls=SeveralStudies)
@planning
def plan(out: Path, **options: Any) -> None:
    """Read the study and choose its loci, but fit none."""
    from finelocus.pipeline import LEARNED, plan_scan

    keywords = _plan_options(options)
    if LEARNED in (keywords["count_prior"], keywords["effect_prior"]):
        raise InputError("Priors are learned from a finished scan. Plan this one under the defaults, then use reprior.")
    with progress("Reading the study"):
        made = plan_scan(out=out, **keywords)
    say(f"{made.loci['batch'].count():,} loci to fit, in {made.n_batches:,} batches. Run each part, then merge:")
    suggest("scan", "run", out, "--part", 1, "--parts", max(min(made.n_batches, 100), 1))
    suggest("scan", "merge", out)
    if made.is_learning:
        say("With annotations, run every part twice: the second pass can begin only once all have made the first.")


@click.command("run")
@folder_argument
@click.option("--part", type=int, metavar="I", help="This job's number, from 1.")
@click.option("--parts", type=int, metavar="N", help="The number of jobs among which the loci are divided.")
@running
def run(folder: Path, part: int | None, parts: int | None, **options: Any) -> None:
    """Fit the loci of a plan, or one part of them."""
    from finelocus.pipeline import Plan, run_scan

    if (part is None) != (parts is None):
        raise InputError("--part and --parts go together. Give both, as in --part 7 --parts 100.")
    share: dict[str, Any] = {} if part is None else {"part": part, "parts": parts}
    planned = Plan.load(folder)
    with _progress("Starting", then="Finishing") as count:
        outcomes = run_scan(planned, progress=count, **share | _run_options(options))
    failed = {planned.loci["locus"][outcome.number]: outcome.failure for outcome in outcomes if outcome.failure}
    say(f"Loci: {len(outcomes) - len(failed):,} fitted, {len(failed):,} failed.")
    if planned.is_learning:
        say("That was the first pass. Run this part again once every other part has made its own.")
    _exit_if_failed(failed)


@click.command("merge")
@folder_argument
@merging
@click.option("--overwrite", is_flag=True, help="Replace tables that have been edited.")
def merge(folder: Path, overwrite: bool, all_variants: bool, **options: Any) -> None:
    """Write the tables and the report. A locus that has not finished is listed as failed."""
    from finelocus.pipeline import merge_scan

    with progress("Writing the tables and the report"):
        result = merge_scan(folder, overwrite=overwrite, all_variants=all_variants, **shared.save_options(options))
    _finish(result, folder)


class ScanOrStep(click.Command):
    """The whole scan, unless the first word names a step."""

    def make_context(self, info_name: str | None, args: list[str], parent: Any = None, **extra: Any) -> click.Context:
        steps = {"plan": plan, "run": run, "merge": merge}
        if args and args[0] in steps:
            return steps[args[0]].make_context(f"{info_name} {args[0]}", args[1:], parent, **extra)
        return whole.make_context(info_name, args, parent, **extra)


command = ScanOrStep("scan", help=whole.help)


def reprior_whole_scan(folder: Path, spec: str, out: Path, **options: Any) -> None:
    """What ``finelocus reprior`` does with a scan."""
    from finelocus.pipeline import reprior_scan

    with _progress("Reading the scan") as count:
        result = reprior_scan(folder, _count_prior({"count_prior": spec}), out, progress=count, **options)
    _finish(result, out)


def _count_prior(options: shared.Options) -> Any:
    from finelocus.pipeline import LEARNED

    return LEARNED if options["count_prior"].lower() == LEARNED else shared.count_prior(options)


def _plan_options(options: shared.Options) -> dict[str, Any]:
    """The keywords of ``plan_scan``, but for ``out``."""
    from finelocus.pipeline import LEARNED
    from finelocus.pipeline.settings import of_all_studies

    files: Any = options["sumstats"] or (None,)
    by_study = studies(len(files), options)
    if by_study[0]["dataset"] is not None:
        raise InputError("--dataset picks one locus from a FINEMAP master file. Use it with finelocus fit.")
    each = [{name: own[name] for name in AS_GIVEN} | shared.locus_options(own) for own in by_study]
    names = study_names(files, by_study, options["names"]) if len(files) > 1 else options["names"]
    effect_prior = shared.effect_prior(options)
    chosen = click.get_current_context().get_parameter_source("count_prior") != click.core.ParameterSource.DEFAULT
    return {
        **of_all_studies(each),
        **joint_options(names, options),
        "sumstats": files if len(files) > 1 else files[0],
        "ancestries": options["ancestries"],
        "covariate_names": options["covariate_names"] or None,
        "count_prior": _count_prior(options) if chosen else None,
        "effect_prior": LEARNED if options["tau"] == shared.ESTIMATE else effect_prior,
        "engine": shared.chosen_engine(options),
    }


def _run_options(options: shared.Options) -> dict[str, Any]:
    return {name: options[name] for name in ("workers", "scheduler", "time_limit")}


@contextmanager
def _progress(doing: str, then: str = "Writing the tables and the report") -> Iterator[Callable[[int, int], None]]:
    """Show what comes before the loci, their number, and what comes after."""
    announce_compilation()
    with progress(doing) as status:

        def count(done: int, total: int) -> None:
            status.step("Fitting loci" if done < total else then)
            if done < total:
                status(done, total)

        yield count


def _finish(result: Scan, out: Path) -> None:
    from finelocus.pipeline.background import background_note

    summary, counts = result.summary, result.summary["n_loci"]
    for note in summary["notes"] if result.studies else ():
        say(note)
    say("Loci: {ok:,} fitted, {skipped:,} skipped, {failed:,} failed.".format(**counts))
    say(f"Credible sets: {summary['n_credible_sets']:,}.")
    if counts["ok"]:
        fitted = result.loci.filter(status="ok").select("locus", "lead", "lead_z", "n_credible_sets", "ld_check")
        strongest = fitted.sort(fitted["lead_z"].abs(), descending=True, maintain_order=True).head(MAX_SHOWN)
        rows = [(locus, lead, f"{z:.1f}", *rest) for locus, lead, z, *rest in strongest.iter_rows()]
        show_table(("strongest loci" if len(fitted) > MAX_SHOWN else "locus", "lead", "z", "sets", "LD check"), rows)
    if summary["background"]:
        say(background_note(summary["background"]))
    _show_learned(summary["learned"])
    if summary["enrichment"] and summary["enrichment"]["used"]:
        say(summary["enrichment"]["note"])
        ranked = result.table("enrichment")
        ranked = ranked.sort(ranked["log_enrichment"].abs() / ranked["se"], descending=True).head(MAX_SHOWN)
        show_table(("annotation", "log enrichment", "se"), [(a, f"{g:.2f}", f"{e:.2f}") for a, g, e in ranked.rows()])
    say(f"The results are in {out}.")
    warn(summary["warnings"])
    _exit_if_failed(result.failed)


def _show_learned(learned: dict[str, Any]) -> None:
    if learned["count_prior"]:
        say(
            "The count prior has a mean of {used:.2f}; the one learned from {n:,} loci has {learned:.2f}.".format(
                n=learned["n_loci"], **learned["mean_count"]
            )
        )
    if tau := learned["tau"]:
        say(f"The τ used was {tau['used']:.3g}. {tau['note']}")
    if learned.get("caution"):
        say(learned["caution"])


def _exit_if_failed(failed: dict[str, str]) -> None:
    for locus, reason in list(failed.items())[:MAX_SHOWN]:
        say(f"Failed: {locus}: {reason}", err=True)
    if len(failed) > MAX_SHOWN:
        say(f"{len(failed) - MAX_SHOWN:,} more loci failed. loci.tsv lists them all.", err=True)
    if failed:
        raise click.exceptions.Exit(1)
