"""Signals as colocalisation needs them: each one's Bayes factor at every variant, and its likely variants."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats, Integers, Singles

if TYPE_CHECKING:
    from finelocus.results.fit import Fit
    from finelocus.results.signals import Signal

MIN_PROBABILITY = 0.5  # of a signal that is compared without having a credible set
MIN_MEMBER_PIP = 1e-4
TAGS = 10  # a signal's strongest variants, which tell its direction even where one variant has all the PIP
FLOOR = -80.0  # below a signal's best log Bayes factor; lower weights would not be normal single-precision numbers
VARIANTS: dict[str, Any] = {
    "chromosome": pl.String,
    "position": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    "variant_id": pl.String,
}
SIGNALS: dict[str, Any] = {
    "locus": pl.String,
    "trait": pl.String,
    "gene": pl.String,
    "signal": pl.Int64,
    "lead": pl.String,
    "probability": pl.Float64,  # that the signal exists; null if its source does not say
    "has_bayes_factors": pl.Boolean,  # if not, the logs of its PIPs stand in for them
    "doubt": pl.String,
}
MEMBERS: dict[str, Any] = {"member": pl.Int64, "pip": pl.Float64, "sign": pl.Int8}
_LISTS = {name: pl.List(kind) for name, kind in (VARIANTS | {"log_bf": pl.Float32} | MEMBERS).items()}
ROWS = SIGNALS | _LISTS | {"part": pl.String}  # the study, within a joint fit


def comparable_signals(fit: Fit) -> list[Signal]:
    """Those that have a credible set, or are more probable than not."""
    likely = (s for s in fit.signals if s.credible_set is not None or s.probability >= MIN_PROBABILITY)
    return [signal for signal in likely if signal.group in fit.details.signal_groups]


def signal_place(fit: Fit, signal: Signal) -> int:
    """The signal's row in the arrays of ``fit.details``."""
    return fit.details.signal_groups.tolist().index(signal.group)


def signal_rows(fit: Fit, locus: str | None, trait: str | None) -> pl.DataFrame:
    """A row per signal, with the columns ROWS. ``member`` counts along the lists of variants."""
    doubts = {"failed its LD check": fit.ld_check.verdict == "fail", "did not converge": not fit.converged}
    doubt = " and ".join(text for text, holds in doubts.items() if holds) or None
    rows = [pl.DataFrame(schema=ROWS)]
    for signal in comparable_signals(fit):
        place, lead = signal_place(fit, signal), fit.inputs["variant_id"][signal.lead]
        fitted = np.flatnonzero(np.isfinite(fit.details.signal_log_bf[place]))
        log_bf, r = fit.details.signal_log_bf[place, fitted], fit.details.signal_ld[place]
        own = np.isin(fitted, fit.candidates.variants[fit.candidates.group == signal.group])
        pip = fit.pip[fitted] * own
        members = np.union1d(np.flatnonzero(pip >= MIN_MEMBER_PIP), np.argsort(-log_bf)[:TAGS])
        # A second signal's marginal z can have the wrong sign, so the sign is the conditional one, carried by the LD.
        sign = np.sign(np.nan_to_num(signal.conditional_z * r[signal.lead] * r[fitted[members]]))
        about = (locus, trait, None, signal.number, lead, signal.probability, True, doubt)
        parts = (
            pl.DataFrame([about], schema=SIGNALS, orient="row"),
            fit.inputs.select(list(VARIANTS))[fitted].with_columns(log_bf=log_bf).select(pl.all().implode()),
            pl.DataFrame({"member": members, "pip": pip[members], "sign": sign}).select(pl.all().implode()),
        )
        row = pl.concat(parts, how="horizontal").with_columns(part=pl.lit(trait if fit.is_part else None))
        rows.append(row.cast(pl.Schema(ROWS)))
    return pl.concat(rows)


