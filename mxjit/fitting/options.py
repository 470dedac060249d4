"""The options of `fit`, checked once."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from mxjit.ir.errors import OptionError, nearest, suggestion
from mxjit.ir.types import DType
from mxjit.model.initial import InitOption

CHOICES = {
    "solver": ("auto", "adam", "lstsq", "lbfgs", "lm"),
    "backend": ("auto", "eager", "inductor", "native"),
    "matmul_precision": ("float32", "tf32", "bf16"),
    "schedule": ("auto", "constant", "cosine", "linear", "warmup-cosine"),
}
PRECISIONS: dict[str, DType] = {"float32": "f32", "float64": "f64", "double": "f64"}


@dataclass(frozen=True)
class Options:
    """Everything that `fit` takes besides the formula, the data and `progress`. docs/training.md describes each."""

    # Which columns play which part.
    target: str | Sequence[str] | None = None
    features: Sequence[str] | None = None
    columns: Mapping[str, str] | None = None
    window: int | None = None
    sequence: Sequence[str] | None = None
    by: str | None = None
    read: Mapping[str, Any] | None = None

    # What is minimised. Weights and sigma are a header or one value per row.
    loss: str = "auto"
    solver: str = "auto"
    sample_weight: Any = None
    class_weight: str | Mapping[Any, float] | None = None
    sigma: Any = None
    bounds: Mapping[str, Any] | None = None

    # Which rows are held out.
    validation: float | Literal["auto"] = "auto"
    test: Any = None
    split: str | None = None

    # Adam.
    epochs: int = 200
    batch_size: int = 32
    lr: float | None = None
    schedule: str = "auto"
    patience: int | None = None
    clip: float | None = 1.0
    weight_decay: float = 0.0
    accumulate: int = 1
    checkpoint: str | os.PathLike[str] | None = None
    matmul_precision: str = "float32"

    # As for `compile`.
    inputs: Sequence[str] | None = None
    shapes: Mapping[str, Any] | None = None
    hidden: int | Sequence[int] = 64
    outputs: int | None = None
    init: InitOption = None
    constants: Mapping[str, Any] | None = None
    backend: str = "auto"
    dtype: Any = "float32"
    device: Any = None
    seed: int | None = None

    # Under torchrun, work with the other ranks.
    distributed: bool = True

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "accumulate"):
            _check_count(name, getattr(self, name))
        for name in ("window", "patience", "outputs"):
            if getattr(self, name) is not None:
                _check_count(name, getattr(self, name))
        for name, allowed in CHOICES.items():
            _check_choice(name, getattr(self, name), allowed)
        for name in ("columns", "read", "bounds", "shapes", "constants"):
            _check(name, getattr(self, name), isinstance(getattr(self, name), Mapping | None), "a dict")
        _check_choice("dtype", self._dtype_name, tuple(PRECISIONS))
        _check("loss", self.loss, isinstance(self.loss, str), "a name or a formula in y and ŷ")
        _check("distributed", self.distributed, isinstance(self.distributed, bool), "True or False")
        _check("by", self.by, isinstance(self.by, str | None), "the name of a column")
        _check("split", self.split, isinstance(self.split, str | None), "text such as 'time' or 'group:COLUMN'")
        _check("checkpoint", self.checkpoint, isinstance(self.checkpoint, str | os.PathLike | None), "a path")
        _check("sequence", self.sequence, self.sequence is None or len(names(self.sequence)) == 2, "two columns")
        is_device = re.fullmatch(r"None|auto|cpu|cuda(:[0-9]+)?", str(self.device)) is not None
        _check("device", self.device, is_device, "auto, cpu, cuda or cuda:N")
        self._check_numbers()

    def _check_numbers(self) -> None:
        _check("lr", self.lr, self.lr is None or (_is_real(self.lr) and self.lr > 0), "a number above 0")
        _check("clip", self.clip, self.clip is None or (_is_real(self.clip) and self.clip >= 0), "0 or more")
        _check("weight_decay", self.weight_decay, _is_real(self.weight_decay) and self.weight_decay >= 0, "0 or more")
        is_auto = isinstance(self.validation, str) and self.validation == "auto"
        _check("validation", self.validation, is_auto or _is_share(self.validation), "'auto' or a share below 1")
        if isinstance(self.test, numbers.Real):
            _check("test", self.test, _is_share(self.test), "a table or a share below 1")

    @staticmethod
    def of(**given: Any) -> Options:
        """Options from keywords, of which one may be misspelt."""
        known = [each.name for each in fields(Options)]
        for name in given.keys() - known:
            hint = suggestion(name, known, "options")
            raise OptionError(f"there is no option called {name}", help=hint)
        return Options(**given)

    @property
    def precision(self) -> DType:
        """The dtype in which Adam trains."""
        return PRECISIONS[self._dtype_name]

    @property
    def test_share(self) -> float:
        """The share of rows kept for testing: 0 where `test` is a table or absent."""
        return float(self.test) if isinstance(self.test, numbers.Real) else 0.0

    @property
    def _dtype_name(self) -> str:
        """The same for a string, a NumPy type and a torch dtype, without importing torch."""
        return str(getattr(self.dtype, "__name__", self.dtype)).removeprefix("torch.")


def names(given: Any) -> tuple[str, ...]:
    """One header or several, as a tuple."""
    if given is None:
        return ()
    return (str(given),) if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(map(str, given))


def _check(name: str, value: Any, fits: bool, expected: str) -> None:
    if not fits:
        raise OptionError(f"{name} must be {expected}, not {value!r:.60}")


def _check_count(name: str, value: Any) -> None:
    _check(name, value, _is_real(value) and isinstance(value, numbers.Integral) and int(value) > 0, "1 or more")


def _check_choice(name: str, value: Any, allowed: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in allowed):
        close = nearest(str(value), allowed)
        hint = f"did you mean {close}?" if close else None
        raise OptionError(f"{name} must be one of {', '.join(allowed)}, not {value!r:.60}", help=hint)


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_share(value: Any) -> bool:
    return _is_real(value) and bool(0 <= value < 1)
