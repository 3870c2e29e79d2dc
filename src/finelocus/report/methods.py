"""A run's settings as a paragraph for a paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from finelocus import __version__
from finelocus.kernels.conditional import MAX_ABS_R
from finelocus.priors.count import CountPrior
from finelocus.priors.effect import Normal, PiMOM
from finelocus.report.wording import counted, listed, percent
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.results.settings import MCMC
from finelocus.results.signals import MIN_PURITY

_COUNT_PRIORS = {
    "poisson": "a Poisson prior with mean {:g}",
    "geometric": "a geometric prior with mean {:g}",
    "binomial": "a binomial prior with inclusion probability {:g}",
    "beta-binomial": "a beta-binomial({:g}, {:g}) prior",
    "fixed": "a prior that fixed it at {:g}",
}
BACKGROUND = "A polygenic background, of a small normal effect at every variant, was integrated out"
UNTESTED = (
    "Any close proxies that the LD source had and the statistics lacked could also be causal; each counted "
    "towards the coverage of the set that holds its closest tested variant."
)
_SCALES = {"standardised": "standardised effects", "allele": "effects per allele"}


def sampler(fit: Fit) -> MCMC | None:
    """The sampler's settings, or None after exact enumeration."""
    if not np.isfinite(fit.evidence.sweeps[1:][np.isfinite(fit.evidence.log_evidence[1:])]).any():
        return None
    return fit.settings.engine if isinstance(fit.settings.engine, MCMC) else MCMC()


def recorded_inputs(fit: Fit) -> list[dict[str, Any]]:
    """The files behind a fit, or behind every study of a joint one."""
    records = fit.provenance["studies"].values() if fit.is_combined else [fit.provenance]
    return [recorded for record in records for recorded in record.get("inputs", ())]


def methods(fit: Fit) -> str:
    if fit.is_combined:
        return f"{_jointly(fit, fit.study_names)} {_model(fit)}"
    if fit.is_part:
        return f"{_jointly(fit, fit.study_names)} {_study('This study', fit)}"
    data = (
        f"We fine-mapped {counted(fit.n_variants, 'variant')} with finelocus {__version__}, from association "
        f"statistics with a sample size of {fit.n:,.0f} and {ld_origin(fit)}."
    )
    return " ".join([data, *_ld_treatment(fit), _model(fit)])


def joint_methods(joint: JointFit) -> str:
    studies = (_study(name, fit) for name, fit in zip(joint.names, joint.fits, strict=True))
    acting = "on more than one trait" if joint.kind == "traits" else "in each ancestry, given that it acted in any,"
    sharing = f"A causal variant acted {acting} with prior probability {joint.sharing:g}."
    correlated = [
        f"{joint.names[a]} and {joint.names[b]}, {joint.trait_correlation[a, b]:.2f}"
        for a, b in np.argwhere(np.triu(joint.trait_correlation, 1))
    ]
    overlap = (
        f"Overlap between samples was allowed for by the correlation of z at null variants ({'; '.join(correlated)})."
        if correlated
        else "The samples were taken to be separate."
    )
    sentences = [_jointly(joint.combined, joint.names), *studies, overlap, sharing, _model(joint.combined)]
    if len({fit.effect_prior for fit in joint.fits}) > 1:
        sentences.append(f"The effect prior is stated for {joint.names[0]}, and was scaled to each sample's size.")
    return " ".join(sentences)


def _jointly(fit: Fit, names: Sequence[str]) -> str:
    return (
        f"We jointly fine-mapped {counted(fit.n_variants, 'variant')} in {counted(len(names), 'study', 'studies')} "
        f"({', '.join(names)}) with finelocus {__version__}, giving a causal variant its own effect in each."
    )


def _study(name: str, fit: Fit) -> str:
    return " ".join([f"{name} had a sample size of {fit.n:,.0f} and {ld_origin(fit)}.", *_ld_treatment(fit)])


def _model(fit: Fit) -> str:
    return f"{model_sentences(fit)} {_engine(fit)}"


def model_sentences(fit: Fit) -> str:
    """The priors and the credible sets, which the loci of a scan have in common."""
    settings = fit.settings
    sharing = (
        "configurations of one size were equally likely"
        if settings.weights is None
        else "configurations of one size were weighted by the product of their variants' prior weights"
    )
    return (
        f"The number of causal variants had {_count_prior(settings.count_prior)}, and {sharing}. "
        f"We gave {_SCALES[settings.effect_prior.scale]} {_effect_prior(settings.effect_prior)}. "
        f"Variants with |r| > {MAX_ABS_R:g} could not be causal together. "
        f"We report {percent(settings.coverage)} credible sets with |r| ≥ {MIN_PURITY:g} between all members."
    )


