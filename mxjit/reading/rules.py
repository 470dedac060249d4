"""Rules of reading, and the guesses that they record.

Whatever chooses between two readings of pasted text is a function under `@rule`. Its docstring is its line in the
manual, and its examples are its test.
"""

from __future__ import annotations

import bisect
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ParamSpec, TypeVar

from mxjit.ir.errors import Span

P = ParamSpec("P")
T = TypeVar("T")


class Stake(IntEnum):
    """What a wrong guess would change. Guesses are listed in this order."""

    # An axis, a product, or which weights are shared.
    STRUCTURE = 0
    # Whether a symbol is an input, a parameter or a constant.
    ROLE = 1
    # Which names, numbers and brackets the characters make, and what is no part of the formula.
    SPELLING = 2


STRUCTURE, ROLE, SPELLING = Stake


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    summary: str
    stake: Stake
    # A formula that the rule reads, the same model spelt so that it need not, and a like formula that it leaves alone.
    example: str
    meaning: str
    counter_example: str
    # What the three are read with: options of `read`, the inputs' shapes as `data`, options of `specialize` as `task`,
    # and as `then` further options for the meaning alone.
    given: Mapping[str, Any]
    module: str

    @property
    def stage(self) -> str:
        return next(stage for stage in STAGES if self.module.startswith(f"mxjit.reading.{stage}"))


@dataclass(frozen=True)
class Guess:
    """A choice between two real readings."""

    chosen: str
    # How to write the other one.
    otherwise: str
    rule: Rule = field(compare=False)
    span: Span | None = None
    # The other reading is likely enough that a line in `explain()` will not do.
    warn: bool = False

    def __str__(self) -> str:
        return f"{self.chosen}; {self.otherwise}"


# The packages of `mxjit.reading` that guess, in the order in which a formula passes through them.
STAGES = (
    "syntax.text", "syntax.structure", "syntax.programs", "syntax.sentences", "syntax.symbols", "syntax.parsing",
    "syntax", "meaning", "pasted", "algebra",
)  # fmt: skip
# Stage by stage, whatever the order of imports.
RULES: list[Rule] = []

# It has no default, so a guess outside a rule raises.
_applying: ContextVar[Rule] = ContextVar("rule")
_recorded: ContextVar[list[Guess] | None] = ContextVar("guesses", default=None)


def rule(
    stake: Stake, example: str, meaning: str, *, leaves: str, **given: Any
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make the function a rule, to which every guess that is made inside it belongs."""

    def register(function: Callable[P, T]) -> Callable[P, T]:
        assert function.__doc__ and not inspect.isgeneratorfunction(function), function
        name, summary = function.__name__.strip("_").replace("_", "-"), function.__doc__.partition("\n")[0]
        made = Rule(name, summary, stake, example, meaning, leaves, given, function.__module__)
        bisect.insort(RULES, made, key=lambda each: (STAGES.index(each.stage), each.module))

        @functools.wraps(function)
        def apply(*args: P.args, **kwargs: P.kwargs) -> T:
            outer = _applying.set(made)
            try:
                return function(*args, **kwargs)
            finally:
                _applying.reset(outer)

        return apply

    return register


def guess(chosen: str, otherwise: str, span: Span | None = None, *, warn: bool = False) -> None:
    """Record what the running rule chose, and how to write the other reading."""
    keep(Guess(chosen, otherwise, _applying.get(), span, warn))


def keep(*guesses: Guess) -> None:
    """Pass on guesses from an inner `recording` whose reading has been taken."""
    if (recorded := _recorded.get()) is not None:
        recorded += guesses


def ranked(guesses: Iterable[Guess]) -> tuple[Guess, ...]:
    """Each once, by what is at stake, and otherwise in the order made."""
    return tuple(sorted(dict.fromkeys(guesses), key=lambda each: each.rule.stake))


@contextmanager
def recording() -> Iterator[list[Guess]]:
    """Collect the guesses made inside, apart from any outer recording, so that a trial leaves no trace."""
    guesses: list[Guess] = []
    outer = _recorded.set(guesses)
    try:
        yield guesses
    finally:
        _recorded.reset(outer)
