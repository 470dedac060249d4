"""A model as one Python file that needs torch, NumPy and pandas, and not mxjit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, Type
from mxjit.outputs.export.model import Model, data_inputs
from mxjit.outputs.export.script import training
from mxjit.outputs.export.script.columns import prepare_function
from mxjit.outputs.export.script.names import laid_out
from mxjit.outputs.export.script.network import argument_names, attribute_names, function_of, model_class
from mxjit.outputs.export.script.template import definitions, needed
from mxjit.outputs.export.script.weights import weights_table
from mxjit.passes.objective import head_of, with_loss
from mxjit.portable.cells import MISSING_LABELS, MISSING_NUMBERS

if TYPE_CHECKING:
    from mxjit.model.fitted import FittedModel

_MODULE_ABOUT = '"""FORMULA as a PyTorch module. `Model()` is a new one, and `load()` has the exported weights."""'
_FIT_ABOUT = '''"""FORMULA in PyTorch, with its trained weights.

python SCRIPT predict DATA.csv                    a prediction for each row, as CSV
python SCRIPT evaluate DATA.csv                   scores on rows that have the target
python SCRIPT train DATA.csv --weights new.pt     train again; give the other two the same --weights

From Python: predict(load(), table), where table is a DataFrame or a dict of arrays.

train has the fit's loss, weights, bounds, split and settings, which are the constants below. It differs in these ways:
{caveats}
"""'''
_SCALING = 'self.scaling = {}  # (shift, scale) for an input or the "target", where the weights expect it scaled'
_LOSSES = {("bce", "sigmoid"): "bce", ("cross_entropy", "softmax"): "cross_entropy"}


def script(exported: FittedModel | Model) -> str:
    if isinstance(exported, Model):
        constants = _assignments({"FORMULA": exported.program.formula})
        parts = {"Model": model_class(exported), **definitions({"module", exported.dtype})}
        parts |= _arrays(exported, WEIGHTS=exported.params)
        return _assembled(_MODULE_ABOUT, constants, parts, ["FORMULA", "load"])
    fit = exported
    model = Model(fit.program, fit.params, fit.constants, "f64", data_inputs(fit.program))
    arguments, recipe = argument_names(model), training.recipe_for(fit)
    adam, flags = recipe.adam, _flags(fit) | training.flags(fit, recipe)
    parts = {
        "Model": model_class(model, [_SCALING] * bool(adam), xavier=bool(adam and adam.xavier)),
        "prepare": prepare_function(fit.preparation, arguments, bool(fit.groups)),
        **_functions(fit),
        **definitions({flag for flag, holds in flags.items() if holds}),
        **_arrays(model, START=training.start(fit), WEIGHTS=model.params),
    }
    constants = _assignments(
        _settings(fit, arguments) | training.settings(fit, recipe, arguments, attribute_names(model))
    )
    about = _FIT_ABOUT.format(caveats="\n".join(f"- {each}" for each in training.caveats(fit, recipe)))
    ending = '\n\nif __name__ == "__main__":\n    main()\n'
    return _assembled(about, constants, parts, ["FORMULA", "main", "probabilities"]) + ending


def _assembled(about: str, constants: dict[str, str], parts: dict[str, str], roots: Iterable[str]) -> str:
    used, imports = needed(constants | parts, roots)
    opening = "\n\n".join([about, *imports, "\n".join(text for name, text in used.items() if name in constants)])
    return "\n\n\n".join([opening, *(text for name, text in used.items() if name not in constants)]) + "\n"


def _assignments(values: Mapping[str, object]) -> dict[str, str]:
    return {name: "\n".join(laid_out(f"{name} = ", value)) for name, value in values.items()}


def _arrays(model: Model, **tables: Mapping[str, Array]) -> dict[str, str]:
    """Constants that have values for the model's parameters."""
    names = attribute_names(model)
    return {
        constant: weights_table(constant, {names[name]: np.asarray(value) for name, value in values.items()})
        for constant, values in tables.items()
    }


