"""The parts of a fit as JSON records and as arrays, and back."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from finelocus.arrays import Floats
from finelocus.ld_report import FlaggedVariant, LDCheck
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import effect_prior_from_dict
from finelocus.results.settings import MCMC, Enumerate, Settings

ARCHIVE = "fit.npz"
VARIANTS = "variants.tsv"
REPORT = "report.html"
ENGINES = {"MCMC": MCMC, "Enumerate": Enumerate}


def settings_record(settings: Settings) -> dict[str, Any]:
    """The weights themselves are kept with the arrays."""
    engine = settings.engine
    return {
        "count_prior": settings.count_prior.spec,
        "count_prior_warnings": settings.count_prior.warnings,
        "effect_prior": settings.effect_prior.to_dict(),
        "weighted": settings.weights is not None,
        "coverage": settings.coverage,
        "engine": engine and {"name": type(engine).__name__, **asdict(engine)},
        "seed": settings.seed,
    }


def settings_from(record: Mapping[str, Any], weights: Floats | None) -> Settings:
    prior, engine = CountPrior.parse(record["count_prior"]), dict(record["engine"] or {})
    return Settings(
        count_prior=CountPrior._of(prior.family, *prior.parameters, warnings=tuple(record["count_prior_warnings"])),
        effect_prior=effect_prior_from_dict(record["effect_prior"]),
        weights=weights,
        coverage=record["coverage"],
        engine=ENGINES[engine.pop("name")](**engine) if engine else None,
        seed=record["seed"],
    )


def ld_check_from(record: Mapping[str, Any]) -> LDCheck:
    flagged = tuple(FlaggedVariant(**variant) for variant in record["flagged"])
    return LDCheck(**{**record, "reasons": tuple(record["reasons"]), "flagged": flagged})


def arrays_of(name: str, part: Any) -> dict[str, np.ndarray]:
    """The fields of a dataclass of arrays, each called ``name.field``."""
    return {f"{name}.{field.name}": np.asarray(getattr(part, field.name)) for field in fields(part)}


def arrays_for(name: str, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The inverse of ``arrays_of``: the dataclass's arguments."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): array[()] for key, array in arrays.items() if key.startswith(prefix)}


def archive(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz file. Unlike NumPy's writer, this compresses lightly, which is several times as quick."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    return buffer.getvalue()
