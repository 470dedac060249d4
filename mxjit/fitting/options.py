"""The one table of options, behind `fit`, the flags, the page, `compare`, the estimators and the manual.

A new option is one more field of `FitOptions`. Nothing slow is imported here, since `--help` reads the table.
"""

# `option` makes a field, which ruff cannot see.
# ruff: noqa: RUF009

from __future__ import annotations

import inspect
import numbers
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from mxjit.backends.choice import BACKENDS
from mxjit.fitting import kinds
from mxjit.fitting.kinds import Kind
from mxjit.ir.errors import OptionError, suggestion

if TYPE_CHECKING:
    from mxjit.ir.types import DType
    from mxjit.model.initial import InitOption

Function = TypeVar("Function", bound=Callable[..., Any])

# The step of a fit that reads an option:
#   table      which columns and rows play which part. scikit-learn settles that itself, so the estimators lack these
#   reading    how the text is read. They are passed to `read` under their own names
#   model      sizes, starting values and the loss
#   solver     any solver
#   adam       Adam alone. `compare` varies these without posing the fit again
#   report     what is worked out once the fit is done
Owner: TypeAlias = Literal["table", "reading", "model", "solver", "adam", "report"]

PRECISIONS: dict[str, DType] = {"float32": "f32", "float64": "f64", "double": "f64"}


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    kind: Kind
    owner: Owner
    help: str
    # What the default comes to, where its value does not say.
    meaning_of_default: str = ""
    # A value in Python, where the flag's form does not suggest one.
    example: str = ""
    # Other spellings of its flag, or None if it has no flag.
    spellings: tuple[str, ...] | None = ()
    # None is a value too, though it is not the default.
    takes_none: bool = False
    # As a dict, it has the formula's symbols for keys.
    by_symbol: bool = False
    # It decides what is scored or where the work is done, so a comparison cannot vary it.
    fixed: bool = False
    # To ignore it would go against what was asked of the result, so a solver that does warns.
    warns_if_ignored: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        return () if self.spellings is None else (f"--{self.name.replace('_', '-')}", *self.spellings)

    @property
    def shown_default(self) -> str:
        value = f"{self.default:g}" if isinstance(self.default, float) else str(self.default)
        return self.meaning_of_default or ("" if self.default is None else value)

    @property
    def description(self) -> str:
        return f"{self.help} Default: {self.shown_default}." if self.shown_default else self.help

    def check(self, value: object) -> None:
        if value is not None or not (self.default is None or self.takes_none):
            self.kind.check(self.name, value)

    def parsed(self, texts: Sequence[str]) -> object:
        """The value of a flag that was given once with each of these texts."""
        try:
            return self.kind.parse(texts if self.kind.repeats else texts[-1])
        except ValueError:
            flag, given = self.flags[0], " ".join(texts)
            raise OptionError(f"cannot read {flag} {given}", help=f"write {flag} {self.kind.metavar}") from None

    def arguments(self, texts: Sequence[str]) -> list[str]:
        """Those texts as they stand on a command line."""
        if self.kind is kinds.SWITCH:
            return [self.flags[0] if self.parsed(texts) else f"--no-{self.flags[0][2:]}"]
        return [word for text in texts for word in (self.flags[0], text)]


def option(default: object, kind: Kind, owner: Owner, help: str, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option("", default, kind, owner, help, **more)})


