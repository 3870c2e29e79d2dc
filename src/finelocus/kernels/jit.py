"""The one decorator that owns numba's compiler options and cache."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from finelocus.kernels.linking import KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
logger = logging.getLogger(__name__)


@cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if nowhere is writable or FINELOCUS_CACHE is "off".

    numba misses edits to a kernel that another file calls, so the folder is named by a hash of all kernel sources.
    """
    setting = os.environ.get("FINELOCUS_CACHE")
    if setting == "off":
        return None
    digest = hashlib.sha256(f"{numba.__version__} {sys.version} {__file__}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = setting or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "finelocus"
    folder = Path(root) / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        logger.info("Cannot write to %s, so every run compiles. Set FINELOCUS_CACHE to a writable folder.", folder)
        return None
    return folder


def _compiled(function: Function, **options: Any) -> Function:
    folder, previous = cache_folder(), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(folder or previous)  # type: ignore[attr-defined]
    cached = folder is not None and not options
    try:
        # Kernels allocate nothing, so reference counting is off: it would cost more than a short scan does.
        # These fastmath flags let sums vectorise and keep the tests for NaN and infinity.
        decorate = numba.njit(  # type: ignore[call-overload]
            cache=cached,
            nogil=True,
            error_model="numpy",
            fastmath={"reassoc", "contract", "arcp", "nsz"},
            no_cfunc_wrapper=True,
            pipeline_class=KernelCompiler,
            _nrt=False,
            **options,
        )
        compiled = decorate(function)
        if cached:
            # numba would first import its whole compiler, which takes a sixth of a small fit's time.
            compiled._cache.load_overload = compiled._cache._load_overload
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It must not allocate: pass in outputs and scratch space."""
    return _compiled(function)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out the Python wrapper shortens compilation."""
    return _compiled(function, no_cpython_wrapper=True)
