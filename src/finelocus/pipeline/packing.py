"""A fit's arrays in few bytes. Most of their digits are Monte Carlo noise, which does not compress."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from xopen import xopen

Arrays = dict[str, np.ndarray]


def _to_step(values: np.ndarray, bits: int, towards: np.ufunc = np.rint) -> np.ndarray:
    """A multiple of 2^-bits."""
    return towards(values * 2.0**bits) / 2.0**bits + 0  # which leaves no negative zero


def _to_digits(values: np.ndarray, bits: int) -> np.ndarray:
    """The nearest single-precision number with so many bits after its leading one."""
    words, dropped = values.astype(np.float32).view(np.uint32), 23 - bits
    return np.where(np.isfinite(values), ((words + (1 << dropped - 1)) >> dropped << dropped).view(np.float32), values)


def _probability(values: np.ndarray) -> np.ndarray:
    """Within 4e-6, and a small one within 0.8% of itself."""
    return np.where(values > 2.0**-11, _to_step(values, 17), _to_digits(values, 6))


def _error(values: np.ndarray) -> np.ndarray:
    return _to_step(values, 14)


#: By the end of an array's name. Whatever is not listed keeps every digit.
ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "evidence.inclusion": _probability,
    "evidence.inclusion_mcse": _error,
    "by_study.inclusion": _probability,
    "by_study.inclusion_mcse": _error,
    "sensitivity.pip_min": partial(_to_step, bits=13, towards=np.floor),
    "sensitivity.pip_max": partial(_to_step, bits=13, towards=np.ceil),
    "candidates.ld": partial(_to_step, bits=10),
    "details.signal_ld": partial(_to_step, bits=8),
    "details.signal_log_bf": partial(_to_step, bits=9),
    "details.effects": partial(_to_digits, bits=12),
    "details.expected_z": partial(_to_step, bits=7),
    "details.expected_z_sd": partial(_to_digits, bits=6),
}


def rounded(arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Far within their Monte Carlo error, or the precision with which they are shown. An exact fit stays exact."""
    if np.isinf(arrays["evidence.sweeps"]).all():
        return dict(arrays)
    roundings = {name: ROUNDINGS.get(name.rpartition("/")[2]) for name in arrays}
    return {name: f(arrays[name]).astype(arrays[name].dtype) if f else arrays[name] for name, f in roundings.items()}


def packed(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Zstandard, of a line that lists the arrays and then of their bytes, with like bytes of all values together."""
    narrow = {name: _narrowed(array) for name, array in arrays.items()}
    listing = [(name, array.dtype.str, narrow[name].dtype.str, array.shape) for name, array in arrays.items()]
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0, compresslevel=1) as file:
        file.write(json.dumps(listing).encode() + b"\n")
        for array in narrow.values():
            file.write(array.ravel().view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
    return buffer.getvalue()


def unpacked(data: bytes) -> Arrays:
    arrays = {}
    with xopen(io.BytesIO(data), "rb", format="zst", threads=0) as file:
        for name, kind, stored, shape in json.loads(file.readline()):
            size, width = math.prod(shape), np.dtype(stored).itemsize
            planes = np.frombuffer(file.read(size * width), np.uint8).reshape(width, size)
            arrays[name] = np.stack(planes, axis=1).view(stored).reshape(shape).astype(kind)
    return arrays


def _narrowed(array: np.ndarray) -> np.ndarray:
    """In a smaller type, if that loses nothing."""
    if array.dtype not in (np.float64, np.int64):
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32 if array.dtype.kind == "f" else np.int16)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array
