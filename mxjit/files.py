"""Writing files so that a kill or a full disk never leaves half of one, and telling whose a file is."""

from __future__ import annotations

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array

_ROWS_PER_HASH = 4096
_DRAFT = ".mxjit-{}.tmp"
# A draft that has not grown for this many seconds was left by a process that was killed.
_ABANDONED_AFTER = 600


def check_writable(path: Path, reading: Iterable[object] = ()) -> None:
    """Raise now what writing to `path` would raise after the work is done. It must be no path that is being read."""
    if "\0" in str(path):
        raise OptionError(f"cannot write {str(path)!r}: a path cannot hold a null character")
    try:
        exists = path.exists()
    except OSError as error:
        raise OptionError(f"cannot write {path}: {error.strerror}") from None
    if exists and not path.is_file():  # a device would be replaced, not written to
        raise OptionError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
    if any(isinstance(each, str | Path) and os.path.realpath(each) == os.path.realpath(path) for each in reading):
        raise OptionError(f"that would overwrite {path}, which is being read", help="name another file")
    if not path.parent.is_dir():
        raise OptionError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise OptionError(f"cannot write {path}: the folder is read-only")


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards `path` holds either all of `content` or what it held before."""
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all of them are on the disk. Then they take their places in order."""
    for path in contents:
        check_writable(path)
        _remove_abandoned_drafts(path.parent)
    drafts = {path: path.with_name(_DRAFT.format(uuid.uuid4().hex)) for path in contents}
    try:
        for path, draft in drafts.items():
            with draft.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OptionError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 32)):
        with suppress(OSError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                draft.unlink()


def digest(texts: Iterable[str] = (), arrays: Iterable[Array] = ()) -> str:
    """A fingerprint. Arrays are taken in blocks, since they may be larger than memory."""
    hasher = hashlib.sha256(json.dumps(list(texts)).encode())
    for array in map(np.atleast_1d, arrays):
        for start in range(0, len(array), _ROWS_PER_HASH):
            hasher.update(array[start : start + _ROWS_PER_HASH].tobytes())
    return hasher.hexdigest()


def differences(identity: Mapping[str, object], other: Mapping[str, object]) -> str:
    """The names, in a line, of the facts in which the work of a file or another process differs from this one."""
    return ", ".join(name for name, value in identity.items() if other.get(name) != value)
