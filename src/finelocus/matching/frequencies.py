"""What two lists' allele frequencies say about the strand of an A/T or C/G SNP."""

import numpy as np

from finelocus.arrays import Flags, Floats

MIN_FREQUENCY_GAP = 0.16  # between the two readings; none is resolved with a minor-allele frequency above 0.42
ONE_STRAND = 0.98  # the share of other SNPs that must agree for their strand to be taken as everyone's


def frequencies_agree(own: Floats, panel: Floats) -> bool:
    """Whether both give the same allele's frequency, judged where that is plain to see. Columns may be mislabelled."""
    telling = (np.abs(own - 0.5) > 0.15) & (np.abs(panel - 0.5) > 0.15)
    return not telling.any() or bool(np.mean((own > 0.5)[telling] == (panel > 0.5)[telling]) >= 0.98)


def strand_by_frequency(own: Floats, panel: Floats, plain: Flags) -> Floats:
    """1 where the frequencies show the labelled strand, -1 the other strand, and 0 where they cannot tell.

    ``plain`` marks the variants whose strand is known. Their scatter sets how wide a gap is needed.
    """
    known = plain & np.isfinite(own + panel)
    if not frequencies_agree(own[known], panel[known]):
        return np.zeros(len(own))
    scatter = np.quantile(np.abs(own - panel)[known], 0.95) if known.any() else 0.05
    as_labelled, flipped = np.abs(own - panel), np.abs(own - (1 - panel))
    clear = np.abs(flipped - as_labelled) > max(MIN_FREQUENCY_GAP, 3 * scatter)
    return np.where(clear & (np.minimum(as_labelled, flipped) < 0.2), np.sign(flipped - as_labelled), 0)
