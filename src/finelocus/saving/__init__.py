"""A Fit as a folder of files, and back."""

from finelocus.saving.read import load
from finelocus.saving.write import check_destination, result_tables, save

__all__ = ["check_destination", "load", "result_tables", "save"]
