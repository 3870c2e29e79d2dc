"""Checks on the numbers that define a prior."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from finelocus.arrays import Floats
from finelocus.errors import InputError

SUM_TOLERANCE = 1e-6  # probabilities in single precision pass; a slip in typing them does not


def positive(value: Any, name: str, *, below: float = math.inf) -> float:
    """A number strictly between 0 and ``below``."""
    if not isinstance(value, Real) or not 0 < float(value) < below:
        wanted = "a finite number above 0" if below == math.inf else f"a number above 0 and below {below:g}"
        raise InputError(f"{name} is {_shown(value)}. Give {wanted}.")
    return float(value)


def whole(value: Any, name: str, *, least: int = 0) -> int:
    """A whole number of at least ``least``."""
    if not isinstance(value, Real) or not (float(value) >= least and float(value).is_integer()):
        raise InputError(f"{name} is {_shown(value)}. Give a whole number, {least} or more.")
    return int(float(value))


def numbers(values: Any, name: str) -> Floats:
    """A new one-dimensional array of doubles."""
    try:
        vector = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: not a list of numbers ({error}). Give numbers only.") from None
    if vector.ndim != 1 or len(vector) == 0:
        raise InputError(f"{name} has shape {vector.shape}. Give a flat list of one or more numbers.")
    return vector


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, Real) else repr(value)
