"""Expressions for what a file says about the people: sample size and allele frequency."""

import polars as pl

from finelocus.io.sumstats.columns import Columns, text_of
from finelocus.io.sumstats.formats import BINARY_SIGNS, FREQUENCY_OF, GENERIC, UNLABELLED_FREQUENCY


def sample_size(columns: Columns) -> pl.Expr:
    """Each row's size from the best source that it has. For a binary trait that is 4 / (1/cases + 1/controls)."""
    stated, total = columns.metadata, columns.number("n")
    options: dict[str, pl.Expr] = {}
    if "n" not in columns.named or not columns.has("n"):
        if columns.has("n_effective"):
            name, size = columns.name("n_effective"), columns.number("n_effective")
            if _is_halved(columns):
                name, size = f"twice {name}, which is half the effective size", 2 * size
            options[name] = size
        if columns.has("n_effective_half"):
            options[f"twice {columns.name('n_effective_half')}"] = 2 * columns.number("n_effective_half")
        if columns.has("cases") and columns.has("controls", "n") and _may_count_cases(columns):
            other = columns.name("controls" if columns.has("controls") else "n")
            options[f"the effective size from {columns.name('cases')} and {other}"] = _effective(*_counts(columns))
        if stated.cases and stated.controls:
            everybody = stated.cases + stated.controls
            label = f"the effective size of {stated.cases:,.0f} cases and {stated.controls:,.0f} controls"
            share = total.fill_null(everybody) / everybody
            options[f"{label}, from {stated.origin}"] = share * _effective(
                pl.lit(stated.cases), pl.lit(stated.controls)
            )
    if columns.has("n") and (_is_filled(columns, "n") or columns.source.sample is None):
        options[columns.name("n")] = total
    if columns.has("allele_number"):
        options[f"half of {columns.name('allele_number')}"] = columns.number("allele_number") / 2
    if stated.total:
        options[f"{stated.total:,.0f}, from {stated.origin}"] = pl.lit(stated.total)
    if columns.has("studies"):
        columns.notes.append(f"{columns.name('studies')} is the number of studies, not of people.")
    if options:
        columns.notes.append(f"The sample size is {next(iter(options))}.")
    return pl.coalesce(pl.when((size > 0) & size.is_finite()).then(size) for size in [*options.values(), total])


def is_binary(columns: Columns) -> bool:
    """Whether the trait is one of cases and controls, or of events."""
    stated, names = columns.metadata, columns.find(BINARY_SIGNS)
    names += [columns.name(role) for role in ("odds_ratio", "case_frequency", "n_effective_half") if columns.has(role)]
    counts_both = (stated.cases and stated.controls) or _in_head(columns, _effective(*_counts(columns)).max())
    return bool(stated.binary or counts_both or any(len(columns.sample(name)) for name in names))


def _in_head(columns: Columns, summary: pl.Expr) -> float | None:
    return columns.source.head.select(summary).item()


def _may_count_cases(columns: Columns) -> bool:
    """For a quantitative trait some tools count nobody as a case, and others everybody."""
    return _is_filled(columns, "cases") and (columns.roles["cases"] != columns.roles["n"] or is_binary(columns))


def _is_halved(columns: Columns) -> bool:
    """Some consortia call 2 / (1/cases + 1/controls) Neff.

    Summed over cohorts, the effective size is somewhat below that of the pooled counts, and far below if the cohorts
    are unevenly balanced. There the standard errors decide, as se² = 4 / (2 f (1 - f) n) for a log odds ratio.
    """
    if "n_effective" in columns.named or not is_binary(columns):
        return False
    size, stated = columns.number("n_effective"), columns.metadata
    share = _in_head(columns, (size / _effective(*_counts(columns))).median())
    if share is None and stated.cases and stated.controls:
        share = _in_head(columns, size.max() / _effective(pl.lit(stated.cases), pl.lit(stated.controls)))
    maf = frequencies(columns, {})["maf"]
    implied = 2 / (maf * (1 - maf) * columns.number("se") ** 2 * columns.number("info").fill_null(1))
    excess = _in_head(columns, pl.when(maf > 0.01).then(implied / size).median()) or 0
    if share is not None and share > 0.4:
        return share < 0.51 and not 0.8 < excess < 1.2
    return 1.5 < excess < 2.6


def _is_filled(columns: Columns, role: str) -> bool:
    return len(columns.sample(columns.name(role))) > 0


def _effective(cases: pl.Expr, controls: pl.Expr) -> pl.Expr:
    return pl.when((cases > 0) & (controls > 0)).then(4 / (1 / cases + 1 / controls))


def _counts(columns: Columns) -> tuple[pl.Expr, pl.Expr]:
    cases = columns.number("cases")
    return cases, columns.number("controls").fill_null(columns.number("n") - cases)


def frequencies(columns: Columns, variants: dict[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Return the effect allele's frequency, null unless it is surely that, and the minor allele's."""
    value, is_effect_alleles = _frequency(columns, variants)
    value, maf = (pl.when(share.is_between(0, 1)).then(share) for share in (value, columns.number("maf")))
    either = pl.coalesce(value, maf)
    return {
        "frequency": value if is_effect_alleles else pl.lit(None, pl.Float64),
        "maf": pl.min_horizontal(either, 1 - either),
    }


def _frequency(columns: Columns, variants: dict[str, pl.Expr]) -> tuple[pl.Expr, bool]:
    """Return some allele's frequency, and whether it is the effect allele's."""
    if columns.has("frequency") or "frequency" in columns.named:
        return columns.number("frequency"), True
    for alleles, names in FREQUENCY_OF.items():
        if columns.find(alleles) and columns.find(names) and "effect_allele" in variants:
            allele, value = (
                text_of(columns.find(alleles)[0]).str.to_uppercase(),
                columns.number_in(columns.find(names)[0]),
            )
            return pl.when(allele == variants["effect_allele"]).then(value).otherwise(1 - value), True
    # The rest follow the allele that the tool counted, which is in doubt if the user had to name it.
    trusted = columns.effect_allele_known and not ("effect_allele" in columns.named and columns.format is not GENERIC)
    if names_found := columns.find(UNLABELLED_FREQUENCY):
        sample = columns.sample(names_found[0]).cast(pl.Float64, strict=False)
        looks_minor = len(sample) >= 100 and not (sample > 0.5).any()
        return columns.number_in(names_found[0]), trusted and not looks_minor
    if columns.has("allele_count"):
        return columns.number("allele_count") / columns.number("allele_number").fill_null(
            2 * columns.number("n")
        ), trusted
    cases, controls = _counts(columns)
    cases, controls = cases.fill_null(columns.metadata.cases or 0), controls.fill_null(columns.metadata.controls or 1)
    in_cases, in_controls = columns.number("case_frequency"), columns.number("control_frequency")
    return pl.coalesce((cases * in_cases + controls * in_controls) / (cases + controls), in_controls), trusted
