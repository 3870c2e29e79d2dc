"""The choices that, with its input files, determine the results of a scan."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral
from statistics import NormalDist
from typing import Any

from finelocus.errors import InputError
from finelocus.fitting.arguments import checked_background
from finelocus.io.output import json_text
from finelocus.io.region import Region
from finelocus.model.correlation import checked_correlation
from finelocus.model.likelihood import Background
from finelocus.prepare.annotations import annotation_specs
from finelocus.prepare.options import LocusOptions
from finelocus.priors.checks import positive, whole
from finelocus.priors.count import CountPrior, as_count_prior
from finelocus.priors.effect import Normal, PiMOM, effect_prior_from_dict
from finelocus.priors.sharing import PatternPrior
from finelocus.results.settings import MCMC, Enumerate
from finelocus.saving.records import ENGINES

GENOME_WIDE_P = 5e-8
MIN_WIDTH_BP = 1000
#: The files and settings of which a joint scan may have a list, with one for each study.
PER_STUDY = (
    *("sumstats", "ld", "keep", "ld_variants", "columns", "trait"),
    *("n", "cases", "controls", "in_sample", "reference_size", "statistic", "min_maf", "min_info"),
)


@dataclass(frozen=True)
class ScanSettings:
    """As one study sees them. See :func:`finelocus.scan` for the meaning of each."""

    locus: LocusOptions = field(default_factory=LocusOptions)
    columns: Mapping[str, str | None] | None = None
    trait: str | None = None
    region: str | None = None
    covariate_names: Sequence[str] | None = None
    p_threshold: float | None = None
    window_bp: int = 1_500_000
    max_width_bp: int = 6_000_000
    cis_window_bp: int = 1_000_000
    keep_mhc: bool = False
    count_prior: CountPrior = field(default_factory=lambda: CountPrior.poisson(1))
    effect_prior: PiMOM | Normal | None = None
    r: float | None = None
    tau_factor: float = 1.0
    background: Background = "estimate"
    coverage: float = 0.95
    engine: MCMC | Enumerate | None = None
    seed: int = 0
    sensitivity: bool = True
    annotations: Sequence[str] | None = None
    names: Sequence[str] = ()  #: of the studies of a joint scan
    ancestries: bool = False
    sharing: float | None = None
    presence: float | None = None
    trait_correlation: Any = None

    def __post_init__(self) -> None:
        self.__dict__.update(
            {
                name: whole(getattr(self, name), name, least=MIN_WIDTH_BP)
                for name in ("window_bp", "max_width_bp", "cis_window_bp")
            },
            count_prior=as_count_prior(self.count_prior),
            annotations=annotation_specs(self.annotations) or None,
            background=checked_background(self.background),
            region=self.region and str(Region.parse(self.region)),
            coverage=positive(self.coverage, "coverage", below=1),
            p_threshold=None if self.p_threshold is None else positive(self.p_threshold, "p_threshold", below=1),
        )
        if not isinstance(self.effect_prior, PiMOM | Normal | None):
            raise InputError(f"effect_prior is {self.effect_prior!r}. Give PiMOM(...) or Normal(...).")
        if not isinstance(self.engine, MCMC | Enumerate | None):
            raise InputError(f"engine is {self.engine!r}. Give MCMC() or Enumerate().")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed is {self.seed!r}. Give a whole number, 0 or more.")
        if self.locus.match_by == "order":
            raise InputError("A scan cannot match variants by order. Leave out --match-by, or give position or id.")
        if self.locus.in_sample and self.locus.reference_size is not None:
            raise InputError("LD cannot be both in-sample and from a reference panel. Give only one of the two.")
        self._check_joint()

    def _check_joint(self) -> None:
        given = [name for name in ("sharing", "presence", "trait_correlation") if getattr(self, name) is not None]
        if not self.names:
            if given or self.ancestries:
                option = (given or ["ancestries"])[0].replace("_", "-")
                raise InputError(f"--{option} is for a joint scan. Give two or more files of statistics.")
            return
        if wrong := [name for name in given if (name == "presence") != self.ancestries]:
            raise InputError(f"{wrong[0]} is for {'traits' if self.ancestries else 'ancestries'}. Leave it out.")
        if self.r is not None and self.effect_prior is None:
            raise InputError("In a joint scan, tau follows each study's size or is fixed. Give a number for --tau.")
        if self.presence is not None:
            PatternPrior.for_ancestries(len(self.names), self.presence)
        if self.sharing is not None:
            PatternPrior.for_traits(len(self.names), self.sharing)
        if self.trait_correlation is not None:
            self.__dict__["trait_correlation"] = checked_correlation(self.trait_correlation, len(self.names)).tolist()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> ScanSettings:
        """From one flat set of keywords, which includes those of ``LocusOptions``."""
        of_locus = {item.name for item in fields(LocusOptions)}
        locus = LocusOptions(**{name: value for name, value in keywords.items() if name in of_locus})
        return cls(locus, **{name: value for name, value in keywords.items() if name not in of_locus})

    def record(self) -> dict[str, Any]:
        """As flat JSON."""
        own: dict[str, Any] = vars(self) | {
            "count_prior": self.count_prior.spec,
            "effect_prior": self.effect_prior and self.effect_prior.to_dict(),
            "engine": self.engine and {"name": type(self.engine).__name__, **asdict(self.engine)},
        }
        del own["locus"]
        return json.loads(json_text(asdict(self.locus) | own))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> ScanSettings:
        engine, effect = dict(record["engine"] or {}), record["effect_prior"]
        parts = {
            "engine": ENGINES[engine.pop("name")](**engine) if engine else None,
            "effect_prior": effect and effect_prior_from_dict(effect),
        }
        return cls.from_keywords({"background": 0.0, **record, **parts})  # format 1 had none

    @property
    def threshold(self) -> float:
        """The p-value below which a variant is significant."""
        return self.p_threshold or GENOME_WIDE_P

    @property
    def threshold_z(self) -> float:
        return -NormalDist().inv_cdf(self.threshold / 2)


@dataclass(frozen=True)
class ScanStudy:
    """One of the studies of a scan. Only those of a joint scan have a name."""

    name: str | None
    files: Mapping[str, str]  #: by role
    settings: ScanSettings

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.says(str(error))) from None

    def says(self, message: str) -> str:
        return message if self.name is None else f"{self.name}: {message}"


def by_study(values: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Files or settings as each of so many studies sees them."""
    listed = {name: values[name] for name in PER_STUDY if isinstance(values.get(name), list | tuple)}
    for name, each in listed.items():
        if len(each) not in (1, count):
            raise InputError(f"{name} has {len(each)} values for {count} studies. Give one for all, or one for each.")
    return [{**values, **{name: each[place % len(each)] for name, each in listed.items()}} for place in range(count)]


def of_all_studies(each: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The inverse of ``by_study``."""
    listed = [name for name in PER_STUDY if len(each) > 1 and any(name in own for own in each)]
    return {**each[0], **{name: [own.get(name) for own in each] for name in listed}}
