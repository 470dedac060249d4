"""Whole-number linear forms, and the solver for equations between sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Linear(Generic[K]):
    constant: int = 0
    terms: Mapping[K, int] = field(default_factory=dict)

    def __add__(self, other: Linear[K] | int) -> Linear[K]:
        if isinstance(other, int):
            return Linear(self.constant + other, self.terms)
        terms = dict(self.terms)
        for key, factor in other.terms.items():
            terms[key] = terms.get(key, 0) + factor
        return Linear(self.constant + other.constant, {key: factor for key, factor in terms.items() if factor})

    def __mul__(self, scale: int) -> Linear[K]:
        return Linear(self.constant * scale, {key: factor * scale for key, factor in self.terms.items() if scale})

    def __sub__(self, other: Linear[K] | int) -> Linear[K]:
        return self + other * -1


# Linear in numbered unknowns.
Size: TypeAlias = Linear[int]
Sizes: TypeAlias = tuple[Size, ...]


@dataclass(frozen=True)
class _Derived:
    operands: Sequence[Size]
    result: Size
    settle: Callable[[list[int]], None]


class Solver:
    """Gaussian elimination, one equation at a time. Sizes that are not linear in others wait for their operands."""

    def __init__(self) -> None:
        self._count = 0
        self._solved: dict[int, Size] = {}
        self._waiting: list[_Derived] = []
        # The unknowns that are to stay open, by name. Being the oldest, they are the last to be eliminated.
        self.lengths: dict[str, Size] = {}

    def fresh(self) -> Size:
        self._count += 1
        return Linear(0, {self._count: 1})

    def simplified(self, size: Size) -> Size:
        """The same size in unknowns that are still free."""
        while not self._solved.keys().isdisjoint(size.terms):
            if not size.constant and list(size.terms.values()) == [1]:  # by far the commonest size
                size = self._solved[next(iter(size.terms))]
                continue
            result: Size = Linear(size.constant)
            for key, factor in size.terms.items():
                result += self._solved[key] * factor if key in self._solved else Linear(0, {key: factor})
            size = result
        return size

    def value(self, size: Size) -> int | None:
        size = self.simplified(size)
        return None if size.terms else size.constant

    def equate(self, left: Size, right: Size) -> bool:
        """Make two sizes equal, or tell that they cannot be."""
        if left is right:
            return True
        gap = self.simplified(left - right)
        if not gap.terms:
            return gap.constant == 0
        key = min(gap.terms, key=lambda each: (abs(gap.terms[each]), -each))
        factor = gap.terms[key]
        if any(number % factor for number in (gap.constant, *gap.terms.values())):
            return False
        others = {each: -scale // factor for each, scale in gap.terms.items() if each != key}
        self._solved[key] = Linear(-gap.constant // factor, others)
        return True

    def derive(self, operands: Sequence[Size], compute: Callable[..., int], clash: Callable[[int], Exception]) -> Size:
        """The size that `compute` gives once the operands are known."""
        result = self.fresh()

        def settle(values: list[int]) -> None:
            value = compute(*values)
            if not self.equate(result, Linear(value)):
                raise clash(value)

        self._waiting.append(_Derived(operands, result, settle))
        self.catch_up()
        return result

    def catch_up(self) -> None:
        """Compute every derived size that can be."""
        for derived in list(self._waiting):
            values = [value for operand in derived.operands if (value := self.value(operand)) is not None]
            if len(values) == len(derived.operands):
                self._waiting = [other for other in self._waiting if other is not derived]
                derived.settle(values)

    def is_free(self, size: Size) -> bool:
        """Whether nothing decides this size, now or later."""
        unknowns = self.simplified(size).terms.keys()
        decided = (*(each.result for each in self._waiting), *self.lengths.values())
        return bool(unknowns) and not any(unknowns & self.simplified(each).terms.keys() for each in decided)

    def in_lengths(self, size: Size) -> Linear[str] | None:
        """The size as a number plus multiples of the free lengths, if it is one."""
        size, names = self.simplified(size), {key: name for name, each in self.lengths.items() for key in each.terms}
        if size.terms.keys() - names.keys():
            return None
        return Linear(size.constant, {names[key]: factor for key, factor in size.terms.items()})
