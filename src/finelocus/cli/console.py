"""What the commands print. All of it is plain text, so nothing in a user's file is taken for markup."""

import re
import shlex
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import click

MAX_WIDTH = 120
QUIET_SECONDS = 3.0  # before any progress is shown
MAX_SECONDS_BETWEEN_LINES = 300.0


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


@dataclass
class Status:
    """What a command is doing. Call it with the number of pieces done, and the number in all if that is known."""

    doing: str
    count: str = ""
    started: float = field(default_factory=time.monotonic)

    def step(self, doing: str) -> None:
        """Begin another stage."""
        self.doing, self.count = doing, ""

    def __call__(self, done: int, total: int | None = None) -> None:
        self.count = f": {done:,}" + (f" of {total:,}" if total else "")

    def __str__(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        return printable(f"{self.doing}{self.count} ({minutes}:{seconds:02} so far)")


@contextmanager
def progress(doing: str) -> Iterator[Status]:
    """Show a status on standard error once work has lasted a few seconds, whether or not the work reports anything.

    A terminal gets one line, rewritten in place. A log gets lines at lengthening intervals.
    """
    status, finished, stream = Status(doing), threading.Event(), sys.stderr

    def show() -> None:
        wait, live = QUIET_SECONDS, stream.isatty()
        while not finished.wait(wait):
            line = f"\r\x1b[K{str(status)[: shutil.get_terminal_size().columns - 1]}" if live else str(status)
            with suppress(OSError):  # the work goes on if nobody is listening
                click.echo(line, stream, nl=not live)
            wait = 0.5 if live else min(1.5 * wait, MAX_SECONDS_BETWEEN_LINES)
        if live:
            click.echo("\r\x1b[K", stream, nl=False)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield status
    finally:
        finished.set()
        thread.join()
