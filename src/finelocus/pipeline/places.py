"""Files that say where loci lie: a BED file of regions, or a table of the positions of traits."""

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.io.text import MISSING, open_table, read_table

MAX_PLACES = 2_000_000
#: Header names, in lower case and in order of preference.
_TRAIT_COLUMNS = {
    "trait": "trait phenotype_id molecular_trait_id pid gene_id geneid gene probe id name",
    "chromosome": "chromosome chr chrom seqnames",
    "start": "position phenotype_pos tss pos start left s1 chromstart",
    "end": "position phenotype_pos tss pos end right s2 chromend start",
}


def read_regions(path: str) -> list[tuple[Region, str | None]]:
    """The distinct regions of a BED file, with the names in its fourth column if those tell them apart."""
    table = read_table(path)
    if table.width < 3 or not 0 < len(table) <= MAX_PLACES:
        raise InputError(
            f"{path} does not list 1 to {MAX_PLACES:,} regions. Give a chromosome, start and end per line."
        )
    named: dict[Region, str | None] = {}
    for row in table.iter_rows():
        start, end = _position(row[1], path), _position(row[2], path)
        if row[0] is None or start >= end:
            raise InputError(
                f"{path}: {row[0]} {start} {end} is not a region. Give a chromosome, a start, a later end."
            )
        named.setdefault(Region(row[0], start + 1, end), row[3] if table.width > 3 else None)
    distinct = len(set(named.values()) - {None, "."}) == len(named)
    return [(region, name if distinct else None) for region, name in named.items()]


def read_cis_windows(path: str, half_bp: int) -> dict[str, Region]:
    """The window around each trait's position, or around its start and end."""
    layout = open_table(path, header=True)
    spelled = {name.lstrip("#").lower(): name for name in reversed(layout.names)}
    columns = {}
    for role, choices in _TRAIT_COLUMNS.items():
        columns[role] = next((spelled[name] for name in choices.split() if name in spelled), "")
        if not columns[role]:
            raise InputError(
                f"{path} does not say where each trait lies: it has no column for the {role}. "
                "Give --trait-positions a table with the columns trait, chromosome and position."
            )
    blocks = [block.read(set(columns.values())).select(**columns) for block in layout.blocks()]
    if not 0 < sum(map(len, blocks)) <= MAX_PLACES:
        raise InputError(f"{path} does not list 1 to {MAX_PLACES:,} traits. Check the step that wrote it.")
    windows: dict[str, Region] = {}
    known = pl.concat(blocks).filter(~pl.col("start").is_in(list(MISSING))).drop_nulls()
    for trait, chromosome, *ends in known.iter_rows():
        start, end = sorted(_position(text, path) for text in ends)
        window = Region(chromosome, max(start - half_bp, 1), end + half_bp)
        if windows.setdefault(trait, window) != window:
            raise InputError(f"{path} gives {trait} more than one position. Keep one.")
    return windows


def _position(text: str | None, path: str) -> int:
    try:
        number = float(str(text).replace(",", ""))
    except ValueError:
        number = -1.0
    if not 0 <= number < 2**53 or not number.is_integer():
        raise InputError(f"{path}: {text!r} is not a position. Give whole numbers of base pairs.")
    return int(number)
