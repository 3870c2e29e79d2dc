"""Build the loci of a plan. Those of one batch share one read of the genotypes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finelocus.errors import InputError
from finelocus.io.ld import GenotypeSource, LDSource
from finelocus.io.ld.source import rows_of
from finelocus.io.region import Region
from finelocus.io.sumstats import Sumstats
from finelocus.locus import Locus
from finelocus.pipeline.from_phenotypes import PEOPLE
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.plan import NUMBER, Plan, batch_name, region_of
from finelocus.pipeline.planning import stamped
from finelocus.prepare.build import build_locus
from finelocus.prepare.individuals import regression_locus
from finelocus.prepare.provenance import describe_input

MIN_SHARED_MATCH = 0.5  # of positions; with fewer, variants may have to be sought by id beyond the batch's span


class HeldGenotypes(GenotypeSource):
    """Some variants of a source, read once and kept."""

    def __init__(self, origin: GenotypeSource, variants: pl.DataFrame) -> None:
        super().__init__(origin.name, *origin.files)
        self._set_people(origin.people)
        self.notes, self._variants, self._blocks = list(origin.notes), variants, list(origin.blocks(variants))

    def _list_variants(self) -> pl.DataFrame:
        return self._variants

    def _read(self, variants: pl.DataFrame) -> Iterator[NDArray[Any]]:
        wanted, start = np.isin(rows_of(self._variants), rows_of(variants)), 0
        for block in self._blocks:
            columns = wanted[start : (start := start + block.shape[1])]
            if columns.any():
                yield block.T[columns][:, self._kept].T


class Reader:
    """Keeps the source of LD and the latest batch, so that a run of loci reopens nothing."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._batch: dict[int, tuple[pl.DataFrame, LDSource | None]] = {}
        self._verified: dict[str, tuple[int, int, int]] = {}

    def locus(self, number: int) -> Locus:
        row, options = self.plan.loci.row(number, named=True), self.plan.settings.locus
        region = region_of(row)
        table, shared = self._load(row["batch"])
        source = shared or self._genome.source(region)
        if self.plan.record["sumstats"] is None:
            phenotype, covariates = self._measurements(table[row["trait"]], source)
            assert isinstance(source, GenotypeSource)
            locus = regression_locus(source, phenotype, covariates, region, options, notes=self.plan.record["notes"])
        else:
            rows = table.filter(pl.col(NUMBER) == number).drop(NUMBER)
            known = tuple(variant for variant in options.condition_on if variant in rows["variant_id"])
            sumstats = Sumstats(rows, **self.plan.record["sumstats"])
            locus = build_locus(sumstats, source, replace(options, condition_on=known))
        self._verify(source)
        return locus

    @cached_property
    def _genome(self) -> Genome:
        return Genome(self.plan.record["files"])

    @cached_property
    def _people(self) -> pl.DataFrame:
        return self.plan.table(PEOPLE)

    def _load(self, batch: int) -> tuple[pl.DataFrame, LDSource | None]:
        if batch not in self._batch:
            self._batch.clear()
            table, loci = self.plan.table(batch_name(batch)), self.plan.loci.filter(batch=batch)
            self._batch[batch] = table, self._shared(table, loci) if len(loci) > 1 else None
        return self._batch[batch]

    def _shared(self, table: pl.DataFrame, loci: pl.DataFrame) -> LDSource | None:
        span = Region(loci["chromosome"][0], loci["start"][0], max(loci["end"]))
        source = self._genome.source(span)
        if not isinstance(source, GenotypeSource) or (variants := source.variants(span)).is_empty():
            return None
        if self.plan.record["sumstats"] is None:
            return HeldGenotypes(source, variants)
        matched = table["position"].is_in(variants["position"].implode()).sum() / len(table)
        return source.holding(variants) if matched >= MIN_SHARED_MATCH else None

    def _measurements(self, trait: pl.Series, source: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The trait and the covariates, in the order of this chromosome's people."""
        people = self._people.with_columns(trait=trait)
        if not source.people.equals(people["person"]):
            people = source.people.to_frame("person").join(people, on="person", how="left", maintain_order="left")
        covariates = people.drop("person", "trait")
        return people["trait"].to_numpy(), covariates.to_numpy() if covariates.width else None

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
