"""Share a large job among the processor's cores. Its parts never depend on their number, so neither does the answer."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Result = TypeVar("Result")
MIN_VARIANTS = 4000  # in a smaller locus, threads mostly wait for one another's Python


def in_parallel(tasks: Sequence[Callable[[], Result]], n_variants: int) -> list[Result]:
    """The tasks' results, in order. NUMBA_NUM_THREADS=1 or OMP_NUM_THREADS=1 keeps them on one thread."""
    allowed = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if n_variants < MIN_VARIANTS or allowed == 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(allowed) as threads:
        return list(threads.map(lambda task: task(), tasks))
