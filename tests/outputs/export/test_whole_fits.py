"""Exports of fits with tables of labels, images, unequal sequences, running statistics and objectives."""

import json
import os
import runpy
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import mxjit
from tests.outputs.export.support import feed, script_of, session_of
from tests.outputs.storage.fits import assert_same_values, decay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"solver": "adam", "epochs": 2, "backend": "eager", "hidden": 3}
LONG = {"sequence": ("id", "step")}


def ratings(seed):
    """With another seed, there are new users and blanks."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"user": rng.choice(list("abcd"), 60), "item": rng.choice([3, 50, 700], 60)})
    table = table.assign(site=["n", "s"] * 30, slot=rng.integers(4, size=60), t=rng.normal(size=60))
    table["y"] = table["user"].map({"a": 1, "b": 2, "c": 4, "d": 3}) + table["t"] + rng.normal(0, 0.1, 60)
    if seed:
        table.loc[:2, "user"] = ["new", None, " a "]
    return table


def diary(seed):
    """A shuffled long table, with a target at most steps. With another seed, some sequences are longer."""
    rng = np.random.default_rng(seed)
    steps = [(who, step) for who in range(16) for step in range(1 + who % 4 * (1 + seed))]
    table = pd.DataFrame(steps, columns=["id", "step"]).assign(v=lambda own: rng.uniform(1, 3, len(own)))
    table = table.assign(y=(2 * table["v"] + rng.normal(0, 0.1, len(table))).mask(table["step"] == 1))
    table = table.assign(word=np.where(table["v"] > 2, "up", "down"), tag=rng.choice(list("pqr"), len(table)))
    table = table.assign(
        end=table["id"] % 3 + 1.0, w=1.0 + table["id"] % 2, site=table["id"] // 8, square=table["v"] ** 2
    )
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def pictures(seed):
    rng = np.random.default_rng(seed)
    return {"x": rng.normal(50, 9, (33, 4, 4)), "y": rng.choice(["cat", "dog", "eel"], 33)}


def sentences(seed):
    words, places = np.array([3, 10, 20, 99]), np.random.default_rng(seed).integers(3, size=(30, 4))
    return {"x": words[places], "y": words[places + 1]}


def cloud(seed):
    x = np.random.default_rng(seed).normal(size=(40, 3))
    return pd.DataFrame(x, columns=list("uvw")).assign(y=x.sum(1), kind=np.array(list("abc"))[x.argmax(1)])


SMOOTHING, OF_CLOUD = "s_t = α v_t + (1 - α) s_{t-1}; y_t = c s_t", {"features": list("uvw"), **QUICK}
KINDS = {
    "labels": ("y = A[user] + b t", ratings, {}),
    "labels by site": ("y = A[user] + b t", ratings, {"by": "site"}),
    "recommender": ("y = μ + a[user] + p[user]·q[item]", ratings, QUICK),
    "row numbers": ("y = A[slot] + b t", ratings, {"shapes": {"A": (5,)}, **QUICK}),
    "last step": ("s_t = α v_t + (1 - α) s_{t-1}; end = s_T + a mean(log(v))", diary, LONG),
    "every step": (SMOOTHING, diary, {**LONG, "sample_weight": "w"}),
    "every step by site": ("log y_t = a v_t + b", diary, {**LONG, "by": "site"}),
    "attention": (
        "end = w·mean(Attention(x W, x U, x V), axis=0)",
        diary,
        {**LONG, "features": ["v", "word"], **QUICK},
    ),
    "positions": ("end = Transformer(x, heads=1, dropout=0.1)", diary, {**LONG, "features": ["v"], **QUICK}),
    "masked norm": ("end = w·mean(BatchNorm(x W), axis=0)", diary, {**LONG, "features": ["v", "word"], **QUICK}),
    "tags": ("h_t = tanh(V[word_t] + U h_{t-1}); tag_t = softmax(W h_t + b)", diary, {**LONG, **QUICK}),
    "next word": ("h_t = tanh(W E[x_t] + b); y_t = softmax(E h_t)", sentences, QUICK),
    "images": ("h = MaxPool(ReLU(BatchNorm(Conv2d(x, 2, 3))), 2); y = softmax(W flatten(h) + b)", pictures, QUICK),
    "statistics by site": ("y = w·tanh(BatchNorm(x)) + b", ratings, {"features": ["t", "slot"], "by": "site", **QUICK}),
    "penalty": ("y = Wx + b", cloud, {**OF_CLOUD, "loss": "(y - ŷ)² + λ‖W‖²", "constants": {"λ": 0.1}}),
    "picking": ("kind = softmax(Wx + b)", cloud, {**OF_CLOUD, "loss": "-log ŷ_y + 0.1‖W‖²"}),
    "one-hot": ("kind = softmax(Wx + b)", cloud, {**OF_CLOUD, "loss": "‖y - ŷ‖² + 0.1‖W‖²"}),
    "masked objective": ("end = a mean(v)", diary, {**LONG, **QUICK, "loss": "(y - ŷ)² + mean((a v)²)"}),
    "steps without a target": (
        "h_t = tanh(a v_t + u h_{t-1}); r_t = c h_t",
        diary,
        {**LONG, **QUICK, "loss": "mean((v - r)²)"},
    ),
    "objective at every step": ("square_t = a v_t + b", diary, {**LONG, **QUICK, "loss": "mean((y - ŷ)²) + a²"}),
    "no target": (
        "μ = W_1 x; σ = exp(W_2 x); ε ∼ N(0, I); z = μ + σ ⊙ ε; x̂ = W_3 z",
        cloud,
        {**OF_CLOUD, "loss": "‖x - x̂‖² + sum(μ² + σ² - 2 log σ)"},
    ),
}


@cache
def fitted(kind):
    formula, make, options = KINDS[kind]
    return mxjit.fit(formula, make(0), seed=0, progress=False, **options), make


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_of_a_stored_fit_predicts_as_the_fit_does(kind, tmp_path):
    fit, make = fitted(kind)
    fit.save(tmp_path / "model.mxjit")
    script, table = script_of(mxjit.load(tmp_path / "model.mxjit")), make(1)
    found = script["predict_groups"](table) if fit.groups else script["predict"](script["load"](), table)
    assert found.shape == fit.predict(table).shape
    assert_same_values(found, fit.predict(table), 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_predicts_as_the_fit_does(kind):
    fit, make = fitted(kind)
    session, table = session_of(fit), make(1)
    inputs, encoded = feed(session, fit, table)
    outputs = [encoded.per_row(each) for each in session.run(None, inputs)]
    assert_same_values(outputs[-1], fit.predict(table), 1e-4)
    if fit.classes:
        assert_same_values(outputs[0], fit.predict_proba(table), 1e-4)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "by" not in KINDS[kind][2]])
def test_a_script_scores_as_the_fit_did_and_learns(kind):
    fit, make = fitted(kind)
    script, table = script_of(fit), make(0)
    rows = script["split"](table)[0] if "validation" in fit.scores else None
    for name, value in script["evaluate"](script["load"](), table, rows).items():
        assert value == pytest.approx(fit.scores["training"].model[name], 1e-5)
    if fit.solver == "adam":
        scores = []
        for epochs in (0, 20):
            torch.manual_seed(0)
            scores.append(script["evaluate"](script["train"](table, epochs, lr=0.03), table, rows))
        name = next(iter(scores[0]))
        assert (scores[1][name] > scores[0][name]) == (name == "accuracy")
    else:
        start = script["load"]()
        for value in start.parameters():
            value.data *= 0.9
        assert_same_values(script["predict"](script["train"](table, start), table), fit.predict(table), 1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (SMOOTHING, {"init": {"α": 0.3, "c": 1}, "sample_weight": "w", "loss": "huber"}),
        ("end = a mean(v) + b", {"init": {"a": 0.3, "b": 1}}),
    ],
)
def test_adam_takes_the_fits_steps_over_unequal_sequences(formula, options):
    options = {**options, **LONG, **QUICK, "epochs": 9, "dtype": "float64"}
    fit = mxjit.fit(formula, table := diary(0), progress=False, **options)
    script = script_of(fit)
    assert_same_values(script["predict"](script["train"](table), table), fit.predict(table), 1e-6)


def test_a_script_says_what_is_new_and_refuses_what_numbers_no_row():
    labels, numbers = (script_of(fitted(kind)[0]) for kind in ("labels", "row numbers"))
    with pytest.warns(UserWarning, match="'user' has new labels in 1 cells"):
        labels["predict"](labels["load"](), ratings(1))
    with pytest.warns(UserWarning, match="never saw in 60 cells"):
        numbers["predict"](numbers["load"](), ratings(0).assign(slot=4))
    for wrong in (-1, 0.5, 5):
        with pytest.raises(ValueError, match="must number the rows 0 to 4"):
            numbers["predict"](numbers["load"](), ratings(0).assign(slot=wrong))


def test_an_objective_over_steps_needs_each_target():
    script, table = script_of(fitted("objective at every step")[0]), diary(0)
    with pytest.raises(ValueError, match="a step has no target"):
        script["train"](table.assign(square=table["square"].mask(table["step"] == 1)))


def test_onnx_lists_the_labels_and_leaves_the_length_free():
    session = session_of(fitted("tags")[0])
    assert json.loads(session.get_modelmeta().custom_metadata_map["levels"]) == {"word": ["down", "up"]}
    assert (session.get_inputs()[0].type, session.get_inputs()[0].shape) == ("tensor(int64)", ["batch", "T"])


@pytest.mark.parametrize("by", [None, "batch"])
def test_a_large_fit_has_its_weights_beside_it(by, tmp_path):
    options = {**QUICK, "hidden": 370, "features": ["t"], "by": by}
    fit = mxjit.fit("y = w·tanh(U tanh(W x))", table := decay(), progress=False, **options)
    fit.export(tmp_path / "model.py")
    script = runpy.run_path(tmp_path / "model.py")
    assert "WEIGHTS" not in script
    found = script["predict_groups"](table) if by else script["predict"](script["load"](), table)
    assert_same_values(found, fit.predict(table), 1e-9)


def test_a_script_without_a_target_runs_and_ends_quietly_when_its_reader_has_gone(tmp_path, monkeypatch, capsys):
    fitted("no target")[0].export(tmp_path / "model.py")
    cloud(0).to_csv(tmp_path / "table.csv", index=False)
    for command, expected in (("train", "loss "), ("predict", "result[1],")):
        monkeypatch.setattr(sys, "argv", ["model.py", command, str(tmp_path / "table.csv")])
        runpy.run_path(tmp_path / "model.py")["main"]()
        assert capsys.readouterr().out.startswith(expected)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "model.py", "predict", "table.csv"]
    done = subprocess.run(command, cwd=tmp_path, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")
