"""Posterior effects and per-signal Bayes factors, from configurations that an engine has already found."""

import math

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.cache import RowCache
from finelocus.kernels.compiler import by_reference
from finelocus.kernels.conditional import PRECISION, SCORE, Terms, Work, condition
from finelocus.kernels.integral import integrate
from finelocus.kernels.jit import kernel, subkernel
from finelocus.kernels.marginal import component_odds
from finelocus.kernels.scalars import f32, fast_exp, i64, largest
from finelocus.kernels.scan import SHARE, TINY, study_log_bf, swap_slots

DEEPEST = 69  # log units below the best variant, where a log Bayes factor is cut off so that it stays finite
POINTS = 12  # of the lattice from which a configuration's effects are drawn


@subkernel
def _add_moments(terms: Terms, work: Work, variant: int, share: float, moments: Floats) -> None:
    mixture, root = terms.prior.mixture, math.sqrt(max(work.lanes[0, PRECISION, variant], TINY) + 0.0)
    t, s = work.lanes[0, SCORE, variant] / root, root * math.sqrt(terms.tau[0, variant])
    scale, unit = share / component_odds(mixture, t, s, work.odds)[0], 1 / (root * work.inverse_sd[0])
    for c in range(len(work.odds)):
        if work.odds[c] > f32(1e-5):
            weight, shrink = scale * work.odds[c], 1 - 1 / (1 + s * s * mixture[2, c])
            mean = (s * mixture[1, c] + shrink * (t - s * mixture[1, c])) * unit
            moments[0, c] += weight
            moments[1, c] += weight * mean
            moments[2, c] += weight * (mean * mean + shrink * unit * unit)


@kernel
def add_effect_moments(
    terms: Terms,
    cache: RowCache,
    work: Work,
    configurations: Integers,
    signal: Integers,
    wanted: Integers,
    moments: Floats,
    by_signal: Floats,
    scans: Floats,
) -> None:
    """Draw each configuration's effects, then scan each of its slots given the others.

    ``moments`` (wanted variant, power 0 to 2, component) sums the variant's probability of filling the slot with that
    component, times that power of its effect. For a slot whose variant has a ``signal``, ``by_signal`` sums each
    variant's log weight in that slot, and ``scans`` counts the times.
    """
    terms, cache, work = by_reference(terms), by_reference(cache), by_reference(work)
    size, study, log_weight = len(terms.log_weight), i64(0), terms.log_weight
    share = work.spare[SHARE, :size]
    for i in range(len(configurations)):
        slots = configurations[i]
        if integrate(terms, cache, work, slots, study, i64(POINTS)) == -np.inf:
            continue
        last = len(slots) - 1
        for turn in range(len(slots)):
            swap_slots(slots, last - turn, last)
            condition(terms, cache, work, slots[:last], study, size)
            study_log_bf(terms, work, study, share)
            for j in range(size):
                share[j] += log_weight[j]
            top, total, own = largest(share), 0.0, signal[slots[last, 0]]
            for other in range(last):
                if signal[slots[other, 0]] == own:  # given its own signal, a slot says nothing of that signal
                    own = -1
            if own >= 0:
                scans[own] += 1
                for j in range(size):
                    by_signal[own, j] += max(share[j], top - DEEPEST)
            for j in range(size):
                share[j] = fast_exp(share[j] - top)
                total += share[j]
            for row in range(len(wanted)):
                if share[wanted[row]] > f32(1e-9):
                    _add_moments(terms, work, wanted[row], share[wanted[row]] / total, moments[row])


@kernel
def mixture_quantiles(weight: Floats, mean: Floats, sd: Floats, levels: Floats, out: Floats) -> None:
    """Fill ``out`` (row, level) with quantiles of each row's mixture of Gaussians, by Newton steps inside a bracket."""
    for row in range(len(weight)):
        low, high, main = np.inf, -np.inf, 0
        for c in range(weight.shape[1]):
            if weight[row, c] > 1e-5:
                low, high = min(low, mean[row, c] - 4 * sd[row, c]), max(high, mean[row, c] + 4 * sd[row, c])
                main = c if weight[row, c] > weight[row, main] else main
        for level in range(len(levels)):
            left, right = low, high
            x = max(mean[row, main] + 4 * (levels[level] - 0.5) * sd[row, main], left)
            for _ in range(60):
                excess, density = -levels[level], 1e-300
                for c in range(weight.shape[1]):
                    if weight[row, c] > 1e-5:
                        t = (x - mean[row, c]) / sd[row, c]
                        excess += weight[row, c] * math.erfc(-t * 0.7071067811865476) / 2
                        density += weight[row, c] * math.exp(-t * t / 2) * 0.3989422804014327 / sd[row, c]
                if abs(excess) < 1e-4:
                    break
                left, right = (left, x) if excess > 0 else (x, right)
                x -= excess / density
                x = x if left < x < right else (left + right) / 2
            out[row, level] = low = x
