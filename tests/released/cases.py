"""What was asked of release 0.1.0 to make the files in stored/. Any release can run it."""

import contextlib
import inspect
import io
import json
import re
from pathlib import Path

import mxjit

STORED = Path(__file__).with_name("stored")
PLANTS, VISITS, TOWNS = (STORED / f"{name}.csv" for name in ("plants", "visits", "towns"))
NETWORK = "y = W_2 tanh(W_1 x + b_1) + b_2"
QUICK = {"epochs": 2, "hidden": 3, "backend": "eager"}
RENAMED = ["day", "plot", "soil", "light", "water", "spread", "weight", "tall", "height"]

# Between them, these set every optional key of a model file.
MODELS = {
    "weighted": (
        "log height = a light + b c",
        PLANTS,
        {"constants": {"c": [2.0]}, "sigma": "spread", "sample_weight": "weight", "bounds": {"b": (0, 9)}, "test": 0.2},
    ),
    "encoded": (
        "y = Wx + b",
        PLANTS,
        {"target": "height", "split": "group:plot", "read": {"encoding": "latin-1", "decimal": ".", "missing": "?"}},
    ),
    "classes": (
        "y = σ(W_2 tanh(W_1 x) + b)",
        PLANTS,
        {"target": "tall", "class_weight": {"no": 1, "yes": 2}, "init": {"b": 0.5}, "patience": 3, **QUICK},
    ),
    "groups": (
        NETWORK,
        PLANTS,
        {"target": "height", "features": ["light"], "by": "tall", "window": 2, "schedule": "cosine", **QUICK},
    ),
    "group_curves": ("height = a light + b", PLANTS, {"by": "tall", "loss": "huber", "sigma": 0.5}),
    "written_loss": ("height = a light + b", PLANTS, {"loss": "|y - ŷ|^1.5", "solver": "adam", "by": "tall", **QUICK}),
    "dated": ("y = a b t + c", PLANTS, {"target": "height", "columns": {"t": "day"}, "read": {"names": RENAMED}}),
    "unfolded": (
        "y = w·tanh(x) + b",
        PLANTS,
        {"target": "height", "by": "tall", "solver": "adam", "init": "xavier", "weight_decay": 0.1, **QUICK},
    ),
    "rare": ("y = Wx + b", TOWNS, {"read": {"header": False, "names": ["town", "y"], "categories": "town"}}),
    "long": ("y = RNN(x)", VISITS, {"sequence": ("id", "visit"), "class_weight": "balanced", **QUICK}),
}

MODULES = {
    "network": ("y = σ(W₂·ReLU(W₁x+b₁)+b₂)", {"hidden": 3}, (2, 4)),
    "options": (
        "y = c · softmax(W u + b)",
        {"inputs": ["u"], "shapes": {"u": (4,)}, "outputs": 3, "constants": {"c": 2.0}, "init": {"b": 0.5}},
        (2, 4),
    ),
    "layer": ("y = LSTM(x)", {"hidden": 2, "init": "xavier", "stabilize": False}, (2, 3, 2)),
}


def fitted(name):
    formula, table, options = MODELS[name]
    return mxjit.fit(formula, table, seed=0, progress=False, **options)


def trained(epochs, **options):
    options |= {"features": ["light", "soil"], "hidden": 3, "weight_decay": 0.01, "backend": "eager"}
    return mxjit.fit(NETWORK, PLANTS, "height", epochs=epochs, progress=False, **options)


def saturating(epochs, **options):
    """Release 0.1.0 compiled its gradient in another way."""
    options |= {"solver": "adam", "lr": 0.01, "seed": 0, "backend": "eager"}
    return mxjit.fit("height = a (1 - exp(-k light))", PLANTS, epochs=epochs, progress=False, **options)


def compared(**options):
    formulas = ["y = Wx + b", "log y = a light + b", NETWORK]
    options |= {"features": ["light", "soil"], "grid": {"lr": [0.01, 0.001]}, "folds": 2, **QUICK}
    return mxjit.compare(formulas, PLANTS, "height", progress=False, **options)


def compiled(name, seed=0):
    formula, options, _ = MODULES[name]
    return mxjit.compile(formula, seed=seed, backend="eager", **options)


def batch(shape):
    import torch

    return torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)


def printed(*arguments):
    from mxjit.cli import main

    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*map(str, arguments)])
    return text.getvalue()


def flags():
    """Each command's flags, as `--help` lists them."""
    commands = re.findall(r"^  (\w+)  ", printed("--help").partition("Commands:")[2], re.MULTILINE)
    lines = {name: re.findall(r"^  (-.*?)(?:  |$)", printed(name, "--help"), re.MULTILINE) for name in commands}
    return {name: sorted(set(re.findall(r"(?<!\S)--?[a-z][\w-]*", " ".join(each)))) for name, each in lines.items()}


def json_keys():
    """Every path through the output of `--json`."""
    line, quick = "height = a light + b", ["--epochs", 2, "--hidden", 3, "--backend", "eager"]
    commands = {
        "curve": ["train", line, PLANTS, "--test", 0.2],
        "groups": ["train", line, PLANTS, "--by", "tall"],
        "classes": ["train", MODELS["classes"][0], PLANTS, "-t", "tall", *quick],
        "compare": ["compare", PLANTS, line, "height = a light", "-g", "loss=squared,huber", "--folds", 2],
    }
    return {
        name: sorted(set(paths(json.loads(printed(*each, "--seed", 0, "--json"))))) for name, each in commands.items()
    }


def paths(value, path=""):
    yield path
    if isinstance(value, dict):
        for key, each in value.items():
            yield from paths(each, f"{path}/{key}")
    for each in value if isinstance(value, list) else ():
        yield from paths(each, path)


def routes():
    from mxjit.web.app import create_app

    return sorted(f"{method} {path}" for path, each in create_app().openapi()["paths"].items() for method in each)


def public_objects():
    from mxjit.sklearn import FormulaClassifier, FormulaRegressor

    result = mxjit.compare("height = a light", PLANTS, folds=2, seed=0, progress=False)
    objects = {"mxjit": mxjit, "fit": result.best, "comparison": result, "module": compiled("network")}
    return objects | {"sklearn": mxjit.sklearn, "regressor": FormulaRegressor, "classifier": FormulaClassifier}


def signature(function):
    """The names that may be given by position, in order, and the default of every parameter."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.kind != each.VAR_KEYWORD]
    return {
        "positional": [each.name for each in parameters if each.kind != each.KEYWORD_ONLY],
        "defaults": {each.name: None if each.default is each.empty else repr(each.default) for each in parameters},
    }
