"""The page for a scan: an overview, a table of loci, and the views of as many loci as fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from finelocus.doubts import Doubt
from finelocus.io.genes import read_genes
from finelocus.report.geometry import Genes
from finelocus.report.joint import joint_view
from finelocus.report.locus import MIN_VARIANTS, locus_view
from finelocus.report.page import pack, render
from finelocus.report.payload import shortened
from finelocus.report.privacy import without_folders
from finelocus.report.wording import counted, listed, place
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.results.pvalues import neg_log10_p
from finelocus.sensitivity.spread import Sensitivity

SMALL_SCAN = 50  # loci, up to which those without a signal have a view too
VARIANTS_PER_VIEW, VARIANTS_PER_PAGE = 2000, 80_000  # beside those that matter to a result
MAX_VIEW_BYTES = 100_000_000  # of all views together, which a browser still opens at once
MAX_UNMAPPED = 10_000  # the strongest are listed

_LOCUS_COLUMNS = (
    *("locus", "chromosome", "start", "end", "status", "reason", "trait", "n_used", "lead", "lead_position", "log_p"),
    *("expected_count", "n_signals", "n_credible_sets", "max_pip", "ld_check", "converged", "warnings"),
)
_SET_COLUMNS = "locus", "credible_set", "lead", "size", "coverage", "min_abs_r", "members"
_UNMAPPED_COLUMNS = "variant_id", "chromosome", "position", "trait", "z", "reason"

FitOf = Callable[[str], Fit | JointFit]
SensitivityOf = Callable[[Any], Sensitivity | None]


def render_scan(
    loci: pl.DataFrame,
    overview: pl.DataFrame,
    fit_of: FitOf,
    *,
    sensitivity_of: SensitivityOf = lambda fit: None,
    credible_sets: pl.DataFrame | None = None,
    unmapped: pl.DataFrame | None = None,
    enrichment: pl.DataFrame | None = None,
    enrichment_note: str | None = None,
    learned_prior: pl.DataFrame | None = None,
    n_learned: int | None = None,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
    inputs: Sequence[Mapping[str, Any]] = (),
    threshold: float | None = 5e-8,
    genes: Genes = None,
    title: str | None = None,
) -> str:
    """One self-contained HTML page about a scan.

    Parameters
    ----------
    loci, credible_sets, unmapped, enrichment
        The scan's tables of those names.
    enrichment_note
        Whether the enrichments were used, and on what evidence.
    overview
        Points for the genome-wide figure: chromosome, position and neg_log10_p.
    fit_of
        Gives the fit or joint fit of a locus, by name. In a large scan it is called only for loci with a signal.
    sensitivity_of
        Gives a fit's sensitivity, if it has one.
    learned_prior, n_learned
        The count prior that the loci suggest: k, prior, learned and learned_se. The number of loci behind it.
    inputs
        The record of each input file.
    threshold
        The p-value that defined the loci.
    """
    loci = loci.with_columns(log_p=pl.Series(neg_log10_p(loci["lead_z"].cast(float).to_numpy()), nan_to_null=True))
    overview = overview.select("chromosome", "position", "neg_log10_p").drop_nulls()
    fitted, (views, n_left_out) = loci.filter(status="ok"), _views(loci, fit_of, sensitivity_of, genes)
    unmapped = pl.DataFrame() if unmapped is None else unmapped
    if not unmapped.is_empty():
        unmapped = unmapped.sort(pl.col("z").abs(), descending=True, nulls_last=True, maintain_order=True)
    data = {
        "loci": _for_page(loci, _LOCUS_COLUMNS, inputs),
        "overview": overview.with_columns(pl.selectors.float().round(2)),
        "sets": _for_page(pl.DataFrame() if credible_sets is None else credible_sets, _SET_COLUMNS, inputs),
        "unmapped": _for_page(unmapped.head(MAX_UNMAPPED), _UNMAPPED_COLUMNS, inputs),
        "learned": None if learned_prior is None or learned_prior.is_empty() else learned_prior,
        "enrichment": None if enrichment is None or enrichment["se"].has_nulls() else enrichment,
        "significant": -math.log10(threshold) if threshold else None,
    }
    return render(
        "scan.html",
        title=title or f"A scan of {counted(len(loci), 'locus', 'loci')}",
        inputs=inputs,
        n_loci=len(loci),
        n_fitted=len(fitted),
        n_sets=fitted["n_credible_sets"].sum(),
        n_with_set=len(fitted.filter(pl.col("n_credible_sets") > 0)),
        n_with_several=len(fitted.filter(pl.col("n_credible_sets") > 1)),
        n_resolved=len(fitted.filter(pl.col("max_pip") >= 0.9)),
        n_doubted=loci["warnings"].count() + loci["reason"].count(),
        n_unmapped=len(unmapped),
        n_only_with_weights=credible_sets["only_with_weights"].sum()
        if credible_sets is not None and "only_with_weights" in credible_sets.columns
        else 0,
        max_unmapped=MAX_UNMAPPED,
        why_none=None if len(fitted) else _why_none(overview, threshold, len(loci)),
        doubts=[*_unfitted(loci), *warnings],
        notes=notes,
        enrichment_note=enrichment_note,
        enrichment=[] if enrichment is None else enrichment.to_dicts(),
        has_learned=data["learned"] is not None,
        n_learned=n_learned,
        views=views,
        n_left_out=n_left_out,
        packed=pack(data),
    )


def _views(
    loci: pl.DataFrame, fit_of: FitOf, sensitivity_of: SensitivityOf, genes: Genes
) -> tuple[list[tuple[int, str]], int]:
    """Each packed view, with its row of ``loci``; and how many loci with a signal found no room."""
    table = genes if genes is None or isinstance(genes, pl.DataFrame) else read_genes(genes)
    wanted = loci.with_row_index("row").filter(status="ok")
    if len(wanted) > SMALL_SCAN:
        wanted = wanted.filter(pl.max_horizontal(pl.col("^n_(signals|credible_sets)$")) > 0)
    wanted = wanted.sort(pl.col("n_credible_sets") > 0, "log_p", descending=True, nulls_last=True, maintain_order=True)
    most = min(max(VARIANTS_PER_PAGE // max(len(wanted), 1), MIN_VARIANTS), VARIANTS_PER_VIEW)
    views, size = [], 0
    for row, name in wanted.select("row", "locus").rows():
        fit = fit_of(name)
        options: dict[str, Any] = {"sensitivity": sensitivity_of(fit), "genes": table, "max_variants": most}
        fit = getattr(fit, "joint", fit)
        view = joint_view(fit, **options) if isinstance(fit, JointFit) else locus_view(fit, **options)
        views.append((row, packed := pack(view.whole)))
        if (size := size + len(packed)) > MAX_VIEW_BYTES:
            break
    return views, len(wanted) - len(views)


def _why_none(overview: pl.DataFrame, threshold: float | None, n_loci: int) -> str:
    """Why a scan fitted nothing."""
    if threshold and not overview.is_empty():
        best = overview.sort("neg_log10_p").row(-1, named=True)
        if best["neg_log10_p"] < -math.log10(threshold):
            return (
                f"No variant is significant at p < {threshold:g}. The strongest, at {place(best)}, has "
                f"p = {10 ** -best['neg_log10_p']:.2g}. To fit weaker loci, raise --p-threshold."
            )
    if n_loci:
        return "Every locus failed or was skipped, for the reasons below."
    if overview.is_empty():
        return "The input has no variant with both a position and a statistic."
    return "Its significant variants lie outside the regions that could be fitted."


def _unfitted(loci: pl.DataFrame) -> list[Doubt]:
    return [
        Doubt(f"{counted(len(names), 'locus', 'loci')} {what}: {listed(names)}.", "not_fitted")
        for status, what in (("failed", "could not be fitted"), ("skipped", "had to be skipped"))
        if (names := loci.filter(status=status)["locus"].to_list())
    ]


def _for_page(table: pl.DataFrame, names: Sequence[str], inputs: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """These columns, null where the table lacks them, with short numbers and with no folder in a message."""
    columns = []
    for name in names:
        column = table.get_column(name, default=pl.Series(name, [None] * len(table), pl.String))
        if column.dtype.is_float():
            column = pl.Series(name, shortened(column.to_numpy(), 3))
        elif name in ("reason", "warnings"):
            column = pl.Series(name, [text and without_folders(text, inputs) for text in column], pl.String)
        columns.append(column)
    return pl.DataFrame(columns)
