"""Plan a scan of summary statistics: choose its loci, and cut out the rows of each."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.places import read_cis_windows, read_regions
from finelocus.pipeline.plan import HIT_SCHEMA, LOCI_SCHEMA, NUMBER, Layout, batch_name, batched, locus_row
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.spool import ROW, Spool, inside, significant
from finelocus.pipeline.windows import Hits, Window, cis_window, find_windows, fixed_window, genome_order, name_of
from finelocus.prepare.build import MAX_UNSTATED_SPAN_BP

NOT_SIGNIFICANT = "no variant passes --p-threshold"


def lay_out_statistics(files: Mapping[str, str], settings: ScanSettings, genome: Genome, work: Path) -> Layout:
    """Write each batch's statistics under ``work``."""
    regions = read_regions(files["regions"]) if "regions" in files else None
    cis = read_cis_windows(files["trait_positions"], settings.cis_window_bp) if "trait_positions" in files else None
    with tempfile.TemporaryDirectory(dir=work) as temporary:
        spool = Spool(files["sumstats"], Path(temporary), settings, genome)
        spans = spool.spans.group_by("trait", "chromosome").agg(pl.col("start").min(), pl.col("end").max())
        if spans["trait"].n_unique() == 1 and cis is None:
            spans, spool.hits = (table.with_columns(trait=pl.lit(None, pl.String)) for table in (spans, spool.hits))
        elif spans["trait"].has_nulls():
            raise InputError(f"{files['sumstats']} has rows that name no trait. Give every row its trait.")
        if regions is None and cis is None:
            cis = _spans_as_windows(spans)
        warnings = list(spool.about.warnings)
        if regions is not None:
            windows, outside = _given(regions, spans, genome), f"outside the regions of {files['regions']}"
        elif cis is not None:
            traits = spans["trait"].unique().sort().to_list()
            warnings += unplaced_traits(traits, cis, files["sumstats"], files.get("trait_positions", ""))
            windows = [cis_window(trait, cis[trait], settings, genome) for trait in traits if trait in cis]
            outside = "outside the cis window, or of a trait with no position"
        else:
            windows, outside = _around_hits(spool.hits, settings, genome), "outside every locus"
        windows.sort(key=lambda window: (genome_order(window.region), window.name))
        filtered = settings.p_threshold is not None and cis is not None
        loci, held = _cut_out(windows, spool, settings, work, filtered)

    if cis is not None:
        passed_over = float((loci["skip"] == NOT_SIGNIFICANT).sum()) if filtered else None
    else:
        passed_over = _passed_over(loci, spool.n_rows)
    about = {name: value for name, value in vars(spool.about).items() if name != "table"}
    left_out = _left_out(spool.hits, held, loci, outside)
    return Layout(loci, left_out, spool.overview(), passed_over, about, list(spool.about.notes), warnings)


def unplaced_traits(traits: list[str], cis: Mapping[str, Region], source: str, positions: str) -> list[str]:
    """A warning that names the traits with no position."""
    missing = [trait for trait in traits if trait not in cis]
    if len(missing) == len(traits):
        raise InputError(f"{positions} places none of the traits of {source}, such as {traits[0]}. Check their names.")
    if not missing:
        return []
    return [f"{len(missing):,} traits have no position in {positions}, and were not fitted: {', '.join(missing)}."]


def _spans_as_windows(spans: pl.DataFrame) -> dict[str, Region] | None:
    """Where each of several traits was tested in one stretch only, that stretch is its cis window."""
    narrow = (spans["end"] - spans["start"] <= MAX_UNSTATED_SPAN_BP).all()
    if spans["trait"].has_nulls() or spans["trait"].is_duplicated().any() or not narrow:
        return None
    return {trait: Region(*place) for trait, *place in spans.iter_rows()}


def _given(regions: list[tuple[Region, str | None]], spans: pl.DataFrame, genome: Genome) -> list[Window]:
    windows = []
    for region, name in regions:
        there = spans.filter(pl.col("start") <= region.end, pl.col("end") >= region.start, chromosome=region.chromosome)
        for trait in there["trait"].to_list() or [None]:
            called = name_of(region, trait) if name is None else name if trait is None else f"{trait}:{name}"
            windows.append(fixed_window(region, called, trait, genome))
    return windows


def _around_hits(hits: pl.DataFrame, settings: ScanSettings, genome: Genome) -> list[Window]:
    windows = []
    for (trait, chromosome), part in hits.filter(pl.col("unusable").is_null()).group_by("trait", "chromosome"):
        strength = np.abs(part["z"].fill_null(0).to_numpy())
        windows += find_windows(chromosome, Hits(part["position"].to_numpy(), strength), settings, genome, trait)
    return windows


def _cut_out(
    windows: list[Window], spool: Spool, settings: ScanSettings, work: Path, only_significant: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table of loci, and which significant rows of the input each locus holds."""
    loci: list[tuple] = []
    held = [spool.hits.select(ROW, pl.lit(0).alias(NUMBER)).clear()]
    for batch, members in enumerate(batched(windows)):
        reach = replace(members[0].region, end=max(window.region.end for window in members))
        table, kept = spool.fetch(reach, {w.trait for w in members if w.trait is not None}), []
        for window in members:
            own = pl.lit(True) if window.trait is None else pl.col("trait") == window.trait
            rows = table.filter(inside(window.region), own).with_columns(pl.lit(len(loci)).alias(NUMBER))
            held.append(rows.filter(significant(settings)).select(ROW, NUMBER))
            if rows.is_empty():
                window = replace(window, skip="the statistics have no variant here")
            elif only_significant and held[-1].is_empty():
                window = replace(window, skip=window.skip or NOT_SIGNIFICANT)
            kept += [] if window.skip else [rows.drop(ROW)]
            loci.append(locus_row(window, batch, len(rows), len(held[-1])))
        if kept:
            pl.concat(kept).write_parquet(work / f"{batch_name(batch)}.parquet", compression="lz4")
    return pl.DataFrame(loci, schema=LOCI_SCHEMA, orient="row"), pl.concat(held)


def _passed_over(loci: pl.DataFrame, n_rows: int) -> float | None:
    """The rest of the study, counted in average loci. Regions that are all significant were chosen for that."""
    fitted = loci.filter(pl.col("skip").is_null())
    if fitted.is_empty() or (fitted["n_significant"] == 0).any():
        return None
    return max(n_rows - int(loci["n_variants"].sum()), 0) / float(fitted["n_variants"].to_numpy().mean())


def _left_out(hits: pl.DataFrame, held: pl.DataFrame, loci: pl.DataFrame, outside: str) -> pl.DataFrame:
    held = held.with_columns(loci[held[NUMBER]].select("locus", "skip"))
    unfitted = hits.join(held.filter(pl.col("skip").is_null()), on=ROW, how="anti", maintain_order="left")
    unfitted = unfitted.join(held.unique(ROW, keep="first"), on=ROW, how="left", maintain_order="left")
    return unfitted.select("locus", *HIT_SCHEMA, reason=pl.coalesce("skip", "unusable", pl.lit(outside)))
