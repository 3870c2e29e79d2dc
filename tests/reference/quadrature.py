"""Bayes factors under the true piMOM density, by quadrature. Shares no code with the package.

    BF = ∫ exp(λ'z − λ'Rλ/2) Π π(λ_i) dλ

The density vanishes at λ_i = 0, so each orthant is integrated on its own, by the trapezoid rule on a tensor grid that
is logarithmic near 0 and even far from it. The grid widens until its faces are empty, and is refined until its coarser
subgrids agree.

With n, the residual variance is integrated too. Swapping the order of integration, exp(λ'z) becomes E exp(u λ'z),
where u = 1/σ has density ∝ u^(ν−1) exp(−ν u²/2) and ν = n − 1.
"""

import math
from functools import cache
from itertools import combinations, product

import numpy as np
from scipy.special import expit, logsumexp

BEND = 4.0  # |λ| = BEND · log(1 + exp(x / BEND))
EMPTY_FACE = 1e-7
SUBGRID_AGREEMENT = 5e-3  # halving the step at least squares the error
NEGLIGIBLE_ORTHANT = 30.0  # in the log of the integrand's peak
MAX_NODES = 40_000_000


def log_bayes_factor(z, ld, members, tau, r=1, n=None):
    """log BF of up to three members, to 1e-4. z holds scores; tau is on the z scale: a number, or one per variant."""
    members = list(members)
    if not members:
        return 0.0
    if len(members) > 3:
        raise ValueError("The quadrature takes up to three members.")
    tau = np.broadcast_to(np.asarray(tau, float), len(z))[members]
    z, ld = np.asarray(z, float)[members], np.asarray(ld, float)[np.ix_(members, members)]
    nu = None if n is None else n - 1.0
    if np.linalg.eigvalsh(ld)[0] <= 0 or (nu is not None and z @ np.linalg.solve(ld, z) >= nu):
        raise ValueError("The LD is not positive definite, or the members explain more than the whole variance.")
    orthants = [_Orthant(s * z, ld * np.outer(s, s), tau, r, nu) for s in product([1, -1], repeat=len(members))]
    highest = max(orthant.peak for orthant in orthants)
    parts = [orthant.log_integral() for orthant in orthants if orthant.peak > highest - NEGLIGIBLE_ORTHANT]
    return float(logsumexp(parts) + np.sum(r / 2 * np.log(tau) - math.lgamma(r / 2)))


def posterior(z, ld, q, tau, r=1, n=None, weights=None):
    """PIPs, P(K = k | data) and log A_k for each k of q, by listing every configuration.

    One with a pair above |r| = 0.99, or whose LD is not positive definite, has a Bayes factor of 0. Above k = 3, q_k
    must be 0, and log A_k is NaN.
    """
    ld, q = np.asarray(ld, float), np.asarray(q, float)
    weights = np.ones(len(z)) if weights is None else np.asarray(weights, float)
    if q[4:].any():
        raise ValueError("The quadrature takes up to three members.")
    log_evidence = np.where(np.arange(len(q)) > 3, np.nan, -np.inf)
    log_joint = {}
    for k in range(min(len(q), 4)):
        products = {members: math.prod(weights[list(members)]) for members in combinations(range(len(z)), k)}
        total = sum(products.values())
        for members, weight in products.items():
            if weight > 0 and _allowed(ld, members):
                term = math.log(weight / total) + log_bayes_factor(z, ld, members, tau, r, n)
                log_evidence[k] = np.logaddexp(log_evidence[k], term)
                if q[k] > 0:
                    log_joint[members] = math.log(q[k]) + term
    log_total = logsumexp(list(log_joint.values()))
    pip, count_posterior = np.zeros(len(z)), np.zeros(len(q))
    for members, value in log_joint.items():
        pip[list(members)] += math.exp(value - log_total)
        count_posterior[len(members)] += math.exp(value - log_total)
    return pip, count_posterior, log_evidence


def _allowed(ld, members):
    if any(abs(ld[i, j]) > 0.99 for i, j in combinations(members, 2)):
        return False
    return len(members) < 3 or np.linalg.eigvalsh(ld[np.ix_(members, members)])[0] > 1e-8


