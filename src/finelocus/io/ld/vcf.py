"""VCF and BCF files. With a .tbi or .csi index, only the region is read."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, needs
from finelocus.io.ld.genotype_source import GenotypeSource, UnphasedError
from finelocus.io.ld.variants import span, variant_table
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.text import check_complete, read_blocks, unreadable
from finelocus.ld import BLOCK_CELLS

_COLUMNS = ["row", "variant_id", "chromosome", "position", "other_allele", "counted_allele"]
_ALLELES_PER_POSITION = 1 << 16
_POSITIONS_PER_CONTIG = 1 << 31
_SMALL_FILE_BYTES = 1 << 26
_CHROM, _POS, _ID, _REF, _ALT, _FORMAT, _PEOPLE = 0, 1, 2, 3, 4, 8, 9

#: The columns of a line, with all the people's in the last. From a BCF: the first five, and then htslib's record.
Fields = list[Any]


@dataclass(frozen=True, eq=False)
class _Calls:
    """Variants by people. A copy is 1 for the counted allele and 0 for any other; a haploid person's are equal."""

    first: NDArray[np.int8]
    second: NDArray[np.int8]
    missing: NDArray[np.bool_]
    phased: NDArray[np.bool_]
    dosages: NDArray[np.float32] | None = None  # NaN where the file has none

    def values(self) -> NDArray[Any]:
        calls = self.first + self.second
        calls[self.missing] = -1
        if self.dosages is None:
            return calls
        return np.where(np.isnan(self.dosages) & ~self.missing, calls, self.dosages)


