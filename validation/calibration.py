"""With data simulated from the prior itself, are the PIPs and the count posterior calibrated?

    python validation/calibration.py [--loci N] > validation/calibration.md

Of the statements given probability p, a share p should be true. Each locus has its own genotypes; its count, causal
variants and effects are drawn from the priors that the fit is then given.
"""

import argparse

import numpy as np

import finelocus as fl

PEOPLE, VARIANTS, MEAN_COUNT = 2000, 100, 1.5
BINS = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])
LARGEST_COUNT = 12
NEAR_DUPLICATE = 0.99


def draw_causal(ld: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Independent picks, kept only if all differ, follow the product of the weights."""
    while True:
        count = rng.poisson(MEAN_COUNT)
        while len(set(causal := rng.choice(len(weights), count, p=weights / weights.sum()))) < count:
            pass
        if np.abs(np.triu(ld[np.ix_(causal, causal)], 1)).max(initial=0) <= NEAR_DUPLICATE:  # as the model assumes
            return causal


def simulate_and_fit(seed: int, weighted: bool) -> tuple[fl.Fit, np.ndarray]:
    rng = np.random.default_rng([seed, weighted])
    genotypes = fl.simulate_genotypes(PEOPLE, VARIANTS, rng)
    unit = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0)
    ld, prior = unit.T @ unit / PEOPLE, fl.PiMOM.from_sample_size(PEOPLE)
    weights = rng.lognormal(0, 1.5, VARIANTS) if weighted else np.ones(VARIANTS)
    causal = draw_causal(ld, weights, rng)
    trait = unit[:, causal] @ prior.sample(len(causal), rng) + rng.standard_normal(PEOPLE)
    r = unit.T @ (trait - trait.mean()) / trait.std() / PEOPLE
    locus = fl.Locus(z=r * np.sqrt((PEOPLE - 2) / (1 - r**2)), ld=ld, n=PEOPLE, in_sample=True)
    count_prior = fl.CountPrior.poisson(MEAN_COUNT)
    fit = fl.finemap(
        locus, count_prior=count_prior, effect_prior=prior, weights=weights if weighted else None, seed=seed
    )
    return fit, causal


def reliability(probability: np.ndarray, truth: np.ndarray) -> list[tuple[str, int, float, float, float]]:
    """By bin: its range, the statements, their mean probability, the share true, and the gap in standard errors.

    Rows are loci. Statements within one are dependent, so the error comes from the loci, or from independence if that
    gives more, as it does in a bin where the rare outcome never occurred.
    """
    which, rows = np.digitize(probability, BINS[1:-1]), []
    for b in np.unique(which):
        inside = which == b
        gaps, p = ((truth - probability) * inside).sum(axis=1), probability[inside]
        error = np.sqrt(max(gaps @ gaps, p @ (1 - p), 1e-12))
        rows.append((f"{BINS[b]:g} to {BINS[b + 1]:g}", len(p), p.mean(), truth[inside].mean(), gaps.sum() / error))
    return rows


def results(n_loci: int, weighted: bool) -> dict:
    pip, causal = np.zeros((2, n_loci, VARIANTS))
    counts, true_count = np.zeros((2, n_loci, LARGEST_COUNT + 1))
    sets, unconverged, refused = [], 0, []
    for i in range(n_loci):
        try:
            fit, members = simulate_and_fit(i, weighted)
        except fl.InputError:
            refused.append(i)
            continue
        pip[i], causal[i, members], true_count[i, min(len(members), LARGEST_COUNT)] = fit.pip, 1, 1
        np.add.at(counts[i], np.minimum(np.arange(len(fit.count_posterior)), LARGEST_COUNT), fit.count_posterior)
        sets += [(found.coverage, causal[i, found.members].any()) for found in fit.credible_sets]
        unconverged += not fit.converged
    pip, causal, counts, true_count = (np.delete(x, refused, axis=0) for x in (pip, causal, counts, true_count))
    tables = {"PIP": reliability(pip, causal), "P(K = k)": reliability(counts, true_count)}
    return {"tables": tables, "sets": np.array(sets), "unconverged": unconverged, "refused": len(refused)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loci", type=int, default=1000, help="with weights, and again without")
    n_loci = parser.parse_args().loci
    print("# Calibration\n\nWritten by `validation/calibration.py`.")
    print(f"Each part: {n_loci:,} loci of {VARIANTS} variants in {PEOPLE:,} people, with K ~ Poisson({MEAN_COUNT}).")
    for weighted in (False, True):
        found = results(n_loci, weighted)
        claimed, reached = found["sets"].mean(axis=0)
        print(f"\n## {'With' if weighted else 'Without'} weights\n")
        print(f"{len(found['sets']):,} credible sets claim a mean coverage of {claimed:.3f}, and reach {reached:.3f}.")
        print(f"Fits that did not converge, which are included: {found['unconverged']}.")
        print(f"Sound loci that were refused, as if n were too small, and are left out: {found['refused']}.")
        for name, rows in found["tables"].items():
            print(
                f"\n| {name} | Statements | Mean probability | Share true | Gap in standard errors |\n"
                + "|---" * 5
                + "|"
            )
            for row in rows:
                print("| {} | {:,} | {:.4f} | {:.4f} | {:+.1f} |".format(*row))


if __name__ == "__main__":
    main()
