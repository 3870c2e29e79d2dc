"""Files of LD: matrices and genotypes, behind one function."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import polars as pl

from finelocus.errors import InputError
from finelocus.io.ld.bcor import Bcor
from finelocus.io.ld.bgen import Bgen
from finelocus.io.ld.binary_matrix import NumpyArchive, NumpyMatrix, PlinkBinary
from finelocus.io.ld.dosage import DosageTable, is_dosage_header
from finelocus.io.ld.genotype_source import GenotypeSource
from finelocus.io.ld.master import is_master, read_master
from finelocus.io.ld.matrix import UNSIGNED_REMEDY, MatrixSource
from finelocus.io.ld.pairs import PairList, pair_columns
from finelocus.io.ld.plink import Bed, Pgen
from finelocus.io.ld.source import ArraySource, LDSource, Panel
from finelocus.io.ld.text_matrix import TextMatrix
from finelocus.io.ld.variants import from_ids, named_columns, read_variant_list, variant_table
from finelocus.io.ld.vcf import Vcf
from finelocus.io.ld.zarr_matrix import ZarrMatrix, is_zarr
from finelocus.io.people import listed_people
from finelocus.io.text import check_utf8_name, plain_name, read_blocks, unreadable

__all__ = ["GenotypeSource", "LDSource", "Panel", "open_ld"]

PER_CHROMOSOME = "{chromosome}"
_READERS: dict[str, Callable[[Path], LDSource]] = {
    ".pgen": Pgen,
    ".bed": Bed,
    ".bgen": Bgen,
    ".bcf": Vcf,
    ".vcf.gz": Vcf,
    ".vcf.bgz": Vcf,
    ".vcf": Vcf,
    ".bcor": Bcor,
    ".npz": NumpyArchive,
    ".npy": NumpyMatrix,
    ".bin": PlinkBinary,
}
_TEXT_ENDINGS = (".ld", ".ld.gz", ".ld.bin", ".unphased.vcor1", ".unphased.vcor1.zst", ".unphased.vcor1.bin", ".vcor")
_MAIN_FILE = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}


def open_ld(
    ld: Any,
    *,
    ld_variants: Any = None,
    keep: str | Path | Sequence[str] | None = None,
    dataset: int | None = None,
    chromosome: str | None = None,
) -> LDSource:
    """Open a source of LD. Genotypes are read only when a locus asks for them.

    Parameters
    ----------
    ld
        A file in any supported format, or its name without the ending; a square array; or an ``LD`` object.
    ld_variants
        The variants of a matrix, in its order: a file, a table or a list of ids.
    keep
        The people to use from a file of genotypes: a file that lists them, or their ids.
    dataset
        The row to use of a FINEMAP master file, from 1.
    chromosome
        Stands for ``{chromosome}`` in the name, where each chromosome has its own file.
    """
    listing = _listing(ld_variants)
    if isinstance(ld, LDSource):
        source = ld
    elif not isinstance(ld, str | os.PathLike):
        source = _from_memory(ld, read_variant_list(listing) if isinstance(listing, Path) else listing)
    else:
        path = _find(os.fspath(ld), chromosome)
        if is_master(path):
            named = read_master(path, dataset)
            listing = named.z if listing is None and named.ld.suffix not in (".bcor", ".bgen") else listing
            path, keep = named.ld, named.keep if keep is None else keep
        if (reader := _reader(path)) in (Bed, Bgen, Vcf):
            check_utf8_name(path)
        try:
            source = reader(path)
        except OSError as error:
            raise unreadable(path, error) from error
        if isinstance(source, MatrixSource):
            source.label(listing)
        elif listing is not None:
            raise InputError(f"{path} lists its own variants. Leave out --ld-variants.")
    return source if keep is None else _with_people(source, keep)


def _find(name: str, chromosome: str | None) -> Path:
    paths = [Path(name)]
    if PER_CHROMOSOME in name:
        if chromosome is None:
            raise InputError(f"{name} stands for a file per chromosome. Give --region, to say which.")
        spellings = (chromosome, {"X": "23", "Y": "24"}.get(chromosome, chromosome.zfill(2)))
        paths = [Path(name.replace(PER_CHROMOSOME, spelling)) for spelling in spellings]
    for path in paths:
        plain = path.with_name(plain_name(path)) if path.name else path
        main = plain.with_suffix(_MAIN_FILE[plain.suffix]) if plain.suffix in _MAIN_FILE else path
        if is_zarr(path):
            return path
        for ending in ("", *_READERS, *_TEXT_ENDINGS):
            if (found := Path(f"{main}{ending}")).is_file():
                return found
    if any(map(is_zarr, paths[0].glob("chr_*"))):
        raise InputError(f"{name} holds LD for each chromosome. Give {Path(name, 'chr_' + PER_CHROMOSOME)}.")
    what = "is a folder" if paths[0].is_dir() else "does not exist" if main == path else f"has no {main.name} beside it"
    raise InputError(f"{paths[0]} {what}. Give an LD matrix or a file of genotypes.")


def _reader(path: Path) -> Callable[[Path], LDSource]:
    name = path.name.lower()
    if ".vcor2" in name:
        raise InputError(f"{path} holds r², as PLINK's ending .vcor2 says. {UNSIGNED_REMEDY}")
    if is_zarr(path) or (name.endswith(".zip") and is_zipfile(path) and _holds_zarr(path)):
        return ZarrMatrix
    for ending, reader in _READERS.items():
        if name.endswith(ending):
            return reader
    for line in b"".join(islice(read_blocks(path, 1 << 14), 1)).split(b"\n")[:10]:
        names = re.findall(r'[^\s,;"]+', line[:400].decode(errors="replace"))
        if line.startswith(b"##fileformat=VCF"):
            return Vcf
        if len(names) < 30 and "variant_id" in pair_columns(names) and _names_a_correlation(names):
            return PairList
        if is_dosage_header(names):
            return DosageTable
    return TextMatrix


def _holds_zarr(path: Path) -> bool:
    with ZipFile(path) as archive:
        return ".zgroup" in archive.namelist()


def _names_a_correlation(names: list[str]) -> bool:
    return any(re.fullmatch(r"((un)?phased_)?r\^?2?|correlation|d_?prime", name.lower()) for name in names)


def _listing(ld_variants: Any) -> Path | pl.DataFrame | None:
    if ld_variants is None or isinstance(ld_variants, str | os.PathLike):
        return None if ld_variants is None else Path(ld_variants)
    if not hasattr(ld_variants, "columns"):
        return from_ids([str(name) for name in ld_variants])
    frame = ld_variants if isinstance(ld_variants, pl.DataFrame) else pl.from_pandas(ld_variants)
    if not (columns := named_columns(frame.columns)):
        raise InputError(f"ld_variants has no column of ids or positions among {frame.columns}. Name one variant_id.")
    return variant_table(frame.select(**columns))


def _from_memory(ld: Any, variants: pl.DataFrame | None) -> LDSource:
    """A pandas frame brings its own labels."""
    if variants is None and hasattr(ld, "iloc") and all(isinstance(name, str) for name in ld.index):
        variants = from_ids(list(ld.index))
    return ArraySource(ld, variants)


def _with_people(source: LDSource, keep: str | Path | Sequence[str]) -> LDSource:
    if not isinstance(source, GenotypeSource):
        raise InputError(f"{source.name} has no people to choose from. Give a file of genotypes, or leave out --keep.")
    kept, listed, warnings = listed_people(keep, source.people, source.name)
    chosen = source.subset(kept)
    chosen.notes.append(f"{len(kept):,} of {len(source.people):,} people were kept, of {listed:,} listed.")
    chosen.warnings = [*source.warnings, *warnings]
    if isinstance(keep, str | os.PathLike):
        chosen.files.append(Path(keep))
    return chosen
