"""What fine-mapping found, as data."""

from finelocus.results.fit import Configuration, Fit

__all__ = ["Configuration", "Fit"]
