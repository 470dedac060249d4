"""Layers against PyTorch's own, given the same weights."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import mxjit
from mxjit.ir import reserved
from mxjit.reading import read
from tests.reading.meaning.support import draw, run, specialized


def prepared(formula, shape, prefix, **options):
    """The result, the input, and the parameters as tensors without the layer's prefix."""
    program = specialized(formula, {"x": shape}, **options)
    values = {name: value / 2 for name, value in draw(program).items()}
    tensors = {name.removeprefix(prefix): torch.tensor(value) for name, value in values.items()}
    return run(program, values), tensors.pop("x"), tensors


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-9, atol=1e-11)


def recurrent_weights(p, gates, level=0):
    prefix = "layer_2_" * level
    joined = {kind: torch.cat([p[f"{prefix}{kind}{gate}"] for gate in gates]) for kind in "WUb"}
    return {
        f"weight_ih_l{level}": joined["W"],
        f"weight_hh_l{level}": joined["U"],
        f"bias_ih_l{level}": joined["b"],
        f"bias_hh_l{level}": torch.zeros_like(joined["b"]),
    }


@pytest.mark.parametrize("shape", [(7,), (7, 3)])
def test_lstm(shape):
    found, x, p = prepared("y = LSTM(x)", shape, "lstm_1_", hidden=64, outputs=3)
    lstm = nn.LSTM(x.reshape(7, -1).shape[1], 64).double()
    lstm.load_state_dict(recurrent_weights(p, ["_i", "_f", "_g", "_o"]))
    assert_close(found, functional.linear(lstm(x.reshape(7, -1))[0][-1], p["W_y"], p["b_y"]))


def test_stacked_lstm_gives_its_features_inside_a_formula():
    found, x, p = prepared("y = 2 LSTM(x, 5, layers=2)", (7, 3), "lstm_1_")
    lstm, gates = nn.LSTM(3, 5, 2).double(), ["_i", "_f", "_g", "_o"]
    lstm.load_state_dict(recurrent_weights(p, gates) | recurrent_weights(p, gates, 1))
    assert_close(found, 2 * lstm(x)[0][-1])


def test_gru():
    found, x, p = prepared("y = -GRU(x, sequence=True)", (6, 2), "gru_1_")
    gru, weights = nn.GRU(2, 4).double(), recurrent_weights(p, ["_r", "_z", "_n"])
    weights["bias_hh_l0"][8:] = p["c_n"]
    gru.load_state_dict(weights)
    assert_close(found, -gru(x)[0])


def test_rnn():
    found, x, p = prepared("y = RNN(x)", (6, 2), "rnn_1_")
    rnn = nn.RNN(2, 4).double()
    rnn.load_state_dict(recurrent_weights(p, [""]))
    assert_close(found, functional.linear(rnn(x)[0][-1], p["W_y"], p["b_y"])[0])


@pytest.mark.parametrize("causal", [False, True])
def test_transformer(causal):
    formula = "y = Transformer(x, causal=True)" if causal else "y = Transformer(x)"
    found, x, p = prepared(formula, (6, 2), "transformer_1_", hidden=64, outputs=3)
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0).double()
    weights = {}
    for theirs, ours, affine in (("weight", "W", "gamma"), ("bias", "b", "beta")):
        weights[f"self_attn.in_proj_{theirs}"] = torch.cat([p[f"attention_1_{ours}_{part}"] for part in "qkv"])
        weights[f"self_attn.out_proj.{theirs}"] = p[f"attention_1_{ours}_o"]
        for k in (1, 2):
            weights[f"linear{k}.{theirs}"], weights[f"norm{k}.{theirs}"] = (
                p[f"{ours}_{k}"],
                p[f"layernorm_{k}_{affine}"],
            )
    layer.load_state_dict(weights)
    mask = nn.Transformer.generate_square_subsequent_mask(6, dtype=torch.float64) if causal else None
    encoded = layer(functional.linear(x, p["W_e"], p["b_e"]) + p["P"], mask)
    assert_close(found, functional.linear(encoded.mean(0), p["W_y"], p["b_y"]))


