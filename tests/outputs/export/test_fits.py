"""Exports of whole fits: preparation, predictions, scores and training."""

import ast
import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import mxjit
from mxjit.outputs.export import to_bytes
from tests.outputs.export.support import STANDARD, feed, script_of, session_of
from tests.outputs.storage.fits import KINDS, QUICK, assert_same_values, decay, fitted, penguins, visits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def predicted_by(script, fit, table):
    return script["predict_groups"](table) if fit.groups else script["predict"](script["load"](), table)


def assert_onnx_agrees(fit, table, outputs, encoded):
    outputs = [encoded.per_row(each) for each in outputs]
    if fit.classes is None:
        assert_same_values(outputs[0], fit.predict(table), 1e-4)
    else:
        assert_same_values(outputs[0], fit.predict_proba(table), 1e-4)
        assert_same_values(outputs[1], fit.predict(table))


@pytest.mark.parametrize("kind", KINDS)
def test_the_script_predicts_as_the_fit_does(kind, tmp_path):
    fit, table = fitted(kind)
    script = script_of(fit)
    table.to_csv(tmp_path / "table.csv", index=False)
    for given in (table, script["read_table"](tmp_path / "table.csv")):
        assert_same_values(predicted_by(script, fit, given), fit.predict(table), 1e-9)
    if fit.classes and kind != "long":
        assert_same_values(script["probabilities"](script["load"](), table), fit.predict_proba(table), 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_predicts_as_the_fit_does(kind):
    fit, table = fitted(kind)
    session = session_of(fit)
    inputs, encoded = feed(session, fit, table)
    outputs = session.run(None, inputs)
    assert_onnx_agrees(fit, table, outputs, encoded)
    last = session.run(None, {name: values[-1:] for name, values in inputs.items()})[0]
    assert_same_values(last, outputs[0][-1:], 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_script_trains_saves_and_evaluates(kind, tmp_path, monkeypatch, capsys):
    fit, table = fitted(kind)
    table.to_csv(tmp_path / "table.csv", index=False)
    options = [str(tmp_path / "table.csv"), "--weights", str(tmp_path / "new.pt"), *["--group", "b"] * bool(fit.groups)]
    script, printed = script_of(fit), []
    for command in (["train", *options, "--epochs", "2"], ["evaluate", *options]):
        monkeypatch.setattr(sys, "argv", ["model.py", *command])
        script["main"]()
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert np.isfinite(float(printed[0].split()[-1]))


@pytest.mark.parametrize("kind", ["curve", "transformed", "logistic", "targets", "lags"])
def test_the_script_finds_the_optimum_again(kind):
    fit, table = fitted(kind)
    script = script_of(fit)
    start = script["load"]()
    for value in start.parameters():
        value.data *= 0.8
    model = script["train"](table, start)
    assert_same_values(script["results"](model, table), script["results"](script["load"](), table), 1e-5)
    for name, value in script["evaluate"](model, table).items():
        assert value == pytest.approx(fit.scores["training"].model[name], 1e-6)


def test_the_script_learns_a_network_on_columns_of_any_scale():
    table = penguins()
    script = script_of(mxjit.fit("y = W₂ tanh(W₁x + b₁) + b₂", table, "body_mass_g", **QUICK, progress=False))
    torch.manual_seed(0)
    assert script["evaluate"](script["train"](table, epochs=60, lr=0.01), table)["r2"] > 0.6


def test_each_of_the_ten_runs_without_mxjit(tmp_path):
    """One interpreter imports the libraries, and forks a process for each export."""
    table, fits = penguins(), []
    table.to_csv(tmp_path / "table.csv", index=False)
    for place, (formula, options) in enumerate(STANDARD.items()):
        fit = mxjit.fit(formula, table, **options, **QUICK, validation=0, seed=0, progress=False)
        fit.export(tmp_path / f"{place}.py")
        fit.export(tmp_path / f"{place}.onnx")
        inputs, encoded = feed(session_of(fit), fit, table)
        np.savez(tmp_path / f"{place}.npz", **inputs)
        fits.append((fit, encoded))
    subprocess.run([sys.executable, "-c", FORKING], cwd=tmp_path, check=True)
    for place, (fit, encoded) in enumerate(fits):
        found = pd.read_csv(tmp_path / f"{place}.csv", skip_blank_lines=False)
        assert list(found) == list(fit.preparation.target.columns)
        assert_same_values(found.iloc[:, 0].to_numpy(object), fit.predict(table), 1e-9)
        outputs = json.loads((tmp_path / f"{place}.json").read_text())
        assert_onnx_agrees(fit, table, map(np.array, outputs), encoded)


FORKING = """
import json, os, runpy, sys
import numpy, onnxruntime, pandas, torch
one_thread = onnxruntime.SessionOptions()
one_thread.intra_op_num_threads = 1
sys.modules["mxjit"] = None
for place in range(10):
    if not os.fork():
        sys.argv, sys.stdout = ["model.py", "predict", "table.csv"], open(f"{place}.csv", "w")
        runpy.run_path(f"{place}.py", run_name="__main__")
        outputs = onnxruntime.InferenceSession(f"{place}.onnx", one_thread).run(None, dict(numpy.load(f"{place}.npz")))
        with open(f"{place}.json", "w") as file:
            json.dump([each.tolist() for each in outputs], file)
        sys.stdout.close()
        os._exit(0)
    assert os.wait()[1] == 0, place
"""


def test_onnx_says_what_it_takes_and_fills_gaps():
    fit, table = fitted("linear")
    session = session_of(fit)
    facts = {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}
    assert (facts["features"], facts["target"], list(facts["inputs"])) == (fit.features, ["body_mass_g"], ["x"])
    x = feed(session, fit, table)[0]["x"]
    x[:, fit.features.index("bill_depth_mm")] = np.nan
    assert_same_values(session.run(None, {"x": x})[0], fit.predict(table.assign(bill_depth_mm=np.nan)), 1e-9)


def test_the_script_warns_of_a_group_without_a_model():
    fit, table = fitted("groups")
    with pytest.warns(UserWarning, match="2 rows have a 'batch' for which there is no model"):
        assert np.isnan(predicted_by(script_of(fit), fit, table.head(2).assign(batch="z"))).all()


def test_groups_may_be_dates():
    table = decay().assign(batch=pd.to_datetime(np.repeat(["2020-01-01", "2021-01-01"], 15)))
    fit = mxjit.fit("y = a t + b", table, by="batch")
    assert_same_values(predicted_by(script_of(fit), fit, table), fit.predict(table), 1e-9)


def test_a_named_column_beside_the_sequences_of_a_long_table():
    table = visits().assign(age=lambda rows: rows["pulse"] ** 0.5)
    fit = mxjit.fit("y = σ(w·RNN(x) + k age)", table, sequence=("id", "visit"), seed=0, progress=False, **QUICK)
    script, encoded = script_of(fit), fit.encode(fit.preparation.read(table))
    found = script["probabilities"](script["load"](), table)
    assert_same_values(encoded.per_row(found), fit.predict_proba(table), 1e-9)


def test_new_and_blank_levels_are_read_as_mxjit_reads_them():
    fit, table = fitted("network")
    table = table.head(4).assign(island=["Atlantis", None, " dream ", "NA"], sex=[None, "?", "MALE", "x"])
    script = script_of(fit)
    with pytest.warns(UserWarning, match="Atlantis"):
        assert_same_values(script["probabilities"](script["load"](), table), fit.predict_proba(table), 1e-9)


def test_users_text_is_only_ever_data(capsys):
    nasty = "PWNED\"\"\"'''\\ load_fit if ADAM else {0} \u202e"
    table = decay().rename(columns={"t": nasty, "batch": "class"}).drop(columns="time (s)")
    table["class"] = table["class"] + nasty
    table["y"] = np.where(table["y"] > 1.3, "=PWNED()", nasty)
    formula = f"y = σ(Wx + `train` + `{nasty[:12]}` λ)"
    fit = mxjit.fit(formula, table.assign(**{nasty[:12]: table["other"] ** 2}), "y", validation=0)
    table[nasty[:12]] = table["other"] ** 2
    source = to_bytes(fit, ".py").decode()
    assert "\u202e" not in source
    script = script_of(fit)
    assert script["FORMULA"] == formula
    assert_same_values(predicted_by(script, fit, table), fit.predict(table))
    script["print_csv"]({"y": np.array(["=PWNED()"], object)})
    assert capsys.readouterr().out == "y\n'=PWNED()\n"
    imported = {
        name.name for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import) for name in node.names
    }
    assert "mxjit" not in imported


def test_a_module_exports_its_source_and_weights(tmp_path):
    model = mxjit.compile("y = Dropout(tanh(W u), 0.5) + c λ v", inputs=["v", "u"], constants={"c": 3}, outputs=70)
    with pytest.raises(mxjit.Error, match="call the module once"):
        model.export(tmp_path / "model.py")
    v, u = torch.randn(5, 70), torch.randn(5, 3)
    expected = model.eval()(v, u).detach()
    model.export(tmp_path / "model.py")
    scope = {}
    exec((tmp_path / "model.py").read_text("utf-8"), scope)
    exported = scope["load"]()
    torch.testing.assert_close(exported(v, u), expected)
    assert not torch.allclose(exported.train()(v, u), expected)
    assert list(exported.state_dict()) == ["W", "lambda_"]

    model.export(tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"v": v.numpy(), "u": u.numpy()})
    torch.testing.assert_close(torch.tensor(found), expected)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(mxjit.Error, match=r"cannot export to a \.pt file"):
        fitted("curve")[0].export(tmp_path / "model.pt")
    assert not list(tmp_path.iterdir())


class NoFloat64OnTheDevice(torch.overrides.TorchFunctionMode):
    """As on Apple's GPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function is not torch.Tensor.double or hasattr(args[0], "moved")
        result = function(*args, **(kwargs or {}))
        if function is torch.Tensor.cpu:
            result.moved = True
        return result


def test_weights_leave_their_device_before_they_are_widened(tmp_path):
    model = mxjit.compile("y = Wx", shapes={"x": 2})
    with NoFloat64OnTheDevice():
        model.export(tmp_path / "model.py")
    assert repr(model.W.flatten()[0].item()) in (tmp_path / "model.py").read_text()
