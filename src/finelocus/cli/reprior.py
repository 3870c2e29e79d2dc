"""``finelocus reprior``."""

from pathlib import Path
from typing import Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import announce_compilation


@click.command("reprior")
@click.argument("folder", type=shared.PATH, metavar="DIR")
@click.option("--count-prior", required=True, metavar="SPEC", help=shared.COUNT_PRIOR_HELP)
@shared.out
@shared.report
@click.option("--workers", default=1, show_default=True, metavar="N", help="For a scan: the number of processes.")
def command(folder: Path, out: Path, **options: Any) -> None:
    """Put the results in DIR, from fit, joint or scan, under another count prior.

    The saved samples are reweighted. Where they cannot support the new prior, the locus is sampled anew, which needs
    the input files to be in place and unchanged. A joint fit is always sampled anew.
    """
    from finelocus.cli.results import deliver, deliver_joint
    from finelocus.cli.scan import reprior_whole_scan
    from finelocus.saving import LoadedJoint, check_destination, check_joint_destination, load

    saving = shared.save_options(options)
    if (folder / "loci.tsv").is_file():
        reprior_whole_scan(folder, options["count_prior"], out, workers=options["workers"], **saving)
        return
    prior = shared.count_prior(options)
    fit = load(folder)
    if isinstance(joint := getattr(fit, "joint", fit), LoadedJoint):
        check_joint_destination(out, len(joint.names), report=options["report"])
        announce_compilation()
        deliver_joint(joint.with_count_prior(prior), out, **saving)
        return
    check_destination(out, report=options["report"])
    announce_compilation()
    deliver(fit.with_count_prior(prior), out, **saving)
