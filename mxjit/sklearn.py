"""Formulas as scikit-learn estimators. An array's columns are x1, x2…, and a DataFrame's keep their names."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mxjit.facade import Fit, fit
from mxjit.fitting.options import FLAGS, taking
from mxjit.ir.errors import DataError, Error, doubt
from mxjit.ir.types import Array

__all__ = ["FormulaClassifier", "FormulaRegressor"]

# The default of each option that is a parameter. X, y and the splitter say what is in the table, `random_state` is the
# seed, and the clones of a search cannot share a checkpoint.
_OPTIONS = {
    name: each.default for name, each in FLAGS.items() if each.owner != "table" and name not in ("seed", "checkpoint")
}
# Headers that the symbol x could stand for, such as `x` and `x (mm)`.
_LIKE_X = re.compile(r"\W*x\b", re.IGNORECASE)


class EstimatorError(Error, ValueError):
    """An error of mxjit's, as the ValueError that scikit-learn expects."""


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        converted = EstimatorError(error.message)
        vars(converted).update(vars(error), kind=error.kind)
        raise converted from None


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    _default_formula: str

    @taking(_OPTIONS)
    def __init__(
        self, formula: str | None = None, *, random_state: int | np.random.RandomState | None = None, **options: Any
    ) -> None:
        for name in options.keys() - _OPTIONS:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {name!r}")
        self.__dict__.update(_OPTIONS | options, formula=formula, random_state=random_state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator may have been pickled before an option existed."""
        super().__setstate__(_OPTIONS | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, table: dict[str, Any], y: Array, sample_weight: Any) -> Fit:
        options = self.get_params(deep=False)
        formula, seed = options.pop("formula") or self._default_formula, options.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        check_consistent_length(next(iter(table.values())), y)
        if len(y) < 2:
            raise ValueError("a formula cannot be fitted to 1 sample")
        if sample_weight is not None:
            sample_weight = _weights(sample_weight, y)
        name = "y"
        while any(header.strip().casefold().startswith(name) for header in table):
            name += "_"
        targets = {name: y} if y.ndim == 1 else {f"{name}{place}": each for place, each in enumerate(y.T, 1)}
        options |= {"seed": seed, "sample_weight": sample_weight, "progress": False}
        with _as_value_errors():
            fitted = fit(formula, table | targets, list(targets), **options)
        request = fitted.preparation.request
        if request.vector is None and list(request.inputs) == ["x"] and len(table) > 1 and not self.columns:
            doubt(f"x is only the column {request.inputs['x']}, so the rest of X is unused; rename it to use them all")
        self.fit_, self.params_ = fitted, fitted.params
        self.n_iter_ = max(1, len(fitted.history.get("loss", ())))
        return fitted

    def _table(self, X: Any, *, fitting: bool = False) -> dict[str, Any]:
        """A DataFrame may hold categories and dates too."""
        if not fitting:
            check_is_fitted(self)
        if isinstance(X, pd.DataFrame) and X.size and not all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            values = [X.iloc[:, place] for place in range(X.shape[1])]
        else:
            values = list(validate_data(self, X, reset=fitting, dtype=np.float64, ensure_all_finite="allow-nan").T)
        headers = list(map(str, getattr(self, "feature_names_in_", [f"x{place + 1}" for place in range(len(values))])))
        if not self.formula:  # the default's x is all of X, whatever the columns are called
            headers = [f"column {header}" if _LIKE_X.match(header) else header for header in headers]
        if len(set(headers)) < len(headers):
            raise ValueError("two columns of X have the same name")
        return dict(zip(headers, values, strict=True))

    def _target(self, y: Any, dtype: type | None) -> Array:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return np.asarray(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"))


class FormulaRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
    """Predicts numbers by a formula, by default `y = Wx + b`. The other parameters are those of `mxjit.fit`.

    After fitting, `fit_` is the `mxjit.Fit` and `params_` has the formula's parameters by name.
    """

    _default_formula = "y = Wx + b"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, y = self._table(X, fitting=True), self._target(y, np.float64)
        self._fit(table, y, sample_weight)
        self._target_shape = y.shape[1:]
        return self

    def predict(self, X: Any) -> Array:
        table = self._table(X)
        with _as_value_errors():
            # To mxjit a target with two values may be labels, and a regressor then gives their expectation.
            classes = self.fit_.classes
            values = self.fit_.predict(table) if classes is None else self.fit_.predict_proba(table) @ classes
        return values.reshape(-1, *self._target_shape)


class FormulaClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    """Predicts labels by a formula, by default `y = softmax(Wx + b)`. The other parameters are those of `mxjit.fit`.

    After fitting, `fit_` is the `mxjit.Fit` and `params_` has the formula's parameters by name.
    """

    _default_formula = "y = softmax(Wx + b)"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, y = self._table(X, fitting=True), column_or_1d(self._target(y, None), warn=True)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more")
        # mxjit merges labels that differ only in spelling, and scikit-learn does not. Text is never taken for a number.
        labels = np.array([f"class {place:04}" for place in range(len(self.classes_))])
        with _as_value_errors():
            if self._fit(table, labels[places], sample_weight).classes is None:
                raise DataError("the formula gives a number", help="end it in σ(…) or softmax(…)")
        return self

    def predict_proba(self, X: Any) -> Array:
        table = self._table(X)
        with _as_value_errors():
            return self.fit_.predict_proba(table)

    def predict(self, X: Any) -> Array:
        chances = self.predict_proba(X)
        if len(lacking := np.flatnonzero(np.isnan(chances).any(1))):
            raise ValueError(f"row {lacking[0]} of X lacks a column that the formula names, or is outside its domain")
        return np.asarray(self.classes_[chances.argmax(1)])


def _weights(given: Any, y: Array) -> Array:
    weights = np.full(len(y), given) if isinstance(given, numbers.Real) else given
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (len(y),):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {len(y)} samples")
    if not weights.any():
        raise ValueError("every sample_weight is zero")
    return np.asarray(weights)
