"""The ``finelocus`` command. Each subcommand is the ``command`` of the module of its name, loaded when it is used."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from finelocus import __version__
from finelocus.errors import InputError

COMMANDS = {
    "example": "Simulate a small study, fit it, and compare with the truth.",
    "fit": "Fine-map one locus.",
    "scan": "Fine-map every locus of a study.",
    "joint": "Fine-map several traits or ancestries together.",
    "coloc": "Find the signals that finished results share.",
    "reprior": "Put saved results under another count prior.",
    "prior": "Show what a prior implies before any data.",
    "simulate": "Write a simulated study, with the truth.",
    "export": "Write results for other tools, or for a paper.",
}


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Lists the subcommands without loading them, and turns an InputError into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"finelocus.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            from finelocus.cli.console import printable

            raise BadInput(printable(str(error))) from None


@click.group("finelocus", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="finelocus")
def main() -> None:
    """Find the causal variants behind a genetic association. To see it work: finelocus example"""
    # Searching the libraries' objects for garbage, on import and at exit, takes a sixth of a small fit's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
