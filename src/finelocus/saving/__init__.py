"""A Fit or a JointFit as a folder of files, and back."""

from finelocus.saving.read import from_arrays, from_bytes, load
from finelocus.saving.write import check_destination, result_tables, save, to_arrays, to_bytes

__all__ = ["check_destination", "from_arrays", "from_bytes", "load", "result_tables", "save", "to_arrays", "to_bytes"]
