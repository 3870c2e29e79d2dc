"""A joint fit as a folder: the files of the combined fit, and beside them those of the studies."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import check_folder, column_types, read_table, staged
from finelocus.priors.count import as_count_prior
from finelocus.results import tables
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit, JointFit
from finelocus.results.settings import Settings
from finelocus.saving.read import LoadedFit, Saved, from_bytes, read_fit
from finelocus.saving.records import ARCHIVE, REPORT, archive
from finelocus.saving.write import TABLES, spare_inputs, stage_fit, to_bytes
from finelocus.sensitivity.spread import Sensitivity

KIND = "joint fit"
ACTING = "joint.npz"
SHARING_SENSITIVITY = "sharing_sensitivity.tsv"
JOINT_TABLES: dict[str, Callable[[JointFit], pl.DataFrame]] = {
    "sharing.tsv": JointFit.sharing_table,
    "acting.tsv": JointFit.signal_table,
    "study_variants.tsv": lambda joint: _by_study(joint, tables.variant_table),
    "study_credible_sets.tsv": lambda joint: _by_study(joint, tables.credible_set_table),
}


def save_joint(
    joint: JointFit,
    folder: str | os.PathLike[str],
    *,
    report: bool = True,
    sensitivity: Sensitivity | bool = True,
    sharing_sensitivity: pl.DataFrame | bool | None = None,
    **report_options: Any,
) -> None:
    """Write a joint fit. Earlier results stay whole if this fails.

    ``sensitivity`` is to the count and effect priors, and ``sharing_sensitivity`` to the prior on sharing. Each is a
    result, True to work it out, or False to leave it out; the second follows the first unless it is given.
    ``report_options`` are ``genes`` and ``title``.
    """
    check_joint_destination(folder, len(joint.fits), report=report)
    for fit in joint.fits:
        spare_inputs(fit, Path(folder))
    spread = joint.combined.sensitivity() if sensitivity is True else sensitivity or None
    wanted = sensitivity is not False if sharing_sensitivity is None else sharing_sensitivity
    sharing = wanted if isinstance(wanted, pl.DataFrame) else joint.sharing_sensitivity() if wanted else None
    with staged(folder, KIND) as stage:
        if report:
            from finelocus.report import render_joint  # jinja2 is slow to import

            stage.write(REPORT, render_joint(joint, sharing_sensitivity=sharing, **report_options))
        stage_fit(stage, joint.combined, spread)
        for name, table in JOINT_TABLES.items():
            stage.write(name, table(joint))
        if sharing is not None:
            stage.write(SHARING_SENSITIVITY, sharing)
        for name, fit in zip(_study_files(len(joint.fits)), joint.fits, strict=True):
            stage.write(name, to_bytes(fit))
        stage.write(ACTING, archive({"acting": joint.acting}))
        stage.summary |= {"warnings": joint.warnings, "joint": _record(joint, sharing)}
        stage.summary["convergence"]["converged"] = joint.converged


def check_joint_destination(folder: str | os.PathLike[str], n_studies: int, *, report: bool = True) -> None:
    """Raise InputError now if ``save_joint`` could not write to the folder."""
    names = [*(f"{name}.tsv" for name in TABLES), *JOINT_TABLES, SHARING_SENSITIVITY, ARCHIVE, ACTING]
    check_folder(folder, KIND, [*names, *_study_files(n_studies), *[REPORT] * report])


def _study_files(n_studies: int) -> list[str]:
    return [f"study{number}.npz" for number in range(1, n_studies + 1)]


def _by_study(joint: JointFit, table: Callable[[Fit], pl.DataFrame]) -> pl.DataFrame:
    parts = zip(joint.names, map(table, joint.fits), strict=True)
    named = (part.select(pl.lit(name).alias("study"), pl.exclude("study")) for name, part in parts)
    return pl.concat(named, how="diagonal_relaxed")


def _record(joint: JointFit, sharing: pl.DataFrame | None) -> dict[str, Any]:
    return {
        "kind": joint.kind,
        "names": joint.names,
        "sharing": joint.sharing,
        "trait_correlation": joint.trait_correlation,
        "shared_probability": joint.shared_probability,
        "data_warnings": joint.data_warnings,
        "sharing_sensitivity_columns": None if sharing is None else column_types(sharing),
    }


@dataclass(frozen=True, eq=False, repr=False)
class LoadedJoint(JointFit):
    """A JointFit from a folder. To fit again, it reads every study's recorded inputs."""

    resample: Callable[[Settings, float], JointFit]  #: under these settings and this value of ``sharing``
    saved_sensitivity: pl.DataFrame | None

    def sharing_sensitivity(self) -> pl.DataFrame:
        return super().sharing_sensitivity() if self.saved_sensitivity is None else self.saved_sensitivity

    def with_count_prior(self, prior: Any) -> JointFit:
        """The joint fit under another count prior, sampled anew."""
        return self.resample(replace(self.combined.settings, count_prior=as_count_prior(prior)), self.sharing)


@dataclass(frozen=True, eq=False)
class _SavedUnion(Saved):
    """The ``Source`` of a loaded combined fit."""

    resample: Callable[[Settings], JointFit]

    def refit(self, settings: Settings) -> Fit:
        joint = self.resample(settings)
        return (
            AncestryFit(**_fields(joint.combined, Fit), joint=joint) if joint.kind == "ancestries" else joint.combined
        )


class _LoadedAncestries(LoadedFit, AncestryFit):
    """An AncestryFit that answers ``sensitivity()`` from its folder."""


def read_joint(folder: Path, summary: dict[str, Any]) -> JointFit | AncestryFit:
    """The inverse of ``save_joint``."""
    record, combined = summary["joint"], read_fit(folder, summary)
    names, sharing, columns = tuple(record["names"]), record["sharing"], record["sharing_sensitivity_columns"]
    fits = [from_bytes((folder / name).read_bytes(), str(folder / name)) for name in _study_files(len(names))]
    resample = _resampler(record, fits)
    source = _SavedUnion(**_fields(combined.source, Saved), resample=lambda settings: resample(settings, sharing))
    combined = replace(combined, source=source)
    with np.load(folder / ACTING, allow_pickle=False) as arrays:
        acting = arrays["acting"]
    joint = LoadedJoint(
        kind=record["kind"],
        names=names,
        fits=fits,
        combined=combined,
        acting=acting,
        sharing=sharing,
        trait_correlation=np.array(record["trait_correlation"], float),
        data_warnings=tuple(record["data_warnings"]),
        with_sharing=lambda other: resample(combined.settings, other),
        resample=resample,
        saved_sensitivity=read_table(folder / SHARING_SENSITIVITY, columns) if columns else None,
    )
    return _LoadedAncestries(**_fields(combined, Fit), joint=joint) if joint.kind == "ancestries" else joint


def _resampler(record: dict[str, Any], fits: list[Any]) -> Callable[[Settings, float], JointFit]:
    """Fits the studies again. Their inputs are read once, when first needed."""
    by_sample_size = any(fit.effect_prior.to_dict() != fits[0].effect_prior.to_dict() for fit in fits)

    @cache
    def data() -> Any:
        loci = []
        for name, fit in zip(record["names"], fits, strict=True):
            try:
                loci.append(fit.source.locus())
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        from finelocus.fitting.joint import lined_up  # needed only to sample anew

        checked = lined_up(record["kind"], loci, record["names"])
        return replace(checked.overlapping(record["trait_correlation"]), warnings=tuple(record["data_warnings"]))

    return lambda settings, sharing: data().fit(settings, by_sample_size, sharing)


def _fields(value: Any, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(kind)}
