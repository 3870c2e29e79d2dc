"""Does the package work when installed each way into an empty environment? Needs uv and git.

    python validation/installs.py python3.11 python3.13 > validation/installs.md

The last commit is installed as a wheel, an sdist and a git URL, with no extras, and made read-only. Each install must
run the example, which fits a .bed locus, write its report, leave its own files as they were, and name a missing extra.
One Python's installs take turns at one path, so the later ones reuse the first one's kernels if the sources are equal.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*words, folder, status=0):
    """Run a command with no PYTHONPATH, and with the kernels' cache under the folder."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "FINELOCUS_CACHE")}
    environment["XDG_CACHE_HOME"] = str(folder / "cache")
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


def build(folder):
    run("git", "clone", ROOT, "clone", folder=folder)
    run("uv", "build", "--out-dir", "dist", "clone", folder=folder)
    (wheel,), (sdist,) = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git URL": f"git+{(folder / 'clone').as_uri()}"}


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if "__pycache__" not in path.parts}


def check(python, source, folder):
    """Install, try, and remove. Returns the example's line on the truth."""
    venv, out = folder / "venv", folder / "finelocus-example"
    run("uv", "venv", "--python", python, venv, folder=folder)
    run("uv", "pip", "install", "--link-mode", "copy", "--python", venv, source, folder=folder)
    (package,) = venv.glob("lib/*/site-packages/finelocus")
    assert (package / "py.typed").exists()
    for path in package.rglob("*.py"):
        os.utime(path, (1e9, 1e9))  # numba's cache goes by these times, and its folder by the kernels' text
    run("chmod", "-R", "a-w", venv, folder=folder)
    before = files_in(venv)  # root can write all the same, so compare
    try:
        said = run(venv / "bin/finelocus", "example", folder=folder)
        assert "Plotly" in (out / "report.html").read_text(encoding="utf-8")
        (folder / "panel.bcf").touch()
        fit = ("fit", out / "input/sumstats.tsv", "--ld", "panel.bcf", "--out", "refused")
        assert 'pip install ".[formats]"' in run(venv / "bin/finelocus", *fit, folder=folder, status=2)
        assert {p for p in files_in(venv).items() if p[0].is_file()} <= set(before.items())
    finally:
        run("chmod", "-R", "u+w", venv, folder=folder)
    shutil.rmtree(venv)
    shutil.rmtree(out)
    return next(line for line in said.splitlines() if line.startswith("The truth"))


def main(pythons):
    print("# Installs\n\nWritten by `validation/installs.py`.\n\n| Python | From | The example |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = build(folder)
        for python in pythons:
            version = run(python, "--version", folder=folder).split()[1]
            for kind, source in sources.items():
                print(f"| {version} | {kind} | {check(python, source, folder)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
