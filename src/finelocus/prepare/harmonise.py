"""Give each statistic one variant of the LD source, a sign and a status."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.io.ld import LDSource, Panel
from finelocus.io.ld.matrix import UNSIGNED_REMEDY
from finelocus.ld import LD, LDRows
from finelocus.locus import DROPPED
from finelocus.prepare.candidates import Candidates
from finelocus.prepare.signs import Flags, best_convention, frequencies_agree, strand_by_frequency, strand_by_ld

MAX_FREQUENCY_DIFFERENCE = 0.2
ONE_STRAND = 0.98  # the share of other SNPs that must agree for their strand to be taken as everyone's


@dataclass(eq=False)
class Alignment:
    """Arrays with an entry per statistic, and what there is to say about them."""

    panel: Panel
    status: NDArray[np.object_]
    ld_index: Integers  # -1 if there is no match
    ld_sign: Floats
    counted_frequency: Floats
    matches: pl.DataFrame  # the chosen candidates, in the source's order
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def panel_frequency(self) -> Floats:
        """Of the user's effect allele."""
        return np.where(self.ld_sign > 0, self.counted_frequency, 1 - self.counted_frequency)


def harmonise(table: pl.DataFrame, candidates: Candidates, source: LDSource) -> Alignment:
    """Choose among the candidates, load their LD, and settle the signs. Rows that are already dropped stay so."""
    status = np.array(table["status"].to_numpy(), object)
    pairs = candidates.pairs.drop(
        "variant_id", "chromosome", "position", "their_id", "other", "uncounted", "other_minus"
    )
    pairs = _drop_duplicates(pairs, table, status)
    fitting = pairs.filter(pl.col("sign").is_not_null())
    if fitting.is_empty():
        reasons = ", ".join(sorted({reason.removeprefix(DROPPED) for reason in status[candidates.pairs["statistic"]]}))
        raise InputError(f"Every variant shared with {source.name} was dropped ({reasons}). Check the statistics.")
    variants = candidates.variants.filter(pl.col("row").is_in(fitting["row"].implode()))
    panel = source.load(variants)
    loaded = variants.select("row", ld_index=panel.index, counted_frequency=panel.frequency)
    fitting = fitting.join(loaded, on="row", maintain_order="left")
    matches = _choose(fitting.with_columns(frequency=table["frequency"].gather(fitting["statistic"])), status)

    size, chosen = len(table), matches["statistic"].to_numpy()
    alignment = Alignment(panel, status, np.full(size, -1), np.ones(size), np.full(size, np.nan), matches)
    for values, column in ((alignment.ld_index, "ld_index"), (alignment.counted_frequency, "counted_frequency")):
        values[chosen] = matches[column].to_numpy()
    _explain_unmatched(alignment, pairs, fitting)
    _settle_signs(alignment, table[chosen], source, candidates.route)
    return alignment


def _drop(status: NDArray[np.object_], rows: pl.Series | NDArray[np.integer], reason: str) -> None:
    indices = np.asarray(rows)
    status[indices[status[indices] == "ok"]] = DROPPED + reason


def _drop_duplicates(pairs: pl.DataFrame, table: pl.DataFrame, status: NDArray[np.object_]) -> pl.DataFrame:
    """Of the rows that describe one variant, keep that with the most people, and then the strongest."""
    pairs = pairs.filter((status == "ok")[pairs["statistic"].to_numpy()])
    contested = pairs.filter(pl.col("sign").is_not_null()).filter(pl.col("row").is_duplicated())
    if contested.is_empty():
        return pairs
    rows = contested["statistic"]
    ranked = contested.with_columns(n=table["n"].gather(rows), strength=table["z"].gather(rows).abs()).sort(
        "n", "strength", "same_id", "statistic", descending=[True, True, True, False], nulls_last=True
    )
    # Mirrored indels may be two variants, and so may rows without alleles, unless their statistics are the same.
    identity = pl.struct(
        "row",
        indel=pl.when("indel").then("sign"),
        unchecked=pl.when(~pl.col("checked")).then("strength"),
    )
    repeats = ranked.filter(~identity.is_first_distinct())["statistic"]
    _drop(status, repeats, "duplicate of another row")
    return pairs.filter(~pl.col("statistic").is_in(repeats.implode()))


