"""From summary statistics and an open source of LD to a locus."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.ld import LDSource
from finelocus.io.ld.variants import span, within
from finelocus.io.region import Region
from finelocus.io.sumstats import Sumstats, require_strongest
from finelocus.io.sumstats.read import HINTS
from finelocus.ld import HaplotypeLD
from finelocus.locus import DROPPED, GENOME_WIDE_Z, MAX_VARIANTS, Locus
from finelocus.prepare.harmonise import Harmonised, harmonise
from finelocus.prepare.options import LocusOptions
from finelocus.prepare.pairing import Pairing, find_pairing
from finelocus.prepare.sample_size import sample_size

MAX_UNSTATED_SPAN_BP = 12_000_000  # wider than the extended MHC; with a region, any width is taken
MAX_REPEATED = 0.2  # share of variants with several results; sites whose alleles are not given explain a few
MAX_PEAKS = 12  # megabases with a significant variant, in a wider file that is still taken for one locus
NOTABLE_Z = 3.0  # below which a variant's sign can change no conclusion


def build_locus(
    sumstats: Sumstats, source: LDSource, options: LocusOptions | None = None, *, region: Region | None = None
) -> Locus:
    """Line up every row of ``sumstats`` with the source. ``region`` is the one by which the rows were chosen, if any.

    Loci built from ``source.in_memory(region)`` share one copy of its LD.
    """
    options = options or LocusOptions()
    table, name = _checked(sumstats, options), sumstats.name
    table, pairing = _pairing(table, sumstats, source, options, region)
    if region is None and table["position"].is_null().all():
        _require_one_locus(pairing, name)
    harmonised = harmonise(table, sumstats, pairing, source, options)
    table = drop_rare(_with_panel(harmonised, source), options.min_maf, name)
    size = sample_size(table, name, options, sumstats.binary)

    notes = [*sumstats.notes, *source.notes, *_summary(table, pairing), *harmonised.notes, *size.notes]
    if source.kind == "genotypes":
        notes += notes_on_x(table)
    warnings = [
        *sumstats.warnings,
        *source.warnings,
        *pairing.warnings,
        *harmonised.warnings,
        *_doubts(table),
        *size.warnings,
    ]
    people = harmonised.panel.ld.n_people or source.n_people
    stated_by_file = people if harmonised.panel.ld.n_people is None and not options.in_sample else None
    if phased := isinstance(harmonised.panel.ld, HaplotypeLD):
        notes.append(f"{source.name} is phased, so the LD is that of its haplotypes.")
    has_effects = table["se"].count() > 0 and table["beta"].count() > 0
    return Locus(
        table["z"].to_numpy(),
        beta=table["beta"].to_numpy() if has_effects else None,
        se=table["se"].to_numpy() if has_effects else None,
        ld=harmonised.panel.ld,
        n=size.n,
        in_sample=options.in_sample,
        reference_size=stated_by_file if options.reference_size is None else options.reference_size,
        statistic=options.statistic,
        variants=table.drop({*HINTS} - {"effect_is_alt"}, strict=False).with_columns(n=size.n),
        ld_index=harmonised.ld_index,
        ld_sign=harmonised.ld_sign,
        untested=harmonised.untested,
        binary=sumstats.binary or options.cases is not None,
        condition_on=rows_named(table, options.condition_on, name),
        warnings=warnings + _in_sample_doubt(options, people, float(size.n.max()), source),
        provenance={
            "notes": notes,
            "ld": {"kind": source.kind, "people": people, "phased": phased, "data_crc32": harmonised.panel.data_crc32},
        },
    )


def is_one_locus(table: pl.DataFrame) -> bool:
    """Whether variants lie close enough together to be taken whole, as they are if they have no positions."""
    positions = table["position"].drop_nulls().to_numpy()
    return table["chromosome"].drop_nulls().n_unique() <= 1 and (
        len(positions) == 0 or np.ptp(positions) <= MAX_UNSTATED_SPAN_BP
    )


def has_few_peaks(table: pl.DataFrame) -> bool:
    """Whether statistics lie on one chromosome, and have no more peaks than one locus could."""
    peaks = table.filter(pl.col("z").abs().fill_nan(0) >= GENOME_WIDE_Z)["position"] // 1_000_000
    return table["chromosome"].n_unique() == 1 and table["position"].count() > 0 and peaks.n_unique() <= MAX_PEAKS


def too_wide(name: str) -> InputError:
    return InputError(
        f"{name} covers more than one locus (over {MAX_UNSTATED_SPAN_BP // 10**6} Mb, or several chromosomes). "
        "Give --region CHR:START-END, or use finelocus scan for a whole study."
    )


def _require_one_locus(pairing: Pairing, name: str) -> None:
    if not is_one_locus(pairing.variants.join(pairing.pairs, left_on="row", right_on="second", how="semi")):
        raise too_wide(name)


def _checked(sumstats: Sumstats, options: LocusOptions) -> pl.DataFrame:
    """The table with its weights named, and with the rows marked that fail the filter on INFO."""
    table, name = sumstats.table.rechunk(), sumstats.name
    if len(table) > MAX_VARIANTS:
        raise InputError(f"{name}: {len(table):,} variants are over the limit of {MAX_VARIANTS:,}. Narrow the region.")
    if (traits := table["trait"].drop_nulls().unique(maintain_order=True)).len() > 1:
        raise InputError(f"{name} holds {len(traits):,} traits, such as {traits[0]}. Choose one with --trait.")
    _refuse_stacked_analyses(table, name)
    if options.weights_column is not None:
        if options.weights not in table.columns or not table[options.weights].dtype.is_numeric():
            raise InputError(
                f"{name} has no column of numbers called {options.weights}. Name one, or a file, with --weights."
            )
        table = table.with_columns(weight=pl.col(options.weights))
    if options.min_info is not None:
        if table["info"].count() == 0:
            raise InputError(f"{name} has no imputation score to filter by. Name its column, or leave out --min-info.")
        table = _dropping(table, pl.col("info") < options.min_info, f"INFO below {options.min_info:g}")
    require_strongest(table, name)
    return _dropping(table, ~pl.col("z").is_finite().fill_null(False), "missing or infinite statistic")


def _refuse_stacked_analyses(table: pl.DataFrame, name: str) -> None:
    """Keeping one row of each variant would mix the genes, tissues or tests of a file that holds several."""
    identity = "variant_id", "chromosome", "position", "effect_allele", "other_allele"
    variants = table.drop_nulls("z").group_by(identity, maintain_order=True).agg(results=pl.col("z").n_unique())
    repeated = variants.filter(pl.col("results") > 1)
    if len(repeated) >= max(5, MAX_REPEATED * len(variants)):
        raise InputError(
            f"{name} has several different results for {len(repeated):,} of {len(variants):,} variants, such as "
            f"{repeated['variant_id'][0]}, so it holds more than one trait or analysis. Choose one with "
            "--column trait=NAME --trait VALUE."
        )


def _dropping(table: pl.DataFrame, which: pl.Expr, reason: str) -> pl.DataFrame:
    status = pl.col("status")
    return table.with_columns(
        status=pl.when(which & ~status.str.starts_with(DROPPED)).then(pl.lit(DROPPED + reason)).otherwise(status)
    )


def drop_rare(table: pl.DataFrame, min_maf: float | None, name: str) -> pl.DataFrame:
    """Filter by the study's own frequency, or by the panel's for a variant that has none."""
    if min_maf is None:
        return table
    frequency = pl.coalesce(pl.col(c) for c in ("frequency", "maf", "panel_frequency") if c in table.columns)
    if table.select(frequency.count()).item() == 0:
        raise InputError(f"{name} and its LD give no frequency to filter by. Name its column, or leave out --min-maf.")
    return _dropping(table, pl.min_horizontal(frequency, 1 - frequency) < min_maf - 1e-12, f"MAF below {min_maf:g}")


def _pairing(
    table: pl.DataFrame, sumstats: Sumstats, source: LDSource, options: LocusOptions, region: Region | None
) -> tuple[pl.DataFrame, Pairing]:
    """Also settles which column holds the positions, and so which rows are in the region."""

    def find(table: pl.DataFrame, other_positions: tuple[str, ...]) -> Pairing:
        own = table if sumstats.ids_given else table.with_columns(variant_id=pl.lit(None, pl.String))
        others = {column: table[column] for column in other_positions}
        return find_pairing(own, sumstats.name, source, options.match_by, others, region)

    found = find(table, sumstats.alternative_positions)
    if found.positions is not None:
        table = table.with_columns(position=found.positions)
    if not sumstats.alternative_positions:
        return table, found
    inside = within(table, region).drop(sumstats.alternative_positions)
    if inside.is_empty():
        raise InputError(f"{sumstats.name} has no variants in {region} on the LD's genome build. Check the region.")
    return inside, found if len(inside) == len(table) else replace(
        find(inside, ()), route=found.route, warnings=found.warnings
    )


def _with_panel(harmonised: Harmonised, source: LDSource) -> pl.DataFrame:
    """Add the statuses and the panel's frequencies, and its positions if the statistics have none."""
    table = harmonised.table.with_columns(
        strand_flipped=pl.when(pl.Series(harmonised.ld_index >= 0)).then(pl.Series(harmonised.flipped)),
        status=pl.Series(harmonised.status.tolist(), dtype=pl.String),
        panel_frequency=pl.Series(harmonised.panel_frequency).fill_nan(None),
    )
    if source.knows_ref and "effect_is_alt" in table.columns:
        by_panel = pl.when(pl.Series(harmonised.ld_index >= 0)).then(pl.Series(harmonised.ld_sign > 0))
        table = table.with_columns(pl.col("effect_is_alt").fill_null(by_panel))
    matches = harmonised.matches
    for column in ("chromosome", "position"):
        if table[column].count() == 0 and len(matches):
            table = table.with_columns(table[column].scatter(matches["first"], matches[f"their_{column}"]))
    return table


