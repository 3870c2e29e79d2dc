"""Worker processes of one thread each, any of which may be stopped or may die without harm to the rest."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from finelocus.errors import InputError
from finelocus.io.output import write_whole
from finelocus.pipeline.plan import Plan

THREAD_LIMITS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"),
)


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a locus ended."""

    number: int
    failure: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)  #: by stage


class Worker:
    """A fresh interpreter, so that it inherits no threads and does not run the caller's script again."""

    def __init__(self, plan: Plan) -> None:
        settings = dict.fromkeys(THREAD_LIMITS, "1") | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "finelocus.pipeline.serve", str(plan.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | settings,
        )
        self._ready = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fit(self, number: int, time_limit: float) -> Outcome:
        """The time limit starts once the worker has loaded its code."""
        self._ready = self._ready or self._reply() is not None
        overdue = threading.Event()

        def stop() -> None:
            overdue.set()
            self.kill()

        timer = threading.Timer(min(time_limit, threading.TIMEOUT_MAX), stop)
        timer.daemon = True
        timer.start()
        with suppress(OSError):  # it has died, as the lack of a reply will show
            print(number, file=self._process.stdin, flush=True)
        reply = self._reply()
        timer.cancel()
        timer.join()
        if reply is None or overdue.is_set():
            self.close()
        if reply is not None:
            return Outcome(number, **reply)
        if overdue.is_set():
            return Outcome(
                number, f"It ran past the time limit of {time_limit:g} s. Check its LD, or raise --time-limit."
            )
        code = self._process.returncode
        ending = (
            f"was killed by signal {-code}, perhaps for want of memory" if code < 0 else f"exited with status {code}"
        )
        return Outcome(number, f"Its worker {ending}. Run the command again.")

    def _reply(self) -> dict[str, Any] | None:
        line = self._process.stdout.readline()
        if not line.endswith("\n"):
            self._process.wait()
            return None
        reply = json.loads(line)
        if "fatal" in reply:
            raise InputError(reply["fatal"])
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass


class Pool:
    """Lends a worker to each thread that asks, and starts new ones as they are needed."""

    def __init__(self, plan: Plan, time_limit: float) -> None:
        self.plan, self._time_limit = plan, time_limit
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._lock, self._closed = threading.Lock(), False

    def run(self, numbers: Iterable[int]) -> Iterator[Outcome]:
        """Fit some loci in turn, in one worker for as long as it lasts, and record those that fail."""
        worker = None
        try:
            for number in numbers:
                outcome = Outcome(number)
                if not self.plan.is_done(number):
                    if worker is None or not worker.alive:
                        self._give_back(worker)
                        worker = self._borrow()
                    if worker is None:
                        return
                    outcome = worker.fit(number, self._time_limit)
                if self._closed:
                    return
                yield record(self.plan, outcome)
        finally:
            self._give_back(worker)

    def close(self) -> None:
        """Stop every worker, busy or not."""
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    def _borrow(self) -> Worker | None:
        with self._lock:
            if self._closed:
                return None
            worker = self._idle.pop() if self._idle else Worker(self.plan)
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: Worker | None) -> None:
        if worker is not None:
            with self._lock:
                self._busy.discard(worker)
                if worker.alive and not self._closed:
                    self._idle.append(worker)
                else:
                    worker.close()


def record(plan: Plan, outcome: Outcome) -> Outcome:
    """Keep the reason for a failure where the merge will find it. A locus whose result was stored has not failed."""
    if outcome.failure is None or plan.is_done(outcome.number):
        plan.failure_file(outcome.number).unlink(missing_ok=True)
        return Outcome(outcome.number, None, outcome.seconds)
    write_whole(plan.failure_file(outcome.number), outcome.failure.encode(errors="replace"))
    return outcome
