"""Run batches on a dask cluster. Each of its threads lends a batch to a worker process, as a local run does."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from finelocus import __version__
from finelocus.errors import InputError, needs
from finelocus.pipeline.plan import Plan
from finelocus.pipeline.workers import Outcome, Pool, record

CONNECT_SECONDS = 20
POLL_SECONDS = 0.25

log = logging.getLogger(__name__)

_pools: dict[str, Pool] = {}  # on a dask worker, by run
_lock = threading.Lock()


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a cluster. A client that is given is left open."""
    import distributed

    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a dask scheduler at {scheduler} ({error}). Check its address.") from None
    with client:
        yield client


def run_on_cluster(
    plan: Plan, batches: list[list[int]], time_limit: float, scheduler: Any, report: Callable[[Outcome], None]
) -> None:
    with needs("cluster", "Running on a dask cluster"):
        import distributed

    run = uuid.uuid4().hex
    common = {"run": run, "folder": str(plan.folder), "plan_id": plan.record["id"], "time_limit": time_limit}
    with connected(scheduler) as client:
        futures = dict(zip(client.map(_run_batch, batches, pure=False, **common), batches, strict=True))
        try:
            for future in _finishing(distributed.as_completed(futures, loop=client.loop), client):
                try:
                    outcomes = future.result()
                except distributed.KilledWorker:
                    reason = "Its dask worker died at every attempt. Give the workers more memory, and run it again."
                    outcomes = [record(plan, Outcome(number, reason)) for number in futures[future]]
                except InputError:
                    raise
                except Exception as error:
                    raise InputError(
                        f"The dask cluster failed ({error!r}). Finished loci are kept. Check that its workers have "
                        "this version of finelocus, and run the command again."
                    ) from error
                for outcome in outcomes:
                    report(outcome)
        finally:
            with suppress(Exception):  # the cluster may be gone, and its worker processes with it
                client.cancel(list(futures))
                client.run(_end_run, run)


def _finishing(tasks: Any, client: Any) -> Iterator[Any]:
    """Tasks as they finish. Workers may be waiting in a queue of jobs, so a lack of them is told but is no error."""
    had_workers = True
    while not tasks.is_empty():
        yield from (finished := tasks.next_batch(block=False))
        if not finished:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                log.warning(
                    "The dask cluster has no workers. The scan will wait for some: start them with dask worker."
                )
            had_workers = has_workers
            time.sleep(POLL_SECONDS)


def _run_batch(numbers: list[int], run: str, folder: str, plan_id: str, time_limit: float) -> list[Outcome]:
    with _lock:
        if run not in _pools:
            try:
                plan = Plan.load(folder)
            except InputError:
                raise InputError(f"The dask workers cannot read {folder}. Put it on a disk that they share.") from None
            if (plan.record["id"], plan.record["version"]) != (plan_id, __version__):
                raise InputError(f"A dask worker has another plan or version of finelocus ({__version__}). Check both.")
            _pools[run] = Pool(plan, time_limit)
    return list(_pools[run].run(numbers))


def _end_run(run: str) -> None:
    with _lock:
        if run in _pools:
            _pools.pop(run).close()
