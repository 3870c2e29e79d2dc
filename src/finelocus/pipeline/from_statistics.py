"""Plan a scan of summary statistics: choose its loci, and cut out the rows of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.output import workspace
from finelocus.io.region import Region
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.overlap import check_shared, genome_wide_correlation
from finelocus.pipeline.places import read_cis_windows, read_regions
from finelocus.pipeline.plan import (
    HIT_SCHEMA,
    LOCI_SCHEMA,
    NUMBER,
    ScanLayout,
    batch_name,
    batched,
    locus_row,
    of_study,
)
from finelocus.pipeline.settings import ScanSettings, ScanStudy
from finelocus.pipeline.spool import ROW, Spool, inside, overview, significant
from finelocus.pipeline.windows import Hits, Window, cis_window, find_windows, fixed_window, genome_order, name_of
from finelocus.prepare.build import MAX_UNSTATED_SPAN_BP

NOT_SIGNIFICANT = "no variant passes --p-threshold"
NO_TRAIT = pl.lit(None, pl.String).alias("trait")


def lay_out_statistics(studies: Sequence[ScanStudy], genomes: Sequence[Genome], work: Path) -> ScanLayout:
    """Write each batch's statistics under ``work``. With several studies, a locus may come from any."""
    files, settings = studies[0].files, studies[0].settings
    regions = read_regions(files["regions"]) if "regions" in files else None
    cis = read_cis_windows(files["trait_positions"], settings.cis_window_bp) if "trait_positions" in files else None
    genome = next((genome for genome in genomes if genome.blocks), genomes[0])  # whose blocks bound the loci
    with workspace(work) as temporary:
        spools = [
            _spool(*pair, temporary / str(place)) for place, pair in enumerate(zip(studies, genomes, strict=True))
        ]
        if cis is not None and not any(spool.has_traits for spool in spools):
            for spool in spools:
                spool.has_traits = not spool.spans["trait"].has_nulls()
        notes = [study.says(note) for study, spool in zip(studies, spools, strict=True) for note in spool.about.notes]
        warnings: list[str] = [
            Doubt(study.says(doubt), doubt.kind, doubt.weight)
            for study, spool in zip(studies, spools, strict=True)
            for doubt in map(Doubt.of, spool.about.warnings)
        ]
        correlation = _overlap(spools, settings, notes) if settings.names else None
        spans = _spans(spools)
        if regions is None and cis is None:
            cis = _spans_as_windows(spans)
        hits = [spool.hits if spool.has_traits else spool.hits.with_columns(NO_TRAIT) for spool in spools]
        if regions is not None:
            windows, outside = _given(regions, spans, genome), f"outside the regions of {files['regions']}"
        elif cis is not None:
            traits = spans["trait"].unique().sort().to_list()
            warnings += unplaced_traits(traits, cis, files["sumstats"], files.get("trait_positions", ""))
            windows = [cis_window(trait, cis[trait], settings, genome) for trait in traits if trait in cis]
            outside = "outside the cis window, or of a trait with no position"
        elif len({spool.has_traits for spool in spools}) > 1:
            raise InputError(
                "One file holds several genome-wide traits, and another does not. Choose one with --trait."
            )
        else:
            windows, outside = _around_hits(pl.concat(hits), settings, genome), "outside every locus"
        windows.sort(key=lambda window: (genome_order(window.region), window.name))
        filtered = settings.p_threshold is not None and cis is not None
        loci, held = _cut_out(windows, spools, settings, work, filtered)

    if cis is not None:
        passed_over = float((loci["skip"] == NOT_SIGNIFICANT).sum()) if filtered else None
    else:
        passed_over = _passed_over(loci, max(spool.n_rows for spool in spools))
    about = [{name: value for name, value in vars(spool.about).items() if name != "table"} for spool in spools]
    left_out = [of_study(_left_out(hits[s], held[s], loci, outside), study.name) for s, study in enumerate(studies)]
    sumstats = about if settings.names else about[0]
    return ScanLayout(loci, pl.concat(left_out), overview(spools), passed_over, sumstats, correlation, notes, warnings)


