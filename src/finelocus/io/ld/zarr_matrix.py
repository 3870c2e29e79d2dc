"""magenpy's LD: a Zarr group for each chromosome, of which only a region is read.

``matrix/data`` holds each variant's correlations with a run of the variants that follow it, from
``matrix/indptr[i]`` on. Whole numbers are r times their type's largest value.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Integers
from finelocus.errors import InputError, needs
from finelocus.io.ld.matrix import MatrixSource
from finelocus.io.ld.source import Panel, rows_of
from finelocus.io.ld.variants import variant_table, within
from finelocus.io.region import Region, normalise_chromosome
from finelocus.io.text import unreadable

_METADATA = {"variant_id": "snps", "position": "bp", "counted_allele": "a1", "other_allele": "a2"}
_VALUES_AT_A_TIME = 1 << 24


def is_zarr(path: Path) -> bool:
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


class ZarrMatrix(MatrixSource):
    signs_known = True
    is_large = True  # no one file stands for the store, so the values that are read get a checksum

    def __init__(self, path: Path) -> None:
        with needs("formats", "Reading magenpy's LD"):
            import zarr
        super().__init__(path)
        if path.is_dir():
            self.files = sorted(file for name in (".z*", "zarr.json", "*/*/.zarray") for file in path.glob(name))
        with self._reading():
            self._group: Any = zarr.open_group(
                str(path) if path.is_dir() else zarr.storage.ZipStore(path, mode="r"), mode="r"
            )
            if not all(name in self._group for name in ("matrix/data", "matrix/indptr", "metadata/snps")):
                raise InputError(
                    f"{path} is not LD from magenpy: it lacks matrix/data, matrix/indptr or metadata/snps."
                )
            self._starts = np.asarray(self._whole("matrix/indptr", slice(None)), np.int64)
            self._positions = self._whole("metadata/bp", slice(None)) if "metadata/bp" in self._group else None
            about: dict[str, Any] = dict(self._group.attrs)
        self.size, self.n_people = len(self._starts) - 1, about.get("Sample size")
        self._chromosome = about.get("Chromosome") and normalise_chromosome(about["Chromosome"])
        build = f", on {about['Genome build']}" if about.get("Genome build") else ""
        self.notes.append(f"{self.name} is LD from magenpy ({about.get('LD estimator', 'unnamed')} estimator{build}).")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each store and codec has its own class
            raise unreadable(self.name, error) from error

    def _whole(self, name: str, part: slice) -> NDArray[Any]:
        """Zarr reads an absent chunk as zeros, which is what an interrupted download leaves."""
        array = self._group[name]
        start, stop, _ = part.indices(array.shape[0])
        if (self.path / name / ".zarray").is_file() and stop > start:
            for chunk in range(start // array.chunks[0], (stop - 1) // array.chunks[0] + 1):
                if not (self.path / name / str(chunk)).is_file():
                    raise ValueError(f"{name}/{chunk} is missing")
        return array[part]

    def label(self, listing: Path | pl.DataFrame | None) -> None:
        if listing is not None:
            raise InputError(f"{self.name} lists its own variants. Leave out --ld-variants.")

    @property
    def labelled(self) -> bool:
        return True

    def _listed(self, start: int, stop: int) -> pl.DataFrame:
        with self._reading():
            columns = {
                column: self._whole(f"metadata/{name}", slice(start, stop)).tolist()
                for column, name in _METADATA.items()
                if f"metadata/{name}" in self._group
            }
        table = pl.DataFrame(columns | {"row": np.arange(start, stop)})
        return variant_table(table.with_columns(chromosome=pl.lit(self._chromosome, pl.String)))

    def _list_variants(self) -> pl.DataFrame:
        return self._listed(0, self.size)

    def variants(self, region: Region | None = None) -> pl.DataFrame:
        if region is None or self._positions is None:
            return self.table
        rows = np.flatnonzero((region.start <= self._positions) & (self._positions <= region.end))
        return within(self._listed(int(rows[0]), int(rows[-1]) + 1) if len(rows) else self._listed(0, 0), region)

    def span(self) -> Region | None:
        if self._positions is None or not self._chromosome:
            return None
        return Region(self._chromosome, int(self._positions.min()), int(self._positions.max()))

    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        panel = super().load(variants, untested)
        if "metadata/maf" not in self._group:
            return panel
        rows = np.union1d(rows_of(variants), rows_of(untested))
        with self._reading():  # for all its name, this is the frequency of a1
            frequency = self._whole("metadata/maf", slice(int(rows[0]), int(rows[-1]) + 1))
        return replace(panel, frequency=frequency[rows - rows[0]].astype(float))

    def _read(self, rows: Integers) -> tuple[NDArray[Any], Integers]:
        matrix = np.eye(len(rows), dtype=np.float32)
        starts, stops = self._starts[rows], self._starts[rows + 1]
        reach = np.searchsorted(rows, rows + stops - starts, "right")
        batches = np.flatnonzero(np.diff(starts // _VALUES_AT_A_TIME)) + 1
        for places in np.split(np.arange(len(rows)), batches):
            with self._reading():
                values = self._whole("matrix/data", slice(first := int(starts[places[0]]), int(stops[places[-1]])))
            scale = np.float32(1 / np.iinfo(values.dtype).max if values.dtype.kind == "i" else 1)
            for place in places:
                later = slice(place + 1, reach[place])
                r = values[starts[place] - first + rows[later] - rows[place] - 1] * scale
                matrix[place, later] = matrix[later, place] = r
        return matrix, np.arange(len(rows))

    def lacks_ld_among(self, rows: Integers) -> bool:
        return bool(np.any(rows + np.diff(self._starts)[rows] < rows.max(initial=0)))
