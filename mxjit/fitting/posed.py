"""A fit that was made in this process, and can still be refitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mxjit.fitting.exact import Problem
from mxjit.fitting.prepared import Prepared
from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array
from mxjit.model.fitted import FittedModel


@dataclass(eq=False)
class Posed:
    """What an exact solver was given."""

    prepared: Prepared
    rows: Array
    # The bootstrap's, once they are made.
    refits: Array | None = None

    def __call__(self) -> Problem:
        from mxjit.fitting.solving import problem_on

        return problem_on(self.prepared, self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Refittable(FittedModel):
    # A stored model does without, and so do groups that were fitted together.
    posed: Posed | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"posed": None}


def posed_of(fit: FittedModel) -> Posed | None:
    return fit.posed if isinstance(fit, Refittable) else None


def posed_for(fit: FittedModel, method: str) -> Posed:
    """Or else the reason why there are no intervals by this method."""
    fit.own_rows(f"{method} intervals", f"fit again with intervals={method!r} (--intervals), and the model keeps them")
    if (posed := posed_of(fit)) is None:
        help = "write the groups into the formula, as in k[group], in place of by and shared"
        raise OptionError(f"groups that share parameters cannot be refitted for {method} intervals", help=help)
    return posed
