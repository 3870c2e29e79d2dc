"""Genes from a GTF or BED file, or a table that names its columns."""

import os
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region, normalised_chromosome
from finelocus.io.text import TOTALS, as_numbers, open_table, read_blocks, read_table

_CHROMOSOME = r'^\s*"?(?<chromosome>[^\s,;"]+)'
_POSITION = r"[0-9]{1,15}(?:\.0)?|[0-9](?:\.[0-9]+)?[eE]\+?0?[0-9]"  # R writes 100000 as 1e+05
_NO_RECORD = rf'^(?:#|track\b|browser\b|[\s,;]*$|"?(?i:{"|".join(TOTALS)})\b)'
_MAX_HEADING_LINES = 5  # titles and column names above the first record
# In lower case and letters alone, best first, as BED, BioMart and the UCSC table browser name them.
_NAMES = {
    "chromosome": "chromosome chrom chr chromosomescaffoldname chromosomename seqnames seqname",
    "start": "start chromstart genestart txstart genestartbp startposition",
    "end": "end stop chromend geneend txend geneendbp endposition",
    "name": "genename genesymbol symbol hgncsymbol externalgenename gene name geneid genestableid",
    "strand": "strand",
}
_BED_PLACES = {"chromosome": 0, "start": 1, "end": 2, "name": 3, "strand": 5}
_FROM_ONE = ("genestartbp", "startposition")  # BioMart's; any other start counts from 0, as in BED


@dataclass(frozen=True)
class _Layout:
    kind: str
    record: str  # the pattern of a line
    numbers: str  # the pattern of a line that is data, if perhaps damaged, and so no heading
    needs: str


def _layouts(separator: str) -> list[_Layout]:
    gap, field = rf'"? *{separator} *"?', rf'[^{separator.strip()}\t"]*?'
    span = rf"(?<start>{_POSITION}){gap}(?<end>{_POSITION})"
    gtf = gap.join([_CHROMOSOME, field, field, span, field, r"(?<strand>[-+.?])", "[.012]", ".*gene_(?:id|name)[ =]"])
    after_name = rf'{gap}[-0-9.]*{gap}(?<strand>[-+.]).*|{gap}[-0-9.]+|"?[{separator.strip()}\t].*'
    bed = rf'{_CHROMOSOME}{gap}{span}(?:{gap}(?<name>{field})(?:{after_name})?)?"?\s*$'
    numbers = rf"{gap}.*{gap}[0-9]|{gap}[0-9].*{gap}"
    return [
        _Layout("GTF", gtf, numbers, "nine fields, with a gene_id in the last"),
        _Layout("BED", bed, numbers, "a chromosome, then a start and an end in plain digits"),
    ]


def read_genes(path: str | os.PathLike[str], region: Region | str | None = None) -> pl.DataFrame:
    """The genes that overlap ``region``, or all of them, from a GTF or BED file or a table, plain or compressed.

    The columns are name, chromosome, start, end (from 1, both included), strand and coding. ``coding`` is false only
    where a GTF file gives a gene another type than protein_coding.
    """
    place = None if region is None else Region.parse(region)
    named = _by_column_names(Path(path))
    genes = _spans(_by_layout(path, place) if named is None else named)
    if len(reversed_ := genes.filter(pl.col("start") > pl.col("end") + 1)):
        raise InputError(
            f"{path}: the gene {reversed_['name'][0]} ends before it starts. Put the lower position first."
        )
    genes = genes.drop("key").sort("chromosome", "start", "end", "name")
    return genes if place is None else genes_in(genes, place)


def _by_column_names(path: Path) -> pl.DataFrame | None:
    """The records of a table whose header names a chromosome, a start and an end, and which is not simply BED."""
    opening = b"".join(islice(read_blocks(path, 1 << 14), 1))
    if b"gene_id " in opening or not re.search(rb"(?i)start", opening):
        return None
    by_key = {re.sub("[^a-z]", "", name.lower()): name for name in open_table(path).names}
    keys = {role: next((key for key in keys.split() if key in by_key), None) for role, keys in _NAMES.items()}
    if not (keys["chromosome"] and keys["start"] and keys["end"]):
        return None
    places = {role: list(by_key).index(key) for role, key in keys.items() if key}
    if places.items() <= _BED_PLACES.items() and keys["start"] not in _FROM_ONE:
        return None
    table = read_table(path)
    found = {
        role: table[by_key[key]] if key else pl.repeat(None, len(table), dtype=pl.String, eager=True)
        for role, key in keys.items()
    }
    for end in ("start", "end"):
        found[end] = (
            as_numbers(found[end].str.replace_all(r"[,\s'](\d{3})", "$1"), path).round().cast(int, strict=False)
        )
    records = pl.DataFrame(found)
    if records.is_empty() or any(found[role].has_nulls() for role in ("chromosome", "start", "end")):
        raise InputError(f"{path} lists no genes, or one without a position. Give each a chromosome, start and end.")
    strand = pl.col("strand").replace_strict({"+": "+", "1": "+", "-": "-", "-1": "-"}, default=".")
    return _of_bed(
        records.with_columns(
            normalised_chromosome(pl.col("chromosome")), strand, pl.col("start") - int(keys["start"] in _FROM_ONE)
        )
    )


