"""Worker processes of one thread each, any of which may be stopped or may die without harm to the rest."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from pebble import ProcessExpired, ProcessPool

from finelocus.errors import InputError
from finelocus.io.output import write_whole
from finelocus.pipeline.plan import Plan
from finelocus.pipeline.store import CannotStore
from finelocus.pipeline.task import Fitter, rehearsal

SET_TO_ONE = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS", "PYTHONSAFEPATH"),
)
LONGEST_TIMER = 1e8  # seconds

_starting = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a locus ended."""

    number: int
    failure: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)  #: by stage


class _Process(SpawnProcess):
    """A fresh interpreter that does not run the caller's script again, so a script needs no ``__main__`` guard."""

    def start(self) -> None:
        caller = multiprocessing.current_process()
        with _starting, patch.dict(os.environ, dict.fromkeys(SET_TO_ONE, "1")):
            # A daemon, as dask's workers are, may not have children lest they outlive it. These never do.
            before = sys.modules["__main__"], caller.daemon
            sys.modules["__main__"], caller.daemon = ModuleType("__main__"), False
            try:
                super().start()
            finally:
                sys.modules["__main__"], caller.daemon = before


class _Context(SpawnContext):
    Process = _Process


class Pool:
    """Lends a worker to each thread that asks. A worker keeps its genotypes from one locus of a batch to the next."""

    def __init__(self, plan: Plan, time_limit: float) -> None:
        self.plan, self._time_limit = plan, time_limit
        self._workers: dict[int, tuple[ProcessPool, Future[Outcome]]] = {}  # by thread, with its latest task
        self._lock, self._closed = threading.Lock(), False

    def run(self, numbers: Iterable[int]) -> Iterator[Outcome]:
        """Fit some loci in turn, and record those that fail."""
        for number in numbers:
            try:
                outcome = Outcome(number) if self.plan.has_had_turn(number) else self._scheduled(number).result()
            except CancelledError:
                return
            except (ProcessExpired, BrokenExecutor) as error:
                outcome = Outcome(number, self._ending(getattr(error, "exitcode", None)))
            yield record(self.plan, outcome)

    def close(self) -> None:
        """Stop every worker, busy or not."""
        with self._lock:
            self._closed = True
        for worker, task in self._workers.values():
            task.cancel()
            worker.stop()
        for worker, _ in self._workers.values():
            worker.join()

    def _scheduled(self, number: int) -> Future[Outcome]:
        with self._lock:
            if self._closed:
                raise CancelledError
            worker, last = self._workers.get(threading.get_ident(), (None, None))
            # A process can die holding its pool's lock, for which the pool's next process would wait.
            if worker and last and (last.exception() or not worker.active):
                worker.stop()
                worker.join()
                worker = None
            if worker is None:
                worker = ProcessPool(1, initializer=_end_with_parent, context=_Context())
            task = worker.schedule(_fit, (self.plan.folder, number, self._time_limit))
            self._workers[threading.get_ident()] = worker, task
            return task

    def _ending(self, code: int | None) -> str:
        if code == -signal.SIGALRM:
            return f"It ran past the time limit of {self._time_limit:g} s. Check its LD, or raise --time-limit."
        if code is not None and code < 0:
            return f"Its worker was killed by signal {-code}, perhaps for want of memory. Run the command again."
        return f"Its worker {'ended as it started' if code is None else f'exited with status {code}'}. Run it again."


def record(plan: Plan, outcome: Outcome) -> Outcome:
    """Keep the reason for a failure where the merge will find it. A locus whose result was stored has not failed."""
    if outcome.failure is None or plan.has_had_turn(outcome.number):
        plan.failure_file(outcome.number).unlink(missing_ok=True)
        return Outcome(outcome.number, None, outcome.seconds)
    write_whole(plan.failure_file(outcome.number), outcome.failure.encode(errors="replace"))
    return outcome


def _end_with_parent() -> None:
    """However the parent ends. Signals act at once, where Python's handlers would wait for a kernel to return."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)


@cache
def _fitter(folder: Path) -> Fitter:
    fitter = Fitter(Plan.load(folder))
    rehearsal(fitter.settings)
    return fitter


def _fit(folder: Path, number: int, time_limit: float) -> Outcome:
    """Runs in a worker. The time limit starts once the kernels are loaded. Only a fault of the whole scan is raised."""
    fitter = _fitter(folder)
    signal.setitimer(signal.ITIMER_REAL, min(time_limit, LONGEST_TIMER))
    try:
        return Outcome(number, seconds=fitter.run(number))
    except CannotStore:
        raise
    except InputError as error:
        return Outcome(number, str(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome(number, f"{type(error).__name__}: {error}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
