"""Explain z by the fewest effects and errors: z = R λ + e + noise, with λ and e both sparse.

Judged one at a time, a sound variant between two wrong ones looks the worst of the three. So all are judged together.
"""

import numpy as np

from finelocus.arrays import Flags, Floats, Integers, Singles

TERM_COST, FIRST_ERROR_COST = 12.0, 30.0  # the χ² that a term must explain; errors are rare, but come in groups
MAX_STEPS = 200
STARTS = 5


def errors_among(z: Floats, ld: Singles, precision: Floats, believable: float) -> tuple[Integers, Floats, Floats]:
    """The places of the errors in the best explanation found, their sizes, and the χ² that each explains.

    ``precision`` is that of the noise. Effects have a normal prior under which ``believable`` is far in the tail.
    """
    size = len(z)
    design = np.column_stack([ld, np.eye(size), z])
    gram = design.T @ precision @ design
    gram[range(size), range(size)] += TERM_COST / believable**2
    # Start from the pair that would need the largest effects, which may mask each other; from nothing; and from
    # each strong variant as the one effect, with errors where it predicts badly.
    pair = np.isin(np.arange(2 * size), np.argsort(-np.abs(gram[size:-1, -1]))[:2])
    starts, left = [pair, np.zeros(2 * size, bool)], np.abs(z)
    for _ in range(min(STARTS, size)):
        lead = int(left.argmax())
        r, left = ld[lead], np.where(np.abs(ld[lead]) > 0.99, 0, left)
        far = (z - r * z[lead]) ** 2 > TERM_COST * (1 - r * r + 1 / precision[lead, lead])
        starts.append(np.concatenate([np.arange(size) == lead, far & (np.abs(r) > 0.5)]))
    for error_cost in (FIRST_ERROR_COST, TERM_COST):
        cost = np.repeat([TERM_COST, error_cost], size)
        _, chosen, swept = min((_descend(gram, cost, start) for start in starts), key=lambda found: found[0])
        if not chosen[size:].any():
            break
        starts.append(chosen)
    places = np.flatnonzero(chosen[size:])
    errors = swept[-1, size + places]
    return places, errors, -(errors**2) / swept.diagonal()[size + places]


def _descend(gram: Floats, cost: Floats, start: Flags) -> tuple[float, Flags, Floats]:
    """Add, drop or exchange terms while χ² plus their cost falls. Return that, the terms, and the swept matrix."""
    swept, chosen = gram.copy(), np.zeros(len(cost), bool)

    def toggle(term: int) -> None:  # Goodnight's sweep operator, and its inverse
        pivot, row = swept[term, term], swept[term].copy()
        swept[:] -= np.outer(row, row / pivot)
        swept[term] = swept[:, term] = row / abs(pivot)
        swept[term, term], chosen[term] = -1 / pivot, not chosen[term]

    for term in np.flatnonzero(start):
        toggle(int(term))
    for _ in range(MAX_STEPS):
        score, variance, held = swept[-1, :-1], swept.diagonal()[:-1], np.flatnonzero(chosen)
        gain = score**2 / np.where(chosen, variance, np.maximum(variance, 1e-6)) - np.where(chosen, -cost, cost)
        if gain.max() > 1e-3:
            toggle(int(gain.argmax()))
            continue
        link = swept[held, :-1] / variance[held, None]
        after = (score - link * score[held, None]) ** 2 / np.maximum(variance - link * swept[held, :-1], 1e-6)
        exchange = np.where(chosen, -np.inf, gain[held, None] + after - cost)
        if exchange.max(initial=0) <= 1e-3:
            break
        old, new = np.unravel_index(exchange.argmax(), exchange.shape)
        toggle(int(held[old]))
        toggle(int(new))
    return float(swept[-1, -1] + cost[chosen].sum()), chosen, swept
