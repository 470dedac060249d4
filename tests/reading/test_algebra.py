"""Shape inference on graphs built by hand, and the messages that it gives."""

import pytest

from mxjit.ir import notation, ops, reserved
from mxjit.ir.errors import ShapeError
from mxjit.ir.graph import Graph
from mxjit.ir.verify import verify
from mxjit.reading.algebra import Task, infer_shapes, known_shapes

x, W, V, b = notation.symbol("x", "data"), *(notation.symbol(name, "param") for name in "WVb")
NETWORK = Graph(
    (x, W, V, b), {reserved.RESULT: notation.product(V, ops.tanh(notation.product(W, x, sign=" ") + b), sign=" ")}
)


def shapes(given, task):
    typed = infer_shapes(NETWORK, given, task).typed
    verify(typed)
    assert not any(node.op.name.startswith("notation.") for node in typed.nodes)
    return {name: node.shape for name, node in typed.named_inputs("param").items()}


def test_sizes_flow_forwards_from_the_data_and_backwards_from_the_task():
    assert shapes({"x": (5,)}, Task(hidden=[7], outputs=3)) == {"W": (7, 5), "V": (3, 7), "b": (7,)}


def test_one_given_shape_settles_its_neighbours():
    assert shapes({"x": (5,), "b": (9,)}, Task()) == {"W": (9, 5), "V": (1, 9), "b": (9,)}
    assert known_shapes(NETWORK, {"W": (4, 6)}) == {"x": (6,)}
    assert known_shapes(NETWORK, {"V": (4, 6)}) == {}


def test_a_clash_is_told_in_the_users_names():
    with pytest.raises(ShapeError) as caught:
        shapes({"x": (5,), "W": (3, 4)}, Task())
    assert caught.value.message == "cannot multiply W, of shape (3, 4), and x, of length 5"
    assert caught.value.help == "the inner sizes must be equal, but they are 4 and 5"
