"""Judge from a file's first rows how it writes its statistics, and whether each column holds what its name says."""

from dataclasses import replace

import numpy as np
import polars as pl

from finelocus.doubts import Doubt
from finelocus.io.sumstats.columns import Columns, column
from finelocus.io.sumstats.readings import NUMBERS, Notation, Readings, sign_of
from finelocus.io.sumstats.rounding import ENOUGH_ROWS, EXACT_ENOUGH, Digits, Estimate


def find_notation(columns: Columns) -> Notation:
    """Also sets aside, in `columns`, those that cannot be used."""
    for role in NUMBERS:
        _check_numeric(columns, role)
    if not (columns.has("score") and columns.has("score_variance", "score_se")):
        columns.roles |= {"score": [], "score_variance": [], "score_se": []}
    _set_aside_placeholders(columns)
    _check_sufficient(columns)
    head = columns.source.head
    # In a handful of rows, an effect of 0.2 is more likely exact than rounded to one digit.
    at_least = {role: 4 * (len(head) < ENOUGH_ROWS and role not in ("p", "neg_log10_p")) for role in NUMBERS}
    digits = {
        role: Digits.of(columns.sample(columns.name(role)), at_least[role]) for role in NUMBERS if columns.has(role)
    }
    has_se, is_negative = head.select(
        se=2 * columns.number("se").count() > columns.number("p").fill_null(columns.number("neg_log10_p")).count(),
        p=(columns.number("p") < 0).any() & ~(columns.number("p") > 0).any(),
    ).row(0)
    p_is_signed = columns.has("p") and columns.name("p") in columns.roles.get("sign", [])
    has_se &= columns.has("se") and columns.has("beta", "odds_ratio")
    notation = Notation(digits, has_se, p_is_signed, p_is_log=is_negative and not p_is_signed)
    with np.errstate(all="ignore"):
        if has_se and columns.has("odds_ratio") and _se_is_of_odds(Readings(columns, notation, head)):
            notation = replace(notation, se_is_of_odds=True)
            columns.notes.append(
                f"{columns.name('se')} is the standard error of the odds ratio itself, so it was divided by that."
            )
        _cross_check(Readings(columns, notation, head))
    return notation


def _from_p(readings: Readings) -> Estimate:
    return readings.with_sign(readings.size_from_p(~readings.log_p[1]))


def _se_is_of_odds(readings: Readings) -> bool:
    """Some tools give the standard error of the odds ratio itself, which is OR times that of its logarithm."""
    of_log, other = readings.ratio(), readings.stated().refined(_from_p(readings))
    odds = np.where(readings.is_log_odds, readings["odds_ratio"], 1)
    fits_log = of_log.agrees(other, EXACT_ENOUGH)
    fits_odds = Estimate(of_log.z * odds, of_log.error * odds).agrees(other, EXACT_ENOUGH)
    telling = fits_odds[fits_odds != fits_log]
    neither = np.isfinite(of_log.z + other.z) & ~fits_odds & ~fits_log
    return bool(telling.sum() >= 5 + 10 * ((~telling).sum() + neither.sum()))


def _cross_check(readings: Readings) -> None:
    columns, name = readings.columns, readings.columns.name
    ratio, stated, from_p = readings.ratio(), readings.stated(), _from_p(readings)
    betas = readings.effect.z[np.isfinite(readings.effect.z)]
    like_odds = len(betas) >= ENOUGH_ROWS and betas.min() > 0 and 0.9 < np.median(betas) < 1.1
    if like_odds and columns.has("beta") and "beta" not in columns.named:
        raise columns.refuse(
            f"{name('beta')} is always positive and centred on 1, like an odds ratio. "
            f"If it is not one, confirm with --column beta={name('beta')}",
            "odds_ratio",
        )
    if "z" not in columns.named and (stated.contradicts(ratio) or (len(betas) and stated.contradicts(from_p))):
        columns.warnings.append(
            Doubt(f"{name('z')} disagrees with the file's other statistics, and was not used.", "statistics", "caution")
        )
        columns.roles["z"] = []
        stated = Estimate(stated.z * np.nan, stated.error)
    best = ratio.refined(stated)
    for role, estimate in (("score", readings.from_score()), ("chi_square", readings.from_chi_square())):
        if role not in columns.named and estimate.contradicts(best.refined(from_p)):
            if role == "score" and not columns.has("beta", "odds_ratio", "z"):
                raise columns.refuse(f"{name(role)} and its variance disagree with the p-values", "score_variance")
            columns.roles[role] = []
    if best.contradicts(from_p):
        columns.warnings.append(
            Doubt(
                f"The p-values in {columns.source.name} disagree with its z-scores or standard errors. Check what each "
                "column holds. To take z from the p-values, add --column se=none --column z=none.",
                "statistics",
            )
        )
    if np.isfinite(best.z).sum() >= 10 * ENOUGH_ROWS and not (best.z < 0).any():
        columns.warnings.append(
            Doubt(
                f"No effect at the top of {columns.source.name} is negative. That is right only if the effect allele "
                "is always the one that raises the trait: fine-mapping needs signed statistics.",
                "statistics",
            )
        )


def _check_numeric(columns: Columns, role: str) -> None:
    """Put first a column that has numbers. One that has only words is not what its name suggests."""
    if not columns.has(role):
        return
    samples = {name: columns.sample(name) for name in columns.roles[role]}
    numeric = [name for name, sample in samples.items() if sample.cast(pl.Float64, strict=False).count()]
    blank = [name for name, sample in samples.items() if sample.is_empty()]
    if not numeric + blank and (role in columns.named or role in ("beta", "se")):
        name = columns.name(role)
        raise columns.refuse(f"the column {name} holds {samples[name][0]!r}, not numbers", role)
    columns.roles[role] = numeric + blank


def _set_aside_placeholders(columns: Columns) -> None:
    """FINEMAP has no z column, so people give it z as beta, with every se 1."""
    if columns.has("beta") and columns.has("se"):
        se = columns.sample(columns.name("se")).cast(pl.Float64, strict=False)
        if len(se) and (se == 1).all():
            columns.notes.append(f"Every {columns.name('se')} is 1, so {columns.name('beta')} holds z-scores.")
            columns.roles |= {"z": columns.roles["z" if "z" in columns.named else "beta"], "beta": [], "se": []}


def _check_sufficient(columns: Columns) -> None:
    if columns.has("z", "score"):
        return
    has_size = columns.has("p", "neg_log10_p", "chi_square")
    if not columns.has("beta", "odds_ratio"):
        is_signed = (
            columns.has("sign")
            and columns.source.head.select(sign_of(column(columns.name("sign"))).count() > 0.9 * pl.len()).item()
        )
        if not (is_signed and has_size):
            raise columns.lacks("signed effect (beta, odds ratio or z)", "beta")
    elif not (has_size or columns.has("se") or (columns.has("ci_lower") and columns.has("ci_upper"))):
        raise columns.lacks("standard error, z or p-value", "se")
