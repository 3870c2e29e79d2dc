"""How the two alleles of a variant in one list relate to the two alleles of a variant in another."""

from functools import cache

import numpy as np
import polars as pl

_UNKNOWN = ["0", ".", "", "?"]
_INDEL_CODES = ["I", "D", "R", "-"]
_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_ALLELES = ("effect", "other", "their_effect", "their_other")


def comparable(first: pl.Series, second: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Alleles in upper case, null where unknown, and less any ending shared since a multi-allelic site was split."""
    first, second = _tidied(first), _tidied(second)
    padded = ((first.str.len_bytes() > 1) & (second.str.len_bytes() > 1)).arg_true()
    if len(padded):
        trimmed = [_trimmed(a, b) for a, b in zip(first[padded], second[padded], strict=True)]
        first, second = first.scatter(padded, [t[0] for t in trimmed]), second.scatter(padded, [t[1] for t in trimmed])
    return first, second


def _tidied(alleles: pl.Series) -> pl.Series:
    spellings = alleles.unique().drop_nulls().to_list()
    changed = {
        old: None if old in _UNKNOWN else old.upper() for old in spellings if old in _UNKNOWN or not old.isupper()
    }
    return alleles.replace(changed) if changed else alleles.clone()


def _trimmed(a: str, b: str) -> tuple[str, str]:
    while min(len(a), len(b)) > 1 and a[-1] == b[-1] and a[-1] in _COMPLEMENT:
        a, b = a[:-1], b[:-1]
    return a, b


def compare(pairs: pl.DataFrame) -> pl.DataFrame:
    """Relate the columns ``effect`` and ``other`` to ``their_effect`` and ``their_other``. An unknown allele fits any.

    Adds ``sign`` (-1 if the effect alleles differ, null if the variants do), ``flipped`` (they fit on the other strand
    only), ``palindromic``, ``indel``, ``checked`` (all four alleles are known) and ``shows_strand``.
    """
    # Millions of pairs hold only some thousands of combinations of alleles.
    kinds = pairs[[*_ALLELES, "same_id"]].hash_rows()
    distinct = kinds.unique().sort()
    kind, example = distinct.search_sorted(kinds).to_numpy(), np.empty(len(distinct), np.int64)
    example[kind] = np.arange(len(pairs))
    return pairs.hstack(pairs[example].select(**_relations())[kind])


@cache
def _relations() -> dict[str, pl.Expr]:
    effect, other, their_effect, their_other = map(pl.col, _ALLELES)
    theirs = their_effect, their_other
    coded = pl.any_horizontal(pl.col(name).is_in(_INDEL_CODES).fill_null(False) for name in _ALLELES)
    checked = pl.all_horizontal(pl.col(name).is_not_null() for name in _ALLELES)
    as_written = _sign(effect, other, *theirs)
    named_alone = other.is_null() & pl.col("same_id") & their_other.is_not_null()  # a lone allele fits too easily
    is_snp = effect.is_in(list(_COMPLEMENT)) & other.is_in(list(_COMPLEMENT)).fill_null(True)
    other_strand = pl.when(checked | (named_alone & is_snp)).then(_sign(_opposite(effect), _opposite(other), *theirs))
    length = _longer(effect, other) * _longer(*theirs)
    by_length = pl.when(coded & (length != 0)).then(length)
    mirrors = (_opposite(effect) == other).fill_null(_opposite(their_effect) == their_other)
    palindromic = (mirrors & is_snp & their_effect.is_not_null()).fill_null(False)
    return {
        "sign": pl.coalesce(as_written, other_strand, by_length),
        "flipped": as_written.is_null() & other_strand.is_not_null(),
        "palindromic": palindromic,
        "indel": (effect.str.len_bytes() != other.str.len_bytes()).fill_null(False) & ~coded & checked,
        "checked": checked,
        "shows_strand": (is_snp & ~palindromic & their_effect.is_not_null()).fill_null(False),
    }


def _opposite(allele: pl.Expr) -> pl.Expr:
    """The allele as it reads on the other strand."""
    return allele.str.replace_many(_COMPLEMENT).str.reverse()


def _sign(effect: pl.Expr, other: pl.Expr, their_effect: pl.Expr, their_other: pl.Expr) -> pl.Expr:
    same = (effect == their_effect).fill_null(True) & (other == their_other).fill_null(True)
    swapped = (effect == their_other).fill_null(True) & (other == their_effect).fill_null(True)
    return pl.when(same).then(1).when(swapped).then(-1)


def _longer(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """1 if the first allele is the longer, -1 if the shorter, and 0 if neither."""

    def length(allele: pl.Expr) -> pl.Expr:
        written = allele.str.len_bytes().cast(pl.Int32)
        return pl.when(allele == "I").then(2).when(allele.is_in(["D", "-"])).then(0).otherwise(written)

    return (length(first) - length(second)).sign()
