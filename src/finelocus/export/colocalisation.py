"""Colocalise finished results: every signal of one against every overlapping signal of others."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from finelocus.analysis.coloc import (
    COLUMNS,
    SIGNAL_A,
    ColocPriors,
    LearnedSharing,
    best_genes,
    learn_p12,
    with_posteriors,
)
from finelocus.analysis.coloc_pairs import compare_blocks, meets, on_one_axis, overlapping, pair_table
from finelocus.analysis.coloc_signals import SignalBlock
from finelocus.errors import InputError
from finelocus.export.coloc_studies import ComparedStudy, named_sources, study_of
from finelocus.io.output import check_folder, column_types, staged
from finelocus.matching.match import builds_differ
from finelocus.pipeline import LEARNED
from finelocus.saving.records import REPORT

KIND = "colocalisation"
PAIRS, GENES = "coloc.tsv", "best_genes.tsv"
MIN_MATCHED = 0.05  # of the variants that two studies could share; chance alone matches under 0.01
MIN_JUDGED = 20  # variants, for that share to mean anything
FEW_PAIRS = 30  # for learning p12
BUILDS = "The eQTL Catalogue, FinnGen and GTEx are on GRCh38."
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Colocalisation:
    """The pairs of signals between a first study and the others."""

    studies: list[ComparedStudy]
    table: pl.DataFrame  #: COLUMNS, with the sums behind them and each signal's place in its study's store
    priors: ColocPriors  #: as given; a learned p12 is in the table
    learned: dict[str, LearnedSharing | None]  #: for each of the other studies
    is_learned: bool
    warnings: list[str]

    @property
    def pairs(self) -> pl.DataFrame:
        """``coloc.tsv``."""
        return self.table.select(COLUMNS)

    @cached_property
    def best_genes(self) -> pl.DataFrame:
        """``best_genes.tsv``."""
        first = self.studies[0]
        signals = first.store.index.with_columns(pl.col("trait").fill_null(first.name), study=pl.lit(first.name))
        signals = signals.sort(*_in_order("chromosome"), "start", "locus", "trait", "signal")
        return best_genes(signals.select(pl.all().name.suffix("_a")).select(SIGNAL_A), self.table)

    def save(
        self, folder: str | os.PathLike[str], *, report: bool = True, overwrite: bool = False, genes: Any = None
    ) -> None:
        """Write the tables, ``summary.json`` and ``report.html``."""
        names, tables = [study.name for study in self.studies], {PAIRS: self.pairs, GENES: self.best_genes}
        digest = hashlib.sha256(self.table.select("log_sum_a", "log_sum_b").to_numpy().round(3).tobytes())
        made_from = {"studies": names, "signals": digest.hexdigest()}
        with staged(folder, KIND, made_from=made_from, overwrite=overwrite) as stage:
            for name, table in tables.items():
                stage.write(name, table)
            stage.summary = {
                "studies": names,
                "n_pairs": len(self.table),
                "priors": asdict(self.priors) | {"p12": LEARNED} if self.is_learned else asdict(self.priors),
                "learned": {name: found and asdict(found) for name, found in self.learned.items()},
                "warnings": self.warnings,
                "columns": {name.removesuffix(".tsv"): column_types(table) for name, table in tables.items()},
            }
            if report:
                from finelocus.report.coloc import render_coloc  # jinja2 is slow to import

                sources = {study.name: (study.store.block, study.fit_of) for study in self.studies}
                stage.write(REPORT, render_coloc(self.table, self.best_genes, sources, stage.summary, genes))


def colocalise(
    a: Any,
    b: Any,
    *more: Any,
    p1: float = ColocPriors.p1,
    p2: float = ColocPriors.p2,
    p12: float | str = ColocPriors.p12,
    out: str | os.PathLike[str] | None = None,
    **save_options: Any,
) -> pl.DataFrame:
    """Test every signal of ``a`` against every overlapping signal of the others. Returns the table of ``coloc.tsv``.

    Parameters
    ----------
    a, b, more
        Each is a ``Fit``, ``JointFit`` or ``Scan``, the folder of one, or a file of published fine-mapping.
    p1, p2, p12
        The prior probability that a variant is causal in ``a`` only, in the other study only, and in both.
        ``p12="learned"`` estimates it for each of the other studies, from its pairs.
    out
        A folder for the tables and the report. With it go the options ``report``, ``genes`` and ``overwrite``.
    """
    if save_options and out is None:
        raise InputError(f"{', '.join(save_options)} has no effect without out. Give a folder, or leave it out.")
    found = compare_studies([a, b, *more], p1=p1, p2=p2, p12=p12)
    if out is not None:
        found.save(out, **save_options)
    for warning in found.warnings:
        logger.warning("%s", warning)
    return found.pairs


def check_destination(folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Raise InputError now if the folder could not take a colocalisation."""
    check_folder(folder, KIND, [PAIRS, GENES], overwrite=overwrite)


