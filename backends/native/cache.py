"""Built kernels, kept per user in a private folder of bounded size.

An entry is a shared library followed by its own checksum, under a name made from everything that went into it. It
is built elsewhere and renamed into place, so other processes see all of it or nothing.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mxjit.backends.folders import private_folder
from mxjit.backends.native.toolchain import Compiler
from mxjit.ir.errors import BackendError

SIZE_LIMIT = 128 * 2**20
CHECKSUM_BYTES = hashlib.sha256().digest_size
BUILD_PREFIX = "build-"
NOTE_SUFFIX = ".built"
# A build folder this many seconds old was left by a process that was killed.
ABANDONED_AFTER = 24 * 3600


def load_library(source: str, flags: Sequence[str], compiler: Compiler) -> ctypes.CDLL:
    name = hashlib.sha256(repr((source, tuple(flags), compiler.identity())).encode()).hexdigest()[:40] + ".so"
    if folder := private_folder("kernels"):
        # A full disk, or one from which nothing may run, is no reason to fail.
        with suppress(OSError, BackendError):
            return _cached(folder / name) or _build(source, flags, compiler, folder / name)
    try:
        # Windows does not delete a library that is loaded.
        with tempfile.TemporaryDirectory(prefix="mxjit-", ignore_cleanup_errors=True) as temporary:
            return _build(source, flags, compiler, Path(temporary) / name)
    except OSError as error:
        raise BackendError(
            f"there is no folder in which a kernel can be built and run: {error}",
            help='set MXJIT_CACHE_DIR to one, or use backend="eager"',
        ) from error


def note_of(subject: str) -> Path | None:
    """An empty file by which a process can tell later ones that this has been built. It is evicted like an entry."""
    folder = private_folder("kernels")
    return folder and folder / (hashlib.sha256(subject.encode()).hexdigest()[:40] + NOTE_SUFFIX)


def _checksum(library: bytes, entry: Path) -> bytes:
    return hashlib.sha256(entry.name.encode() + library).digest()


def _cached(entry: Path) -> ctypes.CDLL | None:
    """Loading a truncated library can kill the process, so the checksum is tested first."""
    try:
        content = entry.read_bytes()
        if _checksum(content[:-CHECKSUM_BYTES], entry) != content[-CHECKSUM_BYTES:]:
            return None
        with suppress(OSError):
            os.utime(entry)
        return ctypes.CDLL(str(entry))
    except OSError:
        return None


def _build(source: str, flags: Sequence[str], compiler: Compiler, entry: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix=BUILD_PREFIX, dir=entry.parent, ignore_cleanup_errors=True) as building:
        built = Path(building) / entry.name
        compiler.build(source, flags, built)
        checksum = _checksum(built.read_bytes(), entry)
        with built.open("ab") as file:
            file.write(checksum)
        # Loaded before it is published, so another process's eviction cannot take it away.
        library = ctypes.CDLL(str(built))
        with suppress(OSError):
            built.replace(entry)
            _evict(entry.parent)
    return library


def _evict(folder: Path) -> None:
    """Remove the entries that have gone unused longest, until the rest are within the limit."""
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):
            status = path.stat()
            if path.suffix in (".so", NOTE_SUFFIX):
                entries.append((status.st_mtime, status.st_size, path))
            elif path.name.startswith(BUILD_PREFIX) and status.st_mtime < time.time() - ABANDONED_AFTER:
                shutil.rmtree(path)
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > SIZE_LIMIT:
            path.unlink(missing_ok=True)