@dataclass(frozen=True)
class FitOptions:
    """Everything that `fit` takes besides the formula, the data and `progress`, checked."""

    # fmt: off
    target: str | Sequence[str] | None = option(
        None, Kind("COLUMN", list, repeats=True), "table", "The column to predict, or several to predict together.",
        meaning_of_default="the left side", spellings=("-t",), fixed=True,
    )
    features: Sequence[str] | None = option(
        None, kinds.NAMES, "table", "The columns that make up x.", meaning_of_default="all that are usable"
    )
    columns: Mapping[str, str] | None = option(
        None, kinds.pairs("SYMBOL=HEADER"), "reading", "The column that a symbol stands for.",
        example='{"x": "dose (mg)"}', spellings=("--column",), by_symbol=True,
    )
    window: int | None = option(None, kinds.COUNT, "table", "Predict each row from this many rows before it.")
    sequence: Sequence[str] | None = option(
        None, kinds.TWO_COLUMNS, "table", "The id and order columns of a long table of sequences.", fixed=True
    )
    by: str | None = option(
        None, kinds.text("COLUMN", "the name of a column"), "table", "One fit for each value of this column."
    )
    shared: Sequence[str] | None = option(
        None, kinds.NAMES, "table", "With by, the parameters that have one value for all groups."
    )
    read: Mapping[str, Any] | None = option(
        None, kinds.pairs("KEY=VALUE"), "table", "An option of the file reader, such as decimal=comma.",
        example='{"sep": ";"}', fixed=True,
    )
    sample_weight: Any = option(
        None, Kind("COLUMN"), "table", "Each row's weight, as a column or a formula such as 1/conc^2.",
        example="also an array", fixed=True,
    )
    class_weight: str | Mapping[Any, float] | None = option(
        None, kinds.word_or_pairs("LABEL=WEIGHT", "balanced"), "table",
        "Each class's weight in the loss, or balanced.", example='{"yes": 3}',
    )
    sigma: Any = option(
        None, kinds.COLUMN_OR_NUMBER, "table", "Each point's standard deviation, as a column or one number.",
        example="also an array", fixed=True,
    )
    test: Any = option(
        None, kinds.SHARE_OR_TABLE, "table", "A table, or a share of the rows, that nothing is tuned on.", fixed=True
    )
    split: str | None = option(
        None, kinds.text("HOW", "text such as 'time' or 'group:COLUMN'"), "table",
        "How rows are held out: random, time, time:COLUMN or group:COLUMN.",
        meaning_of_default="stratified, or by time with a window", fixed=True,
    )

    inputs: Sequence[str] | None = option(None, kinds.NAMES, "reading", "The symbols that are inputs.")
    shapes: Mapping[str, Any] | None = option(
        None, kinds.pairs("SYMBOL=3x4", kinds.read_shape), "reading",
        "A symbol's shape for one sample; ? or None leaves a size open.",
        example='{"W": (3, 4)}', spellings=("--shape",), by_symbol=True,
    )
    constants: Mapping[str, Any] | None = option(
        None, kinds.pairs("NAME=VALUE", kinds.read_numbers), "reading",
        "The value of a symbol that is not to be learnt.",
        example='{"g": 9.81}', spellings=("--constant",), by_symbol=True,
    )
    strict: bool = option(False, kinds.SWITCH, "reading", "Refuse a formula that needs a guess.")
    rtol: float | None = option(
        None, kinds.POSITIVE.written("SHARE"), "reading", "The relative error of each step of a differential equation.",
        meaning_of_default="1e-8",
    )
    atol: float | None = option(
        None, kinds.POSITIVE.written("SIZE"), "reading", "The error in a state that is too small to matter.",
        meaning_of_default="follows the size of the states",
    )

    hidden: int | Sequence[int] = option(
        64, kinds.SIZES, "model", "The size of each inner axis that the formula leaves free."
    )
    outputs: int | None = option(None, kinds.COUNT, "model", "The size of a free result.")
    init: InitOption = option(
        None, kinds.word_or_pairs("NAME=VALUE", "kaiming", "xavier"), "model",
        "A starting value; or kaiming or xavier.", example='{"k": 0.1}', by_symbol=True,
    )
    bounds: Mapping[str, Any] | None = option(
        None, kinds.pairs("NAME=LOW:HIGH", kinds.read_interval), "model",
        "A parameter's range; an end may be left open.", example='{"k": (0, None)}', by_symbol=True,
    )
    loss: str = option(
        "auto", kinds.text("LOSS", "a name or a formula"), "model",
        "A name such as squared, absolute, huber[:DELTA], poisson, bce or cross_entropy, or a formula in y, ŷ and the"
        " model's own symbols.",
    )

    solver: str = option(
        "auto", kinds.one_of("auto", "adam", "lstsq", "lbfgs", "lm", "newton"), "solver",
        "What finds the parameters: lstsq, lbfgs, lm, newton or adam."
    )
    validation: float | Literal["auto"] = option(
        "auto", kinds.SHARE_OR_AUTO, "solver", "The share of rows held out.",
        meaning_of_default="0.2 for Adam, five folds for an exact solver",
    )
    backend: str = option(
        "auto", kinds.one_of("auto", *BACKENDS), "solver",
        "What runs Adam's steps: native, inductor or eager."
    )
    dtype: Any = option(
        "float32", kinds.one_of(*PRECISIONS, name_of=kinds.dtype_name), "solver", "float32 or float64, for Adam."
    )
    seed: int | None = option(None, Kind("N", int), "solver", "One seed gives one result on one machine.")
    distributed: bool = option(
        True, kinds.SWITCH, "solver", "Under torchrun, share the work among the ranks.", spellings=None, fixed=True
    )

    intervals: str = option(
        "wald", kinds.one_of("wald", "profile", "bootstrap"), "report",
        "The intervals of the summary and the table: wald, profile or bootstrap.", fixed=True,
    )
    derive: str | Sequence[str] | None = option(
        None, Kind("FORMULA", list, repeats=True), "report",
        "A quantity of the parameters to report with them, such as ln(2)/k.", fixed=True,
    )

    epochs: int = option(200, kinds.COUNT, "adam", "The most passes over the data.")
    batch_size: int = option(32, kinds.COUNT, "adam", "Rows per batch.")
    lr: float | None = option(
        None, kinds.POSITIVE, "adam", "The learning rate.", meaning_of_default="0.001 for a network"
    )
    schedule: str = option(
        "auto", kinds.one_of("auto", "constant", "cosine", "linear", "warmup-cosine"), "adam",
        "How the rate moves: constant, cosine, linear or warmup-cosine.", meaning_of_default="constant for a network",
    )
    patience: int | None = option(
        None, kinds.COUNT, "adam", "Stop after this many epochs without a better validation loss.",
        meaning_of_default="20 epochs or 500 updates, whichever is longer",
    )
    clip: float | None = option(
        1.0, kinds.NOT_NEGATIVE.written("NORM"), "adam", "The longest gradient; 0 for no clipping.", takes_none=True
    )
    weight_decay: float = option(
        0.0, kinds.NOT_NEGATIVE, "adam", "Decoupled weight decay, as in AdamW, on every parameter.",
        warns_if_ignored=True,
    )
    accumulate: int = option(1, kinds.COUNT, "adam", "Batches to an update.")
    checkpoint: str | os.PathLike[str] | None = option(
        None, kinds.PATH, "adam", "Save the run here as it goes, and resume from it.", fixed=True, warns_if_ignored=True
    )
    device: Any = option(
        None, kinds.DEVICE, "adam", "Where Adam runs: cpu, cuda or auto.", meaning_of_default="cpu", fixed=True
    )
    matmul_precision: str = option(
        "float32", kinds.one_of("float32", "tf32", "bf16"), "adam",
        "float32, or tf32 or bf16 to let a large model round its matrix products.",
    )
    # fmt: on

    def __post_init__(self) -> None:
        for name, each in OPTIONS.items():
            each.check(getattr(self, name))

    @staticmethod
    def of(**given: Any) -> FitOptions:
        """Options from keywords, of which one may be misspelt."""
        for name in given.keys() & {"results", "functions"}:
            raise OptionError(f"{name} is for modules, and a fitted model cannot hold it", help="use mxjit.compile")
        for name in given.keys() - OPTIONS:
            raise OptionError(f"there is no option called {name}", help=suggestion(name, OPTIONS, "options"))
        return FitOptions(**given)

    def owned_by(self, owner: Owner) -> dict[str, Any]:
        return {name: getattr(self, name) for name, each in OPTIONS.items() if each.owner == owner}

    def is_default(self, name: str) -> bool:
        value, default = getattr(self, name), OPTIONS[name].default
        return value is default or (isinstance(value, str | numbers.Real) and bool(value == default))

    @property
    def precision(self) -> DType:
        """The dtype in which Adam trains."""
        return PRECISIONS[kinds.dtype_name(self.dtype)]

    @property
    def test_share(self) -> float:
        """The share of rows kept for testing: 0 where `test` is a table or absent."""
        return float(self.test) if isinstance(self.test, numbers.Real) else 0.0


OPTIONS: dict[str, Option] = {
    each.name: replace(each.metadata["option"], name=each.name) for each in fields(FitOptions)
}
FLAGS = {name: each for name, each in OPTIONS.items() if each.flags}


def taking(options: Collection[str]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and docstring, for `help`, notebooks and scikit-learn."""

    def spelt_out(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=OPTIONS[name].default)
            for name in options
            if name not in own
        ]
        function.__dict__["__signature__"] = signature.replace(parameters=[*own.values(), *more])
        described = "\n".join(f"    {name}: {OPTIONS[name].description}" for name in options)
        function.__doc__ = f"{inspect.getdoc(function) or ''}\n\nArgs:\n{described}"
        return function

    return spelt_out
