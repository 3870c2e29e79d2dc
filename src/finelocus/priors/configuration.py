"""The prior on configurations: P(C) = q_k · r(C | k), where r shares q_k among the sets of k variants."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.priors.checks import SUM_TOLERANCE, numbers, whole
from finelocus.priors.count import CountPrior, as_count_prior

Members = tuple[int, ...]

NEGLIGIBLE_MASS = 1e-18  # counts with less cannot change an inclusion probability in double precision
MAX_CELLS = 100_000_000  # variants times counts in the table behind weighted inclusion probabilities: 800 MB


def checked_weights(weights: ArrayLike, n_variants: int, name: str = "weights") -> Floats:
    """One finite weight of 0 or more per variant, not all 0, as a new array. Only their ratios matter."""
    values = numbers(weights, name)
    if len(values) != n_variants:
        raise InputError(f"{name} has {len(values):,} values for {n_variants:,} variants. Give one per variant.")
    for fault, found in (("missing or infinite", ~np.isfinite(values)), ("negative", values < 0)):
        if found.any():
            raise InputError(
                f"{name}: {found.sum():,} {fault}, first at variant {found.argmax()}. Give every variant a positive "
                "weight, or 0 to exclude it."
            )
    if not values.any():
        raise InputError(f"{name} are all zero, which excludes every variant. Give some a positive weight.")
    return values


def log_elementary_symmetric(weights: ArrayLike, max_count: int) -> Floats:
    """log e_0 … log e_max_count, where e_k sums the product of the weights over every set of k variants."""
    log_weights, log_e = _log(weights), np.full(max_count + 1, -np.inf)
    for k, prefixes in enumerate(_log_prefix_sums(log_weights, min(max_count, len(log_weights)))):
        log_e[k] = prefixes[-1]
    return log_e


def _log(values: ArrayLike) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, np.float64))


def _log_running_sums(log_terms: Floats) -> Floats:
    """The log of the sum of the first j terms, for j from 0 to their number."""
    return np.concatenate([[-np.inf], np.logaddexp.accumulate(log_terms)])


def _log_prefix_sums(log_weights: Floats, max_count: int) -> Iterator[Floats]:
    """For each k from 0, log e_k of the first j weights, for every j. Nothing is subtracted, so no digit is lost."""
    prefixes = np.zeros(len(log_weights) + 1)
    yield prefixes
    for _ in range(max_count):
        prefixes = _log_running_sums(log_weights + prefixes[:-1])
        yield prefixes


def _weighted_inclusion(weights: Floats, q: Floats) -> Floats:
    """Σ_k q_k P(j ∈ C | k) under product weights: the sum over a of the chance that j is the a-th member of C."""
    last, log_weights = len(q) - 1, _log(weights)
    if last * len(weights) > MAX_CELLS:
        raise InputError(
            f"Weighted inclusion probabilities for up to {last:,} causal variants among {len(weights):,} are over the "
            f"limit of {MAX_CELLS:,} for the product. Use a count prior that expects fewer causal variants."
        )
    before = list(_log_prefix_sums(log_weights, last))
    inclusion, after = np.zeros(len(weights)), np.full(len(weights), -np.inf)
    for a in range(last, 0, -1):
        # after[j] = log Σ_k (q_k / e_k) · e_(k−a) of the weights beyond j
        ends_here = math.log(q[a]) - before[a][-1] if q[a] > 0 else -np.inf
        after = np.logaddexp(ends_here, _log_running_sums((log_weights + after)[::-1])[-2::-1])
        inclusion += np.exp(before[a - 1][:-1] + log_weights + after)
    return inclusion


def checked_configuration(variants: Iterable[int], n_variants: int) -> Members:
    """A configuration as a sorted tuple of distinct indices."""
    try:
        members = tuple(sorted(map(operator.index, variants)))
    except TypeError:
        raise InputError(f"{variants!r} is not a configuration. List its variants' indices, as in (0,).") from None
    if members and not 0 <= members[0] <= members[-1] < n_variants:
        raise InputError(f"The configuration {members} is outside the region. Use indices from 0 to {n_variants - 1}.")
    if len(set(members)) < len(members):
        raise InputError(f"The configuration {members} repeats a variant. List each variant once.")
    return members


def checked_table(table: Mapping[Any, float], n_variants: int, name: str) -> dict[Members, float]:
    """A number for each of some configurations, none of them listed twice."""
    if not isinstance(table, Mapping) or not table:
        raise InputError(f"{name}: give a dictionary from configurations to numbers, such as {{(): 0.5, (0,): 0.5}}.")
    checked: dict[Members, float] = {}
    for variants, value in zip(table, numbers(list(table.values()), name).tolist(), strict=True):
        members = checked_configuration(variants, n_variants)
        if members in checked:
            raise InputError(f"{name} lists {members} twice, in different orders. List each configuration once.")
        if not value < math.inf:
            raise InputError(f"{name} has {value} for {members}. Give a finite number.")
        checked[members] = value
    return checked


class ConfigurationPrior:
    """A count prior, with a rule that shares each q_k among the configurations of k variants.

    Without ``weights`` the shares are equal. With one weight per variant, a configuration's share is in proportion to
    the product of its members' weights. A variant of weight 0 is then excluded, as if it were not in the region.
    ``{k: weights}`` applies weights at those counts only, and equal shares at the others.
    """

    def __init__(
        self,
        count_prior: CountPrior | str | ArrayLike,
        n_variants: int,
        weights: ArrayLike | Mapping[int, ArrayLike] | None = None,
    ) -> None:
        self.count_prior = as_count_prior(count_prior)
        self.n_variants = self._n_candidates = whole(n_variants, "n_variants", least=1)
        self._weights: Floats | None = None
        self._weights_at: dict[int, Floats] = {}
        self._log_totals: dict[int, float] = {}
        if isinstance(weights, Mapping):
            for k, values in weights.items():
                count = whole(k, "A count in weights", least=1)
                if count > self.n_variants:
                    raise InputError(f"weights are given at k = {k}, above the number of variants. Remove them.")
                self._weights_at[count] = checked_weights(values, self.n_variants, f"weights at k = {k}")
        elif weights is not None:
            self._weights = checked_weights(weights, self.n_variants)
            self._n_candidates = int(np.count_nonzero(self._weights))
        self._check_room()
        excluded = self._exclusions()
        self.warnings = (*self.count_prior.warnings, *excluded)
        for warning in excluded:
            warnings.warn(warning, stacklevel=2)

    @staticmethod
    def from_table(
        table: Mapping[Any, float], n_variants: int, count_prior: CountPrior | str | ArrayLike | None = None
    ) -> ConfigurationPrior:
        """Any rule, as the probability of each configuration; those left out have none.

        With ``count_prior``, the table's total at each count is checked against q_k.
        """
        return _TablePrior(table, n_variants, count_prior)

    @cached_property
    def log_count_probabilities(self) -> Floats:
        """log q_0 … log q_n_variants."""
        return self.count_prior.log_pmf(self.n_variants, self._n_candidates)

    @property
    def expected_count(self) -> float:
        """E[K], which is also the sum of the inclusion probabilities."""
        return self.count_prior.mean(self._n_candidates)

    @cached_property
    def inclusion(self) -> Floats:
        """Each variant's prior probability of being causal."""
        q = np.exp(self.log_count_probabilities)
        if self._weights is not None:
            notable = np.flatnonzero(q > NEGLIGIBLE_MASS * q[1:].max())
            return np.minimum(_weighted_inclusion(self._weights, q[: notable[-1] + 1]), 1)
        inclusion = np.zeros(self.n_variants)
        for k, weights in self._weights_at.items():
            inclusion += _weighted_inclusion(weights, q[k] * (np.arange(k + 1) == k))
            q[k] = 0
        return np.minimum(inclusion + q @ np.arange(len(q)) / self.n_variants, 1)

    def probability(self, configuration: Iterable[int]) -> float:
        """The prior probability that exactly these variants are causal."""
        return math.exp(self.log_probability(configuration))

    def log_probability(self, configuration: Iterable[int]) -> float:
        """The log of :meth:`probability`."""
        members = checked_configuration(configuration, self.n_variants)
        return float(self.log_count_probabilities[len(members)]) + self.log_share(members)

    def log_share(self, configuration: Iterable[int]) -> float:
        """log r(C | k): the probability of this configuration, given its size."""
        members = checked_configuration(configuration, self.n_variants)
        k, weights = len(members), self._weights_for(len(members))
        if weights is None:
            return -math.log(math.comb(self.n_variants, k))
        log_product = float(_log(weights[list(members)]).sum())
        if log_product == -math.inf:
            return log_product
        if k not in self._log_totals:
            self._log_totals[k] = float(log_elementary_symmetric(weights, k)[k])
        return log_product - self._log_totals[k]

    def n_configurations(self, k: int) -> int:
        """How many configurations of ``k`` variants have a share."""
        weights = self._weights_for(k)
        return math.comb(self.n_variants if weights is None else int(np.count_nonzero(weights)), k)

    def product_weights(self) -> Floats | None:
        """The one weight per variant whose products give the shares at every count that has mass; None if equal.

        Raises InputError if there are no such weights.
        """
        counts = [int(k) for k in np.flatnonzero(self.log_count_probabilities > -np.inf) if k > 0]
        if not self._weights_at.keys() & counts:
            return self._weights
        rules = [self._weights_at.get(k, np.ones(self.n_variants)) for k in counts[: len(self._weights_at) + 1]]
        if not all(np.allclose(rule / rule.max(), rules[0] / rules[0].max(), atol=0) for rule in rules):
            raise _not_a_product("has other weights at one count than at another")
        return rules[0]

    def __repr__(self) -> str:
        weighted = ", weighted" if self._weights is not None or self._weights_at else ""
        return f"ConfigurationPrior({self.count_prior!r}, {self.n_variants:,} variants{weighted})"

    def _weights_for(self, k: int) -> Floats | None:
        return self._weights_at.get(k, self._weights)

    def _check_room(self) -> None:
        """Each count with prior mass needs a configuration to carry it."""
        self.count_prior.log_pmf(0, self.n_variants)
        empty = [k for k in self._weights_at if not self.n_configurations(k)]
        needed = [k for k in empty if self.log_count_probabilities[k] > -np.inf]
        if (last := self.count_prior.max_count) is not None and last > self._n_candidates:
            needed.append(last)
        if needed:
            raise InputError(
                f"The count prior puts mass on {needed[0]} causal variants, but fewer variants have a weight above "
                "zero. Give more variants a positive weight, or rule that count out."
            )

    def _exclusions(self) -> list[str]:
        rules = {"every configuration": self._weights} | {f"count {k}": w for k, w in self._weights_at.items()}
        return [
            f"A zero weight excludes {(w == 0).sum():,} of {len(w):,} variants from {where} (first: {w.argmin()})."
            for where, w in rules.items()
            if w is not None and not w.all()
        ]


