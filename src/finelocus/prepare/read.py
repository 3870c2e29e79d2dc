"""From files to a locus, and from a locus's record back to the same locus."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.ld import LDSource, open_ld
from finelocus.io.ld.master import is_master, read_master
from finelocus.io.ld.variants import span, within, without_alleles
from finelocus.io.region import Region
from finelocus.io.sumstats import Sumstats, load_sumstats
from finelocus.locus import Locus
from finelocus.prepare.build import MAX_UNSTATED_SPAN_BP, build_locus, has_few_peaks, is_one_locus, too_wide
from finelocus.prepare.individuals import read_individuals
from finelocus.prepare.options import LocusOptions, MatchBy
from finelocus.prepare.provenance import changed, check_unchanged, record
from finelocus.prepare.weights import with_weights

WHOLE_STUDY_BYTES = 1 << 25  # a larger file is not read whole just to learn that it is not one locus
MAX_UNPLACED_VARIANTS = 100_000  # more statistics than this, with no positions, are not one locus


def read_locus(
    sumstats: Any,
    ld: Any = None,
    *,
    region: str | Region | None = None,
    n: float | None = None,
    cases: float | None = None,
    controls: float | None = None,
    in_sample: bool = False,
    reference_size: float | None = None,
    statistic: Literal["t", "score"] = "t",
    weights: str | Path | None = None,
    columns: Mapping[str, str | None] | None = None,
    trait: str | None = None,
    keep: str | Path | Sequence[str] | None = None,
    min_maf: float | None = None,
    min_info: float | None = None,
    condition_on: Sequence[str] = (),
    match_by: MatchBy | None = None,
    ld_variants: Any = None,
    dataset: int | None = None,
) -> Locus:
    """Read summary statistics and their LD, and line them up. Every variant in the locus keeps its row and a status.

    Parameters
    ----------
    sumstats
        A file, or a pandas or polars frame. A FINEMAP master file gives the LD and ``n`` too.
    ld
        A matrix or genotypes, as a file; a square array; a :class:`GenotypeLD`; or a source from ``open_ld``.
    region
        As in ``"19:44900000-45900000"``. Without it, the locus is the whole file or else the span of the LD.
    n, cases, controls
        The sample size, or the two counts that give the effective size. They replace the file's largest n.
    in_sample, reference_size, statistic
        As for :class:`Locus`. The size of a panel of genotypes is known without being given.
    weights
        The column of prior weights; or a file of them, as FILE or FILE:COLUMN, which may hold ``{chromosome}``.
    columns, trait
        As for :func:`read_sumstats`.
    keep
        The people to use from a file of genotypes: a file that lists them, or their ids.
    min_maf, min_info
        Drop variants that are rarer, or less well imputed.
    condition_on
        Ids of variants known to be causal.
    match_by
        ``"position"``, ``"id"`` or ``"order"``. By default the first that both inputs allow.
    ld_variants
        The variants of a matrix, in its order: a file such as a .bim, a table, or a list of ids.
    dataset
        The row to use of a FINEMAP master file, from 1.
    """
    options = LocusOptions(
        n=n,
        cases=cases,
        controls=controls,
        in_sample=bool(in_sample),
        reference_size=reference_size,
        statistic=statistic,
        weights=weights,  # type: ignore[arg-type]
        min_maf=min_maf,
        min_info=min_info,
        condition_on=(condition_on,) if isinstance(condition_on, str) else tuple(condition_on),
        match_by=match_by,
    )
    place = None if region is None else Region.parse(region)
    arguments = asdict(options) | {"region": place and str(place), "columns": columns and dict(columns)}
    arguments |= {"trait": trait, "dataset": dataset}
    data = {"sumstats": sumstats, "ld": ld, "keep": keep, "ld_variants": ld_variants}
    files = {"sumstats": sumstats}
    if isinstance(sumstats, str | os.PathLike) and is_master(Path(sumstats)):
        named = read_master(Path(sumstats), dataset)
        files = {"master": sumstats, "sumstats": named.z}
        sumstats, ld = named.z, sumstats if ld is None else ld
    if isinstance(ld, str | os.PathLike) and is_master(Path(ld)):
        files["master"] = ld
        if options.n is None and options.cases is None:
            options = replace(options, n=read_master(Path(ld), dataset).n)
    if ld is None:
        raise InputError("The LD is missing. Give --ld: a matrix of correlations, or a file of genotypes.")

    source = open_ld(
        ld, ld_variants=ld_variants, keep=keep, dataset=dataset, chromosome=place.chromosome if place else None
    )
    reading = {"columns": columns, "trait": trait, "extra_columns": list(filter(None, [options.weights_column]))}
    if match_by == "order" or not source.labelled:
        table, source = _in_order(sumstats, source, place, reading)
    elif place is None:
        table, place = _without_region(sumstats, source, reading)
    else:
        table = load_sumstats(sumstats, region=place, keep_ids=_ids(source, place), **reading)
    locus = build_locus(table, source, options, region=place)
    locus.provenance |= record("read_locus", arguments, data, files, source)
    return with_weights(locus, options.weights_file) if options.weights_file else locus


def reread(provenance: Mapping[str, Any]) -> Locus:
    """Build again the locus that a saved fit records, if its files are still there and unchanged."""
    call = provenance.get("read")
    if not call:
        raise InputError("This locus was not read from files alone, so it cannot be read again. Fit it afresh.")
    check_unchanged(provenance["inputs"])
    readers: dict[str, Any] = {"read_locus": read_locus, "read_individuals": read_individuals}
    locus = readers[call["function"]](**call["arguments"])
    now, then = locus.provenance["ld"], provenance["ld"]
    if now.get("data_crc32") != then.get("data_crc32") and now.get("phased", False) == then.get("phased", False):
        raise changed(locus.ld_name)
    known = {recorded["path"] for recorded in provenance["inputs"]}
    if new := next((found["path"] for found in locus.provenance["inputs"] if found["path"] not in known), None):
        raise InputError(f"{new} was not there when the locus was first read. Move it away, or fit the locus again.")
    return locus


def _ids(source: LDSource, region: Region | None) -> Iterator[str]:
    """Listed only if they are asked for, as they are when the statistics have no positions."""
    ids = source.variants(region)["variant_id"].drop_nulls()
    yield from ids.append(without_alleles(ids)).unique()


def _in_order(
    sumstats: Any, source: LDSource, region: Region | None, reading: dict[str, Any]
) -> tuple[Sumstats, LDSource]:
    """A matrix without labels belongs to the rows in the region, or else to the whole file."""
    table = load_sumstats(sumstats, region=region, **reading)
    if region is not None and len(table.table) != len(source.variants(region)):
        whole = load_sumstats(sumstats, **reading).table
        if len(whole) == len(source.table):
            rows = within(whole.with_row_index("row"), region)["row"]
            return replace(table, table=whole[rows]), source.holding(source.table[rows])
    return table, source


def _without_region(sumstats: Any, source: LDSource, reading: dict[str, Any]) -> tuple[Sumstats, Region | None]:
    """The whole file if it is one locus, or else the part of it that the LD covers."""
    path = Path(sumstats) if isinstance(sumstats, str | os.PathLike) else None
    large = path is not None and path.is_file() and path.stat().st_size > WHOLE_STUDY_BYTES
    if not large:
        whole = load_sumstats(sumstats, **reading)
        if is_one_locus(whole.table) and (whole.table["position"].count() or len(whole.table) <= MAX_UNPLACED_VARIANTS):
            return whole, None
    region = source.span()
    if region is None and source.kind == "matrix":
        named = load_sumstats(sumstats, keep_ids=_ids(source, None), **reading)
        if named.table["position"].count() == 0:
            return named, None
        region = span(named.table)
    if region is None or region.end - region.start > MAX_UNSTATED_SPAN_BP:
        if large or not has_few_peaks(whole.table):
            raise too_wide(str(path or "The table of statistics"))
        doubt = Doubt(
            f"{whole.name} spans over {MAX_UNSTATED_SPAN_BP // 10**6} Mb, and was fitted as one locus. "
            "To fit its peaks apart, give --region or use finelocus scan.",
            "wide_region",
        )
        return replace(whole, warnings=(*whole.warnings, doubt)), None
    part = load_sumstats(sumstats, region=region, keep_ids=_ids(source, region), **reading)
    return replace(part, notes=(*part.notes, f"The locus is {region}, the span of the LD.")), region
