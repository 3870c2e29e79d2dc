"""VCF and BCF files. With a .tbi or .csi index, only the region is read."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, require
from finelocus.io.ld.source import GenotypeSource, damaged
from finelocus.io.ld.variants import span, variant_table
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.text import is_gzip

_COLUMNS = ["row", "variant_id", "chromosome", "position", "other_allele", "counted_allele"]
_ALLELES_PER_POSITION = 1 << 16
_POSITIONS_PER_CONTIG = 1 << 31
_SMALL_FILE_BYTES = 1 << 26


class Vcf(GenotypeSource):
    """Each ALT allele of a record is one variant, counted against all the others."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path)
        is_gzip(path)  # checks bgzip's end marker, without which htslib only warns
        self._indexed = any(Path(f"{path}{suffix}").is_file() for suffix in (".tbi", ".csi"))
        with closing(self._open()) as file:
            self._set_people(pl.Series(file.samples, dtype=pl.String))
            self._contigs: list[str] = list(file.seqnames) if self._indexed else []
            self._has_dosages = "##FORMAT=<ID=DS," in file.raw_header
        if self.people.is_empty():
            raise InputError(f"{path} has no sample columns, so it gives no LD. Give a file with genotypes.")
        field = "dosages (DS) where it has them" if self._has_dosages else "calls (GT)"
        self.notes.append(f"{self.name} counts the ALT allele, from {field}.")

    def _open(self, **options: Any) -> Any:
        cyvcf2 = require("cyvcf2", "formats", "Reading a VCF or BCF file")
        cyvcf2.cyvcf2.set_htslib_log_level(0)
        try:
            return cyvcf2.VCF(str(self.files[0].absolute()), gts012=True, strict_gt=True, **options)
        except Exception as error:  # cyvcf2 raises the base class
            raise damaged(self.name, error) from error

    def _alleles(self, region: Region | None, **options: Any) -> Iterator[tuple[int, Any, int]]:
        """The row, record and number of each ALT allele. With an index, a row is the same in any region."""
        with closing(self._open(**options)) as file:
            records, contigs = file, {name: number for number, name in enumerate(self._contigs)}
            if region and self._indexed:
                names = [name for name in contigs if normalise_chromosome(name) == region.chromosome]
                end = min(region.end, _POSITIONS_PER_CONTIG - 1)
                records = (record for name in names for record in file(f"{name}:{max(region.start, 1)}-{end}"))
            row, record = -1, None
            try:
                for record in records:
                    if self._indexed:
                        place = contigs[record.CHROM] * _POSITIONS_PER_CONTIG + record.POS
                        row = row if row // _ALLELES_PER_POSITION == place else place * _ALLELES_PER_POSITION
                    for allele in range(1, max(len(record.ALT), 1) + 1):
                        yield (row := row + 1), record, allele
            except Exception as error:
                after = f"the record after {record.CHROM}:{record.POS}" if record else "the first record"
                raise damaged(self.name, f"cannot read {after}") from error

    def _listed(self, region: Region | None) -> pl.DataFrame:
        records = [
            (row, record.ID, record.CHROM, record.POS, record.REF, record.ALT[allele - 1] if record.ALT else None)
            for row, record, allele in self._alleles(region, samples=[])
            if region is None or region.start <= record.POS
        ]
        schema = dict.fromkeys(_COLUMNS, pl.String) | dict.fromkeys(("row", "position"), pl.Int64)
        return variant_table(pl.DataFrame(records, schema=schema, orient="row"))

    def _list_variants(self) -> pl.DataFrame:
        return self._listed(None)

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        return self._listed(region) if region and self._indexed else super().variants(region)

    def span(self) -> Region | None:
        return super().span() if self.files[0].stat().st_size < _SMALL_FILE_BYTES else None

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        def one_by_one() -> Iterator[NDArray[Any]]:
            wanted = set(variants["row"])
            for row, record, allele in self._alleles(span(variants)):
                if row in wanted:
                    yield self._values(record, allele)
                    wanted.remove(row)
                    if not wanted:
                        return

        return self._grouped(one_by_one())

    def _values(self, record: Any, allele: int) -> NDArray[Any]:
        fields = record.FORMAT
        if "GT" not in fields and "DS" not in fields:
            raise InputError(f"{self.name} has no GT or DS at {record.CHROM}:{record.POS}. Give a file of genotypes.")
        calls, haploid = _calls(record, allele) if "GT" in fields else (None, False)
        if not self._has_dosages or "DS" not in fields or (dosages := record.format("DS")).shape[1] < allele:
            return np.asarray(calls)
        dosages = dosages[:, allele - 1].astype(np.float32)
        if np.any(haploid) and not np.any(dosages[haploid] > 1):
            dosages[haploid] *= 2
        return dosages if calls is None else np.where(np.isnan(dosages) & (calls >= 0), calls, dosages)


def _calls(record: Any, allele: int) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """Copies of the allele, from 0 to 2 for haploid people too, and who is haploid."""
    alleles = record.genotype.array()  # a column per copy, then the phasing; -1 is missing and -2 is no such copy
    first, second = alleles[:, 0], alleles[:, min(1, alleles.shape[1] - 2)]
    haploid = (second == -2) | (alleles.shape[1] == 2)
    second = np.where(haploid, first, second)
    calls = (first == allele).view(np.int8) + (second == allele).view(np.int8)
    calls[(first | second) < 0] = -1
    return calls, haploid
