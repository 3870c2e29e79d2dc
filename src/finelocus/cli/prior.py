"""``finelocus prior``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import described, say, show_table, warn
from finelocus.errors import InputError

if TYPE_CHECKING:
    import polars as pl

MAX_SHOWN_COUNTS = 40


@click.command("prior")
@shared.priors
@click.option("--variants", default=1000, show_default=True, metavar="N", help="The number of variants in the locus.")
@click.option("--n", type=float, metavar="N", help="The sample size, on which the default effect prior depends.")
@click.option(
    "--within",
    type=float,
    multiple=True,
    metavar="X",
    help="Show the chance that an effect is within X of 0. Repeatable.",
)
def command(variants: int, n: float | None, within: tuple[float, ...], **options: Any) -> None:
    """Show what a prior implies before any data.

    For the count prior: each count's probability, their mean, and a variant's chance of being causal. For the effect
    prior, given --n, --tau or --normal-sd: how much of it lies on small effects.
    """
    from finelocus.locus import MAX_VARIANTS
    from finelocus.priors import summary
    from finelocus.priors.configuration import ConfigurationPrior
    from finelocus.priors.effect import PiMOM

    if options["tau"] == shared.ESTIMATE:
        raise InputError("τ cannot be estimated without data. Give a number for --tau, or use finelocus fit.")
    if not 1 <= variants <= MAX_VARIANTS:
        raise InputError(f"--variants is {variants:,}. Give a number from 1 to {MAX_VARIANTS:,}.")
    counts, effects = shared.count_prior(options), shared.effect_prior(options, n)
    effects = effects or (None if n is None else PiMOM.from_sample_size(n))
    sizes = None if effects is None else summary.effect_table(effects, within or summary.THRESHOLDS, n=n)
    prior = ConfigurationPrior(counts, n_variants=variants)
    overview, table = summary.overview_table(prior).row(0, named=True), summary.count_table(prior)

    say(f"Count prior {counts.spec}, for {variants:,} variants")
    say("E[K] = {expected_count:.4g}. P(K > 0) = {any_signal:.4g}.".format(**overview))
    say("Each variant's prior inclusion probability is {inclusion:.4g}.".format(**overview))
    likeliest = table.sort("prior", descending=True, maintain_order=True).head(MAX_SHOWN_COUNTS).sort("k")
    _show(likeliest, {"k": "k", "prior": "P(K = k)", "at_least": "P(K >= k)"})
    if len(likeliest) < len(table):
        say(f"Only the {MAX_SHOWN_COUNTS} likeliest counts are shown.")
    say()
    if effects is None or sizes is None:
        say("To see the effect prior too, give --n, --tau or --normal-sd.")
    else:
        say(f"Effect prior {described(effects)}")
        _show(sizes, {"effect": "x", "probability_within": "P(|effect| < x)", "expected_z": "expected |z| at x"})
    warn(counts.warnings)


def _show(table: pl.DataFrame, headings: dict[str, str]) -> None:
    rows = [[value if isinstance(value, int) else f"{value:.4g}" for value in row] for row in table.iter_rows()]
    show_table([headings[name] for name in table.columns], rows)
