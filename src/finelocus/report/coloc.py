"""The page for a colocalisation: the best genes, a list of pairs, and both traits' regional plots for the strongest."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from finelocus.analysis.coloc import COLUMNS, SIGNAL_A, by_strength, is_likely
from finelocus.analysis.coloc_signals import SignalBlock
from finelocus.io.genes import genes_in, read_genes
from finelocus.io.region import Region
from finelocus.report.geometry import Genes
from finelocus.report.page import pack, render
from finelocus.results.fit import Fit
from finelocus.results.pvalues import reported_log_p

MAX_LISTED = 20_000
MAX_PLOTTED = 200
TRACK_POINTS = 1500  # beyond a signal's likely variants
MIN_MARKED_PIP = 0.005

#: A study's blocks by number, and its fits by locus and trait if it has them.
Tracks = tuple[Callable[[int], SignalBlock], Callable[[str, str], Fit] | None]


def render_coloc(
    pairs: pl.DataFrame, best: pl.DataFrame, sources: Mapping[str, Tracks], summary: Mapping[str, Any], genes: Genes
) -> str:
    """One self-contained page. ``pairs`` and ``best`` are the tables of a ``Colocalisation``."""
    listed = by_strength(pairs).head(MAX_LISTED)
    plotted = listed.with_row_index("row").filter(pl.col("clpp").is_not_null()).head(MAX_PLOTTED)
    table = genes if genes is None or isinstance(genes, pl.DataFrame) else read_genes(genes)
    tracks = {side: _tracks(plotted, side, sources) for side in "ab"}
    views = []
    for pair in plotted.iter_rows(named=True):
        view: dict[str, Any] = {side: tracks[side][_address(pair, side)] for side in "ab"}
        if table is not None and pair["chromosome_a"] and pair["start_a"] is not None:
            view["genes"] = genes_in(table, Region(pair["chromosome_a"], pair["start_a"], pair["end_a"]))
        views.append((pair["row"], pack(view)))
    names = list(sources)
    by_signal = best.group_by(SIGNAL_A).agg(pl.col("colocalises").any(), tested=pl.col("clpp").is_not_null().any())
    return render(
        "coloc.html",
        title=f"{names[0]} against {names[1] if len(names) == 2 else f'{len(names) - 1:,} studies'}",
        first=names[0],
        n_signals=len(by_signal),
        n_colocalised=by_signal["colocalises"].sum(),
        n_untested=(~by_signal["tested"]).sum(),
        n_pairs=len(pairs),
        n_likely=len(pairs.filter(is_likely())),
        n_unanswered=pairs["clpp"].null_count(),
        n_listed=len(listed),
        summary=summary,
        views=views,
        packed=pack({"pairs": listed.select(*COLUMNS, "chromosome_a"), "best": best.head(MAX_LISTED)}),
    )


def _address(pair: Mapping[str, Any], side: str) -> tuple[Any, ...]:
    return tuple(pair[f"{name}_{side}"] for name in ("study", "block", "owner", "locus", "trait", "signal"))


def _tracks(pairs: pl.DataFrame, side: str, sources: Mapping[str, Tracks]) -> dict[tuple[Any, ...], dict[str, Any]]:
    """A fit is drawn by its p-values. Published results have only Bayes factors, or only PIPs."""
    block_of, tracks = lru_cache(1)(lambda study, number: sources[study][0](number)), {}
    for address in sorted({_address(pair, side) for pair in pairs.iter_rows(named=True)}):
        study, number, owner, locus, trait, signal = address
        if (fit_of := sources[study][1]) is not None:
            fit, scale = fit_of(locus, trait), "p"
            pip, members = np.full(len(fit.pip), np.nan), fit.signals[signal - 1].best_set.members
            pip[members] = fit.pip[members]
            table = fit.inputs.with_columns(y=reported_log_p(fit.inputs), pip=pip).filter(fit.used)
        else:
            block = block_of(study, number)
            table, scale = block.curve(owner), "bf" if block.signals["has_bayes_factors"][owner] else "pip"
            table = table.with_columns(
                y=pl.col("log_bf") / np.log(10) if scale == "bf" else pl.col("pip"),
                pip=pl.when(pl.col("pip") >= MIN_MARKED_PIP).then("pip"),
            )
        tracks[address] = {"scale": scale, "variants": _thinned(table.with_row_index("order"))}
    return tracks


def _thinned(table: pl.DataFrame) -> pl.DataFrame:
    """The signal's variants, the strongest of the others, and an even sample of the rest."""
    table = table.select("variant_id", "position", "order", pl.col("y").cast(float).round(3), "pip").fill_nan(None)
    strong = pl.col("y").rank("ordinal", descending=True) <= TRACK_POINTS // 2
    sampled = pl.col("order") % (2 * len(table) // TRACK_POINTS + 1) == 0
    return table.filter(pl.col("pip").is_not_null() | strong | sampled)
