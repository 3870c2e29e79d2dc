"""From genotypes, a phenotype and covariates in files to a locus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.ld import GenotypeSource, open_ld
from finelocus.io.ld.source import crc32_of
from finelocus.io.phenotypes import read_people_table
from finelocus.io.region import Region
from finelocus.ld import genotype_blocks, mean_imputed
from finelocus.locus import Locus
from finelocus.prepare.build import MAX_UNSTATED_SPAN_BP, drop_rare, notes_on_x, rows_named, too_wide
from finelocus.prepare.options import LocusOptions
from finelocus.prepare.provenance import record


def read_individuals(
    genotypes: Any,
    phenotype: Any,
    covariates: Any = None,
    *,
    region: str | Region | None = None,
    trait: str | None = None,
    covariate_names: Sequence[str] | None = None,
    sample_map: Any = None,
    keep: str | Path | Sequence[str] | None = None,
    min_maf: float | None = None,
    condition_on: Sequence[str] = (),
) -> Locus:
    """Regress a phenotype on each variant of a region, matching people by id, and take in-sample LD.

    Parameters
    ----------
    genotypes
        A file of genotypes in any supported format, or a source from ``open_ld``.
    phenotype, covariates
        Files or frames, with people in rows or in columns. They may be one table.
    trait, covariate_names
        The columns to use (or rows, if people are columns). By default, the only trait and every covariate.
    sample_map
        A table that pairs the ids of the genotypes with those of the phenotype or covariates, if they differ.
    region, keep, min_maf, condition_on
        As for :func:`read_locus`.
    """
    options = LocusOptions(min_maf=min_maf, condition_on=condition_on)  # type: ignore[arg-type]
    place = None if region is None else Region.parse(region)
    names = [covariate_names] if isinstance(covariate_names, str) else covariate_names and list(covariate_names)
    source = open_ld(genotypes, keep=keep, chromosome=place.chromosome if place else None)
    if not isinstance(source, GenotypeSource):
        raise InputError(f"{source.name} is not a file of genotypes. Give bed, pgen, BGEN, VCF, BCF or dosages.")

    traits = read_people_table(phenotype, source.people, source.name, sample_map)
    column = traits.choose(trait)
    values, design, used, warnings = traits.trait(column), None, [], traits.warnings
    if covariates is not None or names:
        table = read_people_table(
            phenotype if covariates is None else covariates, source.people, source.name, sample_map
        )
        used = [table.choose(name) for name in names] if names else table.values.columns
        if covariates is None or table.name == traits.name:
            used = [name for name in used if name != column]
        design = table.design(used)
        warnings = warnings + table.warnings
    notes = [f"The trait is {column} in {traits.name}, with the covariates: {', '.join(used) or 'none'}."]

    locus = regression_locus(source, values, design, place, options, notes=notes, warnings=warnings)
    arguments: dict[str, Any] = {"region": place and str(place), "trait": trait, "covariate_names": names}
    arguments |= {"min_maf": options.min_maf, "condition_on": options.condition_on}
    files = {"phenotype": phenotype, "covariates": covariates, "sample_map": sample_map}
    locus.provenance |= record(
        "read_individuals", arguments, files | {"genotypes": genotypes, "keep": keep}, files, source
    )
    return locus


def regression_locus(
    source: GenotypeSource,
    phenotype: Floats,
    covariates: Floats | None,
    region: Region | None,
    options: LocusOptions,
    *,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> Locus:
    """The locus of one trait. ``phenotype`` and ``covariates`` have a row for each of ``source.people``."""
    measured = np.isfinite(phenotype)
    complete = measured if covariates is None else measured & np.isfinite(covariates).all(axis=1)
    if complete.sum() < 3:
        raise InputError(
            f"Only {complete.sum()} people have genotypes, a phenotype and every covariate. Check the ids."
        )
    notes = [*notes, *source.notes, f"{complete.sum():,} of the {len(complete):,} people in {source.name} were used."]
    if lost := (measured & ~complete).sum():
        warnings = [*warnings, f"{lost:,} people with a phenotype were left out for want of a covariate."]
    if len(np.unique(phenotype[complete])) == 2:
        notes.append("The trait is binary. Its effects come from linear regression, and are not log odds ratios.")

    variants = _variants(source, region)
    genotypes = _genotypes(source.subset(np.flatnonzero(complete)), variants)
    frequency = np.concatenate([mean_imputed(block.T).mean(axis=1) / 2 for block in genotype_blocks(genotypes)])
    location = pl.concat_str("chromosome", "position", "other_allele", "counted_allele", separator=":")
    table = variants.select(
        pl.coalesce("variant_id", location),
        "chromosome",
        "position",
        effect_allele="counted_allele",
        other_allele="other_allele",
        frequency=frequency,
        status=pl.lit("ok"),
    )
    table = drop_rare(table, options.min_maf, source.name)
    about = {"kind": source.kind, "people": len(genotypes), "data_crc32": crc32_of(source, genotypes.T)}
    locus = Locus.from_individuals(
        genotypes,
        phenotype[complete],
        covariates[complete] if covariates is not None and covariates.shape[1] else None,
        variants=table,
        condition_on=rows_named(table, options.condition_on, source.name),
        warnings=warnings,
        provenance={"notes": notes + notes_on_x(table), "ld": about},
    )
    locus.ld_name = source.name
    return locus


def _variants(source: GenotypeSource, region: Region | None) -> pl.DataFrame:
    if region is None and ((whole := source.span()) is None or whole.end - whole.start > MAX_UNSTATED_SPAN_BP):
        raise too_wide(source.name)
    variants = source.variants(region)
    if variants.is_empty():
        raise InputError(f"{source.name} has no variant in {region}. Check the region and the genome build.")
    return variants


def _genotypes(source: GenotypeSource, variants: pl.DataFrame) -> np.ndarray:
    """People by variants, a byte each unless some are dosages."""
    blocks = list(source.blocks(variants))
    if any(block.dtype.kind == "f" for block in blocks):
        blocks = [block if block.dtype.kind == "f" else mean_imputed(block.T, np.float32).T for block in blocks]
    return np.concatenate([block.T for block in blocks]).T
