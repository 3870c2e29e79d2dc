"""What fine-mapping found, as data. ``Fit`` loads on first use, so that readers and ``--help`` need not wait."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("Configuration", "Fit"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from finelocus.results import fit

    return getattr(fit, name)
