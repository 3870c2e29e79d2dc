"""The page for one locus."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from numpy.typing import ArrayLike

from finelocus.io.genes import genes_in, read_genes
from finelocus.io.region import Region
from finelocus.locus import DROPPED
from finelocus.report import methods
from finelocus.report.findings import findings, truth_sentences
from finelocus.report.page import pack, render
from finelocus.report.payload import locus_data
from finelocus.results.fit import Fit
from finelocus.sensitivity.spread import Sensitivity

MAX_VARIANTS = 100_000  # in one locus's page
MAX_LISTED = 25  # rows in a table that is not paged

Genes = str | os.PathLike[str] | pl.DataFrame | None


@dataclass(frozen=True)
class View:
    """A locus's part of a page, and the data that bring it to life."""

    html: Markup
    data: dict[str, Any]

    def packed(self) -> str:
        """For a page that shows one of many views at a time."""
        return pack({"html": self.html, **self.data})


def render_fit(
    fit: Fit,
    *,
    sensitivity: Sensitivity | None = None,
    genes: Genes = None,
    truth: ArrayLike | None = None,
    title: str | None = None,
) -> str:
    """One self-contained HTML page about a fit.

    Parameters
    ----------
    sensitivity
        What ``fit.sensitivity()`` returned.
    genes
        A GTF or BED file on the same genome build, or a table from ``finelocus.io.genes.read_genes``.
    truth
        Rows of the input that are known to be causal, as in a simulation.
    """
    view = locus_view(fit, sensitivity=sensitivity, genes=genes, truth=truth)
    return render("fit.html", title=title or default_title(fit), view=view.html, packed=pack(view.data))


def notebook_view(fit: Fit) -> str:
    """A short HTML summary, with no script."""
    return render("notebook.html", title=default_title(fit), fit=fit, findings=findings(fit))


def locus_view(
    fit: Fit,
    *,
    sensitivity: Sensitivity | None = None,
    genes: Genes = None,
    truth: ArrayLike | None = None,
    max_variants: int = MAX_VARIANTS,
    nested: bool = False,
) -> View:
    """A ``nested`` view goes in a joint fit's page, which has its own opening and methods."""
    causal = np.asarray([] if truth is None else truth, np.int64)
    data = locus_data(fit, causal, max_variants)
    data["genes"] = nearby = nearby_genes(genes, fit)
    variants, dropped = fit.variants, pl.col("status").str.starts_with(DROPPED)
    html = render(
        "locus.html",
        fit=fit,
        findings=findings(fit, sensitivity),
        truth=truth_sentences(fit, causal),
        sensitivity=sensitivity,
        n_genes=None if nearby is None else len(nearby),
        n_shown=len(data["variants"]),
        n_dropped=len(variants.filter(dropped)),
        statuses=variants.group_by("status").len().sort("len", "status", descending=[True, False]).rows(),
        members={s.number: variants[s.best_set.members[:MAX_LISTED]].to_dicts() for s in fit.signals},
        flagged=sorted(fit.ld_check.flagged, key=lambda flag: -flag.chi2)[:MAX_LISTED],
        ld_origin=methods.ld_origin(fit),
        sampler=methods.sampler(fit),
        methods=None if nested else methods.methods(fit),
        nested=nested,
        is_part=methods.is_part(fit),
        is_combined=methods.is_combined(fit),
    )
    return View(Markup(html), data)


def region_of(fit: Fit) -> Region | None:
    """The span of the variants, if they have places on one chromosome."""
    placed = fit.inputs.select("chromosome", "position").drop_nulls().filter(pl.col("position") >= 0)
    if placed["chromosome"].n_unique() != 1:
        return None
    positions = placed["position"].to_numpy()
    return Region(placed["chromosome"][0], int(positions.min()), int(positions.max()))


def default_title(fit: Fit) -> str:
    region = region_of(fit)
    if region is None:
        return f"A locus of {len(fit.pip):,} variants"
    return f"Chromosome {region.chromosome}: {region.start:,}–{region.end:,}"


def nearby_genes(genes: Genes, fit: Fit) -> pl.DataFrame | None:
    if genes is None:
        return None
    if (region := region_of(fit)) is None:
        return pl.DataFrame(schema={"name": str, "chromosome": str, "start": int, "end": int})
    return genes_in(genes, region) if isinstance(genes, pl.DataFrame) else read_genes(genes, region)
