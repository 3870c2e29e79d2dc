"""The options that several commands share, and their conversion to the library's arguments.

A command takes them as ``**options``, and passes that dictionary to the functions below.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.errors import InputError
from finelocus.results.settings import MCMC, Enumerate

if TYPE_CHECKING:
    from finelocus.priors.count import CountPrior
    from finelocus.priors.effect import Normal, PiMOM

Options = Mapping[str, Any]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path, readable=False)  # the readers explain a missing file
ESTIMATE = "estimate"
COUNT_PRIOR_HELP = (
    "The prior on the number of causal variants: poisson:MEAN, binomial:PI, beta-binomial:A,B, geometric:MEAN, "
    "fixed:K, probabilities from k = 0 such as 0.2,0.5,0.3, or a FINEMAP .k file."
)
LOCUS_OPTIONS = (
    *("n", "cases", "controls", "in_sample", "reference_size", "statistic"),
    *("weights", "min_maf", "min_info", "condition_on", "match_by"),
)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in this order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def listed(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """The values of an option that may be repeated, or may hold commas."""
    return tuple(item.strip() for value in values for item in value.split(",") if item.strip())


def _columns(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str | None] | None:
    if wrong := [value for value in values if "=" not in value]:
        raise InputError(f"Cannot read --column {wrong[0]}. Write ROLE=NAME, such as --column effect_allele=A1.")
    return {role.strip(): name or None for role, _, name in (value.partition("=") for value in values)} or None


def _number_or_estimate(context: click.Context, option: click.Parameter, value: str | None) -> float | str | None:
    if value is None or value.lower() == ESTIMATE:
        return value and ESTIMATE
    try:
        return float(value)
    except ValueError:
        raise InputError(f"--tau is {value!r}. Give a number, or the word {ESTIMATE}.") from None


out = click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder for the results.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace the results in DIR even if they are of other data, or have been edited."
)
ld = click.option("--ld", type=PATH, metavar="SOURCE", help="An LD matrix, or genotypes (bed, pgen, BGEN, VCF, BCF).")
region = click.option("--region", metavar="CHR:START-END", help="Use only the variants in this region.")
seed = click.option("--seed", type=click.IntRange(0), default=0, metavar="S", help="One seed gives one answer.")
report_switch = click.option("--report/--no-report", default=True, help="Whether to write report.html.")
report = together(
    click.option("--genes", type=PATH, metavar="FILE", help="A GTF or BED file of genes, to draw in the report."),
    report_switch,
)
study = together(
    click.option("--n", type=float, metavar="N", help="The sample size, if the file does not give it."),
    click.option("--cases", type=float, metavar="N", help="The number of cases; with --controls, in place of --n."),
    click.option("--controls", type=float, metavar="N", help="The number of controls."),
    click.option("--in-sample", is_flag=True, help="The LD comes from the very people who gave the statistics."),
    click.option("--reference-size", type=float, metavar="N", help="The LD comes from so many other people."),
    click.option(
        "--statistic",
        type=click.Choice(["t", "score"]),
        default="t",
        help="Whether z is beta / se from a regression (the default), or a score statistic.",
    ),
)
reading = together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_columns,
        metavar="ROLE=NAME",
        help="Name a column, as in effect_allele=A1. ROLE= ignores one. May be repeated.",
    ),
    click.option("--trait", metavar="NAME", help="The trait or gene to use, in a file that holds several."),
    click.option("--ld-variants", type=PATH, metavar="FILE", help="The variants of an LD matrix, in its order."),
    click.option(
        "--match-by",
        type=click.Choice(["position", "id", "order"]),
        help="How to pair statistics with LD. By default, the first that both allow.",
    ),
    click.option("--keep", type=PATH, metavar="FILE", help="The people to use from the genotypes."),
    click.option("--dataset", type=int, metavar="ROW", help="The row of a FINEMAP master file, from 1."),
    click.option("--min-maf", type=float, metavar="F", help="Drop variants with a lower minor allele frequency."),
    click.option("--min-info", type=float, metavar="F", help="Drop variants with a lower imputation score."),
    click.option(
        "--condition-on", multiple=True, callback=listed, metavar="ID,...", help="Variants known to be causal."
    ),
    click.option(
        "--weights",
        metavar="COLUMN|FILE[:COLUMN]",
        help="Prior weights, such as PolyFun's SNPVAR: a column of the statistics, or a file of their own, whose name "
        "may hold {chromosome}.",
    ),
)
priors = together(
    click.option("--count-prior", default="poisson:1", show_default=True, metavar="SPEC", help=COUNT_PRIOR_HELP),
    click.option(
        "--tau",
        callback=_number_or_estimate,
        metavar="T",
        help="The scale of the piMOM prior on effects, or 'estimate' to learn it from the data. Default: 20.8 / n.",
    ),
    click.option(
        "--r", type=float, metavar="R", help="The shape of the piMOM prior: higher is lighter-tailed. Default: 1."
    ),
    click.option("--normal-sd", type=float, metavar="SD", help="Use a normal prior on effects in place of piMOM."),
    click.option(
        "--tau-scale",
        type=click.Choice(["standardised", "allele"]),
        default="standardised",
        help="Whether --tau and --normal-sd describe standardised effects (the default), or effects per allele.",
    ),
    click.option(
        "--background",
        callback=_number_or_estimate,
        default=ESTIMATE,
        metavar="V",
        help="The variance of a small effect at every variant, on the scale of z; 0 for none. Default: estimate.",
    ),
)
engine = together(
    click.option("--coverage", default=0.95, show_default=True, metavar="P", help="The coverage of credible sets."),
    click.option("--engine", type=click.Choice(["mcmc", "enumerate"]), help="By default, the cheaper one."),
    click.option(
        "--target-mcse",
        type=float,
        metavar="E",
        help=f"Sample until no PIP has a larger Monte Carlo error. Default: {MCMC.target_mcse}.",
    ),
    click.option("--max-sweeps", type=int, metavar="N", help=f"The sampler's budget. Default: {MCMC.max_sweeps}."),
    seed,
)
annotation_files = click.option(
    "--annotations",
    multiple=True,
    metavar="FILE",
    help="A BED file of regions; a table by variant, as FILE or FILE:COLUMN,...; or 'distance', to a molecular trait's "
    "position. May be repeated.",
)
fitting = together(study, reading, priors, engine, report)


def locus_options(options: Options) -> dict[str, Any]:
    """The arguments of ``LocusOptions``, which ``read_locus`` takes too."""
    return {name: options[name] for name in LOCUS_OPTIONS}


def read_options(options: Options) -> dict[str, Any]:
    """The keywords of ``read_locus``, but for ``region``."""
    return locus_options(options) | {
        name: options[name] for name in ("columns", "trait", "keep", "ld_variants", "dataset")
    }


def count_prior(options: Options) -> CountPrior:
    from finelocus.priors.count import CountPrior

    with warnings.catch_warnings(action="ignore"):  # the prior carries its warnings to the fit
        return CountPrior.parse(options["count_prior"])


def effect_prior(options: Options, n: float | None = None) -> PiMOM | Normal | None:
    """The prior that the options state, or None if it is to be estimated or left to the default.

    ``--r`` without ``--tau`` gives None too, unless the sample size is given.
    """
    from finelocus.priors.checks import positive
    from finelocus.priors.effect import Normal, PiMOM

    tau, scale = options["tau"], options["tau_scale"]
    r = 1 if options["r"] is None else positive(options["r"], "--r")
    if options["normal_sd"] is not None:
        if tau is not None or options["r"] is not None:
            raise InputError("--normal-sd replaces the piMOM prior. Leave out --tau and --r, or leave it out.")
        return Normal(options["normal_sd"], scale)
    if tau in (None, ESTIMATE) and scale == "allele":
        raise InputError("With --tau-scale allele, give a number for --tau or --normal-sd: there is no default.")
    if tau in (None, ESTIMATE) and options["r"] is not None and n is not None:
        return PiMOM.from_sample_size(n, r)
    return None if tau in (None, ESTIMATE) else PiMOM(tau, r, scale)


def chosen_engine(options: Options) -> MCMC | Enumerate | None:
    budget = {name: options[name] for name in ("target_mcse", "max_sweeps") if options[name] is not None}
    if options["engine"] != "enumerate":
        return MCMC(**budget) if budget or options["engine"] else None
    if budget:
        raise InputError("--target-mcse and --max-sweeps are for the sampler. Leave them out with --engine enumerate.")
    return Enumerate()


def fit_options(options: Options) -> dict[str, Any]:
    """The keywords of ``finemap``. See ``effect_prior`` for when that one is None."""
    return {
        "count_prior": count_prior(options),
        "effect_prior": effect_prior(options),
        "background": options["background"],
        "coverage": options["coverage"],
        "engine": chosen_engine(options),
        "seed": options["seed"],
    }


def save_options(options: Options) -> dict[str, Any]:
    """The keywords of ``save``. The genes are read now, so that a fault in their file is found before the work."""
    if options["genes"] is None:
        return {"report": options["report"], "genes": None}
    from finelocus.io.genes import read_genes

    return {"report": options["report"], "genes": read_genes(options["genes"], options.get("region"))}
