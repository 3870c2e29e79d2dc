"""Fine-map a whole study: plan its loci, fit each one, and merge the results."""

from finelocus.pipeline.merge import merge_scan
from finelocus.pipeline.plan import Plan, is_scan
from finelocus.pipeline.planning import plan_scan
from finelocus.pipeline.results import Scan, load_scan
from finelocus.pipeline.run import run_scan
from finelocus.pipeline.whole import LEARNED, reprior_scan, scan

__all__ = [
    "LEARNED",
    "Plan",
    "Scan",
    "is_scan",
    "load_scan",
    "merge_scan",
    "plan_scan",
    "reprior_scan",
    "run_scan",
    "scan",
]
