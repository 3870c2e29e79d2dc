"""A fit's arrays in few bytes. Most of their digits are Monte Carlo noise, which does not compress.

The large arrays become whole numbers, far within their Monte Carlo error or the precision with which they are shown.
"""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping

import numpy as np
from xopen import xopen

from finelocus.results.evidence import MIN_SWEEPS

Arrays = dict[str, np.ndarray]

#: By the end of an array's name: a coding, and its bits. Whatever is not listed keeps every digit.
CODINGS = {
    **dict.fromkeys(("evidence.inclusion", "by_study.inclusion"), ("probability", 17)),
    **dict.fromkeys(("evidence.inclusion_mcse", "by_study.inclusion_mcse"), ("error", 8)),
    "sensitivity.pip_min": ("floor", 13),
    "sensitivity.pip_max": ("ceil", 13),
    "candidates.ld": ("symmetric", 9),
    "details.signal_ld": ("rint", 7),
    "details.signal_log_bf": ("rint", 7),
    "details.expected_z": ("rint", 7),
    "details.expected_z_sd": ("rint", 8),
}
ROUGH_BITS = {"probability": 7, "error": 3}  # for the highest counts, which were hardly sampled
LARGEST = 2.0**20  # an array with a larger value is kept as it is


def encoded(arrays: Mapping[str, np.ndarray]) -> Arrays:
    """A coded array's name says how to decode it. An exact fit stays exact."""
    exact, coded = np.isinf(arrays["evidence.sweeps"]).all(), {}
    for name, values in arrays.items():
        coding, bits = CODINGS.get(name.rpartition("/")[2], ("", 0))
        if exact or not coding or not values.size or (np.abs(values) > LARGEST).any():
            coded[name] = values
        elif coding not in ROUGH_BITS:
            coded[f"{name} {coding} {bits} {values.dtype.str}"] = _codes(values, coding, bits)
        elif not (values >= 0).all():
            coded[name] = values
        else:
            sweeps = arrays[f"{name.rpartition('.')[0].replace('by_study', 'evidence')}.sweeps"]
            parts = np.split(values, [np.flatnonzero(sweeps >= MIN_SWEEPS).max(initial=0) + 1], axis=-2)
            for part, own in zip(parts, (bits, ROUGH_BITS[coding]), strict=True):
                coded[f"{name} {coding} {own} {values.dtype.str}"] = _codes(part, coding, own)
    return coded


def decoded(coded: Mapping[str, np.ndarray]) -> Arrays:
    arrays: Arrays = {}
    for label, codes in coded.items():
        name, *coding = label.split(" ")
        values = _values(codes.astype(np.int32), coding[0], int(coding[1])).astype(coding[2]) if coding else codes
        arrays[name] = np.concatenate([arrays[name], values], axis=-2) if name in arrays else values
    return arrays


def _codes(values: np.ndarray, coding: str, bits: int) -> np.ndarray:
    """Whole numbers from 0, in the smallest type that holds them."""
    if coding in ROUGH_BITS:
        if coding == "error":  # by its square root, and downwards, so that a fit that converged still has
            levels = (np.sqrt(values) * 2.0**bits).astype(np.int32)
        else:
            digits, knee, at_knee = _knee(bits)
            small = (values.astype(np.float32).view(np.int32) + (1 << 22 - digits)) >> 23 - digits
            levels = np.where(values < knee, small, at_knee + np.rint((values - knee) * 2.0**bits).astype(np.int32))
        codes = _folded(np.diff(levels, axis=-2, prepend=0))  # one count's row is much like the last's
    else:
        values = values[np.tri(len(values), dtype=bool)] if coding == "symmetric" else values
        steps = {"floor": np.floor, "ceil": np.ceil}.get(coding, np.rint)(values * 2.0**bits)
        known = ~np.isnan(steps)
        codes = (_folded(np.where(known, steps, 0).astype(np.int32)) + 1) * known
    return codes.astype(np.min_scalar_type(codes.max(initial=0)))


def _values(codes: np.ndarray, coding: str, bits: int) -> np.ndarray:
    if coding in ROUGH_BITS:
        levels = np.cumsum(_unfolded(codes), axis=-2, dtype=np.int32)
        if coding == "error":
            return (levels / 2.0**bits) ** 2
        digits, knee, at_knee = _knee(bits)
        small = (np.minimum(levels, at_knee) << 23 - digits).view(np.float32)
        return np.where(levels < at_knee, small, knee + (levels - at_knee) / 2.0**bits)
    values = _unfolded(codes - 1) * 2.0**-bits
    values[codes == 0] = np.nan
    if coding != "symmetric":
        return values
    lower = np.tri(math.isqrt(2 * len(values)), dtype=bool)
    matrix = np.empty(lower.shape, np.float32)
    matrix[lower] = matrix.T[lower] = values
    return matrix


def _knee(bits: int) -> tuple[int, float, int]:
    """A small probability keeps some bits after its leading one: how many, up to which probability, and its level."""
    digits = bits // 4
    return digits, 2.0 ** (digits - bits), 127 + digits - bits << digits


def _folded(signed: np.ndarray) -> np.ndarray:
    """0, -1, 1, -2, … as 0, 1, 2, 3, …."""
    signed = signed.astype(np.int32, copy=False)
    return signed << 1 ^ signed >> 31


def _unfolded(codes: np.ndarray) -> np.ndarray:
    return codes >> 1 ^ -(codes & 1)


def packed(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Zstandard, of a line that lists the arrays and then of their bytes, with like bytes of all values together."""
    listing = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0, compresslevel=7) as file:
        file.write(json.dumps(listing).encode() + b"\n")
        for array in arrays.values():
            for plane in array.ravel().view(np.uint8).reshape(-1, array.itemsize).T:
                file.write(plane.tobytes())
                if len(plane) > 2048:
                    file.flush()  # so that it gets a code of its own
    return buffer.getvalue()


def unpacked(data: bytes) -> Arrays:
    arrays = {}
    with xopen(io.BytesIO(data), "rb", format="zst", threads=0) as file:
        for name, kind, shape in json.loads(file.readline()):
            size, width = math.prod(shape), np.dtype(kind).itemsize
            planes = np.frombuffer(file.read(size * width), np.uint8).reshape(width, size)
            arrays[name] = np.stack(list(planes), axis=1).view(kind).reshape(shape)
    return arrays
