"""PLINK's genotype files: .bed with .bim and .fam, and .pgen with .pvar and .psam."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError, needs
from finelocus.io.ld.genotype_source import ALLELES_PER_SITE, GenotypeSource, UnphasedError
from finelocus.io.ld.source import companion
from finelocus.io.ld.variant_store import VariantStore
from finelocus.io.ld.variants import variant_blocks
from finelocus.io.region import Region
from finelocus.io.text import read_table, unreadable

_BED_MAGIC = b"\x6c\x1b\x01"


def read_people(path: Path) -> pl.Series:
    """The ids in a .fam, .psam or .sample file. Where they repeat, the family's id goes in front."""
    table = read_table(path, header=False)
    top = [str(name).lstrip("#").upper() for name in table.row(0)]
    if top[0] in ("FID", "IID", "ID", "ID_1"):
        table = table.slice(2 if path.suffix == ".sample" else 1)
    own = table.to_series(0 if top[0] in ("IID", "ID") or table.width == 1 else 1)
    return own if own.n_unique() == len(own) else table.to_series(0) + "_" + own


class _PlinkFiles(GenotypeSource):
    """The list of variants is read when they are first asked for."""

    def __init__(self, path: Path, variants: Path, people: Path) -> None:
        super().__init__(path, path, variants, people)
        self._set_people(read_people(people))
        self._listed: dict[str, Any] = {}  # what the list holds, shared with every subset of the people

    def _store(self) -> VariantStore:
        if "variants" not in self._listed:
            self._listed["variants"] = VariantStore(self._listed_blocks())
        return self._listed["variants"]

    @abstractmethod
    def _listed_blocks(self) -> Iterator[pl.DataFrame]: ...

    def _list_variants(self) -> pl.DataFrame:
        return self._store().variants(None)

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        return self._store().variants(region)

    def span(self) -> Region | None:
        return self._store().span()


class Bed(_PlinkFiles):
    def __init__(self, path: Path) -> None:
        super().__init__(path, bim := companion(path, ".bim", ".bim.zst"), companion(path, ".fam"))
        self.notes.append(f"{self.name} counts the allele in column 5 of {bim.name}.")
        with path.open("rb") as file:
            if file.read(3) != _BED_MAGIC:
                raise InputError(f"{path} is not a PLINK .bed file. Write it with plink --make-bed.")
        self._length, self._bytes_each = path.stat().st_size, (self._people_in_file + 3) // 4

    def _listed_blocks(self) -> Iterator[pl.DataFrame]:
        count = 0
        for block in variant_blocks(self.files[1]):
            count += len(block)
            yield block
        if self._length != (expected := 3 + count * self._bytes_each):
            raise InputError(
                f"{self.name} has {self._length:,} bytes, but {count:,} variants of {self._people_in_file:,} people "
                f"take {expected:,}. It is truncated, or its .bim or .fam belongs to another file. Restore all three."
            )

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        from bed_reader import open_bed

        with open_bed(
            self.files[0], self._people_in_file, (self._length - 3) // self._bytes_each, num_threads=1
        ) as bed:
            for rows in self._row_groups(variants):
                yield bed.read((self._kept, rows), dtype="int8")


class Pgen(_PlinkFiles):
    """Each ALT allele of a site is one variant, counted against all the others."""

    counts_alt = True

    def __init__(self, path: Path) -> None:
        with needs("formats", "Reading a .pgen file"):
            import pgenlib  # noqa: F401
        pvar = companion(path, ".pvar", ".pvar.gz", ".pvar.zst", ".bim")
        super().__init__(path, pvar, companion(path, ".psam", ".fam"))
        self.notes.append(f"{self.name} counts the ALT allele, with dosages where it has them.")

    def _listed_blocks(self) -> Iterator[pl.DataFrame]:
        counts = []
        for sites in variant_blocks(self.files[1]):
            alternatives = sites["counted_allele"].str.count_matches(",", literal=True).fill_null(0) + 1
            counts.append((alternatives.to_numpy() + 1).astype(np.uint8))
            if counts[-1].max() > 2:
                sites = sites.with_columns(pl.col("counted_allele").str.split(",")).explode("counted_allele")
            allele = pl.int_range(pl.len()) - pl.col("row").search_sorted(pl.col("row")) + 1
            yield sites.with_columns(row=pl.col("row") * ALLELES_PER_SITE + allele)
        self._listed["alleles"] = np.concatenate(counts)
        with self._reader() as reader:
            if reader.get_variant_ct() != len(self._allele_counts):
                raise InputError(
                    f"{self.name} has {reader.get_variant_ct():,} variants, but {self.files[1]} lists "
                    f"{len(self._allele_counts):,}. Give the files that were written together."
                )

    @property
    def _allele_counts(self) -> NDArray[np.uint8]:
        return self._listed["alleles"]

    def _reader(self) -> Any:
        import pgenlib

        offsets = (
            np.append(np.uintp(0), np.cumsum(self._allele_counts, dtype=np.uintp))
            if self._allele_counts.max() > 2
            else None
        )
        try:
            return pgenlib.PgenReader(
                bytes(self.files[0]),
                raw_sample_ct=self._people_in_file,
                sample_subset=self._kept.astype(np.uint32),
                allele_idx_offsets=offsets,
            )
        except RuntimeError as error:
            raise unreadable(self.name, error) from error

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

    def _read_haplotypes(self, variants: pl.DataFrame) -> Iterator[NDArray[np.int8]]:
        with self._reader() as reader:
            if not reader.hardcall_phase_present():
                raise UnphasedError
            for rows, dosages in zip(self._row_groups(variants), self._read(variants), strict=True):
                sites, alleles = np.divmod(rows, ALLELES_PER_SITE)
                copies, phased = np.empty((len(rows), 2 * len(dosages)), np.int32), np.empty(dosages.T.shape, bool)
                reader.read_alleles_and_phasepresent_list(sites.astype(np.uint32), copies, phased)
                if dosages.dtype.kind == "f" or np.any((dosages.T == 1) & ~phased):
                    raise UnphasedError
                yield ((copies == alleles[:, None]).view(np.int8) - (copies < 0).view(np.int8)).T
