"""What a fit asks of a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from mxjit.data.lags import lags_among


@dataclass(frozen=True)
class Numbering:
    """Inputs that number the rows of the same tables."""

    symbols: tuple[str, ...]
    # How many rows there are, where the columns hold their numbers. None gives each label a row.
    rows: int | None = None
    # Whether some of the tables are parameters.
    is_learnt: bool = True
    # Whether their rows are also the target's classes, as with tied weights.
    has_classes: bool = False


@dataclass(frozen=True)
class Request:
    """The part that each column plays. Headers are matched as `Table.find` matches them."""

    # None at all under a loss that needs no target.
    targets: tuple[str, ...]
    # `binary` is `labels` with exactly two; `auto` takes text, or numbers with two values, as labels.
    task: Literal["number", "labels", "binary", "auto"] = "number"
    # Symbol -> header, for inputs that reach the formula as they are in the file.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # The symbol that stands for all feature columns, if the formula has one.
    vector: str | None = None
    # None takes every column that plays no other part and is fit to be a feature.
    features: tuple[str, ...] | None = None
    # Headers that are never features: weights, sigma, groups, the time of a split.
    reserved: tuple[str, ...] = ()
    # The vector feeds a sequence layer, so it has the shape (steps, channels). Without `window` or `sequence`, a
    # row's columns are the steps.
    steps: bool = False
    # The rows before each row, past targets included. Without `steps` they are laid end to end in one vector.
    window: int | None = None
    # A window takes only the rows that have the same value in this column.
    series: str | None = None
    # The id and order columns of a long table, in which one sample is all the rows of one id.
    sequence: tuple[str, str] | None = None
    # Leave each category's commonest level out, so that the features and a bias are not collinear.
    reference_level: bool = False
    # The inputs that are looked up in tables. Those that share a table share its labels.
    lookups: tuple[Numbering, ...] = ()
    # The inputs of a long table whose steps start at 0, and whose padding the model is told of by `row.length`.
    masked: tuple[str, ...] = ()
    # The target has a value for each step, or a blank.
    stepwise: bool = False
    # Of several numeric targets, a row needs only one. The others are then NaN.
    blanks: bool = False
    # Only learning reads these. The shapes that the formula gives some inputs; and the axes along which it slides
    # windows, whose entries must all be scaled alike.
    shapes: Mapping[str, tuple[int, ...]] | None = field(default=None, compare=False)
    slid: Mapping[str, tuple[int, ...]] | None = field(default=None, compare=False)

    @property
    def labelled(self) -> list[str]:
        """The inputs whose columns are read as labels."""
        return [symbol for each in self.lookups if each.rows is None for symbol in each.symbols]

    @property
    def lags(self) -> dict[str, tuple[str, int]]:
        """For each header that stands for earlier rows, their column and how far back they are."""
        return lags_among([*self.inputs.values(), *(self.features or ())])

    @property
    def reach(self) -> int:
        """How many rows before its own a sample reads."""
        return (self.window or 0) + max((lag for _, lag in self.lags.values()), default=0)

    @property
    def marks_steps(self) -> bool:
        """Whether the vector has a last channel that tells real steps from padding."""
        return self.sequence is not None and self.vector not in self.masked

    def channel_axis(self, symbol: str, rank: int) -> int | None:
        """The axis of an input whose entries each have a scaling of their own: the last that no window slides along."""
        return max(set(range(rank)).difference((self.slid or {}).get(symbol, ())), default=None)
