"""Where a fit lies, and what lies near it: what the page's figure and matplotlib's both need."""

import os

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.io.genes import genes_in, read_genes
from finelocus.io.region import Region
from finelocus.results.fit import Fit
from finelocus.results.signals import Signal

SAME_R2 = 0.9999  # from which two variants give the same colours

Genes = str | os.PathLike[str] | pl.DataFrame | None


def region_of(fit: Fit) -> Region | None:
    """The span of the variants, if they have places on one chromosome."""
    positions = fit.inputs["position"].to_numpy()
    placed = (positions >= 0) & fit.inputs["chromosome"].is_not_null().to_numpy()
    chromosomes = fit.inputs["chromosome"].filter(placed).unique()
    if len(chromosomes) != 1:
        return None
    return Region(chromosomes[0], int(positions[placed].min()), int(positions[placed].max()))


def nearby_genes(genes: Genes, fit: Fit) -> pl.DataFrame | None:
    """The genes that overlap a fit, from a GTF or BED file or from a table that ``read_genes`` gave."""
    if genes is None:
        return None
    if (region := region_of(fit)) is None:
        schema = {"name": str, "chromosome": str, "start": int, "end": int, "strand": str, "coding": bool}
        return pl.DataFrame(schema=schema)
    return genes_in(genes, region) if isinstance(genes, pl.DataFrame) else read_genes(genes, region)


def ld_with_lead(fit: Fit, signal: Signal) -> tuple[Floats, int | None]:
    """Each variant's r² with a signal's lead, and that lead. NaN and None where the fit holds no such LD.

    A fit keeps one row of LD for a signal. If another prior has changed the lead, the row's own variant is returned.
    """
    details = fit.details
    if not (rows := np.flatnonzero(details.signal_groups == signal.group)).size:
        return np.full(len(fit.pip), np.nan), None
    r2 = details.signal_ld[rows[0]].astype(np.float64) ** 2
    anchor = int(details.signal_leads[rows[0]])
    return r2, signal.lead if r2[signal.lead] >= SAME_R2 * r2[anchor] else anchor
