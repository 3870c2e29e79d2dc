"""Summary statistics from any tool, as one standard table."""

from finelocus.io.sumstats.bounds import require_strongest, strongest_without_z
from finelocus.io.sumstats.read import Sumstats, iter_sumstats, load_sumstats, read_sumstats

__all__ = ["Sumstats", "iter_sumstats", "load_sumstats", "read_sumstats", "require_strongest", "strongest_without_z"]
