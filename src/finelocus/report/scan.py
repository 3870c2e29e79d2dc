"""The page for a scan: an overview, a table of loci, and the views of as many loci as fit."""

import math
from collections.abc import Callable, Sequence

import polars as pl

from finelocus.io.genes import read_genes
from finelocus.report.locus import Genes, locus_view
from finelocus.report.page import pack, render
from finelocus.report.wording import counted
from finelocus.results.fit import Fit
from finelocus.results.pvalues import neg_log10_p
from finelocus.sensitivity.spread import Sensitivity

MAX_VIEWS = 500
MAX_VIEW_BYTES = 50_000_000  # of all views together
VARIANTS_PER_VIEW = 2000
MAX_NAMED = 5  # loci in one sentence

_SET_COLUMNS = "locus", "credible_set", "lead", "size", "coverage", "min_abs_r"

SensitivityOf = Callable[[Fit], Sensitivity | None]


def render_scan(
    loci: pl.DataFrame,
    overview: pl.DataFrame,
    fit_of: Callable[[str], Fit],
    *,
    sensitivity_of: SensitivityOf = lambda fit: None,
    credible_sets: pl.DataFrame | None = None,
    learned_prior: pl.DataFrame | None = None,
    n_learned: int | None = None,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
    threshold: float | None = 5e-8,
    genes: Genes = None,
    title: str | None = None,
) -> str:
    """One self-contained HTML page about a scan.

    Parameters
    ----------
    loci, credible_sets
        The scan's ``loci.tsv`` and ``credible_sets.tsv``.
    overview
        Points for the genome-wide figure: chromosome, position and neg_log10_p.
    fit_of
        Gives the fit of a locus, by name. It is called for the strongest loci first, until the page is full.
    sensitivity_of
        Gives a fit's sensitivity, if it has one.
    learned_prior, n_learned
        The count prior that the loci suggest: k, prior, learned and learned_se. The number of loci behind it.
    threshold
        The p-value that defined the loci.
    """
    loci = loci.with_columns(log_p=pl.Series(neg_log10_p(loci["lead_z"].cast(float).to_numpy()), nan_to_null=True))
    fitted, views = loci.filter(status="ok"), _views(loci, fit_of, sensitivity_of, genes)
    data = {
        "loci": _rounded(loci),
        "overview": _rounded(overview.select("chromosome", "position", "neg_log10_p").drop_nulls()),
        "sets": None if credible_sets is None else _rounded(credible_sets.select(_SET_COLUMNS)),
        "learned": None if learned_prior is None or learned_prior.is_empty() else _rounded(learned_prior),
        "significant": -math.log10(threshold) if threshold else None,
    }
    return render(
        "scan.html",
        title=title or f"A scan of {counted(len(loci), 'locus', 'loci')}",
        n_loci=len(loci),
        n_fitted=len(fitted),
        n_sets=fitted["n_credible_sets"].sum(),
        n_with_set=len(fitted.filter(pl.col("n_credible_sets") > 0)),
        n_with_several=len(fitted.filter(pl.col("n_credible_sets") > 1)),
        n_resolved=len(fitted.filter(pl.col("max_pip") >= 0.9)),
        doubts=[*_unfitted(loci), *warnings],
        notes=notes,
        has_learned=data["learned"] is not None,
        n_learned=n_learned,
        views=views,
        packed=pack(data),
    )


def _views(
    loci: pl.DataFrame, fit_of: Callable[[str], Fit], sensitivity_of: SensitivityOf, genes: Genes
) -> list[tuple[int, str]]:
    """Each packed view, with its row of ``loci``."""
    table = genes if genes is None or isinstance(genes, pl.DataFrame) else read_genes(genes)
    fitted = loci.with_row_index("row").filter(status="ok")
    ranked = fitted.sort(pl.col("n_credible_sets") > 0, "log_p", descending=True, nulls_last=True, maintain_order=True)
    views, size = [], 0
    for row, name in ranked.select("row", "locus").head(MAX_VIEWS).rows():
        fit = fit_of(name)
        packed = locus_view(fit, sensitivity=sensitivity_of(fit), genes=table, max_variants=VARIANTS_PER_VIEW).packed()
        views.append((row, packed))
        if (size := size + len(packed)) > MAX_VIEW_BYTES:
            break
    return views


def _unfitted(loci: pl.DataFrame) -> list[str]:
    sentences = []
    for status, what in (("failed", "could not be fitted"), ("skipped", "had to be skipped")):
        if names := loci.filter(status=status)["locus"].to_list():
            more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
            sentences.append(f"{counted(len(names), 'locus', 'loci')} {what}: {', '.join(names[:MAX_NAMED])}{more}.")
    return sentences


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.selectors.float().round(4))