def _by_layout(path: str | os.PathLike[str], place: Region | None) -> pl.DataFrame:
    parts, layout, lines_read = [], None, 0
    for block in read_blocks(Path(path)):
        lines = pl.DataFrame({"text": block.decode(errors="replace").split("\n")[:-1]})
        lines, lines_read = lines.with_row_index("line", lines_read + 1), lines_read + len(lines)
        lines = lines.filter(~pl.col("text").str.contains(_NO_RECORD))
        if lines.is_empty():
            continue
        if layout is None:
            layout, lines = _below_heading(path, lines)
        for line in lines.filter(~pl.col("text").str.contains(layout.record))["line"].head(1):
            raise InputError(
                f"{path}, line {line}: not a {layout.kind} record, which has {layout.needs}. Mend or remove that line."
            )
        if place is not None:
            lines = lines.filter(normalised_chromosome(pl.col("text").str.extract(_CHROMOSOME)) == place.chromosome)
        parts.append(_spans(_records(lines, layout)))
    if not parts:
        raise InputError(f"{path} lists no genes. Give a GTF or BED file.")
    return pl.concat(parts)


def genes_in(genes: pl.DataFrame, region: Region) -> pl.DataFrame:
    """The rows of a table from :func:`read_genes` that overlap a region."""
    return genes.filter(pl.col("start") <= region.end, pl.col("end") >= region.start, chromosome=region.chromosome)


def _below_heading(path: str | os.PathLike[str], lines: pl.DataFrame) -> tuple[_Layout, pl.DataFrame]:
    """The layout of the first sound record, and the lines from the first that is data."""
    opening = lines["text"].head(_MAX_HEADING_LINES + 1)
    for layout in (layout for separator in "\t;, " for layout in _layouts(separator)):
        if opening.str.contains(layout.record).any():
            return layout, lines.slice(opening.str.contains(layout.numbers).arg_true()[0])
    raise InputError(
        f"{path} is neither GTF nor BED. Give GTF with a gene_id in each line, or BED, whose columns are chromosome, "
        "start, end and name, with positions in plain digits."
    )


def _records(lines: pl.DataFrame, layout: _Layout) -> pl.DataFrame:
    records = lines.with_columns(pl.col("text").str.extract_groups(layout.record).struct.unnest()).with_columns(
        normalised_chromosome(pl.col("chromosome")),
        pl.col("start", "end").cast(float).round().cast(int),
        pl.col("strand").fill_null("."),
    )
    if layout.kind == "GTF":
        name, gene_id = _attribute("gene_name"), _attribute("gene_id")
        coding = (_attribute("gene_(?:bio)?type") == "protein_coding").fill_null(True)
        return records.with_columns(
            name=pl.coalesce(name, gene_id, pl.lit("")), key=gene_id.fill_null(name), coding=coding
        )
    return _of_bed(records)


def _of_bed(records: pl.DataFrame) -> pl.DataFrame:
    key = pl.concat_str("name", "start", "end", separator=" ", ignore_nulls=True)
    return records.with_columns(pl.col("start") + 1, pl.col("name").fill_null(""), key=key, coding=True)


def _attribute(name: str) -> pl.Expr:
    return pl.col("text").str.extract(rf'\b{name}[ =]"*([^";]+)')


def _spans(records: pl.DataFrame) -> pl.DataFrame:
    """Merge the transcripts and exons of each gene."""
    merged = records.group_by("chromosome", "key", maintain_order=True).agg(
        pl.first("name", "strand", "coding"), pl.min("start"), pl.max("end")
    )
    return merged.select("name", "chromosome", "start", "end", "strand", "coding", "key")
