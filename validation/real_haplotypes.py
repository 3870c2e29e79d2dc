"""Do credible sets hold their coverage on real haplotypes, when the LD comes from other people?

    python validation/real_haplotypes.py [FOLDER] [--loci N] > validation/real_haplotypes.md

FOLDER holds 1kg_regions/ and the table of the 1000 Genomes Project's people. A few hundred people cannot give the z of
a large study, so the study's people are made by pairing real haplotypes at random. ``DESIGN`` says what follows.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from cyvcf2 import VCF

import finelocus as fl

FOLDER = Path(__file__).parents[2] / "shared/data/genotypes"
PEOPLE, PANEL, WIDTH, MIN_MAF = 100_000, 500, 1000, 0.01
ANCESTRIES = "EUR", "EAS", "AFR", "SAS"
LEAD_Z, LEAST_Z, MAX_CAUSAL = (6, 30), 4, 5
CASE_SHARE, LIABILITY_GAIN = 0.1, 1.7  # the second makes up for the z that the threshold loses
BACKGROUND_CHI2 = 10  # a megabase's share of a heritability of 0.3, in so many people
STRENGTHS = 6, 10, 20, 30, 50, 100
VERDICTS = "pass", "warn", "fail"
CASES = (
    ("resampled", "quantitative"),
    ("resampled", "case-control"),
    ("resampled", "polygenic"),
    ("other people", "quantitative"),
    ("other people", "case-control"),
    ("other people", "polygenic"),
    ("other ancestry", "quantitative"),
)
DESIGN = f"""\
A locus is up to {WIDTH:,} consecutive SNPs of the 1000 Genomes Project, with a minor allele frequency of {MIN_MAF:.0%}
or more in the study. Loci take turns among ten regions and {", ".join(ANCESTRIES)}. The study is {PEOPLE:,} people,
each a random pair from a pool of real haplotypes. It has 1 to {MAX_CAUSAL} causal variants, the strongest with an
effect of {LEAD_Z[0]} to {LEAD_Z[1]} on the scale of z. Cases are the top {CASE_SHARE:.0%} of a liability. A polygenic
trait adds an effect at every variant, with a total χ² of {BACKGROUND_CHI2}; these do not count as causal.

- **resampled**: the pool is the whole ancestry, and the panel is {PANEL} more people made from it. Its sampling noise
  is that of a true panel of {PANEL}, but it holds no haplotype that the study lacks. This is the easy side of real use.
- **other people**: the pool is half of the ancestry's people, and the panel is the other half, about 250. Both halves
  stray from the population, so they differ as a panel of about 125 would: twice the noise that the panel's size
  suggests, and four times what is assumed of a bare matrix. This is the hard side.
- **other ancestry**: the panel is all the people of another ancestry. A failed verdict is a right answer.

