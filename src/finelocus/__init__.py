"""Genetic fine-mapping from summary statistics and LD.

Public names load on first use, so that importing the package costs nothing. ``__init__.pyi`` lists them for editors.
"""

from importlib import import_module

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Doubt": "doubts",
    "GenotypeLD": "ld",
    "HaplotypeLD": "ld",
    "MatrixLD": "ld",
    "Locus": "locus",
    "CountPrior": "priors.count",
    "ConfigurationPrior": "priors.configuration",
    "posterior_from_bayes_factors": "priors.posterior",
    "PiMOM": "priors.effect",
    "Normal": "priors.effect",
    "MCMC": "results.settings",
    "Enumerate": "results.settings",
    "finemap": "fitting.single",
    "finemap_traits": "fitting.joint",
    "finemap_ancestries": "fitting.joint",
    "AncestryFit": "results.joint",
    "JointFit": "results.joint",
    "Fit": "results.fit",
    "CredibleSet": "results.signals",
    "Signal": "results.signals",
    "Study": "simulate",
    "simulate_genotypes": "simulate",
    "simulate_study": "simulate",
    "load": "saving",
    "estimate_tau": "analysis.tau",
    "TauEstimate": "analysis.tau",
    "Sensitivity": "sensitivity",
    "colocalise": "export.colocalisation",
    "export_results": "export",
    "finemap_annotated": "pipeline.apply_enrichment",
    "load_scan": "pipeline",
    "reprior_scan": "pipeline",
    "Scan": "pipeline",
    "scan": "pipeline",
    "open_ld": "io.ld",
    "read_individuals": "prepare.individuals",
    "read_sumstats": "io.sumstats",
    "read_locus": "prepare.read",
    "reread": "prepare.read",
}
_MODULES = ("export", "pipeline", "plots", "report", "sensitivity", "simulate")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"finelocus.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'finelocus' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"finelocus.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
