"""The parts of a fit as JSON records and as arrays, and back."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.io.output import json_text
from finelocus.ld_report import FlaggedVariant, LDCheck
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import effect_prior_from_dict
from finelocus.results.settings import MCMC, Enumerate, Settings
from finelocus.sensitivity.spread import Sensitivity

Arrays = dict[str, np.ndarray]

FIT, JOINT_FIT = "fit", "joint fit"  # the kinds of folder
JOINT_ARCHIVE = "joint.npz"
SHARING_SENSITIVITY = "sharing_sensitivity.tsv"
ARCHIVE = "fit.npz"
VARIANTS = "variants.tsv"
REPORT = "report.html"
ENGINES = {"MCMC": MCMC, "Enumerate": Enumerate}


def study_files(n_studies: int) -> list[str]:
    return [f"study{number}.npz" for number in range(1, n_studies + 1)]


def settings_record(settings: Settings) -> dict[str, Any]:
    """A field that is a number or text is recorded as it is. The weights are kept with the arrays."""
    record, engine = {name: value for name, value in vars(settings).items() if name != "weights"}, settings.engine
    return record | {
        "count_prior": settings.count_prior.spec,
        "count_prior_warnings": settings.count_prior.warnings,
        "effect_prior": settings.effect_prior.to_dict(),
        "weighted": settings.weights is not None,
        "engine": engine and {"name": type(engine).__name__, **asdict(engine)},
    }


def settings_from(record: Mapping[str, Any], weights: Floats | None) -> Settings:
    prior, engine = CountPrior.parse(record["count_prior"]), dict(record["engine"] or {})
    doubts = tuple(Doubt(text, "count_prior") for text in record["count_prior_warnings"])
    record = {
        **record,
        "count_prior": CountPrior._of(prior.family, *prior.parameters, warnings=doubts),
        "effect_prior": effect_prior_from_dict(record["effect_prior"]),
        "weights": weights,
        "engine": ENGINES[engine.pop("name")](**engine) if engine else None,
    }
    return Settings(**{field.name: record[field.name] for field in fields(Settings)})


def json_array(record: Any) -> np.ndarray:
    return np.frombuffer(json_text(record, indent=None).encode(), np.uint8)


def sensitivity_arrays(sensitivity: Sensitivity) -> Arrays:
    """The fit itself has the variants' ids and PIPs, so those are left out."""
    tables = sensitivity.to_tables()
    ranges, pips = tables.pop("pip_range"), tables.pop("pips")
    listed = pips["variant"].unique(maintain_order=True).to_numpy()
    return {
        "sensitivity.tables": json_array({name: table.to_dict(as_series=False) for name, table in tables.items()}),
        "sensitivity.pip_min": ranges["pip_min"].to_numpy(),
        "sensitivity.pip_max": ranges["pip_max"].to_numpy(),
        "sensitivity.listed": listed,
        "sensitivity.listed_pips": pips["pip"].to_numpy(),
    }


def sensitivity_from(arrays: Arrays, ids: pl.Series, pip: Floats) -> Sensitivity | None:
    if not (own := arrays_for("sensitivity", arrays)):
        return None
    tables = {name: pl.DataFrame(columns) for name, columns in json.loads(own["tables"].tobytes()).items()}
    priors = tables["priors"].drop_nulls("expected_count")["prior"].to_numpy()
    listed = np.tile(own["listed"], len(priors))
    ranges = {"pip": pip, "pip_min": np.minimum(own["pip_min"], pip), "pip_max": np.maximum(own["pip_max"], pip)}
    pips = {"prior": np.repeat(priors, len(own["listed"])).tolist(), "pip": own["listed_pips"]}
    tables["pip_range"] = pl.DataFrame({"variant_id": ids} | ranges)
    tables["pips"] = pl.DataFrame({"variant": listed, "variant_id": ids[listed]} | pips)
    return Sensitivity.from_tables(tables)


def ld_check_from(record: Mapping[str, Any]) -> LDCheck:
    flagged = tuple(FlaggedVariant(**variant) for variant in record["flagged"])
    return LDCheck(**{**record, "reasons": tuple(record["reasons"]), "flagged": flagged})


def arrays_of(name: str, part: Any) -> Arrays:
    """The fields of a dataclass of arrays, each called ``name.field``."""
    return {f"{name}.{field.name}": np.asarray(getattr(part, field.name)) for field in fields(part)}


def arrays_for(name: str, arrays: Mapping[str, np.ndarray], separator: str = ".") -> dict[str, Any]:
    """The inverse of ``arrays_of``: the dataclass's arguments."""
    prefix = name + separator
    return {key.removeprefix(prefix): array[()] for key, array in arrays.items() if key.startswith(prefix)}


def archive(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz file. Unlike NumPy's writer, this compresses lightly, which is several times as quick."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    return buffer.getvalue()
