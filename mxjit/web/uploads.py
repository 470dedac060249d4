"""The files that the browser has sent. They stay in memory, under an id; a name is only ever a label."""

from __future__ import annotations

import hashlib
import re
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mxjit import data
from mxjit.data import Table
from mxjit.data.content import Bounded, unpack
from mxjit.ir.errors import collecting_doubts, printable
from mxjit.web.limits import Limits, Refusal
from mxjit.web.replies import Json
from mxjit.web.wording import for_page

NAME_LENGTH = 120
PREVIEW_ROWS, PREVIEW_COLUMNS, CELL_LENGTH = 8, 100, 80


@dataclass(frozen=True)
class Parsed:
    options: Mapping[str, object]
    table: Table
    doubts: Sequence[str]


@dataclass(eq=False)
class Upload:
    id: str
    name: str
    content: bytes
    # The most bytes that it may be decoded to, if it is a workbook or a Parquet file.
    most: int = Limits.upload_bytes
    # It has been previewed, or named in an order.
    is_chosen: bool = field(default=False, init=False)
    _latest: Parsed | None = field(default=None, init=False)

    def parsed(self, options: Mapping[str, object] | None) -> Parsed:
        """Read again only when the reader's options change."""
        latest = self._latest
        if latest is None or latest.options != (options or {}):
            with collecting_doubts() as found:
                table = data.read(self.file(), options)
            self._latest = latest = Parsed(options or {}, table, found)
        return latest

    def file(self) -> Bounded:
        return Bounded(self.content, self.name, self.most)

    def __reduce__(self) -> tuple[object, ...]:
        return Upload, (self.id, self.name, self.content, self.most)


class Uploads:
    """Past the limit, a file that was only predicted is forgotten, or else the one unused the longest."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._kept: OrderedDict[str, Upload] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, name: str, content: bytes) -> Upload:
        name = printable(re.split(r"[/\\]", name)[-1]).strip()[-NAME_LENGTH:] or "data.csv"
        plain = unpack(content, name, self._limits.upload_bytes)
        key = hashlib.sha256(hashlib.sha256(content).digest() + name.encode()).hexdigest()[:16]
        with self._lock:
            upload = self._kept.setdefault(key, Upload(key, name, bytes(plain), self._limits.upload_bytes))
            self._kept.move_to_end(key)
            while len(self._kept) > self._limits.kept_files:
                self._kept.popitem(last=False)
        return upload

    def __getitem__(self, key: str) -> Upload:
        with self._lock:
            upload = self._found(key)
            upload.is_chosen = True
            self._kept.move_to_end(key)
            return upload

    def in_passing(self, key: str) -> Upload:
        """A file to predict, which is not to push out those that are trained on."""
        with self._lock:
            upload = self._found(key)
            self._kept.move_to_end(key, last=upload.is_chosen)
            return upload

    def _found(self, key: str) -> Upload:
        if key not in self._kept:
            hint = f"send it again: the server keeps the last {self._limits.kept_files} files while it runs"
            raise Refusal(404, "the server does not have this file", help=hint)
        return self._kept[key]


def preview(parsed: Parsed) -> Json:
    """Every column's name and kind, and the first cells of the first columns."""
    table = parsed.table
    return {
        "name": table.name,
        "rows": len(table),
        "columns": [{"name": name, "kind": kind} for name, kind in table.kinds().items()],
        "cells": [[cell[:CELL_LENGTH] for cell in row[:PREVIEW_COLUMNS]] for row in table.preview(PREVIEW_ROWS)],
        "doubts": list(map(for_page, parsed.doubts)),
    }
