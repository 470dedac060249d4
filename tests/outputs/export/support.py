"""Run exported models in this process."""

import numpy as np
import onnx
import onnxruntime

from mxjit.model.program import Init, Program
from mxjit.outputs.export import ExportedModel, to_bytes
from mxjit.outputs.export.model import data_inputs

STANDARD = {
    "y = mx + b": {"target": "body_mass_g", "columns": {"x": "flipper_length_mm"}},
    "y = ax² + bx + c": {"target": "body_mass_g", "columns": {"x": "flipper_length_mm"}},
    "y = Wx + b": {"target": "body_mass_g"},
    "y = σ(Wx + b)": {"target": "sex"},
    "y = softmax(Wx + b)": {"target": "island"},
    "y = σ(W₂·ReLU(W₁x+b₁)+b₂)": {"target": "sex"},
    "y = W₃·ReLU(W₂·ReLU(W₁x+b₁)+b₂)+b₃": {"target": "body_mass_g"},
    "y = softmax(W₂·ReLU(W₁x+b₁)+b₂)": {"target": "species"},
    "y = LSTM(x)": {"target": "body_mass_g", "window": 4},
    "y = Transformer(x)": {"target": "species", "features": ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]},
}


def script_of(exported):
    """The script's globals."""
    scope = {"__name__": "exported"}
    exec(compile(to_bytes(exported, ".py"), "exported.py", "exec"), scope)
    return scope


def session_of(exported):
    content = to_bytes(exported, ".onnx")
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


def model_of(graph, values, dtype="f64"):
    """One sample's graph as a model, with its parameters from `values`."""
    params = {name: np.asarray(values[name]) for name in graph.named_inputs("param")}
    program = Program("", graph, dict.fromkeys(params, Init("weight")), "")
    return ExportedModel(program, params, {}, dtype, data_inputs(program))


def feed(session, fit, table):
    """What the ONNX model of a fit takes, for each sample of a table, and the encoding that it came from."""
    encoded = fit.preparation.encode(fit.preparation.read(table), dtype=np.float64, scaled=False)
    inputs = dict(encoded.inputs)
    if fit.groups:
        labels = table[fit.by] if encoded.owners is None else table[fit.by].groupby(encoded.owners).first()
        inputs["group"] = np.array([list(fit.groups).index(label) for label in labels])
    dtypes = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    return {each.name: np.array(inputs[each.name], dtypes[each.type]) for each in session.get_inputs()}, encoded
