"""Give each statistic one variant of the LD source, a sign and a status."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Flags, Floats, Integers
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.ld import LDSource, Panel
from finelocus.io.ld.matrix import UNSIGNED_REMEDY
from finelocus.io.sumstats import Sumstats
from finelocus.ld import LD, LDRows
from finelocus.locus import DROPPED, GENOME_WIDE_Z
from finelocus.matching.frequencies import ONE_STRAND, frequencies_agree, strand_by_frequency
from finelocus.matching.match import best_pairs, preference, usual_sign
from finelocus.prepare.options import LocusOptions
from finelocus.prepare.orientation import find_mirroring, listed_as_alt, with_alleles_swapped, with_frequencies_mended
from finelocus.prepare.pairing import Pairing
from finelocus.prepare.signs import best_convention, strand_by_ld
from finelocus.prepare.untested import unpaired_variants, untested_table

MAX_FREQUENCY_DIFFERENCE = 0.2
_NAME_THE_ALLELES = "If that is wrong, name the columns: --column effect_allele=NAME --column other_allele=NAME."


@dataclass(eq=False)
class Harmonised:
    """Arrays with an entry per statistic, and what there is to say about them."""

    table: pl.DataFrame  # the statistics, each frequency that of its effect allele
    panel: Panel
    status: NDArray[np.object_]
    ld_index: Integers  # -1 if there is no match
    ld_sign: Floats
    flipped: Flags  # written on the other strand than the source's
    matches: pl.DataFrame = field(default_factory=pl.DataFrame)  # the chosen pairs, in the source's order
    untested: pl.DataFrame = field(default_factory=pl.DataFrame)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def panel_frequency(self) -> Floats:
        """Of the user's effect allele."""
        counted = np.where(self.ld_index >= 0, self.panel.frequency_at(self.ld_index), np.nan)
        return np.where(self.ld_sign > 0, counted, 1 - counted)


def harmonise(
    table: pl.DataFrame, sumstats: Sumstats, pairing: Pairing, source: LDSource, options: LocusOptions
) -> Harmonised:
    """Choose among the pairs, load their LD, and settle the signs. Rows that are already dropped stay so."""
    status = np.array(table["status"].to_numpy(), object)
    pairs = _drop_duplicates(pairing.pairs, table, status)
    fitting = pairs.filter(pl.col("sign").is_not_null())
    if fitting.is_empty():
        reasons = ", ".join(sorted({reason.removeprefix(DROPPED) for reason in status[pairing.pairs["first"]]}))
        raise InputError(f"Every variant shared with {source.name} was dropped ({reasons}). Check the statistics.")
    variants = pairing.variants.filter(pl.col("row").is_in(fitting["second"].implode()))
    filtered = (table["info"] < (options.min_info or -np.inf)).fill_null(False)
    unpaired = unpaired_variants(table, pairing, filtered, source.room_beside(len(variants)))
    panel = source.load(variants, unpaired, phased=not options.in_sample)
    loaded = variants.select(second="row", ld_index=panel.index, counted_frequency=panel.frequency_at(panel.index))
    fitting = fitting.join(loaded, on="second", maintain_order="left")

    size = len(table)
    result = Harmonised(table, panel, status, np.full(size, -1), np.ones(size), np.zeros(size, bool))
    if source.signs_known:
        fitting = _oriented(result, _unflipped(result, fitting, source), sumstats, source)
    result.matches = _choose(fitting.with_columns(frequency=result.table["frequency"].gather(fitting["first"])), status)
    result.ld_index[result.matches["first"]] = result.matches["ld_index"]
    _explain_unmatched(result, pairs, fitting)
    counted_sign = _settle_signs(result, source, pairing.route)
    strong = result.matches.filter(table["z"].gather(result.matches["first"]).abs() >= GENOME_WIDE_Z)
    if source.lacks_ld_among(strong["second"].to_numpy()):
        result.warnings.append(
            Doubt(
                f"{source.name} holds LD only within blocks or windows, and the significant variants do not all lie in "
                "one. LD between them is taken as 0, so a signal that reaches across an edge may be counted twice.",
                "ld_blocks",
            )
        )
    result.untested = untested_table(unpaired, panel, counted_sign, options.min_maf)
    return result


def _ld_prefers_swapping(result: Harmonised, pairs: pl.DataFrame, rows: Flags, *, by_default: bool = False) -> bool:
    """Whether z and the LD agree far better if these rows' effects are read as their other allele's."""
    pairs = pairs.filter(pl.col("first").is_unique() & pl.col("second").is_unique())
    sign = pairs["sign"].to_numpy().astype(float)
    readings = [("as labelled", sign), ("swapped", np.where(rows[pairs["first"].to_numpy()], -sign, sign))]
    evidence = _Evidence(result.panel.ld, pairs, result.table[pairs["first"]])
    return len(pairs) > 0 and evidence.best(dict(readings[:: -1 if by_default else 1])) == "swapped"


