"""A locus: association statistics and their LD, checked once and then read-only."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finelocus.arrays import Floats
from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.ld import LD, GenotypeLD, LDRows, MatrixLD, as_genotypes, covariate_basis
from finelocus.ld.labels import Labels, labels_of
from finelocus.locus.alignment import as_polars, ld_rows_of, order_of, variant_labels, vector
from finelocus.locus.regression import regress, winsorised
from finelocus.locus.untested import check_stated, listed, usable_ld

if TYPE_CHECKING:
    import polars as pl

MAX_VARIANTS = 1_000_000
GENOME_WIDE_Z = 5.4513  # two-sided p = 5e-8
DROPPED = "dropped: "  # begins the status of every variant that is left out of the model


class Locus:
    """The summary statistics of one region, with their LD.

    Every per-variant array has the input's length and order. Series and DataFrames with labels are aligned by id, in
    the order of ``variants`` or else of the statistics, and refused where that cannot be done.

    Parameters
    ----------
    z, beta, se
        ``z``, or ``beta`` and ``se``. With all three, ``z`` is fitted and the others give the scale of effects.
    ld
        A square matrix of signed correlations, or a :class:`GenotypeLD`, counting the same alleles as ``z``.
    n
        The sample size: one number, or one per variant.
    in_sample
        The LD comes from the very people who gave the statistics.
    reference_size
        The LD comes from so many other people. With neither this nor ``in_sample``, its quality is estimated.
    statistic
        ``"t"`` for beta / se from a regression, or ``"score"``.
    binary
        The trait is binary, and ``n`` may be an effective size. z is fitted as it is, with a known residual variance.
    regressed
        The statistics were computed from the genotypes in ``ld``, so ``n`` is a count that needs no check.
    variants
        A table with a row per variant, carried into the results. Its known columns are ``variant_id``,
        ``chromosome``, ``position``, ``effect_allele``, ``other_allele``, ``frequency`` (of the effect allele),
        ``panel_frequency``, ``weight`` and ``status``. A status that begins ``"dropped: "`` leaves the variant out.
    ld_index, ld_sign
        Where ``ld`` lists other variants or another order: each variant's row there, or -1 if it has none; and -1
        where ``ld`` counts the other allele.
    untested
        A table of variants that ``ld`` has and the statistics lack, with ``ld_index`` and any of ``variant_id``,
        ``chromosome``, ``position``, ``effect_allele`` (which ``ld`` counts), ``other_allele`` and ``panel_frequency``.
        By default they are the rows that ``ld_index`` leaves out. Variants with no statistic are added.
    condition_on
        Indices of variants known to be causal. Their effects are removed, and the rest are fine-mapped.
    warnings, provenance
        What a reader found doubtful, and its JSON-ready record of the inputs. Both pass to the ``Fit``.
    """

    def __init__(
        self,
        z: ArrayLike | None = None,
        *,
        beta: ArrayLike | None = None,
        se: ArrayLike | None = None,
        ld: ArrayLike | LD | None = None,
        n: ArrayLike | None = None,
        in_sample: bool = False,
        reference_size: float | None = None,
        statistic: Literal["t", "score"] = "t",
        binary: bool = False,
        regressed: bool = False,
        variants: pl.DataFrame | None = None,
        ld_index: ArrayLike | None = None,
        ld_sign: ArrayLike | None = None,
        untested: pl.DataFrame | None = None,
        condition_on: Sequence[int] = (),
        warnings: Sequence[str] = (),
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        table = None if variants is None else as_polars(variants, "variants")
        labelled = getattr(ld, "labels", None) is not None or labels_of(ld, "columns") is not None
        known = variant_labels(variants, beta if z is None else z, (beta, se, n), labelled)
        self.z, self.beta, self.se = _statistics(z, beta, se, known)
        variants = table
        size = len(self.z)
        if n is None:
            raise InputError("The sample size is missing. Give n: one number, or one per variant.")
        if ld is None:
            raise InputError("The LD is missing. Give ld: a matrix of correlations, or GenotypeLD(genotypes).")
        if statistic not in ("t", "score"):
            raise InputError(f"statistic is {statistic!r}. Use 't' (beta / se from a regression) or 'score'.")
        if in_sample and reference_size is not None:
            raise InputError("LD cannot be both in-sample and from a reference panel. Give only one of the two.")
        if reference_size is not None and not reference_size >= 3:
            raise InputError(f"reference_size is {reference_size}. Give the number of people in the panel, 3 or more.")
        if variants is not None and len(variants) != size:
            raise InputError(f"variants has {len(variants)} rows for {size} statistics. Give one row per variant.")
        self.n = vector(np.full(size, n) if np.ndim(n) == 0 and not isinstance(n, Mapping) else n, "n", size, known)
        if not np.any(self.n > 2) or np.isinf(self.n).any():
            raise InputError("n: the sample size must be a finite number above 2. Give the number of people studied.")
        self.in_sample, self.reference_size, self.statistic = bool(in_sample), reference_size, statistic
        self.binary, self.regressed = bool(binary), bool(regressed)
        self.variants, self.warnings, self.provenance = variants, list(warnings), deepcopy(dict(provenance or {}))
        source = ld if isinstance(ld, LD) else MatrixLD(ld)
        self.ld_name, self.panel_size = source.name, source.n_people

        self.status = np.full(size, "ok", object)  #: what happened to each variant
        self.used = np.ones(size, bool)  #: the variants that enter the model
        if variants is not None and "status" in variants.columns:
            self.status[:] = variants["status"].fill_null("ok").to_numpy()
            self.used &= ~variants["status"].str.starts_with(DROPPED).fill_null(False).to_numpy()
        index = ld_rows_of(ld_index, source, size, known)
        sign = np.ones(size) if ld_sign is None else vector(ld_sign, "ld_sign", size, known)
        self.source, self.ld_index, self.ld_sign = source, index, sign
        self._labels = known or ([source.labels] if source.labels and ld_index is None else [])
        self._stated_untested = None if untested is None else as_polars(untested, "untested")
        if self._stated_untested is not None:
            check_stated(self._stated_untested, source)
        self._drop(~np.isfinite(self.z), "missing or infinite statistic")
        self._drop(~(self.n > 2), "missing sample size")
        self._drop(index < 0, "not in the LD source")
        offered = np.flatnonzero(self._require_variants())
        selection = source.select(index[offered])
        for reason, unusable in selection.unusable.items():
            self._drop(offered[unusable], reason)
        if np.any(np.abs(sign[self._require_variants()]) != 1):
            raise InputError("ld_sign must be 1, or -1 where the LD counts the other allele.")
        places = np.where(self.used, np.searchsorted(offered, np.arange(size)), 0)
        #: the LD, counting effect alleles: ``ld.rows(indices)`` has a column per variant, and NaN for a dropped one
        self.ld = selection.rows.take(places, np.where(self.used, sign, np.nan))
        #: per person, the copies of each variant's rarer allele; infinite where that is not known
        self.copies = self._copies(None if selection.variance is None else selection.variance[places])
        self._surveyed = index[offered], selection.fingerprint
        self.warnings += [Doubt(repair, "reading") for repair in selection.repairs] + self._losses()
        self.condition_on = self._known_causal(condition_on)
        if statistic == "score" and not binary and np.any(self.z[self.used] ** 2 >= self.n[self.used]):
            raise InputError("A score statistic cannot exceed √n. Check n, or use statistic='t' for beta / se.")
        self._freeze()

    def _freeze(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze()

    @classmethod
    def from_individuals(
        cls, people_by_variants: ArrayLike, phenotype: ArrayLike, covariates: ArrayLike | None = None, **options: Any
    ) -> Locus:
        """Regress the phenotype on each variant, with an intercept and the covariates, and take in-sample LD.

        People with a missing phenotype or covariate are left out, with a warning. ``n`` is the number of people less
        the number of covariates. ``options`` go to :class:`Locus`.
        """
        genotypes = as_genotypes(people_by_variants, "people_by_variants")
        people = [labels for labels in map(labels_of, (people_by_variants, phenotype)) if labels is not None][:1]
        trait = vector(phenotype, "phenotype", known=people)
        if labels_of(covariates) is not None:
            covariates = np.asarray(covariates)[order_of(labels_of(covariates), people, "covariates")]
        if len(trait) != len(genotypes):
            raise InputError(
                f"phenotype has {len(trait)} values, but the genotypes have {len(genotypes)} rows. "
                "Give people in rows and variants in columns."
            )
        complete, warnings = np.isfinite(trait), list(options.pop("warnings", ()))
        if covariates is not None and (known := np.asarray(covariates)).dtype.kind == "f" and len(known) == len(trait):
            complete &= np.isfinite(known.reshape(len(trait), -1)).all(axis=1)
        if not complete.all():
            warnings.append(
                Doubt(f"{(~complete).sum()} people with a missing phenotype or covariate were left out.", "people")
            )
            genotypes, trait = genotypes[complete], trait[complete]
            if covariates is not None and len(known) == len(complete):
                covariates = known[complete]
        ld = GenotypeLD(genotypes, covariates)
        ld.labels = labels_of(people_by_variants, "columns")
        basis = covariate_basis(covariates, len(trait))
        trait, doubts = winsorised(trait, basis)
        warnings += doubts
        beta, se = regress(genotypes, trait, basis)
        if ld.labels is not None and options.get("variants") is not None:
            known_as = variant_labels(options["variants"], None, (), True) or [ld.labels]
            order = order_of(ld.labels, known_as, "people_by_variants")
            beta, se = beta[order], se[order]
        return cls(
            beta=beta,
            se=se,
            ld=ld,
            n=len(trait) - basis.shape[1],
            in_sample=True,
            regressed=True,
            warnings=warnings,
            **options,
        )

    def __len__(self) -> int:
        return len(self.z)

    def __repr__(self) -> str:
        return f"Locus({len(self)} variants, {self.used.sum()} usable, n={np.nanmax(self.n):,.0f})"

    def column(self, name: str) -> Floats | None:
        """A numeric column of ``variants``, with NaN for missing values, or None if there is no such column."""
        if self.variants is None or name not in self.variants.columns:
            return None
        return self.variants[name].cast(float).to_numpy()

    def label(self, variant: int) -> str:
        """What messages call a variant."""
        return variant_label(self.variants, variant)

    def ld_changed(self) -> bool:
        """Whether the caller's matrix, which is not copied, has been written to since the Locus was made."""
        index, fingerprint = self._surveyed
        try:
            return fingerprint is not None and self.source.select(index).fingerprint != fingerprint
        except InputError:
            return True

    def aligned(self, values: Any, name: str) -> Floats:
        """One number per variant, as a new array. A pandas Series or a mapping is aligned by id, or refused."""
        return vector(values, name, len(self), self._labels)

    @property
    def may_have_untested(self) -> bool:
        """Whether the LD has any variant that is not used. It is quicker to ask than ``untested``."""
        return bool(self.source.n_variants > self.used.sum())

    @property
    def untested(self) -> pl.DataFrame:
        """The usable variants that the LD has and the statistics lack. ``row`` is one's row of the input, if any."""
        return self._untested[0]

    @property
    def ld_with_untested(self) -> LDRows:
        """``ld``, followed by the rows of ``untested``."""
        return self._untested[1]

    @cached_property
    def _untested(self) -> tuple[pl.DataFrame, LDRows]:
        blank = ~(np.isfinite(self.z) & (self.n > 2))
        table = listed(self._stated_untested, self.source, self.variants, self.ld_index, self.ld_sign, blank)
        found = usable_ld(self.source, self.ld_index[self.used], table["ld_index"].to_numpy())
        if found is None:
            return table.clear(), self.ld
        rows, usable = found
        places = np.concatenate([np.maximum(self.used.cumsum() - 1, 0), self.used.sum() + np.flatnonzero(usable)])
        sign = np.concatenate([np.where(self.used, self.ld_sign, np.nan), np.ones(usable.sum())])
        return table.filter(usable), rows.take(places, sign)

    def _copies(self, variance: Floats | None) -> Floats:
        if variance is None:
            frequency = self.column("frequency")
            variance = np.full(len(self), np.nan) if frequency is None else 2 * frequency * (1 - frequency)
        return np.where(variance > 0, variance, np.inf)

    def _drop(self, which: NDArray[Any], reason: str) -> None:
        newly = np.zeros(len(self), bool)
        newly[which] = self.used[which]
        self.status[newly] = DROPPED + reason
        self.used[newly] = False

    def _tally(self) -> str:
        reasons, counts = np.unique(self.status[~self.used], return_counts=True)
        return "; ".join(f"{c:,} {r.removeprefix(DROPPED)}" for r, c in zip(reasons, counts, strict=True))

    def _require_variants(self) -> NDArray[np.bool_]:
        if not self.used.any():
            raise InputError(f"No variant can be used with {self.ld_name} ({self._tally()}). Check both inputs.")
        return self.used

    def _losses(self) -> list[str]:
        if self.used.all():
            return []
        # An associated variant gets its own warning, so losing a minority whose z is known is only a note.
        slight = np.isfinite(self.z).all() and self.used.mean() >= 0.5
        tally = f"{(~self.used).sum():,} of {len(self):,} variants were dropped: {self._tally()}."
        warnings: list[str] = [Doubt(tally, "dropped", "note" if slight else None)]
        strength = np.where(np.isfinite(self.z), np.abs(self.z), 0)
        lost = int(np.argmax(strength * ~self.used))
        if not self.used[lost] and strength[lost] >= min(GENOME_WIDE_Z, max(strength[self.used].max(), 3)):
            is_lead = strength[lost] > strength[self.used].max()
            text = (
                f"{self.label(lost)} (z = {self.z[lost]:.1f}) is "
                f"{'the lead variant' if is_lead else 'strongly associated'}, but was {self.status[lost]}. "
                "If it is causal, the sets miss it, and its proxies may stand in for it as several signals."
            )
            warnings.append(Doubt(text, "lead_dropped" if is_lead else "associated_dropped"))
        return warnings

    def _known_causal(self, variants: Sequence[int]) -> NDArray[np.int64]:
        known = np.unique(np.array(variants, np.int64))
        for variant in known:
            if not 0 <= variant < len(self):
                raise InputError(f"condition_on holds {variant}. Give indices from 0 to {len(self) - 1}.")
            if not self.used[variant]:
                raise InputError(f"Cannot condition on {self.label(variant)}: {self.status[variant]}. Use a proxy.")
        return known


