"""How a fit's conclusions move when its priors do."""

from finelocus.sensitivity.spread import Sensitivity, sensitivity

__all__ = ["Sensitivity", "sensitivity"]
