"""Find and repair variants whose z contradicts their neighbours': flipped in sign, or simply discordant.

A causal variant also departs from its prediction. The two differ in what they do to the neighbours. An effect explains
the neighbours' z along with its own, so they fit. An error in one z makes the neighbours misfit too, in a known
pattern.
"""

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld_check.comparison import LEAST_NOISE, Comparison, Outlier, Tolerance
from finelocus.ld_check.discord import errors_among
from finelocus.ld_check.prediction import closest_proxies, precision_among
from finelocus.ld_check.quality import ASSUMED_PANEL, CONTRADICTS, FITS, SIGNAL_CHI2, TOLERATED

SUSPECT_CHI2 = 9.0
FLIP_CHI2 = 12.0  # by which the opposite sign must fit better
MIN_FLIPPED_Z, CLEAR_Z = 1.0, 2.5  # for a flip that no believable effect explains, and for any other
PROXY_R = 0.9
DISCORD_CHI2 = 50.0
PANEL_ERROR = 3.0  # over the root of a variant's copies in the panel: the share of its z that the panel can mispredict
MIN_BLAME = 0.65  # the share of the expected misfit that the neighbours must show
# An effect on the z scale is believable up to the greater of this and so many times the largest z.
BELIEVABLE_EFFECT, BELIEVABLE_RATIO = 40.0, 3.0
MAX_SUSPECTS = 48  # judged at a time, beside the pivots
MAX_ROUNDS = 12


def undo_flips(found: Comparison, stated: float, *, in_sample: bool = False, many: bool = False) -> Comparison:
    """Change the signs that the LD contradicts. ``stated`` is its noise; ``many`` says that flips are widespread."""
    witnesses = np.empty(0, np.int64)
    for _ in range(MAX_ROUNDS):
        # Flips are judged against the noise that the rest of the locus shows, which they inflate until undone.
        tolerance = found.tolerance(max(stated, min(found.misfit.noise_for(CONTRADICTS), 1 / ASSUMED_PANEL)))
        exact = found.misfit.at(0.0) < (CONTRADICTS if in_sample else FITS if found.misfit.informative else 0)
        if len(suspects := _suspects(found, tolerance)) == 0:
            break
        # Those whom a wrong flip upset stay on, or the same flip would be made again.
        witnesses = np.concatenate([suspects, witnesses])[: 2 * MAX_SUSPECTS]
        if not (flips := _flips(found, np.union1d(found.sketch.pivots, witnesses), tolerance, bool(exact), many)):
            break
        found = found.repaired(flips)
    return found


