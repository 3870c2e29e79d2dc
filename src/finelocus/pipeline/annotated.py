"""A scan with annotations: a first pass under even weights, what is learnt from it, and the weights of the second."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from finelocus.analysis.enrichment import MAX_ROWS, Enrichments, Lesson, prior_shares
from finelocus.analysis.held_out import MIN_LOCI, HeldOut, learnt_from
from finelocus.arrays import Flags, Floats, Integers, Singles
from finelocus.errors import InputError
from finelocus.io.annotations import Spans
from finelocus.io.output import json_text, write_whole
from finelocus.io.region import Region
from finelocus.matching.match import identities
from finelocus.pipeline.plan import EXCERPTS, Plan, region_of
from finelocus.pipeline.set_aside import TRAITS
from finelocus.pipeline.tables import Result, whole_fit
from finelocus.prepare.annotations import Annotations
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.results.settings import MCMC
from finelocus.saving.records import archive

FOLDS = 10  # runs of neighbouring loci, so that few overlap another fold
MIN_SIGNAL = 0.5  # the probability of a causal variant, for a locus to teach
FIRST_PASS_SWEEPS = 2000
MAX_LESSONS, MAX_CELLS = 3000, 100_000_000  # the values of all lessons together take 400 MB
SCHEMA = {"annotation": pl.String, "log_enrichment": pl.Float64, "se": pl.Float64}

AnyFit = TypeVar("AnyFit", bound=Result)


def first_pass_engine(engine: MCMC | None) -> MCMC:
    """The first pass is the same as a plain scan's at most loci, and is cut short at the few that cost the most."""
    engine = engine or MCMC()
    return replace(engine, max_sweeps=min(engine.max_sweeps, max(FIRST_PASS_SWEEPS, engine.chains)))


@dataclass(frozen=True, eq=False)
class Unannotated:
    """What is kept of a fit without annotations. Each array is by variant."""

    pip: Floats
    credible_set: Floats  #: NaN for a variant in none
    prior: Floats
    weights: Floats  #: 1, unless the user gave some

    @classmethod
    def of(cls, fit: Fit) -> Unannotated:
        in_set = np.full(len(fit.pip), np.nan)
        for number, credible_set in enumerate(fit.credible_sets, 1):
            in_set[credible_set.members] = number
        weights = np.ones(len(fit.pip)) if fit.settings.weights is None else fit.settings.weights
        return cls(fit.pip.astype(np.float32).astype(float), in_set, prior_shares(fit), weights)

    def weights_under(self, enrichments: Enrichments, values: Singles) -> Floats:
        return self.weights * enrichments.ratios(values, self.prior)

    def beside(self, result: AnyFit) -> AnyFit:
        """The result, with the columns ``pip_even`` and ``credible_set_even``."""
        if isinstance(result, JointFit):
            return replace(result, combined=self.beside(result.combined))
        columns = [pl.Series("pip_even", self.pip), pl.Series("credible_set_even", self.credible_set, nan_to_null=True)]
        inputs = result.inputs.with_columns(columns[0], columns[1].cast(pl.Int64))
        return replace(result, input_columns=replace(result.input_columns, described=inputs, arrays={}))


