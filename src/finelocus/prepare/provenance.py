"""A record of the files behind a locus, by which they can be found and recognised again."""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from finelocus.errors import InputError
from finelocus.io.ld import source
from finelocus.io.output import sha256

#: The arguments of a reader that choose the data, with what a message calls each.
_CHOICES = {"region": "region", "trait": "trait", "dataset": "dataset", "condition_on": "conditioning variants"}


def describe_input(role: str, path: str | Path) -> dict[str, Any]:
    """A file's path, size and checksum. A large file is hashed by its size and its two ends."""
    path = Path(os.path.abspath(path))
    state = path.stat()
    whole = state.st_size <= source.HASHED_WHOLE_BYTES
    return {
        "role": role,
        "path": str(path),
        "sha256": _sha256(path, whole, state.st_size, state.st_mtime_ns, state.st_ctime_ns),
        "bytes": state.st_size,
        "hashed": "whole file" if whole else "size, first 4 MiB and last 4 MiB",
    }


def describe_ld(ld: source.LDSource) -> list[dict[str, Any]]:
    return [describe_input("ld companion" if place else "ld", file) for place, file in enumerate(ld.files)]


def record(
    function: str, options: Mapping[str, Any], data: Mapping[str, Any], files: Mapping[str, Any], ld: source.LDSource
) -> dict[str, Any]:
    """The ``inputs`` and ``read`` entries of a provenance.

    ``options`` and ``data`` are the arguments of the call, which can be repeated only if all ``data`` are paths or
    lists of ids. ``files`` gives the role of each input other than the LD.
    """
    inputs = [describe_input(role, path) for role, path in files.items() if _is_path(path)] + describe_ld(ld)
    arguments = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
    for name, value in data.items():
        if _is_path(value):
            arguments[name] = os.path.abspath(value)
        elif isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            arguments[name] = list(value)
        elif value is not None:
            return {"inputs": inputs, "read": None}
    return {"inputs": inputs, "read": {"function": function, "arguments": arguments}}


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


@lru_cache(maxsize=256)
def _sha256(path: Path, whole: bool, *_state: int) -> str:
    return sha256(path, whole=whole)


def made_from(*provenances: Mapping[str, Any]) -> dict[str, Any]:
    """What ``staged`` needs to tell a result of these loci from one of other data. Moving a file changes nothing."""
    calls = [(provenance.get("read") or {}).get("arguments", {}) for provenance in provenances]
    files = [[file["sha256"] for file in provenance.get("inputs", ())] for provenance in provenances]
    return {"input files": files} | {label: [call.get(name) for call in calls] for name, label in _CHOICES.items()}


def check_unchanged(inputs: Iterable[Mapping[str, Any]]) -> None:
    for recorded in inputs:
        if not Path(recorded["path"]).is_file():
            raise InputError(f"{recorded['path']} ({recorded['role']}) is gone. Restore it, or fit the locus again.")
        if describe_input(recorded["role"], recorded["path"])["sha256"] != recorded["sha256"]:
            raise changed(recorded["path"])


def changed(name: str) -> InputError:
    return InputError(f"{name} has changed since it was read. Restore it, or fit the locus again.")
