"""Files that say where loci lie: a BED file of regions, or a table of the positions of traits."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region
from finelocus.io.text import MISSING, TextTable, open_table, read_table

MAX_PLACES = 2_000_000
#: Header names, in lower case and in order of preference.
_TRAIT_COLUMNS = {
    "trait": "trait phenotype_id molecular_trait_id pid gene_id geneid gene probe id name",
    "chromosome": "chromosome chr chrom seqnames",
    "start": "position phenotype_pos tss pos start left s1 chromstart",
    "end": "position phenotype_pos tss pos end right s2 chromend start",
}
_REGION_COLUMNS = {
    "chromosome": _TRAIT_COLUMNS["chromosome"],
    "start": "start chromstart from left",
    "end": "end chromend stop to right",
    "name": "name locus id",
}
_GROUPED = re.compile(r"\d{1,3}(([,' \u00a0\u202f\u2019])\d{3}(\2\d{3})*|(\.\d{3}){2,})")
_ROUNDED = re.compile(r"\d\.\d{2}E\+\d\d")


def read_regions(path: str) -> list[tuple[Region, str | None]]:
    """The distinct regions of a BED file, with the names in its fourth column if those tell them apart.

    Under a header that names the chromosome, start and end, the columns may come in any order.
    """
    _require_no_row_above(open_table(path), path)
    table = read_table(path)
    columns = _columns(table.columns, _REGION_COLUMNS)
    if None not in (columns["chromosome"], columns["start"], columns["end"]):
        named_by = columns["name"] or next((name for name in table.columns[3:4] if name not in columns.values()), None)
        table = table.select(pl.selectors.by_name(*filter(None, (columns | {"name": named_by}).values())))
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
    _require_no_row_above(layout, path)
    columns: dict[str, Any] = _columns(layout.names, _TRAIT_COLUMNS)
    if lacking := [role for role, name in columns.items() if name is None]:
        raise InputError(
            f"{path} does not say where each trait lies: it has no column for the {lacking[0]}. "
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


def _require_no_row_above(layout: TextTable, path: str) -> None:
    """A row whose digits are grouped has no plain number, so it can be taken for a title or a header."""
    cells = [cell for line in layout.preamble if not line.startswith("#") for cell in line.split(layout.separator)]
    if grouped := next((cell for cell in cells if _GROUPED.fullmatch(cell.strip('" '))), None):
        raise InputError(f"{path}: {grouped} has a thousands separator. Save the positions without.")


def _columns(names: Sequence[str], roles: Mapping[str, str]) -> dict[str, str | None]:
    """The column for each role, whatever its case, spaces and punctuation."""
    spelled = {re.sub(r"[\W_]", "", name).lower(): name for name in reversed(names)}
    choices = {role: text.replace("_", "").split() for role, text in roles.items()}
    return {role: next((spelled[name] for name in own if name in spelled), None) for role, own in choices.items()}


def _position(text: str | None, path: str) -> int:
    """Digits may be grouped in threes. A spreadsheet's 4.49E+07 has lost some, so it is refused."""
    digits = re.sub(r"\D", "", text) if text and _GROUPED.fullmatch(text) else str(text)
    try:
        number = Decimal(digits)
    except InvalidOperation:
        number = Decimal(-1)
    if re.fullmatch(r"\d{1,3}\.\d{3}", digits):
        raise InputError(f"{path}: {text} may have a decimal point or a thousands separator. Give plain digits.")
    if not number.is_finite() or not 0 <= number < 2**53 or number != int(number):
        raise InputError(f"{path}: {text!r} is not a position. Give whole numbers of base pairs.")
    if _ROUNDED.fullmatch(digits):
        raise InputError(f"{path}: a spreadsheet has rounded the position {text}. Save it with all its digits.")
    return int(number)
