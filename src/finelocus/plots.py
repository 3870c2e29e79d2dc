"""Matplotlib figures. Each function draws on the axes that it is given, or on new ones, and returns them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError, needs
from finelocus.locus import GENOME_WIDE_Z
from finelocus.priors.checks import positive, whole
from finelocus.priors.effect import Normal, PiMOM
from finelocus.report.geometry import Genes, ld_with_lead, nearby_genes, region_of
from finelocus.report.wording import counted, listed
from finelocus.results.fit import Fit
from finelocus.results.pvalues import neg_log10_p, reported_log_p

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from finelocus.analysis.tau import TauEstimate
    from finelocus.sensitivity.spread import Sensitivity

# Okabe and Ito's colours. Shapes differ too, so that the sets can be told apart in print and beyond seven.
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#B4B4B4"
SET_COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SET_MARKERS = "os^DvP"
SIZE = (6.4, 3.4)  # inches
MAX_VECTOR_POINTS = 5000  # more are drawn as an image inside a PDF or SVG, which keeps it small
MIN_SHOWN_COUNT = 0.002  # prior or posterior probability of the last count shown
GENE_LANES = 6
GENE_POINTS = 7  # the size of a gene's name, whose letters are about two thirds as wide
MAX_NAMED = 5
MAX_LABEL = 28  # characters
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' text


def association(fit: Fit, ax: Axes | None = None, *, signal: int = 1) -> Axes:
    """−log₁₀ p along the chromosome, coloured by r² with the lead of the signal that has this number."""
    r2, lead = _ld_with_lead(fit, signal)
    ax = ax or _new_axes()
    x, y = _along_chromosome(fit, ax), reported_log_p(fit.inputs)
    ax.axhline(neg_log10_p(np.array([GENOME_WIDE_Z]))[0], color="0.4", linewidth=0.7, linestyle="--", zorder=0)
    _points(ax, x[np.isnan(r2)], y[np.isnan(r2)], color=GREY)
    if lead is not None:
        order = np.argsort(r2)[: np.count_nonzero(~np.isnan(r2))]
        dots = _points(ax, x[order], y[order], c=r2[order], cmap="viridis", vmin=0, vmax=1)
        dots.set(edgecolor="0.2", linewidth=0.2)
        ax.scatter(x[lead], y[lead], s=45, marker="D", color=VERMILION, edgecolors="black", linewidths=0.6)
        bar = ax.figure.colorbar(dots, cax=ax.inset_axes((1.02, 0, 0.025, 1)))
        bar.set_label(f"r² with {_name(fit, lead)} (◆)", fontsize="small", **VERBATIM)
    ax.set_ylabel(r"$-\log_{10}\,p$")
    ax.set_ylim(bottom=0)
    return ax


def pips(fit: Fit, ax: Axes | None = None) -> Axes:
    """PIPs along the chromosome, coloured by credible set. Open symbols are the best set of a signal that has none."""
    ax = ax or _new_axes()
    x, other = _along_chromosome(fit, ax), fit.used.copy()
    for signal in fit.signals:
        best, index = signal.best_set, signal.number - 1
        other[best.members] = False
        colour, marker = SET_COLOURS[index % len(SET_COLOURS)], SET_MARKERS[index % len(SET_MARKERS)]
        members = _name(fit, best.lead) + f" and {len(best) - 1:,} more" * (len(best) > 1)
        style: dict[str, Any] = {"color": colour, "label": f"Set {signal.number}: {members}"}
        if signal.credible_set is None:
            label = f"Signal {signal.number}, no set: {members}"
            style = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.8, "label": label}
        _points(ax, x[best.members], fit.pip[best.members], s=30, marker=marker, zorder=2, **style)
    _points(ax, x[other], fit.pip[other], color=GREY)
    if fit.signals:
        _legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + (len(fit.signals) - 1) // 10)
    if known := [_name(fit, row) for row in fit.conditioned_on]:
        ax.set_title(f"Conditioned on {listed(known)}", loc="left", fontsize="small", **VERBATIM)
    ax.set(ylabel="PIP", ylim=(-0.04, 1.04))
    return ax


def gene_track(fit: Fit, ax: Axes | None = None, *, genes: Genes) -> Axes:
    """The genes of a GTF or BED file that overlap the fit.

    Protein-coding genes are placed first, from the leads outwards. A note counts any that find no room.
    """
    nearby = nearby_genes(genes, fit)
    if nearby is None or not _has_places(fit) or region_of(fit) is None:
        raise InputError("A gene track needs genes, and variants with positions on one named chromosome.")
    ax = ax or _new_axes(size=(SIZE[0], 1.8))
    x = _along_chromosome(fit, ax)
    ax.update_datalim([(np.nanmin(x), 0), (np.nanmax(x), 0)])
    ax.autoscale_view()
    low, high = ax.get_xlim()
    ax.set(xlim=(low, high), ylim=(GENE_LANES - 0.5, -1), yticks=[])
    ax.spines["left"].set_visible(False)
    figure = ax.figure.figure  # the whole of it, if the axes are in a subfigure
    figure.draw_without_rendering()  # lays the figure out, which settles how wide a name is
    letter = (high - low) * (2 / 3 * GENE_POINTS) / (72 * ax.bbox.width / figure.dpi)
    leads = x[[signal.lead for signal in fit.signals]] * 1e6
    distances = [pl.max_horizontal(pl.col("start") - lead, lead - pl.col("end"), 0) for lead in leads]
    lanes: list[list[tuple[float, float]]] = [[] for _ in range(GENE_LANES)]
    for gene in nearby.sort(~pl.col("coding"), pl.min_horizontal(distances or ["start"]), "start").to_dicts():
        start, end = max(gene["start"] / 1e6, low), min(gene["end"] / 1e6, high)
        label = "←" * (gene["strand"] == "-") + _shortened(gene["name"]) + "→" * (gene["strand"] == "+")
        half = (len(label) + 1) * letter / 2
        middle = min(max((start + end) / 2, low + half), high - half)
        left, right = min(start, middle - half), max(end, middle + half)
        for lane, taken in enumerate(lanes):
            if all(b < left or a > right for a, b in taken):
                taken.append((left, right))
                ax.plot([start, end], [lane, lane], color="0.35", linewidth=2)
                ax.text(
                    middle, lane - 0.15, label, ha="center", va="bottom", size=GENE_POINTS, style="italic", **VERBATIM
                )
                break
    if nearby.is_empty() or (hidden := len(nearby) - sum(map(len, lanes))):
        note = "No gene here: check\nthe genome build" if nearby.is_empty() else f"{counted(hidden, 'gene')} not shown"
        ax.text(1.02, 0.5, note, transform=ax.transAxes, size="small", color="0.35", va="center")
    return ax


def locus(fit: Fit, axes: Sequence[Axes] | None = None, *, signal: int = 1, genes: Genes = None) -> tuple[Axes, Axes]:
    """:func:`association` above :func:`pips`, whose axes are returned. With ``genes``, a :func:`gene_track` follows."""
    heights = (2.6, 2.6) if genes is None else (2.6, 2.2, 1.5)
    if axes is not None and len(axes) != len(heights):
        raise InputError(
            f"The locus figure needs {len(heights)} axes, not {len(axes)}. "
            f"Make them with plt.subplots({len(heights)}, sharex=True)."
        )
    above, below, *track = _new_axes(heights, (7.5, sum(heights))) if axes is None else axes
    association(fit, above, signal=signal).set_xlabel("")
    pips(fit, below)
    if track:
        below.set_xlabel("")
        track[0].set_xlim(above.get_xlim())
        gene_track(fit, track[0], genes=genes)
    return above, below


def counts(fit: Fit, ax: Axes | None = None) -> Axes:
    """Prior and posterior of the number of causal variants as bars, with log₁₀ A_k on a second scale."""
    ax = ax or _new_axes()
    shown = np.flatnonzero(np.maximum(fit.count_prior, fit.count_posterior) >= MIN_SHOWN_COUNT)
    k = np.arange(shown[-1] + 1)
    before = ax.bar(k - 0.2, fit.count_prior[k], 0.4, color=GREY, label="Prior")
    after = ax.bar(k + 0.2, fit.count_posterior[k], 0.4, color=BLUE, label="Posterior")
    ax.set(xlabel="Number of causal variants, $k$", ylabel="Probability", ylim=(0, 1), xticks=k[:: len(k) // 21 + 1])
    known, right = k[np.isfinite(fit.log_evidence[k])], ax.twinx()
    values, errors = (column[known] / math.log(10) for column in (fit.log_evidence, fit.log_evidence_mcse))
    line = right.errorbar(known, values, errors, fmt="o-", color=VERMILION, ms=4, lw=1, label="Evidence (right scale)")
    right.set_ylabel(r"$\log_{10} A_k$", color=VERMILION)
    right.spines["top"].set_visible(False)
    _legend(ax, handles=[before, after, line], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def pips_across_priors(sensitivity: Sensitivity, ax: Axes | None = None, *, top: int = 10) -> Axes:
    """A grid of PIPs, with a column per prior, for the ``top`` variants whose PIP gets highest."""
    wide = sensitivity.pips.pivot("prior", index=["variant", "variant_id"], values="pip")
    priors, top = wide.columns[2:], whole(top, "top", least=1)
    ax = ax or _new_axes(size=(SIZE[0], 1.5 + 0.28 * min(top, wide.height)))
    if wide.is_empty():
        ax.text(0.5, 0.5, "No PIP reaches 0.01 under any prior.", ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    wide = wide.sort(pl.max_horizontal(priors), descending=True, maintain_order=True).head(top)
    values = wide.select(priors).to_numpy()
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), pip in np.ndenumerate(values):
        ax.text(column, row, f"{pip:.2f}", ha="center", va="center", size="small", color="w" if pip > 0.6 else "k")
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(priors)), map(_shortened, priors), **slanted, **VERBATIM)
    ax.set_yticks(range(wide.height), map(_shortened, wide["variant_id"]), **VERBATIM)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label="PIP")
    return ax


def effect_priors(
    pimom: PiMOM, ax: Axes | None = None, *, normal: Normal | None = None, limit: float | None = None
) -> Axes:
    """piMOM's density against a normal one, by default that with the same median |β|, out to ±``limit``."""
    if not isinstance(pimom, PiMOM) or (normal is not None and normal.scale != pimom.scale):
        raise InputError("Give a PiMOM prior and, as normal=, a Normal prior on the same scale.")
    ax = ax or _new_axes()
    normal = normal or Normal.from_threshold(float(pimom.ppf(0.75)), 0.5, pimom.scale)
    limit = 3 * max(normal.sd, math.sqrt(pimom.tau)) if limit is None else positive(limit, "limit")
    x = np.linspace(-limit, limit, 1001)
    ax.plot(x, pimom.pdf(x), color=BLUE, label=f"piMOM, τ = {pimom.tau:.3g}, r = {pimom.r:g}")
    ax.plot(x, normal.pdf(x), color=VERMILION, linestyle="--", label=f"Normal, sd = {normal.sd:.3g}")
    scale = "Standardised effect" if pimom.scale == "standardised" else "Effect per allele"
    ax.set(xlabel=f"{scale}, β", ylabel="Prior density", xlim=(-limit, limit), ylim=(0, None))
    _legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def expected_z(fit: Fit, ax: Axes | None = None) -> Axes:
    """Each z against that which the other variants and the LD predict. Those that the LD check flagged stand out."""
    ax = ax or _new_axes(size=(4.4, 4.2))
    observed, expected = fit.inputs["z"].to_numpy(), fit.details.expected_z
    ax.axline((0, 0), slope=1, color="0.4", linewidth=0.7, zorder=0)
    ordinary = np.isfinite(expected)
    for kind, colour, marker in (("flipped", VERMILION, "v"), ("discordant", "black", "s")):
        if flagged := [f for f in fit.ld_check.flagged if f.kind == kind]:
            ordinary[[f.variant for f in flagged]] = False
            x, y = np.array([(f.expected_z, f.z) for f in flagged]).T
            _points(ax, x, y, s=30, color=colour, marker=marker, label=f"Likely {kind}", zorder=2)
    _points(ax, expected[ordinary], observed[ordinary], color=BLUE, alpha=0.6)
    for f in sorted(fit.ld_check.flagged, key=lambda f: -f.chi2)[:MAX_NAMED]:
        side = {"xytext": (-5, 0), "ha": "right"} if f.expected_z > 0 else {"xytext": (5, 0), "ha": "left"}
        style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": "small", **side, **VERBATIM}
        ax.annotate(_name(fit, f.variant), (f.expected_z, f.z), **style)
    if fit.ld_check.flagged:
        _legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    ax.set(xlabel="Expected $z$, given the other variants", ylabel="Observed $z$")
    ax.set_aspect("equal", "datalim")
    return ax


