"""Save a fit and summarise it on the screen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.cli.console import described, progress, say, show_table, warn
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.saving import save
from finelocus.sensitivity.spread import Sensitivity

SHOWN_PROBABILITY = 0.01  # of a count


def deliver(result: Fit | JointFit, out: Path, notes: Sequence[str] = (), **save_options: Any) -> None:
    """Write every file, and only then say what was found."""
    fit = result.combined if isinstance(result, JointFit) else result
    with progress("Trying other priors") as status:
        sensitivity = fit.sensitivity()
        sharing = result.sharing_sensitivity() if isinstance(result, JointFit) else None
        status.step("Writing")
        save(result, out, sensitivity=sensitivity, sharing_sensitivity=sharing, **save_options)
    for note in notes:
        say(note)
    if notes:
        say()
    _show_signals(fit, sensitivity)
    say()
    _show_checks(fit, sensitivity)
    if isinstance(result, JointFit) and sharing is not None:
        _show_sharing(result, sharing)
    for doubt in result.doubts:
        if doubt.weight == "note":
            say(f"Note: {doubt}")
    say(f"Results are in {out}." + f" Open {out / 'report.html'}" * save_options.get("report", True))
    warn(result.warnings)


def _show_sharing(joint: JointFit, sharing: pl.DataFrame) -> None:
    if signals := joint.combined.signals:
        say()
        say("The probability that each signal acts in each study:")
        rows = zip(signals, joint.acting_probability, strict=True)
        show_table(("signal", *joint.names), [(s.number, *map(_chance, acting)) for s, acting in rows])
    say()
    say("The probability that two studies share a causal variant:")
    own = sharing.filter(sharing=joint.sharing).select("study_a", "study_b", "shared_probability", "verdict")
    show_table(
        ("study", "study", "shared", "under other priors"),
        [(a, b, _chance(shared), verdict) for a, b, shared, verdict in own.iter_rows()],
    )


def _chance(probability: float | None) -> str:
    return "not measured" if probability is None or np.isnan(probability) else f"{probability:.3f}"


def _show_signals(fit: Fit, sensitivity: Sensitivity) -> None:
    label, found = fit.label, len(fit.credible_sets)
    verdicts = dict(sensitivity.signals.select("signal", "verdict").iter_rows())
    if fit.conditioned_on:
        say(f"Conditioned on {', '.join(map(label, fit.conditioned_on))}. The results are for any further signals.")
    say(f"{found or 'No'} credible set{'s' * (found > 1)} at {fit.settings.coverage * 100:g}% coverage.")
    rows = [
        (
            *(s.number, label(s.lead), f"{fit.pip[s.lead]:.3f}", f"{s.marginal_z:.1f}", len(members)),
            *(f"{members.coverage:.3f}", f"{members.min_abs_r:.2f}", verdicts[s.number]),
        )
        for s in fit.signals
        if (members := s.credible_set) is not None
    ]
    if rows:
        show_table(("set", "lead", "PIP", "z", "size", "coverage", "min |r|", "under other priors"), rows)
    for s in fit.signals:
        if s.credible_set is None:
            about = f"{label(s.lead)}, z = {s.marginal_z:.1f}, {verdicts[s.number]}"
            say(f"Signal {s.number} ({about}) has no set: {fit.explanation(s)}.")


def _show_checks(fit: Fit, sensitivity: Sensitivity) -> None:
    counts = fit.count_posterior
    shown = np.flatnonzero(counts >= min(SHOWN_PROBABILITY, counts.max()))
    say("Causal variants: " + ", ".join(f"P(K={k}) = {counts[k]:.2f}" for k in shown) + ".")
    say(f"Priors: count {fit.settings.count_prior.spec}; effects {described(fit.effect_prior)}.")
    if fit.background:
        say(f"Polygenic background: a variance of {fit.background:.2g} for each variant, on the scale of z.")
    means = sensitivity.priors["expected_count"].drop_nulls().to_numpy()
    untried = len(sensitivity.priors) - len(means)
    say(
        f"Prior sensitivity: over {len(means)} priors, the mean count runs from {means.min():.2f} to {means.max():.2f}."
        + f" {untried} more could not be tried without the inputs." * bool(untried)
    )
    say(f"LD check: {fit.ld_check.verdict}." + " See the warnings." * (fit.ld_check.verdict != "pass"))
