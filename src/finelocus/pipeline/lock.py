"""Keep two scans out of one folder. The system frees the lock when its process ends, however it ends."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from finelocus.errors import InputError
from finelocus.pipeline.plan import STATE, Folder, Plan, is_scan

_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())  # so that a scan can call its steps


@contextmanager
def locked(folder: Folder, *, shared: bool = False) -> Iterator[None]:
    """Hold a folder of results, or refuse if it is in use. The parts of an array job hold it ``shared``."""
    path = Path(os.path.abspath(folder)) / STATE / "lock"
    if path in _held.get():
        yield
        return
    if os.name != "posix":
        raise InputError("Running a scan needs Linux or macOS. On Windows, use WSL.")
    import fcntl

    with ExitStack() as stack:
        try:
            made = [parent for parent in path.parents if not parent.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("a+b"))
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            if not os.fstat(file.fileno()).st_nlink:  # its holder removed it after we had opened it
                raise BlockingIOError
        except BlockingIOError:
            raise InputError(f"Another scan is at work in {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. Choose another folder, or make room."
            ) from None
        stack.callback(_held.reset, _held.set(_held.get() | {path}))
        try:
            yield
        finally:
            if not is_scan(folder):  # a scan that was never planned leaves nothing behind
                with suppress(OSError):
                    path.unlink()
                    for parent in made:
                        parent.rmdir()


@contextmanager
def locked_plan(plan: Plan | Folder, *, shared: bool = False) -> Iterator[Plan]:
    """Hold the folder of a plan, which must still be the plan there."""
    plan = plan if isinstance(plan, Plan) else Plan.load(plan)
    if plan.is_older:
        raise InputError(
            f"The scan in {plan.folder} was made by an earlier version, so it can be read but not continued. "
            "Give it to finelocus reprior for a copy in today's format, or scan again."
        )
    with locked(plan.folder, shared=shared):
        if Plan.load(plan.folder).record["id"] != plan.record["id"]:
            raise InputError(f"Another scan has replaced this one in {plan.folder}. Plan it again.")
        yield plan
