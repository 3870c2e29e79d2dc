"""A Fit as a folder of files, and back."""

from finelocus.saving.read import from_bytes, load
from finelocus.saving.write import check_destination, result_tables, save, to_bytes

__all__ = ["check_destination", "from_bytes", "load", "result_tables", "save", "to_bytes"]