def tau_likelihood(estimate: TauEstimate, ax: Axes | None = None) -> Axes:
    """The log marginal likelihood of τ near its peak, with the 95% interval shaded."""
    ax = ax or _new_axes()
    ax.axvspan(*np.clip(estimate.interval, *estimate.grid[[0, -1]]), color=BLUE, alpha=0.12, linewidth=0)
    ax.plot(estimate.grid, estimate.log_likelihood, "o-", color=BLUE, markersize=3)
    if estimate.tau is not None:
        ax.axvline(estimate.tau, color=VERMILION, linestyle="--", linewidth=1)
    ax.set(xscale="log", xlim=estimate.grid[[0, -1]], ylim=(-10, 0.5))
    ax.set(xlabel=f"τ ({estimate.prior.scale} scale)", ylabel="Log likelihood, from its peak")
    return ax


def _new_axes(heights: Sequence[float] = (1,), size: tuple[float, float] = SIZE) -> Any:
    with needs("plots", "Drawing a figure"):
        import matplotlib.pyplot as pyplot
    figure, axes = pyplot.subplots(len(heights), figsize=size, height_ratios=heights, sharex=True, layout="constrained")
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def _points(ax: Axes, x: Floats, y: Floats, **style: Any) -> Any:
    return ax.scatter(x, y, **{"s": 12, "linewidths": 0, "rasterized": len(x) > MAX_VECTOR_POINTS, **style})