def _summary(table: pl.DataFrame, pairing: Pairing) -> list[str]:
    counts = Counter(dict(table["status"].value_counts().sort("status").iter_rows()))
    kept = {status: count for status, count in counts.most_common() if not status.startswith(DROPPED)}
    changes = "; ".join(f"{count:,} {status}" for status, count in kept.items() if status != "ok")
    matched = f"{sum(kept.values()):,} of {len(table):,} variants were matched to the LD by {pairing.route}"
    return [f"{matched} ({changes})." if changes else f"{matched}."]


def _doubts(table: pl.DataFrame) -> list[str]:
    unresolved = table.filter(pl.col("status").str.starts_with("palindromic: unresolved"))
    if unresolved.is_empty():
        return []
    strongest = unresolved.row(unresolved["z"].abs().arg_max() or 0, named=True)
    return [
        Doubt(
            f"The strand of {len(unresolved):,} A/T or C/G variants could not be settled, so their signs may be wrong. "
            f"The strongest is {strongest['variant_id']} (z = {strongest['z']:.1f}).",
            "strand",
            None if abs(strongest["z"]) >= NOTABLE_Z else "note",
        )
    ]


def _in_sample_doubt(options: LocusOptions, people: int | None, n: float, source: LDSource) -> list[str]:
    if not options.in_sample or people is None or people > n / 2:
        return []
    return [
        Doubt(
            f"The LD was declared in-sample, but {source.name} has {people:,} people and the study {n:,.0f}. "
            "Unless it is the study's own, leave out --in-sample: LD taken as exact invents signals.",
            "not_in_sample",
        )
    ]


def notes_on_x(table: pl.DataFrame) -> list[str]:
    region = span(table)
    if region is None or region.chromosome != "X":
        return []
    return ["On chromosome X, haploid males are coded 0 or 2, like homozygous females."]


def rows_named(table: pl.DataFrame, ids: tuple[str, ...], name: str) -> list[int]:
    """The row of each id. Among rows that share an id, the one that was kept."""
    rows = []
    for variant in ids:
        named = table.with_row_index("row").filter(pl.col("variant_id") == variant)
        kept = named.filter(~pl.col("status").str.starts_with(DROPPED))
        if named.is_empty() or len(kept) > 1:
            raise InputError(
                f"Cannot condition on {variant}: {name} has {len(kept)} variants of that id in the locus. "
                f"Give an id that names one, such as {table['variant_id'][0]}."
            )
        rows.append((kept if len(kept) else named)["row"][0])
    return rows
