"""The kinds of doubt, worst first, each with its usual weight. docs/outputs.md says what each means."""

from typing import Literal

#: ``serious``: the sets may well be wrong. ``caution``: a conclusion could change. ``note``: none could.
Weight = Literal["serious", "caution", "note"]

BY_WEIGHT: dict[Weight, tuple[str, ...]] = {
    "serious": (
        *("no_loci", "not_fitted", "ld_failed", "not_in_sample", "statistics", "lead_dropped"),
        *("not_converged", "count_limit"),
    ),
    "caution": (
        *("ld_doubtful", "ld_blocks", "associated_dropped", "no_set", "untested", "linked_signals"),
        *("conditional_signal", "prior_dependent", "not_measured", "small_panel", "ld_origin", "uneven_sample"),
        *("sample_size", "strand", "people", "outliers", "missing_code", "overlap", "analysis", "count_prior"),
        *("effect_prior", "weights", "direction", "build", "wide_region", "dropped", "other"),
    ),
    "note": ("reading",),
}
KINDS = {kind: weight for weight, kinds in BY_WEIGHT.items() for kind in kinds}
