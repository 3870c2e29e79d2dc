"""``finelocus export``."""

from pathlib import Path
from typing import Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import say, warn
from finelocus.export import FORMATS, export_results


@click.command("export")
@click.argument("folder", type=shared.PATH, metavar="DIR")
@click.option(
    "--format", required=True, type=click.Choice(FORMATS, case_sensitive=False), help="The tool to write for."
)
@shared.out
@click.option("--name", metavar="NAME", help="The id of the study or trait. Default: its own, or the folder's name.")
@click.option(
    "--alt",
    type=click.Choice(["effect", "other"]),
    help="Which allele is ALT, where the statistics did not name the reference allele.",
)
@click.option("--study-type", default="gwas", show_default=True, metavar="TYPE", help="For Open Targets, such as eqtl.")
@click.option("--genes", type=shared.PATH, metavar="FILE", help="For the supplement: a GTF or BED file of genes.")
@click.option(
    "--vep", type=shared.PATH, metavar="FILE", help="For the supplement: the Variant Effect Predictor's table."
)
@shared.overwrite
def command(folder: Path, format: str, out: Path, **options: Any) -> None:
    """Write the results in DIR, from fit, joint or scan, in the format of another tool or for a paper.

    \b
      finelocus export apoe --format coloc --out for_coloc
      finelocus export height_scan --format supplement --genes gencode.gtf.gz --out paper
    """
    exported = export_results(folder, format, out, **options)
    say(f"Wrote {len(exported.files):,} file{'s' * (len(exported.files) != 1)} to {out}.")
    warn(exported.warnings)
