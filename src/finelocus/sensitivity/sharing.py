"""How the sharing between studies moves when its prior does."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.results.evidence import normalised
from finelocus.results.joint import JointFit
from finelocus.sensitivity.spread import short_run

SHARING_PRIORS = (0.02, 0.002, 0.05, 0.5, 0.9)  # tried beside the fit's own; a run for the first serves the next two
PLAUSIBLE_SHARING = 0.02, 0.5  # the range over which a verdict is given
MIN_EFFECTIVE_DRAWS = 25
MAX_UNSEEN_WEIGHT = 0.15  # that a configuration just too rare to have been drawn could take under the new prior
SCHEMA = {
    "study_a": str,
    "study_b": str,
    "sharing": float,
    "shared_probability": float,
    "verdict": str,
    "tipping_point": float,
}


def sharing_sensitivity(joint: JointFit) -> pl.DataFrame:
    """Each prior is reached by reweighting where the draws support it, and by a short run where not."""
    runs, shared = [joint], {joint.sharing: joint.shared_probability}
    for prior in (prior for prior in SHARING_PRIORS if prior != joint.sharing and len(joint.names) > 1):
        found = next((own for run in runs if (own := _reweighted(run, prior)) is not None), None)
        if found is None:
            try:
                runs.append(joint.with_sharing(prior, engine=short_run(joint.combined)))
                found = runs[-1].shared_probability
            except InputError:  # the inputs are gone
                found = np.nan * joint.shared_probability
        shared[prior] = np.where(np.isnan(joint.shared_probability), np.nan, found)
    priors, rows = np.array(sorted(shared)), []
    plausible = (priors >= PLAUSIBLE_SHARING[0]) & (priors <= PLAUSIBLE_SHARING[1]) | (priors == joint.sharing)
    for a, b in combinations(range(len(joint.names)), 2):
        curve = np.array([shared[prior][a, b] for prior in priors])
        known = np.isfinite(curve)
        sides = set(curve[plausible & known] >= 0.5)
        verdict = "prior-dependent" if len(sides) > 1 else "robust" if known[plausible].all() else "undetermined"
        rising = _logit(np.maximum.accumulate(curve[known]))
        crossing = np.interp(0, rising, _logit(priors[known]), np.nan, np.nan) if known.any() else np.nan
        tipping = float(1 / (1 + np.exp(-crossing)))
        rows += [(joint.names[a], joint.names[b], *pair, verdict, tipping) for pair in zip(priors, curve, strict=True)]
    return pl.DataFrame(rows, schema=SCHEMA, orient="row").fill_nan(None)


def _reweighted(joint: JointFit, sharing: float) -> Floats | None:
    """The probabilities of sharing under another prior, or None if the draws do not support it.

    The prior of a draw is a product over its variants, each by the number of studies in which it acts.
    """
    old, new = joint.design.pattern_prior, replace(joint.design, sharing=sharing).pattern_prior
    gain = np.log([1, *(new.probability(m) / old.probability(m) for m in range(1, len(joint.names) + 1))])
    evidence = joint.combined.evidence
    before = evidence.weights(joint.combined.posterior.counts)
    with np.errstate(divide="ignore"):
        after = normalised(np.log(before) + gain[joint.acting.sum(axis=0)].sum(axis=1))
    # Such a configuration would split a variant that two studies share, or join two that they do not.
    reach = np.exp(abs(gain[2] - 2 * gain[1]))
    if np.isinf(evidence.sweeps).all():
        return joint.shared_under(after) if reach / len(before) <= MAX_UNSEEN_WEIGHT else None
    drawn = evidence.draw_counts > 0  # the weight of the empty configuration is known exactly
    supported = (
        after[drawn] @ after[drawn] <= 1 / MIN_EFFECTIVE_DRAWS
        and reach * (before[drawn] @ before[drawn]) <= MAX_UNSEEN_WEIGHT
    )
    return joint.shared_under(after) if supported else None


def _logit(probability: Floats) -> Floats:
    bounded = np.clip(probability, 1e-4, 1 - 1e-4)
    return np.log(bounded / (1 - bounded))
