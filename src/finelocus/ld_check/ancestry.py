"""Whether the panel's people are like the study's."""

import numpy as np

from finelocus.arrays import Flags, Floats
from finelocus.ld import GenotypeLD
from finelocus.ld.structure import allele_correlation
from finelocus.ld_check.quality import ASSUMED_PANEL, MIN_WITNESSES
from finelocus.locus import Locus

COMMON = 0.05
MAX_FREQUENCY_Z = 6.0  # beyond which a study's frequency is not that of the panel's allele
LEAST_SHARE = 0.6  # of a variant's information that imputation and missing cohorts may leave, unknown to us
MAX_MIXTURE = 0.25  # a greater F comes from haploid or inbred genomes, not from a mixture of human populations
SAMPLED = 256  # variants whose genotypes are looked at


def panel_frequency(locus: Locus) -> Floats:
    """Each effect allele's frequency in the panel, or NaN."""
    stated, source = locus.column("panel_frequency"), locus.source
    if stated is not None or not isinstance(source, GenotypeLD):
        return np.full(len(locus), np.nan) if stated is None else stated
    counted = np.where(locus.used, source.frequency[locus.ld_index], np.nan)
    return np.where((counted > 0) & (counted < 1), 0.5 + locus.ld_sign * (counted - 0.5), np.nan)


def study_frequency(locus: Locus) -> tuple[Floats, Flags]:
    """Each effect allele's frequency in the study, or NaN; and whether it is too far from the panel's to be believed.

    Some tables give the other allele's frequency, or the rarer allele's. The panel shows which.
    """
    given, panel = locus.column("frequency"), panel_frequency(locus)
    given = np.full(len(locus), np.nan) if given is None else given
    known = ~np.isnan(given) & (panel > 0) & (panel < 1)
    if not known.any():
        return given, known
    readings = np.array([given, 1 - given])
    gaps = np.abs(readings - panel) / np.sqrt(np.where(known, panel * (1 - panel), np.nan))
    usual = max(1.5 * float(np.median(gaps.min(axis=0)[known])), (2 * (locus.panel_size or ASSUMED_PANEL)) ** -0.5)
    far, first = gaps > MAX_FREQUENCY_Z * usual, int(np.median(gaps[:, known], axis=1).argmin())
    return np.where(far[first] & ~far[1 - first], readings[1 - first], readings[first]), far[0] & far[1]


def frequency_divergence(study: Floats | None, panel: Floats | None, panel_size: float) -> float:
    """Hudson's F_ST between the study and the panel over common variants, or NaN if it cannot be told."""
    if study is None or panel is None:
        return np.nan
    both = np.minimum(study + panel, 2 - study - panel) > 2 * COMMON
    if both.sum() < MIN_WITNESSES:
        return np.nan
    a, b = study[both], panel[both]
    squares = np.minimum((a - b) ** 2, 0.1)  # a few mismatched alleles are not drift
    return float((squares - b * (1 - b) / (2 * panel_size - 1)).sum() / (a * (1 - b) + b * (1 - a)).sum())


def implied_divergence(locus: Locus) -> float:
    """The least F_ST from the panel that the standard errors allow, or NaN if they do not follow frequency.

    1 / (n se²) is in proportion to f (1 - f), less what imputation has lost. The scale, the loss and the allele are
    unknown, so each is taken as is kindest to the panel.
    """
    if locus.se is None:
        return np.nan
    panel = 0.5 - np.abs(panel_frequency(locus) - 0.5)
    implied = 1 / (locus.se**2 * (locus.n + locus.z**2))
    known = locus.used & (panel > 0) & (implied > 0)
    panel, implied = panel[known], implied[known]
    if np.count_nonzero(panel > COMMON) < MIN_WITNESSES or implied.std() < 0.2 * implied.mean():
        return np.nan
    own = 4 * panel * (1 - panel)
    ratio = (own / implied)[panel > COMMON]
    found = []
    for scale in np.quantile(ratio, [0.05, 0.2, 0.35, 0.5, 0.65]):
        nearest = np.minimum(np.clip(own, scale * implied, scale * implied / LEAST_SHARE), 1)
        if np.quantile(scale * implied, 0.9) < 1 / LEAST_SHARE:
            found.append(frequency_divergence((1 - np.sqrt(1 - nearest)) / 2, panel, np.inf))
    return float(np.nanmin(found)) if np.isfinite(found).any() else np.nan


def mixture(locus: Locus) -> float:
    """The share of the panel's variance that surely lies between populations, from its excess of homozygotes."""
    common = np.flatnonzero(locus.used & (np.abs(panel_frequency(locus) - 0.5) < 0.5 - COMMON))
    if not isinstance(locus.source, GenotypeLD) or len(common) < MIN_WITNESSES:
        return np.nan
    common = common[np.argsort(locus.ld_index[common])][:: -(-len(common) // SAMPLED)]
    excess = float(np.mean(allele_correlation(locus.source, locus.ld_index[common])))
    # Two variants' estimates of F have a covariance of r² / B.
    error = np.sqrt(np.mean(locus.ld.among(common) ** 2) / (locus.panel_size or np.inf))
    return excess - 2 * float(error) if excess < MAX_MIXTURE else np.nan
