"""From genotypes, a phenotype and covariates in files to a locus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Flags, Floats, Integers
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.ld import GenotypeSource, open_ld
from finelocus.io.ld.source import crc32_of
from finelocus.io.ld.variants import within
from finelocus.io.phenotypes import read_people_table
from finelocus.io.region import Region
from finelocus.ld import GenotypeLD, covariate_basis, mean_imputed
from finelocus.locus import Locus
from finelocus.locus.regression import regress, residual_squares, winsorised
from finelocus.prepare.build import MAX_UNSTATED_SPAN_BP, drop_rare, notes_on_x, rows_named, too_wide
from finelocus.prepare.options import LocusOptions
from finelocus.prepare.provenance import record
from finelocus.prepare.weights import with_weights

NOTABLE_LOSS = 0.05  # of the people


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
    weights: str | Path | None = None,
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
    weights
        A file of prior weights, as FILE or FILE:COLUMN.
    region, keep, min_maf, condition_on
        As for :func:`read_locus`.
    """
    options = LocusOptions(min_maf=min_maf, condition_on=condition_on, weights=weights)  # type: ignore[arg-type]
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

    regressions = Regressions(source, design, np.isfinite(values), place)
    locus = regressions.locus(values, place, options, notes=notes, warnings=warnings)
    arguments: dict[str, Any] = {"region": place and str(place), "trait": trait, "covariate_names": names}
    arguments |= {"min_maf": options.min_maf, "condition_on": options.condition_on, "weights": options.weights}
    files = {"phenotype": phenotype, "covariates": covariates, "sample_map": sample_map}
    locus.provenance |= record(
        "read_individuals", arguments, files | {"genotypes": genotypes, "keep": keep}, files, source
    )
    return with_weights(locus, options.weights) if options.weights else locus


@dataclass(frozen=True, eq=False)
class _Design:
    """What regressions on some genotypes and covariates need, whatever the trait."""

    genotypes: NDArray[Any]  # people by variants
    ld: GenotypeLD
    basis: Floats
    squares: Floats

    @classmethod
    def of(cls, genotypes: NDArray[Any], covariates: Floats | None) -> "_Design":
        basis = covariate_basis(covariates, len(genotypes))
        return cls(genotypes, GenotypeLD(genotypes, covariates), basis, residual_squares(genotypes, basis))


class Regressions:
    """The loci of traits within a region. They share one read of the genotypes, their LD and the covariates' part.

    ``covariates`` and ``measured``, which says who has any of the traits, have a row for each of ``source.people``.
    """

    def __init__(
        self, source: GenotypeSource, covariates: Floats | None, measured: Flags, region: Region | None
    ) -> None:
        self._source = source
        self._held = measured if covariates is None else measured & np.isfinite(covariates).all(axis=1)
        _require_people(self._held)
        self._covariates = covariates[self._held] if covariates is not None and covariates.shape[1] else None
        self._variants = _variants(source, region).with_row_index("column")
        self._genotypes = _genotypes(source.subset(np.flatnonzero(self._held)), self._variants.drop("column"))

    def locus(
        self,
        phenotype: Floats,
        region: Region | None,
        options: LocusOptions,
        *,
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> Locus:
        """The locus of one trait, which has a value or NaN for each of ``source.people``."""
        source, measured = self._source, np.isfinite(phenotype)
        _require_people(complete := measured & self._held)
        notes = [
            *notes,
            *source.notes,
            f"{complete.sum():,} of the {len(complete):,} people in {source.name} were used.",
        ]
        warnings = [*warnings, *source.warnings]
        if lost := (measured & ~complete).sum():
            warnings = [
                *warnings,
                Doubt(
                    f"{lost:,} people with a phenotype were left out for want of a covariate.",
                    "people",
                    None if lost > NOTABLE_LOSS * measured.sum() else "note",
                ),
            ]
        if len(np.unique(phenotype[complete])) == 2:
            notes.append("The trait is binary. Its effects come from linear regression, and are not log odds ratios.")

        variants = _some(within(self._variants, region), source, region)
        design, columns = self._design(complete[self._held], variants["column"].to_numpy().astype(np.int64))
        in_a_run = columns[-1] - columns[0] + 1 == len(columns)  # so that no copy is needed
        genotypes = design.genotypes.T[slice(columns[0], columns[-1] + 1) if in_a_run else columns].T
        trait, doubts = winsorised(phenotype[complete], design.basis)
        beta, se = regress(genotypes, trait, design.basis, design.squares[columns])
        location = pl.concat_str("chromosome", "position", "other_allele", "counted_allele", separator=":")
        table = variants.select(
            pl.coalesce("variant_id", location),
            "chromosome",
            "position",
            effect_allele="counted_allele",
            other_allele="other_allele",
            frequency=design.ld.frequency[columns],
            status=pl.lit("ok"),
        )
        table = drop_rare(table, options.min_maf, source.name)
        about = {"kind": source.kind, "people": len(genotypes), "data_crc32": crc32_of(source, genotypes.T)}
        locus = Locus(
            beta=beta,
            se=se,
            ld=design.ld,
            ld_index=columns,
            untested=pl.DataFrame(schema={"ld_index": pl.Int64}),  # the neighbours' variants are outside the locus
            n=len(genotypes) - design.basis.shape[1],
            in_sample=True,
            regressed=True,
            variants=table,
            condition_on=rows_named(table, options.condition_on, source.name),
            warnings=[*warnings, *doubts],
            provenance={"notes": notes + notes_on_x(table), "ld": about},
        )
        locus.ld_name = source.name
        return locus

    def _design(self, people: Flags, columns: Integers) -> tuple[_Design, Integers]:
        """With the place in it of each of these columns. A trait that lacks some people needs one of its own."""
        if people.all():
            return self._shared, columns
        covariates = None if self._covariates is None else self._covariates[people]
        return _Design.of(self._genotypes.T[np.ix_(columns, people)].T, covariates), np.arange(len(columns))

    @cached_property
    def _shared(self) -> _Design:
        return _Design.of(self._genotypes, self._covariates)


def _require_people(complete: Flags) -> None:
    if complete.sum() < 3:
        raise InputError(
            f"Only {complete.sum()} people have genotypes, a phenotype and every covariate. Check the ids."
        )


def _variants(source: GenotypeSource, region: Region | None) -> pl.DataFrame:
    if region is None and ((whole := source.span()) is None or whole.end - whole.start > MAX_UNSTATED_SPAN_BP):
        raise too_wide(source.name)
    return _some(source.variants(region), source, region)


def _some(variants: pl.DataFrame, source: GenotypeSource, region: Region | None) -> pl.DataFrame:
    if variants.is_empty():
        raise InputError(f"{source.name} has no variant in {region}. Check the region and the genome build.")
    return variants


def _genotypes(source: GenotypeSource, variants: pl.DataFrame) -> NDArray[Any]:
    """People by variants, a byte each unless some are dosages. Only one block is ever held twice."""
    matrix: NDArray[Any] = np.empty((0, 0), np.int8)
    done = 0
    for block in source.blocks(variants):
        if not done:
            matrix = np.empty((len(variants), len(block)), block.dtype)
        if block.dtype.kind == "f" and matrix.dtype.kind != "f":
            calls, matrix = matrix[:done], np.empty(matrix.shape, np.float32)
            matrix[:done] = mean_imputed(calls, np.float32)
        are_calls_among_dosages = matrix.dtype.kind == "f" and block.dtype.kind != "f"
        rows = slice(done, done := done + block.shape[1])
        matrix[rows] = mean_imputed(block.T, np.float32) if are_calls_among_dosages else block.T
    return matrix.T