@dataclass(frozen=True, eq=False)
class SignalBlock:
    """Neighbouring signals of one study. They share a table of variants, so that each variant is matched once."""

    variants: pl.DataFrame  #: VARIANTS, in order of position
    #: SIGNALS; the ``chromosome``, ``start`` and ``end`` of its variants; ``top``, its largest log Bayes factor; and
    #: ``first``, ``size`` and ``offset``: it spans so many rows of ``variants``, from that place in ``log_bf``
    signals: pl.DataFrame
    log_bf: Singles  #: less the signal's ``top``; NaN at a variant that its fit did not have
    members: pl.DataFrame  #: ``owner`` (a row of ``signals``), ``row`` (of ``variants``), ``pip`` and ``sign``

    @classmethod
    def of(
        cls,
        variants: pl.DataFrame,
        signals: pl.DataFrame,
        factors: tuple[Integers, Integers, Floats],
        members: pl.DataFrame,
    ) -> SignalBlock:
        """From variants in any order. ``factors`` are rows of ``signals``, rows of ``variants``, and the log BFs."""
        variants, moved, turned = _distinct_sites(variants)
        owner, row, log_bf = factors[0], moved[factors[1]], factors[2]
        first, last, top = (
            np.full(len(signals), len(variants)),
            np.full(len(signals), 0),
            np.full(len(signals), -np.inf),
        )
        np.minimum.at(first, owner, row)
        np.maximum.at(last, owner, row)
        np.maximum.at(top, owner, log_bf)
        size = last - first + 1
        offset = np.cumsum(size) - size
        flat = np.full(size.sum(), np.nan, np.float32)
        flat[(offset - first)[owner] + row] = log_bf - top[owner]
        position, rows = variants["position"], members["row"].to_numpy()
        signals = signals.select(list(SIGNALS)).with_columns(
            chromosome=variants["chromosome"][last],
            start=position.fill_null(strategy="backward")[first],
            end=position[last],
            **{"top": top, "first": first, "size": size, "offset": offset},
        )
        members = members.select("owner", "pip", row=moved[rows], sign=pl.col("sign") * pl.Series(turned[rows]))
        return cls(variants, signals, flat, members)

    @classmethod
    def of_rows(cls, rows: pl.DataFrame) -> SignalBlock:
        """From the tables of ``signal_rows``."""
        sizes, listed = rows["log_bf"].list.len().to_numpy().astype(np.int64), rows["member"].list.len().to_numpy()
        long, owners = rows.select(list(VARIANTS)).explode(list(VARIANTS)), np.arange(len(rows))
        variants = long.unique(maintain_order=True).with_row_index("row")
        row = long.join(variants, on=list(VARIANTS), nulls_equal=True, maintain_order="left")["row"].to_numpy()
        members, owner = rows.select(list(MEMBERS)).explode(list(MEMBERS)), owners.repeat(listed)
        members = members.with_columns(
            owner=owner, row=row[(np.cumsum(sizes) - sizes)[owner] + members["member"].to_numpy()]
        )
        log_bf = rows["log_bf"].explode().to_numpy().astype(float)
        return cls.of(variants, rows, (owners.repeat(sizes), row, log_bf), members)

    @cached_property
    def weights(self) -> Singles:
        """The Bayes factors over their signal's largest; NaN where ``log_bf`` is."""
        floored = np.maximum(self.log_bf, np.float32(FLOOR))
        return np.exp(floored, out=floored)

    @cached_property
    def spans(self) -> Integers:
        """``first``, ``size`` and ``offset``, by signal."""
        return np.column_stack([self.signals[name].to_numpy() for name in ("first", "size", "offset")])

    @cached_property
    def is_placed(self) -> bool:
        return not any(self.signals[name].has_nulls() for name in ("chromosome", "start", "end"))

    @cached_property
    def positions(self) -> Integers:
        """Of ``variants``; -1 where there is none."""
        return self.variants["position"].fill_null(-1).to_numpy()

    def curve(self, signal: int) -> pl.DataFrame:
        """A signal's variants, each with its ``log_bf`` and, if it is a likely one, its ``pip``."""
        first, size, offset = self.spans[signal]
        log_bf = pl.Series(self.log_bf[offset : offset + size] + self.signals["top"][signal], nan_to_null=True)
        table = self.variants.slice(first, size).with_columns(log_bf=log_bf, row=np.arange(first, first + size))
        pips = self.members.filter(owner=signal).select("row", "pip")
        return table.drop_nulls("log_bf").join(pips, on="row", how="left", maintain_order="left").drop("row")


def _distinct_sites(variants: pl.DataFrame) -> tuple[pl.DataFrame, Integers, np.ndarray]:
    """Sort, and list once a SNP that two traits name or code differently. Also each row's new place, and its sign."""
    effect, other = pl.col("effect_allele"), pl.col("other_allele")
    is_snp = (effect.str.len_bytes() == 1) & (other.str.len_bytes() == 1)
    swapped = (is_snp & (effect > other)).fill_null(False)
    site = {
        "low": pl.when(swapped).then(other).otherwise(effect),
        "high": pl.when(swapped).then(effect).otherwise(other),
        "name": pl.when(pl.col("position").is_null() | effect.is_null() | other.is_null()).then("variant_id"),
    }
    key = ["position", "chromosome", *site]
    table = variants.select(*VARIANTS, **site, swapped=swapped).with_row_index("old")
    table = table.sort(key, maintain_order=True)
    is_new = table.select(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()))).to_series().scatter(0, True)
    place, old = is_new.cum_sum().to_numpy() - 1, table["old"].to_numpy()
    distinct = table.filter(is_new)
    moved, sign = np.empty(len(table), np.int64), np.empty(len(table), np.int8)
    moved[old] = place
    sign[old] = np.where(table["swapped"].to_numpy() == distinct["swapped"].to_numpy()[place], 1, -1)
    return distinct.select(list(VARIANTS)), moved, sign