class Annotator:
    """The annotations of one plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.annotations = Annotations.from_record(plan.record["annotations"], plan.work / EXCERPTS)
        self.names = self.annotations.useful
        fitted = plan.loci["batch"].is_not_null().to_numpy()
        self._folds = (np.cumsum(fitted) - 1) * FOLDS // fitted.sum()

    @cached_property
    def traits(self) -> dict[str, Region]:
        return {trait: Region(*place) for trait, *place in self.plan.table(TRAITS).iter_rows()}

    def _values(self, number: int, variants: pl.DataFrame) -> Singles:
        return self.annotations.values(variants, self.traits.get(self.plan.loci["trait"][number]), self.names)

    def keep(self, number: int, result: Result) -> None:
        """Store a locus's first pass. LD that fails its check invents signals, so such a locus teaches nothing."""
        fit = whole_fit(result)
        arrays = dict(vars(Unannotated.of(fit)))
        if fit is not result:  # a single study's variants are those of its locus
            identities(fit.inputs).write_parquet(buffer := io.BytesIO())
            arrays["variants"] = np.frombuffer(buffer.getvalue(), np.uint8)
        if fit.ld_check.verdict != "fail" and 1 - fit.posterior.counts[0] >= MIN_SIGNAL:
            lesson = Lesson.of(fit, self._values(number, fit.inputs))
            arrays |= {f"lesson.{name}": array for name, array in vars(lesson).items()}
        write_whole(self.plan.first_pass_file(number), archive(arrays))

    def _kept(self, number: int, kind: Any, prefix: str = "") -> Any:
        path = self.plan.first_pass_file(number)
        try:
            with np.load(path) as arrays:
                if kind is pl.DataFrame:
                    return pl.read_parquet(arrays["variants"].tobytes())
                names = [prefix + field.name for field in fields(kind)]
                return kind(*(arrays[name] for name in names)) if names[0] in arrays else None
        except (OSError, ValueError, zipfile.BadZipFile):
            raise InputError(
                f"{path} is missing or damaged. Delete it if it is there, and run the scan again."
            ) from None

    def second_pass(self, number: int, variants: pl.DataFrame | None, fitted: Callable[..., Result]) -> Result:
        """``fitted`` fits the locus under some ``weights``. A joint scan gives no ``variants``."""
        enrichments = self.learnt.by_fold[self._folds[number]]
        if enrichments is None or not self.learnt.helps:
            result = fitted()
            return Unannotated.of(whole_fit(result)).beside(result)
        if not self.plan.first_pass_file(number).exists():  # it failed then, or this scan has another count prior
            self.keep(number, fitted(rough=True))
        first = self._kept(number, Unannotated)
        values = self._values(number, self._kept(number, pl.DataFrame) if variants is None else variants)
        return first.beside(fitted(weights=first.weights_under(enrichments, values)))

    def learn(self) -> None:
        """Learn from the first pass, and store the result. In a very large scan, a random share of loci teaches."""
        most, lessons = min(MAX_LESSONS, MAX_CELLS // MAX_ROWS // len(self.names)), dict[int, Lesson]()
        for number in np.random.default_rng(0).permutation(len(self.plan.loci)).tolist():
            known = len(lessons) < most and self.plan.first_pass_file(number).exists()
            if known and (lesson := self._kept(number, Lesson, "lesson.")):
                lessons[number] = lesson
        numbers = np.array(list(lessons), np.int64)
        teachers = [self._apart(numbers, self._fold_spans(fold)) for fold in range(FOLDS)]
        learnt = HeldOut.learn(list(lessons.values()), self._folds[numbers], teachers)
        failed = sum(not self.plan.has_had_turn(number) for number in self.plan.loci.drop_nulls("batch")["number"])
        record = {"loci": numbers, "n_failed": failed, "learnt": learnt.record()}
        write_whole(self.plan.enrichment_file, json_text(record).encode())

    def _fold_spans(self, fold: int) -> Spans:
        loci = self.plan.loci.filter(self._folds == fold).drop_nulls("batch")
        return Spans.of(map(region_of, loci.iter_rows(named=True)))

    def _apart(self, numbers: Integers, spans: Spans) -> Flags:
        return ~spans.overlap(self.plan.loci[numbers], "start", "end")

    @cached_property
    def _record(self) -> dict[str, Any]:
        return json.loads(self.plan.enrichment_file.read_bytes())

    @cached_property
    def learnt(self) -> HeldOut:
        return HeldOut.from_record(self._record["learnt"])

    def learnt_apart_from(self, spans: Spans) -> Enrichments | None:
        """Enrichments to which no locus that overlaps these stretches gave anything."""
        numbers = np.array(self._record["loci"], np.int64)
        if (apart := self._apart(numbers, spans)).all():
            return self.learnt.overall
        for fold, enrichments in enumerate(self.learnt.by_fold):
            if apart[self._apart(numbers, self._fold_spans(fold))].all() and enrichments:
                return enrichments
        return learnt_from([self._kept(number, Lesson, "lesson.") for number in numbers[apart]])

    def table(self) -> pl.DataFrame:
        """``enrichment.tsv``. Its numbers are null if there were too few loci."""
        overall, unknown = self.learnt.overall, [None] * len(self.names)
        columns = (overall.log_enrichment, overall.se) if overall else (unknown, unknown)
        return pl.DataFrame(dict(zip(SCHEMA, (self.names, *columns), strict=True)), SCHEMA)

    def summary(self) -> dict[str, Any]:
        """With a ``note`` that says in words whether the weights were used."""
        learnt, n_loci, specs = self.learnt, len(self._record["loci"]), self.plan.settings.annotations or ()
        given = ", ".join(specs[:3]) + f" and {len(specs) - 3} more" * (len(specs) > 3)
        gain = f"the held-out gain in log evidence is {learnt.gain:.1f} ± {learnt.gain_se:.1f}, from {n_loci:,} loci"
        even = [fold for fold, own in enumerate(learnt.by_fold) if own is None]
        n_even = np.isin(self._folds, even)[self.plan.loci["batch"].is_not_null().to_numpy()].sum()
        if learnt.helps:
            note = f"The annotations were used: {gain}."
            note += f" {n_even:,} loci kept even weights, as too few others lie apart from them." * bool(n_even)
        elif n_loci < MIN_LOCI or len(even) == FOLDS or not (learnt.gain or learnt.gain_se):
            note = (
                f"Too few loci to learn from {given}, so the weights stay even: {n_loci:,} have a signal and LD that "
                f"did not fail its check, and each needs {MIN_LOCI} such that do not overlap it. Scan more of the "
                "study, or give --weights."
            )
        else:
            note = (
                f"The annotations ({given}) do not predict which variants are causal, so the weights stay even: {gain},"
                f" and {learnt.needed:.1f} is needed. If you expected more, check their genome build."
            )
        if failed := self._record["n_failed"]:
            note += f" {failed:,} loci failed in the first pass; to learn from them too, start again with --overwrite."
        numbers = {"held_out_gain": learnt.gain, "held_out_gain_se": learnt.gain_se, "n_loci": n_loci}
        return {"used": learnt.helps, **numbers, "note": note}
