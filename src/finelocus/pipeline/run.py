"""Fit the loci of a plan that are not yet done."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.pipeline.cluster import run_on_cluster
from finelocus.pipeline.lock import locked_plan
from finelocus.pipeline.plan import Folder, Plan
from finelocus.pipeline.task import rehearsal
from finelocus.pipeline.workers import Outcome, Pool
from finelocus.priors.checks import whole

TIME_LIMIT = 3600.0  # seconds for one locus
MAX_WORKERS = 1024

Progress = Callable[[int, int], None]


def run_scan(
    plan: Plan | Folder,
    *,
    part: int = 1,
    parts: int = 1,
    workers: int = 1,
    scheduler: Any = None,
    time_limit: float = TIME_LIMIT,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Fit what is left of a plan, and return how each attempt ended. A locus that failed before is tried again.

    With ``parts``, the plan is divided among so many independent jobs, of which this is number ``part``, from 1.
    The other arguments are those of :func:`finelocus.scan`.
    """
    check_running(workers, scheduler, time_limit)
    if whole(part, "part", least=1) > whole(parts, "parts", least=1):
        raise InputError(f"There is no part {part} of {parts}. Give a number from 1 to {parts}.")
    with locked_plan(plan, shared=True) as plan:
        batches = plan.loci.drop_nulls("batch").group_by("batch").agg("number", pl.col("n_variants").sum())
        largest_first = batches.sort("n_variants", "batch", descending=[True, False])["number"].to_list()
        return _run_share(plan, largest_first[part - 1 :: parts], workers, scheduler, time_limit, progress)


def _run_share(
    plan: Plan, share: list[list[int]], workers: int, scheduler: Any, time_limit: float, progress: Progress | None
) -> list[Outcome]:
    pending = [left for numbers in share if (left := [number for number in numbers if not plan.is_done(number)])]
    outcomes: list[Outcome] = []
    if not pending:
        return outcomes
    total, lock = sum(map(len, share)), threading.Lock()
    before, show = total - sum(map(len, pending)), progress or (lambda done, total: None)

    def report(outcome: Outcome) -> None:
        with lock:
            outcomes.append(outcome)
            show(before + len(outcomes), total)

    show(before, total)
    if workers > 1 or scheduler is not None:
        rehearsal(plan.settings)  # so that the workers do not each compile the kernels
    if scheduler is None:
        _run_here(Pool(plan, time_limit), pending, int(workers), report)
    else:
        run_on_cluster(plan, pending, time_limit, scheduler, report)
    return sorted(outcomes, key=lambda outcome: outcome.number)


def check_running(workers: int = 1, scheduler: Any = None, time_limit: float = TIME_LIMIT, **_: Any) -> None:
    if whole(workers, "workers", least=1) > MAX_WORKERS:
        raise InputError(f"{workers:,} workers are over the limit of {MAX_WORKERS:,}. Use --scheduler for a cluster.")
    if scheduler is not None and workers != 1:
        raise InputError("A dask cluster has its own workers. Give --workers or --scheduler, but not both.")
    if not time_limit > 0:
        raise InputError(f"time_limit is {time_limit}. Give a positive number of seconds.")


def _run_here(pool: Pool, batches: list[list[int]], workers: int, report: Callable[[Outcome], None]) -> None:
    def run(numbers: list[int]) -> None:
        for outcome in pool.run(numbers):
            report(outcome)

    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(run, numbers) for numbers in batches]):
            future.result()
    finally:
        pool.close()
        threads.shutdown(cancel_futures=True)
