"""Fine-mapping that others have published: the eQTL Catalogue's, FinnGen's and GTEx's.

The columns follow the Catalogue's ``docs/Columns_parquet.md``, FinnGen's ``.SUSIE.snp`` files, and tensorQTL's
``cis_susie`` summary, which GTEx releases.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import normalised_chromosome
from finelocus.io.text import as_numbers, open_table

CHUNK_ROWS, CHUNK_BYTES = 1_000_000, 1 << 25
SETS = {
    **dict.fromkeys(("trait", "region", "variant", "gene"), pl.String),
    "signal": pl.Int64,
    "pip": pl.Float64,
    "effect": pl.Float64,
    "impure": pl.Boolean,
}
_FACTOR = re.compile(r"lbf_variable(\d+)")
_VARIANT = (
    r"^(?<chromosome>[[:alnum:]]+)[_:](?<position>\d{1,12})[_:](?<other_allele>[^_:]+)[_:](?<effect_allele>[^_:]+)"
)
_REGION = r"^(?<chromosome>[^:]+):(?<start>-?\d{1,12})-(?<end>\d{1,12})$"
_FACTORS_FILE, _SETS_FILE = "lbf_variable", "credible_sets"
_IN_FOLDER = re.compile(r"(?i)(lbf_variable|credible_sets|\.susie\.snp|susie_summary)(\.(txt|tsv|parquet|b?gz))*$")


class _Table:
    """A text or Parquet file, whose columns go by their names in lower case."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, None
        if path.suffix.lower() == ".parquet":
            try:
                names = pl.scan_parquet(path, glob=False).collect_schema().names()
            except (OSError, pl.exceptions.PolarsError) as error:
                raise self._damaged(error) from None
        else:
            self._text = open_table(path, header=True)
            names = list(self._text.names)
        self.names = {name.lower().lstrip("#"): name for name in names}

    def has(self, *names: str) -> bool:
        return all(name in self.names for name in names)

    def chunks(self, text: Mapping[str, str], numbers: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        """Columns under new names. One that the file lacks is null."""
        wanted = {new: self.names.get(old) for new, old in {**text, **numbers}.items()}
        for raw in self._raw(list({name for name in wanted.values() if name})):
            columns = {new: raw[old] if old else pl.repeat(None, len(raw), eager=True) for new, old in wanted.items()}
            for name in numbers:
                columns[name] = (
                    as_numbers(columns[name], self.path) if columns[name].dtype == pl.String else columns[name]
                )
            yield pl.DataFrame(columns).cast({name: pl.String if name in text else pl.Float64 for name in columns})

    def _raw(self, names: list[str]) -> Iterator[pl.DataFrame]:
        if self._text is not None:
            yield from (block.read(names) for block in self._text.blocks(CHUNK_BYTES))
            return
        rows = pl.scan_parquet(self.path, glob=False).select(pl.selectors.by_name(names))
        try:
            for start in range(0, rows.select(pl.len()).collect().item(), CHUNK_ROWS):
                yield rows.slice(start, CHUNK_ROWS).collect()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.path} cannot be read as Parquet ({str(error).splitlines()[0]}). Download it again.")


@dataclass(frozen=True, eq=False)
class PublishedFiles:
    """One study's files."""

    name: str
    paths: tuple[Path, ...]
    sets: pl.DataFrame | None  #: SETS, a row per member of a credible set; None if the files have no sets
    _factors: _Table | None
    _columns: Mapping[str, str]  # its names for trait, region and variant

    @property
    def effects(self) -> list[int]:
        """The numbers of the signals that have a column of Bayes factors."""
        names = self._factors.names if self._factors else ()
        return sorted(int(found[1]) for name in names if (found := _FACTOR.fullmatch(name)))

    def factors(self, effects: list[int]) -> Iterator[pl.DataFrame]:
        """Runs of rows: trait, region, variant, and these signals' log Bayes factors, each under its number."""
        if self._factors is not None and effects:
            numbers = {str(number): f"lbf_variable{number}" for number in effects}
            yield from (_complete(chunk, self.paths[0]) for chunk in self._factors.chunks(self._columns, numbers))


def published_in(folder: Path) -> list[Path]:
    """The files in a folder that are named as published fine-mapping is."""
    return sorted(path for path in folder.iterdir() if _IN_FOLDER.search(path.name) and path.is_file())


