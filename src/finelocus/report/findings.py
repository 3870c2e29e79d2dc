"""What a fit found, in plain sentences."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finelocus.analysis.enrichment import only_with_weights
from finelocus.doubts import Doubt
from finelocus.report.wording import counted, listed, number, percent, place, probability
from finelocus.results.fit import Fit
from finelocus.results.signals import Signal
from finelocus.sensitivity.spread import Sensitivity

LIKELY = 0.5  # the probability from which a signal counts in the headline
MIN_UNTESTED = 0.01  # the probability from which a set's untested proxies are mentioned


@dataclass(frozen=True)
class Findings:
    headline: str
    count: str
    signals: list[tuple[int, str, str]]  # the signal's number, its lead, and the sentences that follow the lead
    doubts: list[Doubt]


def findings(fit: Fit, sensitivity: Sensitivity | None = None) -> Findings:
    signals = [(signal.number, fit.label(signal.lead), _about(fit, signal)) for signal in fit.signals]
    known = [fit.label(row) for row in fit.conditioned_on]
    doubts = [*fit.doubts, *(Doubt(text, "prior_dependent") for text in _prior_doubts(fit, sensitivity))]
    return Findings(_headline(fit, known), _count(fit, known), signals, doubts)


def truth_sentences(fit: Fit, causal: ArrayLike) -> list[str]:
    """Where each variant that is known to be causal ended up."""
    sentences = []
    for variant in np.asarray(causal, int).tolist():
        if not fit.used[variant]:
            sentences.append(f"{fit.label(variant)} was not assessed ({fit.inputs['status'][variant]})")
            continue
        holders = (s.number for s in fit.signals if s.credible_set is not None and variant in s.credible_set.members)
        where = next((f"in set {holder}" for holder in holders), "in no set")
        sentences.append(f"{fit.label(variant)} is {where} (PIP {probability(fit.pip[variant])})")
    return sentences


def _prior_doubts(fit: Fit, sensitivity: Sensitivity | None) -> list[str]:
    doubts, leads = [], {signal.number: fit.label(signal.lead) for signal in fit.signals}
    for row in [] if sensitivity is None else sensitivity.signals.to_dicts():
        name = f"Signal {row['signal']} ({leads[row['signal']]})"
        if row["verdict"] == "undetermined":
            doubts.append(f"{name} may depend on the prior: some of the other priors could not be tried.")
        elif row["probability_min"] < LIKELY <= row["probability_max"]:
            doubts.append(
                f"{name} depends on the prior: its probability runs from {probability(row['probability_min'])} to "
                f"{probability(row['probability_max'])} over the priors tried."
            )
    return doubts


def _headline(fit: Fit, known: list[str]) -> str:
    likely = sum(signal.probability >= LIKELY or signal.credible_set is not None for signal in fit.signals)
    sets, possible = len(fit.credible_sets), len(fit.signals) - likely
    noun = "further signal" if known else "signal"
    if not likely:
        found = f"No {'probable ' if possible else ''}{noun} was found"
    elif sets == likely:
        found = f"{counted(likely, noun)}, {'each ' if likely > 1 else ''}with a credible set"
    else:
        found = f"{counted(likely, noun)}, with {counted(sets, 'credible set') if sets else 'no credible set'}"
    if known:
        found = f"Conditioned on {listed(known)}, {found[0].lower()}{found[1:]}"
    return found + (
        f"; {possible} {'more ' if likely else ''}{'is' if possible == 1 else 'are'} possible." if possible else "."
    )


def _count(fit: Fit, known: list[str]) -> str:
    counts = fit.count_posterior
    best = int(counts.argmax())
    variants = "further causal variants" if known else "causal variants"
    sentence = f"The most probable number of {variants} is {best} (probability {probability(counts[best])})."
    if fit.count_prior[0] == 0:
        return f"{sentence} The prior assumes that there is at least one."
    return f"{sentence} The probability of at least one is {probability(1 - counts[0])}."


def _about(fit: Fit, signal: Signal) -> str:
    lead = fit.inputs.row(signal.lead, named=True)
    z = signal.marginal_z if lead["z"] is None else lead["z"]
    even = f", or {probability(lead['pip_even'])} without the annotations" if "pip_even" in lead else ""
    facts = filter(None, (place(lead), f"z = {number(z, '.1f')}", f"PIP {probability(fit.pip[signal.lead])}{even}"))
    opening, level, best = f"({'; '.join(facts)}).", percent(fit.settings.coverage), signal.best_set
    untested = fit.untested_probability(best.members)
    if signal.credible_set is None:
        found = f"It has no credible set: {fit.explanation(signal)}."
    elif len(best) == 1:
        found = f"It is the only {'tested ' * (untested >= MIN_UNTESTED)}variant in its {level} credible set."
    else:
        found = f"Its {level} credible set holds {len(best):,} variants."
    if signal.credible_set is not None and only_with_weights(fit, signal.credible_set):
        opening += " It has a set only with the annotations' weights."
    share = f" Of the set's probability, {untested:.2f} lies with close proxies that were not tested."
    return f"{opening} {found}{share * (untested >= MIN_UNTESTED)}"
