"""From a path or stream to plain UTF-8 with line feeds, held in memory or mapped."""

from __future__ import annotations

import codecs
import io
import lzma
import math
import mmap
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from mxjit.data.store import in_parallel, is_large, needing_disk
from mxjit.ir.errors import DataError, doubt, nearest
from mxjit.portable.archives import PACKED, unpacked
from mxjit.portable.conventions import how_to
from mxjit.portable.indices import blocks
from mxjit.portable.lines import BLOCK_BYTES, Content, line_at

MOST_HELD_BYTES = 32 << 20
# A compressed file may grow this many times, once it is past what is held in memory.
MOST_EXPANSION = 200
_WESTERN = ["cp1252", "latin_1"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


class ExpansionError(DataError):
    """A compressed file holds more than may be unpacked."""


@dataclass(frozen=True)
class Bounded:
    """A file's bytes, which may not unpack or decode to more than `most`."""

    content: bytes
    name: str
    most: int


@dataclass
class Allowance:
    """Counts what a file has been unpacked to, against the most that it may be."""

    name: str
    most: int | None
    # The limit is our own guard against a file that grows out of all proportion, and not the caller's.
    is_guard: bool = False
    spent: int = 0

    @staticmethod
    def of(content: Content, name: str, most: int | None) -> Allowance:
        guard = max(MOST_HELD_BYTES, MOST_EXPANSION * len(content))
        return Allowance(name, guard, is_guard=True) if most is None else Allowance(name, most)

    def spend(self, size: int) -> None:
        self.spent += size
        if self.most is None or self.spent <= self.most:
            return
        if self.is_guard:
            message = f"{self.name} unpacks to more than {MOST_EXPANSION} times its size"
            raise ExpansionError(message, help="unpack it yourself first, or save it as CSV")
        message = f"{self.name}, unpacked, is larger than the limit of {self.most / 1e6:g} MB"
        raise ExpansionError(message, help="mxjit train on the command line has no such limit")

    def counting(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.spend(len(piece))
            yield piece


def load(source: str | os.PathLike[str] | bytes | IO[Any], name: str | None) -> tuple[Content, str]:
    """The bytes of a source, and the name that messages call it by."""
    if isinstance(source, bytes):
        return source, name or "the data"
    if not isinstance(source, str | os.PathLike):
        own = getattr(source, "name", None)
        return collect(_stream_blocks(source)), name or (own if isinstance(own, str) else "the data")
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("there is no data on standard input", help="pipe a file in, or give its path")
        return collect(_stream_blocks(getattr(sys.stdin, "buffer", sys.stdin))), name or "standard input"
    path = Path(os.path.expanduser(source))
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MOST_HELD_BYTES:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), name or str(source)
            return collect(_stream_blocks(file)), name or str(source)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise DataError(f"cannot read {str(source)[:200]!r}: {reason.lower()}", help=_path_hint(source)) from None


def collect(pieces: Iterable[bytes]) -> Content:
    """The pieces end to end; in a temporary file if they are many."""
    with needing_disk(), tempfile.SpooledTemporaryFile(MOST_HELD_BYTES) as file:
        for piece in pieces:
            file.write(piece)
        if file.tell() <= MOST_HELD_BYTES:
            file.seek(0)
            return file.read()
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def opened(content: Content) -> io.BufferedReader:
    """The content as a file, without a copy."""
    return io.BufferedReader(_View(content))


class _View(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self._view = memoryview(content)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, len(self._view))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._view[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def arrays_in(content: Content, name: str, most: int | None = None) -> dict[str, Any]:
    """What a file of `numpy.savez` holds; nothing for any other file. Objects are refused, as they are pickles."""
    if content[:2] != b"PK" or not zipfile.is_zipfile(opened(content)):
        return {}
    try:
        members = zipfile.ZipFile(opened(content)).infolist()
        if not all(member.filename.endswith(".npy") for member in members):
            return {}
        Allowance.of(content, name, most).spend(sum(member.file_size for member in members))
        return dict(np.load(opened(content), allow_pickle=False))
    except (OSError, EOFError, ValueError, RuntimeError, MemoryError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(
            f"cannot read the arrays in {name}: {error}", help="save numbers or text, not objects"
        ) from None


def unpack(content: Content, name: str, most: int | None = None) -> Content:
    """Undo gzip, bzip2, xz or a zip of one file, known by their first bytes. A workbook stays as it is.

    Raises ExpansionError as soon as there are more than `most` bytes.
    """
    if not PACKED.match(content[:8]):
        return content
    allowance, file = Allowance.of(content, name, most), opened(content)
    try:
        if content[:2] == b"PK":
            archive = zipfile.ZipFile(opened(content))
            replace(allowance).spend(sum(member.file_size for member in archive.infolist()))
            if "xl/workbook.xml" in archive.namelist():
                return content
        return collect(allowance.counting(_stream_blocks(unpacked(file, name))))
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise DataError(f"{name} is compressed, but cannot be unpacked: {error}", help="it may be cut short") from None


def as_utf8(content: Content, name: str, encoding: str | None, legacy: str | None) -> Content:
    """The text in UTF-8 with no byte-order mark, NUL or lone carriage return. `legacy` decodes what is no Unicode."""
    ascii_only, lone_return = _survey(content)
    bad = None if ascii_only else _first_bad_byte(content)
    has_nul = not ascii_only and content.find(b"\0") >= 0
    encoding = encoding or _encoding_of(content, bad, name, legacy)
    if encoding == "utf-8" and bad is None and not (lone_return or has_nul or content[:3] == codecs.BOM_UTF8):
        return content
    # Windows-1252 leaves five bytes undefined, which may come after the sample that it was known by.
    errors = "backslashreplace" if encoding == "cp1252" else "strict"
    try:
        text = io.TextIOWrapper(opened(content), encoding, errors, newline=None)
        pieces = iter(lambda: text.read(BLOCK_BYTES), "")
        return collect(piece.replace("\0", "").replace("\ufeff", "").encode() for piece in pieces)
    except UnicodeError as error:
        hint = f"name its encoding, as in {how_to('encoding', 'cp1251')}"
        raise DataError(f"{name} is not text in {encoding}: {getattr(error, 'reason', error)}", help=hint) from None


def _stream_blocks(stream: IO[Any] | io.BufferedIOBase) -> Iterator[bytes]:
    while piece := stream.read(BLOCK_BYTES):
        yield piece.encode(errors="replace") if isinstance(piece, str) else piece


def _path_hint(source: str | os.PathLike[str]) -> str | None:
    text = os.fspath(source)
    if "://" in text:
        return "mxjit reads no URLs: download the file first"
    if "\n" in text:
        return "a string is a path: wrap a table's own text in io.StringIO"
    if "=" in text and not os.path.splitext(text)[1][1:].isalpha():
        return "this looks like a formula, which comes before the data"
    folder, file = os.path.split(text)
    try:
        near = nearest(file, os.listdir(folder or "."), cutoff=0.75)
    except (OSError, ValueError):
        return None
    return f"did you mean {os.path.join(folder, near)!r}?" if near and near != file else None


def _encoding_of(content: Content, bad: int | None, name: str, legacy: str | None) -> str:
    """`bad` is the first byte that is not UTF-8."""
    start = (bad or 0) // BLOCK_BYTES * BLOCK_BYTES
    sample, encoding = content[start : start + BLOCK_BYTES], "utf-8"
    # Most short texts also decode as UTF-16, but a table in it has a NUL in each separator and line end.
    candidates = (["utf_8"] if bad is None else _WESTERN) + (_WIDE if b"\0" in sample else [])
    if len(candidates) > 1:
        from charset_normalizer import from_bytes

        best = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False).best()
        encoding = best.encoding if best else candidates[0]
    head = content[:4096].decode(encoding, "ignore")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", head)) > len(head) / 100 + 1:
        raise DataError(f"{name} is not a table", help="mxjit reads delimited text, .xlsx and Parquet")
    if bad is None or encoding not in _WESTERN:
        return codecs.lookup(encoding).name
    if legacy and not legacy.startswith("utf"):
        return legacy
    # Western text has its accents one or two at a time.
    if re.search(rb"[\x80-\xff]{3}", content[max(0, bad - 4096) : bad + 65536]) or not content[:bad].isascii():
        hint = f"if its letters come out wrong, name the encoding, as in {how_to('encoding', 'cp1251')}"
        doubt(f"{name}, line {line_at(content, bad)} is not UTF-8, so the file was read as Windows-1252; {hint}")
    return encoding


def _survey(content: Content) -> tuple[bool, bool]:
    """Whether the content is ASCII without NUL, and whether it has a carriage return with no line feed after it."""

    def survey(block: slice) -> tuple[bool, bool]:
        # As signed bytes, NUL and all that is not ASCII are below one.
        data = np.frombuffer(content, np.int8)[block.start : block.stop + 1]
        returns = content.find(b"\r", block.start, block.stop) >= 0
        return bool(data.min() > 0), returns and bool(np.any((data[:-1] == ord("\r")) & (data[1:] != ord("\n"))))

    found = list(in_parallel(survey, list(blocks(len(content), 4 * BLOCK_BYTES)), is_large(len(content))))
    return all(plain for plain, _ in found), content[-1:] == b"\r" or any(lone for _, lone in found)


def _first_bad_byte(content: Content) -> int | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for block in blocks(len(content), BLOCK_BYTES):
        try:
            decoder.decode(content[block], final=block.stop == len(content))
        except UnicodeDecodeError as error:
            return max(0, block.stop - len(error.object) + error.start)
    return None
