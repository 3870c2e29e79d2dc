"""Read a saved fit back."""

from __future__ import annotations

import io
import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.fitting.single import finemap
from finelocus.io.output import check_format, read_table, sha256
from finelocus.results.details import Details
from finelocus.results.evidence import Evidence
from finelocus.results.fit import Fit
from finelocus.results.settings import Settings
from finelocus.results.signals import Candidates
from finelocus.saving.records import ARCHIVE, REPORT, VARIANTS, arrays_for, ld_check_from, settings_from
from finelocus.sensitivity.spread import Sensitivity


@dataclass(frozen=True, eq=False)
class Saved:
    """The ``Source`` of a loaded fit. It holds all that it needs, so the folder may change or go."""

    settings: Settings
    provenance: dict[str, Any]
    arrays: dict[str, np.ndarray]
    table: pl.DataFrame
    labels_are_ids: bool
    reread: Any = field(default=None, kw_only=True)

    def details(self) -> Details:
        return Details(**arrays_for("details", self.arrays))

    def inputs(self) -> pl.DataFrame:
        return self.table

    def label(self, variant: int) -> str:
        return self.table["variant_id"][int(variant)] if self.labels_are_ids else f"variant {variant}"

    def refit(self, settings: Settings) -> Fit:
        if "part_of_joint" in self.provenance:
            raise InputError("This fit is one study's part of a joint fit. Change the priors of the joint fit instead.")
        return finemap(self.locus(), **vars(settings))

    def locus(self) -> Any:
        """The data, read again from the recorded inputs."""
        try:
            return self._locus
        except InputError as error:
            raise InputError(f"The saved samples cannot give this result, so the inputs are needed. {error}") from None

    @cached_property
    def _locus(self) -> Any:
        from finelocus.prepare.read import reread  # the readers are slow to import

        if self.reread:
            return self.reread()
        locus = reread(self.provenance)
        locus.provenance = {name: value for name, value in self.provenance.items() if name != "reweighted"}
        return locus

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """As it was saved, or None."""
        tables = {name: read_table(text.tobytes()) for name, text in arrays_for("sensitivity", self.arrays).items()}
        return Sensitivity.from_tables(tables) if tables else None


class LoadedFit(Fit):
    """A Fit that answers ``sensitivity()`` from its folder for as long as its settings are those saved."""

    source: Saved

    def sensitivity(self, **options: Any) -> Any:
        stored = None if options or self.settings is not self.source.settings else self.source.sensitivity
        return stored or super().sensitivity(**options)


def read_fit(folder: Path, summary: dict[str, Any]) -> Fit:
    """The fit in a folder, once every file has passed its checksum."""
    _verify(folder, summary["files"])
    return _fit(summary, _arrays(folder / ARCHIVE), folder / VARIANTS)


def from_bytes(data: bytes, name: str = "The stored fit", reread: Any = None) -> Fit:
    """The inverse of ``to_bytes``. ``name`` is what a message calls the data."""
    try:
        arrays = _arrays(io.BytesIO(data))
        summary = json.loads(arrays.pop("summary").tobytes())
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        raise InputError(f"{name} is damaged. Restore it, or fit again.") from None
    check_format(summary["format_version"], name)
    fit = _fit(summary, arrays, arrays.pop("inputs").tobytes())
    return replace(fit, source=replace(fit.source, reread=reread))  # type: ignore[type-var]


def _verify(folder: Path, checksums: dict[str, str]) -> None:
    for name in sorted({ARCHIVE, VARIANTS, *checksums} - {REPORT}):
        if sha256(folder / name) != checksums[name]:
            raise InputError(
                f"{folder / name} is not the file that was saved: it was edited or damaged, or is from another run. "
                "Restore it, or fit again."
            )


def _arrays(file: Path | io.BytesIO) -> dict[str, np.ndarray]:
    with np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def _fit(summary: dict[str, Any], arrays: dict[str, np.ndarray], variants: Path | bytes) -> Fit:
    settings = settings_from(summary["settings"], arrays.get("weights"))
    provenance = summary["provenance"] | {name: summary[name] for name in ("inputs", "notes") if summary[name]}
    types = summary["input_columns"]
    table = read_table(variants, types)[list(types)]
    return LoadedFit(
        settings=settings,
        evidence=Evidence(**arrays_for("evidence", arrays)),
        candidates=Candidates(**arrays_for("candidates", arrays)),
        ld_check=ld_check_from(summary["ld_check"]),
        n_variants=summary["n_possible"],
        n=summary["n"],
        data_warnings=tuple(summary["data_warnings"]),
        provenance=provenance,
        source=Saved(settings, provenance, arrays, table, summary["labels_are_ids"]),
    )