def _swapped(result: Harmonised, pairs: pl.DataFrame, rows: Flags) -> pl.DataFrame:
    result.table = with_alleles_swapped(result.table, rows)
    return pairs.with_columns(sign=pl.col("sign") * np.where(rows[pairs["first"].to_numpy()], -1, 1))


def _unflipped(result: Harmonised, pairs: pl.DataFrame, source: LDSource) -> pl.DataFrame:
    """A FINEMAP file may list the LD's alleles, so that its column ``flip`` turns an effect to the allele as listed."""
    if "flip" not in result.table.columns or not (rows := result.table["flip"].to_numpy()).any():
        return pairs
    before = pairs["sign"].to_numpy() * np.where(rows[pairs["first"].to_numpy()], -1, 1)
    if abs(before.mean()) >= ONE_STRAND and _ld_prefers_swapping(
        result, pairs, rows, by_default=source.kind == "matrix"
    ):
        result.notes.append(f"The alleles of the flipped rows are listed as in {source.name}, and were left so.")
        return _swapped(result, pairs, rows)
    return pairs


def _oriented(result: Harmonised, pairs: pl.DataFrame, sumstats: Sumstats, source: LDSource) -> pl.DataFrame:
    """Where frequencies mirror the panel's, mend the effect allele or else the frequency. Returns the pairs to match.

    LD tells the two apart if only some rows are mirrored. If all are, it cannot, and no PIP depends on the choice;
    then the frequency is believed over an effect allele that was only guessed from the names of the columns.
    """
    table, name = result.table, sumstats.name
    guessed = not sumstats.effect_allele_stated and len(sumstats.allele_columns) == 2
    if (mirroring := find_mirroring(table, pairs)) is None:
        always_ref = source.counts_alt and (pairs["sign"] < 0).sum() >= ONE_STRAND * len(pairs)
        if guessed and always_ref and table["frequency"].count() == 0:
            result.warnings.append(
                Doubt(
                    f"{sumstats.allele_columns[0]} was taken for the effect allele of {name}, but it is the panel's "
                    f"REF throughout, so effects may be those of {sumstats.allele_columns[1]}. That would reverse "
                    f"their directions, and change no PIP. {_NAME_THE_ALLELES}",
                    "direction",
                )
            )
        return pairs
    rows = mirroring.rows
    seen = f"Against the panel, the frequencies in {name} are those of {mirroring.whose}"
    if rows is None or not (guessed if rows.all() else _ld_prefers_swapping(result, pairs, rows)):
        result.table = with_frequencies_mended(table, rows)
        if rows is not None and rows.all():
            result.warnings.append(
                Doubt(
                    f"{seen}, and were turned round. If the effects are the other allele's too, their directions are "
                    f"reversed; no PIP depends on that. Check the file's documentation.",
                    "direction",
                )
            )
        else:
            result.notes.append(f"{seen}, and were read so.")
        return pairs
    taken = f"{sumstats.allele_columns[1]} was taken for the effect allele. {_NAME_THE_ALLELES}" if rows.all() else ""
    result.warnings.append(
        Doubt(
            f"{seen}, so {taken}" if taken else f"{seen}, and LD shows that the effects are too. They were read so.",
            "direction",
        )
    )
    return _swapped(result, pairs, rows)


def _drop(status: NDArray[np.object_], rows: pl.Series | NDArray[np.integer], reason: str) -> None:
    indices = np.asarray(rows)
    status[indices[status[indices] == "ok"]] = DROPPED + reason


def _drop_duplicates(pairs: pl.DataFrame, table: pl.DataFrame, status: NDArray[np.object_]) -> pl.DataFrame:
    """Of the rows that describe one variant, keep that with the most people, and then the strongest."""
    pairs = pairs.filter((status == "ok")[pairs["first"].to_numpy()])
    contested = pairs.filter(pl.col("sign").is_not_null()).filter(pl.col("second").is_duplicated())
    if contested.is_empty():
        return pairs
    rows = contested["first"]
    ranked = contested.with_columns(n=table["n"].gather(rows), strength=table["z"].gather(rows).abs()).sort(
        "n", "strength", "same_id", "first", descending=[True, True, True, False], nulls_last=True
    )
    # Mirrored indels may be two variants, and so may rows without alleles, unless their statistics are the same.
    identity = pl.struct(
        "second",
        indel=pl.when("indel").then("sign"),
        unchecked=pl.when(~pl.col("checked")).then("strength"),
    )
    repeats = ranked.filter(~identity.is_first_distinct())["first"]
    _drop(status, repeats, "duplicate of another row")
    return pairs.filter(~pl.col("first").is_in(repeats.implode()))


