"""Write results: tables that are safe to open, in sets that replace earlier ones whole or not at all."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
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

FORMAT_VERSION = 2
SUMMARY = "summary.json"
MISSING = "NA"
PARTIAL = ".partial-"  # begins the name of whatever is still being written
END_BYTES = 1 << 22
FEW_ROWS = 500  # which Python searches in less time than polars takes to compile the pattern
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_NEEDS_APOSTROPHE = r"^(\s*[=@]|\s*[+\-].|'|NA$|$)"  # a lone - is an allele, and no formula
_NEEDS_QUOTES = r'"|[,;]\s*[=@+\-]'  # a spreadsheet may split unquoted text at commas too
_SPECIAL = rf"{_NEEDS_APOSTROPHE}|{_NEEDS_QUOTES}|[\\\t\n\r\x00]"
_TRANSLATION = str.maketrans(_ESCAPES)

Content = pl.DataFrame | str | bytes
MadeFrom = Mapping[str, Any]


def _escaped(text: str) -> str:
    """One cell of text, as ``write_table`` writes it."""
    text = text.translate(_TRANSLATION)
    text = "'" + text if re.search(_NEEDS_APOSTROPHE, text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(_NEEDS_QUOTES, text) else text


def _escaped_column(text: pl.Series) -> pl.Series:
    """Almost every column needs no change, which one search shows."""
    text = text if text.dtype == pl.String else text.cast(pl.String)
    if len(text) > FEW_ROWS:
        special = text.filter(text.str.contains(_SPECIAL)).unique().to_list()
    else:
        special = [cell for cell in set(text.to_list()) if cell is not None and re.search(_SPECIAL, cell)]
    return text.replace(special, [_escaped(cell) for cell in special]) if special else text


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
    columns = []
    for column in table.iter_columns():
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = _escaped_column(column)
        elif column.dtype.is_float() and math.isnan(column.sum()):
            column = column.fill_nan(None)
        name = _escaped(column.name)
        columns.append(column if name == column.name else column.alias(name))
    table = pl.DataFrame(columns)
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


def json_text(record: Any, *, indent: int | None = 2) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(_plain(record), indent=indent, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def sha256(path: Path, *, whole: bool = True) -> str:
    """The checksum of a file, or if not ``whole`` that of its size and its two ends."""
    with path.open("rb") as file:
        if whole:
            return hashlib.file_digest(file, "sha256").hexdigest()
        head, size = file.read(END_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(size - END_BYTES, 0))
        return hashlib.sha256(str(size).encode() + head + file.read()).hexdigest()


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
def staged(
    folder: str | os.PathLike[str],
    kind: str,
    *,
    record: str = SUMMARY,
    made_from: MadeFrom | None = None,
    overwrite: bool = False,
) -> Iterator[Staging]:
    """Collect files under temporary names, and move them into ``folder`` once all are whole.

    The file ``record`` lists them with their checksums, and says what ``kind`` of results they are, such as "fit".
    Only files that an earlier record of that kind lists are ever replaced or removed. Without ``overwrite``, neither
    is a file that has been edited, nor one of results with another ``made_from``: plain values that identify the data,
    under names that a message can use, such as "input files" and "region".
    """
    folder = Path(folder)
    with workspace(folder) as temporary:
        stage = Staging(temporary)
        yield stage
        earlier = _earlier_files(folder, kind, stage.names, record, made_from, overwrite)
        files = {name: sha256(temporary / name) for name in stage.names}
        heading = {"format_version": FORMAT_VERSION, "version": __version__, "kind": kind, "made_from": made_from}
        (temporary / record).write_text(json_text(heading | stage.summary | {"files": files}), encoding="utf-8")
        present = (path for path in folder.iterdir() if path.name in earlier and path.name not in files)
        stale = [path.name for path in present if path.is_file() and sha256(path) == earlier[path.name]]
        # The record goes first: if the process is killed, its checksums give away the files not yet replaced.
        _swap(temporary, folder, [record, *files], stale)


def check_folder(
    folder: str | os.PathLike[str],
    kind: str,
    names: Iterable[str],
    *,
    record: str = SUMMARY,
    made_from: MadeFrom | None = None,
    overwrite: bool = False,
) -> None:
    """Raise, before the work is done, what ``staged`` would raise about the folder."""
    folder = Path(folder)
    with workspace(folder):
        _earlier_files(folder, kind, list(names), record, made_from, overwrite)


def write_whole(path: Path, content: bytes) -> None:
    """Write one file, which appears complete or not at all."""
    with workspace(path.parent) as temporary:
        with (temporary / path.name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary / path.name, path)


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """A temporary folder inside ``folder``, from which finished files are renamed into place.

    A failure to write becomes one message. If ``folder`` was made for the purpose and stays empty, it is removed.
    """
    made = False
    try:
        made = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=PARTIAL) as temporary:
            yield Path(temporary)
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"Cannot write to {folder}: {cause}. Choose another folder, or make room.") from None
    finally:
        if made and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def _earlier_files(
    folder: Path, kind: str, names: list[str], record: str, made_from: MadeFrom | None, overwrite: bool
) -> dict[str, str]:
    """The files that an earlier run left, with checksums. Refuses to go on if anything else is in the way."""
    try:
        summary = json.loads((folder / record).read_bytes())
        earlier, earlier_kind = {**summary["files"], record: ""}, summary["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        summary, earlier, earlier_kind = {}, {}, kind
    if earlier_kind != kind:
        raise InputError(f"{folder} holds the results of a {earlier_kind}, not a {kind}. Choose another folder.")
    for name in (record, *names):
        if (folder / name).is_dir() or (os.path.lexists(folder / name) and name not in earlier):
            raise InputError(
                f"{folder / name} would be overwritten, and nothing shows that finelocus wrote it. "
                "Move it away, or choose another folder."
            )
    if earlier and not overwrite and (loss := _loss(folder, summary, names, made_from)):
        raise InputError(f"{loss}. Choose another folder, or give --overwrite (overwrite=True) to replace it.")
    return earlier


def _loss(folder: Path, earlier: Mapping[str, Any], names: list[str], made_from: MadeFrom | None) -> str | None:
    """What running an earlier analysis again could not bring back, if its files were replaced by these."""
    if made_from is not None:
        before = earlier.get("made_from")
        if not isinstance(before, dict):
            return f"{folder} holds a {earlier['kind']} that may be of other data"
        now = _plain(made_from)
        if differing := [name for name in now | before if now.get(name) != before.get(name)]:
            return f"{folder} holds another {earlier['kind']}, which differs in its {' and '.join(differing)}"
    # After a run that was killed while it renamed its files, those that are left are its predecessor's.
    waiting = {path.name for old in folder.glob(f"{PARTIAL}*/*/{SUMMARY}") for path in old.parents[1].iterdir()}
    for name in names:
        if name not in waiting and (folder / name).is_file() and sha256(folder / name) != earlier["files"][name]:
            return f"{folder / name} has been edited since it was written"
    return None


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