def open_published(path: Path) -> PublishedFiles:
    """Either of the eQTL Catalogue's two files finds the other beside it."""
    table, name = _Table(path), re.sub(r"(?i)\.?(lbf_variable|credible_sets|susie[._]).*", "", path.name)
    name = name or path.resolve().parent.name
    if table.has("trait", "region", "v", "cs", "cs_specific_prob", "position"):
        columns = {"trait": "trait", "region": "region", "variant": "v"}
        return PublishedFiles(name, (path,), _finngen_sets(table, columns), table, columns)
    if table.has("phenotype_id", "variant_id", "pip", "cs_id"):
        gene = next((column for column in ("gene_name", "gene_id") if table.has(column)), "phenotype_id")
        columns = {"trait": "phenotype_id", "region": "phenotype_id", "variant": "variant_id", "gene": gene}
        return PublishedFiles(name, (path,), _listed_sets(table, columns), None, {})
    columns = {"trait": "molecular_trait_id", "region": "region", "variant": "variant"}
    if table.has(*columns.values(), "lbf_variable1"):
        factors, sets = table, _beside(path, _FACTORS_FILE, _SETS_FILE, (*columns.values(), "cs_id", "pip"))
    elif table.has(*columns.values(), "cs_id", "pip"):
        factors, sets = _beside(path, _SETS_FILE, _FACTORS_FILE, (*columns.values(), "lbf_variable1")), table  # type: ignore[assignment]
    else:
        raise InputError(
            f"{path} is not fine-mapping that finelocus reads: its columns begin {', '.join(list(table.names)[:5])}. "
            "Give a folder of results, the eQTL Catalogue's lbf_variable or credible_sets, FinnGen's SUSIE.snp, or "
            "GTEx's SuSiE_summary. Summary statistics need finelocus scan first."
        )
    paths = tuple(found.path for found in (factors, sets) if found)
    members = None if sets is None else _listed_sets(sets, columns | {"gene": "gene_id"})
    return PublishedFiles(name, paths, members, factors, columns)


def _beside(path: Path, own: str, other: str, columns: tuple[str, ...]) -> _Table | None:
    stem, found, _ = path.name.rpartition(own)
    partners = [p for p in published_in(path.parent) if found and p.name.startswith(stem + other)]
    if not partners:
        return None
    table = _Table(max(partners, key=lambda partner: partner.suffix == path.suffix))
    if lacking := [name for name in columns if not table.has(name)]:
        raise InputError(f"{table.path}, which goes with {path.name}, has no column {lacking[0]}. Download it again.")
    return table


def _listed_sets(table: _Table, columns: Mapping[str, str]) -> pl.DataFrame:
    chunks = table.chunks({**columns, "set": "cs_id"}, {"pip": "pip", "effect": "beta"})
    number = pl.col("set").str.extract(r"(?:^|L)(\d{1,9})(?:\.0)?$").cast(pl.Int64)
    return _sets([chunk.with_columns(signal=number, impure=False) for chunk in chunks], table.path)


def _finngen_sets(table: _Table, columns: Mapping[str, str]) -> pl.DataFrame:
    """``mean`` is the effect given the other signals."""
    numbers = {"signal": "cs", "pip": "cs_specific_prob", "effect": "mean" if table.has("mean") else "beta"}
    chunks = table.chunks({**columns, "gene": "trait", "impure": "low_purity"}, numbers)
    impure = pl.col("impure").str.to_lowercase().is_in(["1", "1.0", "true"])
    return _sets([chunk.filter(pl.col("signal") > 0).with_columns(impure) for chunk in chunks], table.path)


def _sets(chunks: list[pl.DataFrame], path: Path) -> pl.DataFrame:
    """The eQTL Catalogue repeats a variant for each of its rsIDs."""
    sets = pl.concat([pl.DataFrame(schema=SETS), *(chunk.select(list(SETS)).cast(SETS) for chunk in chunks)])  # type: ignore[arg-type]
    unsound = pl.col("signal").is_null() | ~pl.col("pip").is_between(0, 1.001).fill_null(False)
    for variant in _complete(sets, path).filter(unsound)["variant"].head(1):
        raise InputError(f"{path}: {variant} lacks its set's number, or a PIP from 0 to 1. Download the file again.")
    key = ["trait", "region", "signal", "variant"]
    return sets.sort(*key, "pip").unique(key, keep="last", maintain_order=True)


def _complete(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    for name in ("trait", "region", "variant"):
        if rows[name].has_nulls():
            raise InputError(f"{path} has a row with no {name}. Remove that row, or download the file again.")
    return rows


def variants_named(names: pl.Series, path: Path) -> pl.DataFrame:
    """Sites from names such as chr1_1014228_G_A. ALT is the effect allele."""
    table = names.str.extract_groups(_VARIANT).struct.unnest()
    for name in names.filter(table["position"].is_null()).head(1):
        raise InputError(f"{path}: cannot read the variant {name!r}. Name variants as in chr1_1014228_G_A.")
    chromosome = table["chromosome"].unique()
    return table.with_columns(
        pl.col("chromosome").replace(chromosome, pl.select(normalised_chromosome(pl.lit(chromosome))).to_series()),
        pl.col("position").cast(pl.Int64),
        pl.col("effect_allele", "other_allele").str.to_uppercase(),
        variant_id=names,
    )


def windows_named(regions: pl.Series, path: Path) -> pl.DataFrame:
    """Chromosome, start and end, from names such as chr1:1138-2001138."""
    table = regions.str.extract_groups(_REGION).struct.unnest()
    for name in regions.filter(table["start"].is_null()).head(1):
        raise InputError(f"{path}: cannot read the region {name!r}. Name regions as in chr1:1138-2001138.")
    return table.select(normalised_chromosome(pl.col("chromosome")), pl.col("start", "end").cast(pl.Int64))
