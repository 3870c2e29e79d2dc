"""The methods section of a paper, with its references, as Markdown."""

import re

import numpy as np
import polars as pl

from finelocus import __version__
from finelocus.export.results import Results, study_fits
from finelocus.pipeline import Scan
from finelocus.report.methods import (
    BACKGROUND,
    UNTESTED,
    joint_methods,
    ld_origin,
    methods,
    model_sentences,
    panel_allowance,
)
from finelocus.report.wording import counted
from finelocus.results.fit import Fit
from finelocus.results.joint import JointFit

REFERENCES = {
    "finelocus": f"The finelocus developers. finelocus, version {__version__}. Software.",
    "Johnson and Rossell 2012": "Johnson and Rossell (2012). Bayesian model selection in high-dimensional settings. "
    "*Journal of the American Statistical Association*.",
    "Karhunen et al. 2023": "Karhunen et al. (2023). Genetic fine-mapping from summary data using a nonlocal prior "
    "improves the detection of multiple causal variants. *Bioinformatics*.",
    "McLaren et al. 2016": "McLaren et al. (2016). The Ensembl Variant Effect Predictor. *Genome Biology*.",
}


def methods_text(results: Results, *, with_genes: bool, with_vep: bool) -> str:
    """It lists the references that it cites."""
    if isinstance(results, Scan):
        paragraphs = _scan(results)
    else:
        paragraphs = [joint_methods(results) if isinstance(results, JointFit) else methods(results)]
    if any("piMOM" in paragraph for paragraph in paragraphs):
        paragraphs[-1] += " The use of this non-local prior for fine-mapping follows Karhunen et al. 2023."
    annotation = [
        *["We gave each member of a set the nearest gene, passing over those marked as non-coding."] * with_genes,
        *["Consequences are the most severe from the Variant Effect Predictor (McLaren et al. 2016)."] * with_vep,
    ]
    text = "\n\n".join(_literal(paragraph) for paragraph in (*paragraphs, " ".join(annotation)) if paragraph)
    cited = "\n".join(f"- {reference}" for name, reference in REFERENCES.items() if name in text)
    return f"# Methods\n\n{text}\n\n# References\n\n{cited}\n"


def _literal(text: str) -> str:
    """Users' names of traits and variants are not to be read as markup."""
    return re.sub(r"([\\`*_\[\]&]|<(?! ))", r"\\\1", " ".join(text.split()))


def _scan(scan: Scan) -> list[str]:
    loci, settings = scan.loci, scan.summary["settings"]
    fitted = loci.filter(status="ok")
    opening = [f"We fine-mapped {counted(len(fitted), 'locus', 'loci')} with finelocus {__version__}.", _windows(scan)]
    for status, what in (("skipped", "left out"), ("failed", "left without a result")):
        if count := len(loci.filter(status=status)):
            opening.append(f"A further {counted(count, 'locus was', 'loci were')} {what}.")
    if fitted.is_empty():
        return [" ".join(opening)]
    first = scan.fit(fitted["locus"][0])
    first = getattr(first, "joint", first)
    is_joint = isinstance(first, JointFit)
    if is_joint:
        opening.append(
            f"The {len(first.names)} {first.kind} were fitted jointly, giving a causal variant its own effect in each, "
            f"with a prior of {first.sharing:g} on its {'sharing' if first.kind == 'traits' else 'presence'}."
        )
    opening += [
        f"{name if is_joint else 'The study'} had a sample size of about {fit.n:,.0f} and {ld_origin(fit)}."
        for fit, name in study_fits(first)
    ]
    warned, failed = (len(fitted.filter(ld_check=verdict)) for verdict in ("warn", "fail"))
    opening.append(
        f"The LD was checked against the statistics at every locus: {len(fitted) - warned - failed:,} passed, "
        f"{warned:,} raised a warning and {failed:,} failed."
    )
    opening += _allowances(scan, [fit for fit, _ in study_fits(first)])
    model = [model_sentences(first.combined if is_joint else first)]
    if settings.get("effect_prior") is None:
        model.append("The effect prior is stated for the first locus, and was scaled to each locus's sample size.")
    unsettled = len(fitted.filter(~pl.col("converged")))
    model.append(
        "Posterior inclusion probabilities (PIPs) came from enumeration where that was feasible, and otherwise from "
        f"Markov chain Monte Carlo (seed {scan.summary['seed']})"
        + (f", which did not converge at {counted(unsettled, 'locus', 'loci')}." if unsettled else ".")
    )
    return [" ".join(opening), " ".join(model)]


def _allowances(scan: Scan, fits: list[Fit]) -> list[str]:
    """What the likelihood allowed for, to judge by the studies of one locus."""
    sentences, first, shared = [], fits[0], scan.summary.get("background")
    if noisy := next((fit for fit in fits if not fit.provenance.get("ld", {}).get("in_sample")), None):
        sentences.append(f"To allow for noise in the panel's LD, {panel_allowance(noisy)}.")
    if first.settings.background == "estimate":
        sentences.append(f"{BACKGROUND}, with its variance estimated at each locus that was large enough.")
    elif first.background:
        source = f", estimated from {counted(shared['n_loci'], 'locus', 'loci')}" if shared else ""
        sentences.append(f"{BACKGROUND}, with a variance of {first.background:.2g} on the scale of z{source}.")
    return sentences + [UNTESTED] * (first.model_version > 1 and not first.is_part)


def _windows(scan: Scan) -> str:
    settings, roles = scan.summary["settings"], {recorded["role"] for recorded in scan.summary["inputs"]}
    if "regions" in roles:
        return "The loci were regions chosen beforehand."
    if scan.loci["locus"].eq_missing(scan.loci["trait"]).all(ignore_nulls=False) and len(scan.loci):
        width = np.median((scan.loci["end"] - scan.loci["start"]).to_numpy()) / 1e6
        return f"Each locus was the cis region of one molecular trait, with a median width of {width:.2g} Mb."
    return (
        f"Loci reached {settings['window_bp'] / 1e6:g} Mb to each side of variants with "
        f"p < {settings['p_threshold'] or 5e-8:g}. Overlapping windows were merged, and shrunk where the result was "
        f"wider than {settings['max_width_bp'] / 1e6:g} Mb."
    )
