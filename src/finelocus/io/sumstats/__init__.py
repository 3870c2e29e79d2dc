"""Summary statistics from any tool, as one standard table."""

from finelocus.io.sumstats.bounds import HAS_ONLY_A_BOUND, require_strongest
from finelocus.io.sumstats.read import Sumstats, iter_sumstats, load_sumstats, read_sumstats

__all__ = ["HAS_ONLY_A_BOUND", "Sumstats", "iter_sumstats", "load_sumstats", "read_sumstats", "require_strongest"]
