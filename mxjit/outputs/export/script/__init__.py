"""A model as one Python file that needs torch, NumPy and pandas, and not mxjit.

The model, its loss, its columns and its settings are written here. All else is copied from `mxjit.portable`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from mxjit.ir import ops, reserved
from mxjit.ir.errors import OptionError
from mxjit.ir.graph import Graph
from mxjit.ir.types import Array, Type
from mxjit.model.fitted import FittedModel
from mxjit.outputs.export.model import ExportedModel
from mxjit.outputs.export.script import settings
from mxjit.outputs.export.script.columns import prepare_function
from mxjit.outputs.export.script.copying import Source, Written, import_lines, needed, source_of
from mxjit.outputs.export.script.names import laid_out
from mxjit.outputs.export.script.network import argument_names, attribute_names, function_of, model_class
from mxjit.outputs.export.script.weights import weights_file, weights_table
from mxjit.passes.objective import linked

# In the order of a script: what its reader came for, and then how tables are read.
MODULES = (
    *("script/settings", "script/declared", "script/predicting", "script/scoring", "script/training", "schedules"),
    *("script/saving", "script/commands", "script/tensors", "script/stand_ins"),
    *("solving/arrays", "solving/jobs", "solving/stepping", "solving/roots", "script/solving"),
    *("indices", "cells", "labels", "numbers", "dates", "frames", "sequences", "splits"),
    *("conventions", "lines", "rows", "separators", "header", "footer", "layout", "delimited"),
    *("archives", "writer", "script/tables"),
)
# A script has one `load` and one `train`, whose arguments depend on the model.
_VARIANTS = re.compile(r"\b(load(?=_(?:module|fit|group)\b)|train(?=_(?:group_)?by_))\w+")
_MODULE_ABOUT = '"""FORMULA as a PyTorch module. `Model()` is a new one, and `load()` has the exported weights."""'
_FIT_ABOUT = '''"""FORMULA in PyTorch, with its trained weights.

python SCRIPT predict DATA.csv                    a prediction for each row, as CSV
python SCRIPT evaluate DATA.csv                   scores on rows that have the target
python SCRIPT train DATA.csv --weights new.pt     train again; give the other two the same --weights

From Python: predict(load(), table), where table is a DataFrame or a dict of arrays.

The model and what you can do with it come first. After `main` is the code with which mxjit reads tables.

