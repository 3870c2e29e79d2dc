"""``finelocus joint``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation
from finelocus.cli.options import PATH, Options
from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.locus import Locus

PER_STUDY = ("ld", "n", "cases", "controls", "reference_size", "trait", "ld_variants", "keep", "dataset")


def _per_study(command: click.Command) -> click.Command:
    for option in command.params:
        if isinstance(option, click.Option) and option.name in PER_STUDY:
            option.multiple, option.help = True, f"{option.help} Once for all studies, or once for each."
    return command


@_per_study
@click.command("joint")
@click.argument("sumstats", type=PATH, nargs=-1, required=True, metavar="SUMSTATS SUMSTATS...")
@shared.ld
@shared.out
@shared.region
@click.option("--ancestries", is_flag=True, help="The studies are of one trait, in separate groups of people.")
@click.option("--name", "names", multiple=True, metavar="NAME", help="Once for each study. Default: its file's name.")
@click.option(
    "--trait-correlation",
    metavar="X|FILE",
    help="The correlation of z at null variants, from people in common: a number or a matrix. Default: estimated.",
)
@click.option(
    "--sharing", type=float, metavar="P", help="The prior that a variant acts on several traits. Default: 0.2."
)
@click.option("--presence", type=float, metavar="P", help="The prior that it acts in a given ancestry. Default: 0.8.")
@shared.fitting
def command(sumstats: tuple[Path, ...], out: Path, ancestries: bool, **options: Any) -> None:
    """Fine-map several traits, or several ancestries, together at one locus.

    The count prior is on the variants that act in any study. For traits, its default gives each a Poisson(1) count.

    \b
      finelocus joint ldl.tsv.gz eqtl.tsv.gz --ld panel.bed --region 1:109000000-110000000 --out sort1
      finelocus joint eur.tsv afr.tsv --ld eur.bed --ld afr.bed --n 50000 --n 9000 --ancestries --out both
    """
    from finelocus.cli.results import deliver_joint
    from finelocus.fitting.joint import finemap_ancestries, finemap_traits
    from finelocus.saving import check_joint_destination

    studies = _studies(len(sumstats), options)
    names = _names(sumstats, studies, options["names"])
    settings, saving = _settings(ancestries, names, options), shared.save_options(options)
    check_joint_destination(out, len(names), report=options["report"])
    loci = [_read(*study) for study in zip(names, sumstats, studies, strict=True)]
    announce_compilation()
    joint = finemap_ancestries(loci, **settings).joint if ancestries else finemap_traits(loci, **settings)
    notes = [f"{name}: {note}" for name, locus in zip(names, loci, strict=True) for note in locus.provenance["notes"]]
    deliver_joint(joint, out, notes, **saving)


def _studies(count: int, options: Options) -> list[Options]:
    """The options as each study sees them."""
    if count < 2:
        raise InputError("A joint fit needs two or more files of statistics. For one, use finelocus fit.")
    studies = [dict(options) for _ in range(count)]
    for name in PER_STUDY:
        values = options[name] or (None,)
        if len(values) not in (1, count):
            raise InputError(
                f"--{name.replace('_', '-')} is given {len(values)} times for {count} studies. "
                "Give it once for all, or once for each in the order of the files."
            )
        for study, value in zip(studies, values * (count // len(values)), strict=True):
            study[name] = value
    return list(studies)


def _names(files: tuple[Path, ...], studies: list[Options], given: tuple[str, ...]) -> list[str]:
    if given:
        if not len(files) == len(given) == len(set(given)):
            raise InputError(f"Give --name {len(files)} times, with a different name for each study, or leave it out.")
        return list(given)
    stems = [Path(file.name.removesuffix(".gz").removesuffix(".bgz")).stem for file in files]
    names = [study["trait"] or stem for study, stem in zip(studies, stems, strict=True)]
    return names if len(set(names)) == len(names) else [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]


def _settings(ancestries: bool, names: list[str], options: Options) -> dict[str, Any]:
    """The keywords of ``finemap_traits`` or ``finemap_ancestries``."""
    if ancestries and (options["sharing"] is not None or options["trait_correlation"] is not None):
        raise InputError("--sharing and --trait-correlation are for traits. With --ancestries, use --presence.")
    if not ancestries and options["presence"] is not None:
        raise InputError("--presence is for ancestries. Give --ancestries too, or use --sharing for traits.")
    if options["tau"] == shared.ESTIMATE or (options["r"] is not None and options["tau"] is None):
        raise InputError("In a joint fit, tau follows each study's size or is fixed. Give a number for --tau.")
    settings = shared.fit_options(options) | {"names": names}
    if click.get_current_context().get_parameter_source("count_prior") == click.core.ParameterSource.DEFAULT:
        del settings["count_prior"]
    if options["trait_correlation"] is not None:
        settings["trait_correlation"] = _correlation(options["trait_correlation"], names)
    return settings | {name: options[name] for name in ("sharing", "presence") if options[name] is not None}


def _correlation(text: str, names: list[str]) -> Any:
    from finelocus.io.trait_correlation import read_trait_correlation

    try:
        return float(text)
    except ValueError:
        return read_trait_correlation(text, names)


def _read(name: str, sumstats: Path, options: Options) -> Locus:
    from finelocus.prepare.read import read_locus

    try:
        return read_locus(sumstats, options["ld"], region=options["region"], **shared.read_options(options))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
