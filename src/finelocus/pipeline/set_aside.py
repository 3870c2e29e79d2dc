"""When a scan is planned: read its weights and annotations once, check them, and keep the rows that its loci need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.annotations import Spans, files_of, split_columns
from finelocus.io.builds import build_of_positions
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.places import read_cis_windows
from finelocus.pipeline.plan import EXCERPTS, NUMBER, ScanLayout, batch_name, region_of
from finelocus.pipeline.settings import ScanSettings, ScanStudy
from finelocus.prepare.annotations import DISTANCE, Annotations
from finelocus.prepare.excerpt import Excerpt, Reach
from finelocus.prepare.weights import read_weights

TRAITS = "traits"  # the plan's table of their positions
MAX_CHECKED = 30  # loci, against whose variants a table is checked


def prior_files(settings: ScanSettings) -> list[tuple[str, str]]:
    """The role and the path of each file of weights or annotations."""
    specs = [("weights", settings.locus.weights_file)] + [("annotations", spec) for spec in settings.annotations or ()]
    paths = [(role, split_columns(spec)[0]) for role, spec in specs if spec and spec != DISTANCE]
    return list(dict.fromkeys((role, file) for role, path in paths for file, _ in files_of(path)))


def set_aside(studies: Sequence[ScanStudy], genome: Genome, layout: ScanLayout, work: Path) -> dict[str, Any]:
    """Returns the entries ``weights`` and ``annotations`` of the plan's record, and adds to the layout's messages."""
    settings, loci = studies[0].settings, layout.loci.with_row_index("number").drop_nulls("batch")
    if loci.is_empty() or not (settings.locus.weights_file or settings.annotations):
        return {}
    (folder := work / EXCERPTS).mkdir()
    reach, record, tables = Reach(Spans(loci)), dict[str, Any](), list[Excerpt]()
    if spec := settings.locus.weights_file:
        tables.append(read_weights(spec, reach, folder))
        record["weights"] = asdict(tables[0])
    if settings.annotations:
        traits = _traits(studies[0], DISTANCE in settings.annotations)
        traits.write_parquet(work / f"{TRAITS}.parquet")
        about = layout.sumstats[0] if settings.names else layout.sumstats or {}
        known = pl.concat(
            [layout.overview.select("chromosome", "position"), traits.select("chromosome", position="end")]
        )
        annotations = Annotations.read(
            settings.annotations, reach, folder, build=about.get("build") or build_of_positions(known)
        )
        layout.warnings += annotations.warnings
        tables, record["annotations"] = tables + annotations.tables, annotations.record()
    for table in tables:
        covered = loci.filter(table.covers().overlap(loci, "start", "end"))
        layout.notes.append(table.check(_variants(covered if len(covered) else loci, studies, genome, work), folder))
    return record


def _traits(study: ScanStudy, needed: bool) -> pl.DataFrame:
    path = study.files.get("trait_positions", study.files.get("phenotypes"))
    if path is None and needed:
        raise InputError(
            f"--annotations {DISTANCE} needs the position of each molecular trait. Give --trait-positions, or leave "
            "it out."
        )
    rows = [
        (trait, at.chromosome, at.start, at.end) for trait, at in (read_cis_windows(path, 0) if path else {}).items()
    ]
    schema = {"trait": pl.String, "chromosome": pl.String, "start": pl.Int64, "end": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")


def _variants(loci: pl.DataFrame, studies: Sequence[ScanStudy], genome: Genome, work: Path) -> Iterator[pl.DataFrame]:
    """Those of some loci from all over the scan."""
    for row in loci[np.random.default_rng(0).permutation(len(loci))[:MAX_CHECKED]].iter_rows(named=True):
        if "phenotypes" in studies[0].files:
            region = region_of(row)
            yield genome.source(region).variants(region).rename({"counted_allele": "effect_allele"})
        else:
            files = (work / f"{batch_name(row['batch'], place)}.parquet" for place in range(len(studies)))
            tables = (pl.read_parquet(file, glob=False).filter(pl.col(NUMBER) == row["number"]) for file in files)
            yield max(tables, key=len)
