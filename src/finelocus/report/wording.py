"""Numbers and places in words."""

from collections.abc import Mapping, Sequence
from typing import Any


def probability(value: float | None, digits: int = 2, missing: str = "–") -> str:
    """A probability that is never rounded to certainty."""
    if value is None or value != value:
        return missing
    step = 10**-digits
    if value < step:
        return f"<{step:.{digits}f}"
    return f">{1 - step:.{digits}f}" if value > 1 - step else f"{value:.{digits}f}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def number(value: float | None, form: str = ",.0f") -> str:
    """With a true minus sign, and a dash for a missing value."""
    return "–" if value is None or value != value else format(value, form).replace("-", "−")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 signal" and "2 signals"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def place(variant: Mapping[str, Any]) -> str:
    """As in "19:45,411,941", or nothing for a variant without a position."""
    if variant["position"] is None:
        return ""
    return (f"{variant['chromosome']}:" if variant["chromosome"] else "") + f"{variant['position']:,}"
