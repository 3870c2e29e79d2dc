"""Write results: tables that are safe to open, in sets that replace earlier ones whole or not at all."""

from __future__ import annotations

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from finelocus import __version__
from finelocus.errors import InputError

FORMAT_VERSION = 1
SUMMARY = "summary.json"
MISSING = "NA"
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_NEEDS_APOSTROPHE = r"^(\s*[=@]|\s*[+\-].|'|NA$|$)"  # a lone - is an allele, and no formula
_NEEDS_QUOTES = r'"|[,;]\s*[=@+\-]'  # a spreadsheet may split unquoted text at commas too

Content = pl.DataFrame | str | bytes


def _escaped(text: pl.Expr) -> pl.Expr:
    text = text.cast(pl.String).str.replace_many(_ESCAPES)
    text = pl.when(text.str.contains(_NEEDS_APOSTROPHE)).then("'" + text).otherwise(text)
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(text.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(text)


def _unescaped(text: pl.Expr) -> pl.Expr:
    return text.str.strip_prefix("'").str.replace_many(list(_ESCAPES.values()), list(_ESCAPES))


def write_table(table: pl.DataFrame, file: Path | IO[bytes], *, header: bool = True) -> None:
    """Write a line per row, with tabs, and NA for missing values. Numbers keep every digit.

    Text that could be taken for a formula or a missing value gets an apostrophe in front. Its tabs, line ends and
    backslashes are written with a backslash.
    """
    for name, kind in table.schema.items():
        if kind.is_nested() or kind in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(f"The column {name} holds {kind}, which a table cannot. Make it text, or leave it out.")
    cells = [
        _escaped(pl.nth(place)) if kind in (pl.String, pl.Categorical, pl.Enum) else pl.nth(place)
        for place, kind in enumerate(table.dtypes)
    ]
    names = pl.select(_escaped(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series()
    table = table.select(cell.alias(name) for cell, name in zip(cells, names, strict=True)).fill_nan(None)
    table.write_csv(file, separator="\t", null_value=MISSING, include_header=header, quote_style="never")


def read_table(file: Path | bytes, types: Mapping[str, str] | None = None) -> pl.DataFrame:
    """Read what ``write_table`` wrote. ``types`` is from ``column_types``; a column that it omits is text."""
    data = file if isinstance(file, bytes) else file.read_bytes()
    rows = pl.read_csv(data, separator="\t", null_values=MISSING, infer_schema=False, has_header=False)
    names = rows.head(1).select(_unescaped(pl.all())).row(0)
    return rows.slice(1).select(
        _typed(pl.nth(place), (types or {}).get(name, "String")).alias(name) for place, name in enumerate(names)
    )


def _typed(text: pl.Expr, kind: str) -> pl.Expr:
    if kind == "String":
        return _unescaped(text)
    return text == "true" if kind == "Boolean" else text.cast(getattr(pl, kind))


def column_types(table: pl.DataFrame) -> dict[str, str]:
    """Each column's type, by name. All but numbers and truth values count as text."""
    return {
        name: str(kind) if kind.is_integer() or kind.is_float() or kind == pl.Boolean else "String"
        for name, kind in table.schema.items()
    }


def json_text(record: Any) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(_plain(record), indent=2, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary of a folder of results, of any kind."""
    path = folder / SUMMARY
    try:
        summary = json.loads(path.read_bytes())
        version = int(summary["format_version"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give a folder of results that finelocus wrote.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not from finelocus. Restore it, or fit again.") from None
    check_format(version, str(folder))
    return summary


def check_format(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format {version}, and finelocus {__version__} reads formats up to {FORMAT_VERSION}. "
            "Upgrade finelocus."
        )


@dataclass
class Staging:
    """A set of files on its way into a folder."""

    folder: Path  #: temporary
    summary: dict[str, Any] = field(default_factory=dict)  #: what the set's summary.json is to say
    names: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        """Where to write the file of this name."""
        if name not in self.names:
            self.names.append(name)
        return self.folder / name

    def write(self, name: str, content: Content) -> None:
        with self.path(name).open("wb") as file:
            if isinstance(content, pl.DataFrame):
                write_table(content, file)
            else:
                file.write(content.encode(errors="replace") if isinstance(content, str) else content)


@contextmanager
def staged(folder: str | os.PathLike[str], kind: str, *, record: str = SUMMARY) -> Iterator[Staging]:
    """Collect files under temporary names, and move them into ``folder`` once all are whole.

    The file ``record`` lists them with their checksums, and says what ``kind`` of results they are, such as "fit".
    Only files that an earlier record of that kind lists are ever replaced or removed.
    """
    folder = Path(folder)
    with _workspace(folder) as temporary:
        stage = Staging(temporary)
        yield stage
        earlier = _earlier_files(folder, kind, stage.names, record)
        files = {name: sha256(temporary / name) for name in stage.names}
        heading = {"format_version": FORMAT_VERSION, "version": __version__, "kind": kind}
        (temporary / record).write_text(json_text(heading | stage.summary | {"files": files}), encoding="utf-8")
        present = (path for path in folder.iterdir() if path.name in earlier and path.name not in files)
        stale = [path.name for path in present if path.is_file() and sha256(path) == earlier[path.name]]
        # The record goes first: if the process is killed, its checksums give away the files not yet replaced.
        _swap(temporary, folder, [record, *files], stale)


def check_folder(folder: str | os.PathLike[str], kind: str, names: Iterable[str], *, record: str = SUMMARY) -> None:
    """Raise, before the work is done, what ``staged`` would raise about the folder."""
    folder = Path(folder)
    with _workspace(folder):
        _earlier_files(folder, kind, names, record)


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """A temporary folder inside ``folder``. Folders made for it are removed again if they stay empty."""
    made: list[Path] = []
    try:
        made = [folder] if not folder.exists() else []
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as temporary:
            yield Path(temporary)
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"Cannot write to {folder}: {cause}. Choose another folder, or make room.") from None
    finally:
        for path in made:
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def _earlier_files(folder: Path, kind: str, names: Iterable[str], record: str) -> dict[str, str]:
    """The files that an earlier run left, with checksums. Refuses to go on if anything else is in the way."""
    try:
        summary = json.loads((folder / record).read_bytes())
        earlier, earlier_kind = {**summary["files"], record: ""}, summary["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        earlier, earlier_kind = {}, kind
    if earlier_kind != kind:
        raise InputError(f"{folder} holds the results of a {earlier_kind}, not a {kind}. Choose another folder.")
    for name in (record, *names):
        if (folder / name).is_dir() or (os.path.lexists(folder / name) and name not in earlier):
            raise InputError(
                f"{folder / name} would be overwritten, and nothing shows that finelocus wrote it. "
                "Move it away, or choose another folder."
            )
    return earlier


def _swap(temporary: Path, folder: Path, names: list[str], stale: list[str]) -> None:
    """Rename the new files into place. On any failure, put the old ones back."""
    old = Path(tempfile.mkdtemp(dir=temporary))
    moves = [(folder / name, old / name) for name in stale]
    for name in names:
        moves += [(folder / name, old / name)] * os.path.lexists(folder / name) + [(temporary / name, folder / name)]
    done = []
    try:
        for source, target in moves:
            os.replace(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            os.rename(target, source)
        raise
