"""Scalar building blocks that the compiler can vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from finelocus.kernels.jit import subkernel

f32: Callable[[Any], Any] = np.float32
# numba compiles a function anew for each literal that it is called with, unless the literal is wrapped.
i64: Callable[[Any], Any] = np.int64
flag: Callable[[bool], Any] = np.bool_
Random = NDArray[np.uint64]  # one word: the state of a SplitMix64 stream


@subkernel
def fast_exp(x: float) -> float:
    """exp(x) for x < 88, to a relative 4e-6, and 0 below -80. Six times faster than libm's, which is not vectorised."""
    power = max(x, f32(-80)) * f32(1.44269504)
    whole = np.floor(power + f32(0.5))
    r = (power - whole) * f32(0.69314718)
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * (f32(1 / 24) + r * f32(1 / 120)))))
    value = series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return value if x > f32(-80) else f32(0)


@subkernel
def fast_log(x: float) -> float:
    """log(x) to an absolute 1e-6, and -inf below the least normal number. Like ``fast_exp``, it vectorises."""
    bits = f32(x).view(np.int32)
    power = np.int32((bits - 0x3F3504F3) >> 23)  # so that what is left lies between √½ and √2
    mantissa = np.int32(bits - (power << 23)).view(np.float32)
    u = (mantissa - f32(1)) / (mantissa + f32(1))
    value = f32(power) * f32(0.69314718) + u * (
        f32(2) + u * u * (f32(2 / 3) + u * u * (f32(2 / 5) + u * u * f32(2 / 7)))
    )
    return value if x > f32(1.2e-38) else f32(-np.inf)


@subkernel
def largest(values: NDArray[np.float32]) -> float:
    """The maximum. Comparing bit patterns vectorises; comparing floats does not unless NaN is ruled out."""
    best = np.int32(-(2**31))
    for i in range(len(values)):
        bits = f32(values[i]).view(np.int32)
        best = max(best, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return f32(np.int32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(np.float32))


@subkernel
def position_of_largest(values: NDArray[np.float32]) -> int:
    """The first position of the maximum, found in two vectorised passes."""
    top, position = largest(values), np.int32(len(values) - 1)
    for i in range(len(values)):
        position = min(position, np.int32(i) if values[i] == top else np.int32(2**31 - 1))
    return int(position)


@subkernel
def uniform(random: Random) -> float:
    """A draw from the open interval (0, 1). NumPy's Generator needs the reference counting that kernels go without."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    word = random[0]
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@subkernel
def normal_quantile(probability: float) -> float:
    """Φ⁻¹, from Tukey's approximation and two Newton steps on the log of the tail."""
    tail = max(min(probability, 1 - probability), 1e-15)
    x = 4.91 * ((1 - tail) ** 0.14 - tail**0.14)
    for _ in range(2):
        beyond = 0.5 * math.erfc(x * 0.7071067811865476)
        x += math.log(beyond / tail) * beyond * 2.5066282746310002 * math.exp(x * x / 2)
    return x if probability > 0.5 else -x


@subkernel
def pick(weights: NDArray[np.floating], target: float) -> tuple[int, float]:
    """The index at which the running sum of ``weights`` reaches ``target``, and how far through its weight."""
    last = 0
    for i in range(len(weights)):
        if target < weights[i]:
            return i, target / weights[i]
        target -= weights[i]
        last = i if weights[i] > 0 else last
    return last, 0.5