class Vcf(GenotypeSource):
    """Each ALT allele of a record is one variant, counted against all the others."""

    counts_alt = True

    def __init__(self, path: Path) -> None:
        super().__init__(path, path)
        check_complete(path)  # without bgzip's end marker, htslib only warns
        self._binary = path.suffix.lower() == ".bcf"
        self._index = next(
            (name for end in (".tbi", ".csi") if os.path.isfile(name := f"{path.absolute()}{end}")), None
        )
        if self._binary:
            with closing(self._open()) as file:
                self._header: str = file.raw_header
        else:
            lines = takewhile(lambda line: line.startswith("#"), self._lines(1 << 16))
            self._header = "\n".join([*lines, ""])
        people = pl.Series(self._header.rstrip().rpartition("\n")[2].split("\t")[_PEOPLE:], dtype=pl.String)
        if people.is_empty():
            raise InputError(f"{path} has no sample columns, so it gives no LD. Give a file with genotypes.")
        self._set_people(people)
        self.knows_ref = "##INFO=<ID=PR," not in self._header
        field = "dosages (DS) where it has them" if "##FORMAT=<ID=DS," in self._header else "calls (GT)"
        self.notes.append(f"{self.name} counts the ALT allele, from {field}.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parser"}

    def _lines(self, block_bytes: int | None = None) -> Iterator[str]:
        for text in read_blocks(self.files[0], block_bytes):
            yield from filter(None, text.decode(errors="replace").split("\n"))

    def _open(self) -> Any:
        """The library's handle on a BCF, or on a VCF with an index."""
        path = str(self.files[0].absolute())
        with needs("formats", "Reading a BCF or an indexed VCF"):
            if self._binary:
                import cyvcf2
            else:
                import pysam
        try:
            if self._binary:
                cyvcf2.cyvcf2.set_htslib_log_level(0)
                return cyvcf2.VCF(path)
            pysam.set_verbosity(0)
            return pysam.TabixFile(path, index=self._index, encoding="utf-8")
        except Exception as error:  # cyvcf2 raises the base class
            raise unreadable(self.name, error) from error

    @cached_property
    def _contigs(self) -> dict[str, int]:
        with closing(self._open()) as file:
            return {name: number for number, name in enumerate(file.seqnames if self._binary else file.contigs)}

    def _records(self, region: Region | None) -> Iterator[Fields]:
        if not self._binary and not (region and self._index):
            yield from (line.split("\t", _PEOPLE) for line in self._lines() if line[0] != "#")
            return
        # A BCF's records need its header, so it stays open until the last of them is let go.
        with (nullcontext if self._binary else closing)(self._open()) as file:
            parts = [file]
            if region and self._index:
                names = [name for name in self._contigs if normalise_chromosome(name) == region.chromosome]
                start, end = max(region.start, 1), min(region.end, _POSITIONS_PER_CONTIG - 1)
                parts = [file(f"{n}:{start}-{end}") if self._binary else file.fetch(n, start - 1, end) for n in names]
            for part in parts:
                if self._binary:
                    yield from ([r.CHROM, r.POS, r.ID, r.REF, ",".join(r.ALT) or ".", r] for r in _quietly(part))
                else:
                    yield from (line.split("\t", _PEOPLE) for line in part)

    def _alleles(self, region: Region | None) -> Iterator[tuple[int, Fields, int]]:
        """The row, record and number of each ALT allele. With an index, a row is the same in any region."""
        row, last, contigs = -1, None, self._contigs if self._index else None
        try:
            for fields in self._records(region):
                if contigs:
                    place = contigs[fields[_CHROM]] * _POSITIONS_PER_CONTIG + int(fields[_POS])
                    row = row if row // _ALLELES_PER_POSITION == place else place * _ALLELES_PER_POSITION
                for allele in range(1, fields[_ALT].count(",") + 2):
                    yield (row := row + 1), fields, allele
                last = fields
        except (InputError, MemoryError):
            raise
        except Exception as error:
            after = f"the record after {last[_CHROM]}:{last[_POS]}" if last else "the first record"
            raise unreadable(self.name, ValueError(f"cannot read {after}: {error}")) from error

    def _listed(self, region: Region | None) -> pl.DataFrame:
        records = [
            (row, f[_ID], f[_CHROM], str(f[_POS]), f[_REF], f[_ALT].split(",")[allele - 1])
            for row, f, allele in self._alleles(region)
        ]
        schema = dict.fromkeys(_COLUMNS, pl.String) | {"row": pl.Int64}
        table = variant_table(pl.DataFrame(records, schema=schema, orient="row"))
        table = table.with_columns(pl.col("counted_allele").replace(".", None))
        return table if region is None else table.filter(pl.col("position") >= region.start)

    def _list_variants(self) -> pl.DataFrame:
        return self._listed(None)

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        return self._listed(region) if region and self._index else super().variants(region)

    def span(self) -> Region | None:
        return super().span() if self.files[0].stat().st_size < _SMALL_FILE_BYTES else None

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        return (calls.values().T for calls in self._calls(variants))

    def _read_haplotypes(self, variants: pl.DataFrame) -> Iterator[NDArray[np.int8]]:
        for calls in self._calls(variants):
            if np.any((calls.first != calls.second) & ~(calls.phased | calls.missing)):
                raise UnphasedError
            if calls.dosages is not None:
                called = np.where(calls.missing, np.nan, calls.first + calls.second)
                if not np.array_equal(calls.values(), called, equal_nan=True):
                    raise UnphasedError
            haplotypes = np.stack([calls.first, calls.second], axis=2)
            if calls.missing.any():
                haplotypes[calls.missing] = -1
            yield haplotypes.reshape(len(haplotypes), -1).T

    def _calls(self, variants: pl.DataFrame) -> Iterator[_Calls]:
        wanted, width = set(variants["row"].to_list()), max(1, BLOCK_CELLS // 8 // self._people_in_file)
        found = islice((each[1:] for each in self._alleles(span(variants)) if each[0] in wanted), len(wanted))
        while group := list(islice(found, width)):
            yield self._from_plain_text(group) or self._from_htslib(group)

    def _from_plain_text(self, group: list[tuple[Fields, int]]) -> _Calls | None:
        """Most panels give each person four bytes, such as "0|1" and a tab. Those need no parsing."""
        length = 4 * self._people_in_file - 1
        if not all(len(f) > _PEOPLE and f[_FORMAT] == "GT" and len(f[_PEOPLE]) == length for f, _ in group):
            return None
        text = "\t".join([*(fields[_PEOPLE] for fields, _ in group), ""]).encode("ascii", "replace")
        words = np.frombuffer(text, "<u4").reshape(len(group), -1)
        if np.any(words >> 24 != ord("\t")):
            return None
        words = words if len(self._kept) == self._people_in_file else words.take(self._kept, axis=1)
        first, between, second = ((words >> shift).astype(np.int8) for shift in (0, 8, 16))
        phased, missing = between == ord("|"), (first == ord(".")) | (second == ord("."))
        lowest, highest = min(first.min(), second.min()), max(first.max(), second.max())
        if lowest < ord(".") or highest > ord("9") or not np.all(phased | (between == ord("/"))):
            return None
        counted = np.array([[ord("0") + min(allele, 10)] for _, allele in group], np.int8)
        return _Calls((first == counted).view(np.int8), (second == counted).view(np.int8), missing, phased)

    def _from_htslib(self, group: list[tuple[Fields, int]]) -> _Calls:
        shape = len(group), self._people_in_file
        copies, dosages = np.full((3, *shape), -1, np.int16), None
        for place, (fields, allele) in enumerate(group):
            record = fields[-1] if self._binary else self._parsed(fields)
            if "GT" not in (given := record.FORMAT) and "DS" not in given:
                raise InputError(
                    f"{self.name} has no GT or DS at {record.CHROM}:{record.POS}. Give a file of genotypes."
                )
            if "GT" in given:  # a column per copy, and then the phasing; -1 is missing and -2 is no such copy
                called = record.genotype.array()
                copies[0, place], copies[1, place] = called[:, 0], called[:, 1] if called.shape[1] > 2 else -2
                copies[2, place] = 0 if "PS" in given else called[:, -1]  # phase sets reach only a few reads
            if "DS" in given and (stated := record.format("DS", None if self._binary else "Float")).shape[1] >= allele:
                dosages = np.full(shape, np.nan, np.float32) if dosages is None else dosages
                dosages[place] = np.where(stated[:, allele - 1] < 0, np.nan, stated[:, allele - 1])
        first, second, phased = copies
        haploid = second == -2
        second = np.where(haploid, first, second)
        if dosages is not None:
            dosages[haploid & ~np.any(haploid & (dosages > 1), axis=1, keepdims=True)] *= 2
        counted = np.array([[allele] for _, allele in group])
        parts = (first == counted).view(np.int8), (second == counted).view(np.int8), (first | second) < 0, phased > 0
        kept: list[Any] = [None if part is None else part[:, self._kept] for part in (*parts, dosages)]
        return _Calls(*kept)

    def _parsed(self, fields: Fields) -> Any:
        place = f"{fields[_CHROM]}:{fields[_POS]}"
        if len(fields) <= _PEOPLE or fields[_PEOPLE].rstrip().count("\t") + 1 != self._people_in_file:
            raise unreadable(self.name, ValueError(f"the record at {place} does not have a column for each person"))
        try:
            return self._parser.variant_from_string("\t".join([*fields[:5], ".\t.\t.", *fields[_FORMAT:]]).rstrip())
        except Exception as error:  # cyvcf2 raises the base class
            if isinstance(error, InputError | MemoryError):
                raise
            raise unreadable(self.name, ValueError(f"cannot read the record at {place}")) from error

    @cached_property
    def _parser(self) -> Any:
        """htslib's parser of single lines. Whatever the header says of DS, or fails to say, it is read as a number."""
        with needs("formats", "Reading this VCF"):
            import cyvcf2
        cyvcf2.cyvcf2.set_htslib_log_level(0)
        declared = '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        declared += '##FORMAT=<ID=DS,Number=.,Type=Float,Description="">\n#CHROM'
        header = re.sub(r"(?m)^##FORMAT=<ID=(GT|DS),.*\n", "", self._header).replace("\n#CHROM", f"\n{declared}")
        return cyvcf2.Writer.from_string(os.devnull, header)


def _quietly(records: Iterator[Any]) -> Iterator[Any]:
    """cyvcf2 warns of a region with no records."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        first = list(islice(records, 1))
    yield from first
    yield from records if first else ()
