"""Build the loci of a plan. Those of one batch share one read of the genotypes."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.io.ld import GenotypeSource, LDSource
from finelocus.io.region import Region
from finelocus.io.sumstats import Sumstats
from finelocus.locus import Locus
from finelocus.pipeline.from_phenotypes import PEOPLE
from finelocus.pipeline.genome import Genome, stamped
from finelocus.pipeline.plan import EXCERPTS, NUMBER, Plan, batch_name, region_of
from finelocus.prepare.build import build_locus
from finelocus.prepare.excerpt import Excerpt
from finelocus.prepare.individuals import Regressions
from finelocus.prepare.provenance import describe_input
from finelocus.prepare.weights import weighted

MIN_SHARED_MATCH = 0.5  # of positions; with fewer, variants may have to be sought by id beyond the batch's span


@dataclass
class _Batch:
    table: pl.DataFrame  # of statistics, or of traits by person
    span: Region
    n_loci: int
    source: LDSource | None = None
    regressions: Regressions | None = None


class Reader:
    """Builds one study's loci. It keeps the source of LD and the latest batch, so a run of loci reopens nothing."""

    def __init__(self, plan: Plan, study: int = 0, genome: Genome | None = None, *, shares: bool = True) -> None:
        """Without ``shares``, each locus reads only its own genotypes, which suits a few scattered ones."""
        self.plan, self._place, self.study = plan, study, plan.studies[study]
        self._opened, self._shares = genome, shares
        self._batch: dict[int, _Batch] = {}
        self._verified: dict[str, tuple[int, int, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A stored fit is pickled with its reader, but with none of what that has read."""
        return Reader, (Plan(self.plan.folder, self.plan.record), self._place)

    def has(self, number: int) -> bool:
        """Whether the study has variants at a locus. In a joint scan, some may not."""
        return self.study.name is None or number in self._load(self.plan.loci["batch"][number]).table[NUMBER]

    def locus(self, number: int) -> Locus:
        with self.study.named_in_errors():
            return self._locus(number)

    def _locus(self, number: int) -> Locus:
        row, options = self.plan.loci.row(number, named=True), self.study.settings.locus
        batch, region, about = self._load(row["batch"]), region_of(row), self.plan.record["sumstats"]
        if not self._shares:
            batch = _Batch(batch.table, region, 1)
        if about is None:
            source = self._genome.source(region)
            assert isinstance(source, GenotypeSource)
            traits, covariates = self._measurements(batch.table, source)
            if batch.regressions is None:
                batch.regressions = Regressions(source, covariates, np.isfinite(traits).sum(axis=1) > 0, batch.span)
            phenotype = traits[:, batch.table.get_column_index(row["trait"])]
            locus = batch.regressions.locus(phenotype, region, options, notes=self.plan.record["notes"])
        else:
            batch.source = batch.source or self._shared(batch)
            source = batch.source or self._genome.source(region)
            rows = batch.table.filter(pl.col(NUMBER) == number).drop(NUMBER)
            known = tuple(variant for variant in options.condition_on if variant in rows["variant_id"])
            sumstats = Sumstats(rows, **(about if self.study.name is None else about[self._place]))
            locus = build_locus(sumstats, source, replace(options, condition_on=known))
        self._verify(source)
        weights = self.plan.record.get("weights")
        return weighted(locus, Excerpt(**weights), self.plan.work / EXCERPTS) if weights else locus

    @cached_property
    def _genome(self) -> Genome:
        return self._opened or Genome(self.study.files)

    @cached_property
    def _people(self) -> pl.DataFrame:
        return self.plan.table(PEOPLE)

    def _load(self, batch: int) -> _Batch:
        if batch not in self._batch:
            self._batch.clear()
            loci = self.plan.loci.filter(batch=batch)
            span = Region(loci["chromosome"][0], loci["start"][0], max(loci["end"]))
            self._batch[batch] = _Batch(self.plan.table(batch_name(batch, self._place)), span, len(loci))
        return self._batch[batch]

    def _shared(self, batch: _Batch) -> LDSource | None:
        """The genotypes of a batch, held for all its loci. Matrices are read by locus."""
        if batch.n_loci == 1 or self._genome.blocks:
            return None
        source = self._genome.source(batch.span)
        if not isinstance(source, GenotypeSource) or (variants := source.variants(batch.span)).is_empty():
            return source
        matched = batch.table["position"].is_in(variants["position"].implode()).sum() / len(batch.table)
        return source.holding(variants) if matched >= MIN_SHARED_MATCH else source

    def _measurements(self, traits: pl.DataFrame, source: GenotypeSource) -> tuple[Floats, Floats]:
        """The traits and the covariates, in the order of this chromosome's people."""
        people = self._people
        parts = traits.to_numpy(), people.drop("person").to_numpy() if people.width > 1 else np.empty((len(people), 0))
        if source.people.equals(people["person"]):
            return parts
        place = {person: row for row, person in enumerate(people["person"])}
        rows = [place.get(person, -1) for person in source.people]
        first, second = (np.vstack([part, np.full(part.shape[1], np.nan)])[rows] for part in parts)
        return first, second

    def _verify(self, source: LDSource) -> None:
        """Refuse LD that is not what the plan recorded. A file is hashed again only if it has been touched."""
        for path in map(os.path.abspath, source.files):
            state = os.stat(path)
            if self._verified.get(path) == (stamp := (state.st_size, state.st_mtime_ns, state.st_ctime_ns)):
                continue
            now = stamped(describe_input("ld", path))
            recorded = self.plan.record["ld_inputs"] + self.plan.record["inputs"]
            if (now["sha256"], now.get("modified")) not in {(f["sha256"], f.get("modified")) for f in recorded}:
                raise InputError(f"{path} has changed since the scan was planned. Restore it, or plan the scan again.")
            self._verified[path] = stamp
