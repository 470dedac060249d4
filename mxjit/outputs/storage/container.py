"""A safetensors file whose one metadata entry is a JSON document, with a checksum over both."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mxjit.ir.errors import Error, nearest
from mxjit.ir.types import Array

VERSION = 2
DOCUMENT = "mxjit"
CHECKSUM = "sha256"
RESTORE = "copy it again as a binary file, or train the model again"
_ORIGIN = "a model file comes from `mxjit train --out` or `fit.save`"
# How the files that people mistake for a model begin.
_LOOKALIKES = {
    b"PK\x03\x04": "a zip archive, such as torch.save writes",
    b"\x1f\x8b": "compressed with gzip",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    **{bytes([0x80, protocol]): "a pickle, which mxjit never opens" for protocol in range(2, 6)},
}


class ModelFileError(Error):
    """A model file cannot be read or written."""

    kind = "model file error"


def packed(model: object, arrays: Mapping[str, Array]) -> bytes:
    text = json.dumps({"version": VERSION, "model": model}, allow_nan=False, separators=(",", ":"))
    return bytes(save({**arrays, CHECKSUM: checksum(text, arrays)}, {DOCUMENT: text}))


def unpacked(path: Path) -> tuple[Any, dict[str, Array]]:
    """The document's model and the arrays, as they were written."""
    opening = _opening(path)
    try:
        with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call, unused-ignore]
            text = (file.metadata() or {}).get(DOCUMENT)
            if text is None:
                raise ModelFileError(f"{path} is a safetensors file, but holds no mxjit model", help=_ORIGIN)
            model = _model(text, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _unreadable(path, opening) from None
    stored = arrays.pop(CHECKSUM, None)
    if stored is None or stored.tobytes() != checksum(text, arrays).tobytes():
        raise ModelFileError(f"{path} has been altered since it was saved: its checksum is wrong", help=RESTORE)
    return model, arrays


def checksum(text: str, arrays: Mapping[str, Array]) -> Array:
    """SHA-256 of the document, then of each array's name, type, shape and bytes, in the order of the names."""
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _model(text: str, path: Path) -> Any:
    """The version comes before the checksum, which a later format may compute in another way."""
    document = json.loads(text)
    version = document["version"]
    if type(version) is not int or version < 1:
        raise ValueError(version)
    if version > VERSION:
        found = f"{path} is in format {version}, and this mxjit reads formats up to {VERSION}"
        raise ModelFileError(found, help="upgrade mxjit")
    return document["model"]


def _opening(path: Path) -> bytes:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(64)
        if path.exists():
            raise ModelFileError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}", help=_ORIGIN)
        close = path.parent.is_dir() and nearest(path.name, (each.name for each in path.parent.iterdir()), 0.8)
    except (OSError, ValueError) as error:
        raise ModelFileError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    raise ModelFileError(f"there is no file {path}", help=f"did you mean {path.with_name(close)}?" if close else None)


def _unreadable(path: Path, opening: bytes) -> ModelFileError:
    if not opening:
        return ModelFileError(f"{path} is empty", help=RESTORE)
    if f'"{DOCUMENT}"'.encode() in opening.replace(b"\0", b""):
        return ModelFileError(f"{path} is cut short or damaged", help=RESTORE)
    kind = next((f": it is {kind}" for start, kind in _LOOKALIKES.items() if opening.startswith(start)), "")
    return ModelFileError(f"{path} is not an mxjit model{kind}", help=_ORIGIN)
