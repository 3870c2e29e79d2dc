"""A list of variants too long to hold, such as the .bim of a whole biobank, served by region."""

import io
import os
from collections.abc import Iterable
from tempfile import TemporaryFile
from weakref import finalize

import polars as pl

from finelocus.io.ld.variants import span, within
from finelocus.io.region import Region

HELD_VARIANTS = 2_000_000  # about 200 MB; later blocks wait in a temporary file


class VariantStore:
    """Blocks of a variant table, each with the stretch that it covers on each chromosome."""

    def __init__(self, blocks: Iterable[pl.DataFrame]) -> None:
        self._blocks: list[pl.DataFrame | tuple[int, int]] = []
        self._file, count, ranges, position = None, 0, [], pl.col("position")
        for number, block in enumerate(blocks):
            ranges.append(block.group_by("chromosome").agg(start=position.min(), end=position.max(), block=number))
            if (count := count + len(block)) <= HELD_VARIANTS or number == 0:
                self._blocks.append(block)
                continue
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                finalize(self, self._file.close)
            block.write_ipc(packed := io.BytesIO(), compression="zstd")
            self._blocks.append((self._file.seek(0, os.SEEK_END), self._file.write(packed.getvalue())))
        self._ranges = pl.concat(ranges)

    def variants(self, region: Region | None) -> pl.DataFrame:
        ranges = self._ranges
        if region is not None and ranges["start"].count():
            near = (pl.col("start") <= region.end) & (pl.col("end") >= region.start)
            ranges = ranges.filter(near, (pl.col("chromosome") == region.chromosome).fill_null(True))
        blocks = [within(self._block(number), region) for number in ranges["block"].unique().sort()]
        return pl.concat(blocks or [self._block(0).clear()], rechunk=True)

    def span(self) -> Region | None:
        return span(self._ranges.unpivot(["start", "end"], index="chromosome", value_name="position"))

    def _block(self, number: int) -> pl.DataFrame:
        if isinstance(block := self._blocks[number], pl.DataFrame):
            return block
        assert self._file is not None
        self._file.seek(block[0])
        return pl.read_ipc(self._file.read(block[1]))
