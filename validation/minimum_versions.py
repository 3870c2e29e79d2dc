"""Do the tests pass on the oldest release of each dependency that pyproject.toml allows? Needs uv and git.

    python validation/minimum_versions.py python3.11 [PYTEST ARGUMENTS] > validation/minimum_versions.md

The last commit is installed with its test extra into an empty environment, each direct dependency at the lowest
version that can be installed beside the others.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def minimums() -> dict[str, str]:
    """By library, its requirement, if that states a minimum."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("formats", "plots", "pandas", "cluster", "test")]
    stated = (re.match(r"([\w-]+)(\[\w+\])?>=", each) for group in (project["dependencies"], *extras) for each in group)
    return {found[1]: found.string for found in stated if found}


def main(python: str, *arguments: str) -> int:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as name:
        folder, pins = Path(name), minimums()
        own = ["--python", folder / "venv"]
        subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
        subprocess.run(["uv", "venv", "--quiet", "--python", python, folder / "venv"], check=True)
        subprocess.run(
            [
                "uv",
                "pip",
                "install",
                "--quiet",
                "--resolution",
                "lowest-direct",
                *own,
                f"{folder / 'clone'}[test]",
                *pins.values(),
            ],
            check=True,
        )
        listed = json.loads(subprocess.check_output(["uv", "pip", "list", "--quiet", "--format", "json", *own]))
        command = [folder / "venv/bin/python", "-m", "pytest", "-q", "--tb=short", *arguments]
        tests = subprocess.run(command, cwd=folder / "clone", env=environment, capture_output=True, text=True)
    print(tests.stdout, tests.stderr, file=sys.stderr)
    versions = ", ".join(f"{each['name']} {each['version']}" for each in listed if each["name"].lower() in pins)
    outcome = re.sub(r" in [\d.]+s.*", "", tests.stdout.splitlines()[-1])
    print(f"# Minimum versions\n\nWritten by `validation/minimum_versions.py`.\n\nInstalled: {versions}.\n")
    print(f"`{' '.join(['pytest', *arguments])}`: {outcome}.")
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:] or [sys.executable]))
