"""The page for a joint fit of several traits or ancestries."""

from dataclasses import replace
from itertools import combinations, count

import numpy as np
import polars as pl
from markupsafe import Markup

from finelocus.arrays import Integers
from finelocus.doubts import Doubt
from finelocus.report.findings import findings
from finelocus.report.geometry import Genes, nearby_genes
from finelocus.report.locus import MAX_VARIANTS, MIN_VARIANTS, View, default_title, locus_view
from finelocus.report.methods import joint_methods, recorded_inputs
from finelocus.report.page import pack, render
from finelocus.report.wording import probability
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.sensitivity.spread import Sensitivity

MAX_PAIRS = 6  # named in the findings
SHARED, DISTINCT = 0.8, 0.2  # probabilities of sharing, between which the findings call it undecided


def render_joint(
    joint: JointFit,
    *,
    sensitivity: Sensitivity | None = None,
    sharing_sensitivity: pl.DataFrame | None = None,
    genes: Genes = None,
    title: str | None = None,
) -> str:
    """One self-contained HTML page about a joint fit.

    ``sensitivity`` is what ``joint.combined.sensitivity()`` gave, and ``sharing_sensitivity`` what the method of that
    name gave.
    """
    view = joint_view(joint, sensitivity=sensitivity, sharing_sensitivity=sharing_sensitivity, genes=genes)
    title = title or default_title(joint.combined)
    return render("fit.html", title=title, joint=True, view=view.html, packed=pack(view.data))


def joint_view(
    joint: JointFit,
    *,
    sensitivity: Sensitivity | None = None,
    sharing_sensitivity: pl.DataFrame | None = None,
    genes: Genes = None,
    max_variants: int = MAX_VARIANTS // 2,
) -> View:
    """``max_variants`` is shared among the studies."""
    combined, own_numbers = joint.combined, [{s.group: s.number for s in fit.signals} for fit in joint.fits]
    joint = replace(joint, fits=[_renumbered(fit, combined) for fit in joint.fits])
    nearby, most = nearby_genes(genes, combined), max(max_variants // (len(joint.fits) + 1), MIN_VARIANTS)
    views = [
        *(
            locus_view(fit, genes=nearby, max_variants=most, nested=True, own_numbers=numbers)
            for fit, numbers in zip(joint.fits, own_numbers, strict=True)
        ),
        locus_view(combined, sensitivity=sensitivity, genes=nearby, max_variants=most, nested=True),
    ]
    pairs = [] if sharing_sensitivity is None else sharing_sensitivity.partition_by("study_a", "study_b")
    curves, found = [pair.to_dicts() for pair in pairs], findings(combined, sensitivity)
    html = render(
        "joint.html",
        joint=joint,
        inputs=recorded_inputs(combined),
        findings=found,
        sharing=_sharing(joint),
        doubts=[*joint.doubts, *found.doubts, *_prior_doubts(curves)],
        by_signal=joint.sharing_table().drop_nulls("signal").to_dicts(),
        curves=curves,
        methods=joint_methods(joint),
    )
    return View(Markup(html), {"names": joint.names, "views": {n: view.whole for n, view in enumerate(views)}})


def _renumbered(part: Fit, combined: Fit) -> Fit:
    """A study's fit, with each signal numbered as the joint signal that holds most of its probability.

    One that matches none is numbered after them all.
    """
    groups = combined.candidates.group
    held = {
        s.number: set().union(*_keys(combined, combined.candidates.variants[groups == s.group]))
        for s in combined.signals
    }
    overlaps = []
    for signal in part.signals:
        members = signal.best_set.members
        keys = _keys(part, members)
        overlaps += [
            (part.pip[members] @ [bool(key & own) for key in keys], signal.group, n) for n, own in held.items()
        ]
    numbers: dict[int, int] = {}
    for overlap, group, number in sorted(overlaps, reverse=True):
        if overlap > 0 and group not in numbers and number not in numbers.values():
            numbers[group] = number
    spare, renumbered = count(len(combined.signals) + 1), replace(part)
    signals = [replace(signal, number=numbers.get(signal.group) or next(spare)) for signal in part.signals]
    vars(renumbered)["signals"] = sorted(signals, key=lambda signal: signal.number)  # a cached property
    return renumbered


def _keys(fit: Fit, rows: Integers) -> list[set[str | int]]:
    """What a variant has in common between studies: its id, or its position, or both."""
    return [set(row) - {None} for row in fit.inputs["variant_id", "position"][rows].rows()]


def _sharing(joint: JointFit) -> list[str]:
    """A sentence for each of the pairs that most probably share a variant."""
    shared, sentences = joint.shared_probability, []
    pairs = sorted(combinations(range(len(joint.names)), 2), key=lambda pair: -np.nan_to_num(shared[pair], nan=0.5))
    for a, b in pairs[:MAX_PAIRS]:
        chance, both = shared[a, b], f"{joint.names[a]} and {joint.names[b]}"
        verb = "probably share a" if chance >= SHARED else "probably share no" if chance <= DISTINCT else "may share a"
        sentences.append(
            f"Whether {both} share a causal variant is not known: a signal was not measured in both."
            if np.isnan(chance)
            else f"{both} {verb} causal variant (probability of sharing {probability(chance)})."
        )
    return sentences


def _prior_doubts(curves: list[list[dict]]) -> list[Doubt]:
    text = "Whether {study_a} and {study_b} share a causal variant depends on the prior on sharing."
    return [
        Doubt(text.format_map(first), "prior_dependent")
        for first, *_ in curves
        if first["verdict"] == "prior-dependent"
    ]