def _legend(ax: Axes, **placement: Any) -> None:
    for text in ax.legend(frameon=False, fontsize="small", handletextpad=0.4, **placement).get_texts():
        text.set(**VERBATIM)


def _has_places(fit: Fit) -> bool:
    fitted = fit.inputs.filter(fit.used)
    return not fitted["position"].has_nulls() and fitted["chromosome"].n_unique() == 1


def _along_chromosome(fit: Fit, ax: Axes) -> Floats:
    """Label the horizontal axis, and return each variant's place on it: in Mb, or its row if positions are lacking."""
    table = fit.inputs
    if not _has_places(fit):
        ax.set_xlabel("Variant, in the order of the input")
        return np.arange(table.height, dtype=float)
    chromosome = table["chromosome"].filter(fit.used)[0]
    ax.set_xlabel(f"Position on chromosome {chromosome} (Mb)" if chromosome else "Position (Mb)", **VERBATIM)
    ax.locator_params(axis="x", nbins=6)
    ax.ticklabel_format(axis="x", useOffset=False)
    return np.where(table["chromosome"].eq_missing(chromosome), table["position"].to_numpy() / 1e6, np.nan)


def _ld_with_lead(fit: Fit, number: int) -> tuple[Floats, int | None]:
    """r² with the variant that heads a signal, and that variant. NaN and None where the fit holds no such LD."""
    if whole(number, "signal", least=1) > max(len(fit.signals), 1):
        raise InputError(f"There is no signal {number}: the fit has {len(fit.signals)}. See fit.signals.")
    return ld_with_lead(fit, fit.signals[number - 1]) if fit.signals else (np.full(len(fit.pip), np.nan), None)


def _name(fit: Fit, variant: int) -> str:
    return _shortened(fit.inputs["variant_id"][variant])


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 1] + "…"