def variant_label(variants: pl.DataFrame | None, variant: int) -> str:
    """A variant's id, or its 0-based index where it has none."""
    name = variants["variant_id"][int(variant)] if variants is not None and "variant_id" in variants.columns else None
    return f"variant {variant}" if name is None else str(name)


def _statistics(
    z: ArrayLike | None, beta: ArrayLike | None, se: ArrayLike | None, known: Sequence[Labels]
) -> tuple[Floats, Floats | None, Floats | None]:
    scores = None if z is None else vector(z, "z", None, known)
    effects = errors = None
    if (beta is None) != (se is None):
        raise InputError("beta and se go together. Give both, or give z alone.")
    if beta is not None and se is not None:
        effects = vector(beta, "beta", None if scores is None else len(scores), known)
        errors = vector(se, "se", len(effects), known)
        errors[~(errors > 0) | np.isinf(errors)] = np.nan
        scores = effects / errors if scores is None else scores
    if scores is None:
        raise InputError("The statistics are missing. Give z, or beta and se.")
    if len(scores) == 0:
        raise InputError("The locus is empty. Give at least one variant.")
    if len(scores) > MAX_VARIANTS:
        raise InputError(f"The locus has {len(scores):,} variants; the limit is {MAX_VARIANTS:,}. Narrow the region.")
    return scores, effects, errors
