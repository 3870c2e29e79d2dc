"""A checked study as the Bayes factor sees it: net of the panel's noise and of the polygenic background."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from finelocus.arrays import Floats
from finelocus.ld import LDRows
from finelocus.model.background import Inflation, blurred, inflation_of, without_background
from finelocus.model.panel import PanelLD
from finelocus.model.strong_signals import StrongSignals, Sufficient, error_per_effect, strong_signals
from finelocus.model.study import CheckedStudy

Background = float | Literal["estimate"]

# Effects too small to be found change which of a signal's proxies looks best. The variance that they add to the
# contrasts among proxies is so many times the background's, and so much more where a panel's noise hides them.
BLUR_PER_VARIANCE, BLUR_OF_PANEL, MAX_BLUR = 400.0, 0.6, 3.0
NEAR_BP = 100_000
LEAST_INFORMATION = 1e-3


@dataclass(frozen=True, eq=False)
class Likelihood:
    """z ~ N(Rλ, R), where R has 1 on its diagonal and λ is each effect times the root of its ``information``."""

    z: Floats
    ld: LDRows
    information: Floats
    background: float  # the variance that was allowed for
    inflation: Floats  # by variant: the factor on the variance of z, for the panel's noise
    tempering: float  # its median near the lead


def likelihood_of(study: CheckedStudy, background: Background) -> Likelihood:
    """Worked out once for each study and background."""
    if background not in study.likelihoods:
        study.likelihoods[background] = _likelihood(study, background)
    return study.likelihoods[background]


def background_evidence(study: CheckedStudy) -> Inflation:
    """What the study says of the background. That of several loci adds up."""
    return _inflation(study, _signals(study, _panel(study)))


def _likelihood(study: CheckedStudy, background: Background) -> Likelihood:
    panel = _panel(study)
    signals = _signals(study, panel)
    variance = _inflation(study, signals).variance if background == "estimate" else background
    if not (panel or variance):
        return Likelihood(study.z, study.ld, study.information, 0.0, signals.inflation, 1.0)
    near = usable = study.information > 0
    if panel and len(signals.places):
        near = usable & ~(np.abs(panel.position - panel.position[signals.places[0]]) > NEAR_BP)
    tempering = float(np.median(signals.inflation[near])) if near.any() else 1.0

    scores = signals.discounted(study.ld) if panel else Sufficient(study.z, study.ld, np.ones(len(usable)))
    if variance:
        tested = int(np.count_nonzero(study.variants < len(study.locus)))
        scores = without_background(
            scores._replace(variance=scores.variance * usable), signals.places, variance, tested
        )
    if len(signals.places):
        blur = 1 + BLUR_PER_VARIANCE * variance + BLUR_OF_PANEL * (tempering - 1)
        scores = blurred(scores, signals.places, signals.closeness, min(blur, MAX_BLUR))
    kept = np.maximum(scores.variance, LEAST_INFORMATION)
    scale = usable / np.sqrt(kept)
    ld = scores.ld.take(np.arange(len(scale)), scale)
    return Likelihood(scores.z * scale, ld, study.information * kept, variance, signals.inflation, tempering)


def _panel(study: CheckedStudy) -> PanelLD | None:
    return PanelLD.of(study.locus, study.variants, study.sign, study.noise) if study.noise else None


def _signals(study: CheckedStudy, panel: PanelLD | None) -> StrongSignals:
    outside, known = np.zeros(len(study.z)), np.flatnonzero(np.isin(study.variants, study.locus.condition_on))
    if panel and len(known):
        z = study.locus.z[study.variants[known]] * np.sign(study.to_user[known])
        plain = panel.plain()
        for place, effect in zip(known.tolist(), np.linalg.solve(panel.ld.among(known), z), strict=True):
            outside += effect**2 * error_per_effect(plain.row(place, 0))
    return strong_signals(study, panel, outside)


def _inflation(study: CheckedStudy, signals: StrongSignals) -> Inflation:
    tested = np.flatnonzero((study.information > 0) & (study.variants < len(study.locus)))
    return inflation_of(signals, study.ld, tested, study.noise)