def _choose(pairs: pl.DataFrame, status: NDArray[np.object_]) -> pl.DataFrame:
    """One pair per statistic and per variant: the best first, by frequency, id, strand and the usual allele order."""
    sign, own = pl.col("sign"), pl.col("frequency")
    theirs = pl.when(sign > 0).then("counted_frequency").otherwise(1 - pl.col("counted_frequency")).fill_nan(None)
    plain = pairs.filter(pl.col("checked") & ~pl.col("indel") & ~pl.col("palindromic"))
    usual = -1 if plain["sign"].sum() < 0 else 1
    comparable = frequencies_agree(*plain.select(own, theirs.alias("theirs")).to_numpy().T.astype(float))
    far = ((own - theirs).abs() > MAX_FREQUENCY_DIFFERENCE).fill_null(False) & comparable & ~pl.col("palindromic")
    elsewhere = ~pl.col("same_position").fill_null(True)
    pairs = pairs.with_columns(
        cost=16 * elsewhere + 8 * far + 4 * ~pl.col("same_id") + 2 * pl.col("flipped") + (sign != usual)
    )
    mirrored = pl.col("indel") & far & (sign != usual)
    doubtful, pairs = pairs.filter(mirrored), pairs.filter(~mirrored).sort("cost", "statistic", "row")
    chosen = [pairs.clear()]
    while len(pairs):
        best = pairs.filter(pl.col("statistic").is_first_distinct() & pl.col("row").is_first_distinct())
        if len(best) < len(pairs):
            tied = pl.struct("statistic", "cost").is_duplicated() | pl.struct("row", "cost").is_duplicated()
            unclear = pairs.filter(tied & ~pl.col("checked")).join(best, on=["row", "cost"], how="semi")["statistic"]
            _drop(status, unclear, "ambiguous without both alleles")
        chosen.append(best.filter((status == "ok")[best["statistic"].to_numpy()]))
        pairs = pairs.join(best, on="statistic", how="anti", maintain_order="left")
        pairs = pairs.join(best, on="row", how="anti", maintain_order="left")
    matches = pl.concat(chosen).sort("row")
    lost = doubtful.join(matches, on="statistic", how="anti")["statistic"]
    _drop(status, lost, "indel with swapped alleles and another frequency")
    return matches


def _explain_unmatched(alignment: Alignment, pairs: pl.DataFrame, fitting: pl.DataFrame) -> None:
    unmatched = alignment.ld_index < 0
    for rows, reason in (
        (fitting["statistic"].to_numpy(), "another row fits its LD variant better"),
        (pairs["statistic"].to_numpy(), "alleles differ in the LD source"),
        (np.arange(len(unmatched)), "not in the LD source"),
    ):
        _drop(alignment.status, rows[unmatched[rows]], reason)


def _settle_signs(alignment: Alignment, matched: pl.DataFrame, source: LDSource, route: str) -> None:
    """``matched`` holds the statistics of ``alignment.matches``, row for row."""
    matches, chosen = alignment.matches, alignment.matches["statistic"].to_numpy()
    if matches.is_empty():
        return
    evidence = _Evidence(alignment.panel.ld, matches, matched)
    sign, status = matches["sign"].to_numpy().astype(float), np.full(len(matches), "ok", object)
    labelled = bool((matches["effect"].is_not_null() & matches["counted"].is_not_null()).any())
    if source.kind == "matrix" and sign.sum() < 0:
        sign = -sign  # correlations are the same if every variant counts its other allele
    by_labels = labelled
    if not (labelled and source.signs_known):
        conventions = _conventions(evidence, matched, sign if labelled else None)
        if (name := evidence.best(conventions)) is None:
            raise InputError(
                f"The signs in {source.name} disagree with the z-scores, and no usual coding of alleles explains them "
                "all. It counts other alleles than the effect alleles. Give genotypes and statistics with both "
                "alleles, or list the allele that each row counts with --ld-variants."
            )
        sign, is_default = conventions[name], name == next(iter(conventions))
        if not is_default and source.kind == "matrix" and not evidence.has_negative_ld():
            raise InputError(
                f"{source.name} has no negative value, yet variants in strong LD have z-scores of opposite sign, so it "
                f"holds r² or |r|. {UNSIGNED_REMEDY}"
            )
        by_labels = labelled and is_default
        _report_convention(alignment, source, name, is_default, labelled)
    status[sign < 0] = "alleles swapped"
    if by_labels:
        flipped, palindromic = matches["flipped"].to_numpy(), matches["palindromic"].to_numpy()
        status[flipped] = np.where(sign[flipped] < 0, "strand flipped, alleles swapped", "strand flipped")
        if palindromic.any():
            snps = matches["effect_minus"].is_not_null().to_numpy() & ~matches["indel"].to_numpy() & ~palindromic
            strand, status[palindromic] = _strands(evidence, sign, palindromic, flipped[snps])
            sign[palindromic] *= strand
    if route.startswith("position"):
        by_id = ~matches["same_position"].fill_null(False).to_numpy()
        status[by_id] = [f"matched by id, {change}".removesuffix(", ok") for change in status[by_id]]
    alignment.ld_sign[chosen], alignment.status[chosen] = sign, status


