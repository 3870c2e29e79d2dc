"""How the two alleles of a statistic relate to the two alleles of a variant in the LD source."""

import polars as pl

_UNKNOWN = ["0", ".", "", "?"]
_INDEL_CODES = ["I", "D", "R", "-"]
_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


def comparable(first: pl.Series, second: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Alleles in upper case, null where unknown, and less any ending shared since a multi-allelic site was split."""
    first, second = (alleles.str.to_uppercase().replace(_UNKNOWN, None) for alleles in (first, second))
    padded = ((first.str.len_bytes() > 1) & (second.str.len_bytes() > 1)).arg_true()
    if len(padded):
        trimmed = [_trimmed(a, b) for a, b in zip(first[padded], second[padded], strict=True)]
        first, second = first.scatter(padded, [t[0] for t in trimmed]), second.scatter(padded, [t[1] for t in trimmed])
    return first, second


def _trimmed(a: str, b: str) -> tuple[str, str]:
    while min(len(a), len(b)) > 1 and a[-1] == b[-1] and a[-1] in _COMPLEMENT:
        a, b = a[:-1], b[:-1]
    return a, b


def compare(pairs: pl.DataFrame) -> pl.DataFrame:
    """Relate the columns ``effect`` and ``other`` to ``counted`` and ``uncounted``. An unknown allele fits any.

    Adds ``sign`` (-1 if the source counts the other allele, null if the alleles differ), ``flipped`` (they fit on the
    other strand only), ``palindromic``, ``indel`` and ``checked`` (all four alleles are known).
    """
    names = ("effect", "other", "counted", "uncounted")
    effect, other, counted, uncounted = map(pl.col, names)
    coded = pl.any_horizontal(pl.col(name).is_in(_INDEL_CODES).fill_null(False) for name in names)
    checked = pl.all_horizontal(pl.col(name).is_not_null() for name in names)
    opposite = pl.col("effect_minus"), pl.col("other_minus")
    as_written = _sign(effect, other, counted, uncounted)
    named_alone = other.is_null() & pl.col("same_id") & uncounted.is_not_null()  # a lone allele fits too easily
    is_snp = opposite[0].is_not_null() & ((checked & opposite[1].is_not_null()) | named_alone)
    other_strand = pl.when(is_snp).then(_sign(*opposite, counted, uncounted))
    length = _longer(effect, other) * _longer(counted, uncounted)
    by_length = pl.when(coded & (length != 0)).then(length)
    palindromic = (opposite[0] == other).fill_null(_complement(counted) == uncounted)
    return pairs.with_columns(effect_minus=_complement(effect), other_minus=_complement(other)).with_columns(
        sign=pl.coalesce(as_written, other_strand, by_length),
        flipped=as_written.is_null() & other_strand.is_not_null(),
        palindromic=palindromic.fill_null(False) & effect.is_not_null() & counted.is_not_null(),
        indel=(effect.str.len_bytes() != other.str.len_bytes()).fill_null(False) & ~coded & checked,
        checked=checked,
    )


def _complement(allele: pl.Expr) -> pl.Expr:
    return allele.replace_strict(_COMPLEMENT, default=None)


def _sign(effect: pl.Expr, other: pl.Expr, counted: pl.Expr, uncounted: pl.Expr) -> pl.Expr:
    same = (effect == counted).fill_null(True) & (other == uncounted).fill_null(True)
    swapped = (effect == uncounted).fill_null(True) & (other == counted).fill_null(True)
    return pl.when(same).then(1).when(swapped).then(-1)


def _longer(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """1 if the first allele is the longer, -1 if the shorter, and 0 if neither."""

    def length(allele: pl.Expr) -> pl.Expr:
        written = allele.str.len_bytes().cast(pl.Int32)
        return pl.when(allele == "I").then(2).when(allele.is_in(["D", "-"])).then(0).otherwise(written)

    return (length(first) - length(second)).sign()
