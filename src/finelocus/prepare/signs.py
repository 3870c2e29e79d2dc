"""Signs that the allele labels leave open: palindromic SNPs, and LD files that do not say which allele they count."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Flags, Floats
from finelocus.ld import LDRows

MIN_PROXY_R = 0.8
MIN_LOG_ODDS = 4.0
MAX_OPPOSED = 0.05  # share of associated pairs; opposite effects of linked variants explain a few
_TILE, _MARGIN = 512, 128  # proxies are sought within a tile of neighbouring variants and its margins


def strand_by_ld(z: Floats, ld: LDRows, open_: Flags, settled: Flags, log_prior_odds: float) -> Floats:
    """The same verdict from each open variant's best proxy among the settled ones. Variants are in panel order.

    ``log_prior_odds`` favours the labelled strand. A proxy's z predicts r·z. The variance leaves room for error in
    the panel, and for a signal that the two variants tag unequally.
    """
    verdict, asked = np.zeros(len(z)), open_ & (np.abs(z) > 1.5)
    other_signals = 1 + 0.1 * np.max(z**2, initial=0)
    for start in range(0, len(z), _TILE):
        queries = start + np.flatnonzero(asked[start : start + _TILE])
        first = max(start - _MARGIN, 0)
        anchors = first + np.flatnonzero(settled[first : start + _TILE + _MARGIN])
        if len(queries) == 0 or len(anchors) == 0:
            continue
        rows = ld.take(np.concatenate([queries, anchors])).rows(np.arange(len(queries)))[:, len(queries) :]
        best = np.abs(rows).argmax(axis=1)
        r = rows[np.arange(len(queries)), best]
        expected = r * z[anchors[best]]
        variance = (1 - np.minimum(r**2, 1)) * other_signals + 0.1 + 0.02 * expected**2
        log_ratio = 2 * z[queries] * expected / variance
        fits = (np.abs(z[queries]) - np.abs(expected)) ** 2 < 9 * variance
        decisive = np.minimum(np.abs(log_ratio), np.sign(log_ratio) * (log_ratio + log_prior_odds)) > MIN_LOG_ODDS
        verdict[queries] = np.where((np.abs(r) >= MIN_PROXY_R) & fits & decisive, np.sign(log_ratio), 0)
    return verdict


def best_convention(z: Floats, ld: LDRows, conventions: Mapping[str, Floats], sample: int = 500) -> str | None:
    """The first of these vectors of signs, unless another leaves far less conflict between z and the LD.

    A conflict is a pair in strong LD whose z-scores have the opposite relation, weighed by their product.
    None if the first is wrong, and yet the best is contradicted by the associated pairs in moderate LD.
    """
    strongest = np.argsort(-np.abs(z), kind="stable")[:sample]
    r = np.triu(ld.among(strongest), 1)
    a, b = np.nonzero(np.abs(r) > 0.7)
    first, second = strongest[a], strongest[b]
    agreement = np.clip(r[a, b] * z[first] * z[second], -9, 9)
    agreement[np.abs(agreement) < 1] = 0
    conflict = {name: np.maximum(-agreement * s[first] * s[second], 0).sum() for name, s in conventions.items()}
    default, best = next(iter(conflict)), min(conflict, key=conflict.__getitem__)
    if conflict[default] <= 4 * conflict[best] + 15:
        return default
    return None if _is_contradicted((z * conventions[best])[strongest], r) else best


def _is_contradicted(z: Floats, upper: NDArray[np.floating]) -> bool:
    """Look at associated pairs whose wrong sign would be far beyond chance. ``z`` is in falling order of strength."""
    a, b = np.nonzero(np.abs(upper) > 0.5)
    r, stronger, weaker = upper[a, b], z[a], z[b]
    telling = (np.abs(weaker) > 2) & ((np.abs(weaker) + np.abs(r * stronger)) ** 2 > 49 * (1 - r**2))
    opposed = (r * stronger * weaker)[telling] < 0
    return bool(opposed.sum() > max(2, MAX_OPPOSED * len(opposed)))
