"""Results of any kind, as the fits that they hold."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from finelocus.errors import InputError
from finelocus.pipeline import Scan, is_scan, load_scan
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.saving import load

Results = Fit | JointFit | Scan


def opened(results: Any) -> tuple[Results, str | None]:
    """Results, loaded if they are a folder, and the name of their folder if they have one."""
    name = None
    if isinstance(results, str | os.PathLike):
        name = Path(results).resolve().name
        results = load_scan(results) if is_scan(results) else load(results)
    results = getattr(results, "joint", results)
    if not isinstance(results, Results):
        raise InputError(f"Give a Fit, a JointFit or a Scan, or the folder of one, not a {type(results).__name__}.")
    if isinstance(results, Fit) and results.is_combined:
        raise InputError("A combined fit has no effects or Bayes factors of its own. Give the whole joint fit.")
    return results, results.folder.resolve().name if isinstance(results, Scan) else name


def study_fits(result: Fit | JointFit, trait: str | None = None) -> Iterator[tuple[Fit, str | None]]:
    """The fit of each study at one locus, with its trait or its name in a joint fit."""
    result = getattr(result, "joint", result)
    if isinstance(result, JointFit):
        yield from zip(result.fits, result.names, strict=True)
    else:
        own = result.inputs["trait"][0] if "trait" in result.inputs.columns else None
        yield result, trait or (own and str(own))