train has the fit's loss, weights, bounds, split and settings, which are the constants below. It differs in these ways:
{caveats}
"""'''
_SCALING = 'self.scaling = {}  # (shift, scale) for an input or the "target", where the weights expect it scaled'


def script(exported: FittedModel | ExportedModel, path: Path | None) -> tuple[bytes, dict[Path, bytes]]:
    """The script, and any file of weights that it needs beside its path."""
    model = exported if isinstance(exported, ExportedModel) else ExportedModel.of(exported, "f64")
    weights = _named(model, {**model.params, **model.statistics})
    beside = weights_file(path, weights)
    values = {"FORMULA": model.program.formula, "FLOAT64": model.dtype == "f64", "WEIGHTS_BESIDE": bool(beside)}
    arrays = {} if beside else {"WEIGHTS": weights_table("WEIGHTS", weights)}
    if isinstance(exported, ExportedModel):
        text = _assembled(_MODULE_ABOUT, values, {"Model": model_class(model)}, arrays, ["FORMULA", "load_module"])
    else:
        text = _of_fit(exported, model, values, arrays)
    return text.encode(), beside


def _of_fit(fit: FittedModel, model: ExportedModel, values: dict[str, object], arrays: dict[str, str]) -> str:
    if fit.program.likelihood and fit.program.likelihood.is_censored:
        raise OptionError("a script cannot read censored targets", help="use save, or export the mean as .onnx")
    arguments, recipe = argument_names(model), settings.recipe_for(fit)
    adam = recipe.adam
    values = (
        values
        | settings.of_model(fit, arguments)
        | settings.of_training(fit, recipe, arguments, attribute_names(model))
    )
    code = {
        "Model": model_class(model, [_SCALING] if adam else [], xavier=bool(adam and adam.xavier)),
        "prepare": prepare_function(fit.preparation, arguments, bool(fit.groups)),
        **({} if fit.program.objective else {"losses": _losses(fit)}),
        **_transforms(fit),
    }
    tables = {name: "\n".join(laid_out(f"{name} = ", value)) for name, value in settings.of_tables(fit).items()}
    arrays = {**tables, "START": weights_table("START", _named(model, settings.start(fit))), **arrays}
    about = _FIT_ABOUT.format(caveats="\n".join(f"- {each}" for each in settings.caveats(fit, recipe)))
    text = _assembled(about, values | {"START": settings.start(fit)}, code, arrays, ["FORMULA", "main"])
    return text + '\n\nif __name__ == "__main__":\n    main()\n'


def _assembled(
    about: str, values: Mapping[str, object], code: dict[str, str], arrays: dict[str, str], roots: Iterable[str]
) -> str:
    sources = list(map(source_of, MODULES))
    constants, declared, *copied = sources
    assignments = {name: _assignment(name, values.get(name), text) for name, text in constants.definitions.items()}
    written = {name: Written(text) for name, text in (assignments | code | arrays).items()}
    # A stand-in comes before what it stands in for.
    owners = {name: each for each in reversed(sources) for name in each.definitions}
    used = needed({name: owner.definitions[name] for name, owner in owners.items()} | written, roots, values)
    used |= {name: _VARIANTS.sub(r"\1", text) for name, text in used.items() if name not in written}

    def section(source: Source) -> str:
        own = (name for name in source.definitions if owners[name] is source and name not in arrays)
        return _spaced([used[name] for name in own if name in used])

    imports = import_lines(line for each in sources for name, line in each.imports.items() if name in used)
    sections = [
        "\n\n".join([about, *imports, section(constants)]),
        section(declared),
        *(f"# ---- {each.about}\n\n\n{text}" for each in copied if (text := section(each))),
        *(text for name, text in arrays.items() if name in used),
    ]
    return "\n\n\n".join(sections) + "\n"


def _assignment(name: str, value: object, declaration: str) -> str:
    """A setting's value under the comment that it was declared with."""
    return "\n".join([*re.findall("(?m)^#.*", declaration), *laid_out(f"{name} = ", value)])


def _spaced(definitions: list[str]) -> str:
    """Constants stand line after line, and all else two lines apart."""
    runs = itertools.groupby(definitions, lambda text: re.search("(?m)^(def|class) ", text) is not None)
    return "\n\n\n".join(("\n\n\n" if apart else "\n").join(run) for apart, run in runs)


def _named(model: ExportedModel, values: Mapping[str, Array]) -> dict[str, Array]:
    """Under the names that the module has for them."""
    names = attribute_names(model)
    return {names[name]: np.asarray(value) for name, value in values.items()}


def _losses(fit: FittedModel) -> str:
    loss, shape, head = fit.loss, fit.step_shape, settings.head_in_loss(fit)
    first = ops.declare("logits" if head else "prediction", "data", Type("f64", shape))
    others = ["target", "delta"] if loss.family.has_threshold else ["target"]
    inputs = [ops.declare(name, "data", Type("f64", loss.target_shape(shape))) for name in others]
    each = ops.mean(loss.of(linked(first, head) if head else first, *inputs))
    graph = Graph((first, *inputs), {reserved.LOSS: each})
    return function_of("losses", f"Each sample's loss: {loss.family.description}.", graph, list(graph.named_inputs()))


def _transforms(fit: FittedModel) -> dict[str, str]:
    if fit.transform is None:
        return {}
    forward, inverse = "The formula's left side, from the target.", "The target, from the formula's left side."
    return {
        "transformed": function_of("transformed", forward, fit.transform.forward, ["target"]),
        "untransformed": function_of("untransformed", inverse, fit.transform.inverse, ["result"]),
    }
