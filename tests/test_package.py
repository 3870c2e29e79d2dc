"""What the package says of itself in several places agrees."""

import pkgutil
import runpy
import tomllib
from pathlib import Path

import yaml

import finelocus as fl

ROOT = Path(__file__).parents[1]


def test_the_stub_lists_the_public_names():
    stub = runpy.run_path(str(Path(fl.__file__).with_suffix(".pyi")))
    listed = {name: value for name, value in stub.items() if not name.startswith("_")}
    assert listed == {name: getattr(fl, name) for name in [*fl.__all__, *fl._MODULES]}


def test_there_is_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert project["version"] == citation["version"] == fl.__version__


RELEASED_NAMES = """
read_locus read_individuals read_sumstats open_ld reread Locus GenotypeLD MatrixLD InputError finemap MCMC Enumerate
finemap_traits finemap_ancestries CountPrior ConfigurationPrior PiMOM Normal posterior_from_bayes_factors
estimate_tau TauEstimate Fit Signal CredibleSet results.Configuration ld_report.LDCheck ld_report.FlaggedVariant
JointFit AncestryFit sensitivity.sensitivity Sensitivity saving.save load export_results report.render_fit scan
load_scan reprior_scan Scan pipeline.plan_scan pipeline.run_scan pipeline.merge_scan simulate_study
simulate_genotypes Study plots
"""


def test_every_name_of_the_first_release_is_still_there():
    for name in RELEASED_NAMES.split():
        assert pkgutil.resolve_name(f"finelocus.{name}") is not None
