"""The decorators that make a function a kernel, and the folder where kernels are kept."""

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

from finelocus.kernels.compiler import compiled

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


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It must not allocate: pass in outputs and scratch space."""
    return cast(Function, compiled(function, from_python=True, folder=cache_folder()))


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out the Python wrapper shortens compilation."""
    return cast(Function, compiled(function, from_python=False, folder=None))
