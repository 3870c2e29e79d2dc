"""Keep the names of folders out of a page that will be sent to others."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

_START = r"""(?<![^\s("'‘“`=\[,;])"""
_WORD = r"""[^\s/\\<>"]"""
_EXTENSION = r"\.[A-Za-z]\w*"
# A folder's name may hold a few spaces, but a word that ends a file's name or a clause ends the path.
_FOLDER = rf"(?:(?!{_WORD}*(?:{_EXTENSION}\W*|[.,:;]) ){_WORD}+ ){{0,5}}{_WORD}+[/\\]+"
_ABSOLUTE = re.compile(rf"{_START}(?:~|\.\.?|[A-Za-z]:|file:)?[/\\]+(?={_WORD})(?:{_FOLDER})*(?P<last>{_WORD}*[\w}}])?")
_RELATIVE = re.compile(rf"""{_START}(?:[^\s/\\<>"':(]+[/\\])+(?={_WORD}*{_EXTENSION})""")


def without_folders(text: str, inputs: Iterable[Mapping[str, Any]] = ()) -> str:
    """Cut each path in a message down to its file's name.

    The ``inputs`` of a provenance are found whatever their names hold, and other paths by their form.
    """
    for path in {PureWindowsPath(recorded["path"]) for recorded in inputs}:  # which reads either separator
        folders, stem = "", re.escape(path.name.partition(".")[0])
        for folder in path.parts[:-1]:
            name = re.escape(folder.strip("\\"))
            folders = rf"(?:{folders}{name}[/\\])?"
        text = re.sub(rf"{_START}{folders}(?={stem})", "", text)
    text = _ABSOLUTE.sub(lambda path: path["last"] if re.search(_EXTENSION, path["last"] or "") else "…", text)
    return _RELATIVE.sub("", text)
