"""Bring what was saved in format 1 up to the present format, in memory."""

from typing import Any

import numpy as np
import polars as pl

from finelocus.io.output import read_table
from finelocus.locus import DROPPED
from finelocus.saving.records import Arrays, arrays_for, sensitivity_arrays
from finelocus.sensitivity.spread import Sensitivity


def upgrade_fit(summary: dict[str, Any], arrays: Arrays, inputs: pl.DataFrame) -> None:
    """Format 1 kept these facts in the provenance and the status, the sensitivity as text, and no doubt's kind."""
    provenance, status = summary["provenance"], inputs["status"]
    summary["is_reweighted"] = provenance.pop("reweighted", False)
    summary["is_part"] = bool(provenance.pop("part_of_joint", None))
    summary["conditioned_on"] = (status == DROPPED + "conditioned on").arg_true().to_list()
    summary |= {"report": {}, "model_version": 1, "data_doubts": summary["data_warnings"]}
    summary["background"] = summary["settings"]["background"] = 0.0
    arrays["used"] = ~status.str.starts_with(DROPPED).to_numpy()
    arrays["details.signal_leads"] = arrays["candidates.variants"][arrays["details.signal_groups"]]
    if tables := {name: read_table(text.tobytes()) for name, text in arrays_for("sensitivity", arrays).items()}:
        arrays |= sensitivity_arrays(Sensitivity.from_tables(tables))


def upgrade_joint(record: dict[str, Any], arrays: Arrays, effect_priors: list[Any], n_variants: int) -> None:
    """Format 1 has too little of each study to reweight it, so another count prior is sampled anew."""
    record["data_doubts"] = record["data_warnings"]
    record["by_sample_size"] = len(set(effect_priors)) > 1
    arrays["informative"] = np.ones((len(effect_priors), n_variants), bool)
