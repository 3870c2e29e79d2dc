"""The page for a joint fit of several traits or ancestries."""

from collections.abc import Sequence
from itertools import combinations
from typing import Protocol

import polars as pl

from finelocus.kernels.rows import Floats
from finelocus.report.findings import findings
from finelocus.report.locus import MAX_VARIANTS, Genes, default_title, locus_view, nearby_genes
from finelocus.report.methods import joint_methods
from finelocus.report.page import pack, render
from finelocus.report.wording import probability
from finelocus.results import Fit

MAX_PAIRS = 6  # named in the findings
SHARED, DISTINCT = 0.8, 0.2  # probabilities of sharing, between which the findings call it undecided


class Joint(Protocol):
    """What the page reads of a joint fit."""

    @property
    def names(self) -> Sequence[str]: ...
    @property
    def fits(self) -> Sequence[Fit]: ...
    @property
    def combined(self) -> Fit: ...
    @property
    def shared_probability(self) -> Floats: ...
    @property
    def warnings(self) -> Sequence[str]: ...
    def signal_table(self) -> pl.DataFrame: ...
    def sharing_table(self) -> pl.DataFrame: ...


def render_joint(
    joint: Joint, *, sensitivity: pl.DataFrame | None = None, genes: Genes = None, title: str | None = None
) -> str:
    """One self-contained HTML page about a joint fit. ``sensitivity`` is what ``joint.sharing_sensitivity()`` gave."""
    nearby, methods = nearby_genes(genes, joint.combined), joint_methods(joint.combined, joint.names, joint.fits)
    views = [
        locus_view(fit, genes=nearby, max_variants=MAX_VARIANTS // (2 * len(joint.fits)), joint_methods=methods)
        for fit in joint.fits
    ]
    return render(
        "joint.html",
        title=title or default_title(joint.combined),
        joint=joint,
        findings=findings(joint.combined),
        sharing=_sharing(joint),
        sensitivity=sensitivity,
        methods=methods,
        views=[(study, view.packed()) for study, view in enumerate(views)],
        packed=pack({"names": list(joint.names)}),
    )


def _sharing(joint: Joint) -> list[str]:
    """A sentence for each of the pairs that most probably share a variant."""
    shared, sentences = joint.shared_probability, []
    pairs = sorted(combinations(range(len(joint.names)), 2), key=lambda pair: -shared[pair])
    for a, b in pairs[:MAX_PAIRS]:
        chance = shared[a, b]
        verb = "probably share a" if chance >= SHARED else "probably share no" if chance <= DISTINCT else "may share a"
        sentences.append(
            f"{joint.names[a]} and {joint.names[b]} {verb} causal variant "
            f"(probability of sharing {probability(chance)})."
        )
    return sentences