class _Orthant:
    """The integrand over positive λ, without the prior's constant. Signs are folded into z and the LD."""

    def __init__(self, z, ld, tau, r, nu):
        self.z, self.ld, self.tau, self.r, self.nu = z, ld, tau, r, nu
        self.centre, self.curvature = self._mode()
        self.peak = self._concave_part(self.centre) - (r + 1) * np.log(self.centre).sum()

    def _concave_part(self, effects):
        penalty = effects @ self.ld @ effects / 2 + np.sum(self.tau / effects**2)
        return _log_tilt(effects @ self.z, self.nu) - penalty

    def _mode(self):
        """Damped Newton steps on the concave part. This only places the first grid."""
        effects = self.tau**0.25
        for _ in range(200):
            u = 1.0 if self.nu is None else _best_u(effects @ self.z, self.nu)
            spread = 0.0 if self.nu is None else u**2 / (self.nu * (1 + u**2))
            slope = u * self.z - self.ld @ effects + 2 * self.tau / effects**3
            curvature = self.ld - spread * np.outer(self.z, self.z) + np.diag(6 * self.tau / effects**4)
            step = np.linalg.solve(curvature, slope)
            if step @ slope < 1e-3:
                return effects, curvature
            effects = effects + step / max(1.0, np.max(-2 * step / effects))
        raise RuntimeError("Newton's method did not converge.")

    def log_integral(self):
        stretch = -np.expm1(-self.centre / BEND)
        middle = self.centre + BEND * np.log(stretch)
        step = 0.8 * np.minimum(1, 1 / (stretch * np.sqrt(np.diag(self.curvature))))
        width = np.sqrt(np.diag(np.linalg.inv(self.curvature))) / stretch
        reach = np.column_stack([6 * width, 6 * width])  # below and above the middle, on each axis
        while True:
            counts = np.ceil(reach / step[:, None])
            if counts.sum(axis=1).prod() > MAX_NODES:
                raise RuntimeError("The grid is too large: the LD is close to singular.")
            axes = [m + h * np.arange(-low, high + 1) for m, h, (low, high) in zip(middle, step, counts, strict=True)]
            mass = self._log_integrand(axes)
            top = mass.max()
            np.exp(np.maximum(mass - top, -100), out=mass)
            total = mass.sum()
            faces = np.array([[mass.take(end, axis).sum() for end in (0, -1)] for axis in range(mass.ndim)])
            halves = product([slice(0, None, 2), slice(1, None, 2)], repeat=mass.ndim)
            if (crowded := faces > EMPTY_FACE * total).any():
                reach[crowded] *= 1.5
            elif max(abs(mass[half].sum() * 2**mass.ndim / total - 1) for half in halves) > SUBGRID_AGREEMENT:
                step *= 0.75
            else:
                return top + math.log(total) + np.log(step).sum()

    def _log_integrand(self, axes):
        value, score, earlier = 0.0, 0.0, []
        for i, x in enumerate(np.ix_(*axes)):
            effect = BEND * np.logaddexp(0, x / BEND)
            prior = np.log(expit(x / BEND)) - (self.r + 1) * np.log(effect) - self.tau[i] / effect**2
            overlap = sum(self.ld[i, j] * other for j, other in enumerate(earlier))
            value = value - effect * overlap + (prior - self.ld[i, i] * effect**2 / 2)
            score = score + self.z[i] * effect
            earlier.append(effect)
        return value + _log_tilt(score, self.nu)


def _best_u(score, nu):
    """Where u^ν exp(−ν u²/2 + u · score), the integrand over log u, is greatest."""
    return np.exp(np.arcsinh(score / (2 * nu)))


def _log_tilt(score, nu):
    """log E exp(u · score): the height of the peak over log u, times its width. Without ν, u is 1."""
    if nu is None:
        return score
    log_u = np.arcsinh(score / (2 * nu))
    return nu * (log_u + np.expm1(2 * log_u) / 2) + np.interp(log_u, *_log_widths(nu))


@cache
def _log_widths(nu):
    """By the peak's log u: the log of the integral over log u divided by its peak, relative to that at a score of 0."""
    log_u = np.linspace(-8, 8, 3201)
    square = np.exp(2 * log_u)[:, None]
    sd = 1 / np.sqrt(nu * (1 + square))
    offset = sd * np.arange(-20, 10, 0.25)
    growth = np.expm1(offset)
    log_width = logsumexp(nu * (offset - growth - square * growth**2 / 2), axis=1) + np.log(sd[:, 0])
    return log_u, log_width - log_width[len(log_u) // 2]
