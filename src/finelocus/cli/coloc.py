"""``finelocus coloc``."""

from pathlib import Path
from typing import Any

import click

from finelocus.cli import options as shared
from finelocus.cli.console import progress, say, show_table, warn

SHOWN = 15


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@click.command("coloc")
@click.argument("first", type=shared.PATH, metavar="RESULTS_A")
@click.argument("others", type=shared.PATH, nargs=-1, required=True, metavar="RESULTS_B [MORE ...]")
@shared.out
@click.option("--p1", type=float, metavar="P", help="The prior that a variant is causal in A only. Default: 1e-4.")
@click.option("--p2", type=float, metavar="P", help="The same for the other study only. Default: 1e-4.")
@click.option("--p12", type=_number_or_word, metavar="P|learned", help="The same for both. Default: 5e-6.")
@shared.report
@shared.overwrite
def command(
    first: Path, others: tuple[Path, ...], out: Path, report: bool, genes: Any, overwrite: bool, **priors: Any
) -> None:
    """Test whether each signal of A shares its causal variant with each overlapping signal of the others.

    Each is the folder of a fit, a joint fit or a scan, or fine-mapping that the eQTL Catalogue, FinnGen or GTEx has
    published. All must be on one genome build.

    \b
      finelocus coloc height_scan QTD000001.lbf_variable.txt.gz --out height_genes
    """
    from finelocus.export.colocalisation import check_destination, compare_studies
    from finelocus.report.wording import counted, probability

    check_destination(out, overwrite=overwrite)
    with progress("Reading the results") as status:
        given = {name: value for name, value in priors.items() if value is not None}
        found = compare_studies([first, *others], **given, starting=lambda name: status.step(f"Comparing with {name}"))
        status.step("Writing the results")
        found.save(out, report=report, genes=genes, overwrite=overwrite)
    pairs, likely = found.pairs, found.best_genes.filter("colocalises")
    unanswered = pairs["clpp"].null_count()
    say(
        f"{counted(len(pairs), 'pair')} of signals overlap{'s' * (len(pairs) == 1)}."
        + f" In {unanswered:,}, one study did not measure the other's signal." * bool(unanswered)
    )
    signals = counted(len(found.studies[0].store.index), "signal")
    say(f"Probably shared: {len(likely.filter(rank=1)):,} of the {signals} of {found.studies[0].name}.")
    if len(likely):
        columns = "locus_a", "signal_a", "lead_a", "gene", "h4", "clpp", "direction"
        words = {1: "same", -1: "opposite", None: "NA"}
        rows = likely.sort("h4", "clpp", descending=True, nulls_last=True).select(columns).head(SHOWN).rows()
        show_table(
            ("locus", "signal", "lead", "gene or trait", "H4", "CLPP", "direction"),
            [(*r[:4], "NA" if r[4] is None else probability(r[4], 3), probability(r[5], 3), words[r[6]]) for r in rows],
        )
    for name, learned in found.learned.items():
        if learned and found.is_learned:
            say(f"p12 for {name}: {learned.p12:.2g} (95% interval {learned.lower:.2g} to {learned.upper:.2g}).")
    say(f"Results are in {out}." + f" Open {out / 'report.html'}" * report)
    warn(found.warnings)
