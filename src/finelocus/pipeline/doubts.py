"""What could change a scan's conclusions, worst first, with the loci that each doubt touches."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import polars as pl

MAX_NAMED = 5
KIND_WORDS = 5  # two warnings are of a kind if they begin with the same plain words
MIN_LOCI_TO_LEARN = 50

_VERDICT, _NO_SET = pl.col("ld_check"), (pl.col("n_significant") > 0) & (pl.col("n_credible_sets") == 0)
_KINDS = {
    "The statistics contradict the LD at {}. Trust no set there but the strongest, and check that the LD is from the "
    "study's population.": _VERDICT == "fail",
    "The strongest variant could not be fine-mapped at {}, so the sets there may miss the cause. unmapped.tsv gives "
    "the reason.": pl.col("lead_lost"),
    "The sampler did not converge at {}, so the PIPs there are rough. Raise --max-sweeps.": ~pl.col("converged"),
    "The statistics fit the LD poorly at {}, so weaker signals there may be false. A larger or closer panel would "
    "help.": _VERDICT == "warn",
    "There is a significant variant but no credible set at {}. signals.tsv gives the reason.": _NO_SET,
}
_TOLD_ABOVE = re.compile(r"LD fails its check|before it converged|is the lead variant, but")


def doubts(fitted: pl.DataFrame, warnings: Mapping[str, Sequence[str]], unmapped: pl.DataFrame) -> list[str]:
    """``fitted`` is those rows of ``loci.tsv``, and ``warnings`` gives each one's own."""
    lost = unmapped.group_by("locus").agg(lost_z=pl.col("z").fill_nan(None).abs().max())
    strength = pl.col("lead_z").abs()
    loci = fitted.join(lost, on="locus", how="left").with_columns(lead_lost=pl.col("lost_z") > strength)
    loci = loci.sort(strength, "locus", descending=[True, False])
    touched = {text: loci.filter(which)["locus"].to_list() for text, which in _KINDS.items()}
    found = [text.format(_named(names, len(loci))) for text, names in touched.items() if names]
    if len(unmapped):
        found.append(f"Of the significant variants, {len(unmapped):,} could not be fine-mapped. See unmapped.tsv.")
    kinds: dict[tuple[str, ...], dict[str, str]] = {}
    # A locus with no sign of a signal has no conclusion for its own warnings to change.
    for name in loci.filter((pl.col("n_significant") > 0) | (pl.col("n_credible_sets") > 0))["locus"]:
        for warning in warnings[name]:
            if not _TOLD_ABOVE.search(warning):
                words = [word for word in warning.split() if word.isalpha()]
                kinds.setdefault(tuple(words[:KIND_WORDS]), {}).setdefault(name, warning)
    for examples in kinds.values():
        first, text = next(iter(examples.items()))
        alike = len(set(examples.values())) == 1
        found.append(f"At {_named(list(examples), len(loci))}{'' if alike else f', as at {first}'}: {text}")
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