def _not_a_product(fault: str) -> InputError:
    return InputError(
        f"This ConfigurationPrior {fault}, and finemap takes one weight per variant. Give such weights, or combine "
        "the prior with a table of Bayes factors by posterior_from_bayes_factors."
    )


class _TablePrior(ConfigurationPrior):
    """A prior given as the probability of each configuration."""

    def __init__(self, table: Mapping[Any, float], n_variants: int, count_prior: Any) -> None:
        n_variants = whole(n_variants, "n_variants", least=1)
        listed = checked_table(table, n_variants, "The table of configurations")
        for members, mass in listed.items():
            if mass < 0:
                raise InputError(f"The configuration {members} has negative mass ({mass:g}). Give 0 or more.")
        self._table = {members: mass for members, mass in listed.items() if mass > 0}
        self._masses: list[list[float]] = [[] for _ in range(max(map(len, listed)) + 1)]
        for members, mass in self._table.items():
            self._masses[len(members)].append(mass)
        self._totals = np.array([math.fsum(masses) for masses in self._masses])
        self._check_total()
        super().__init__(self._totals, n_variants)
        if count_prior is not None:
            self._check_counts(as_count_prior(count_prior).pmf(n_variants, n_variants))

    @cached_property
    def inclusion(self) -> Floats:
        inclusion = np.zeros(self.n_variants)
        for members, mass in self._table.items():
            inclusion[list(members)] += mass
        return np.minimum(inclusion / self._totals.sum(), 1)

    def log_share(self, configuration: Iterable[int]) -> float:
        members = checked_configuration(configuration, self.n_variants)
        return math.log(self._table[members] / self._totals[len(members)]) if members in self._table else -math.inf

    def n_configurations(self, k: int) -> int:
        return len(self._masses[k]) if k < len(self._masses) else 0

    def product_weights(self) -> Floats | None:
        if not (listed := [members for members in self._table if members]):
            return None
        # Under product weights, the mean log mass of the sets of k that hold a variant is linear in its log weight.
        k, possible = min(map(len, listed)), self.inclusion > 0
        smallest = [members for members in listed if len(members) == k]
        held, log_mass = np.ravel(smallest), np.repeat(np.log([self._table[members] for members in smallest]), k)
        mean = np.bincount(held, log_mass, self.n_variants) / np.maximum(np.bincount(held, None, self.n_variants), 1)
        slope = 1 - (k - 1) / (possible.sum() - 1) if k < possible.sum() else 1
        weights = np.exp(np.where(possible, (mean - mean[possible].max()) / slope, -np.inf))
        with warnings.catch_warnings(action="ignore"):
            product = ConfigurationPrior(self.count_prior, self.n_variants, weights)
        if any(abs(product.log_share(members) - self.log_share(members)) > 10 * SUM_TOLERANCE for members in listed):
            raise _not_a_product("favours some combinations of variants beyond what a weight for each could")
        return weights

    def __repr__(self) -> str:
        return f"ConfigurationPrior({len(self._table):,} configurations of {self.n_variants:,} variants)"

    def _check_total(self) -> None:
        total = self._totals.sum()
        if abs(total - 1) <= SUM_TOLERANCE:
            return
        problem = f"The configurations' probabilities sum to {total:.7g}, not 1"
        used = [masses for masses in self._masses if masses]
        if all(math.isclose(min(m), max(m)) for m in used) and abs(sum(m[0] for m in used) - 1) <= SUM_TOLERANCE:
            raise InputError(
                f"{problem}: q_k was given to each configuration of size k instead of being shared among them. "
                "Divide q_k by their number, C(m, k), or use ConfigurationPrior(q, n_variants), which does so."
            )
        raise InputError(f"{problem}. List every configuration that has prior mass, the empty one, (), included.")

    def _check_counts(self, q: Floats) -> None:
        totals = np.exp(self.log_count_probabilities)
        k = int(np.abs(totals - q).argmax())
        if abs(totals[k] - q[k]) > SUM_TOLERANCE:
            raise InputError(
                f"The configurations of size {k} sum to {totals[k]:.7g}, but q_{k} is {q[k]:.7g}. Share q_k among "
                "the configurations of size k, so that their probabilities given k sum to 1."
            )
