"""Variants that the LD source has and the statistics lack. One of them may be the causal one."""

import numpy as np
import polars as pl

from finelocus.io.ld import Panel
from finelocus.locus import GENOME_WIDE_Z
from finelocus.prepare.pairing import Pairing


def unpaired_variants(table: pl.DataFrame, pairing: Pairing, filtered: pl.Series, limit: int) -> pl.DataFrame:
    """The source's variants within the statistics' span that no usable statistic fits, on the statistics' build.

    ``filtered`` marks the statistics that the user chose to drop, whose variants stay out too. Beyond ``limit``,
    those nearest to a strong association are kept.
    """
    pairs = pairing.pairs.filter(pl.col("sign").is_not_null()).sort("second")
    if pairing.route == "order" or pairs.is_empty():
        return pairing.variants.clear()
    taken = pairs.filter(((table["status"] == "ok") | filtered).gather(pairs["first"]))
    variants = pairing.variants.filter(~pl.col("row").is_in(taken["second"].implode()))
    variants = variants.filter(pl.col("chromosome").is_in(pairs["their_chromosome"].unique().implode()).fill_null(True))
    if pairs["their_position"].has_nulls():
        place, anchors = variants["row"].to_numpy(), pairs["second"].to_numpy()
        inside = (anchors[0] < place) & (place < anchors[-1])
    else:
        pairs, variants = pairs.sort("their_position"), variants.drop_nulls("position")
        anchors = pairs["their_position"].to_numpy()
        own = table["position"].gather(pairs["first"]).fill_null(pairs["their_position"]).to_numpy()
        place = variants["position"].to_numpy()
        place, anchors = place + (own - anchors)[_nearest(anchors, place)], own
        reach = np.append(table["position"].drop_nulls().to_numpy(), own)
        inside = (reach.min() <= place) & (place <= reach.max())
        variants = variants.with_columns(position=place)
    variants, place = variants.filter(inside), place[inside]
    if len(variants) <= limit:
        return variants
    strength = np.nan_to_num(np.abs(table["z"].to_numpy()[pairs["first"].to_numpy()]))
    peaks = np.sort(anchors[strength >= min(GENOME_WIDE_Z, strength.max())])
    distance = np.abs(peaks[_nearest(peaks, place)] - place)
    return variants[np.sort(np.argsort(distance, kind="stable")[:limit])]


def _nearest(rising: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((rising[1:] + rising[:-1]) / 2, values)


def untested_table(variants: pl.DataFrame, panel: Panel, sign: float, min_maf: float | None) -> pl.DataFrame:
    """The table that ``Locus`` takes, of those ``variants`` that the panel loaded.

    ``sign`` is -1 if the LD is read as counting the other allele of each, and 0 if its labels do not say which.
    """
    alleles = ["counted_allele", "other_allele"][:: -1 if sign < 0 else 1]
    location = pl.concat_str("chromosome", "position", "other_allele", "counted_allele", separator=":")
    table = variants.with_columns(ld_index=panel.untested).filter(pl.col("ld_index") >= 0)
    frequency = pl.Series(panel.frequency_at(table["ld_index"].to_numpy())).fill_nan(None)
    table = table.select(
        "ld_index",
        pl.coalesce("variant_id", location, pl.concat_str("chromosome", "position", separator=":")),
        "chromosome",
        "position",
        effect_allele=pl.when(sign != 0).then(alleles[0]),
        other_allele=pl.when(sign != 0).then(alleles[1]),
        panel_frequency=frequency,
    )
    return table.filter(((frequency - 0.5).abs() <= 0.5 - (min_maf or 0) + 1e-12).fill_null(True))
