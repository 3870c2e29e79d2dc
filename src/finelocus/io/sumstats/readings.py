"""Each way in which a file's columns give z, with its rounding error."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.sumstats.columns import Columns, column
from finelocus.io.sumstats.rounding import Digits, Estimate

LN10 = math.log(10)
NUMBERS = (
    *("beta", "odds_ratio", "se", "z", "p", "neg_log10_p", "ci_lower", "ci_upper"),
    *("chi_square", "score", "score_variance", "score_se"),
)
_ODD_NUMBER = r"^[^#]*\d[^#]*$"  # such as (0.05), 0.05- or <0.001, but not #DIV/0! or 1.#INF


@dataclass(frozen=True)
class Notation:
    """How a file writes its statistics, judged once from its first rows."""

    digits: dict[str, Digits]
    has_se: bool  # in most rows
    p_is_signed: bool
    p_is_log: bool  # the p column holds natural logarithms, as SAIGE's can
    se_is_of_odds: bool = False  # and not of their logarithm


@dataclass(eq=False)
class Readings:
    """The statistics of some rows. A column is parsed when it is first needed, and is all NaN if absent."""

    columns: Columns
    notation: Notation
    rows: pl.DataFrame
    _parsed: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, role: str) -> Floats:
        if not self.columns.has(role):
            return np.full(len(self.rows), np.nan)
        if role not in self._parsed:
            numbers = self.rows.select(self.columns.number(role)).to_series()
            if role in ("beta", "odds_ratio", "se", "z", "score") and numbers.has_nulls():
                self._refuse_odd(self._text(role).filter(numbers.is_null()), _ODD_NUMBER)
            self._parsed[role] = numbers.to_numpy()
        return self._parsed[role]

    def _text(self, role: str) -> pl.Series:
        return self.rows[self.columns.name(role)]

    def _refuse_odd(self, unread: pl.Series, pattern: str) -> None:
        """Taken as missing, these would cost the locus all its negative effects, or all its strongest."""
        if len(odd := unread.filter(unread.str.contains(pattern))):
            raise InputError(
                f"{self.columns.source.name}: {unread.name} holds {odd[0]!r}. Write plain numbers, such as -0.05, "
                "and NA for a missing value."
            )

    def _error(self, role: str) -> Floats:
        return self.notation.digits[role].error(self[role]) if self.columns.has(role) else self[role]

    @cached_property
    def is_log_odds(self) -> NDArray[np.bool_]:
        return np.isnan(self["beta"]) & (self["odds_ratio"] > 0)

    @cached_property
    def effect(self) -> Estimate:
        """beta, or the logarithm of the odds ratio."""
        odds = self["odds_ratio"]
        return Estimate(
            np.where(self.is_log_odds, np.log(odds), self["beta"]),
            np.where(self.is_log_odds, self._error("odds_ratio") / odds, self._error("beta")),
        )

    @cached_property
    def se(self) -> Floats:
        return self["se"] / self["odds_ratio"] if self.notation.se_is_of_odds else self["se"]

    @cached_property
    def sign(self) -> Floats:
        sign = np.full(len(self.rows), np.nan)
        if self.columns.has("sign"):
            sign = self.rows.select(sign_of(column(self.columns.name("sign")))).to_series().to_numpy()
        # A score beside an effect is not parsed for the sake of its sign.
        for signed in (self["z"], self.effect.z if self.columns.has("beta", "odds_ratio") else self["score"]):
            sign = np.where(np.abs(signed) > 0, np.sign(signed), sign)
        return sign

    @cached_property
    def log_p(self) -> tuple[Floats, NDArray[np.bool_]]:
        """-log10 p, and whether it is written as a bound: as "<2.2e-16", or as a p of 0."""
        log_p, is_bound = self._inexact("neg_log10_p", ">≥")
        log_p = np.abs(log_p)  # tools differ on the sign of "LOG10P"
        if self.columns.has("p"):
            p, below = self._inexact("p", "<≤")
            p = np.abs(p) if self.notation.p_is_signed else p
            from_p = -p / LN10 if self.notation.p_is_log else _neg_log10(self._text("p"), p)
            use_p = np.isnan(log_p) | (np.isinf(log_p) & np.isfinite(from_p))
            log_p, is_bound = np.where(use_p, from_p, log_p), np.where(use_p, below, is_bound)
        return log_p, is_bound | np.isinf(log_p)

    def _inexact(self, role: str, marks: str) -> tuple[Floats, NDArray[np.bool_]]:
        """A column of p-values, and the rows that begin with one of these marks of a bound."""
        values, marked = self[role], np.zeros(len(self.rows), bool)
        if self.columns.has(role) and len(unread := np.flatnonzero(np.isnan(values))):
            text = self._text(role).gather(unread)
            marked[unread] = text.str.contains(f"^-?[{marks}]").fill_null(False).to_numpy()
            numbers = _plain(text).cast(pl.Float64, strict=False)
            if not self.notation.has_se:
                self._refuse_odd(text.filter(numbers.is_null()), r"^[^<>≤≥]*\d")
            values = values.copy()
            is_weak = text.str.contains("^[<>≤≥]").fill_null(False).to_numpy() & ~marked[unread]  # as ">0.05"
            values[unread] = np.where(is_weak, np.nan, numbers.to_numpy())
        return values, marked

    def ratio(self) -> Estimate:
        se = np.where((self.se > 0) & np.isfinite(self.se), self.se, np.nan)
        z = self.effect.z / se
        return Estimate(z, (self.effect.error + np.abs(z) * self._error("se")) / se)

    def stated(self) -> Estimate:
        # Some files give |z|, so the effect has the last word on the sign.
        z = self["z"] if "z" in self.columns.named else self._signed(self["z"])
        return Estimate(z, self._error("z"))

    def _signed(self, z: Floats) -> Floats:
        return np.where(np.abs(self.effect.z) > 0, np.copysign(z, self.effect.z), z)

    def size_from_p(self, wanted: NDArray[np.bool_] | bool = True) -> Estimate:
        from scipy.special import ndtri_exp

        log_p = -LN10 * self.log_p[0]
        size = np.full(len(log_p), np.nan)
        wanted = wanted & ~np.isnan(log_p)
        size[wanted] = np.abs(ndtri_exp(log_p[wanted] - math.log(2)))
        p = np.abs(self["p"])
        of_p = self._error("p") / (1 if self.notation.p_is_log else p)
        if self.columns.has("p") and not self.notation.p_is_log:
            of_p = np.where(p > 1e-300, of_p, 0.5 * 10.0 ** (1 - self.notation.digits["p"].significant))
        in_log_p = np.where(np.isfinite(self["neg_log10_p"]), LN10 * self._error("neg_log10_p"), of_p)
        return Estimate(size, in_log_p / np.maximum(size, 0.8))  # the slope of log p is at least this

    def with_sign(self, size: Estimate) -> Estimate:
        # An effect rounded to 0 has no sign, which is of no consequence if z is about 0 too.
        is_nil = np.isnan(self.sign) & (self.effect.z == 0) & (size.z < 0.1)
        return Estimate(np.where(is_nil, 0, self.sign) * size.z, size.error)

    def from_score(self) -> Estimate:
        is_variance = self.columns.has("score_variance")
        role = "score_variance" if is_variance else "score_se"
        spread = np.where(self[role] > 0, self[role], np.nan)
        se = np.sqrt(spread) if is_variance else spread
        z = self._signed(self["score"] / se)
        return Estimate(z, self._error("score") / se + np.abs(z) * self._error(role) / spread)

    def from_chi_square(self) -> Estimate:
        size = np.sqrt(self["chi_square"])
        return self.with_sign(Estimate(size, np.sqrt(size**2 + self._error("chi_square")) - size))

    def from_interval(self) -> Estimate:
        """The 95% interval may be that of the effect or of the odds ratio. The effect lies midway in one of them."""
        lower, upper, effect = self["ci_lower"], self["ci_upper"], self.effect
        of_odds = np.abs(np.log(lower * upper) / 2 - effect.z) < np.abs((lower + upper) / 2 - effect.z)
        of_odds &= lower > 0
        width = np.where(of_odds, np.log(upper / lower), upper - lower)
        se = np.where(width > 0, width, np.nan) / (2 * 1.959964)
        of_width = sum(self._error(end) / np.where(of_odds, self[end], 1) for end in ("ci_lower", "ci_upper"))
        return Estimate(effect.z / se, (effect.error + np.abs(effect.z) * of_width / width) / se)


def sign_of(marks: pl.Expr) -> pl.Expr:
    """Read "+", a signed number, or METAL's "++?+" where all studies agree."""
    return (
        pl.when(marks.str.contains(r"^\?*\+[+?]*$|^\+?\.?\d"))
        .then(1.0)
        .when(marks.str.contains(r"^\?*-[-?]*$|^-\.?\d"))
        .then(-1.0)
    )


def _plain(text: pl.Series) -> pl.Series:
    """Turn "< 2,2e-16", "2.2 × 10^−16" and Fortran's "2.2D-16" into "2.2e-16"."""
    bare = text.str.replace_all(r"[<>≤≥=\s]", "").str.replace_all("[−–]", "-").str.replace(",", ".")
    return bare.str.replace(r"[x×*]10\^?-|[dD]-", "e-")


def _neg_log10(text: pl.Series, p: Floats) -> Floats:
    """-log10 p, from the text where p is too small for a float."""
    result = np.where(p <= 1, -np.log10(p), np.nan)
    tiny = np.flatnonzero((p >= 0) & (p < 1e-300))
    if len(tiny):
        parts = _plain(text.gather(tiny)).str.extract_groups(r"^-?([^eE]*)(?:[eE](.*))?$").struct.unnest()
        parts = parts.cast(pl.Float64)
        result[tiny] = -np.log10(parts["1"].to_numpy()) - parts["2"].fill_null(0).to_numpy()
    return result
