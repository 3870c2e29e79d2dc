"""The page for a joint fit of several traits or ancestries."""

from itertools import combinations

import polars as pl

from finelocus.report.findings import findings
from finelocus.report.locus import MAX_VARIANTS, Genes, default_title, locus_view, nearby_genes
from finelocus.report.methods import joint_methods
from finelocus.report.page import pack, render
from finelocus.report.wording import probability
from finelocus.results.joint import JointFit

MAX_PAIRS = 6  # named in the findings
SHARED, DISTINCT = 0.8, 0.2  # probabilities of sharing, between which the findings call it undecided


def render_joint(
    joint: JointFit, *, sharing_sensitivity: pl.DataFrame | None = None, genes: Genes = None, title: str | None = None
) -> str:
    """One self-contained HTML page about a joint fit. ``sharing_sensitivity`` is what the method of that name gave."""
    nearby, fits = nearby_genes(genes, joint.combined), [*joint.fits, joint.combined]
    views = [locus_view(fit, genes=nearby, max_variants=MAX_VARIANTS // (2 * len(fits)), nested=True) for fit in fits]
    pairs = [] if sharing_sensitivity is None else sharing_sensitivity.partition_by("study_a", "study_b")
    curves = [pair.to_dicts() for pair in pairs]
    return render(
        "joint.html",
        title=title or default_title(joint.combined),
        joint=joint,
        findings=findings(joint.combined),
        sharing=_sharing(joint),
        doubts=list(dict.fromkeys(joint.warnings + joint.combined.warnings)) + _prior_doubts(curves),
        by_signal=joint.sharing_table().drop_nulls("signal").to_dicts(),
        curves=curves,
        methods=joint_methods(joint),
        views=[(number, view.packed()) for number, view in enumerate(views)],
        packed=pack({"names": joint.names}),
    )


def _sharing(joint: JointFit) -> list[str]:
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


def _prior_doubts(curves: list[list[dict]]) -> list[str]:
    return [
        f"Whether {first['study_a']} and {first['study_b']} share a causal variant depends on the prior on sharing."
        for first, *_ in curves
        if first["verdict"] != "robust"
    ]