def _flags(fit: FittedModel) -> dict[str, object]:
    request, conventions = fit.preparation.request, fit.preparation.conventions
    is_labels = fit.classes is not None
    is_binary = is_labels and np.prod(fit.program.result_shape) == len(fit.preparation.target.columns)
    return {
        _loss_name(fit): True,
        "logits": _loss_name(fit) in _LOSSES.values(),
        "f64": True,
        "adam": fit.solver == "adam",
        "standardised": fit.standardised,
        "classes": is_labels,
        "binary": is_binary,
        "one_hot": is_labels and not is_binary and fit.loss.kind != "cross_entropy",
        "transform": fit.transform,
        "groups": fit.groups,
        "window": request.window,
        "series": request.series and not fit.groups,
        "sequence": request.sequence,
        "headerless": conventions.headerless,
        "positional": conventions.headerless or conventions.renamed,
        "units": conventions.units,
        "codes": conventions.missing,
        "decimal_comma": conventions.decimal == ",",
    }


def _loss_name(fit: FittedModel) -> str:
    """The template's name for the loss, or `written` for one that torch lacks."""
    if fit.loss.family.unit_power is not None:
        return fit.loss.kind
    return _LOSSES.get((fit.loss.kind, str(head_of(fit.program.graph))), "written")


def _functions(fit: FittedModel) -> dict[str, str]:
    prediction = ops.declare("prediction", "data", Type("f64", fit.program.result_shape))
    functions = {}
    if _loss_name(fit) == "written":
        loss = with_loss(Graph((prediction,), {reserved.RESULT: prediction}), fit.loss)
        functions["losses"] = function_of("losses", "The loss of each sample.", loss, ["prediction", "target"])
    if fit.transform:
        about = "The formula's left side, from the target."
        functions["transformed"] = function_of("transformed", about, fit.transform.forward, ["target"])
        about = "The target, from the formula's left side."
        functions["untransformed"] = function_of("untransformed", about, fit.transform.inverse, ["result"])
    return functions


def _settings(fit: FittedModel, arguments: Mapping[str, str]) -> dict[str, object]:
    preparation, request, conventions = fit.preparation, fit.preparation.request, fit.preparation.conventions
    identifier, order = request.sequence or (None, None)
    vector, members = arguments.get(request.vector or ""), [each.preparation for each in fit.groups.values()]
    scalings = [
        {vector: (each.preparation.shift.tolist(), each.preparation.scale.tolist())} if each.standardised else {}
        for each in fit.groups.values() or [fit]
    ]
    fills = zip(*(each.fills for each in members), strict=True)
    return {
        "FORMULA": fit.formula,
        "TARGETS": list(preparation.target.columns),
        "TARGET_SHAPE": _target_shape(fit),
        "CLASSES": fit.classes,
        "BY": fit.by,
        "GROUPS": list(fit.groups),
        "WINDOW": request.window,
        "SERIES": request.series,
        "ID": identifier,
        "ORDER": order,
        "SCALING": scalings if fit.groups else scalings[0],
        "FILLS": {
            part.column: [fill[0] if len(fill) == 1 else fill for fill in own]
            for part, own in zip(preparation.parts, fills, strict=False)
            if own[0]
        },
        "PADDING": [each.padding.tolist() for each in members if request.sequence and vector],
        "HEADERS": conventions.headers,
        "ENCODING": conventions.encoding or "utf-8-sig",
        "DATE_ORDERS": conventions.dates,
        "UNITS": conventions.units,
        "MISSING_CODES": conventions.missing,
        "MISSING_LABELS": sorted(MISSING_LABELS),
        "MISSING_NUMBERS": sorted({word.lower() for word in MISSING_NUMBERS} - MISSING_LABELS),
    }


def _target_shape(fit: FittedModel) -> tuple[int, ...]:
    """One of several classes is a single number, whatever the loss."""
    shape = fit.program.result_shape
    return shape[:-1] if head_of(fit.program.graph) == "softmax" and fit.classes is not None else shape
