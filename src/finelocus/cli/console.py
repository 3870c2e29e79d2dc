"""What the commands print. All of it is plain text, so nothing in a user's file is taken for markup."""

import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import click

MAX_WIDTH = 120


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal does not act on them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str = "", *, err: bool = False) -> None:
    """Print a paragraph. It is wrapped on a terminal, and stays one line in a log."""
    stream, text = sys.stderr if err else sys.stdout, printable(text)
    if stream.isatty():
        width = min(shutil.get_terminal_size().columns, MAX_WIDTH)
        text = textwrap.fill(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    _echo(text, err)


def suggest(*words: object) -> None:
    """Print a command that can be pasted into a shell."""
    _echo(printable(f"  finelocus {shlex.join(map(str, words))}"), False)


def described(effect_prior: Any) -> str:
    parameters = (f"{name} {value:.4g}" for name, value in vars(effect_prior).items() if name != "scale")
    return f"{type(effect_prior).__name__} ({', '.join(parameters)}, on the {effect_prior.scale} scale)"


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print indented columns."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        _echo("  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip(), False)


def _echo(text: str, err: bool) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def announce_compilation() -> None:
    """Explain the wait on a first run. Call it before anything is fitted."""
    from finelocus.kernels.jit import cache_folder

    folder = cache_folder()
    if folder is None:
        say("Compiling the sampler. To do this only once, set FINELOCUS_CACHE to a writable folder.", err=True)
    elif not any(folder.rglob("*.nbi")):
        say("First run: compiling the sampler, once. This can take a minute; later runs start at once.", err=True)