@pytest.mark.parametrize("name", ["Attention", "CausalAttention"])
def test_attention_on_queries_keys_and_values(name):
    found, x, p = prepared(f"y = {name}(x A, x B, x)", (5, 3), "")
    causal = name != "Attention"
    assert_close(found, functional.scaled_dot_product_attention(x @ p["A"], x @ p["B"], x, is_causal=causal))


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1}, {"padding": "same"}])
def test_convolutions(options):
    written = "".join(f", {name}={value!r}" for name, value in options.items())
    found, x, p = prepared(f"y = Conv(x, 5, 3{written})", (9, 2), "conv_1_")
    assert_close(found, functional.conv1d(x.T, p["W"], p["b"], **options).T)
    found, x, p = prepared(f"y = Conv(x, 5, 3{written})", (2, 6, 7), "conv_1_")
    assert_close(found, functional.conv2d(x, p["W"], p["b"], **options))
    found, x, p = prepared(f"y = Conv2d(x, 5, 3{written})", (6, 7), "conv_1_")
    assert_close(found, functional.conv2d(x[None], p["W"], p["b"], **options))


@pytest.mark.parametrize("shape", [(5,), (3, 5)])
def test_normalisations(shape):
    found, x, p = prepared("y = LayerNorm(x)", shape, "layernorm_1_")
    assert_close(found, functional.layer_norm(x, (5,), p["gamma"], p["beta"]))
    found, x, p = prepared("y = RMSNorm(x)", shape, "rmsnorm_1_")
    assert_close(found, functional.rms_norm(x, (5,), p["gamma"], 1e-5))


def test_mlp_takes_its_sizes_and_activation():
    found, x, p = prepared("y = MLP(x, 6, 5, activation=tanh)", (3,), "mlp_1_", outputs=2)
    assert [p[f"W_{k}"].shape for k in (1, 2, 3)] == [(6, 3), (5, 6), (2, 5)]
    assert_close(found, p["W_3"] @ (p["W_2"] @ (p["W_1"] @ x + p["b_1"]).tanh() + p["b_2"]).tanh() + p["b_3"])


def test_dropout_is_on_only_in_training():
    program = specialized("y = Dropout(x, 0.25)", {"x": (4000,)})
    values = {"x": np.ones(4000), reserved.ROW_KEY: 1, reserved.DRAW: 2}
    assert (run(program, values | {reserved.TRAINING: 0.0}) == 1).all()
    dropped = run(program, values | {reserved.TRAINING: 1.0})
    assert set(dropped) == {0, 1 / 0.75}
    assert abs((dropped == 0).mean() - 0.25) < 0.03


@pytest.mark.parametrize(
    ("formula", "shape", "result"),
    [
        ("y = LSTM(GRU(x))", (7, 2), ()),
        ("y = GRU(ReLU(Conv(x, 8)))", (9,), ()),
        ("y = tanh(LSTM(x))", (7, 2), (4,)),
        ("y = σ(wᵀ LSTM(x) + b)", (7, 2), ()),
        ("y = softmax(W [LSTM(x); GRU(x)] + b)", (7, 2), (2,)),
        ("y = x + MLP(LayerNorm(x))", (7, 2), (7, 2)),
        ("h = x + MultiHeadAttention(RMSNorm(x), heads=2); y = Linear(mean(h), 3)", (7, 6), (3,)),
        ("y = W flatten(ReLU(Conv2d(x, 3, stride=2))) + b", (8, 8), ()),
        ("y = Transformer(x, 8, heads=2, layers=2, dropout=0.1)", (5, 2), ()),
        ("h_t = tanh(MLP([x_t; h_{t-1}], outputs=3)); y = h_T", (5, 2), (3,)),
    ],
)
def test_layers_compose(formula, shape, result):
    assert specialized(formula, {"x": shape}).result_shape == result


def test_calls_share_parameters_only_under_one_subscript():
    assert len(read("y = RNN(x) + RNN(2x)").parameters) == 6
    assert read("y = RNN_1(x) + RNN_1(2x)").parameters == ("rnn_1_W", "rnn_1_U", "rnn_1_b")


def test_only_a_whole_right_side_has_an_open_head():
    assert read("y = LSTM(x)").open_head
    assert not read("y = tanh(LSTM(x))").open_head


@pytest.mark.parametrize(
    ("formula", "mentions"),
    [
        ("y = LSTM(x, layrs=2)", "did you mean layers"),
        ("y = LSTM(x, layers=0)", "layers of LSTM"),
        ("y = Transformer(x, 6)", "4 heads"),
        ("y = Dropout(x, 1.5)", "rate"),
        ("y = Conv(x, 2, 9)", "does not fit"),
        ("y = LSTM(x, n)", "n has no value"),
    ],
)
def test_bad_options_are_refused(formula, mentions):
    with pytest.raises(mxjit.Error, match=mentions):
        specialized(formula, {"x": (5, 2)})
