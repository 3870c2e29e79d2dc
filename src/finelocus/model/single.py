"""Put a study and the priors on the kernels' scale."""

import numpy as np

from finelocus.arrays import Floats
from finelocus.errors import InputError
from finelocus.kernels.conditional import MIN_EIGENVALUE, Terms
from finelocus.kernels.marginal import EffectTable
from finelocus.model.effect_table import effect_table
from finelocus.model.model import Model
from finelocus.model.study import CheckedStudy
from finelocus.priors.effect import Normal, PiMOM

TAU_RANGE = 2.0**-20, 2.0**22  # on the z scale


def effect_units(study: CheckedStudy) -> Floats:
    """The effect, on the user's scale and allele, that one unit of λ stands for. Without se it is standardised."""
    locus, rows = study.locus, study.variants
    if locus.se is None or np.isnan(locus.se[rows]).all():
        return np.sign(study.to_user) / np.sqrt(study.n)
    n = locus.n[rows]
    per_score = np.sqrt((locus.z[rows] ** 2 + n - 2) / (n - 1)) if locus.statistic == "t" else 1
    return locus.se[rows] * per_score * study.to_user


def z_scale_tau(study: CheckedStudy, prior: PiMOM | Normal) -> Floats:
    """Each variant's τ (or prior variance) for λ, the effect on the scale of z."""
    if prior.scale == "standardised":
        tau = np.full(len(study.z), prior.square_scale * study.n)
    elif study.locus.se is None or np.isnan(study.locus.se[study.variants]).any():
        raise InputError(
            "A per-allele effect prior needs every variant's se. Give beta and se, or a standardised prior."
        )
    else:
        tau = prior.square_scale / effect_units(study) ** 2
    if isinstance(prior, PiMOM) and not (TAU_RANGE[0] < np.median(tau) < TAU_RANGE[1]):
        raise InputError(
            f"{prior} expects effects of z = {np.sqrt(np.median(tau)):.2g} at this sample size. "
            f"Check the scale of τ: the default here is {PiMOM.from_sample_size(study.n).tau:.3g}."
        )
    return np.clip(tau, *TAU_RANGE)


def _log_bf(table: EffectTable, score: float, precision: float, tau: float) -> float:
    log_weight, mean, variance = table.mixture.astype(np.float64)
    t, s2 = score / np.sqrt(precision), precision * tau
    terms = log_weight - np.log1p(s2 * variance) / 2 - (t - np.sqrt(s2) * mean) ** 2 / (2 + 2 * s2 * variance)
    return float(t * t / 2 + np.logaddexp.reduce(terms))


def single_study(
    study: CheckedStudy, prior: PiMOM | Normal, weights: Floats | None, *, tempered: bool = True, keep_all: bool = False
) -> Model:
    """The model of one study, for its variants that can be causal or, if ``keep_all``, for all of them."""
    c, noise = (study.tempering, study.noise) if tempered else (1.0, 0.0)
    weight = (study.information > 0) * (1.0 if weights is None else weights[study.variants])
    kept = np.flatnonzero(weight)
    if len(kept) == 0:
        raise InputError("No variant can be causal: each has weight 0 or is conditioned on. Check the weights.")
    information = np.where(study.information > 0, study.information, 1)
    scores, tau = study.z / np.sqrt(c), z_scale_tau(study, prior) * information / c
    largest = float(np.abs(scores[kept]).max())
    # The lead's χ² owes nothing to the LD, unless the lead was conditioned away.
    ceiling = 0.0 if len(study.locus.condition_on) else largest**2 / (1 - MIN_EIGENVALUE)
    freedom = study.n - 1 if study.locus.in_sample and noise == 0 and not len(study.locus.condition_on) else 0.0
    inflated = largest / np.sqrt(max(1 - largest**2 / freedom, 1e-4)) if freedom else largest * np.sqrt(c)
    table = effect_table(prior, tau[kept].min(), c * tau[kept].max(), inflated)
    extra, lead = study.assessment.ridge() * tempered / information, kept[np.abs(scores[kept]).argmax()]
    # Tempering weakens the prior's penalty on an effect. The first effect pays it in full, as if the LD were exact.
    first = 0.0
    if c > 1 and ceiling:
        exact = _log_bf(table, largest * np.sqrt(c), 1.0, c * tau[lead])
        first = exact - _log_bf(table, largest, 1 + extra[lead], tau[lead]) - (c - 1) / 2 * ceiling
    terms = Terms(
        scores=scores[None].astype(np.float32),
        extra=extra[None].astype(np.float32),
        tau=tau[None].astype(np.float32),
        log_weight=np.log(np.where(weight > 0, weight / weight.max(), 1)).astype(np.float32),
        studies=np.array([[(c - 1) / 2, ceiling, freedom, first]]),
        prior=table,
    )
    model = Model(terms, (study.ld,), study.variants, len(study.locus), (study.assessment.sketch.pivots,), inflated)
    return model if keep_all or len(kept) == len(model) else model.take(kept)
