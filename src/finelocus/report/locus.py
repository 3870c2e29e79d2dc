"""The page for one locus."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from finelocus.report import methods
from finelocus.report.findings import findings, truth_sentences
from finelocus.report.geometry import Genes, nearby_genes, region_of
from finelocus.report.page import pack, render
from finelocus.report.payload import locus_data
from finelocus.results.fit import Fit
from finelocus.results.tables import untested_table
from finelocus.sensitivity.spread import Sensitivity

MAX_VARIANTS = 100_000  # in one locus's page
MIN_VARIANTS = 100  # that outline a locus in a page that holds many
MAX_LISTED = 25  # rows in a table that is not paged
MANY_VARIANTS, MAX_LISTED_BRIEFLY = 1000, 8  # a view with room for fewer variants has shorter tables


@dataclass(frozen=True)
class View:
    """A locus's part of a page, and the data that bring it to life."""

    html: Markup
    data: dict[str, Any]

    @property
    def whole(self) -> dict[str, Any]:
        """For a page that shows one of many views at a time."""
        return {"html": self.html, **self.data}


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
    return render("fit.html", title=title or default_title(fit), joint=False, view=view.html, packed=pack(view.data))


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
    own_numbers: dict[int, int] | None = None,
) -> View:
    """A ``nested`` view goes in a joint fit's page, which has its own opening and methods.

    ``own_numbers`` gives, by group, the number that the study's tables give to each signal.
    """
    causal = np.asarray([] if truth is None else truth, np.int64)
    data = locus_data(fit, causal, max_variants)
    data["genes"] = nearby = nearby_genes(genes, fit)
    statuses = sorted(fit.inputs["status"].value_counts().rows(), key=lambda row: (-row[1], row[0]))
    most = MAX_LISTED if max_variants >= MANY_VARIANTS else MAX_LISTED_BRIEFLY
    html = render(
        "locus.html",
        fit=fit,
        inputs=methods.recorded_inputs(fit),
        findings=findings(fit, sensitivity),
        truth=truth_sentences(fit, causal),
        sensitivity=sensitivity,
        n_genes=None if nearby is None else len(nearby),
        n_shown=len(data["variants"]),
        n_dropped=np.count_nonzero(~fit.used),
        statuses=statuses,
        members=_members(fit, most),
        untested=_untested(fit),
        most=most,
        flagged=sorted(fit.ld_check.flagged, key=lambda flag: -flag.chi2)[:MAX_LISTED],
        ld_origin=methods.ld_origin(fit),
        sampler=methods.sampler(fit),
        methods=None if nested else methods.methods(fit),
        nested=nested,
        own_numbers=own_numbers or {},
        is_part=fit.is_part,
        is_combined=fit.is_combined,
    )
    return View(Markup(html), data)


def _members(fit: Fit, most: int) -> dict[int, list[dict[str, Any]]]:
    """Each signal's leading members. Effects are slow to summarise, so only theirs are."""
    listed, details = {s.number: s.best_set.members[:most].tolist() for s in fit.signals}, fit.details
    rows = [row for own in listed.values() for row in own]
    wanted = np.isin(details.effect_variants, rows)
    few = replace(details, effect_variants=details.effect_variants[wanted], effects=details.effects[:, wanted])
    numbers = few.effect_columns(fit.evidence, fit.posterior) | {"pip": fit.pip}
    described = dict(zip(rows, fit.inputs[rows].to_dicts(), strict=True))
    return {
        number: [described[row] | {name: float(values[row]) for name, values in numbers.items()} for row in own]
        for number, own in listed.items()
    }


def _untested(fit: Fit) -> dict[int, list[dict[str, Any]]]:
    """By signal, the untested proxies of its best set, most probable first."""
    if not len(fit.untested_variants):
        return {}
    return {s.number: untested_table(fit, s.best_set.members).to_dicts() for s in fit.signals}


def default_title(fit: Fit) -> str:
    region = region_of(fit)
    if region is None:
        return f"A locus of {len(fit.pip):,} variants"
    return f"Chromosome {region.chromosome}: {region.start:,}–{region.end:,}"
