"""The prior on K, the number of causal variants: q_k = P(K = k)."""

from __future__ import annotations

import math
import os
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.priors.checks import SUM_TOLERANCE, numbers, positive, whole

MAX_FILE_BYTES = 1 << 20
_FAMILIES = {"poisson": "MEAN", "binomial": "PI", "beta-binomial": "A,B", "geometric": "MEAN", "fixed": "K"}
_FORMS = ", ".join(f"{family}:{parameters}" for family, parameters in _FAMILIES.items())
_USAGE = f"Write {_FORMS}, probabilities from k = 0 such as 0.2,0.5,0.3, or the name of a FINEMAP .k file."


@dataclass(frozen=True, init=False, repr=False)
class CountPrior:
    """A prior on the number of causal variants.

    ``CountPrior([0.2, 0.5, 0.3])`` gives q_0, q_1 and q_2, and rules out larger counts. Zeros are allowed anywhere.
    The Poisson and geometric priors have no last count, so each is cut at the number of variants and normalised.
    """

    family: str
    parameters: tuple[float, ...]
    warnings: tuple[str, ...] = field(compare=False)  #: what a fit under this prior should tell its reader

    def __init__(self, probabilities: ArrayLike) -> None:
        mass = _checked_mass(numbers(probabilities, "The count prior"), "The count prior")
        if abs(mass.sum() - 1) > SUM_TOLERANCE:
            raise InputError(
                f"The count prior sums to {mass.sum():.7g}, not 1. Give the probabilities of k = 0, 1, 2, … "
                "causal variants, or divide them by their sum."
            )
        self.__dict__.update(family="vector", parameters=tuple(mass.tolist()), warnings=())

    @classmethod
    def _of(cls, family: str, *parameters: float, warnings: tuple[str, ...] = ()) -> CountPrior:
        prior = cls.__new__(cls)
        prior.__dict__.update(family=family, parameters=parameters, warnings=warnings)
        return prior

    @classmethod
    def poisson(cls, mean: float) -> CountPrior:
        """A Poisson count, which does not depend on the width of the region."""
        return cls._of("poisson", positive(mean, "The Poisson prior's mean"))

    @classmethod
    def binomial(cls, pi: float) -> CountPrior:
        """Each variant is causal with probability ``pi``, independently of the others."""
        return cls._of("binomial", positive(pi, "The binomial prior's inclusion probability", below=1))

    @classmethod
    def beta_binomial(cls, a: float, b: float) -> CountPrior:
        """A binomial count whose inclusion probability has a Beta(a, b) prior."""
        return cls._of("beta-binomial", positive(a, "The beta-binomial's a"), positive(b, "The beta-binomial's b"))

    @classmethod
    def geometric(cls, mean: float) -> CountPrior:
        """A geometric count from k = 0: each count is mean / (1 + mean) times as likely as the one before."""
        return cls._of("geometric", positive(mean, "The geometric prior's mean"))

    @classmethod
    def fixed(cls, k: int) -> CountPrior:
        """Exactly ``k`` causal variants."""
        return cls._of("fixed", whole(k, "The fixed count"))

    @classmethod
    def from_finemap(cls, path: str | os.PathLike[str]) -> CountPrior:
        """Read FINEMAP's ``.k`` file: relative probabilities of k = 1, 2, …, which are normalised. q_0 is 0."""
        mass = _checked_mass(np.array([0.0, *_read_k_file(Path(path))]), str(path))
        if not mass.any():
            raise InputError(f"{path}: no count has any probability. Give those of 1, 2, … causal variants.")
        warning = (
            f"{path} is a FINEMAP prior, which has no k = 0: it assumes a signal, so the PIPs sum to 1 or more even "
            "where there is none. To allow for no signal, give probabilities from k = 0, such as 0.2,0.5,0.3."
        )
        warnings.warn(warning, stacklevel=2)
        return cls._of("vector", *(mass / math.fsum(mass)).tolist(), warnings=(Doubt(warning, "count_prior"),))

    @classmethod
    def parse(cls, spec: str) -> CountPrior:
        """Read a prior as the commands take it: ``poisson:1``, ``0.2,0.5,0.3`` or ``FILE.k``, for example."""
        text = spec.strip()
        if text.lower().endswith(".k"):
            return cls.from_finemap(text)
        name, colon, listed = text.rpartition(":")
        family = name.strip().lower().replace("_", "-")
        try:
            values = [float(value) for value in listed.strip(" []()").removesuffix(",").split(",")]
        except ValueError:
            values = []
        if values and not colon and "," in listed:  # a lone number could be a mean, a fixed count or q_0
            return cls(values)
        if family not in _FAMILIES or len(values) != len(_FAMILIES[family].split(",")):
            raise InputError(f"Cannot read the count prior {spec!r}. {_USAGE}")
        return getattr(cls, family.replace("-", "_"))(*values)

    @property
    def spec(self) -> str:
        """Text that :meth:`parse` turns back into an equal prior, with no need of a file."""
        listed = ",".join(repr(value).removesuffix(".0") for value in self.parameters)
        if self.family != "vector":
            return f"{self.family}:{listed}"
        return listed if len(self.parameters) > 1 else f"{listed},"

    @property
    def max_count(self) -> int | None:
        """The last count with any mass, or None where only the number of variants limits it."""
        if self.family == "vector":
            return int(np.flatnonzero(self.parameters)[-1])
        return int(self.parameters[0]) if self.family == "fixed" else None

    @property
    def length(self) -> int | None:
        """The length of the vector as given, or None for a named prior."""
        return len(self.parameters) if self.family == "vector" else None

    def log_pmf(self, max_count: int, n_variants: int) -> Floats:
        """log q_0 … log q_max_count. The q_k sum to 1 over 0 … ``n_variants``, whatever ``max_count`` is."""
        max_count, n_variants = whole(max_count, "max_count"), whole(n_variants, "n_variants")
        if (last := self.max_count) is not None and last > n_variants:
            raise InputError(
                f"The count prior puts mass on {last:,} causal variants, above the number of variants "
                f"({n_variants:,}). Give probability only to counts up to {n_variants:,}."
            )
        log_q = np.full(max_count + 1, -np.inf)
        possible = self._log_mass(min(max_count, n_variants), n_variants)[: max_count + 1]
        log_q[: len(possible)] = possible
        return log_q

    def pmf(self, max_count: int, n_variants: int) -> Floats:
        """q_0 … q_max_count: see :meth:`log_pmf`."""
        return np.exp(self.log_pmf(max_count, n_variants))

    def mean(self, n_variants: int) -> float:
        """E[K] in a region of ``n_variants``."""
        n_variants = whole(n_variants, "n_variants")
        if self.family == "binomial":
            return n_variants * self.parameters[0]
        if self.family == "beta-binomial":
            return n_variants * self.parameters[0] / sum(self.parameters)
        q = self.pmf(self._reach(n_variants), n_variants)
        return float(q @ np.arange(len(q)))

    def __repr__(self) -> str:
        shown = ", ".join(f"{value:g}" for value in self.parameters[:8]) + ", …" * (len(self.parameters) > 8)
        if self.family == "vector":
            return f"CountPrior([{shown}])"
        return f"CountPrior.{self.family.replace('-', '_')}({shown})"

    def _reach(self, n_variants: int) -> int:
        """A count beyond which a Poisson or geometric prior has under 1e-18 of its mass; or else the last count."""
        last = self.max_count
        return int(min(n_variants, 45 * (1 + self.parameters[0]) if last is None else last))

    def _log_mass(self, at_least: int, n: int) -> Floats:
        """log q_k from k = 0, as far as ``at_least`` unless the mass ends sooner."""
        first = self.parameters[0]
        if self.family == "vector":
            with np.errstate(divide="ignore"):
                return np.log(self.parameters) - math.log(math.fsum(self.parameters))
        if self.family == "fixed":
            return np.where(np.arange(at_least + 1) == first, 0.0, -np.inf)
        if self.family in ("poisson", "geometric"):
            k = np.arange(1.0, max(at_least, self._reach(n)) + 1)
            divisor = k if self.family == "poisson" else np.full_like(k, 1 + first)
            log_q = _from_log_ratios(math.log(first) - np.log(divisor))
            return log_q - np.logaddexp.reduce(log_q)
        k = np.arange(1.0, at_least + 1)
        if self.family == "binomial":
            log_none, log_odds = n * math.log1p(-first), np.log(first / (1 - first))
        else:  # products, since differences of log-gammas lose their digits where b is huge
            a, b = self.parameters
            log_none, log_odds = -np.log1p(a / (b + np.arange(n))).sum(), np.log((a + (k - 1)) / (b + (n - k)))
        return log_none + _from_log_ratios(np.log((n - k + 1) / k) + log_odds)


