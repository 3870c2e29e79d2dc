"""``finelocus fit``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, progress
from finelocus.cli.options import PATH, Options
from finelocus.doubts import Doubt
from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.locus import Locus
    from finelocus.priors.effect import PiMOM
    from finelocus.results.fit import Fit

FOR_STATISTICS = (
    *("n", "cases", "controls", "reference_size", "min_info"),
    *("match_by", "columns", "ld_variants", "dataset"),
)
FOR_INDIVIDUALS = ("covariates", "covariate_names", "sample_map")


@click.command("fit")
@click.argument("sumstats", type=PATH, required=False)
@shared.ld
@shared.out
@shared.overwrite
@shared.region
@shared.fitting
@click.option("--phenotype", type=PATH, metavar="FILE", help="A table of people's traits, in place of SUMSTATS.")
@click.option("--covariates", type=PATH, metavar="FILE", help="A table of their covariates.")
@click.option(
    "--covariate-names", multiple=True, callback=shared.listed, metavar="NAME,...", help="Use only these covariates."
)
@click.option("--sample-map", type=PATH, metavar="FILE", help="Pairs the genotypes' ids with those of the tables.")
@click.option("--enrichment", type=PATH, metavar="DIR", help="A scan with --annotations, whose enrichments to apply.")
@shared.annotation_files
@click.option("--trait-positions", type=PATH, metavar="FILE", help="For 'distance', if that scan lacks the trait.")
def command(sumstats: Path | None, ld: Path | None, out: Path, **options: Any) -> None:
    """Fine-map one locus.

    SUMSTATS is a table of summary statistics from any common tool, or a FINEMAP master file. With individual-level
    data, give genotypes and --phenotype instead.

    \b
      finelocus fit gwas.tsv.gz --ld panel.bed --region 19:44900000-45900000 --out apoe
      finelocus fit --ld study.bed --phenotype traits.tsv --trait ldl --out ldl
    """
    from finelocus.cli.results import deliver
    from finelocus.saving import check_destination

    settings, saving = shared.fit_options(options), shared.save_options(options)
    if options["enrichment"] is None:
        _refuse(options, ("annotations", "trait_positions"), "needs --enrichment: a scan that learnt from annotations.")
    check_destination(out, report=options["report"])
    with progress("Reading") as status:
        locus = (_read_individuals if options["phenotype"] else _read_statistics)(sumstats, ld, options)
        check_destination(out, [locus], report=options["report"], overwrite=options["overwrite"])
        announce_compilation()
        status.step("Fitting")
        fit = _fit(locus, settings, options)
    deliver(fit, out, fit.provenance["notes"], overwrite=options["overwrite"], **saving)


def _read_statistics(sumstats: Path | None, ld: Path | None, options: Options) -> Locus:
    from finelocus.prepare.read import read_locus

    _refuse(options, FOR_INDIVIDUALS, "is for individual-level data. Give --phenotype too, or leave it out.")
    if sumstats is None:
        raise InputError("The data are missing. Give a file of summary statistics, or genotypes with --phenotype.")
    return read_locus(sumstats, ld, region=options["region"], **shared.read_options(options))


def _read_individuals(first: Path | None, ld: Path | None, options: Options) -> Locus:
    from finelocus.prepare.individuals import read_individuals

    _refuse(options, FOR_STATISTICS, "is for summary statistics. Leave it out with --phenotype.")
    if options["statistic"] != "t":
        raise InputError("--phenotype gives t statistics. Leave out --statistic.")
    if (first is None) == (ld is None):
        raise InputError("--phenotype takes the place of summary statistics. Give it with genotypes alone, as --ld.")
    names = ("covariates", "region", "trait", "sample_map", "keep", "min_maf", "condition_on", "weights")
    arguments = {name: options[name] for name in names}
    return read_individuals(
        first or ld, options["phenotype"], covariate_names=options["covariate_names"] or None, **arguments
    )


def _refuse(options: Options, names: tuple[str, ...], why: str) -> None:
    for option in command.params:
        if option.name in names and options[option.name] not in (None, ()):
            raise InputError(f"{option.opts[0]} {why}")


def _fit(locus: Locus, settings: dict[str, Any], options: Options) -> Fit:
    from finelocus.fitting.single import finemap
    from finelocus.model.study import prepare

    if options["tau"] == shared.ESTIMATE:
        settings = settings | {"effect_prior": _estimated_prior(locus, settings, options["r"] or 1)}
    elif options["r"] is not None:
        settings = settings | {"effect_prior": shared.effect_prior(options, prepare(locus)[0].n)}
    if options["enrichment"] is not None:
        from finelocus.pipeline.apply_enrichment import finemap_annotated

        settings = settings | {name: options[name] for name in ("annotations", "trait", "trait_positions")}
        return finemap_annotated(locus, options["enrichment"], **settings)
    return finemap(locus, **settings)


def _estimated_prior(locus: Locus, settings: dict[str, Any], r: float) -> PiMOM:
    """The estimate joins the locus's record, which the fit keeps."""
    from finelocus.analysis.tau import estimate_tau

    estimate = estimate_tau(locus, count_prior=settings["count_prior"], r=r, seed=settings["seed"])
    locus.provenance["tau_estimate"] = {"tau": estimate.tau, "interval": estimate.interval}
    if estimate.determined:
        locus.provenance["notes"].append(estimate.note)
    else:
        locus.warnings.append(Doubt(estimate.note, "effect_prior"))
    return estimate.prior
