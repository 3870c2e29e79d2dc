"""What the files of genotypes share: choosing people, reading in blocks, and taking haplotypes where there are any."""

from __future__ import annotations

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.io.ld.source import LDSource, Panel, could_be_proxies, rows_of
from finelocus.io.text import unreadable
from finelocus.ld import BLOCK_CELLS, GenotypeLD, HaplotypeLD, mean_imputed

MAX_GENOTYPES = 60_000_000_000  # people times variants in one locus, at a byte each
ALLELES_PER_SITE = 256  # a pgen or BGEN row is its record's place times this, plus the allele's number
UNTESTED_GENOTYPES = 1 << 27  # so many are always read; more only if the tested variants have more


class UnphasedError(Exception):
    """A file cannot give the haplotypes of some variant, so its genotypes must serve."""


class GenotypeSource(LDSource):
    """A file of genotypes. Subclasses list the people and variants, and read blocks."""

    kind = "genotypes"
    signs_known = True

    def _set_people(self, people: pl.Series) -> None:
        self.people = people  #: ids of the people kept, in file order
        self.n_people = self._people_in_file = len(people)
        self._kept = np.arange(len(people))

    def subset(self, people: NDArray[np.integer]) -> GenotypeSource:
        """The same source with only these people, given as rising indices into ``people``."""
        chosen = copy(self)
        chosen.people, chosen._kept, chosen.n_people = self.people.gather(people), self._kept[people], len(people)
        chosen.files, chosen.notes = list(self.files), list(self.notes)
        return chosen

    @abstractmethod
    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        """Successive blocks of kept people by variants: int8 calls (missing < 0) or float32 dosages (missing NaN)."""

    def _read_haplotypes(self, variants: pl.DataFrame) -> Iterator[NDArray[np.int8]]:
        """The same with two rows of 0 or 1 for each person, which are equal for a haploid one.

        Raises ``UnphasedError`` at a heterozygote of unknown phase, or at a dosage that is not a whole number: guessed
        haplotypes would weaken the LD of just those variants.
        """
        raise UnphasedError

    def blocks(self, variants: pl.DataFrame, *, phased: bool = False) -> Iterator[NDArray[Any]]:
        """Counts of the counted allele, people (or haplotypes) by variants, a few variants at a time."""
        if len(variants) * len(self.people) > MAX_GENOTYPES:
            raise InputError(
                f"{self.name}: {len(variants):,} variants of {len(self.people):,} people are over the limit of "
                f"{MAX_GENOTYPES:,} genotypes. Narrow the region, or keep fewer people."
            )
        done = 0
        try:
            for block in (self._read_haplotypes if phased else self._read)(variants):
                done += block.shape[1]
                yield block
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            raise unreadable(self.name, error) from error
        if done != len(variants):
            raise unreadable(self.name, ValueError(f"it gave {done} of {len(variants)} variants"))

    def room_beside(self, n_variants: int) -> int:
        return max(n_variants, UNTESTED_GENOTYPES // len(self.people))

    def load(self, variants: pl.DataFrame, untested: pl.DataFrame | None = None, *, phased: bool = True) -> Panel:
        untested = variants.clear() if untested is None else untested
        crc32 = 0 if self.is_large else None
        wanted = [np.zeros(0, bool)]

        def blocks() -> Iterator[NDArray[Any]]:
            """The untested variants come last, so that the rows of the others are one run."""
            nonlocal crc32
            tested, heterozygous = [], False
            for block in self.blocks(variants, phased=phased):
                crc32 = None if crc32 is None else zlib.crc32(np.ascontiguousarray(block.T).data, crc32)
                heterozygous = heterozygous or not phased or bool(np.any(block[::2] != block[1::2]))
                tested.append(_frequency(block, phased) if len(untested) else np.zeros(0))
                yield block
            if not heterozygous:  # inbred lines, or men's X: the second haplotype would only repeat the first
                raise UnphasedError
            frequencies = np.concatenate(tested)
            for block in self.blocks(untested, phased=phased) if len(untested) else ():
                wanted.append(could_be_proxies(_frequency(block, phased), frequencies))
                if wanted[-1].any():
                    yield block.T[wanted[-1]].T

        try:
            ld = (HaplotypeLD if phased else GenotypeLD).from_blocks(
                blocks(), len(variants) + len(untested), name=self.name
            )
        except UnphasedError:
            pass
        else:
            kept = np.concatenate(wanted)
            return Panel(ld, np.arange(len(variants)), np.where(kept, len(variants) + np.cumsum(kept) - 1, -1), crc32)
        return self.load(variants, untested, phased=False)

    @property
    def _block_width(self) -> int:
        return max(1, BLOCK_CELLS // max(len(self.people), 1))

    def _row_groups(self, variants: pl.DataFrame) -> Iterator[Integers]:
        rows = rows_of(variants)
        return (rows[start : start + self._block_width] for start in range(0, len(rows), self._block_width))


def _frequency(block: NDArray[Any], phased: bool) -> Floats:
    complete = block if block.min() >= 0 else mean_imputed(block.T, np.float32).T
    return complete.sum(axis=0, dtype=np.int32 if complete.dtype.kind == "i" else None) / (len(block) * (2 - phased))
