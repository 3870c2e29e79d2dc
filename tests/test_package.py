"""What the package says of itself in several places agrees."""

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
