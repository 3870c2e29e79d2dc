"""The lines of a text file, plain or compressed, in blocks of bounded size."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from finelocus.errors import InputError

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 26
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_blocks(path: str | Path, size: int | None = None) -> Iterator[bytes]:
    """Yield a plain, gzip, bgzip, bzip2, xz or Zstandard file as runs of whole lines, each ending in one newline."""
    rest = b""
    for number, fresh in enumerate(_unpacked(path, size or BLOCK_BYTES)):
        if b"\0" in fresh:
            raise _not_text(path, fresh)
        fresh = fresh if number else fresh.removeprefix(b"\xef\xbb\xbf")
        end = (fresh.rfind(b"\n") + 1) or (fresh.rfind(b"\r", 0, -1) + 1)
        if end:
            yield _unix_lines(b"".join((rest, memoryview(fresh)[:end])))
        rest = fresh[end:] if end else rest + fresh
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB. Is it the right file?")
    if rest:
        yield _unix_lines(rest + b"\n")


def plain_name(path: str | Path) -> str:
    """A file's name without the ending of its compression."""
    return re.sub(r"(?i)\.(b?gz|bz2|xz|zstd?)$", "", Path(path).name)


def check_complete(path: str | Path) -> None:
    """A bgzip file cut between blocks is valid gzip. Only its end marker shows the loss."""
    with open(path, "rb") as file:
        if not file.seekable():
            raise InputError(f"{path} is a pipe, which can be read only once. Save it to a file first.")
        start = file.read(16)
        if start[:4] == _BGZIP_END[:4] and start[12:14] == b"BC":
            file.seek(max(0, os.fstat(file.fileno()).st_size - len(_BGZIP_END)))
            if file.read() != _BGZIP_END:
                raise unreadable(path, EOFError("bgzip's end-of-file marker is missing"))


def unreadable(path: str | Path, error: Exception) -> Exception:
    """What to raise for a library's error. Libraries report a lack of memory in the same class as bad data."""
    if isinstance(error, MemoryError) or re.search(r"(?i)(not enough|out of|allocate) memory|bad_alloc", str(error)):
        return MemoryError(f"Ran out of memory while reading {path}.")
    if isinstance(error, OSError) and error.errno:
        return InputError(f"Cannot read {path}: {error.strerror}. Check the path.")
    return InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.")


def check_utf8_name(path: str | Path) -> None:
    """For paths that go to a library which takes no other names."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(f"The name {path} is not valid UTF-8, which the library for its format needs. Use another.")


def _unpacked(path: str | Path, size: int) -> Iterator[bytes]:
    from xopen import xopen

    try:
        check_complete(path)
        # Given no name, xopen goes by the content. Browsers unpack downloads and leave the ending.
        with open(os.open(path, os.O_RDONLY), "rb") as file, xopen(file, "rb", threads=0) as stream:
            while fresh := stream.read(size):
                yield fresh
    except InputError:
        raise
    except Exception as error:  # each decompressor has its own class
        raise unreadable(path, error) from error


def _not_text(path: str | Path, start: bytes) -> InputError:
    kind = "not UTF-8 text"
    if start.startswith(b"\xd0\xcf\x11\xe0") or re.search(r"(?i)\.xls[xmb]?$", plain_name(path)):
        kind = "an Excel workbook"
    elif start.startswith(b"PK\3\4"):
        kind = "an Excel workbook or another zip archive"
    return InputError(f"{path} is {kind}. Save the table as tab-separated text or CSV, in UTF-8.")


def _unix_lines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
