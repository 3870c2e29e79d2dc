"""Loci as windows around significant variants, on one chromosome at a time."""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.io.region import Region
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.settings import ScanSettings

MHC = Region("6", 25_000_000, 34_000_000)  # covers it on GRCh37 and on GRCh38
IN_MHC = "in the MHC, whose long-range LD defeats fine-mapping; --keep-mhc fits it"
SHRINKAGE = 0.9
SMALLEST_WINDOW = 0.05  # of the greatest width; windows that still chain up are cut apart
MIN_USEFUL_OVERLAP_BP = 1_000_000
FAR = 2**61


@dataclass(frozen=True)
class Window:
    """A locus before it is fitted."""

    region: Region
    name: str
    trait: str | None = None
    note: str | None = None  #: how it came to differ from the usual
    skip: str | None = None  #: why it is not to be fitted


class Hits(NamedTuple):
    """The significant variants of one chromosome."""

    position: Integers
    strength: Floats

    def between(self, start: int, end: int) -> Hits:
        inside = (self.position >= start) & (self.position <= end)
        return Hits(self.position[inside], self.strength[inside])

    def __bool__(self) -> bool:
        return len(self.position) > 0


def name_of(region: Region, trait: str | None = None) -> str:
    return f"chr{region}" if trait is None else f"{trait}:chr{region}"


def find_windows(
    chromosome: str, hits: Hits, settings: ScanSettings, genome: Genome, trait: str | None
) -> list[Window]:
    """Disjoint windows, in order, that between them hold every hit."""
    widest = settings.max_width_bp
    if genome.overlap_bp >= MIN_USEFUL_OVERLAP_BP:
        widest = min(widest, genome.overlap_bp)
    half = min(settings.window_bp, widest // 2)
    stretches, windows = [(1, FAR)], []
    if chromosome == MHC.chromosome and not settings.keep_mhc:
        stretches = [(1, MHC.start - 1), (MHC.end + 1, FAR)]
        if hits.between(MHC.start, MHC.end):
            windows.append(Window(MHC, name_of(MHC, trait), trait, skip=IN_MHC))
    for stretch in stretches:
        for start, end, note in _shrunk(hits.between(*stretch), *stretch, half, widest):
            for region, cut in _within_blocks(Region(chromosome, start, end), hits, genome):
                windows.append(Window(region, name_of(region, trait), trait, cut or note))
    return sorted(windows, key=lambda window: window.region.start)


def _merged(hits: Hits, half: int) -> list[list[int]]:
    """Take the strongest hit, set aside all within its window, and repeat. Then join the windows that overlap."""
    leads: list[int] = []
    for position in hits.position[np.lexsort((hits.position, -hits.strength))].tolist():
        place = bisect(leads, position)
        if all(abs(position - lead) > half for lead in leads[max(place - 1, 0) : place + 1]):
            insort(leads, position)
    merged: list[list[int]] = []
    for lead in leads:
        if merged and lead - half <= merged[-1][1]:
            merged[-1][1] = lead + half
        else:
            merged.append([lead - half, lead + half])
    return merged


def _shrunk(
    hits: Hits, first: int, last: int, half: int, widest: int, note: str | None = None
) -> Iterator[tuple[int, int, str | None]]:
    for start, end in _merged(hits, half):
        start, end = max(start, first), min(end, last)
        if end - start <= widest:
            yield start, end, note
        elif (less := int(half * SHRINKAGE)) >= SMALLEST_WINDOW * widest:
            shrunk = f"windows shrunk to {less:,} bp on each side, to stay within {widest:,} bp"
            yield from _shrunk(hits.between(start, end), start, end, less, widest, shrunk)
        else:
            yield from _cut(hits, start, end, widest)


def _cut(hits: Hits, start: int, end: int, widest: int) -> Iterator[tuple[int, int, str]]:
    """Divide an unbroken run of hits at the widest gap in its middle half."""
    if end - start > widest:
        low, high = start + (end - start) // 4, end - (end - start) // 4
        points = np.sort(np.append(hits.between(low, high).position, [low, high]))
        gap = int(np.diff(points).argmax())
        middle = int(points[gap] + points[gap + 1]) // 2
        yield from _cut(hits, start, middle, widest)
        yield from _cut(hits, middle + 1, end, widest)
    elif hits.between(start, end):
        yield start, end, "cut from a longer run of significant variants, so a neighbour's signal may show in it"


def clipped_to_block(region: Region, position: int, genome: Genome) -> tuple[Region, str | None]:
    """The region, or else the part of it in the block of LD that best holds ``position``, with a note."""
    middle = genome.block_at(region.chromosome, (region.start + region.end) // 2)
    block = genome.block_at(region.chromosome, position)
    if block is None or (middle and middle.start <= region.start and region.end <= middle.end):
        return region, None
    part = Region(region.chromosome, max(region.start, block.start), min(region.end, block.end))
    return part, f"cut from {region} to fit the block of LD {block}"


def _within_blocks(region: Region, hits: Hits, genome: Genome) -> Iterator[tuple[Region, str | None]]:
    hits = hits.between(region.start, region.end)
    part, note = clipped_to_block(region, int(hits.position[hits.strength.argmax()]), genome)
    yield part, note
    for start, end in ((region.start, part.start - 1), (part.end + 1, region.end)):
        if hits.between(start, end):
            for rest, cut in _within_blocks(Region(region.chromosome, start, end), hits, genome):
                yield rest, cut or "what was left beside another block of LD, whose signals may show in it"


def fixed_window(region: Region, name: str, trait: str | None, genome: Genome) -> Window:
    """A region that was given, as far as one block of LD reaches."""
    part, note = clipped_to_block(region, (region.start + region.end) // 2, genome)
    return Window(part, name, trait, note)


def cis_window(trait: str, region: Region, settings: ScanSettings, genome: Genome) -> Window:
    middle = (region.start + region.end) // 2
    if region.chromosome == MHC.chromosome and MHC.start <= middle <= MHC.end and not settings.keep_mhc:
        return Window(region, trait, trait, skip=IN_MHC)
    return fixed_window(region, trait, trait, genome)


def genome_order(region: Region) -> tuple[int, str, int, int]:
    number = int(region.chromosome) if region.chromosome.isdecimal() else FAR
    return number, region.chromosome, region.start, region.end
