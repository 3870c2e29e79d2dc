"""Turn the chains' tally into evidence, with Monte Carlo errors from the disagreement between chains."""

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.kernels.tally import DOWN, FULL, N_SAMPLES, POOL, Tally, balance_flows

MIN_OWN_SWEEPS = 4  # at a count, before the chains' records replace those of the walks
MAX_DRAWS_PER_COUNT = 2000
# Chains can agree by missing the same rare states, so no variance is put below this share of that of independent draws.
MIN_VARIANCE_SHARE = 0.01
EVEN_SHARE = 0.05  # of the chance of being the outsider, so that no variant lacks one


def trusted_groups(tally: Tally, sweeps: Floats) -> Floats:
    """Group by count: 1 for the chains where they made enough of these ``sweeps``, and for the walks elsewhere."""
    chains = len(tally.inclusion) - 1
    sampled = (sweeps[:chains].sum(axis=0) >= MIN_OWN_SWEEPS) | (sweeps[chains:].sum(axis=0) == 0)
    return (sampled == (np.arange(len(sweeps)) < chains)[:, None]).astype(np.float64)


def log_steps(tally: Tally) -> tuple[Floats, Floats]:
    """log(Z[k + 1] / Z[k]) and its error, where Z sums weight times Bayes factor over the configurations of a count."""
    groups, cap = tally.visits.shape[1], tally.visits.shape[2] - 1
    trusted = np.ones_like(tally.visits)
    trusted[FULL] = trusted_groups(tally, tally.visits[FULL])
    visits = tally.visits * trusted
    totals = visits.sum(axis=1, keepdims=True)
    # Each way of moving counts by the tries on its less tried side. A sweep proposes the death of each of its slots.
    tries = np.minimum(totals[..., :-1], totals[..., 1:])
    rate = trusted / np.maximum(totals, 1)
    weight = np.zeros((2 * DOWN, groups, cap + 1))
    weight[:DOWN, :, :-1] = tries * rate[..., :-1]
    weight[DOWN:, :, 1:] = tries * rate[..., 1:]
    weight[[DOWN + FULL, DOWN + POOL], :, 1:] /= np.arange(1, cap + 1)
    centre, flow, scratch = np.empty(cap), np.empty((2 * DOWN, groups, cap)), np.empty((4, cap))
    balance_flows(tally, weight, centre, flow, scratch)

    by_kind = flow.sum(axis=1, keepdims=True)
    up, down = np.maximum(by_kind.reshape(2, DOWN, cap).sum(axis=1), 1e-100)
    share = visits / np.maximum(totals, 1)
    surplus = flow - by_kind * np.concatenate([share[..., :-1], share[..., 1:]])
    influence = surplus[:DOWN].sum(axis=0) / up - surplus[DOWN:].sum(axis=0) / down
    concentration = (share[FULL] ** 2).sum(axis=0)
    variance = (influence**2).sum(axis=0) / np.maximum(1 - np.maximum(concentration[:-1], concentration[1:]), 0.25)
    # Where few moves would be accepted either way, the two counts have not met, however well the chains agree.
    sweeps = np.maximum(tries[FULL, 0] + tries[POOL, 0], 1)
    apart = np.minimum(1 / np.sqrt(up * down) - 4 * np.arange(2, cap + 2) / sweeps, (1 + np.abs(scratch[3]) / 4) ** 2)
    variance = np.maximum(variance, np.maximum(apart, 0.25 * (sweeps < MIN_OWN_SWEEPS)))
    reached = np.isfinite(centre) & (totals[:, 0, 1:].sum(axis=0) > 0)
    return np.where(reached, centre + np.log(up / down), -np.inf), np.where(reached, np.sqrt(variance), 0)


def outside_shares(tally: Tally, pool: int) -> Floats:
    """How the variants outside the pool share a slot that no signal needs, by the walks' three largest counts."""
    walked = tally.inclusion[-1, :, 0, pool:]
    shares = walked[np.flatnonzero(walked.any(axis=1))[-3:]].sum(axis=0) + 1e-300
    return (1 - EVEN_SHARE) * shares / shares.sum() + EVEN_SHARE / max(len(shares), 1)


