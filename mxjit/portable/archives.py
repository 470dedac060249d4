"""Compressed files, known by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from typing import IO

from mxjit.ir.errors import DataError

PACKED = re.compile(rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|PK\x03\x04")


def unpacked(file: io.BufferedReader, name: str) -> IO[bytes] | io.BufferedIOBase:
    """What gzip, bzip2, xz or a zip of one file holds. Any other file is itself."""
    if not PACKED.match(head := file.peek(8)):
        return file
    if not head.startswith(b"PK"):
        return gzip.open(file) if head[0] == 0x1F else bz2.open(file) if head[:1] == b"B" else lzma.open(file)
    archive = zipfile.ZipFile(file)
    members = [member for member in archive.namelist() if not member.endswith("/") and "__MACOSX" not in member]
    if len(members) != 1:
        raise DataError(f"{name} is an archive of {len(members)} files", help="give one CSV or .xlsx file")
    return archive.open(members[0])
