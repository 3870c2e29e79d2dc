"""Columns that a file gives only in parts, or packed inside another, spelt out so that they read like any other."""

from collections.abc import Mapping

import polars as pl

from finelocus.io.sumstats.sources import column

_NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
_INTERVAL = rf"^[(\[]?\s*({_NUMBER})\s*(?:[-–,;:]|to)\s*({_NUMBER})\s*[)\]]?$"


def derived_columns(by_key: Mapping[str, str]) -> dict[str, tuple[str, pl.Expr]]:
    """By the key under which each is to be found: a name for messages, and its text."""

    def find(keys: str) -> str | None:
        return next((by_key[key] for key in keys.split() if key in by_key), None)

    derived = {}
    mantissa = find("pvaluemantissa pvalmantissa pmantissa mantissa")
    if mantissa and (exponent := find("pvalueexponent pvalexponent pexponent exponent")):
        power = column(exponent).cast(pl.Float64, strict=False).abs().cast(pl.Int64, strict=False)
        derived["pinparts"] = f"{mantissa} and {exponent}", pl.format("{}e-{}", column(mantissa), power)
    if variance := find("varbeta betavar betavariance"):
        root = column(variance).cast(pl.Float64, strict=False).sqrt()
        derived["rootofvariance"] = f"sqrt({variance})", root.cast(pl.String)
    if interval := find("ci 95ci ci95 or95ci confidenceinterval 95confidenceinterval"):
        for group, end in enumerate(("lower", "upper"), start=1):
            derived[f"{end}end"] = f"the {end} end of {interval}", column(interval).str.extract(_INTERVAL, group)
    if find("format") and (info := find("info")):
        derived["inforsid"] = f"RSID in {info}", _entry(info, "RSID")
    if find("lcieffect") and (model := find("model")) and (effect := find("effect")):
        derived |= _of_htp(model, effect, find("numcontrols"), find("info"))
    return derived


def _entry(name: str, key: str) -> pl.Expr:
    """The value of a key in a column such as "A=1;B=2"."""
    return column(name).str.extract(rf"(?:^|;){key}=([^;]*)")


def _of_htp(model: str, effect: str, controls: str | None, info: str | None) -> dict[str, tuple[str, pl.Expr]]:
    """REGENIE's Effect is a ratio for every model but the linear. After a score test it ignores the covariates."""
    is_ratio = column(model).str.contains("(?i)FIRTH|SPA|LOG|POISSON|COX")
    if controls:
        is_ratio |= (column(controls).cast(pl.Float64, strict=False) > 0).fill_null(False)
    beta = pl.when(~is_ratio).then(column(effect))
    derived = {
        "htpbeta": ("the effect", pl.coalesce(_entry(info, "REGENIE_BETA"), beta) if info else beta),
        "htpratio": (f"{effect} as a ratio", pl.when(is_ratio).then(column(effect))),
        "htptest": (f"test in {model}", column(model).str.replace(r"-(WGR|LR|FIRTH|SPA|LOG|POISSON|COX)\b.*", "")),
    }
    if info:
        derived["htpse"] = f"SE in {info}", pl.coalesce(_entry(info, "REGENIE_SE"), _entry(info, "SE"))
        derived |= {f"htp{key.lower()}": (f"{key} in {info}", _entry(info, key)) for key in ("LOG10P", "INFO")}
    return derived
