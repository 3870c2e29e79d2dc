"""``finelocus scan``, and its steps for array jobs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, say, show_table, suggest, warn
from finelocus.cli.options import PATH
from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.pipeline import Scan

MAX_SHOWN = 10
LOGGED_STEPS = 20  # lines of progress, where there is no terminal for a bar
AS_GIVEN = (
    *("region", "columns", "trait", "ld_variants", "keep", "r", "coverage", "seed", "overwrite", "sensitivity"),
    *("p_threshold", "window_bp", "max_width_bp", "keep_mhc", "regions", "cis_window_bp", "trait_positions"),
    *("phenotypes", "covariates", "covariate_names", "sample_map"),
)


def _distance(name: str, default: int, text: str) -> shared.Decorator:
    return click.option(name, type=int, default=default, show_default=True, metavar="BP", help=text)


folder_argument = click.argument("folder", type=PATH, metavar="DIR")
planning = shared.together(
    click.argument("sumstats", type=PATH, required=False),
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
    *(shared.study, shared.reading, shared.priors, shared.engine),
    click.option("--sensitivity/--no-sensitivity", default=True, help="Whether to try each locus under other priors."),
)
running = shared.together(
    click.option("--workers", default=1, show_default=True, metavar="N", help="The number of local processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the dask cluster whose scheduler is there."),
    click.option("--time-limit", default=3600.0, show_default=True, metavar="SECONDS", help="For each locus."),
)


@click.command("scan")
@planning
@running
@shared.report
def whole(sumstats: Path | None, ld: Path, out: Path, **options: Any) -> None:
    """Fine-map every locus of a study. Running the command again resumes.

    SUMSTATS is a genome-wide file of summary statistics, or a file of many molecular traits. To use priors learned
    from the study, give --count-prior learned or --tau estimate.

    \b
      finelocus scan gwas.tsv.gz --ld 'panel.chr{chromosome}.bed' --workers 8 --out results
      finelocus scan --phenotypes expression.bed.gz --covariates pcs.tsv --ld study.bed --out eqtl

    For array jobs and workflow managers, the same work comes in three steps, each with its own --help:

    \b
      finelocus scan plan SUMSTATS --ld SOURCE --out DIR
      finelocus scan run DIR --part 7 --parts 100
      finelocus scan merge DIR
    """
    from finelocus.pipeline import scan

    keywords = _plan_options(options) | _run_options(options) | shared.save_options(options)
    announce_compilation()
    with _progress() as progress:
        result = scan(sumstats, ld, out, progress=progress, **keywords)
    _finish(result, out)


@click.command("plan")
@planning
def plan(sumstats: Path | None, ld: Path, out: Path, **options: Any) -> None:
    """Read the study and choose its loci, but fit none."""
    from finelocus.pipeline import LEARNED, plan_scan

    keywords = _plan_options(options)
    if LEARNED in (keywords["count_prior"], keywords["effect_prior"]):
        raise InputError("Priors are learned from a finished scan. Plan this one under the defaults, then use reprior.")
    made = plan_scan(sumstats, ld, out, **keywords)
    say(f"{made.loci['batch'].count():,} loci to fit, in {made.n_batches:,} batches. Run each part, then merge:")
    suggest("scan", "run", out, "--part", 1, "--parts", max(min(made.n_batches, 100), 1))
    suggest("scan", "merge", out)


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
    announce_compilation()
    with _progress() as progress:
        outcomes = run_scan(planned, progress=progress, **share | _run_options(options))
    failed = {planned.loci["locus"][outcome.number]: outcome.failure for outcome in outcomes if outcome.failure}
    say(f"Loci: {len(outcomes) - len(failed):,} fitted, {len(failed):,} failed.")
    _exit_if_failed(failed)


@click.command("merge")
@folder_argument
@shared.report
@click.option("--overwrite", is_flag=True, help="Replace tables that have been edited.")
def merge(folder: Path, overwrite: bool, **options: Any) -> None:
    """Write the tables and the report. A locus that has not finished is listed as failed."""
    from finelocus.pipeline import merge_scan

    _finish(merge_scan(folder, overwrite=overwrite, **shared.save_options(options)), folder)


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

    announce_compilation()
    with _progress() as progress:
        result = reprior_scan(folder, _count_prior({"count_prior": spec}), out, progress=progress, **options)
    _finish(result, out)


def _count_prior(options: shared.Options) -> Any:
    from finelocus.pipeline import LEARNED

    return LEARNED if options["count_prior"].lower() == LEARNED else shared.count_prior(options)


def _plan_options(options: shared.Options) -> dict[str, Any]:
    from finelocus.pipeline import LEARNED

    if options["dataset"] is not None:
        raise InputError("--dataset picks one locus from a FINEMAP master file. Use it with finelocus fit.")
    effect_prior = shared.effect_prior(options)
    return {
        **{name: options[name] for name in AS_GIVEN},
        **shared.locus_options(options),
        "covariate_names": options["covariate_names"] or None,
        "count_prior": _count_prior(options),
        "effect_prior": LEARNED if options["tau"] == shared.ESTIMATE else effect_prior,
        "engine": shared.chosen_engine(options),
    }


def _run_options(options: shared.Options) -> dict[str, Any]:
    return {name: options[name] for name in ("workers", "scheduler", "time_limit")}


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a few lines in a log."""
    if not sys.stderr.isatty():

        def log(done: int, total: int) -> None:
            if done == total or done % max(total // LOGGED_STEPS, 1) == 0:
                say(f"{done:,} of {total:,} loci done", err=True)

        yield log
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, description="Fitting", completed=done, total=total)


def _finish(result: Scan, out: Path) -> None:
    summary, counts = result.summary, result.summary["n_loci"]
    if result.loci.is_empty() and result.plan.record["sumstats"]:
        say(f"No usable variant has p below {result.plan.settings.threshold:g}, so there are no loci.")
    say("Loci: {ok:,} fitted, {skipped:,} skipped, {failed:,} failed.".format(**counts))
    say(f"Credible sets: {summary['n_credible_sets']:,}.")
    if counts["ok"]:
        fitted = result.loci.filter(status="ok").select("locus", "lead", "lead_z", "n_credible_sets", "ld_check")
        strongest = fitted.sort(fitted["lead_z"].abs(), descending=True, maintain_order=True).head(MAX_SHOWN)
        rows = [(locus, lead, f"{z:.1f}", *rest) for locus, lead, z, *rest in strongest.iter_rows()]
        show_table(("strongest loci" if len(fitted) > MAX_SHOWN else "locus", "lead", "z", "sets", "LD check"), rows)
    _show_learned(summary["learned"])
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


def _exit_if_failed(failed: dict[str, str]) -> None:
    for locus, reason in list(failed.items())[:MAX_SHOWN]:
        say(f"Failed: {locus}: {reason}", err=True)
    if len(failed) > MAX_SHOWN:
        say(f"{len(failed) - MAX_SHOWN:,} more loci failed. loci.tsv lists them all.", err=True)
    if failed:
        raise click.exceptions.Exit(1)
