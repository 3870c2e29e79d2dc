"""How often does the check of the LD raise a false alarm, and how often does it catch LD that is wrong?

    python validation/ld_verdict.py [FOLDER] [--loci N] > validation/ld_verdict.md

The studies, and FOLDER, are those of real_haplotypes.py. Each study is checked against every source of LD.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from real_haplotypes import FOLDER, PANEL, PEOPLE, VERDICTS, Simulated, draw_effects, paired, populations, study

import finelocus as fl
from finelocus.model.study import prepare

MATCHED = 5000, PANEL, 200
FOUNDERS = 50, 15  # haplotypes behind a drifted panel, whose F_ST from the study is 1 over twice this
FLIPS, FLIPPED_Z = 3, 4


def sources(folder: Path, number: int) -> Iterator[tuple[str, str, fl.Locus, np.ndarray]]:
    """One study with each source of LD: what is wrong, how the LD is given, the locus, and its flipped variants."""
    rng = np.random.default_rng(number)
    pool, foreign, position = populations(folder, number, "other ancestry", rng)
    effects = draw_effects(pool.shape[1], rng)
    z, unit = study(pool, effects, "quantitative", rng)
    associated = np.flatnonzero(np.abs(z) >= min(FLIPPED_Z, np.abs(z).max()))
    flips, none = rng.permutation(associated)[:FLIPS], associated[:0]
    flipped = np.where(np.isin(np.arange(len(z)), flips), -z, z)

    exact = {"ld": unit.T @ unit, "n": PEOPLE, "statistic": "score"}
    yield "exact", "in-sample", fl.Locus(z, in_sample=True, **exact), none
    yield "exact", "matrix", fl.Locus(z, **exact), none
    yield f"exact, {FLIPS} flips", "in-sample", fl.Locus(flipped, in_sample=True, **exact), flips

    panels = {f"matched, {size:,}": paired(pool, size, rng) for size in MATCHED}
    usual = panels[f"matched, {PANEL}"]
    panels |= {f"drifted, F_ST {0.5 / size:.2f}": paired(rng.choice(pool, size), PANEL, rng) for size in FOUNDERS}
    panels["other ancestry"] = foreign
    cases = [(name, z, panel, none) for name, panel in panels.items()]
    for name, scores, panel, wrong in (*cases, (f"matched, {PANEL}, {FLIPS} flips", flipped, usual, flips)):
        for ld in ("genotypes", "matrix"):
            yield (
                name,
                ld,
                Simulated(scores, pool.mean(axis=0), np.flatnonzero(effects), panel, position).locus(ld),
                wrong,
            )
    misdeclared = fl.Locus(z, ld=fl.GenotypeLD(usual.sum(axis=1)), n=PEOPLE, statistic="score", in_sample=True)
    yield f"matched, {PANEL}", "in-sample, wrongly", misdeclared, none


def results(folder: Path, n_loci: int) -> dict[tuple[str, str], Counter[str]]:
    """By source of LD, the counts of verdicts, of flips made and named, and of sound variants that were flagged."""
    counts = defaultdict(Counter)
    for number in range(n_loci):
        for name, ld, locus, flips in sources(folder, number):
            try:
                check = prepare(locus)[1]
            except fl.InputError:
                counts[name, ld].update(refused=1, flips=len(flips))
                continue
            named = sum(flag.variant in flips for flag in check.flagged)
            counts[name, ld].update([check.verdict], flips=len(flips), named=named, sound=len(check.flagged) - named)
    return dict(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--loci", type=int, default=120)
    options = parser.parse_args()
    print("# The verdict on the LD\n\nWritten by `validation/ld_verdict.py`.")
    print(f"Each row gives shares of the same {options.loci} loci, simulated as in `real_haplotypes.md`.")
    print("A matched panel is made from the study's pool of haplotypes, and a drifted one from a few of them.")
    print(f"Flips change the sign of z at variants with |z| of {FLIPPED_Z} or more. Genotypes come with allele")
    print(f"frequencies; a matrix comes with nothing, and is assumed to be of {PANEL} people.")
    print("With exact or matched LD, no flips and a true statement of its origin, all but a pass is a false alarm.\n")
    print("| LD | Given as | Pass | Warn | Fail | Refused | Flips named | Sound variants flagged, per locus |")
    print("|---" * 8 + "|")
    for (name, ld), counts in results(options.folder, options.loci).items():
        shares = " | ".join(f"{counts[key] / options.loci:.2f}" for key in (*VERDICTS, "refused"))
        named = f"{counts['named'] / counts['flips']:.2f}" if counts["flips"] else ""
        print(f"| {name} | {ld} | {shares} | {named} | {counts['sound'] / options.loci:.2f} |")


if __name__ == "__main__":
    main()