def inclusion(tally: Tally, pool: int) -> tuple[Floats, Floats, Floats]:
    """Inclusion probabilities and their errors by count, plane and variant; and the sweeps that they rest on."""
    chains, sweeps = len(tally.inclusion) - 1, tally.visits[FULL] + tally.visits[POOL]
    walked, own = sweeps[chains:].sum(axis=0), sweeps[:chains].sum(axis=0)
    mean = tally.inclusion[chains] / np.maximum(walked, 1)[:, None, None]
    variance = np.abs(mean * (1 - mean)) / np.maximum(walked, 1)[:, None, None]
    sampled, shares = trusted_groups(tally, sweeps)[0] > 0, outside_shares(tally, pool)
    for k in np.flatnonzero(sampled & (own > 0)):
        if k == 0:
            continue
        for part, by_chain in (
            (slice(0, pool), sweeps[:chains, k]),
            (slice(pool, None), tally.visits[FULL, :chains, k]),
        ):
            if (total := by_chain.sum()) > 0:
                sums = tally.inclusion[:chains, k, :, part]
                mean[k, :, part] = estimate = sums.sum(axis=0) / total
                gaps, spread = sums - by_chain[:, None, None] * estimate, total**2 - by_chain @ by_chain
                independent = np.abs(estimate * (1 - estimate)) / total
                between = np.einsum("gsj,gsj->sj", gaps, gaps) / spread if spread > total**2 / 2 else independent
                variance[k, :, part] = between + MIN_VARIANCE_SHARE * independent
        # Variants outside the pool are seen in fewer sweeps. They share what the pool leaves of the k slots.
        left, outside = max(k - mean[k, 0, :pool].sum(), 0), mean[k, :, pool:]
        planes = outside.sum(axis=1, keepdims=True) / max(outside[0].sum(), 1e-300)
        outside[:] = np.maximum(outside + (left - outside[0].sum()) * planes * shares, 0)
        outside *= left / max(outside[0].sum(), 1e-300)
    return mean, np.sqrt(variance), np.where(sampled, own, np.minimum(walked, MIN_OWN_SWEEPS))


def sharing_mcse(tally: Tally, counts: Floats) -> float:
    """The largest Monte Carlo error of the probability that two studies share a variant."""
    chains, n_studies = len(tally.inclusion) - 1, tally.inclusion.shape[2] - 1
    rows = thinned_samples(tally)[0]
    group, count = tally.samples[rows, :2].T
    weight = counts[count] / np.bincount(count)[count]
    worst, by_chain, patterns = 0.0, (group == np.arange(chains)[:, None]) * weight, tally.patterns[rows]
    by_count = count == np.arange(count.max() + 1)[:, None]
    for study in range(n_studies - 1):
        partners = np.bitwise_or.reduce(patterns * (patterns >> study & 1), axis=1)
        shared = (partners[:, None] >> np.arange(study + 1, n_studies) & 1).astype(np.float64)
        gaps = shared - (by_count @ shared)[count] / by_count.sum(axis=1)[count, None]
        worst = max(worst, np.square(by_chain @ gaps).sum(axis=0).max() * chains / (chains - 1))
    return float(worst**0.5)


def thinned_samples(tally: Tally) -> tuple[Integers, Floats]:
    """Rows of the tally's samples that stand for the posterior, and each one's probability given its count."""
    group, count = tally.samples[: tally.filled[N_SAMPLES], :2].T
    sweeps = tally.visits[FULL] + tally.visits[POOL]
    rows = np.flatnonzero(trusted_groups(tally, sweeps)[group, count])
    rows = rows[np.argsort(count[rows], kind="stable")]
    stride = -(-np.bincount(count[rows]) // MAX_DRAWS_PER_COUNT)
    rows = rows[np.arange(len(rows)) % stride[count[rows]] == 0]
    return rows, 1 / np.bincount(count[rows])[count[rows]]
