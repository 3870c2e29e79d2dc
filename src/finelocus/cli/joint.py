"""``finelocus joint``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, progress
from finelocus.cli.options import PATH, Options
from finelocus.cli.studies import SeveralStudies, joining, joint_options, studies, study_names
from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.locus import Locus


@click.command("joint", cls=SeveralStudies)
@click.argument("sumstats", type=PATH, nargs=-1, required=True, metavar="SUMSTATS SUMSTATS...")
@shared.ld
@shared.out
@shared.overwrite
@shared.region
@joining
@shared.fitting
def command(sumstats: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Fine-map several traits, or several ancestries, together at one locus.

    The count prior is on the variants that act in any study. For traits, its default gives each a Poisson(1) count.

    \b
      finelocus joint ldl.tsv.gz eqtl.tsv.gz --ld panel.bed --region 1:109000000-110000000 --out sort1
      finelocus joint eur.tsv afr.tsv --ld eur.bed --ld afr.bed --n 50000 --n 9000 --ancestries --out both
      finelocus joint gwas.tsv qtl.tsv --ld panel.bed --ld own.bed --in-sample no --in-sample yes --out pair
    """
    from finelocus.cli.results import deliver
    from finelocus.fitting.joint import finemap_ancestries, finemap_traits
    from finelocus.saving import check_destination

    if len(sumstats) < 2:
        raise InputError("A joint fit needs two or more files of statistics. For one, use finelocus fit.")
    if options["tau"] == shared.ESTIMATE or (options["r"] is not None and options["tau"] is None):
        raise InputError("In a joint fit, tau follows each study's size or is fixed. Give a number for --tau.")
    own = studies(len(sumstats), options)
    names = study_names(sumstats, own, options["names"])
    settings, saving = joint_options(names, options) | shared.fit_options(options), shared.save_options(options)
    if click.get_current_context().get_parameter_source("count_prior") == click.core.ParameterSource.DEFAULT:
        del settings["count_prior"]
    check_destination(out, joint=True, report=options["report"])
    with progress("Reading") as status:
        loci = [_read(*study) for study in zip(names, sumstats, own, strict=True)]
        check_destination(out, loci, joint=True, report=options["report"], overwrite=options["overwrite"])
        announce_compilation()
        status.step(f"Fitting {len(loci)} studies")
        joint = (
            finemap_ancestries(loci, **settings).joint if options["ancestries"] else finemap_traits(loci, **settings)
        )
    notes = [f"{name}: {note}" for name, locus in zip(names, loci, strict=True) for note in locus.provenance["notes"]]
    deliver(joint, out, notes, overwrite=options["overwrite"], **saving)


def _read(name: str, sumstats: Path, options: Options) -> Locus:
    from finelocus.prepare.read import read_locus

    try:
        return read_locus(sumstats, options["ld"], region=options["region"], **shared.read_options(options))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
