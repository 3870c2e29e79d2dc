"""PLINK's genotype files: .bed with .bim and .fam, and .pgen with .pvar and .psam."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, require
from finelocus.io.ld.source import ALLELES_PER_SITE, GenotypeSource, companion, damaged
from finelocus.io.ld.variants import named_columns, read_variant_list, variant_table
from finelocus.io.text import read_table

_BED_MAGIC = b"\x6c\x1b\x01"


def read_people(path: Path) -> pl.Series:
    """The ids in a .fam, .psam or .sample file. Where they repeat, the family's id goes in front."""
    table = read_table(path, header=False)
    top = [str(name).lstrip("#").upper() for name in table.row(0)]
    if top[0] in ("FID", "IID", "ID", "ID_1"):
        table = table.slice(2 if path.suffix == ".sample" else 1)
    own = table.to_series(0 if top[0] in ("IID", "ID") or table.width == 1 else 1)
    return own if own.n_unique() == len(own) else table.to_series(0) + "_" + own


class Bed(GenotypeSource):
    def __init__(self, path: Path) -> None:
        bim, fam = companion(path, ".bim"), companion(path, ".fam")
        super().__init__(path, path, bim, fam)
        self._set_people(read_people(fam))
        self.notes.append(f"{self.name} counts the allele in column 5 of {bim.name}.")
        with path.open("rb") as file:
            if file.read(3) != _BED_MAGIC:
                raise InputError(f"{path} is not a PLINK .bed file. Write it with plink --make-bed.")
        expected = 3 + len(self.table) * ((self._people_in_file + 3) // 4)
        if (length := path.stat().st_size) != expected:
            raise InputError(
                f"{path} has {length:,} bytes, but {len(self.table):,} variants of {self.n_people:,} people take "
                f"{expected:,}. It is truncated, or its .bim or .fam belongs to another file. Restore all three."
            )

    def _list_variants(self) -> pl.DataFrame:
        return read_variant_list(self.files[1])

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        from bed_reader import open_bed

        with open_bed(self.files[0], self._people_in_file, len(self.table), num_threads=1) as bed:
            for rows in self._row_groups(variants):
                yield bed.read((self._kept, rows), dtype="int8")


class Pgen(GenotypeSource):
    """Each ALT allele of a site is one variant, counted against all the others."""

    def __init__(self, path: Path) -> None:
        require("pgenlib", "formats", "Reading a .pgen file")
        pvar, psam = companion(path, ".pvar", ".pvar.gz", ".pvar.zst", ".bim"), companion(path, ".psam", ".fam")
        super().__init__(path, path, pvar, psam)
        self._set_people(read_people(psam))
        self.notes.append(f"{self.name} counts the ALT allele, with dosages where it has them.")
        sites = _compressed_pvar(pvar) if pvar.suffix == ".zst" else read_variant_list(pvar)
        alternatives = sites["counted_allele"].str.count_matches(",", literal=True).fill_null(0) + 1
        self._sites, self._allele_counts = sites, alternatives.to_numpy() + 1
        with self._reader() as reader:
            if reader.get_variant_ct() != len(sites):
                raise InputError(
                    f"{path} has {reader.get_variant_ct():,} variants, but {pvar} lists {len(sites):,}. "
                    "Give the files that were written together."
                )

    def _list_variants(self) -> pl.DataFrame:
        sites = self._sites
        if self._allele_counts.max() > 2:
            sites = sites.with_columns(pl.col("counted_allele").str.split(",")).explode("counted_allele")
        run_start = pl.col("row").search_sorted(pl.col("row"))
        allele = pl.int_range(pl.len()) - run_start + 1 if sites is not self._sites else 1
        return sites.with_columns(row=pl.col("row") * ALLELES_PER_SITE + allele)

    def _reader(self) -> Any:
        import pgenlib

        offsets = np.cumsum(np.append(0, self._allele_counts)) if self._allele_counts.max() > 2 else None
        try:
            return pgenlib.PgenReader(
                bytes(self.files[0]),
                raw_sample_ct=self._people_in_file,
                sample_subset=self._kept.astype(np.uint32),
                allele_idx_offsets=None if offsets is None else offsets.astype(np.uintp),
            )
        except RuntimeError as error:
            raise damaged(self.name, error) from error

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        with self._reader() as reader:
            for rows in self._row_groups(variants):
                sites, alleles = np.divmod(rows, ALLELES_PER_SITE)
                dosages, simple = np.empty((len(rows), len(self._kept)), np.float32), self._allele_counts[sites] == 2
                if simple.all():
                    reader.read_dosages_list(sites.astype(np.uint32), dosages)
                else:
                    counts = np.empty(len(self._kept), np.int8)
                    for place, (site, allele) in enumerate(zip(sites, alleles, strict=True)):
                        if simple[place]:
                            reader.read_dosages(site, dosages[place])
                        else:  # the format has no dosages for such sites
                            reader.read(site, counts, allele)
                            dosages[place] = counts
                calls = dosages.astype(np.int8)
                yield calls.T if np.array_equal(calls, dosages) else np.where(dosages < 0, np.nan, dosages).T


def _compressed_pvar(path: Path) -> pl.DataFrame:
    try:
        lines = pl.scan_csv(path, separator="\t", comment_prefix="##", infer_schema=False, quote_char=None)
        return variant_table(lines.select(**named_columns(lines.collect_schema().names())).collect())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise damaged(path, error) from error