def discount_discordant(found: Comparison, stated: float, copies: Floats) -> Comparison:
    """Set aside each z that neither an effect nor the LD's noise explains. ``copies`` are counted in the panel."""
    for _ in range(MAX_ROUNDS):
        # Discordant variants inflate the noise that the locus shows, so they are sought under the stated noise.
        tolerance = found.tolerance(stated)
        if len(suspects := _suspects(found, tolerance)) == 0:
            break
        jury = np.union1d(found.sketch.pivots, suspects)
        jury = jury[found.discord[jury] == 0]
        pull, own = _pull(precision := _precision(found, jury, tolerance), found.z[jury])
        odd = pull**2 / own > DISCORD_CHI2 * tolerance.inflation
        if not odd.any():
            break
        jury = np.union1d(jury, closest_proxies(found.ld.rows(jury[odd][: MAX_SUSPECTS // 4])))
        jury = jury[found.discord[jury] == 0]
        z, precision = found.z[jury], _precision(found, jury, tolerance)
        places, errors, chi2 = errors_among(
            z, found.ld.among(jury), precision / tolerance.inflation, _believable(found)
        )
        expected = z[places] - errors
        relative = np.abs(errors) / np.maximum(np.abs(z[places]), np.abs(expected))
        clear = (chi2 > DISCORD_CHI2) & (relative > PANEL_ERROR / np.sqrt(copies[jury[places]]))
        # Errors in the LD can pass for small errors in z, less easily so if the LD is said to be exact.
        clear &= np.abs(errors) * precision.diagonal()[places] > _believable(found) * (1 if stated else 0.5)
        blamed = jury[places]
        for i in np.flatnonzero(clear):
            clear[i] = _witnessed(found, int(blamed[i]), float(errors[i]), blamed)
        if not clear.any():
            break
        repaired = found.repaired(
            [Outlier(int(jury[places[i]]), False, float(expected[i]), float(chi2[i])) for i in np.flatnonzero(clear)]
        )
        # If most of a peak is blamed, or the rest still misfit, the fault is the LD's. Errors must stand out from it.
        most = np.count_nonzero(np.abs(z[places]) > CLEAR_Z) > max(np.count_nonzero(np.abs(found.z) > CLEAR_Z) / 2, 2)
        if most or repaired.misfit.noise_for(TOLERATED) > stated:
            shown = max((found if most else repaired).misfit.noise_for(FITS), 2 * stated, LEAST_NOISE)
            copies, stated = np.minimum(copies * (stated / shown if stated else 1), 0.5 / shown), shown
        else:
            found = repaired
    return found


def _witnessed(found: Comparison, variant: int, error: float, blamed: Integers) -> bool:
    """Whether the closest sound proxy alone shows about this error. A whole peak can be blamed for a panel's noise.

    A z above its proxy's is what an effect gives, so that takes a closer proxy and a wider gap.
    """
    r = found.ld.rows(variant)[0] * (found.discord == 0)
    r[variant], z = 0, found.z[variant]
    if error * z > 0 and np.any((np.abs(r) > PROXY_R) & (r * found.z / z > PROXY_R)):
        return False  # a proxy is as high
    r[blamed] = 0
    proxy = int(np.abs(r).argmax())
    implied = r[proxy] * found.z[proxy]
    if max(z * z, implied**2) < SIGNAL_CHI2 or not 0.5 < (z - implied) / error < 2:
        return False
    if abs(z) < abs(implied):
        return bool(r[proxy] ** 2 > 0.5)
    return bool(abs(r[proxy]) > PROXY_R and implied / z < 0.75 * r[proxy] ** 2)


def _believable(found: Comparison) -> float:
    return max(BELIEVABLE_EFFECT, BELIEVABLE_RATIO * float(np.abs(found.z).max()))


def _precision(found: Comparison, jury: Integers, tolerance: Tolerance) -> Floats:
    variance = (found.missing + found.own)[jury]
    return precision_among(found.ld, jury, tolerance.ridge + variance / tolerance.inflation)


def _pull(precision: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The effect that each variant would need for the LD to explain z, and the precision of its z given the rest."""
    return precision @ z, precision.diagonal()


def _suspects(found: Comparison, tolerance: Tolerance) -> Integers:
    """The variants that the pivots predict worst, and witnesses; or none, if all are near their prediction."""
    sketch, limit = found.sketch, SUSPECT_CHI2 * tolerance.inflation
    chi2 = np.square(sketch.residual) / (np.abs(sketch.variance) + tolerance.ridge)
    far = np.flatnonzero(chi2 > limit)
    variance = sketch.factors[np.arange(len(sketch.pivots)), sketch.pivots] ** 2
    far_pivot = (sketch.scores**2 * variance > limit * (variance + tolerance.ridge)) & (variance < 0.8)
    if chi2.max() < 2 * limit and not far_pivot.any():
        return far[:0]
    worst = far[np.argsort(-chi2[far], kind="stable")[:MAX_SUSPECTS]]
    return np.concatenate([worst, closest_proxies(sketch.rows[far_pivot][: MAX_SUSPECTS // 4])])


def _flips(found: Comparison, jury: Integers, tolerance: Tolerance, exact: bool, many: bool) -> list[Outlier]:
    """Variants that fit far better with the opposite sign, each predicted from the rest of the jury.

    If the LD seems ``exact``, a believable effect is the better explanation. Among ``many`` flips, the neighbours'
    pattern is blurred, and is not asked for.
    """
    everyone, precision, believable = found.z.copy(), _precision(found, jury, tolerance), _believable(found)
    flips, cleared = dict[int, Outlier](), np.zeros(len(jury), bool)
    for _ in range(2 * len(jury)):
        z = everyone[jury]
        pull, own = _pull(precision, z)
        expected = z - pull / own
        gain = -4 * z * expected * own / tolerance.inflation
        absurd = (np.abs(pull) > believable) & (np.abs(z) > MIN_FLIPPED_Z)
        fits = np.abs(z + expected) < np.where(absurd, 0.8, 0.5) * np.abs(z)
        clear = absurd | (np.abs(z) > CLEAR_Z) & (own > 2.5) & (not exact)
        gain[cleared if many else cleared | ~(fits & clear)] = 0
        j = int(gain.argmax())
        if gain[j] < FLIP_CHI2:
            break
        if many or (
            _to_blame(precision, pull, j, tolerance, believable) and _opposed(found, everyone, jury[j], tolerance)
        ):
            if flips.pop(j, None) is None:
                flips[j] = Outlier(int(jury[j]), True, float(expected[j]), float(gain[j]))
            everyone[jury[j]], cleared[:] = -z[j], False
        else:
            cleared[j] = True
    return list(flips.values())


def _opposed(found: Comparison, z: Floats, variant: int, tolerance: Tolerance) -> bool:
    """Whether a variant's close proxies, in the jury or not, mostly have the other sign.

    With no proxy, the prediction is a difference between stronger variants, so z must stand clear of the LD's noise.
    """
    r = found.ld.rows(variant)[0]
    r[variant] = 0
    close = (np.abs(r) > PROXY_R) & (found.discord == 0)
    if close.any():
        return bool(np.sign(r[close] * z[close] * z[variant]).sum() <= 0)
    return bool(z[variant] ** 2 > CLEAR_Z**2 * (tolerance.inflation - 1) * (1 - np.max(r * r)))


def _to_blame(precision: Floats, pull: Floats, j: int, tolerance: Tolerance, believable: float) -> bool:
    """Whether the neighbours misfit as they would if z_j alone were wrong.

    Two variants with no other neighbour look the same whether one is wrong or both are causal. That case
    needs a second witness, or an effect too large to believe.
    """
    scale = 1 / np.sqrt(precision.diagonal() * tolerance.inflation)
    predicted, observed = precision[j] * (pull[j] / precision[j, j]) * scale, pull * scale
    predicted[j] = 0
    if predicted @ observed <= MIN_BLAME * (predicted @ predicted):
        return False
    witnessed = np.maximum(predicted * observed, 0)
    return bool(witnessed.sum() - witnessed.max() > 4 or abs(pull[j]) > believable)
