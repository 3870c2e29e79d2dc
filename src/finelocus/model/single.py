"""The model of one study."""

from finelocus.model.build import build_model as single_study
from finelocus.model.build import effect_units

__all__ = ["effect_units", "single_study"]
