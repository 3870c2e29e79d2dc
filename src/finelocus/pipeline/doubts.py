"""What could change a scan's conclusions, worst first, with the loci that each doubt touches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from finelocus.doubts import Doubt, ranked

MAX_NAMED = 5
MIN_LOCI_TO_LEARN = 50

# The kinds that the scan's tables show, each with the loci that it touches and one sentence for them all.
_OF_TABLES = {
    "ld_failed": (
        pl.col("ld_check") == "fail",
        "The statistics contradict the LD at {}. Trust no set there but the strongest, and check that the LD is from "
        "the study's population.",
    ),
    "lead_dropped": (
        pl.col("lost_z") > pl.col("lead_z").abs(),
        "The strongest variant could not be fine-mapped at {}, so the sets there may miss the cause.",
    ),
    "not_converged": (
        ~pl.col("converged"),
        "The sampler did not converge at {}, so the PIPs there are rough. Raise --max-sweeps.",
    ),
    "ld_doubtful": (
        pl.col("ld_check") == "warn",
        "The statistics fit the LD poorly at {}, so weaker signals there may be false. A larger or closer panel would "
        "help.",
    ),
    "no_set": (
        (pl.col("n_significant") > 0) & (pl.col("n_credible_sets") == 0),
        "There is a significant variant but no credible set at {}. The report and signals.tsv give the reason, and "
        "the best partial set.",
    ),
}


def scan_doubts(fitted: pl.DataFrame, own: Mapping[str, Sequence[Doubt]], unmapped: pl.DataFrame) -> list[Doubt]:
    """Each kind once, worst first. ``fitted`` is those rows of ``loci.tsv``, and ``own`` gives each one's doubts."""
    lost = unmapped.group_by("locus").agg(lost_z=pl.col("z").fill_nan(None).abs().max())
    loci = fitted.join(lost, on="locus", how="left").sort(pl.col("lead_z").abs(), "locus", descending=[True, False])
    found = [
        Doubt(text.format(_named(names, len(loci))), kind)
        for kind, (which, text) in _OF_TABLES.items()
        if (names := loci.filter(which)["locus"].to_list())
    ]
    if len(unmapped):
        names = loci.drop_nulls("lost_z")["locus"].to_list()
        where = f", among them some at {_named(names, len(loci))}" if names else ""
        text = (
            f"Of the significant variants, {len(unmapped):,} could not be fine-mapped{where}. If one is causal, the "
            "sets miss it. The report and unmapped.tsv list them."
        )
        found.append(Doubt(text, "associated_dropped"))
    # A locus with no sign of a signal has no conclusion for its own doubts to change.
    names = loci.filter((pl.col("n_significant") > 0) | (pl.col("n_credible_sets") > 0))["locus"].to_list()
    told = (*_OF_TABLES, "associated_dropped")
    rest = {name: [doubt for doubt in own[name] if doubt.kind not in told] for name in names}
    return ranked(found + by_kind(rest, len(loci)))


def by_kind(own: Mapping[str, Sequence[Doubt]], n_loci: int) -> list[Doubt]:
    """One doubt for each kind and weight, which names its loci and has the words of the first."""
    groups: dict[tuple[str, ...], dict[str, Doubt]] = {}
    for name, doubts in own.items():
        for doubt in doubts:
            unclassed = doubt if doubt.kind == "other" else ""  # these have nothing in common, so each stands alone
            groups.setdefault((doubt.kind, doubt.weight, unclassed), {}).setdefault(name, doubt)
    found = []
    for examples in groups.values():
        first, doubt = next(iter(examples.items()))
        as_at = f", as at {first}" * (len(set(examples.values())) > 1)
        found.append(doubt.about(f"At {_named(list(examples), n_loci)}{as_at}"))
    return found


def few_loci(n_loci: int) -> str | None:
    """The caution that goes with priors learned from so many loci."""
    if n_loci >= MIN_LOCI_TO_LEARN:
        return None
    return (
        f"The learned priors rest on only {n_loci} {'locus' if n_loci == 1 else 'loci'}, so they are rough, and "
        f"partly an echo of those loci. With fewer than {MIN_LOCI_TO_LEARN}, keep the defaults."
    )


def why_no_loci(overview: pl.DataFrame, n_unmapped: int, threshold: float) -> str:
    if n_unmapped:
        return "There are no loci, because no significant variant can be used. unmapped.tsv gives the reasons."
    text = f"There are no loci, because no variant has p below {threshold:g}."
    if len(overview):
        chromosome, position, log_p = overview.sort("neg_log10_p").row(-1)
        text += f" The strongest has p = {10**-log_p:.1e}, at {chromosome}:{position}."
    return text + " To fit weaker peaks, raise --p-threshold or give --regions."


def _named(names: Sequence[str], n_fitted: int) -> str:
    if len(names) == 1:
        return names[0]
    if len(names) == n_fitted:
        return f"all {n_fitted:,} loci"
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return f"{len(names):,} of the {n_fitted:,} loci ({', '.join(names[:MAX_NAMED])}{more})"