class _Evidence:
    """What can tell a sign, for each matched variant. The LD is consulted only if a question needs it."""

    def __init__(self, ld: LD, matches: pl.DataFrame, matched: pl.DataFrame) -> None:
        self._ld, self._index = ld, np.array(matches["ld_index"].to_numpy(), np.int64)
        self.z, self.frequency = matched["z"].to_numpy(), matched["frequency"].to_numpy()
        self.counted_frequency = matches["counted_frequency"].to_numpy()
        self._palindromic = matches["palindromic"].to_numpy()

    def _usable(self) -> tuple[Integers, LDRows]:
        selection = self._ld.select(self._index)
        usable = np.flatnonzero(~np.any(list(selection.unusable.values()), axis=0) & np.isfinite(self.z))
        return usable, selection.rows.take(usable)

    def best(self, conventions: dict[str, Floats]) -> str | None:
        default = next(iter(conventions))
        if all(abs(sign @ conventions[default]) == len(sign) for sign in conventions.values()):
            return default
        usable, rows = self._usable()
        z = np.where(self._palindromic, 0, self.z)[usable]  # their strand is a question of its own
        return best_convention(z, rows, {name: sign[usable] for name, sign in conventions.items()})

    def has_negative_ld(self, sample: int = 100) -> bool:
        usable, rows = self._usable()
        return bool(rows.rows(np.arange(0, len(usable), 1 + len(usable) // sample)).min() < 0)

    def strand_by_ld(self, sign: Floats, open_: Flags, log_prior_odds: float) -> Floats:
        usable, rows = self._usable()
        verdict = np.zeros(len(sign))
        verdict[usable] = strand_by_ld((self.z * sign)[usable], rows, open_[usable], ~open_[usable], log_prior_odds)
        return verdict


def _conventions(evidence: _Evidence, matched: pl.DataFrame, by_labels: Floats | None) -> dict[str, Floats]:
    """The ways in which the LD may count alleles, as signs, the likeliest first."""
    own, theirs = evidence.frequency, evidence.counted_frequency
    conventions = {} if by_labels is None else {"the alleles listed for it": by_labels}
    if np.isfinite(own + theirs).mean() > 0.9 and np.nanmax(own) > 0.5:
        conventions["the allele with the nearer frequency"] = np.where((own - 0.5) * (theirs - 0.5) < 0, -1.0, 1.0)
    conventions["the effect allele"] = np.ones(len(own))
    if "effect_is_alt" in matched.columns and not matched["effect_is_alt"].has_nulls():
        conventions["the ALT (or always the REF) allele"] = np.where(matched["effect_is_alt"].to_numpy(), 1.0, -1.0)
    if np.isfinite(theirs).any():
        conventions["the effect allele only where that is the minor one"] = np.where(theirs > 0.5, -1.0, 1.0)
    elif np.isfinite(own).any():
        conventions["the minor (or always the major) allele"] = np.where(own > 0.5, -1.0, 1.0)
    return conventions


def _report_convention(alignment: Alignment, source: LDSource, name: str, is_default: bool, labelled: bool) -> None:
    if not is_default:
        alignment.warnings.append(
            f"The z-scores show that {source.name} counts {name}, and its signs were aligned on that basis. "
            "Genotypes, with both alleles in the statistics, would leave no doubt."
        )
    elif source.signs_known and not labelled:
        alignment.warnings.append(
            f"The statistics have no alleles, so signs cannot be checked. {source.name} was taken to count {name}."
        )
    else:
        alignment.notes.append(f"{source.name} was taken to count {name}.")


def _strands(evidence: _Evidence, sign: Floats, palindromic: Flags, flipped: Flags) -> tuple[Floats, list[str]]:
    """The strand and status of each palindromic SNP. ``flipped`` is what the other SNPs show."""
    theirs = np.where(sign > 0, evidence.counted_frequency, 1 - evidence.counted_frequency)
    strand = np.where(palindromic, strand_by_frequency(evidence.frequency, theirs, ~palindromic), 1)
    how = np.full(len(sign), "resolved by frequency", object)
    share = (flipped.sum() + 0.5) / (len(flipped) + 1)
    if (open_ := strand == 0).any():
        by_ld = evidence.strand_by_ld(sign * np.where(open_, 1, strand), open_, np.log((1 - share) / share))
        strand[open_], how[open_] = by_ld[open_], "resolved by LD"
    how[strand == 0] = "strand assumed" if max(share, 1 - share) >= ONE_STRAND else "unresolved"
    strand[strand == 0] = -1 if share > 0.5 else 1
    endings = np.where(strand < 0, ", strand flipped", "")
    return strand[palindromic], list(("palindromic: " + how + endings)[palindromic])
