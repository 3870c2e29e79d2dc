"""Fit the loci of a plan that are not yet done."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.pipeline.annotated import Annotator
from finelocus.pipeline.cluster import run_on_cluster
from finelocus.pipeline.lock import locked_plan
from finelocus.pipeline.plan import Folder, Plan
from finelocus.pipeline.task import rehearsal
from finelocus.pipeline.workers import Outcome, Pool
from finelocus.priors.checks import whole

TIME_LIMIT = 3600.0  # seconds for one locus
MAX_WORKERS = 1024

Progress = Callable[[int, int], None]
Batches = list[list[int]]
Runner = Callable[[Batches, Callable[[Outcome], None]], None]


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
    With annotations, every part is run twice: the second pass begins once all have made the first.
    The other arguments are those of :func:`finelocus.scan`.
    """
    check_running(workers, scheduler, time_limit)
    if whole(part, "part", least=1) > whole(parts, "parts", least=1):
        raise InputError(f"There is no part {part} of {parts}. Give a number from 1 to {parts}.")
    with locked_plan(plan, shared=True) as plan:
        batches = plan.loci.drop_nulls("batch").group_by("batch").agg("number", pl.col("n_variants").sum())
        largest_first = batches.sort("n_variants", "batch", descending=[True, False])["number"].to_list()
        share, show = largest_first[part - 1 :: parts], progress or (lambda done, total: None)
        with _runner(plan, int(workers), scheduler, time_limit) as run:
            outcomes = (_run_twice if plan.is_learning else _run_share)(plan, share, run, show)
    return sorted(outcomes, key=lambda outcome: outcome.number)


def _run_twice(plan: Plan, share: Batches, run: Runner, progress: Progress) -> list[Outcome]:
    """Make the first pass; and once every part has made its own, learn the enrichments and make the second."""
    first = _run_share(plan, share, run, lambda done, total: progress(done, 2 * total))
    waiting = [number for number in plan.loci.drop_nulls("batch")["number"] if not plan.has_had_turn(number)]
    if plan.is_learning:
        if len(waiting) == plan.loci["batch"].count() or not all(plan.failure_file(n).exists() for n in waiting):
            return first
        Annotator(plan).learn()
    failed = {outcome.number: outcome for outcome in first if outcome.failure}
    rest = [[number for number in numbers if number not in failed] for numbers in share]
    return [*failed.values(), *_run_share(plan, rest, run, lambda done, total: progress(total + done, 2 * total))]


def _run_share(plan: Plan, share: Batches, run: Runner, progress: Progress) -> list[Outcome]:
    pending = [left for numbers in share if (left := [number for number in numbers if not plan.has_had_turn(number)])]
    outcomes: list[Outcome] = []
    total, lock = sum(map(len, share)), threading.Lock()
    before = total - sum(map(len, pending))

    def report(outcome: Outcome) -> None:
        with lock:
            outcomes.append(outcome)
            progress(before + len(outcomes), total)

    if pending:
        progress(before, total)
        run(pending, report)
    return outcomes


def check_running(workers: int = 1, scheduler: Any = None, time_limit: float = TIME_LIMIT, **_: Any) -> None:
    if whole(workers, "workers", least=1) > MAX_WORKERS:
        raise InputError(f"{workers:,} workers are over the limit of {MAX_WORKERS:,}. Use --scheduler for a cluster.")
    if scheduler is not None and workers != 1:
        raise InputError("A dask cluster has its own workers. Give --workers or --scheduler, but not both.")
    if not time_limit > 0:
        raise InputError(f"time_limit is {time_limit}. Give a positive number of seconds.")


@contextmanager
def _runner(plan: Plan, workers: int, scheduler: Any, time_limit: float) -> Iterator[Runner]:
    """Local workers start when they are first needed, and serve every pass."""
    pool, threads = Pool(plan, time_limit), ThreadPoolExecutor(workers)

    def run(batches: Batches, report: Callable[[Outcome], None]) -> None:
        def run_batch(numbers: list[int]) -> None:
            for outcome in pool.run(numbers):
                report(outcome)

        if workers > 1 or scheduler is not None:
            rehearsal(plan.settings)  # so that the workers do not each compile the kernels
        if scheduler is not None:
            return run_on_cluster(plan, batches, time_limit, scheduler, report)
        for future in as_completed([threads.submit(run_batch, numbers) for numbers in batches]):
            future.result()

    try:
        yield run
    finally:
        pool.close()
        threads.shutdown(cancel_futures=True)
