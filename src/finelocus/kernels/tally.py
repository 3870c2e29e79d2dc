"""What the chains record, and the ratios of evidence between neighbouring counts that follow from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers
from finelocus.kernels.jit import kernel, subkernel

FULL, POOL, LEAP, TRADE = range(4)  # ways to change the count: after a sweep of either kind, by a leap or by a trade
DOWN = 4  # added to the way, for a move down
N_EVENTS, N_SAMPLES = range(2)


class Tally(NamedTuple):
    """Records by group. A group is one chain, or one of the walks through the counts that come before the chains."""

    inclusion: Floats  # group (the walks share the last), count, plane, variant: summed conditional probabilities
    visits: Floats  # way, group, count: the number of sweeps, leaps or trades
    events: NDArray[np.int32]  # group, count and kind of each proposal to change the count
    log_odds: Floats  # of the larger configuration to the smaller in each event, before any prior on the count
    samples: NDArray[np.int32]  # per sweep: group, count, then the slots' variants
    patterns: Integers  # per sweep and slot: a bit for each study in which it acts
    filled: Integers  # N_EVENTS and N_SAMPLES


@subkernel
def record_event(tally: Tally, group: int, count: int, kind: int, log_odds: float) -> None:
    """Note a proposal to go up or down from ``count``."""
    if group >= 0 and math.isfinite(log_odds):
        row = tally.filled[N_EVENTS]
        tally.events[row, 0], tally.events[row, 1], tally.events[row, 2] = group, count, kind
        tally.log_odds[row] = log_odds
        tally.filled[N_EVENTS] += 1


@kernel
def balance_flows(tally: Tally, weight: Floats, centre: Floats, flow: Floats, slope: Floats) -> None:
    """Bennett's acceptance ratio between each count k and k + 1.

    For any c, Z[k + 1] / Z[k] is exp(c) times the rate of moves up over the rate of moves down, where a move up is
    accepted with probability logistic(log_odds - c). The estimate is best at the c that balances the two. That c is
    left in ``centre``, and the weighted acceptances in ``flow`` (kind, group, k). ``weight`` (kind, group, count) is
    what one event counts for. ``slope`` (4 by k) is scratch, and ends with the gap between the two sides' odds in row
    3.
    """
    n_events, boundaries = tally.filled[N_EVENTS], len(centre)
    for k in range(boundaries):
        slope[0, k], slope[1, k] = -np.inf, np.inf
    for e in range(n_events):
        group, count, kind = tally.events[e, 0], tally.events[e, 1], tally.events[e, 2]
        if weight[kind, group, count] > 0:
            if kind < DOWN:
                slope[0, count] = max(slope[0, count], tally.log_odds[e])
            else:
                slope[1, count - 1] = min(slope[1, count - 1], tally.log_odds[e])
    for k in range(boundaries):
        up, down = slope[0, k], slope[1, k]
        centre[k] = up if down == np.inf else down if up == -np.inf else (up + down) / 2
        slope[3, k] = down - up
    for iteration in range(12):
        flow[:] = 0
        slope[:3] = 0
        for e in range(n_events):
            group, count, kind = tally.events[e, 0], tally.events[e, 1], tally.events[e, 2]
            side = int(kind >= DOWN)
            k, own = count - side, weight[kind, group, count]
            gap = (centre[k] - tally.log_odds[e]) * (1 - 2 * side)
            if own > 0 and gap < 200:
                accepted = 1 / (1 + math.exp(gap))
                flow[kind, group, k] += own * accepted
                slope[side, k] += own * accepted
                slope[2, k] += own * accepted * (1 - accepted)
        worst = 0.0
        for k in range(boundaries):
            up, down = slope[0, k], slope[1, k]
            slope[0, k] = math.log(up / down) / max(2 * slope[2, k] / (up + down), 0.5) if up * down > 0 else 0.0
            worst = max(worst, abs(slope[0, k]))
        if worst < 0.5 or iteration == 11:
            return
        for k in range(boundaries):
            centre[k] += slope[0, k]