def as_count_prior(prior: CountPrior | str | ArrayLike) -> CountPrior:
    """Accept a prior, its ``spec`` or a vector of probabilities."""
    if isinstance(prior, CountPrior):
        return prior
    return CountPrior.parse(prior) if isinstance(prior, str) else CountPrior(prior)


def _from_log_ratios(log_ratios: Floats) -> Floats:
    """log(q_k / q_0) from k = 0, given log(q_k / q_(k−1)) from k = 1."""
    return np.concatenate([[0.0], np.cumsum(log_ratios)])


def _checked_mass(mass: Floats, name: str) -> Floats:
    for fault, found in (("a missing or infinite value", ~np.isfinite(mass)), ("negative mass", mass < 0)):
        if found.any():
            k = int(found.argmax())
            raise InputError(f"{name} has {fault} at k = {k} ({mass[k]:g}). Give probabilities of 0 or more.")
    return mass


def _read_k_file(path: Path) -> list[float]:
    remedy = "A .k file holds one line: the probabilities of 1, 2, … causal variants, such as 0.6 0.3 0.1."
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the count prior ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as plain UTF-8 text.") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES:,} bytes. {remedy}")
    if "." not in text and re.search(r"(?<![\d,])0,\d", text):
        raise InputError(f"{path}: its commas could be decimal commas. Use decimal points. {remedy}")
    lines = (line.partition("#")[0] for line in text.splitlines())
    rows = [row for line in lines if (row := re.findall(r"[^\s,;|\"']+", line))]
    if len(rows) > 1 and max(map(len, rows)) > 1:
        raise InputError(f"{path}: it has {len(rows)} lines, perhaps a title or a header. {remedy}")
    if any(re.search(r"(^|[,;])\s*[,;]\s*[\d.]", line) for line in text.splitlines()):
        raise InputError(f"{path}: a value is empty. Write 0 for a count that is ruled out.")
    try:
        return [float(value) for row in rows for value in row]
    except ValueError as error:
        raise InputError(f"{path}: not all values are numbers ({error}). {remedy}") from None
