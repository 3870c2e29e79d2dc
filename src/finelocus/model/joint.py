"""The joint model."""

from collections.abc import Sequence

from finelocus.arrays import Floats
from finelocus.model.build import build_model
from finelocus.model.model import Model
from finelocus.model.stack import Stack
from finelocus.priors.effect import Normal, PiMOM
from finelocus.priors.sharing import PatternPrior

__all__ = ["Stack", "joint_model"]


def joint_model(
    stack: Stack, priors: Sequence[PiMOM | Normal], weights: Floats | None, sharing: PatternPrior, rho: Floats | None
) -> Model:
    """``build_model`` for several studies."""
    return build_model(stack, priors, weights, sharing=sharing, correlation=rho)
