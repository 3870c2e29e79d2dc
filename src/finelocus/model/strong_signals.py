"""Split a study's statistics into its strong signals and a remainder, each with the noise that reaches it.

An error in the LD matters only as far as it is multiplied by an effect. So the strong signals get the best LD that the
panel can give, and what they leave of each z is discounted by the error that is left in that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld import LDRows
from finelocus.ld_check.quality import SIGNAL_CHI2
from finelocus.model.panel import PanelLD, Row
from finelocus.model.study import CheckedStudy

MAX_SIGNALS = 30
MIN_VARIANCE = 0.05  # of a signal, beyond those before it
CAUTION = 1.5  # on the variance of r, whose errors have heavy tails
STRAY = 5.0  # over B: the share of a signal's error that reaches even a variant in perfect LD with it
INDEPENDENT = 0.5  # the share of the error that variants in LD do not have in common
LEAST_KEPT = 0.3  # of a variant's own variance, when its LD with the signals is changed
PROXY_R = 0.7
ROUNDING = 1e-4


class Sufficient(NamedTuple):
    """Statistics with mean ``ld``·λ and covariance ``ld``, except that its diagonal is ``variance``."""

    z: Floats
    ld: LDRows
    variance: Floats


@dataclass(frozen=True, eq=False)
class StrongSignals:
    """z = loadingsᵀ·scores + residual."""

    places: Integers  # in order of entry
    scores: Floats  # each signal's z, given those before it
    weights: Floats  # the share of each score's variance that is not error in the LD
    loadings: Floats  # signal, variant: the Cholesky factor of the LD, with the best estimates of the signals' rows
    plain_loadings: Floats  # the same from the LD as given
    residual: Floats
    left: Floats  # the residual's variance if the LD is right
    noisy: Floats  # and with the error
    shared: Floats  # the part of ``noisy`` that follows the LD
    inflation: Floats  # of the variance of a variant that is in no LD with the signals: equation 13
    closeness: Floats  # each variant's largest r² with a signal

    def discounted(self, ld: LDRows) -> Sufficient:
        """Equation 14."""
        kept = self.left / self.noisy
        plain_left = np.maximum(1 - (self.plain_loadings**2).sum(axis=0), ROUNDING)
        scale = np.sqrt(np.minimum(self.left / plain_left, 1) * kept * self.shared / self.noisy)
        scale[self.places] = 0
        rows = ld.take(np.arange(len(scale)), scale).plus(self.plain_loadings * scale, -1)
        return Sufficient(
            (self.weights * self.scores) @ self.loadings + kept * self.residual,
            rows.plus(self.loadings * np.sqrt(self.weights)[:, None], 1),
            self.weights @ self.loadings**2 + kept * self.left,
        )


def error_per_effect(row: Row) -> Floats:
    """What a signal of λ = 1 adds to each variance, as a share of the variance that it leaves."""
    return CAUTION * row.variance / np.maximum(1 - row.estimate**2, 1e-3)


def strong_signals(study: CheckedStudy, panel: PanelLD | None, outside: Floats) -> StrongSignals:
    """Take tested variants one by one, while the next stands out from the noise of those before it.

    Without a ``panel`` the LD is exact. ``outside`` is the error that comes from signals that were conditioned away.
    """
    z, ld, size, tested = study.z, study.ld, len(study.z), study.variants < len(study.locus)
    intact = study.information  # the share of a variant's LD that completion and conditioning leave as in the panel
    noise, floor = (panel.noise, panel.unseen_variance) if panel else (0.0, np.full(size, ROUNDING))
    places, scores, at_entry = list[int](), list[float](), list[tuple[float, ...]]()
    effects: Floats = np.empty(0)
    loadings = plain = rows = errors = np.empty((0, size))
    residual, excess, (left, plain_left, unlinked) = z, outside, np.ones((3, size))
    while True:
        reach = unlinked + STRAY * noise
        noisy = left + excess * reach + floor
        # The lead's z owes nothing to the panel, however few copies that has.
        chi2 = residual**2 / (noisy if places else left + excess)
        chi2[~tested | (np.minimum(left, plain_left) <= MIN_VARIANCE)] = 0
        c = int(chi2.argmax())
        if chi2[c] < SIGNAL_CHI2 or len(places) == MAX_SIGNALS:
            break
        given = ld.rows([c])[0].astype(np.float64)
        row, error = given.copy(), np.zeros(size)
        if panel:
            found = panel.row(c, residual[c] ** 2 / left[c])
            if not places and _contradicted(found, z, c, intact):
                found = (panel := panel.without_study_frequencies()).row(c, z[c] ** 2)
            row += (found.estimate - found.plain) * np.sqrt(intact * intact[c])
            error = error_per_effect(found)
        score = residual[c] / np.sqrt(left[c])
        grown = np.vstack([loadings, _next_loadings(loadings, places, row, c, left[c])])
        joint = np.linalg.solve(grown[:, [*places, c]], [*scores, score]).astype(np.float64)
        # A signal that is only an error in the LD takes large effects to fit. If it does not stand out from their
        # error, it shows instead how large the errors are.
        before, after = effects**2 @ errors[:, c], joint[:-1] ** 2 @ errors[:, c]
        if before > 0 and residual[c] ** 2 < SIGNAL_CHI2 * (noisy[c] + (after - before) * reach[c]):
            errors = errors * after / before
            excess = outside + effects**2 @ errors
            noisy = left + excess * reach + floor
            break
        plain = np.vstack([plain, (given - plain[:, c] @ plain) / np.sqrt(plain_left[c])])
        loadings, effects, rows, errors = grown, joint, np.vstack([rows, row]), np.vstack([errors, error])
        places.append(c)
        scores.append(score)
        at_entry.append((excess[c], reach[c] / left[c], floor[c] * (1 / left[c] - 1)))

        residual, plain_left = residual - loadings[-1] * scores[-1], plain_left - plain[-1] ** 2
        left = np.maximum(1 - (loadings**2).sum(axis=0), np.maximum(LEAST_KEPT * plain_left, 1e-6))
        excess, unlinked = outside + effects**2 @ errors, np.clip(1 - row**2, 0, unlinked)
    charged, spread, unseen = np.reshape(at_entry, (-1, 3)).T
    charged[1:] = np.maximum(charged, excess[places])[1:]  # all but the lead bear later signals' errors too
    weights = 1 / (1 + charged * spread + unseen)
    shared = left + (1 - INDEPENDENT) * excess * np.minimum(unlinked, left)
    signals = StrongSignals(
        np.array(places, np.int64), np.array(scores), weights, loadings, plain, residual, left, noisy, shared,
        1 + excess, 1 - unlinked,
    )  # fmt: skip
    return _with_ranks_restored(signals, rows, effects, errors, floor) if panel and places else signals


def _next_loadings(loadings: Floats, places: list[int], row: Floats, signal: int, left: float) -> Floats:
    """The Cholesky factor's next row.

    Two signals' rows differ on their LD with each other. The earlier one's stands, and for its proxies as much as for
    itself: otherwise the later signal would tell it from its perfect twins.
    """
    beyond = row - np.linalg.solve(loadings[:, places].T, row[places]) @ loadings
    beyond = np.clip(beyond * np.sqrt(left) / max(beyond[signal], left / 2), -1, 1)
    beyond[places], beyond[signal] = 0, np.sqrt(left)
    return beyond


def _contradicted(row: Row, z: Floats, lead: int, intact: Floats) -> bool:
    """Whether the lead's proxies have the z that the panel's own LD predicts, and not that of the estimate."""
    close = (np.abs(row.plain) > 0.3) & (intact > 0.9)
    spread = np.sqrt(1.02 - row.plain[close] ** 2)
    shift = z[lead] * (row.estimate - row.plain)[close] / spread
    gap = (z - z[lead] * row.plain)[close] / spread
    return bool(np.log1p((gap - shift) ** 2).sum() - np.log1p(gap**2).sum() > 0.2 * close.sum())


def _with_ranks_restored(
    signals: StrongSignals, rows: Floats, effects: Floats, errors: Floats, floor: Floats
) -> StrongSignals:
    """Equation 15. Which of a signal's proxies has the larger z does not depend on their LD with each other.

    So a proxy's own signal's error is not charged to it. Instead its r moves towards the one that its z implies, until
    its residual is no more surprising than it would have been.
    """
    s, variants = signals, np.arange(len(signals.left))
    blame, excess = effects[:, None] ** 2 * errors, s.inflation - 1
    # A variant may be a proxy in the study and not in the panel. Its z says so, if one signal has most of its error.
    implied = np.abs(rows + s.residual / effects[:, None]) * (blame > blame.sum(axis=0) / 2)
    closeness = np.maximum(np.abs(rows), implied)
    own, is_proxy = closeness.argmax(axis=0), closeness.max(axis=0) > PROXY_R
    spared = is_proxy * blame[own, variants] / np.maximum(excess, 1e-9)
    per_r = np.linalg.inv(s.loadings[:, s.places].T)[:, own]  # what a change in r does to the loadings
    slope, curve = (per_r * s.loadings).sum(axis=0), (per_r**2).sum(axis=0)
    room = np.sqrt(slope**2 + curve * (1 - LEAST_KEPT) * s.left)
    wanted = 1 - np.sqrt(1 - (spared * (s.noisy - s.left - floor) + is_proxy * floor) / s.noisy)
    change = np.clip(s.residual * wanted / effects[own], (-slope - room) / curve, (room - slope) / curve)
    change[s.places] = 0
    residual = s.residual - change * effects[own]
    left = np.maximum(s.left - change * (2 * slope + curve * change), 1e-6)
    ratio = np.divide(residual, s.residual, out=np.ones(len(own)), where=np.abs(s.residual) > 1e-9)
    noisy = np.maximum(s.noisy * ratio**2, left * (1 + excess * (1 - spared)) + ROUNDING)
    shared = np.minimum(left + (s.shared - s.left) * (1 - spared), noisy)
    return replace(s, loadings=s.loadings + per_r * change, residual=residual, left=left, noisy=noisy, shared=shared)