def _spool(study: ScanStudy, genome: Genome, folder: Path) -> Spool:
    with study.named_in_errors():
        spool = Spool(study.files["sumstats"], folder, study.settings, genome)
        if spool.has_traits and spool.spans["trait"].has_nulls():
            raise InputError(f"{study.files['sumstats']} has rows that name no trait. Give every row its trait.")
    return spool


def _overlap(spools: list[Spool], settings: ScanSettings, notes: list[str]) -> list[list[float]] | None:
    """Check that the studies can be joined, and settle the correlation of traits. That of genes differs by gene."""
    samples = [spool.sample for spool in spools]
    check_shared(samples, settings.names)
    if settings.ancestries or settings.trait_correlation is not None or any(spool.has_traits for spool in spools):
        return settings.trait_correlation
    matrix, note = genome_wide_correlation(samples, settings.names)
    notes.append(note)
    return None if matrix is None else matrix.tolist()


def _spans(spools: list[Spool]) -> pl.DataFrame:
    """Where each trait was tested, on each chromosome. A file of one trait follows any that have many."""
    spans = [spool.spans for spool in spools if spool.has_traits] or [s.spans.with_columns(NO_TRAIT) for s in spools]
    return pl.concat(spans).group_by("trait", "chromosome").agg(pl.col("start").min(), pl.col("end").max())


def unplaced_traits(traits: list[str], cis: Mapping[str, Region], source: str, positions: str) -> list[str]:
    """A warning that names the traits with no position."""
    missing = [trait for trait in traits if trait not in cis]
    if len(missing) == len(traits):
        raise InputError(f"{positions} places none of the traits of {source}, such as {traits[0]}. Check their names.")
    if not missing:
        return []
    return [
        Doubt(
            f"{len(missing):,} traits have no position in {positions}, and were not fitted: {', '.join(missing)}.",
            "not_fitted",
        )
    ]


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
        strength = np.abs(part["z"].fill_null(np.inf).to_numpy())  # a hit with no z has a p too small to write
        windows += find_windows(chromosome, Hits(part["position"].to_numpy(), strength), settings, genome, trait)
    return windows


def _cut_out(
    windows: list[Window], spools: list[Spool], settings: ScanSettings, work: Path, only_significant: bool
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The table of loci, and by study, which significant rows of the input each locus holds."""
    loci: list[tuple] = []
    held = [[spool.hits.select(ROW, pl.lit(0).alias(NUMBER)).clear()] for spool in spools]
    for batch, members in enumerate(batched(windows)):
        reach = replace(members[0].region, end=max(window.region.end for window in members))
        traits = {window.trait for window in members if window.trait is not None}
        tables, kept = [spool.fetch(reach, traits if spool.has_traits else ()) for spool in spools], []
        for window in members:
            parts = [
                _rows(table, window, spool.has_traits, len(loci)) for table, spool in zip(tables, spools, strict=True)
            ]
            for own, rows in zip(held, parts, strict=True):
                own.append(rows.filter(significant(settings)).select(ROW, NUMBER))
            n_variants, n_significant = max(map(len, parts)), sum(len(own[-1]) for own in held)
            if not n_variants:
                window = replace(window, skip="the statistics have no variant here")
            elif only_significant and not n_significant:
                window = replace(window, skip=window.skip or NOT_SIGNIFICANT)
            kept += [] if window.skip else [parts]
            loci.append(locus_row(window, batch, n_variants, n_significant))
        for study, cut in enumerate(zip(*kept, strict=True)):
            pl.concat(cut).drop(ROW).write_parquet(work / f"{batch_name(batch, study)}.parquet", compression_level=1)
    return pl.DataFrame(loci, schema=LOCI_SCHEMA, orient="row"), [pl.concat(own) for own in held]


def _rows(table: pl.DataFrame, window: Window, has_traits: bool, number: int) -> pl.DataFrame:
    own = pl.col("trait") == window.trait if has_traits and window.trait is not None else pl.lit(True)
    return table.filter(inside(window.region), own).with_columns(pl.lit(number).alias(NUMBER))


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
