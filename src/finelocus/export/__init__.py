"""Write results in the formats of other tools. Each format is the ``write`` of the module of its name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from finelocus.errors import InputError

if TYPE_CHECKING:
    from finelocus.export.part import Part

FORMATS = ("coloc", "eqtl-catalogue", "open-targets", "finemap", "locuszoom", "supplement")
ON_GRCH38 = ("eqtl-catalogue", "open-targets")


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    files: list[Path]
    warnings: list[str]  #: what the format has no place for


def export_results(
    results: Any,
    format: str,
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    alt: Literal["effect", "other"] | None = None,
    study_type: str = "gwas",
    genes: Any = None,
    vep: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write a fit, each study of a joint fit, or each locus of a scan, for another tool.

    Parameters
    ----------
    results
        A ``Fit``, ``JointFit`` or ``Scan``, or the folder of one.
    format
        ``"coloc"``, ``"eqtl-catalogue"``, ``"open-targets"``, ``"finemap"``, ``"locuszoom"`` or ``"supplement"``.
    name
        The id of the study or trait. By default it is the trait in the statistics, or else the folder's name.
    alt
        Which allele is ALT, where the statistics did not name the reference allele.
    study_type
        Open Targets' ``studyType``.
    genes, vep
        For the supplement: a GTF or BED file of genes, and a table from the Variant Effect Predictor.
    overwrite
        Whether to replace an earlier export's files even if they have been edited.
    """
    from finelocus.export.part import parts_of
    from finelocus.export.results import opened
    from finelocus.io.output import staged

    if format not in FORMATS:
        raise InputError(f"There is no format called {format!r}. Choose from {', '.join(FORMATS)}.")
    if alt not in (None, "effect", "other"):
        raise InputError(f"alt is {alt!r}. Use 'effect' or 'other'.")
    if format != "supplement" and (genes is not None or vep is not None):
        raise InputError("--genes and --vep are for the supplement. Leave them out, or give --format supplement.")
    warnings = ["This format is on GRCh38. Positions are written as given: check their build."] * (format in ON_GRCH38)
    results, default = opened(results)
    writer = import_module(f"finelocus.export.{format.replace('-', '_')}")

    def noted() -> Iterator[Part]:
        for part in parts_of(results, name, default or "fit", alt, study_type):
            warnings.extend(part.doubts())
            yield part

    with staged(folder, "export", record=f"{format}.export.json", overwrite=overwrite) as stage:
        if format == "supplement":
            warnings += writer.write(results, name or default or "fit", stage, genes, vep)
        else:
            writer.write(noted(), stage)
        stage.summary = {"format": format, "warnings": warnings}
    return Exported([Path(folder, file) for file in stage.names], warnings)
