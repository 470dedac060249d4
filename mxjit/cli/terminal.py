"""How every command ends: errors are short, warnings are tidy, and neither shows a traceback."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from mxjit.ir.errors import Error, printable

# The shell's convention for a process that was ended by Ctrl-C.
INTERRUPTED = 130


def run(command: Callable[[], object]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a formula may hold letters that the locale lacks
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            _flushed(command)
        except Error as error:
            _fail(str(error))
        except MemoryError:
            _fail("error: out of memory\n  help: use fewer rows or columns, or a smaller model")
        except BrokenPipeError:  # its reader, such as head, has had enough
            raise SystemExit(1) from None
        except OSError as error:
            _fail(f"error: {error}")


def _flushed(command: Callable[[], object]) -> None:
    """A full disk may show only when the last of the output is written."""
    try:
        command()
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            with suppress(OSError):  # or Python would try once more as it exits
                sys.stdout.close()
            raise


def tell(text: str) -> None:
    """Print for the person, where a script that reads the output does not see it."""
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def _fail(text: str) -> None:
    tell(text)
    raise SystemExit(1)


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    tell(f"warning: {message}")
