"""Run the command in this process, and read what it wrote."""

import json

import polars as pl
from click.testing import CliRunner

from finelocus.cli import main


def run(*words, status=0):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*words):
    """The one line that bad input gets."""
    result = run(*words, status=2)
    assert result.stdout == ""
    (message,) = result.stderr.splitlines()
    return message


def table(path):
    return pl.read_csv(path, separator="\t", null_values="NA", infer_schema_length=None)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())
