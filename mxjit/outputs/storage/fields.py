"""The words in which the format is described. Each field writes a value as strict JSON, and checks what it reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mxjit.ir.types import Array

_NOT_FINITE = ("nan", "inf", "-inf")


class Invalid(Exception):
    """The content breaks the format's rules."""


@dataclass(frozen=True)
class Place:
    """Where in the document a value stands. An array is stored under that path."""

    arrays: dict[str, Array]
    path: str = ""

    def __truediv__(self, key: object) -> Place:
        return Place(self.arrays, f"{self.path}.{key}" if self.path else str(key))

    def require(self, holds: bool, expected: str) -> None:
        if not holds:
            raise Invalid(f"{self.path or 'the model'!s:.200} must be {expected}")


@dataclass(frozen=True)
class Field:
    write: Callable[[Any, Place], Any]
    read: Callable[[Any, Place], Any]
    # A record may lack the key, which then reads as null.
    omissible: bool = False


def _plain(expected: str, holds: Callable[[Any], bool]) -> Field:
    def checked(value: Any, place: Place) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        place.require(holds(value), expected)
        return value

    return Field(checked, checked)


def _read_real(value: Any, place: Place) -> float:
    place.require(
        type(value) is float or value in _NOT_FINITE or (type(value) is int and abs(value) < 1e308), "a number"
    )
    return float(value)


def _write_label(value: Any, place: Place) -> Any:
    """An infinite label is wrapped, since the bare "inf" is a text."""
    value = _PLAIN_LABEL.write(value, place)
    return {"number": str(value)} if value in (math.inf, -math.inf) else value


def _read_label(value: Any, place: Place) -> Any:
    is_infinite = value in ({"number": "inf"}, {"number": "-inf"})
    return float(value["number"]) if is_infinite else _PLAIN_LABEL.read(value, place)


def _write_array(value: Array, place: Place) -> list[int]:
    place.arrays[place.path] = np.asarray(value, np.float64, order="C")
    return list(np.shape(value))


def _read_array(shape: Any, place: Place) -> Array:
    array = place.arrays.get(place.path, np.zeros(0, bool))
    place.require(array.dtype == np.float64 and list(array.shape) == shape, "the shape of a stored float64 array")
    return array


TEXT = _plain("text", lambda value: isinstance(value, str))
FLAG = _plain("true or false", lambda value: isinstance(value, bool))
COUNT = _plain("a whole number from 0 up", lambda value: type(value) is int and value >= 0)
SIZE = _plain("a size", lambda value: type(value) is int and 0 < value < 2**63)
_PLAIN_LABEL = _plain("text or a number", lambda value: isinstance(value, str | int | float) and value == value)
LABEL = Field(_write_label, _read_label)
REAL = Field(lambda value, place: float(value) if math.isfinite(value) else str(float(value)), _read_real)
ARRAY = Field(_write_array, _read_array)


def one_of(*choices: str) -> Field:
    return _plain(f"one of {', '.join(map(repr, choices))}", lambda value: value in choices)


def optional(field: Field) -> Field:
    return Field(
        lambda value, place: None if value is None else field.write(value, place),
        lambda value, place: None if value is None else field.read(value, place),
    )


def omissible(field: Field) -> Field:
    return replace(optional(field), omissible=True)


def list_of(item: Field, kind: Callable[[Any], Any] = list) -> Field:
    def read(values: Any, place: Place) -> Any:
        place.require(isinstance(values, list), "a list")
        return kind(item.read(value, place / index) for index, value in enumerate(values))

    return Field(lambda values, place: [item.write(value, place / index) for index, value in enumerate(values)], read)


def map_of(item: Field, key: Field = TEXT) -> Field:
    def read(values: Any, place: Place) -> Any:
        place.require(isinstance(values, dict), "an object")
        return {key.read(name, place / name): item.read(value, place / name) for name, value in values.items()}

    return Field(lambda values, place: {name: item.write(value, place / name) for name, value in values.items()}, read)


def record(build: Callable[..., Any], /, **fields: Field) -> Field:
    """An object with just these keys, written from a value's attributes and read as `build(**keys)`."""
    needed = {name for name, field in fields.items() if not field.omissible}

    def read(value: Any, place: Place) -> Any:
        has_keys = isinstance(value, dict) and needed <= value.keys() <= fields.keys()
        place.require(has_keys, f"an object of {', '.join(fields)}")
        return build(**{name: field.read(value.get(name), place / name) for name, field in fields.items()})

    return Field(
        lambda value, place: {k: field.write(getattr(value, k), place / k) for k, field in fields.items()}, read
    )


_SPARSE = record(dict, shape=list_of(COUNT, tuple), data=ARRAY, indices=ARRAY, indptr=ARRAY)


def _write_matrix(value: Any, place: Place) -> Any:
    return (ARRAY if isinstance(value, np.ndarray) else _SPARSE).write(value, place)


def _read_matrix(value: Any, place: Place) -> Any:
    if not isinstance(value, dict):
        return ARRAY.read(value, place)
    from scipy.sparse import csr_array

    parts = _SPARSE.read(value, place)
    try:
        with np.errstate(invalid="ignore"):
            matrix = csr_array(
                (parts["data"], *(parts[key].astype(np.int64) for key in ("indices", "indptr"))), parts["shape"]
            )
        matrix.check_format()
    except (ValueError, OverflowError):
        place.require(False, "a matrix in compressed rows")
    place.require(matrix.ndim == 2 and matrix.shape[1] <= matrix.shape[0], "no wider than it is high")
    return matrix


# An array, or SciPy's compressed rows.
MATRIX = Field(_write_matrix, _read_matrix)


def tagged(kinds: Mapping[str, tuple[type, Field]]) -> Field:
    """One of several records, told apart by the key `kind`."""

    def write(value: Any, place: Place) -> Any:
        kind, field = next((kind, field) for kind, (cls, field) in kinds.items() if isinstance(value, cls))
        return {"kind": kind, **field.write(value, place)}

    def read(value: Any, place: Place) -> Any:
        place.require(isinstance(value, dict), "an object")
        _, field = kinds[one_of(*kinds).read(value.get("kind"), place / "kind")]
        return field.read({key: each for key, each in value.items() if key != "kind"}, place)

    return Field(write, read)
