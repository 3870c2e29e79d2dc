"""The check's findings, in the user's terms."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.ld_check.quality import ASSUMED_PANEL, SIGNAL_CHI2
from finelocus.ld_check.steps import Checked
from finelocus.ld_check.verdict import origin_is_stated
from finelocus.ld_report import FlaggedVariant, LDCheck
from finelocus.locus import Locus

MAX_NAMED = 5
NOTABLE_SHARE = 0.95  # of the sample: an associated variant with less is warned of


def report_of(locus: Locus, checked: Checked) -> LDCheck:
    """The public record of the check."""
    verdict, flagged = checked.verdict, []
    for outlier in checked.repaired.outliers:
        place, row = outlier.variant, int(checked.variants[outlier.variant])
        expected = outlier.expected * checked.sign[place] * np.sqrt(checked.share[place])
        kind = "flipped" if outlier.flipped else "discordant"
        flagged.append(FlaggedVariant(row, kind, float(locus.z[row]), float(expected), outlier.chi2))  # type: ignore[arg-type]
    reasons = (*verdict.failures, *verdict.doubts, *checked.scores.doubts, *_flag_messages(locus, flagged))
    return LDCheck(
        verdict="fail" if verdict.failures else "warn" if reasons else "pass",
        reasons=reasons,
        effective_reference_size=1 / verdict.noise if verdict.noise else None,
        tempering=1.0,
        misfit=verdict.misfit,
        frequency_divergence=verdict.divergence,
        flagged=tuple(flagged),
        n_undersampled=int(np.count_nonzero(checked.share < 1)),
    )


def warnings_of(locus: Locus, checked: Checked, report: LDCheck, completed: Floats) -> tuple[str, ...]:
    """The findings that could change a conclusion. ``completed`` is each z as it is fitted."""
    failures, noise = checked.verdict.failures, checked.verdict.noise
    kinds = dict.fromkeys(failures, "ld_failed") | dict.fromkeys(checked.scores.doubts, "sample_size")
    warnings = [Doubt(reason, kinds.get(reason, "ld_doubtful")) for reason in report.reasons]
    if failures:
        outcome = "The LD fails its check, so signals beyond the strongest are heavily discounted."
        warnings.insert(0, Doubt(outcome, "ld_failed"))
    associated = np.maximum(completed**2, checked.repaired.z**2 * checked.share) > SIGNAL_CHI2
    if noise and associated.any() and not origin_is_stated(locus):
        outcome = "" if noise == 1 / ASSUMED_PANEL else f" The statistics led to an allowance for {1 / noise:,.0f}."
        warnings.append(
            Doubt(
                f"The LD's origin is not stated, so a panel of {ASSUMED_PANEL} people was assumed unless the data show "
                f"otherwise.{outcome} State it with --in-sample or --reference-size (in Python, with underscores).",
                "ld_origin",
            )
        )
    if (short := associated & (checked.share < NOTABLE_SHARE)).any():
        place = int(np.argmax(np.abs(completed) * short))
        warnings.append(
            Doubt(
                f"The sample size is uneven: {short.sum():,} of {associated.sum():,} associated variants were "
                f"measured in fewer people, such as {locus.label(checked.variants[place])} "
                f"({checked.share[place]:.0%} of the sample). Their z was completed from their neighbours.",
                "uneven_sample",
            )
        )
    return tuple(warnings)


def _flag_messages(locus: Locus, flagged: list[FlaggedVariant]) -> list[str]:
    messages = []
    for kind, action in (("flipped", "with the opposite sign"), ("discordant", "with the z that the LD predicts")):
        if chosen := sorted((f for f in flagged if f.kind == kind), key=lambda f: -f.chi2):
            named = [
                f"{locus.label(f.variant)} (z = {f.z:.1f}, expected {f.expected_z:.1f})" for f in chosen[:MAX_NAMED]
            ]
            more = f" and {len(chosen) - MAX_NAMED} more" if len(chosen) > MAX_NAMED else ""
            messages.append(f"Likely {kind}, and fitted {action}: {', '.join(named)}{more}.")
    return messages
