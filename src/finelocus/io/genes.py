"""Genes from a GTF or BED file."""

import os
from pathlib import Path

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import Region, normalised_chromosome
from finelocus.io.text import read_blocks

_GAP = r'"?(?:[\t,;]| +)"?'
_FIELD = r'[^\t,;"]*?'
_CHROMOSOME = r'^\s*"?(?<chromosome>[^\s,;"]+)'
_SPAN = rf"(?<start>\d{{1,15}}){_GAP}(?<end>\d{{1,15}})"
_GTF = _GAP.join([_CHROMOSOME, _FIELD, _FIELD, _SPAN, _FIELD, r"(?<strand>[-+.?])", r"[.012]", ""])
_SCORE_AND_STRAND = rf"{_GAP}[-\d.]*(?:{_GAP}(?<strand>[-+.]).*)?"
_BED = rf'{_CHROMOSOME}{_GAP}{_SPAN}(?:{_GAP}(?<name>{_FIELD})(?:{_SCORE_AND_STRAND}|"?[\t,;].*)?)?"?\s*$'
_NO_RECORD = r"^(?:#|track\b|browser\b|[\s,;]*$)"
_MAX_HEADING_LINES = 5  # titles and column names above the first record


def read_genes(path: str | os.PathLike[str], region: Region | str | None = None) -> pl.DataFrame:
    """The genes that overlap ``region``, or all of them, from a GTF or BED file, plain or gzipped.

    The columns are name, chromosome, start, end (from 1, both included), strand and coding. ``coding`` is false only
    where a GTF file gives a gene another type than protein_coding.
    """
    place = None if region is None else Region.parse(region)
    parts, pattern, lines_read = [], None, 0
    for block in read_blocks(Path(path)):
        lines = pl.DataFrame({"text": block.decode(errors="replace").split("\n")[:-1]})
        lines, lines_read = lines.with_row_index("line", lines_read + 1), lines_read + len(lines)
        lines = lines.filter(~pl.col("text").str.contains(_NO_RECORD))
        if lines.is_empty():
            continue
        if pattern is None:
            pattern, lines = _format(path, lines)
        parts.append(_records(path, lines, pattern, place))
    if not parts:
        raise InputError(f"{path} lists no genes. Give a GTF or BED file.")
    genes = _spans(pl.concat(parts)).drop("key").sort("chromosome", "start", "end", "name")
    return genes if place is None else genes_in(genes, place)


def genes_in(genes: pl.DataFrame, region: Region) -> pl.DataFrame:
    """The rows of a table from :func:`read_genes` that overlap a region."""
    return genes.filter(pl.col("start") <= region.end, pl.col("end") >= region.start, chromosome=region.chromosome)


def _format(path: str | os.PathLike[str], lines: pl.DataFrame) -> tuple[str, pl.DataFrame]:
    """The pattern of the first record, and the lines from there on."""
    for skipped in range(_MAX_HEADING_LINES + 1):
        for pattern in (_GTF, _BED):
            if lines["text"].slice(skipped, 1).str.contains(pattern).any():
                return pattern, lines.slice(skipped)
    raise InputError(
        f"{path} is neither GTF nor BED. Give one of those: BED's columns are chromosome, start, end, name."
    )


def _records(path: str | os.PathLike[str], lines: pl.DataFrame, pattern: str, place: Region | None) -> pl.DataFrame:
    text, kind = pl.col("text"), "GTF" if pattern == _GTF else "BED"
    is_record = text.str.contains(pattern) & (text.str.contains("gene_(id|name)[ =]") if kind == "GTF" else True)
    for line in lines.filter(~is_record)["line"].head(1):
        needs = "nine fields and a gene_id" if kind == "GTF" else "a chromosome, a start and an end"
        raise InputError(f"{path}, line {line}: not a {kind} record, which has {needs}. Mend or remove that line.")
    if place is not None:
        lines = lines.filter(normalised_chromosome(text.str.extract(_CHROMOSOME)) == place.chromosome)
    records = lines.with_columns(text.str.extract_groups(pattern).struct.unnest()).cast({"start": int, "end": int})
    if kind == "GTF":
        name, gene_id = _attribute("gene_name"), _attribute("gene_id")
        coding = (_attribute("gene_(?:bio)?type") == "protein_coding").fill_null(True)
        records = records.with_columns(name=name.fill_null(gene_id), key=gene_id.fill_null(name), coding=coding)
    else:
        key = pl.concat_str("name", "start", "end", separator=" ", ignore_nulls=True)
        records = records.with_columns(pl.col("start") + 1, pl.col("name").fill_null(""), key=key, coding=True)
    return _spans(records.with_columns(normalised_chromosome(pl.col("chromosome")), pl.col("strand").fill_null(".")))


def _attribute(name: str) -> pl.Expr:
    return pl.col("text").str.extract(rf'\b{name}[ =]"*([^";]+)')


def _spans(records: pl.DataFrame) -> pl.DataFrame:
    """Merge the transcripts and exons of each gene."""
    merged = records.group_by("chromosome", "key", maintain_order=True).agg(
        pl.first("name", "strand", "coding"), pl.min("start"), pl.max("end")
    )
    return merged.select("name", "chromosome", "start", "end", "strand", "coding", "key")
