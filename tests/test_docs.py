"""The examples of the README and the manual run, page by page, in an empty folder."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from cli_runs import run

import finelocus as fl

ROOT = Path(__file__).parents[1]
WITH_COMMANDS = ("quickstart.md", "tutorial.md")
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for language, code in blocks if language == "python" or page.name in WITH_COMMANDS]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (language, code) in enumerate(examples(page), 1):
        if language == "python":
            exec(compile(code, f"{page.name}, example {number}", "exec"), names)
            continue
        for line in code.splitlines():
            program, *words = shlex.split(line, comments=True)
            assert program == "finelocus"
            run(*words)
    plt.close("all")


def test_the_pages_with_commands_are_found():
    assert {page.name for page in PAGES} >= set(WITH_COMMANDS)


def test_every_public_name_is_in_the_reference():
    documented = re.findall(r":: finelocus\.(\w+)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(fl.__all__) <= set(documented)


def test_the_methods_page_names_constants_that_exist_with_their_values():
    table = (Path(__file__).parents[1] / "docs/methods.md").read_text(encoding="utf-8").partition("## Constants")[2]
    rows = re.findall(r"^\| (?:`(\S+)\.py`)? \| (`.*?) \| (.*?) \|", table, re.MULTILINE)
    assert len(rows) > 50
    for file, names, stated in rows:
        if file:
            module = import_module("finelocus." + file.replace("/", "."))
        values = [getattr(module, name) for name in re.findall(r"`(\w+)`", names)]
        if re.fullmatch(r"[\d.]+(, [\d.]+)*", stated):
            assert values == [float(number) for number in stated.split(", ")], names
