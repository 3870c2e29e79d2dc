"""Line up the variants of several loci."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.locus import Locus

SITE = ("chromosome", "position", "effect_allele", "other_allele")
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@dataclass(frozen=True, eq=False)
class Alignment:
    """The union of the variants: the first locus's in order, then those that each later locus adds."""

    rows: Integers  # study, variant: its row of that locus, or -1
    sign: Floats  # -1 where that locus has the other effect allele


def align(loci: Sequence[Locus], names: Sequence[str]) -> Alignment:
    """Match by position and alleles, or else by id, or else by order."""
    ids, sites = [_columns(locus, ("variant_id",)) for locus in loci], [_columns(locus, SITE) for locus in loci]
    if all(sites) and all(ids):
        _check_builds(ids, sites, names)
    if not (all(sites) or all(ids)):
        if len({len(locus) for locus in loci}) > 1:
            raise InputError(
                f"The loci have {', '.join(str(len(locus)) for locus in loci)} variants and no ids to match them by. "
                "Give each the same variants in one order, or a variants table."
            )
        return Alignment(np.tile(np.arange(len(loci[0])), (len(loci), 1)), np.ones((len(loci), len(loci[0]))))
    union: dict[Hashable, int] = {}
    first_alleles: list[tuple[str, ...]] = []
    matches = []
    for locus, own_ids, own_sites in zip(loci, ids, sites, strict=True):
        alleles = _columns(locus, SITE[2:]) or [(None, None)] * len(locus)
        keys = own_sites if all(sites) else own_ids
        place, sign, taken = np.empty(len(locus), np.int64), np.ones(len(locus)), set[int]()
        # Exact matches go first, so that an insertion and a deletion with mirrored alleles stay apart.
        order = (
            sorted(range(len(locus)), key=lambda j: (keys[j] not in union, not locus.used[j]))
            if union
            else range(len(locus))
        )
        for j in order:
            found = next((union[k] for k in _spellings(keys[j]) if k in union and union[k] not in taken), None)
            if found is None:
                found = len(first_alleles)
                first_alleles.append(alleles[j])
                if None not in keys[j] and (locus.used[j] or keys[j] not in union):
                    union[keys[j]] = found
            elif None not in alleles[j] and alleles[j] != first_alleles[found]:
                swapped = alleles[j][::-1]
                sign[j] = -1 if first_alleles[found] in (swapped, _complement(swapped)) else 1
            place[j] = found
            taken.add(found)
        matches.append((place, sign))
    rows, signs = np.full((len(loci), len(first_alleles)), -1), np.ones((len(loci), len(first_alleles)))
    for study, (place, sign) in enumerate(matches):
        rows[study, place], signs[study, place] = np.arange(len(place)), sign
    return Alignment(rows, signs)


def _columns(locus: Locus, names: tuple[str, ...]) -> list[tuple]:
    """These columns by row; or nothing, if any is absent or mostly empty."""
    table = locus.variants
    if table is None or any(name not in table.columns or table[name].null_count() > len(table) / 2 for name in names):
        return []
    return table.select(names).rows()


def _complement(alleles: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(allele.translate(COMPLEMENT)[::-1] for allele in alleles)


def _spellings(key: tuple) -> list[tuple]:
    """The key; then, for a site, with its alleles swapped and on the other strand."""
    if len(key) == 1 or None in key:
        return [key]
    other = _complement(key[2:])
    return [key[:2] + alleles for alleles in (key[2:], key[:1:-1], other, other[::-1])]


def _check_builds(ids: list[list[tuple]], sites: list[list[tuple]], names: Sequence[str]) -> None:
    first = dict(zip(ids[0], sites[0], strict=True))
    for own_ids, own_sites, name in zip(ids[1:], sites[1:], names[1:], strict=True):
        same = [first[i][:2] == site[:2] for i, site in zip(own_ids, own_sites, strict=True) if i in first]
        if same and sum(same) < len(same) / 2:
            raise InputError(
                f"{names[0]} and {name} have the same variant ids at different positions, so they are probably on "
                "different genome builds. Lift one over to the other's build."
            )
