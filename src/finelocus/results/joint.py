"""The result of fine-mapping several traits or ancestries together."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from finelocus.arrays import Floats
from finelocus.priors.count import as_count_prior
from finelocus.results.fit import Fit

if TYPE_CHECKING:
    import polars as pl

SHARING_PRIORS = (0.002, 0.02, 0.05, 0.5, 0.9)  # tried beside the fit's own
PLAUSIBLE_SHARING = 0.02, 0.5  # the range over which a verdict is given


def shared_by_draws(acting: NDArray[np.bool_], weight: Floats) -> Floats:
    """P(some slot acts in both studies), from ``acting`` by study, draw and slot."""
    return np.array([(own & acting).any(axis=2) @ weight for own in acting]) / weight.sum()


@dataclass(frozen=True, eq=False)
class JointFit:
    """Several studies' posterior. A signal is one causal variant, which acts in one or more of them."""

    kind: Literal["traits", "ancestries"]
    names: tuple[str, ...]
    fits: list[Fit]  #: each study's marginal posterior, in the order of its own input
    combined: Fit  #: over the union of the variants: which are causal in any study. Its count prior is the joint one
    acting: NDArray[np.bool_]  #: by study, and by draw and slot of ``combined.evidence``
    sharing: float  #: the prior's parameter: ``sharing`` for traits, ``presence`` for ancestries
    trait_correlation: Floats  #: as used in the likelihood
    data_warnings: tuple[str, ...]
    with_sharing: Callable[[float], JointFit]  #: fits the same data under another value of ``sharing``

    @cached_property
    def _weight(self) -> Floats:
        evidence = self.combined.evidence
        weight = evidence.draw_share * self.combined.posterior.counts[evidence.draw_counts]
        return weight / weight.sum()

    @cached_property
    def shared_probability(self) -> Floats:
        """[a, b]: the probability that studies a and b share a causal variant. [a, a]: that a has any."""
        return np.minimum(shared_by_draws(self.acting, self._weight), 1)

    @cached_property
    def _by_signal(self) -> list[Floats]:
        candidates = self.combined.candidates
        groups = np.append(candidates.group, -1)[candidates.draws]
        return [
            shared_by_draws(self.acting & (groups == signal.group), self._weight) for signal in self.combined.signals
        ]

    @property
    def acting_probability(self) -> Floats:
        """By signal of ``combined`` and by study: the probability that the signal exists and acts there."""
        return np.array([shared.diagonal() for shared in self._by_signal]).reshape(-1, len(self.names))

    @property
    def converged(self) -> bool:
        """Whether every PIP's Monte Carlo error meets the target."""
        return all(fit.converged for fit in (self.combined, *self.fits))

    @property
    def warnings(self) -> list[str]:
        """Everything doubtful, in words."""
        named = [f"{name}: {w}" for name, fit in zip(self.names, self.fits, strict=True) for w in fit.warnings]
        return [*self.data_warnings, *self.combined.settings.count_prior.warnings, *named]

    def signal_table(self) -> pl.DataFrame:
        """A row per signal and study, with the probability that the signal acts there."""
        import polars as pl

        label = self.combined.label
        rows = [
            (signal.number, label(signal.lead), signal.probability, name, float(chance))
            for signal, chances in zip(self.combined.signals, self.acting_probability, strict=True)
            for name, chance in zip(self.names, chances, strict=True)
        ]
        schema = {"signal": int, "lead": str, "signal_probability": float, "study": str, "acting_probability": float}
        return pl.DataFrame(rows, schema=schema, orient="row")

    def sharing_table(self) -> pl.DataFrame:
        """A row per pair of studies and signal. The row without a signal is for any variant of the locus."""
        import polars as pl

        label = self.combined.label
        scopes = [(None, None, self.shared_probability)]
        scopes += [(s.number, label(s.lead), p) for s, p in zip(self.combined.signals, self._by_signal, strict=True)]  # type: ignore[misc]
        rows = [
            (self.names[a], self.names[b], number, lead, float(shared[a, b]))
            for a, b in combinations(range(len(self.names)), 2)
            for number, lead, shared in scopes
        ]
        schema = {"study_a": str, "study_b": str, "signal": int, "lead": str, "shared_probability": float}
        return pl.DataFrame(rows, schema=schema, orient="row")

    def sharing_sensitivity(self) -> pl.DataFrame:
        """A row per pair of studies and prior on sharing, each from a fit of its own.

        A pair's ``verdict`` is robust if its probability stays on one side of a half over the plausible priors.
        ``tipping_point`` is the prior at which it crosses, if that is within the priors tried.
        """
        import polars as pl

        priors = np.unique([*SHARING_PRIORS, self.sharing])
        shared = np.array(
            [(self if p == self.sharing else self.with_sharing(float(p))).shared_probability for p in priors]
        )
        plausible = (priors >= PLAUSIBLE_SHARING[0]) & (priors <= PLAUSIBLE_SHARING[1]) | (priors == self.sharing)
        rows = []
        for a, b in combinations(range(len(self.names)), 2):
            curve = shared[:, a, b]
            verdict = "robust" if len(set(curve[plausible] >= 0.5)) == 1 else "prior-dependent"
            crossing = np.interp(0, _logit(np.maximum.accumulate(curve)), _logit(priors), np.nan, np.nan)
            tipping = None if np.isnan(crossing) else float(1 / (1 + np.exp(-crossing)))
            rows += [
                (self.names[a], self.names[b], float(p), float(c), verdict, tipping)
                for p, c in zip(priors, curve, strict=True)
            ]
        schema = {
            "study_a": str,
            "study_b": str,
            "sharing": float,
            "shared_probability": float,
            "verdict": str,
            "tipping_point": float,
        }
        return pl.DataFrame(rows, schema=schema, orient="row")

    def save(self, folder: str | os.PathLike[str], **options: Any) -> None:
        """Write the results to a folder."""
        import_module("finelocus.saving").save_joint(self, folder, **options)

    def __repr__(self) -> str:
        return f"JointFit({len(self.names)} {self.kind}, {len(self.combined.credible_sets)} credible sets)"


@dataclass(frozen=True, eq=False, repr=False)
class AncestryFit(Fit):
    """A Fit over the union of the ancestries' variants. ``joint`` has each ancestry's own part."""

    joint: JointFit

    @property
    def acting_probability(self) -> Floats:
        """By signal and ancestry: the probability that the signal exists and acts there."""
        return self.joint.acting_probability

    def reweighted(self, prior: Any) -> Fit | None:
        """The combined fit under another count prior, without the ancestries' own parts."""
        return self.joint.combined.reweighted(prior)

    def with_count_prior(self, prior: Any) -> Fit:
        """The fit under another count prior."""
        return self.refit(count_prior=as_count_prior(prior))


def _logit(probability: Floats) -> Floats:
    bounded = np.clip(probability, 1e-4, 1 - 1e-4)
    return np.log(bounded / (1 - bounded))
