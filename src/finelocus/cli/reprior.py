"""``finelocus reprior``."""

from pathlib import Path
from typing import Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation, progress


@click.command("reprior")
@click.argument("folder", type=shared.PATH, metavar="DIR")
@click.option("--count-prior", required=True, metavar="SPEC", help=shared.COUNT_PRIOR_HELP)
@shared.out
@shared.overwrite
@shared.report
@click.option("--workers", default=1, show_default=True, metavar="N", help="For a scan: the number of processes.")
def command(folder: Path, out: Path, **options: Any) -> None:
    """Put the results in DIR, from fit, joint or scan, under another count prior.

    The saved samples are reweighted. Where they cannot support the new prior, the locus is sampled anew, which needs
    the input files to be in place and unchanged.
    """
    from finelocus.cli.results import deliver
    from finelocus.cli.scan import reprior_whole_scan
    from finelocus.results.joint import AncestryFit, JointFit
    from finelocus.saving import check_destination, load

    saving = shared.save_options(options) | {"overwrite": options["overwrite"]}
    if (folder / "loci.tsv").is_file():
        reprior_whole_scan(folder, options["count_prior"], out, workers=options["workers"], **saving)
        return
    prior, loaded = shared.count_prior(options), load(folder)
    fit = loaded.joint if isinstance(loaded, AncestryFit) else loaded
    studies, joint = (fit.fits, True) if isinstance(fit, JointFit) else ([fit], False)
    check_destination(out, studies, joint=joint, report=options["report"], overwrite=options["overwrite"])
    announce_compilation()
    with progress("Changing the prior"):
        fit = fit.with_count_prior(prior)
    deliver(fit, out, **saving)
