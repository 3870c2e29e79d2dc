"""What a geneticist should be told of a fit, in words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from finelocus.doubts import Doubt
from finelocus.results.signals import CredibleSet, Signal

if TYPE_CHECKING:
    from finelocus.results.fit import Fit

LINKED_R = 0.3  # between the leads of two signals that one missing variant could cause
NOTABLE_UNTESTED = 0.25  # of a signal's probability
NOTABLE_Z = 8.0  # below which a panel may hide signals without remark
MAX_ALTERNATIVES = 3


def explanation(fit: Fit, signal: Signal) -> str:
    """Why a signal has no credible set, its best partial one, and the alternatives."""

    def described(part: CredibleSet) -> str:
        others = f" and {len(part) - 1:,} more" * (len(part) > 1)
        return f"{fit.label(part.lead)}{others} (probability {part.coverage:.2f})"

    text = f"{signal.reason}. Its best set is {described(signal.best_set)}"
    if signal.alternatives:
        text += ". Instead, or as well, a cause may be " + ", or ".join(
            map(described, signal.alternatives[:MAX_ALTERNATIVES])
        )
    return text


def fit_doubts(fit: Fit) -> Iterator[Doubt]:
    """The doubts that follow from the posterior. Of the signals, only those more probable than not have any."""
    if not fit.converged:
        yield Doubt(
            f"The sampler could not converge within its budget: the largest Monte Carlo error of a PIP is "
            f"{fit.pip_mcse.max():.3f}. Treat the PIPs as rough, or raise --max-sweeps (max_sweeps of MCMC).",
            "not_converged",
        )
    if fit.cap_binds:
        limit = f"The posterior presses on the limit of {fit.evidence.cap} causal variants. Check the LD."
        yield Doubt(limit, "count_limit")
    likely = [signal for signal in fit.signals if signal.probability >= 0.5]
    for s in likely:
        if s.conditional_only:
            yield Doubt(
                f"Signal {s.number} ({fit.label(s.lead)}) exists only conditionally: its z is {s.marginal_z:.1f} alone "
                f"and {s.conditional_z:.1f} given the other signals. It rests on the LD being right.",
                "conditional_signal",
            )
        if (share := fit.untested_probability(s.best_set.members)) >= NOTABLE_UNTESTED:
            yield Doubt(
                f"The cause of signal {s.number} ({fit.label(s.lead)}) may be missing from the statistics: close "
                f"proxies that were untested have a probability of {share:.2f}. They are listed in the report and in "
                "untested.tsv (Fit.untested).",
                "untested",
            )
    place = {s.number: int(np.argmax(fit.candidates.variants == s.lead)) for s in likely}
    pairs = ((a, b, fit.candidates.ld[place[a], place[b]]) for a, b in combinations(place, 2))
    if linked := [f"{a} and {b} (r = {r:.2f})" for a, b, r in pairs if abs(r) >= LINKED_R]:
        yield Doubt(
            f"Signals {', '.join(linked)} are in LD. One causal variant that is absent from the data, and that "
            "they both tag, would look the same.",
            "linked_signals",
        )
    if fit.least_further_z >= NOTABLE_Z:
        yield Doubt(
            f"The panel is small for so strong a locus: near the lead, a further signal would need a z of about "
            f"{fit.least_further_z:.0f} to be found. A larger panel, or the study's own LD, would show weaker ones.",
            "small_panel",
        )
