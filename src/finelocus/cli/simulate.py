"""``finelocus simulate``."""

from pathlib import Path
from typing import Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import say, suggest


@click.command("simulate", context_settings={"show_default": True})
@shared.out
@click.option("--people", "n_people", default=4000, metavar="N", help="The sample size.")
@click.option("--variants", "n_variants", default=600, metavar="N", help="The number of variants.")
@click.option("--causal", "n_causal", default=3, metavar="K", help="The number of causal variants.")
@click.option("--heritability", default=0.06, metavar="H2", help="The share of the trait's variance that they explain.")
@shared.seed
def command(out: Path, **settings: Any) -> None:
    """Write a simulated study of one region: summary statistics, PLINK genotypes, the phenotype and the truth."""
    from finelocus.saving.simulated import GENOTYPES, SUMSTATS, save_study
    from finelocus.simulate import simulate_study

    save_study(simulate_study(**settings), out, **dict(sorted(settings.items())))
    say(f"The study is in {out}, with its causal variants in truth.tsv. To fit it:")
    suggest("fit", out / SUMSTATS, "--ld", out / GENOTYPES, "--in-sample", "--out", out / "fit")
