"""From files of annotations to a matrix with a row for each variant of a locus."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Singles
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.annotations import Spans, VariantTable, files_of, is_track, split_columns, track_name
from finelocus.io.builds import build_in_name, build_of_positions
from finelocus.io.genes import read_genes
from finelocus.io.region import Region
from finelocus.matching.match import identities
from finelocus.prepare.excerpt import Excerpt, Reach

DISTANCE = "distance"
KNOTS_KB = (0.1, 1, 10, 30, 100, 300, 1000)  # the log weight is linear in log distance between these, and flat beyond
DISTANCE_NAMES = [f"{DISTANCE}_{near}kb_vs_{far}kb" for near, far in pairwise(KNOTS_KB)]
MAX_ANNOTATIONS = 1000
TRACKS = "tracks.parquet"

Specs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def annotation_specs(given: Specs | None) -> list[str]:
    """Each as ``distance`` or FILE[:COLUMN,...], with the file's whole path."""
    specs = []
    for spec in [given] if isinstance(given, str | os.PathLike) else given or ():
        if not isinstance(spec, str | os.PathLike):
            raise InputError(f"An annotation is a {type(spec).__name__}. Give the path of a file, or {DISTANCE!r}.")
        specs.append(DISTANCE if str(spec).lower() == DISTANCE else ":".join(filter(None, split_columns(spec))))
    return list(dict.fromkeys(specs))


@dataclass(frozen=True, eq=False)
class Annotations:
    """The annotations within some loci. Tracks come first, then the columns of each table, then distance."""

    folder: Path  #: which holds the rows that were set aside
    names: list[str]
    n_tracks: int
    tables: list[Excerpt]
    has_distance: bool
    varying: list[bool] = field(default_factory=list)  #: by name: whether it varies within the loci
    warnings: list[Doubt] = field(default_factory=list)

    @classmethod
    def read(
        cls, specs: Sequence[str], reach: Reach, folder: Path, *, build: str | None = None, learning: bool = True
    ) -> Annotations:
        """Read each file once. For ``learning``, every file must tell some variants of the loci from others."""
        tracks, tables, labels, warnings, varying = list[pl.DataFrame](), list[Excerpt](), [], [], []
        for path, columns in (split_columns(spec) for spec in specs if spec != DISTANCE):
            files = [file for file, _ in files_of(path, reach.spans.chromosomes or None)]
            if is_track(files[0]):
                tracks.append(_track(path, files, reach.spans, build, learning).with_columns(track=len(tracks)))
                labels.append((path, track_name(path)))
            else:
                label = f"annotations{len(tables)}"
                tables.append(Excerpt.read(path, _choice(columns), reach, folder, label, single_precision=True))
        for table in tables:
            labels += [(table.path, name) for name in table.names]
            varying += (own := [low != high for low, high in table.extremes])
            if learning and (constant := [name for name, varies in zip(table.names, own, strict=True) if not varies]):
                listed = ", ".join(constant[:10]) + f" and {len(constant) - 10} more" * (len(constant) > 10)
                fault = f"{table.path}: {listed} {'is' if len(constant) == 1 else 'are'} constant within the loci"
                if not any(own):
                    raise InputError(f"{fault}, so nothing can be learnt. List unannotated variants too, with 0.")
                warnings.append(Doubt(f"{fault}, and so left out.", "weights"))
        names = _distinct(labels + [(DISTANCE, name) for name in DISTANCE_NAMES if DISTANCE in specs])
        if len(names) > MAX_ANNOTATIONS:
            raise InputError(f"{len(names):,} annotations are over the limit of {MAX_ANNOTATIONS:,}. Give fewer.")
        if tracks:
            pl.concat(tracks).write_parquet(folder / TRACKS, row_group_size=50_000)
        varying = [True] * len(tracks) + varying + [True] * len(DISTANCE_NAMES) * (DISTANCE in specs)
        return cls(folder, names, len(tracks), tables, DISTANCE in specs, varying, warnings)

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in ("folder", "warnings")}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], folder: Path) -> Annotations:
        return cls(folder, **{**record, "tables": [Excerpt(**table) for table in record["tables"]]})

    @property
    def useful(self) -> list[str]:
        """The names of those that vary."""
        return [name for name, varies in zip(self.names, self.varying, strict=True) if varies]

    def values(self, variants: pl.DataFrame, trait: Region | None, names: Sequence[str]) -> Singles:
        """Variant by annotation. One that a table lacks has 0 in a binary column, and else the locus's mean."""
        variants = identities(variants)
        positions, chromosome = variants["position"].fill_null(-1).to_numpy(), variants["chromosome"].max()
        if (self.n_tracks or self.has_distance) and (chromosome is None or positions.max() < 0):
            raise InputError("The variants have no positions, which these annotations need. Add them.")
        columns = [track.touch(str(chromosome), positions, positions) for track in self._tracks(str(chromosome))]
        for table in self.tables:
            values = table.values(variants, self.folder)
            lacking = np.isnan(values)
            mean = np.where(lacking, 0, values).sum(axis=0, dtype=float) / np.maximum((~lacking).sum(axis=0), 1)
            columns += list(np.where(lacking, np.where(table.binary, 0, mean).astype(np.float32), values).T)
        if self.has_distance:
            assert trait is not None
            log_kb = np.log(np.maximum(np.maximum(trait.start - positions, positions - trait.end), 1) / 1000)
            columns += [np.interp(log_kb, ends, (1, 0)) for ends in pairwise(np.log(KNOTS_KB))]
        by_name = dict(zip(self.names, columns, strict=True))
        return np.array([by_name[name] for name in names], np.float32).T

    @cached_property
    def _latest(self) -> dict[str, list[Spans]]:
        return {}

    def _tracks(self, chromosome: str) -> list[Spans]:
        if self.n_tracks and chromosome not in self._latest:
            rows = pl.scan_parquet(self.folder / TRACKS, glob=False).filter(chromosome=chromosome).collect()
            self._latest.clear()
            self._latest[chromosome] = [Spans(rows.filter(track=track)) for track in range(self.n_tracks)]
        return self._latest.get(chromosome, [])


