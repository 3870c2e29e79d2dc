"""z from whichever of beta, se, z and p a file has.

beta / se comes first. Files round their numbers, so a z or p column replaces it where that column
is the more precise and the two agree within rounding.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.sumstats.columns import Columns, column
from finelocus.results import pvalues

Floats = NDArray[np.float64]
LN10 = math.log(10)
_NUMBERS = ("beta", "odds_ratio", "se", "z", "chi_square", "p", "neg_log10_p", "ci_lower", "ci_upper")
_EXACT_ENOUGH = 1e-3  # an error in z that needs no second opinion
_ENOUGH_ROWS = 20  # to judge what a column holds
_ODD_NUMBER = r"^\W?[\d.,]*\d([eE]\W?\d+)?\W?$"  # such as (0.05), 0.05- or <0.001


@dataclass(frozen=True)
class Digits:
    """How a column was rounded."""

    significant: int = 17
    decimals: int = 300

    @classmethod
    def of(cls, sample: pl.Series, at_least: int) -> "Digits":
        parts = (
            sample.str.extract_groups(r"^[-+]?(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,6}))?$").struct.unnest().drop_nulls("1")
        )
        if parts.is_empty():
            return cls()
        whole, fraction, exponent = parts.get_columns()
        significant = (whole + fraction).str.strip_chars_start("0").str.len_bytes()
        decimals = fraction.str.len_bytes().cast(pl.Int64) - exponent.cast(pl.Int64).fill_null(0)
        # Not the maximum, which a stray 0.30000000000000004 would set.
        usual = [int(counts.quantile(0.9, "higher") or 0) for counts in (significant, decimals)]  # type: ignore[arg-type]
        return cls(max(usual[0], at_least), min(max(usual[1], at_least), 300))

    def error(self, values: Floats) -> Floats:
        """The most by which rounding can have moved each value."""
        steps = values * 10.0**self.decimals
        is_on_grid = (np.abs(steps - np.rint(steps)) <= 1e-9 * np.abs(steps)) | (values == 0)
        last_digit = 10 ** (np.floor(np.log10(np.abs(values))) + 1 - self.significant)
        return 0.5 * np.maximum(last_digit, is_on_grid * 10.0**-self.decimals)


@dataclass(frozen=True)
class Estimate:
    """|z| or z from one source, and its rounding error."""

    z: Floats
    error: Floats

    def refined(self, other: "Estimate") -> "Estimate":
        """Take the other where this one is missing, or is rough and the other is a closer reading of it."""
        closer = (self.error > _EXACT_ENOUGH) & (other.error < np.minimum(self.error / 2, 0.01))
        take = np.isnan(self.z) | (closer & self.agrees(other))
        return Estimate(np.where(take, other.z, self.z), np.where(take, other.error, self.error))

    def agrees(self, other: "Estimate", slack: Floats | float = 0.0) -> NDArray[np.bool_]:
        return np.abs(self.z - other.z) <= self.error + other.error + slack

    def contradicts(self, other: "Estimate") -> bool:
        """Whether most rows differ by more than rounding, a t distribution or genomic control would explain."""
        both = np.isfinite(self.z) & (np.abs(other.z) > 0.5) & (np.abs(other.z) < 6)
        return bool(both.sum() >= _ENOUGH_ROWS and self.agrees(other, 0.25 * np.abs(other.z))[both].mean() < 0.5)


@dataclass
class Statistics:
    """Turns a file's rows into z, beta, se and -log10 p."""

    columns: Columns
    digits: dict[str, Digits] = field(init=False)
    has_se: bool = field(init=False)  # in most rows
    p_is_log: bool = field(init=False)  # the p column holds natural logarithms, as SAIGE's can
    se_is_of_odds: bool = field(init=False, default=False)  # and not of their logarithm

    def __post_init__(self) -> None:
        columns = self.columns
        for role in _NUMBERS:
            _check_numeric(columns, role)
        _set_aside_placeholders(columns)
        _check_sufficient(columns)
        head = columns.source.head
        # In a handful of rows, an effect of 0.2 is more likely exact than rounded to one digit.
        at_least = dict.fromkeys(("beta", "odds_ratio", "se", "z"), 4) if len(head) < _ENOUGH_ROWS else {}
        self.digits = {
            role: Digits.of(columns.sample(columns.name(role)), at_least.get(role, 0))
            for role in _NUMBERS
            if columns.has(role)
        }
        self.has_se, self.p_is_log = head.select(
            se=2 * columns.number("se").count() > columns.number("p").fill_null(columns.number("neg_log10_p")).count(),
            p=(columns.number("p") < 0).any() & ~(columns.number("p") > 0).any(),
        ).row(0)
        self.p_is_log &= not self._p_is_signed()
        self.has_se &= columns.has("se") and columns.has("beta", "odds_ratio")
        with np.errstate(all="ignore"):
            self._find_scale_of_se()
            self._cross_check()
        columns.notes.append(f"z is {self._description()}.")
        if columns.has("flip"):
            columns.notes.append(f"The effect was reversed wherever {columns.name('flip')} is 1.")

    @property
    def names(self) -> list[str]:
        return [self.columns.name(role) for role in (*_NUMBERS, "sign", "flip") if self.columns.has(role)]

    def compute(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        """Return the four statistics, and as "fault" the reason where there is no z."""
        with np.errstate(all="ignore"):
            values = self._values(rows)
            best, stated = self._ratio(values), self._stated(values)
            best = stated if "z" in self.columns.named and self.columns.has("z") else best.refined(stated)
            wanted = ~(best.error <= _EXACT_ENOUGH) | self.columns.format.corrected_p
            if self.has_se:
                wanted &= ~np.isnan(best.z)  # where a tool could give no standard error, its p means little
            from_p = self._from_p(values, wanted)
            z = best.refined(from_p).z
            if self.columns.format.corrected_p and "z" not in self.columns.named:
                z = np.where(np.isfinite(from_p.z) & ~best.agrees(from_p, _EXACT_ENOUGH), from_p.z, z)
            z = z if self.has_se else np.where(np.isfinite(z), z, self._from_interval(values, z))
            z = np.where(np.isinf(values["beta"]), np.inf, z)
            neg_log10_p = values["neg_log10_p"].copy()
            unknown = ~np.isfinite(neg_log10_p)
            neg_log10_p[unknown] = pvalues.neg_log10_p(z[unknown])
            faults = {
                "its standard error is not a positive number": (values["se"] <= 0) | np.isinf(values["se"]),
                "p is 0, so z is unknown": np.isinf(values["neg_log10_p"]) & ~np.isfinite(z) & (not self.has_se),
                "infinite statistic": np.isinf(z),
                "its effect is rounded to 0, so z has no sign": np.isnan(z) & (values["beta"] == 0) & (not self.has_se),
                "missing statistic": np.isnan(z),
            }
        # A standard error rounded to 0 is no fault if a z column stands in.
        which = np.where(np.isfinite(z), len(faults), np.argmax(list(faults.values()), axis=0))
        flip = rows.with_columns(self.columns.number("flip").eq_missing(1).alias("flip"))["flip"].to_numpy()
        sign = np.where(flip, -1, 1)
        numbers = {"z": sign * z, "beta": sign * values["beta"], "se": values["se"], "neg_log10_p": neg_log10_p}
        found = {name: pl.Series(np.where(np.isfinite(x), x, np.nan), nan_to_null=True) for name, x in numbers.items()}
        return found | {"fault": pl.Series([*faults, None]).gather(which)}

    def _p_is_signed(self) -> bool:
        return self.columns.has("p") and self.columns.name("p") in self.columns.roles.get("sign", [])

    def _values(self, rows: pl.DataFrame) -> dict[str, Floats]:
        columns = self.columns
        wanted = {role: columns.number(role) for role in _NUMBERS if columns.has(role)}
        if columns.has("sign"):
            wanted["sign"] = _sign(column(columns.name("sign")))
        numbers = rows.select(**wanted)
        for role in ("beta", "odds_ratio", "se", "z"):
            if role in wanted and numbers[role].has_nulls():
                self._refuse_odd_numbers(rows[columns.name(role)].filter(numbers[role].is_null()))
        absent = np.full(len(rows), np.nan)
        values = {role: numbers[role].to_numpy() if role in wanted else absent for role in (*_NUMBERS, "sign")}
        values["is_log_odds"] = np.isnan(values["beta"]) & (values["odds_ratio"] > 0)
        values["beta"] = np.where(values["is_log_odds"], np.log(values["odds_ratio"]), values["beta"])
        if self.se_is_of_odds:
            values["se"] = values["se"] / values["odds_ratio"]
        if columns.has("chi_square"):
            values["z"] = values["sign"] * np.sqrt(values["chi_square"])
        values["has_log_p"] = ~np.isnan(values["neg_log10_p"])
        if columns.has("p"):
            text = rows[columns.name("p")]
            if self._p_is_signed():
                text, values["p"] = text.str.strip_prefix("-"), np.abs(values["p"])
            from_text = -values["p"] / LN10 if self.p_is_log else _neg_log10(text, values["p"])
            values["neg_log10_p"] = np.where(values["has_log_p"], values["neg_log10_p"], from_text)
        values["neg_log10_p"] = np.abs(values["neg_log10_p"])  # tools differ on the sign of "LOG10P"
        return values

    def _refuse_odd_numbers(self, unread: pl.Series) -> None:
        """Taken as missing, these would cost the locus all its negative effects, or all its strongest."""
        if len(odd := unread.filter(unread.str.contains(_ODD_NUMBER))):
            raise InputError(
                f"{self.columns.source.name}: {unread.name} holds {odd[0]!r}. Write plain numbers, such as -0.05, "
                "and NA for a missing value."
            )

    def _error(self, values: dict[str, Floats], role: str) -> Floats:
        return self.digits[role].error(values[role]) if role in self.digits else np.full(len(values[role]), np.nan)

    def _ratio(self, values: dict[str, Floats]) -> Estimate:
        se = np.where((values["se"] > 0) & np.isfinite(values["se"]), values["se"], np.nan)
        z = values["beta"] / se
        of_odds = self._error(values, "odds_ratio") / values["odds_ratio"]
        of_beta = np.where(values["is_log_odds"], of_odds, self._error(values, "beta"))
        return Estimate(z, (of_beta + np.abs(z) * self._error(values, "se")) / se)

    def _stated(self, values: dict[str, Floats]) -> Estimate:
        # Some files give |z|, so the effect has the last word on the sign.
        z = np.where(np.abs(values["beta"]) > 0, np.copysign(values["z"], values["beta"]), values["z"])
        return Estimate(values["z"] if "z" in self.columns.named else z, self._error(values, "z"))

    def _from_p(self, values: dict[str, Floats], wanted: NDArray[np.bool_] | bool = True) -> Estimate:
        from scipy.special import ndtri_exp

        log_p = -LN10 * values["neg_log10_p"]
        size = np.full(len(log_p), np.nan)
        wanted = wanted & ~np.isnan(log_p)
        size[wanted] = np.abs(ndtri_exp(log_p[wanted] - math.log(2)))
        sign = values["sign"]
        for signed in (values["z"], values["beta"]):
            sign = np.where(np.abs(signed) > 0, np.sign(signed), sign)
        # An effect rounded to 0 has no sign, which is of no consequence if z is about 0 too.
        sign = np.where(np.isnan(sign) & (values["beta"] == 0) & (size < 0.1), 0, sign)
        of_p = self._error(values, "p") / (1 if self.p_is_log else values["p"])
        of_p = np.where(np.abs(values["p"]) < 1e-300, 0.5, of_p)
        in_log_p = np.where(values["has_log_p"], LN10 * self._error(values, "neg_log10_p"), of_p)
        return Estimate(sign * size, in_log_p / np.maximum(size, 0.8))  # the slope of log p is at least this

    def _from_interval(self, values: dict[str, Floats], otherwise: Floats) -> Floats:
        lower, upper = values["ci_lower"], values["ci_upper"]
        width = np.where(values["is_log_odds"], np.log(upper / lower), upper - lower)
        return np.where(width > 0, values["beta"] / (width / (2 * 1.959964)), otherwise)

    def _find_scale_of_se(self) -> None:
        """Some tools give the standard error of the odds ratio itself, which is OR times that of its logarithm."""
        columns = self.columns
        if not (self.has_se and columns.has("odds_ratio")):
            return
        values = self._values(columns.source.head)
        of_log, other = self._ratio(values), self._stated(values).refined(self._from_p(values))
        odds = np.where(values["is_log_odds"], values["odds_ratio"], 1)
        fits_log = of_log.agrees(other, _EXACT_ENOUGH)
        fits_odds = Estimate(of_log.z * odds, of_log.error * odds).agrees(other, _EXACT_ENOUGH)
        telling = fits_odds[fits_odds != fits_log]
        neither = np.isfinite(of_log.z + other.z) & ~fits_odds & ~fits_log
        if telling.sum() >= 5 + 10 * ((~telling).sum() + neither.sum()):
            self.se_is_of_odds = True
            columns.notes.append(
                f"{columns.name('se')} is the standard error of the odds ratio itself, so it was divided by that."
            )

    def _cross_check(self) -> None:
        """Catch a column that does not hold what its name says."""
        columns, name = self.columns, self.columns.name
        values = self._values(columns.source.head)
        ratio, stated, from_p = self._ratio(values), self._stated(values), self._from_p(values)
        betas = values["beta"][np.isfinite(values["beta"])]
        like_odds = len(betas) >= _ENOUGH_ROWS and betas.min() > 0 and 0.9 < np.median(betas) < 1.1
        if like_odds and columns.has("beta") and "beta" not in columns.named:
            raise columns.refuse(
                f"{name('beta')} is always positive and centred on 1, like an odds ratio. "
                f"If it is not one, confirm with --column beta={name('beta')}",
                "odds_ratio",
            )
        if "z" not in columns.named and (stated.contradicts(ratio) or (len(betas) and stated.contradicts(from_p))):
            columns.warnings.append(f"{name('z')} disagrees with the file's other statistics, and was not used.")
            columns.roles["z"] = []
            stated = Estimate(stated.z * np.nan, stated.error)
        best = ratio.refined(stated)
        if best.contradicts(from_p):
            columns.warnings.append(
                f"The p-values in {columns.source.name} disagree with its z-scores or standard errors. Check what each "
                "column holds. To take z from the p-values, add --column se=none --column z=none."
            )
        if np.isfinite(best.z).sum() >= 10 * _ENOUGH_ROWS and not (best.z < 0).any():
            columns.warnings.append(
                f"No effect at the top of {columns.source.name} is negative. That is right only if the effect allele "
                "is always the one that raises the trait: fine-mapping needs signed statistics."
            )

    def _description(self) -> str:
        columns, name = self.columns, self.columns.name
        if columns.has("chi_square"):
            return f"the square root of {name('chi_square')}, with the sign of {name('sign')}"
        effects = [role for role in ("beta", "odds_ratio", "sign") if columns.has(role)]
        role = next((role for role in effects if len(columns.sample(name(role)))), effects[0] if effects else "z")
        effect = f"log({name(role)})" if role == "odds_ratio" else name(role)
        p = next((name(role) for role in ("neg_log10_p", "p") if columns.has(role)), None)
        if columns.has("z") and ("z" in columns.named or not (columns.has("se") and columns.has("beta", "odds_ratio"))):
            return name("z")
        if columns.has("se") and role != "sign":
            if p and columns.format.corrected_p:
                return f"{effect} / {name('se')}, or from {p} where a corrected test makes the two differ"
            return f"{effect} / {name('se')}" + (f", or from {p} where that is more precise" if p else "")
        return f"from {p}, with the sign of {effect}" if p else f"from {effect} and its 95% confidence interval"


def _sign(marks: pl.Expr) -> pl.Expr:
    """Read "+", a signed number, or METAL's "++?+" where all studies agree."""
    return (
        pl.when(marks.str.contains(r"^\?*\+[+?]*$|^\+?\.?\d"))
        .then(1.0)
        .when(marks.str.contains(r"^\?*-[-?]*$|^-\.?\d"))
        .then(-1.0)
    )


def _neg_log10(text: pl.Series, p: Floats) -> Floats:
    """-log10 p, from the text where p is too small for a float."""
    result = np.where(p <= 1, -np.log10(p), np.nan)
    tiny = np.flatnonzero((p >= 0) & (p < 1e-300))
    if len(tiny):
        parts = text.gather(tiny).str.extract_groups(r"^([^eE]*)(?:[eE](.*))?$").struct.unnest().cast(pl.Float64)
        result[tiny] = -np.log10(parts["1"].to_numpy()) - parts["2"].fill_null(0).to_numpy()
    return result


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
    if columns.has("chi_square") and not columns.has("sign"):
        raise columns.lacks("direction of effect", "sign")
    if columns.has("z", "chi_square"):
        return
    has_p = columns.has("p", "neg_log10_p")
    if not columns.has("beta", "odds_ratio"):
        is_signed = (
            columns.has("sign")
            and columns.source.head.select(_sign(column(columns.name("sign"))).count() > 0.9 * pl.len()).item()
        )
        if not (is_signed and has_p):
            raise columns.lacks("signed effect (beta, odds ratio or z)", "beta")
    elif not (has_p or columns.has("se") or (columns.has("ci_lower") and columns.has("ci_upper"))):
        raise columns.lacks("standard error, z or p-value", "se")
