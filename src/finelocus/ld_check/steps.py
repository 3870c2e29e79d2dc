"""The check of a locus, from start to end."""

from dataclasses import dataclass

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld_check.comparison import Comparison
from finelocus.ld_check.outliers import discount_discordant, undo_flips
from finelocus.ld_check.sample_size import Scores, sample_shares, scores_of
from finelocus.ld_check.verdict import (
    Verdict,
    flipped_share,
    judge,
    refuse_unrelated,
    refuse_unsigned,
    signs_unsolved,
    stated_noise,
)
from finelocus.locus import Locus

USUAL_COPIES = 0.2  # per person, of the rarer allele of a variant whose frequency is not known
RARITY = 4.0  # over the square of the number of copies in the panel: the variance of a rare variant's z
USUAL_VARIANCE = 5.0  # over B: the part of that which any variant has


@dataclass(frozen=True, eq=False)
class Checked:
    """A locus's usable variants, strongest first, each coded so that its z was positive before any repair."""

    variants: Integers  # rows of the input
    sign: Floats  # turns the repaired z and the LD to the input's effect allele
    n: float  # of the full sample
    share: Floats  # of that sample, behind each variant
    scores: Scores
    repaired: Comparison
    verdict: Verdict


def check(locus: Locus) -> Checked:
    """Compare z with the LD, repair what can be repaired, and judge the rest. Raises InputError if nothing can be."""
    noise = stated_noise(locus)
    scores = scores_of(locus, noise)
    used = np.flatnonzero(locus.used)
    variants = used[np.argsort(-np.abs(scores.z[used]).astype(np.float32), kind="stable")]
    sign, copies = np.where(scores.z[variants] < 0, -1.0, 1.0), locus.copies[variants]
    n, share = sample_shares(locus, variants)
    z = (np.abs(scores.z[variants]) / np.sqrt(share)).astype(np.float32).astype(np.float64)

    rarity = np.clip(RARITY * (noise / copies) ** 2 - USUAL_VARIANCE * noise, 0, RARITY)
    found = Comparison(locus.ld.take(variants, sign), z, 1 / share - 1, rarity, np.zeros(len(z)))
    found = given = found.with_deficit()
    refuse_unrelated(locus, found)
    found = undo_flips(found, noise, in_sample=locus.in_sample)
    refuse_unsigned(locus, found)
    if unsolved := signs_unsolved(found):
        found = undo_flips(found, noise, many=True)
    in_panel = np.where(np.isinf(copies), USUAL_COPIES, copies) / noise if noise else np.full(len(z), np.inf)
    found = discount_discordant(found, noise, in_panel)
    if found.flipped.any() and found.discord.any() and not unsolved:  # discordant neighbours may have framed a variant
        found = given.repaired([o for o in found.outliers if not found.flipped[o.variant]])
        found = discount_discordant(undo_flips(found, noise, in_sample=locus.in_sample), noise, in_panel)
    verdict = judge(locus, found, many_flips=unsolved or flipped_share(found, 8) > 0.1)
    return Checked(variants, sign, n, share, scores, found, verdict)
