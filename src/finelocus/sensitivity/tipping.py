"""A signal's tipping point: the mean of a Poisson count prior at which its probability crosses one half."""

import math
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats
from finelocus.results.evidence import MAX_MASS_AT_CAP, MAX_ROUGH_MASS, MIN_SWEEPS, Evidence

AROUND_A_SWITCH = np.linspace(-12, 12, 97)  # in the log of the mean
BISECTIONS = 40


class TippingPoint(NamedTuple):
    """``log10_mean`` is None where the samples do not reach a crossing, or there is none."""

    log10_mean: float | None
    note: str  #: the point or its bound, in words


def tipping_point(evidence: Evidence, by_count: Floats, n_variants: int) -> TippingPoint:
    """The first crossing on the way down from a mean of 1, or on the way up for a signal that is improbable there.

    ``by_count`` is the signal's probability given each count. The samples must support a mean of 1.
    """
    log_mass = evidence.log_evidence - np.cumsum(np.log(np.maximum(np.arange(evidence.cap + 1), 1)))

    def counts_at(log_mean: Floats) -> Floats:
        log_counts = log_mass + np.multiply.outer(log_mean, np.arange(len(log_mass)))
        return np.exp(log_counts - np.logaddexp.reduce(log_counts, axis=-1, keepdims=True))

    probable = bool(counts_at(np.zeros(())) @ by_count >= 0.5)
    path = _path(log_mass, -1 if probable else 1)
    crossed = (counts_at(path) @ by_count >= 0.5) != probable
    if crossed.any():
        path = path[: crossed.argmax() + 1]
        near, far = path[-2:]
        for _ in range(BISECTIONS):
            middle = (near + far) / 2
            near, far = (middle, far) if (counts_at(middle) @ by_count >= 0.5) == probable else (near, middle)
        path[-1] = far
    counts = counts_at(path)
    sampled = counts[:, 1:] @ (evidence.sweeps[1:] < MIN_SWEEPS) <= MAX_ROUGH_MASS
    sampled &= (counts[:, -1] <= MAX_MASS_AT_CAP) | (evidence.cap == n_variants)
    if crossed.any() and sampled[-1]:
        return TippingPoint(float(path[-1] / math.log(10)), f"at {_written(path[-1])}")
    if sampled.all():
        return TippingPoint(None, "none: no expected count makes it probable")
    bound = _written(path[max(int(sampled.argmin()) - 1, 0)])
    return TippingPoint(
        None, f"below {bound}, where the samples end" if probable else f"none up to {bound}, where the samples end"
    )


def _path(log_mass: Floats, direction: int) -> Floats:
    """Log means from 0 outwards, close together wherever one count gives way to the next."""
    switches = -np.diff(log_mass[np.isfinite(log_mass)])
    distances = direction * np.add.outer(np.append(switches, 0), AROUND_A_SWITCH).ravel()
    distances = np.append(distances, np.linspace(0, distances.max(), 200))
    return direction * np.unique(distances[distances >= 0])


def _written(log_mean: float) -> str:
    """Two digits of a number that may be too small for a float."""
    if log_mean > -700:
        return f"{float(f'{math.exp(log_mean):.2g}'):g}"
    return f"1e{math.ceil(log_mean / math.log(10))}"
