"""One polygenic background for all the loci of a study, which a single locus can estimate only roughly."""

from __future__ import annotations

from typing import Any

import numpy as np

from finelocus.fitting.arguments import MAX_BACKGROUND
from finelocus.model.background import Inflation
from finelocus.model.likelihood import background_evidence
from finelocus.model.study import prepare
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.plan import Plan
from finelocus.pipeline.reader import Reader

MIN_LOCI, MAX_LOCI = 3, 24


def shared_background(plan: Plan, genome: Genome) -> dict[str, Any] | None:
    """Its ``variance`` and ``n_loci``, from evenly spaced loci. None if it was given, or is left to each locus.

    The model takes one number for all its studies, whose backgrounds differ, so a joint scan leaves it to each locus.
    """
    numbers = plan.loci.drop_nulls("batch")["number"]
    if plan.settings.background != "estimate" or plan.settings.names or len(numbers) < MIN_LOCI:
        return None
    reader, parts = Reader(plan, genome=genome, shares=False), []
    for number in numbers.gather(np.unique(np.linspace(0, len(numbers) - 1, MAX_LOCI).round().astype(int))):
        try:
            study, check = prepare(reader.locus(number))
            if check.verdict != "fail":
                parts.append(background_evidence(study))
        except Exception:  # whatever the fault, it fails only its own locus, and is reported when that is fitted
            continue
    if len(parts) < MIN_LOCI:
        return None
    return {"variance": min(Inflation(*np.sum(parts, axis=0)).variance, MAX_BACKGROUND), "n_loci": len(parts)}


def background_note(shared: dict[str, Any]) -> str:
    source = f"Polygenic background, shared by all loci and estimated from {shared['n_loci']}:"
    if not shared["variance"]:
        return f"{source} none."
    return f"{source} a variance of {shared['variance']:.2g} for each variant, on the scale of z."
