"""One locus's rows of each of the scan's tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from finelocus.results import tables
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.saving import result_tables
from finelocus.sensitivity.spread import Sensitivity

#: The same in every scan, whatever its input holds.
INPUT_COLUMNS = ("beta", "se", "n", "weight", "neg_log10_p", "frequency", "maf", "info", "panel_frequency")
EVEN_COLUMNS = ("pip_even", "credible_set_even")  # in a scan with annotations
VARIANT_TABLES = ("variants", "study_variants")  # whose files may hold only the variants that matter
MAX_CONFIGURATIONS = 20  # listed for each locus; its Fit has more
MIN_LISTED_PIP = 0.01

Result = Fit | JointFit


def whole_fit(result: Result) -> Fit:
    """The fit of the locus: for several studies, that over all their variants."""
    return result.combined if isinstance(result, JointFit) else result


def study_fits(result: Result) -> list[tuple[str | None, Fit]]:
    """Each study's own fit, with its name if there are several."""
    return list(zip(result.names, result.fits, strict=True)) if isinstance(result, JointFit) else [(None, result)]


def locus_tables(
    name: str, result: Result, sensitivity: Sensitivity | None, *, all_variants: bool = False
) -> dict[str, pl.DataFrame]:
    """The tables of a saved fit, with the locus's name in front."""
    fit = whole_fit(result)
    own = result_tables(fit, sensitivity)
    own["variants"] = _listed(own["variants"], fit, all_variants)
    own["configurations"] = own["configurations"].head(MAX_CONFIGURATIONS)
    if isinstance(result, JointFit):
        parts = study_fits(result)
        own["acting"], own["sharing"] = result.signal_table(), result.sharing_table()
        own["study_credible_sets"] = pl.concat(_led("study", s, tables.credible_set_table(part)) for s, part in parts)
        own["study_variants"] = pl.concat(_led("study", s, _listed(f.variants, f, all_variants)) for s, f in parts)
    return {key: _led("locus", name, table) for key, table in own.items()}


def lead_row(fit: Fit) -> int:
    """The strongest variant in the model."""
    return int(np.argmax(np.where(fit.used, np.nan_to_num(np.abs(fit.inputs["z"].to_numpy())), -1)))


def _listed(variants: pl.DataFrame, fit: Fit, all_variants: bool) -> pl.DataFrame:
    """In the columns of every scan. Unless all are wanted: the lead, and those in a set, probable or flagged."""
    if not all_variants:
        pip = np.maximum(fit.pip, fit.inputs["pip_even"].to_numpy()) if "pip_even" in fit.inputs.columns else fit.pip
        sets = [credible_set.members for credible_set in fit.credible_sets]
        others = [lead_row(fit), *(flag.variant for flag in fit.ld_check.flagged)]
        variants = variants[np.unique(np.concatenate([np.flatnonzero(pip >= MIN_LISTED_PIP), others, *sets]))]
    first, own = (*tables.FIRST_COLUMNS, *INPUT_COLUMNS), set(fit.inputs.columns) - set(EVEN_COLUMNS)
    blank = pl.Series(dtype=pl.Float64).clear(len(variants))
    names = [*first, *(name for name in variants.columns if name not in first and name not in own)]
    return pl.DataFrame({name: variants.get_column(name, default=blank) for name in names})


def _led(column: str, value: Any, table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(column, [value] * len(table), pl.String), *table.get_columns()])
