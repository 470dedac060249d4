"""The caller's options, checked and under the formula's own spelling of each name."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.reading.syntax import canonical_name

# None is a length that is free from call to call, or in a parameter's shape a size that is left to be inferred.
OpenShape: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True)
class Options:
    inputs: tuple[str, ...] | None = None
    shapes: Mapping[str, OpenShape] = field(default_factory=dict)
    constants: Mapping[str, Array] = field(default_factory=dict)
    # Symbol -> header: those that the caller mapped, and every header under the name that a symbol would have.
    columns: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    # The same names as the caller wrote them, for the parser.
    spellings: tuple[str, ...] = ()
    # A left side such as `logit(p)` is solved for its symbol, and does not transform the target.
    through_link: bool = False
    strict: bool = False
    # The names of the columns that hold text.
    labels: frozenset[str] = frozenset()
    # The headers that have one value in each row, so that an earlier step of theirs is an earlier row.
    series: frozenset[str] = frozenset()
    # The names of those that hold groups, with their labels if R's formula needs them; and of those that hold none.
    levels: Mapping[str, Sequence[object]] | None = None
    measured: frozenset[str] = frozenset()
    results: tuple[str, ...] = ()
    # The caller's own functions: the name that a formula's call has, and the caller's.
    functions: Mapping[str, str] = field(default_factory=dict)
    # The text of a loss, and the names that it may be using.
    loss: str | None = None
    wanted: frozenset[str] = frozenset()
    # The headers of all the targets, where several were named.
    targets: tuple[str, ...] = ()
    # What the target's cells show: that some are only limits, or the family that a link calls for on them.
    censored: bool = False
    implied: str | None = None
    # For differential equations: the tolerances of their solution, and when it starts if no condition says so.
    rtol: float | None = None
    atol: float | None = None
    origin: float = 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"functions": {}} | state)  # which release 0.1.0 did not pickle

    def column_of(self, name: str) -> str | None:
        return self.columns.get(name) or self.headers.get(canonical_name(name))

    @property
    def all_shapes(self) -> dict[str, OpenShape]:
        return {**{name: value.shape for name, value in self.constants.items() if value.ndim}, **self.shapes}

    @property
    def named(self) -> set[str]:
        """The symbols that the caller mentions on purpose."""
        return {*(self.inputs or ()), *self.shapes, *self.constants, *self.columns}

    @property
    def known(self) -> set[str]:
        return self.named | self.headers.keys()

    @property
    def values(self) -> set[str]:
        """The names of data and of plain numbers. A column called e does not hide Euler's number."""
        return {*(self.inputs or ()), *self.columns, *self.constants} | (self.headers.keys() - {"e"})

    @property
    def predicted(self) -> set[str]:
        """Those of the `possible_targets` that are still possible where several targets are named."""
        return {name for name in self.possible_targets if not self.targets or self.column_of(name) in self.targets}

    @property
    def possible_targets(self) -> set[str]:
        """The symbols that stand for the target's column, or for any column while no target is named."""
        columns = {**self.headers, **self.columns}
        return {name for name, header in columns.items() if self.target in (None, header)} - set(self.inputs or ())


def checked_options(
    inputs: Any, shapes: Any, constants: Any, columns: Any, headers: Mapping[str, str], target: Any
) -> Options:
    inputs = checked_names("inputs", inputs)
    shapes, constants, columns = (
        _mapping("shapes", shapes),
        _mapping("constants", constants),
        _mapping("columns", columns),
    )
    names = None if inputs is None else tuple(map(canonical_name, inputs))
    if names is not None and len(set(names)) < len(names):
        raise OptionError(f"inputs names a symbol twice: {', '.join(names)}")
    written = [name for name in headers if isinstance(name, str)]
    options = Options(
        names,
        {canonical_name(name): open_shape(name, shape) for name, shape in shapes.items()},
        {canonical_name(name): _constant(name, value) for name, value in constants.items()},
        {canonical_name(name): header for name, header in columns.items()},
        {canonical_name(name): headers[name] for name in written}
        | {name: headers[name] for name in written if canonical_name(name) == name == headers[name]},
        target if isinstance(target, str) else None,
        (*(inputs or ()), *shapes, *constants, *columns, *written),
    )
    for name in options.constants.keys() & {*(names or ()), *options.columns}:
        raise OptionError(f"{name} is given both as an input and as a constant")
    return options


def kept_value(name: str) -> str:
    """The output for a definition that a loss uses."""
    return f"value.{name}"


def checked_tolerance(option: str, value: Any) -> float | None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if value is not None and not (is_number and 0 < value < (1 if option == "rtol" else math.inf)):
        wanted = "between 0 and 1, such as 1e-6" if option == "rtol" else "above 0"
        raise OptionError(f"{option} must be a number {wanted}, not {value!r}")
    return value and float(value)


def checked_names(option: str, names: Any) -> list[str] | None:
    if isinstance(names, Iterable):
        names = [names] if isinstance(names, str) else list(names)
    if names is None or (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return names
    raise OptionError(f"{option} must be a list of names, not {names!r}")


def open_shape(name: str, shape: Any) -> OpenShape:
    if not isinstance(shape, tuple | list) or None not in shape:
        return checked_shape(name, shape)
    sizes = iter(checked_shape(name, [size for size in shape if size is not None]))
    return tuple(size and next(sizes) for size in shape)


def checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        sizes = (0,)
    if min(sizes, default=1) < 1:
        raise OptionError(f"the shape of {name} must be whole numbers from 1 up, such as (3, 5), not {shape!r}")
    return sizes


def checked_sizes(option: str, sizes: Any) -> tuple[int, ...]:
    try:
        checked = checked_shape(option, sizes)
    except OptionError:
        checked = ()
    if not checked or isinstance(sizes, bool):
        raise OptionError(f"{option} must be a whole number from 1 up, not {sizes!r}")
    return checked


def _mapping(option: str, value: Any) -> Mapping[str, Any]:
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(name, str) for name in value)):
        raise OptionError(f"{option} must be a dict with the names of symbols as its keys, not {value!r}")
    return value or {}


def _constant(name: str, value: Any) -> Array:
    try:
        array = np.array(value.detach().cpu().tolist() if hasattr(value, "detach") else value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise OptionError(f"the constant {name} is not a number or an array: {value!r}") from None
    if np.isnan(array).any() or not array.size:
        raise OptionError(f"the constant {name} has no value: {value!r}")
    return array
