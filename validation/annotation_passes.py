"""The two passes of a scan with annotations, in this process and without the tables, which cost more than the fits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import finelocus as fl
from finelocus.pipeline import plan_scan
from finelocus.pipeline.annotated import Annotator, Unannotated, first_pass_engine
from finelocus.pipeline.reader import Reader

KEY = ["locus", "position", "effect_allele", "other_allele"]


class Passes(NamedTuple):
    variants: pl.DataFrame  #: KEY, variant_id, pip, credible_set, pip_even and credible_set_even
    summary: dict[str, Any]
    enrichment: pl.DataFrame


def both_passes(folder: Path, choices: Sequence[Any], even_fits: list | None = None, **options: Any) -> list[Passes]:
    """Each choice of annotations shares one first pass, whose fits join ``even_fits``. Both have the same budget."""
    plans = [
        plan_scan(out=folder / f"scan{n}", annotations=own, overwrite=True, **options) for n, own in enumerate(choices)
    ]
    annotators, reader, tables = list(map(Annotator, plans)), Reader(plans[0]), {}
    loci = dict(plans[0].loci.drop_nulls("batch").select("number", "locus").iter_rows())
    shared = plans[0].record["background"]
    fitted = partial(
        fl.finemap, engine=first_pass_engine(None), background=shared["variance"] if shared else "estimate"
    )

    def table(number: int, fit: fl.Fit) -> pl.DataFrame:
        own = Unannotated.of(fit)
        results = fit.inputs.with_columns(locus=pl.lit(loci[number]), pip=own.pip, credible_set=own.credible_set)
        return results.select(*KEY, "variant_id", pl.col("^(pip|credible_set)(_even)?$").cast(float).fill_nan(None))

    for number in loci:
        try:
            fit = fitted(reader.locus(number))
        except fl.InputError:
            continue
        tables[number] = table(number, fit).with_columns(pip_even="pip", credible_set_even="credible_set")
        for annotator in annotators:
            annotator.keep(number, fit)
        if even_fits is not None:
            even_fits.append(fit)
    results = []
    for annotator in annotators:
        annotator.learn()
        own = dict(tables)
        for number in tables if annotator.learnt.helps else ():
            locus = reader.locus(number)
            own[number] = table(number, annotator.second_pass(number, locus.variants, partial(fitted, locus)))
        results.append(Passes(pl.concat(own.values(), how="diagonal"), annotator.summary(), annotator.table()))
    return results
