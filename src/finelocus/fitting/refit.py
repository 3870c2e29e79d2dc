"""Fit a result's data again, under other settings."""

from dataclasses import replace
from typing import Any

from finelocus.errors import InputError
from finelocus.fitting.arguments import checked_settings
from finelocus.fitting.joint import fit_joint, model_of
from finelocus.fitting.single import fit_study, run_engine
from finelocus.fitting.union import resampled_union
from finelocus.locus import Locus
from finelocus.priors.configuration import ConfigurationPrior
from finelocus.results.data import Design
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit
from finelocus.results.settings import Settings


def refit(fit: Fit, changes: dict[str, Any]) -> Fit:
    """``changes`` are arguments of ``finemap``."""
    if fit.design is not None:
        return refit_joint(fit, fit.design, changes).combined
    return replace(fit_study(fit.data, _changed(fit, changes)), report_options=fit.report_options)


def refit_joint(combined: Fit, design: Design, changes: dict[str, Any]) -> JointFit:
    """As in a first fit, an effect prior that is given holds for every study, and the default follows their sizes."""
    if "effect_prior" in changes:
        design = replace(design, by_sample_size=changes["effect_prior"] is None)
    joint = fit_joint(combined.data, design, _changed(combined, changes))
    return replace(joint, combined=replace(joint.combined, report_options=combined.report_options))


def sampled_again(fit: Fit, **changes: Any) -> Fit:
    """For trying a prior: a joint fit's union is not divided into its studies, and its τ scales as before."""
    settings = _changed(fit, changes)
    if fit.design is None:
        return fit_study(fit.data, settings)
    model = model_of(fit.data, fit.design, settings)
    return resampled_union(fit, model, settings, run_engine(model, settings))


def require_data(fit: Fit) -> None:
    """Refuse a fit whose data cannot be fitted again."""
    if fit.is_part:
        raise InputError("This fit is one study's part of a joint fit. Change the priors of the joint fit instead.")
    for locus in fit.data.loci:  # a matrix is not copied, so its owner may have written to it since
        if isinstance(locus, Locus) and locus.ld_changed():
            raise InputError(f"The matrix {locus.ld_name} has changed since the fit. Build the Locus again.")


def _changed(fit: Fit, changes: dict[str, Any]) -> Settings:
    require_data(fit)
    arguments = dict(vars(fit.settings))
    if unknown := changes.keys() - arguments:
        raise InputError(f"refit cannot change {', '.join(sorted(unknown))}. Choose from {', '.join(arguments)}.")
    if isinstance(changes.get("count_prior"), ConfigurationPrior):
        arguments["weights"] = None
    return checked_settings(fit.data, **arguments | changes)