LD is given as haplotypes or as genotypes, with positions and allele frequencies in the study and the panel; or as a
bare matrix, with none of those, nor the panel's size. A causal variant that does not vary in the panel is dropped, and
still counts as one to find.
"""


@dataclass(frozen=True)
class Simulated:
    """A study's score statistics and the truth, with a panel's alleles as people by 2 by variants."""

    z: np.ndarray
    frequency: np.ndarray
    causal: np.ndarray
    panel: np.ndarray
    position: np.ndarray

    def locus(self, ld: str) -> fl.Locus:
        """With LD as "haplotypes", as "genotypes" or as a bare "matrix"."""
        genotypes = self.panel.sum(axis=1)
        if ld == "matrix":
            with np.errstate(invalid="ignore"):
                return fl.Locus(z=self.z, ld=np.corrcoef(genotypes.T), n=PEOPLE, statistic="score")
        variants = pl.DataFrame({"position": self.position, "frequency": self.frequency})
        source = fl.GenotypeLD(genotypes) if ld == "genotypes" else fl.HaplotypeLD(self.panel.reshape(-1, len(self.z)))
        return fl.Locus(z=self.z, ld=source, n=PEOPLE, statistic="score", variants=variants)


@cache
def read_region(path: Path) -> dict[str, np.ndarray]:
    """By ancestry, alleles as people by 2 by variants, in order of position; and the positions."""
    table = path.parents[1] / "integrated_call_samples_v3.20130502.ALL.panel"
    ancestry_of = {words[0]: words[2] for words in map(str.split, table.read_text().splitlines())}
    with closing(VCF(str(path))) as file:
        ancestry = np.array([ancestry_of[person] for person in file.samples])
        records = [(record.POS, record.genotype.array()[:, :2].astype(np.int8)) for record in file]
    position, alleles = map(np.array, zip(*records, strict=True))
    return {name: alleles[:, ancestry == name].transpose(1, 2, 0) for name in ANCESTRIES} | {"position": position}


def paired(pool: np.ndarray, n_people: int, rng: np.random.Generator) -> np.ndarray:
    """People who are random pairs of these haplotypes."""
    first, second = rng.integers(len(pool), size=(2, n_people))
    return np.stack([pool[first], pool[second]], axis=1)


def populations(folder: Path, number: int, source: str, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """For the locus with this number: the study's pool of haplotypes, the panel, and the positions."""
    paths = sorted(folder.glob("1kg_regions/*.vcf.gz"))
    region = read_region(paths[number // len(ANCESTRIES) % len(paths)])
    ancestry = ANCESTRIES[number % len(ANCESTRIES)]
    people = region[ancestry]
    if source == "other people":
        people, others = np.array_split(rng.permutation(people), 2)
    elif source == "other ancestry":
        others = region[rng.choice([name for name in ANCESTRIES if name != ancestry])]
    common = np.flatnonzero(np.abs(people.mean(axis=(0, 1)) - 0.5) <= 0.5 - MIN_MAF)
    window = common[rng.integers(max(len(common) - WIDTH, 0) + 1) :][:WIDTH]
    pool = people[:, :, window].reshape(-1, len(window))
    return pool, paired(pool, PANEL, rng) if source == "resampled" else others[:, :, window], region["position"][window]


def draw_effects(n_variants: int, rng: np.random.Generator, strength: float | None = None) -> np.ndarray:
    """Each variant's effect on the scale of z. With ``strength``, one variant has that effect, or none if it is 0."""
    sizes = np.array([strength] if strength else [])
    if strength is None:
        lead = rng.uniform(*LEAD_Z)
        sizes = np.append(lead, rng.uniform(LEAST_Z, lead, rng.integers(MAX_CAUSAL)))
    effects = np.zeros(n_variants)
    effects[rng.choice(n_variants, len(sizes), replace=False)] = sizes * rng.choice([-1, 1], len(sizes))
    return effects


def study(pool: np.ndarray, effects: np.ndarray, trait: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A study's score statistics, and its standardised genotypes' factor: their LD is ``unit.T @ unit``."""
    size = len(pool)
    first, second = rng.integers(size, size=(2, PEOPLE))
    copies = np.bincount(np.append(first, second), minlength=size)
    centred = pool - copies @ pool / (2 * PEOPLE)
    # Sums over people are sums over pairs of haplotypes, so the people's genotypes are never formed.
    pairs = np.bincount(first * size + second, minlength=size * size).reshape(size, size)
    unit = np.linalg.cholesky(np.diag(copies) + pairs + pairs.T).T @ centred
    length = np.linalg.norm(unit, axis=0)
    if trait == "polygenic":
        effects = effects + rng.normal(0, np.sqrt(BACKGROUND_CHI2 / len(effects)), len(effects))
    genetic = centred @ (effects / length) * (LIABILITY_GAIN if trait == "case-control" else 1)
    genetic = genetic[first] + genetic[second]
    values = genetic + rng.normal(0, np.sqrt(1 - genetic.var()), PEOPLE)
    if trait == "case-control":
        values = values > np.quantile(values, 1 - CASE_SHARE)
    values = (values - values.mean()) / values.std()
    return (np.bincount(first, values, size) + np.bincount(second, values, size)) @ centred / length, unit / length


def simulate(folder: Path, n_loci: int, source: str, trait: str, strength: float | None = None) -> Iterator[Simulated]:
    """Loci with the same number have the same panel and causal variants, whatever the trait or the strength."""
    for number in range(n_loci):
        rng = np.random.default_rng(number)
        pool, panel, position = populations(folder, number, source, rng)
        effects = draw_effects(pool.shape[1], rng, strength)
        z = study(pool, effects, trait, rng)[0]
        yield Simulated(z, pool.mean(axis=0), np.flatnonzero(effects), panel, position)


def score(loci: Sequence[Simulated], ld: str) -> dict[str, float]:
    """Fit the loci, and pool the figures."""
    counts, pips, truth = Counter(), [], []
    for locus in loci:
        fit = fl.finemap(locus.locus(ld))
        held = [np.isin(locus.causal, found.members) for found in fit.credible_sets]
        false = sum(not causal.any() for causal in held)
        counts.update(sets=len(held), false_sets=false, found=np.sum(held), several=int(len(held) > 1))
        counts.update({fit.ld_check.verdict: 1, "unwarned": false * (fit.ld_check.verdict == "pass")})
        pips.append(fit.pip)
        truth.append(np.isin(np.arange(len(fit.pip)), locus.causal))
    pip, causal = np.concatenate(pips), np.concatenate(truth)
    ranks = 1 + np.flatnonzero(causal[np.argsort(-pip, kind="stable")])
    return {key: counts[key] for key in ("sets", "false_sets", "unwarned", "several", *VERDICTS)} | {
        "coverage": 1 - counts["false_sets"] / counts["sets"] if counts["sets"] else np.nan,
        "power": counts["found"] / causal.sum() if causal.any() else np.nan,
        "precision": np.mean(np.arange(1, len(ranks) + 1) / ranks) if causal.any() else np.nan,
        "true_pips": np.count_nonzero(pip[causal] > 0.9),
        "false_pips": np.count_nonzero(pip[~causal] > 0.9),
    }


def print_head(*labels: str) -> None:
    names = *labels, "LD", "Sets", "False (under a pass)", "Loci with 2+ sets", "Coverage", "Power", "AP"
    print(f"| {' | '.join(names)} | PIP > 0.9: true / false | Pass / warn / fail |\n{'|---' * (len(names) + 2)}|")


def print_rows(loci: Sequence[Simulated], *labels: object) -> None:
    cells = "{sets} | {false_sets} ({unwarned}) | {several} | {coverage:.3f} | {power:.3f} | {precision:.3f} | "
    cells += "{true_pips} / {false_pips} | {pass} / {warn} / {fail}"
    for ld in ("haplotypes", "genotypes", "matrix"):
        print(
            f"| {' | '.join(map(str, labels))} | {ld} | {cells.format_map(score(loci, ld)).replace('nan', '')} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--loci", type=int, default=80, help="for each row")
    options = parser.parse_args()
    print(f"# Real haplotypes\n\nWritten by `validation/real_haplotypes.py`.\n\n{DESIGN}")
    print(f"Each row has {options.loci} loci. AP is average precision.\n")
    print_head("Panel", "Trait")
    for source, trait in CASES:
        print_rows(list(simulate(options.folder, options.loci, source, trait)), source, trait)
    print_rows(list(simulate(options.folder, options.loci, "other people", "quantitative", 0)), "other people", "null")
    print("\n## One causal variant\n")
    print(f"Each locus keeps its resampled panel of {PANEL} people. The number of sets should not grow with z.\n")
    print_head("z")
    for strength in STRENGTHS:
        print_rows(list(simulate(options.folder, options.loci, "resampled", "quantitative", strength)), strength)


if __name__ == "__main__":
    main()
