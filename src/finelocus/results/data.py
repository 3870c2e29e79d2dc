"""What a fit keeps of its data: the columns that describe the variants, and the way back to the loci."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.ld_report import LDCheck
from finelocus.locus import Locus
from finelocus.matching.union import align
from finelocus.model.stack import Stack
from finelocus.model.study import CheckedStudy, prepare, with_close_proxies
from finelocus.priors.sharing import PatternPrior

if TYPE_CHECKING:
    import polars as pl

MAX_PICKLED_CELLS = 4096**2  # of an LD matrix
DESCRIBED = ("variant_id", "chromosome", "position", "effect_allele", "other_allele")


@dataclass(frozen=True, eq=False)
class InputColumns:
    """A row per input variant. It becomes a table only when asked, as polars is slow to import."""

    described: pl.DataFrame | None
    has_ids: bool  # or else ``variant_id`` is only a number
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)  # further columns, which go first

    @cached_property
    def table(self) -> pl.DataFrame:
        import polars as pl

        if self.described is not None and not self.arrays:
            return self.described
        columns = {name: a.tolist() if a.dtype == object else a for name, a in self.arrays.items()}
        table = pl.DataFrame(columns, nan_to_null=True)
        if self.described is not None:
            table = table.hstack(self.described.drop(table.columns, strict=False))
        given = {name: pl.col(name) if name in table.columns else pl.lit(None) for name in DESCRIBED}
        given["variant_id"] = given["variant_id"].cast(pl.String).fill_null(pl.int_range(pl.len()).cast(pl.String))
        return table.with_columns(c.cast(int if name == "position" else str).alias(name) for name, c in given.items())


@dataclass(frozen=True)
class RecordedFiles:
    """Reads a locus again from the files that its provenance records, if they are unchanged."""

    provenance: dict[str, Any]

    def __call__(self) -> Locus:
        from finelocus.prepare.read import reread

        locus = reread(self.provenance)
        locus.provenance = dict(self.provenance)
        return locus


@dataclass(frozen=True, eq=False)
class FitData:
    """The studies behind a fit: each a Locus, or something picklable that reads it when more samples are needed."""

    loci: tuple[Locus | Callable[[], Locus], ...]
    names: tuple[str, ...] = ("",)

    @cached_property
    def checked(self) -> list[tuple[CheckedStudy, LDCheck]]:
        """Each study, checked against its LD and repaired."""
        return [prepare(_read(locus, name)) for locus, name in zip(self.loci, self.names, strict=True)]

    @property
    def studies(self) -> list[CheckedStudy]:
        return [study for study, _ in self.checked]

    @cached_property
    def with_proxies(self) -> CheckedStudy:
        """The only study, with the untested variants that are close proxies of its signals."""
        return with_close_proxies(self.studies[0])

    @cached_property
    def stack(self) -> Stack:
        """The studies with their variants matched."""
        stack = Stack(self.studies, self.names, align([study.locus for study in self.studies], self.names))
        stack.check_shared()
        return stack

    def __getstate__(self) -> dict[str, Any]:
        """A large matrix stays behind, and the copy depends on the input files as a saved fit does."""
        loci = tuple(
            RecordedFiles(locus.provenance)
            if isinstance(locus, Locus)
            and locus.ld.source.doubles.size + locus.ld.source.singles.size > MAX_PICKLED_CELLS
            else locus
            for locus in self.loci
        )
        return {"loci": loci, "names": self.names}


def _read(locus: Locus | Callable[[], Locus], name: str) -> Locus:
    try:
        return locus if isinstance(locus, Locus) else locus()
    except InputError as error:
        about = f"{name}: " if name else ""
        raise InputError(
            f"{about}The saved samples cannot give this result, so the inputs are needed. {error}"
        ) from None


@dataclass(frozen=True, eq=False)
class Design:
    """How several studies are joined."""

    kind: Literal["traits", "ancestries"]
    names: tuple[str, ...]
    sharing: float  # ``sharing`` for traits, ``presence`` for ancestries
    trait_correlation: Floats
    by_sample_size: bool  # whether the effect prior is the first study's, and scales to each other's n
    warnings: tuple[str, ...] = ()

    @property
    def pattern_prior(self) -> PatternPrior:
        build = PatternPrior.for_traits if self.kind == "traits" else PatternPrior.for_ancestries
        return build(len(self.names), self.sharing)
