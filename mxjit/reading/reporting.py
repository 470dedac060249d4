"""How errors and doubtful guesses reach the user."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mxjit.ir.errors import FormulaError, doubt, pointing_into
from mxjit.reading.rules import Guess, keep


def announce(guesses: Iterable[Guess]) -> None:
    found = list(guesses)
    keep(*found)
    for text in dict.fromkeys(str(each) for each in found if each.warn):
        doubt(text)


@contextmanager
def reporting(formula: str) -> Iterator[None]:
    """Errors raised inside show the formula."""
    with pointing_into(formula):
        try:
            yield
        except RecursionError:
            raise FormulaError("the formula's functions and brackets are nested too deeply") from None