def ld_origin(fit: Fit) -> str:
    origin = fit.provenance.get("ld", {})
    if origin.get("in_sample"):
        return "in-sample linkage disequilibrium (LD)"
    if size := origin.get("reference_size"):
        return f"linkage disequilibrium (LD) from a reference panel of {size:,.0f} people"
    return "linkage disequilibrium (LD) of unstated origin"


def _ld_treatment(fit: Fit) -> list[str]:
    check = fit.ld_check
    outcome = {"pass": "and passed", "warn": "and raised a warning", "fail": "and failed"}[check.verdict]
    sentences = [f"The LD was checked against the statistics, {outcome}."]
    if check.effective_reference_size is not None:
        sentences.append(
            f"To allow for noise in the LD equal to that of a panel of {check.effective_reference_size:,.0f} people, "
            f"{panel_allowance(fit)}, by a factor of {check.tempering:.2f}{' near the lead' * (fit.model_version > 1)}."
        )
    if fit.background:
        source = "estimated from the locus" if fit.settings.background == "estimate" else "fixed before the fit"
        sentences.append(f"{BACKGROUND}, with a variance of {fit.background:.2g} on the scale of z, {source}.")
    if len(fit.untested_variants):
        sentences.append(UNTESTED)
    for kind, action in (("flipped", "reversed the sign of z for"), ("discordant", "replaced z by its prediction for")):
        if count := sum(flagged.kind == kind for flagged in check.flagged):
            sentences.append(f"We {action} {counted(count, 'variant')} that contradicted the LD.")
    if check.n_undersampled:
        sentences.append(
            f"For {counted(check.n_undersampled, 'variant')} measured in fewer people, z was completed to the full "
            "sample from variants in LD."
        )
    if known := [fit.label(row) for row in fit.conditioned_on]:
        sentences.append(f"We conditioned on {', '.join(known)}.")
    return sentences


def panel_allowance(fit: Fit) -> str:
    """How a panel's noise was allowed for, in a clause that holds for every locus of a scan."""
    if fit.model_version == 1:
        return "a ridge was added to its diagonal, and evidence beyond that of the strongest variant was tempered"
    has = {name for name in ("frequency", "position") if name in fit.inputs.columns and fit.inputs[name].count()}
    means = [
        *["the study's allele frequencies"] * ("frequency" in has),
        *["the panel's phased haplotypes"] * bool(has and fit.provenance.get("ld", {}).get("phased")),
        *["the decay of LD with distance"] * ("position" in has),
    ]
    improved = f"the LD of each strong signal was re-estimated using {listed(means)}, and " if means else ""
    return f"{improved}each variant's evidence was discounted for the error that reached it from the strong signals"


def _count_prior(prior: CountPrior) -> str:
    if prior.family in _COUNT_PRIORS:
        return _COUNT_PRIORS[prior.family].format(*prior.parameters)
    masses = ", ".join(f"{q:.3g}" for q in prior.parameters)
    return f"prior probabilities {masses} for counts from 0 to {len(prior.parameters) - 1}"


def _effect_prior(prior: PiMOM | Normal) -> str:
    if isinstance(prior, Normal):
        return f"independent normal priors with mean 0 and standard deviation {prior.sd:.3g}"
    return (
        f"a product inverse-moment prior (piMOM; Johnson and Rossell 2012) with τ = {prior.tau:.3g} and r = {prior.r:g}"
    )


def _engine(fit: Fit) -> str:
    engine, reach = sampler(fit), f"up to {counted(fit.evidence.cap, 'causal variant')}"
    if engine is None:
        return f"Posterior inclusion probabilities (PIPs) came from enumerating every configuration of {reach}."
    reweighted = ", reweighted from another count prior" if fit.is_reweighted else ""
    outcome = "" if fit.converged else ", and the sampler did not converge"
    return (
        f"Posterior inclusion probabilities (PIPs) came from Markov chain Monte Carlo over {reach} ({engine.chains} "
        f"chains, seed {fit.settings.seed}){reweighted}; the largest Monte Carlo standard error of a PIP was "
        f"{fit.pip_mcse.max():.4f}{outcome}."
    )