def compare_studies(
    given: Sequence[Any],
    *,
    p1: float = ColocPriors.p1,
    p2: float = ColocPriors.p2,
    p12: float | str = ColocPriors.p12,
    starting: Callable[[str], None] = lambda name: None,
) -> Colocalisation:
    """``starting`` is told the name of each study as its turn comes."""
    if isinstance(p12, str) and p12 != LEARNED:
        raise InputError(f"p12 is {p12!r}. Give a probability such as 1e-5, or {LEARNED}.")
    priors = ColocPriors(p1, p2, ColocPriors.p12 if isinstance(p12, str) else p12)
    (name, source), *others = named_sources(given)
    first = study_of(name, source, None)
    studies, tables, learned, apart = [first], [], {}, []
    warnings = [*first.warnings, *[f"{name} has no signal to compare."] * first.store.index.is_empty()]
    for name, source in others:
        starting(name)
        studies.append(other := study_of(name, source, first.store.index))
        sums = _sums(first, other)
        learned[name] = found = learn_p12(sums, priors)
        tables.append(with_posteriors(sums, replace(priors, p12=found.p12) if found and p12 == LEARNED else priors))
        warnings += other.warnings + _doubts(first, other, tables[-1], found, p12 == LEARNED)
        if len(first.regions) and len(other.regions) and not overlapping(first.regions, other.regions).any():
            apart.append(other)
    if len(apart) == len(others):
        _refuse_apart(first, apart[0])
    return Colocalisation(studies, pl.concat(tables), priors, learned, p12 == LEARNED, warnings)


def _sums(a: ComparedStudy, b: ComparedStudy) -> pl.DataFrame:
    """Holds one block of B at a time, and the few of A that it meets."""
    block_of_a, parts, counts = lru_cache(4)(a.store.block), [], np.zeros(2, int)
    blocks_a, blocks_b = (study.store.index["block"].to_numpy() for study in (a, b))
    windows_a, windows_b = on_one_axis(a.store.index, b.store.index)
    for number in np.unique(blocks_b[meets(*windows_b, *windows_a)]):
        theirs, windows = b.store.block(number), windows_b[:, slice(*np.searchsorted(blocks_b, [number, number + 1]))]
        for own in np.unique(blocks_a[meets(*windows_a, *windows)]):
            ours = block_of_a(own)
            if not counts.any():
                _check_comparable(ours, theirs, a.name, b.name)
            sums, *found = compare_blocks(ours, theirs)
            parts.append(sums.with_columns(block_a=own, block_b=number))
            counts += found
    matched, possible = counts
    if possible >= MIN_JUDGED and matched < MIN_MATCHED * possible:
        _refuse_builds((a.name, b.name), f"overlap, but only {matched:,} of {possible:,} variants there match")
    table = pair_table(parts).with_columns(
        pl.col("trait_a").fill_null(a.name),
        pl.col("trait_b").fill_null(b.name),
        study_a=pl.lit(a.name),
        study_b=pl.lit(b.name),
    )
    order = (f"{name}_{side}" for side in "ab" for name in ("start", "locus", "trait", "signal"))
    table = table.with_columns(gene=pl.coalesce("gene_b", "trait_b"))
    return table.sort(*_in_order("chromosome_a"), *order)


def _in_order(chromosome: str) -> tuple[pl.Expr, str]:
    return pl.col(chromosome).cast(pl.Float64, strict=False).fill_null(np.inf), chromosome


def _check_comparable(a: SignalBlock, b: SignalBlock, *names: str) -> None:
    """Variants that came without ids are numbered, and numbers mean the same only in lists of one length."""
    ids, other_ids = a.variants["variant_id"], b.variants["variant_id"]
    numbered = ids.str.contains(r"^\d+$").all() and other_ids.str.contains(r"^\d+$").all()
    if a.is_placed and b.is_placed:
        if not numbered and builds_differ(a.variants, b.variants):
            _refuse_builds(names, "have the same variant ids at different positions")
    elif not ids.is_in(other_ids.implode()).any() or (numbered and ids.cast(int).max() != other_ids.cast(int).max()):
        raise InputError(
            f"The variants of {' and '.join(names)} cannot be matched: one has no positions, and their ids differ. "
            "Fit both with chromosomes and positions, or with the same ids."
        )


def _refuse_builds(names: Sequence[str], evidence: str) -> None:
    raise InputError(
        f"{' and '.join(names)} {evidence}, so they are probably on different genome builds. "
        f"Lift one over to the other's build, and fit it again. {BUILDS}"
    )


def _refuse_apart(a: ComparedStudy, b: ComparedStudy) -> None:
    raise InputError(
        f"{a.name} and {b.name} do not overlap: the first covers {_extent(a.regions)}, and the second "
        f"{_extent(b.regions)}. Give results for the same regions, on the same genome build. {BUILDS}"
    )


def _extent(regions: pl.DataFrame) -> str:
    chromosome, start, end = regions.sort(*_in_order("chromosome"), "start").row(0)
    return f"{chromosome}:{start}-{end}" + f" and {len(regions) - 1:,} more" * (len(regions) > 1)


def _doubts(
    a: ComparedStudy, b: ComparedStudy, table: pl.DataFrame, found: LearnedSharing | None, learning: bool
) -> list[str]:
    doubts = [f"No signal of {b.name} overlaps one of {a.name}."] * (table.is_empty() and len(a.store.index) > 0)
    if learning and len(table) and (found is None or found.n_pairs < FEW_PAIRS):
        count = found.n_pairs if found else 0
        doubts.append(f"Only {count} of {b.name}'s pairs could inform p12, so the value used leans on the default.")
    doubted = table.filter(pl.col("clpp").is_not_null(), pl.coalesce("doubt_a", "doubt_b").is_not_null())
    if len(doubted):
        loci = ", ".join(doubted["locus_a"].unique(maintain_order=True).head(3))
        doubts.append(f"{len(doubted):,} of {b.name}'s pairs rest on a doubtful fit, as at {loci}. See their notes.")
    return doubts