def _choice(columns: str | None) -> Any:
    def choose(table: VariantTable) -> list[str]:
        names = [table.named(name.strip()) for name in columns.split(",")] if columns else table.names
        if not names:
            raise InputError(f"{table.path} has no column of annotations. Add one, or give a BED file of regions.")
        return list(dict.fromkeys(names))

    return choose


def _track(path: str, files: Sequence[str], loci: Spans, build: str | None, learning: bool) -> pl.DataFrame:
    """The regions of a BED file that reach the loci."""
    try:
        regions = Spans(pl.concat(read_genes(file).select("chromosome", "start", "end") for file in files)).table
    except InputError as error:
        raise InputError(re.sub(r"(no|the) gene(s?) ", r"\1 region\2 ", str(error))) from None
    own = build_in_name(path) or build_of_positions(regions.select("chromosome", position="end"))
    if own and build and own != build:
        raise InputError(f"{path} is on the genome build {own}, but the study is on {build}. Lift it over.")
    within = regions.filter(loci.overlap(regions, "start", "end"))
    if learning and within.is_empty():
        raise InputError(
            f"{path} has no overlap with any locus. Check its chromosomes and its genome build, or leave it out."
        )
    if learning and Spans(pl.concat([within, loci.table])).table.equals(within):
        raise InputError(f"{path} covers every locus whole, so it is constant. Leave it out.")
    return within


def _distinct(labels: Sequence[tuple[str, str]]) -> list[str]:
    """From each annotation's file and name. A name that is taken gets a number."""
    seen: Counter[str] = Counter()
    names = []
    for _, name in labels:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
