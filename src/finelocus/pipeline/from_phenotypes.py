"""Plan a scan of molecular traits that were measured in the genotyped people."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from finelocus.doubts import ranked
from finelocus.errors import InputError
from finelocus.io.ld import GenotypeSource
from finelocus.io.phenotypes import read_people_table
from finelocus.io.region import Region
from finelocus.pipeline.doubts import by_kind
from finelocus.pipeline.from_statistics import unplaced_traits
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.places import read_cis_windows
from finelocus.pipeline.plan import LOCI_SCHEMA, ScanLayout, batch_name, batched, locus_row
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.windows import cis_window, genome_order

PEOPLE = "people"  # the table of their ids and covariates
_NEED_STATISTICS = ("n", "cases", "reference_size", "weights", "min_info", "columns", "p_threshold", "condition_on")


def lay_out_phenotypes(files: Mapping[str, str], settings: ScanSettings, genome: Genome, work: Path) -> ScanLayout:
    """Write the people's covariates, and each batch's traits, under ``work``."""
    record = settings.record() | {"regions": files.get("regions"), "weights": settings.locus.weights_column}
    if unused := [name for name in (*_NEED_STATISTICS, "regions") if record[name]]:
        raise InputError(f"--{unused[0].replace('_', '-')} is for summary statistics. Leave it out with --phenotypes.")
    positions = files.get("trait_positions", files["phenotypes"])
    cis = read_cis_windows(positions, settings.cis_window_bp)
    source = genome.any_source(region.chromosome for region in cis.values())
    if not isinstance(source, GenotypeSource):
        raise InputError(f"{source.name} is not a file of genotypes. Give bed, pgen, BGEN, VCF, BCF or dosages.")
    table = read_people_table(files["phenotypes"], source.people, source.name, files.get("sample_map"))
    traits = table.values.columns if settings.trait is None else [table.choose(settings.trait)]
    warnings = unplaced_traits(traits, cis, table.name, positions)
    windows = [cis_window(t, cis[t], settings, genome) for t in traits if t in cis and _is_wanted(cis[t], settings)]
    windows.sort(key=lambda window: (genome_order(window.region), window.name))

    people, used = pl.DataFrame({"person": source.people}), []
    if "covariates" in files:
        covariates = read_people_table(files["covariates"], source.people, source.name, files.get("sample_map"))
        used = [covariates.choose(name) for name in settings.covariate_names or ()] or covariates.values.columns
        people = people.hstack(pl.DataFrame(covariates.design(used), orient="row"))
        warnings += covariates.warnings
    elif settings.covariate_names:
        raise InputError("Covariates were named, but no file of them was given. Give --covariates.")
    people.write_parquet(work / f"{PEOPLE}.parquet")

    loci, of_traits = [], {}
    warnings += table.warnings
    for batch, members in enumerate(batched(windows)):
        values = {}
        for window in members:
            own = replace(table, warnings=[])
            values[window.name], of_traits[window.name] = own.trait(window.name), ranked(own.warnings)
        pl.DataFrame(values).write_parquet(work / f"{batch_name(batch)}.parquet")
        loci += [locus_row(window, batch) for window in members]
    notes = [f"The traits are from {table.name}, with the covariates: {', '.join(used) or 'none'}."]
    warnings += by_kind(of_traits, len(windows))
    return ScanLayout(pl.DataFrame(loci, schema=LOCI_SCHEMA, orient="row"), notes=notes, warnings=warnings)


def _is_wanted(window: Region, settings: ScanSettings) -> bool:
    if settings.region is None:
        return True
    region = Region.parse(settings.region)
    return window.chromosome == region.chromosome and region.start <= (window.start + window.end) // 2 <= region.end
