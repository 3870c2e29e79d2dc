"""Text tables of dosages: a row per variant, a few columns that describe it, and then a column per person."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.ld.genotype_source import GenotypeSource
from finelocus.io.ld.source import rows_of
from finelocus.io.ld.variants import named_columns, variant_table
from finelocus.io.text import MISSING, open_table

_DESCRIPTIVE = {"qual", "filter", "info", "format", "(c)m", "cm", "af", "maf"}


def _is_descriptive(name: str) -> bool:
    return name.lower() in _DESCRIPTIVE or name.startswith("column_")


def is_dosage_header(names: Sequence[str]) -> bool:
    found = named_columns(names[:10])
    return {"chromosome", "position", "counted_allele"} <= found.keys() and len(names) >= len(found) + 3


class DosageTable(GenotypeSource):
    """Read in two passes, so that only the dosages asked for are parsed and held."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path)
        self._text = open_table(path, header=True)
        if not is_dosage_header(names := self._text.names):
            raise InputError(f"{path}: the header must stand just above the dosages. Remove the lines between them.")
        self._columns = named_columns(names[:10])
        self.counts_alt = self._columns["counted_allele"].upper() == "ALT"
        people = [name for name in names if name not in self._columns.values() and not _is_descriptive(name)]
        self._set_people(pl.Series(people, dtype=pl.String))
        self.notes.append(f"{self.name} gives dosages of the allele in its column {self._columns['counted_allele']}.")

    def _list_variants(self) -> pl.DataFrame:
        blocks = [block.read(self._columns.values()).select(**self._columns) for block in self._text.blocks()]
        if not blocks:
            raise InputError(f"{self.name} lists no variants. Check the step that wrote it.")
        return variant_table(pl.concat(blocks))

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        rows, start = rows_of(variants), 0
        for block in self._text.blocks():
            wanted = np.isin(np.arange(start, start := start + len(block.lines)), rows)
            if wanted.any():
                block = block.take(wanted)
                text = pl.concat(block.read(self.people).get_columns())
                values = text.cast(pl.Float32, strict=False).replace(
                    -1.0, float("nan")
                )  # bcftools writes -1 for missing
                wrong = (values.is_null() & ~text.is_in(MISSING)) | ~values.fill_nan(None).is_between(-0.01, 2.01)
                if wrong.any():
                    first = wrong.arg_true()[0]
                    raise InputError(
                        f"{self.name}, line {block.lines[first % len(block.lines)]}: {text[first][:30]!r} is not a "
                        "dosage from 0 to 2. Write a missing one as NA, and check that this is the file of genotypes."
                    )
                yield values.to_numpy().reshape(len(self.people), -1)
            if start > rows[-1]:
                return