def _choose(pairs: pl.DataFrame, status: NDArray[np.object_]) -> pl.DataFrame:
    """One pair per statistic and per variant: the best first, by frequency, id, strand and the usual allele order."""
    sign, own = pl.col("sign"), pl.col("frequency")
    theirs = pl.when(sign > 0).then("counted_frequency").otherwise(1 - pl.col("counted_frequency")).fill_nan(None)
    plain, usual = pairs.filter("checked", ~pl.col("indel"), ~pl.col("palindromic")), usual_sign(pairs)
    comparable = frequencies_agree(*plain.select(own, theirs.alias("theirs")).to_numpy().T.astype(float))
    far = ((own - theirs).abs() > MAX_FREQUENCY_DIFFERENCE).fill_null(False) & comparable & ~pl.col("palindromic")
    pairs = pairs.with_columns(cost=16 * ~pl.col("same_position").fill_null(True) + 8 * far + preference(usual))
    mirrored = pl.col("indel") & far & (sign != usual)
    doubtful, pairs = pairs.filter(mirrored), pairs.filter(~mirrored).sort("cost", "first", "second")
    chosen = [pairs.clear()]
    for best, rivals in best_pairs(pairs):
        if len(best) < len(rivals):
            tied = pl.struct("first", "cost").is_duplicated() | pl.struct("second", "cost").is_duplicated()
            unclear = rivals.filter(tied & ~pl.col("checked")).join(best, on=["second", "cost"], how="semi")["first"]
            _drop(status, unclear, "ambiguous without both alleles")
        chosen.append(best.filter((status == "ok")[best["first"].to_numpy()]))
    matches = pl.concat(chosen).sort("second")
    lost = doubtful.join(matches, on="first", how="anti")["first"]
    _drop(status, lost, "indel with swapped alleles and another frequency")
    return matches


def _explain_unmatched(result: Harmonised, pairs: pl.DataFrame, fitting: pl.DataFrame) -> None:
    unmatched = result.ld_index < 0
    for rows, reason in (
        (fitting["first"].to_numpy(), "another row fits its LD variant better"),
        (pairs["first"].to_numpy(), "alleles differ in the LD source"),
        (np.arange(len(unmatched)), "not in the LD source"),
    ):
        _drop(result.status, rows[unmatched[rows]], reason)


def _settle_signs(result: Harmonised, source: LDSource, route: str) -> float:
    """Returns 1 if the LD is read as counting its listed alleles, -1 for their others, and 0 if it follows no list."""
    matches, chosen = result.matches, result.matches["first"].to_numpy()
    if matches.is_empty():
        return 0
    matched, counted_sign = result.table[chosen], 1
    evidence = _Evidence(result.panel.ld, matches, matched)
    sign, status = matches["sign"].to_numpy().astype(float), np.full(len(matches), "ok", object)
    labelled = bool((matches["effect"].is_not_null() & matches["their_effect"].is_not_null()).any())
    if source.kind == "matrix" and sign.sum() < 0:
        sign, counted_sign = -sign, -1  # correlations are the same if every variant counts its other allele
    by_labels = labelled
    if not (labelled and source.signs_known):
        conventions = _conventions(evidence, matched, sign if labelled else None)
        if labelled:  # the file's own alternatives come before those that are guessed from the statistics
            codings = source.other_codings(matches["second"].to_numpy())
            conventions = (
                dict([next(iter(conventions.items()))]) | {k: sign * v for k, v in codings.items()} | conventions
            )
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
        _report_convention(result, source, name, is_default, labelled)
    status[sign < 0] = "alleles swapped"
    if by_labels:
        flipped, palindromic = matches["flipped"].to_numpy(), matches["palindromic"].to_numpy()
        status[flipped] = np.where(sign[flipped] < 0, "strand flipped, alleles swapped", "strand flipped")
        result.flipped[chosen] = flipped
        if palindromic.any():
            shown = flipped[matches["shows_strand"].to_numpy()]
            strand, status[palindromic] = _strands(evidence, sign, palindromic, shown)
            sign[palindromic] *= strand
            result.flipped[chosen[palindromic]] = strand < 0
    if route.startswith("position"):
        by_id = ~matches["same_position"].fill_null(False).to_numpy()
        status[by_id] = [f"matched by id, {change}".removesuffix(", ok") for change in status[by_id]]
    result.ld_sign[chosen], result.status[chosen] = sign, status
    return counted_sign * by_labels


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
    if (is_alt := listed_as_alt(matched)) is not None:
        conventions["the ALT (or always the REF) allele"] = np.where(is_alt, 1.0, -1.0)
    if np.isfinite(theirs).any():
        conventions["the effect allele only where that is the minor one"] = np.where(theirs > 0.5, -1.0, 1.0)
    elif np.isfinite(own).any():
        conventions["the minor (or always the major) allele"] = np.where(own > 0.5, -1.0, 1.0)
    return conventions


def _report_convention(result: Harmonised, source: LDSource, name: str, is_default: bool, labelled: bool) -> None:
    if not is_default:
        result.warnings.append(
            Doubt(
                f"The z-scores show that {source.name} counts {name}, and its signs were aligned on that basis. "
                "Genotypes, with both alleles in the statistics, would leave no doubt.",
                "strand",
            )
        )
    elif source.signs_known and not labelled:
        result.warnings.append(
            Doubt(
                f"The statistics have no alleles, so signs cannot be checked. {source.name} was taken to count {name}.",
                "strand",
            )
        )
    else:
        result.notes.append(f"{source.name} was taken to count {name}.")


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
