"""The exceptions that finelocus raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the input, the cause and the remedy."""


@contextmanager
def needs(extra: str, purpose: str) -> Iterator[None]:
    """Around the import of an optional library: if it fails, say which extra provides the library."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the library {(error.name or extra).partition('.')[0]}. "
            f'Install it from the finelocus folder with: pip install ".[{extra}]"'
        ) from error
