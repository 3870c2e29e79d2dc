"""What a reference panel says of one signal's LD in the study: a better estimate of each r, and its error.

Two variants' LD is a table of four haplotype frequencies. The panel gives its odds ratio, and the study its margins.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld import HaplotypeLD, LDRows
from finelocus.ld.haplotypes import alleles, calibrated_weights, phased_row
from finelocus.ld_check.ancestry import frequency_divergence, panel_frequency, study_frequency
from finelocus.ld_check.steps import RARITY
from finelocus.ld_check.verdict import stated_noise
from finelocus.locus import Locus

UNSEEN_COPIES = 0.25  # of the rarer allele, added to the panel in no LD with the other variant
EMPTY_CELL = 1.0  # haplotypes that a cell counts for at least, in the error of a table
BARE_NOISE = 0.6  # over B and times 1 - r²: the variance of r where no frequency is known
CALIBRATION_BP = 50_000  # over which a variant's say in the haplotypes' weights falls by a factor of e
WEIGHTED_BP, WEIGHTED_GAIN = 150_000, 0.55  # likewise for the share of the error that the weights remove
WORTH_COUNTING = 0.1  # variance that a signal's error must add to z, for its haplotypes to be weighted or inferred
UNSEEN = 15.0  # times 1 / B + F_ST
MAX_WEIGHTED_CELLS = 1 << 23
DISTANCE_STEP_BP = 20_000  # the decay of LD is learnt in bands that start so wide, and grow by √2
DECAY_ROWS = 32  # from which the locus's usual decay is learnt
USUAL_LD = 0.5  # of the usual r², which a signal's own may understate by chance
DISTANT_LD = 0.1, 0.6  # times the chance r²: what is added to that, and the most that both may come to
# The prior on r within a band: the weights of three normals, and their variances as multiples of its mean r², plus.
SHARES, SPREADS, YOUNG_HAPLOTYPE = np.array([[0.92, 0.075, 0.005], [0.6, 10, 10], [0, 0, 0.3]])[..., None]


class Row(NamedTuple):
    """One signal's LD with every variant."""

    plain: Floats  # as in the panel
    estimate: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class PanelLD:
    """A source of LD, in a study's order and coding. Values that are not known are NaN."""

    ld: LDRows
    noise: float  # 1 / B, for B people
    drift: float  # F_ST from the study
    n_people: int  # 0 unless it is whole genotypes or haplotypes, with no covariates
    phased: bool
    position: Floats
    frequency: Floats
    study_frequency: Floats
    decay: Floats  # the usual r² beyond chance, by band of distance

    @classmethod
    def of(cls, locus: Locus, variants: Integers, sign: Floats, noise: float) -> PanelLD:
        """The panel behind these rows of the input, or of its untested variants."""
        position = np.full(len(locus), np.nan) if (given := locus.column("position")) is None else given
        ld, own, (study, unlikely) = locus.ld, panel_frequency(locus), study_frequency(locus)
        study = np.where(unlikely, np.nan, study)
        if variants.max() >= len(locus):
            ld, more = locus.ld_with_untested, locus.untested
            position = np.append(position, more["position"].cast(float).to_numpy())
            own = np.append(own, more["panel_frequency"].to_numpy())
            study = np.append(study, np.full(len(more), np.nan))
        own, study = (np.where(sign > 0, f[variants], 1 - f[variants]) for f in (own, study))
        own, study = (np.where((f > 0) & (f < 1), f, np.nan) for f in (own, study))
        usable, drift = _usable_frequencies(study, own, locus.panel_size or 1 / noise)
        people = locus.panel_size or 0 if len(ld.source.calls) and not len(ld.source.factors) else 0
        phased = isinstance(locus.source, HaplotypeLD)
        own = np.where(np.isnan(own), study, own)
        ld, position = ld.take(variants, sign), position[variants]
        decay = _usual_decay(ld, position, stated_noise(locus) / (1 + phased))
        return cls(ld, noise, drift, people, phased, position, own, usable, decay)

    @property
    def unseen_variance(self) -> Floats:
        """What each z has, even with no signal, in directions that the panel lacks. A rare variant has more."""
        copies = np.nan_to_num(2 * self.frequency * (1 - self.frequency), nan=0.5) / self.noise
        return UNSEEN * (self.noise + self.drift) + RARITY / np.maximum(copies, 1) ** 2

    def without_study_frequencies(self) -> PanelLD:
        return replace(self, study_frequency=np.full(len(self.ld), np.nan))

    def plain(self) -> PanelLD:
        """The panel whose estimates are its own LD."""
        return replace(self.without_study_frequencies(), position=np.full(len(self.ld), np.nan))

    def row(self, signal: int, chi2: float) -> Row:
        """The LD of a signal of this strength."""
        plain = self.ld.rows([signal])[0].astype(np.float64).clip(-1, 1)
        estimate, variance = plain, BARE_NOISE * self.noise * np.maximum(1 - plain**2, 1e-3)
        if not np.isnan(self.frequency[signal]):
            known = ~np.isnan(self.frequency)
            tabled = self._from_tables(signal, plain, chi2)
            estimate, variance = np.where(known, tabled, (estimate, variance))
        if not np.isnan(self.position[signal]):
            offset = np.nan_to_num(self.position - self.position[signal])
            estimate, variance = _shrunk(estimate, variance, offset, self.decay)
        estimate[signal], variance[signal] = 1, 0
        return Row(plain, estimate, variance)

    def _from_tables(self, c: int, r: Floats, chi2: float) -> tuple[Floats, Floats]:
        """Equations 10 and 11."""
        sampling, own, target = self.noise / 2, self.frequency, self.study_frequency
        noise, left = sampling + self.drift, np.ones(len(r))
        if counted := self.n_people > 0 and chi2 * noise > WORTH_COUNTING:
            r, own, left = self._weighted(c, r) if self.phased else (phased_row(self.ld, c, self.n_people), own, left)
        raked = ~np.isnan(target + target[c])
        rarer = np.minimum(np.minimum(own, 1 - own), min(own[c], 1 - own[c]))
        table = _table(own[c] * own + r * _spread(own[c], own), own[c], own)
        table += UNSEEN_COPIES * sampling / rarer * _table(own[c] * own, own[c], own)
        a, b = np.where(raked, target[c], own[c]), np.where(raked, target, own)
        both, spread = _with_margins(table, a, b), _spread(a, b)
        r = np.where(raked, (both - a * b) / spread, r)
        before, after = (1 / (1 / (cells + EMPTY_CELL * noise)).sum(axis=0) for cells in (table, _table(both, a, b)))
        variance = after * np.maximum(after / before, 1) / spread**2 * left
        variance += ~raked * r**2 * (1 - r**2) / (4 * rarer * (1 - rarer))  # from the margins
        of_phase = 0 if self.phased else variance if counted else (1 - r**2) ** 2
        return r, variance * noise + of_phase * sampling

    def _weighted(self, c: int, r: Floats) -> tuple[Floats, Floats, Floats]:
        """r and the frequencies once the haplotypes are weighted around a signal, and the share of error left."""
        count = 2 * self.n_people
        distance, target = np.abs(self.position - self.position[c]), self.study_frequency
        near = np.flatnonzero(distance < 3 * WEIGHTED_BP)
        near = near[np.argsort(distance[near], kind="stable")][: MAX_WEIGHTED_CELLS // count]
        used = (distance[near] < 3 * CALIBRATION_BP) & ~np.isnan(target[near])
        if not used.any() or np.isnan(target[c]):
            return r, self.frequency, np.ones(len(r))
        haplotypes, importance = alleles(self.ld, near, count), np.exp(-distance[near] / CALIBRATION_BP)
        weights = calibrated_weights(haplotypes[used], target[near[used]], importance[used])
        carriers = weights * alleles(self.ld, np.array([c]), count)[0]
        r, own, left = r.copy(), self.frequency.copy(), np.ones(len(r))
        own[near], own[c] = (haplotypes @ weights).clip(1e-6, 1 - 1e-6), carriers.sum()
        r[near] = ((haplotypes @ carriers - own[c] * own[near]) / _spread(own[c], own[near])).clip(-1, 1)
        left[near] -= WEIGHTED_GAIN * np.exp(-distance[near] / WEIGHTED_BP)
        return r, own, left


def _usable_frequencies(study: Floats, own: Floats, people: float) -> tuple[Floats, float]:
    """The study's frequencies as far as they can inform the LD, and F_ST. Some are rounded, or are the panel's own."""
    drift = frequency_divergence(study, own, people)
    if not drift > -0.25 / people:  # they agree better than two samples could, or are too few to judge
        return np.full(len(own), np.nan), 0.0
    for step in (0.01, 0.001):
        if np.nanmax(np.abs(study / step - np.round(study / step))) < 1e-3:
            return np.clip(own, study - step / 2, study + step / 2), max(drift, 0)
    return study, max(drift, 0)


def _spread(a: Floats, b: Floats) -> Floats:
    return np.sqrt(a * (1 - a) * b * (1 - b))


def _table(both: Floats, a: Floats, b: Floats) -> Floats:
    """The frequencies of haplotypes with both alleles, with the first, with the second and with neither."""
    return np.array([both, a - both, b - both, 1 - a - b + both]).clip(0)


def _with_margins(table: Floats, a: Floats, b: Floats) -> Floats:
    """The frequency of both alleles in a table with the same odds ratio and these margins."""
    odds = table[0] * table[3] / (table[1] * table[2])
    s = 1 + (a + b) * (odds - 1)
    return 2 * odds * a * b / (s + np.sqrt(np.maximum(s * s - 4 * odds * (odds - 1) * a * b, 0)))


def _band(offset: Floats) -> Integers:
    return (2 * np.log2(1 + np.abs(offset) / DISTANCE_STEP_BP)).astype(int)


def _usual_decay(ld: LDRows, position: Floats, chance: float) -> Floats:
    """The mean r² beyond ``chance`` in each band, from evenly spaced variants. One row alone would be too noisy."""
    placed = np.argsort(position, kind="stable")[: np.count_nonzero(~np.isnan(position))]
    if not len(placed):
        return np.zeros(1)
    rows = placed[:: -(-len(placed) // DECAY_ROWS)]
    squares, band = ld.rows(rows)[:, placed].ravel() ** 2, _band(position[placed] - position[rows, None]).ravel()
    return _falling(np.bincount(band, squares - chance * (1 - squares) ** 2), np.bincount(band)).clip(0)


def _shrunk(r: Floats, variance: Floats, offset: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """Equation 12: the posterior mean and variance of r, under a prior that decays as the signal's own LD does."""
    band, mean = _band(offset), np.zeros(len(r))
    for side in offset >= 0, offset < 0:
        if side.any():
            mean[side] = _falling(np.bincount(band[side], (r**2 - variance)[side]), np.bincount(band[side]))[band[side]]
    least, most = np.multiply.outer(DISTANT_LD, variance)
    mean = np.maximum(mean, 0) + np.minimum(USUAL_LD * usual.take(band, mode="clip") + least, most)
    prior = mean * SPREADS + YOUNG_HAPLOTYPE
    total = prior + variance + 1e-12
    log_odds = np.log(SHARES) - (np.log(total) + r**2 / total) / 2
    odds, kept = np.exp(log_odds - log_odds.max(axis=0)), prior / total
    first, second = ((odds * kept**power).sum(axis=0) / odds.sum(axis=0) for power in (1, 2))
    return r * first, variance * first + r**2 * np.maximum(second - first**2, 0)


def _falling(sums: Floats | Integers, counts: Integers) -> Floats:
    """The falling sequence that best fits the groups' means: isotonic regression, by its min-max formula."""
    total, number = np.append(0, np.cumsum(sums)), np.append(0, np.cumsum(counts))
    means = (total[1:] - total[:-1, None]) / np.maximum(number[1:] - number[:-1, None], 1)
    run = np.triu(np.ones(means.shape, bool))  # from group i to group j
    highest = np.maximum.accumulate(np.where(run, means, -np.inf)[:, ::-1], axis=1)[:, ::-1]
    return np.where(run, highest, np.inf).min(axis=0)
