"""Fit one locus with the enrichments that a scan learnt."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from finelocus.arrays import Singles
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.fitting.single import finemap
from finelocus.io.annotations import files_of, split_columns
from finelocus.io.region import Region
from finelocus.locus import Locus
from finelocus.pipeline.annotated import Annotator, Unannotated
from finelocus.pipeline.places import read_cis_windows
from finelocus.pipeline.plan import Folder, Plan
from finelocus.prepare.annotations import DISTANCE, Annotations, Specs, annotation_specs
from finelocus.prepare.excerpt import Reach
from finelocus.prepare.provenance import describe_input
from finelocus.results.fit import Fit


def finemap_annotated(
    locus: Locus,
    enrichment: Folder,
    annotations: Specs | None = None,
    *,
    trait: str | None = None,
    trait_positions: Folder | None = None,
    **options: Any,
) -> Fit:
    """Fine-map one locus with the weights that a scan learnt, leaving out all that it learnt from loci that overlap it.

    ``Fit.variants`` gains the columns ``pip_even`` and ``credible_set_even``, from a fit without the annotations.

    Parameters
    ----------
    enrichment
        The folder of a scan that was run with annotations.
    annotations
        Files that give the same annotations, by name, at this locus. By default, the scan's own files.
    trait, trait_positions
        For ``"distance"``: the molecular trait, and a table of positions unless the scan had that trait.
    options
        As for :func:`finemap`.
    """
    plan = Plan.load(enrichment)
    if not plan.record.get("annotations") or plan.is_learning:
        raise InputError(f"{enrichment} has no enrichments. Give a finished scan that was run with --annotations.")
    if locus.variants is None:
        raise InputError("The locus does not say what its variants are. Give Locus a table of variants.")
    annotator, reach = Annotator(plan), Reach.of(locus.variants)
    specs = annotation_specs(annotations or plan.settings.annotations)
    position = _position(locus, annotator, trait, trait_positions) if DISTANCE in specs else None
    values = _values(locus, specs, reach, position, annotator)
    even = finemap(locus, **options)
    first = Unannotated.of(even)
    enrichments = annotator.learnt_apart_from(reach.spans) if annotator.learnt.helps else None
    if enrichments is None:
        why = (
            "too few of its loci lie apart from this one" if annotator.learnt.helps else "its annotations did not help"
        )
        warning = f"The weights stay even, as the scan in {enrichment} has nothing to offer: {why}."
        return first.beside(replace(even, data_warnings=(*even.data_warnings, Doubt(warning, "weights"))))
    fit = even.refit(weights=first.weights_under(enrichments, values))
    paths = (split_columns(spec)[0] for spec in specs if spec != DISTANCE)
    files = [file for path in paths for file, _ in files_of(path, reach.spans.chromosomes or None)]
    record = {
        "notes": [*fit.provenance.get("notes", ()), f"The weights are from the enrichments in {enrichment}."],
        "enrichment": {
            "scan": os.path.abspath(enrichment),
            "log_enrichment": dict(zip(annotator.names, enrichments.log_enrichment.tolist(), strict=True)),
            "inputs": [describe_input("annotations", file) for file in files],
        },
    }
    return first.beside(replace(fit, provenance=fit.provenance | record))


def _values(locus: Locus, specs: list[str], reach: Reach, position: Region | None, annotator: Annotator) -> Singles:
    assert locus.variants is not None
    with TemporaryDirectory() as folder:
        given = Annotations.read(specs, reach, Path(folder), learning=False)
        if lacking := [name for name in annotator.names if name not in given.names]:
            raise InputError(
                f"The scan in {annotator.plan.folder} learnt from {len(lacking):,} annotations that were not given, "
                f"such as {lacking[0]}. Give them all, or leave out --annotations to use the scan's own files."
            )
        for table in given.tables:
            table.check([locus.variants], Path(folder))
        return given.values(locus.variants, position, annotator.names)


def _position(locus: Locus, annotator: Annotator, trait: str | None, table: Folder | None) -> Region:
    assert locus.variants is not None
    if trait is None and "trait" in locus.variants.columns:
        trait = locus.variants["trait"].drop_nulls().first()  # type: ignore[assignment]
    known = annotator.traits if table is None else read_cis_windows(os.fspath(table), 0)
    if trait is None and len(known) == 1:
        trait = next(iter(known))
    if trait not in known:
        raise InputError(
            f"--annotations {DISTANCE} needs the trait's position, and {table or 'the scan'} has none for "
            f"{trait or 'an unnamed trait'}. Give --trait and --trait-positions."
        )
    return known[trait]
