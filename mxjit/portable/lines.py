"""The lines of a text in UTF-8, which may be too large to decode at once."""

import mmap
from collections.abc import Iterator
from typing import TypeAlias

Content: TypeAlias = bytes | mmap.mmap


BLOCK_BYTES = 1 << 20


def line_blocks(content: Content, start: int, end: int) -> Iterator[bytes]:
    """The content in pieces that end where lines do."""
    while start < end:
        stop = content.find(b"\n", start + BLOCK_BYTES, end) + 1 or end
        yield content[start:stop]
        start = stop


def line_at(content: Content, position: int) -> int:
    return sum(block.count(b"\n") for block in line_blocks(content, 0, position)) + 1


def line_start(content: Content, line: int) -> int:
    position = 0
    for _ in range(min(line - 1, len(content))):
        position = content.find(b"\n", position) + 1 or len(content)
    return position
