"""The LD of a whole genome: one file, a file per chromosome, or a folder of overlapping blocks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.ld import PER_CHROMOSOME, LDSource, open_ld
from finelocus.io.region import Region
from finelocus.pipeline.settings import ScanStudy
from finelocus.prepare.provenance import describe_input, describe_ld

CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y", "MT")
_BLOCK = re.compile(r"(?:.*[._-])??(?:chr)?([0-9]+|[XY])_([0-9]+)_([0-9]+)\.(?:npz|npy|bcor)", re.IGNORECASE)
_BLOCK_LISTS = (".gz", ".parquet", ".vars", ".bim")


class Genome:
    """Opens the source for a region, and keeps the latest one open."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.name = files["ld"]
        self._options: dict[str, Any] = {name: files.get(name) for name in ("keep", "ld_variants")}
        self.blocks = _list_blocks(Path(self.name)) if Path(self.name).is_dir() else {}
        self.per_chromosome = PER_CHROMOSOME in self.name
        self._latest: dict[tuple[str, str | None], LDSource] = {}

    def source(self, region: Region) -> LDSource:
        if not self.blocks:
            return self._open(self.name, region.chromosome)
        block = self.block_at(region.chromosome, (region.start + region.end) // 2)
        if block is None:
            raise InputError(f"{self.name} has no block of LD for {region}. Add one.")
        return self._open(str(self.blocks[block]), None)

    def block_at(self, chromosome: str, position: int) -> Region | None:
        """The block in which a position lies furthest from an edge."""
        holding = (b for b in self.blocks if b.chromosome == chromosome and b.start <= position <= b.end)
        return max(holding, key=lambda block: min(position - block.start, block.end - position), default=None)

    @cached_property
    def overlap_bp(self) -> int:
        """How far neighbouring blocks usually overlap: a region of this width lies wholly within one of them."""
        blocks = list(self.blocks)
        overlaps = sorted(a.end - b.start for a, b in pairwise(blocks) if a.chromosome == b.chromosome)
        return overlaps[len(overlaps) // 2] if overlaps else 0

    def any_source(self, chromosomes: Iterable[str] = CHROMOSOMES) -> LDSource:
        """The first source that opens. If none does, the first one's fault is raised."""
        if self.blocks:
            return self._open(str(next(iter(self.blocks.values()))), None)
        faults = []
        for chromosome in dict.fromkeys([*chromosomes, *CHROMOSOMES]) if self.per_chromosome else [None]:
            try:
                return self._open(self.name, chromosome)
            except InputError as fault:
                faults.append(fault)
        raise faults[0]

    def describe(self, regions: Iterable[Region]) -> list[dict[str, Any]]:
        """The files that serve these regions, with checksums. One that does not open is left to fail its loci."""
        if self.blocks:
            used = {self.block_at(region.chromosome, (region.start + region.end) // 2) for region in regions}
            paths = [path for block, path in self.blocks.items() if block in used]
            beside = (path.with_suffix(suffix) for path in paths for suffix in (path.suffix, *_BLOCK_LISTS))
            return [describe_input("ld", path) for path in beside if path.is_file()]
        return [
            file for source in self._sources(region.chromosome for region in regions) for file in describe_ld(source)
        ]

    @cached_property
    def places(self) -> pl.DataFrame:
        """The chromosome and position of each variant id, for statistics that give none."""
        if self.blocks:
            raise InputError(f"The statistics have no positions, which the blocks in {self.name} need. Add them.")
        tables = (source.table for source in self._sources(CHROMOSOMES))
        places = pl.concat(table.select("variant_id", "chromosome", "position") for table in tables)
        return places.drop_nulls().unique("variant_id", keep="first")

    def _sources(self, chromosomes: Iterable[str]) -> Iterable[LDSource]:
        if not self.per_chromosome:
            yield self.any_source()
            return
        for chromosome in dict.fromkeys(chromosomes):
            with suppress(InputError):
                yield self._open(self.name, chromosome)

    def _open(self, name: str, chromosome: str | None) -> LDSource:
        key = name, chromosome if self.per_chromosome else None
        if key not in self._latest:
            self._latest.clear()
            source = open_ld(name, chromosome=key[1], **self._options)
            if not source.labelled:
                raise InputError(f"{source.name} does not name its variants. List them with --ld-variants.")
            self._latest[key] = source
        return self._latest[key]


def stamped(file: dict[str, Any]) -> dict[str, Any]:
    """A file too large to hash whole is also known by the time of its last change."""
    return file if file["hashed"] == "whole file" else file | {"modified": int(os.stat(file["path"]).st_mtime)}


def genomes_of(studies: Sequence[ScanStudy]) -> list[Genome]:
    """Studies with the same LD share one."""
    keys = [tuple(study.files.get(role) for role in ("ld", "keep", "ld_variants")) for study in studies]
    genomes = {key: Genome(study.files) for key, study in zip(keys, studies, strict=True)}
    return [genomes[key] for key in keys]


def _list_blocks(folder: Path) -> dict[Region, Path]:
    named = ((_BLOCK.fullmatch(path.name), path) for path in sorted(folder.iterdir()))
    blocks = {Region(match[1], int(match[2]), int(match[3])): path for match, path in named if match}
    if not blocks:
        raise InputError(
            f"{folder} holds no blocks of LD named like chr1_1_3000001.npz. Give a file of genotypes, or a name "
            f"with {PER_CHROMOSOME} in it for a file per chromosome."
        )
    return dict(sorted(blocks.items(), key=lambda item: (item[0].chromosome, item[0].start)))
