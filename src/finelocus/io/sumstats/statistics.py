"""z from whichever statistics a file has.

beta / se comes first. Files round their numbers, so a z or p column replaces it where that column
is the more precise and the two agree within rounding. A p that is only a bound gives no z.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.io.sumstats import bounds
from finelocus.io.sumstats.columns import Columns
from finelocus.io.sumstats.notation import find_notation
from finelocus.io.sumstats.readings import NUMBERS, Readings
from finelocus.io.sumstats.rounding import EXACT_ENOUGH, Estimate
from finelocus.results import pvalues

_ROUGH_INTERVAL = 0.1  # the relative error in z beyond which a rounded interval cannot stand in at a peak


class Statistics:
    """Turns a file's rows into z, beta, se and -log10 p."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.notation = columns, find_notation(columns)
        self._z_is_named = "z" in columns.named and columns.has("z")
        self._floors: set[float] = set()  # seen in earlier chunks, as -log10 p
        columns.notes.append(f"z is {self._description()}.")

    @property
    def names(self) -> list[str]:
        return [self.columns.name(role) for role in (*NUMBERS, "sign") if self.columns.has(role)]

    def compute(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        """Return the four statistics, and as "fault" the reason where there is no z."""
        readings = Readings(self.columns, self.notation, rows)
        with np.errstate(all="ignore"):
            z, is_bound = self._z(readings)
            beta, se, log_p = readings.effect.z, readings.se, readings.log_p[0].copy()
            unknown = ~np.isfinite(log_p) | (is_bound & np.isfinite(z))
            log_p[unknown] = pvalues.neg_log10_p(z[unknown])
            if self.notation.has_se:
                se = np.where(~(se > 0) & np.isfinite(z) & (np.abs(beta * z) > 0), np.abs(beta / z), se)
            faults = {
                # Some tools write a p of 0 for a variant that they could not test.
                bounds.ONLY_A_BOUND: is_bound & (np.isfinite(log_p) | ~np.isnan(readings.sign)) & ~np.isinf(beta),
                bounds.NO_SE: (se <= 0) | np.isinf(se),
                bounds.INFINITE: np.isinf(z),
                "its effect is rounded to 0, so z has no sign": (beta == 0) & (not self.notation.has_se),
                bounds.MISSING_STATISTIC: np.isnan(z),
            }
        which = np.where(np.isfinite(z), len(faults), np.argmax(list(faults.values()), axis=0))
        numbers = {"z": z, "beta": beta, "se": se, "neg_log10_p": log_p}
        found = {name: pl.Series(np.where(np.isfinite(x), x, np.nan), nan_to_null=True) for name, x in numbers.items()}
        return found | {"fault": pl.Series([*faults, None]).gather(which)}

    def _z(self, readings: Readings) -> tuple[Floats, NDArray[np.bool_]]:
        """Return z, and the rows whose p is only a bound."""
        has_se, corrected = self.notation.has_se, self.columns.format.corrected_p and not self._z_is_named
        best = readings.stated() if self._z_is_named else readings.ratio().refined(readings.stated())
        if not has_se:
            best = best.refined(readings.from_score()).refined(readings.from_chi_square())
        was_floored = bounds.from_floor(best)
        best = Estimate(np.where(was_floored | np.isinf(best.z), np.nan, best.z), best.error)

        log_p, is_bound = readings.log_p
        is_strong = log_p > bounds.SIGNIFICANT
        wanted = ~(best.error <= EXACT_ENOUGH) | np.isnan(best.z) | corrected
        size = readings.size_from_p(wanted | (log_p >= 3))
        is_bound = is_bound | was_floored | self._at_floor(readings, size)
        wanted &= ~is_bound
        if has_se:
            # Where a tool could give no standard error its p means little, unless underflow or rounding took it.
            rounds_to_0 = np.abs(readings.effect.z) / size.z <= self.notation.digits["se"].error(np.zeros(1))
            wanted &= ~np.isnan(best.z) | is_strong | ((readings.se == 0) & rounds_to_0)
        from_p = readings.with_sign(Estimate(np.where(wanted, size.z, np.nan), size.error))
        z = best.refined(from_p).z
        if corrected:
            z = np.where(np.isfinite(from_p.z) & ~best.agrees(from_p, EXACT_ENOUGH), from_p.z, z)
        if (lacking := np.isnan(z)).any():
            z[lacking] = self._last_resort(readings, lacking, is_bound[lacking])
        return np.where(np.isinf(readings.effect.z) | (np.isnan(z) & np.isinf(readings["z"])), np.inf, z), is_bound

    def _at_floor(self, readings: Readings, size: Estimate) -> NDArray[np.bool_]:
        log_p = readings.log_p[0]
        floored = bounds.at_floor(log_p, size, readings.effect)
        self._floors.update(log_p[floored].tolist())
        return np.isin(log_p, list(self._floors))

    def _last_resort(self, readings: Readings, lacking: NDArray[np.bool_], is_bound: NDArray[np.bool_]) -> Floats:
        rest = Readings(self.columns, self.notation, readings.rows.filter(lacking))
        tested, interval = rest.from_score().refined(rest.from_chi_square()), rest.from_interval()
        is_rough = is_bound & ~(interval.error < _ROUGH_INTERVAL * np.abs(interval.z))
        z = np.where(is_bound | (rest.se == 0), tested.z, np.nan)
        z = np.where(np.isfinite(z) | is_rough, z, interval.z)
        found = Estimate(z, np.where(z == tested.z, tested.error, interval.error))
        return np.where(bounds.from_floor(found), np.nan, z)

    def _description(self) -> str:
        columns, name = self.columns, self.columns.name
        effects = [role for role in ("beta", "odds_ratio", "sign") if columns.has(role)]
        role = next((role for role in effects if len(columns.sample(name(role)))), effects[0] if effects else None)
        effect = role and (f"log({name(role)})" if role == "odds_ratio" else name(role))
        p = next((name(role) for role in ("neg_log10_p", "p") if columns.has(role)), None)
        if columns.has("z") and (self._z_is_named or not self.notation.has_se):
            return name("z")
        if self.notation.has_se:
            if p and columns.format.corrected_p:
                return f"{effect} / {name('se')}, or from {p} where a corrected test makes the two differ"
            return f"{effect} / {name('se')}" + (f", or from {p} where that is more precise" if p else "")
        if columns.has("score_variance"):
            return f"{name('score')} / sqrt({name('score_variance')})"
        if columns.has("score_se"):
            return f"{name('score')} / {name('score_se')}"
        if columns.has("chi_square"):
            return f"the square root of {name('chi_square')}, with the sign of {effect}"
        return f"from {p}, with the sign of {effect}" if p else f"from {effect} and its 95% confidence interval"
