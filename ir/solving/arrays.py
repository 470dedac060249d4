"""What differs between NumPy's arrays and torch's tensors."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def library_of(array: Any) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def on_host(array: Any) -> Any:
    return array if library_of(array) is np else array.detach().cpu().numpy()


def placed(values: Any, like: Any) -> Any:
    """A NumPy array, as one of the same kind as `like`."""
    return values if library_of(like) is np else library_of(like).tensor(values, device=like.device)


def chosen(mask: Any, yes: Any, no: Any) -> Any:
    """`where`, by a NumPy mask along the first axis."""
    if mask.all() or not mask.any():
        return yes if mask.all() else no
    return library_of(yes).where(placed(mask.reshape(-1, *[1] * (yes.ndim - 1)), yes), yes, no)


def per_problem(operand: Any, varies: bool, shape: tuple[int, ...], problems: Any) -> Any:
    """An operand's entries for some problems, which are numbered through `shape`; or its one entry for them all."""
    if not varies:
        return operand.reshape(operand.shape[len(shape) :])
    places = zip(np.unravel_index(problems, shape), operand.shape, strict=False)
    return operand[tuple(index * (size > 1) for index, size in places)]
