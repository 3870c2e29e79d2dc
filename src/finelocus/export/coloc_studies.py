"""Anything that can be colocalised, as a store of its signals."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.analysis.coloc_pairs import WINDOW, overlapping
from finelocus.analysis.coloc_signals import SignalBlock, signal_rows
from finelocus.errors import InputError
from finelocus.export.results import opened, study_fits
from finelocus.io.coloc_store import STORE, SignalStore, blocks_of, write_blocks
from finelocus.io.output import SUMMARY
from finelocus.io.published import PublishedFiles, open_published, published_in
from finelocus.io.published_blocks import IN_MEMORY, PublishedSignals
from finelocus.pipeline import Scan, is_scan
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit

Openable = Fit | JointFit | Scan | PublishedFiles | SignalStore


@dataclass(frozen=True, eq=False)
class ComparedStudy:
    """One side of a colocalisation."""

    name: str
    store: SignalStore
    regions: pl.DataFrame  #: the chromosome, start and end of all that was fine-mapped, with a signal or not
    fit_of: Callable[[str, str], Fit] | None = None  #: by locus and trait, unless the study is a published one
    warnings: list[str] = field(default_factory=list)


def named_sources(given: Sequence[Any]) -> list[tuple[str, Openable]]:
    """Open every input before any work is done. The first is one study; a later folder may stand for several."""
    named: dict[str, Openable] = {}
    for number, item in enumerate(given):
        sources = list(_sources(item, chr(ord("a") + min(number, 25))))
        if number == 0 and len({name for name, _ in sources}) > 1:
            raise InputError(f"{item} holds several studies, and the first input must be one. Name its file.")
        for name, source in sources[: None if number else 1]:
            others = [s for s in list(named.values())[1:] if isinstance(s, PublishedFiles)]
            if isinstance(source, PublishedFiles) and any(source.paths[0].samefile(s.paths[0]) for s in others):
                continue
            while name in named:
                name += f"_{len(named) + 1}"
            named[name] = source
    return list(named.items())


def _sources(item: Any, default: str) -> Iterator[tuple[str, Openable]]:
    files: list[Path] = []
    if isinstance(item, str | os.PathLike):
        path = Path(item)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a folder of results, or a file of published fine-mapping.")
        if path.suffix == Path(STORE).suffix:
            yield path.resolve().parent.name if path.name == STORE else path.stem, SignalStore(path)
            return
        if not path.is_dir():
            files = [path]
        elif not (is_scan(path) or (path / SUMMARY).exists() or (path / "variants.tsv").exists()):
            files = published_in(path)
    yield from ((published.name, published) for published in map(open_published, files))
    if not files:
        results, name = opened(item)
        yield name or default, results


def study_of(name: str, source: Openable, near: pl.DataFrame | None) -> ComparedStudy:
    """Signals that meet none of the windows in ``near`` may be left out."""
    if isinstance(source, PublishedFiles):
        signals = PublishedSignals(source, near)
        warnings = [f"{name} has PIPs and no Bayes factors, so its pairs have CLPP and no H0 to H4."]
        return ComparedStudy(name, _stored(signals.blocks()), signals.regions, None, warnings * (not source.effects))
    if isinstance(source, SignalStore):
        return ComparedStudy(name, source, source.index.select(WINDOW).unique())
    if isinstance(source, Scan):
        return _scan(name, source, near)
    fits = {trait or name: fit for fit, trait in study_fits(source)}
    regions = pl.concat(map(_span, fits.values()))
    locus = name if any(regions.null_count().row(0)) else _region_name(regions)
    store = _stored(blocks_of(signal_rows(fit, locus, trait) for trait, fit in fits.items()))
    return ComparedStudy(name, store, regions, lambda _, trait: fits[trait])


def _scan(name: str, scan: Scan, near: pl.DataFrame | None) -> ComparedStudy:
    loci = scan.loci.filter(status="ok")
    traits = dict(loci.select("locus", "trait").rows())

    def fits(locus: str) -> dict[str, Fit]:
        return {trait or name: fit for fit, trait in study_fits(scan.fit(locus), traits[locus])}

    if STORE in scan.summary["files"]:
        store = SignalStore(scan.folder / STORE)
    else:
        wanted = loci if near is None else loci.filter(overlapping(loci, near))
        names = wanted.filter(pl.col("n_signals") > 0).sort("chromosome", "start", "locus")["locus"]
        store = _stored(blocks_of(signal_rows(fit, at, trait) for at in names for trait, fit in fits(at).items()))
    lost = scan.loci.filter(status="failed")
    failed = (lost if near is None else lost.filter(overlapping(lost, near)))["locus"]
    more = f" and {len(failed) - 3:,} more" * (len(failed) > 3)
    warnings = [f"{name} has no fit of {', '.join(failed[:3])}{more}, so any signals there were not compared."]
    return ComparedStudy(name, store, loci.select(WINDOW), lambda at, trait: fits(at)[trait], warnings[: len(failed)])


def _stored(blocks: Iterable[SignalBlock]) -> SignalStore:
    file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
    write_blocks(file, blocks)
    return SignalStore(file)


def _span(fit: Fit) -> pl.DataFrame:
    used = fit.inputs.filter(fit.used)
    if used["chromosome"].drop_nulls().n_unique() > 1:
        raise InputError("A fit has variants on several chromosomes, so it is not one locus. Fit each region alone.")
    return used.select(pl.max("chromosome"), start=pl.min("position"), end=pl.max("position"))


def _region_name(regions: pl.DataFrame) -> str:
    return "{}:{}-{}".format(*regions.select(pl.first("chromosome"), pl.min("start"), pl.max("end")).row(0))
