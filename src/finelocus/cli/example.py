"""``finelocus example``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, say, show_table, suggest

if TYPE_CHECKING:
    from finelocus.results.fit import Fit
    from finelocus.simulate import Study


@click.command("example")
@click.option(
    "--out", type=shared.PATH, default="finelocus-example", show_default=True, metavar="DIR", help="Where to write."
)
@shared.seed
@shared.report_switch
def command(out: Path, seed: int, report: bool) -> None:
    """Simulate a small study, fit it, and compare with the truth.

    The study's files go in DIR/input, so that you can try the other commands on them.
    """
    from finelocus.cli.results import deliver
    from finelocus.fitting.single import finemap
    from finelocus.prepare.read import read_locus
    from finelocus.saving import check_destination
    from finelocus.saving.simulated import GENOTYPES, SUMSTATS, save_study
    from finelocus.simulate import simulate_study

    check_destination(out, report=report)
    study, inputs = simulate_study(seed=seed), out / "input"
    save_study(study, inputs, seed=seed)
    announce_compilation()
    fit = finemap(read_locus(inputs / SUMSTATS, inputs / GENOTYPES, in_sample=True))
    note = f"Simulated {len(study.phenotype):,} people and {len(study.variants):,} variants."
    deliver(fit, out, [note], report=report, truth=study.causal.tolist())
    _show_truth(fit, study)
    say()
    say("To repeat the fit, or to try another prior:")
    suggest("fit", inputs / SUMSTATS, "--ld", inputs / GENOTYPES, "--in-sample", "--out", out / "again")
    suggest("reprior", out, "--count-prior", "poisson:0.1", "--out", out / "sceptical")


def _show_truth(fit: Fit, study: Study) -> None:
    set_of = {int(variant): number for number, found in enumerate(fit.credible_sets, 1) for variant in found.members}
    say()
    say(f"The truth: {sum(j in set_of for j in study.causal)} of {len(study.causal)} causal variants are in a set.")
    rows = [(fit.label(j), set_of.get(j, "none"), f"{fit.pip[j]:.3f}") for j in study.causal]
    show_table(("causal variant", "set", "PIP"), rows)
