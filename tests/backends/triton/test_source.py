"""What the generator writes, what it declines, and that Triton's real compiler takes it."""

import os
import re
import subprocess
import sys

import pytest

from mxjit.backends.triton import source
from mxjit.backends.triton.plan import plan_step
from mxjit.ir import ops
from mxjit.ir.errors import BackendError
from mxjit.model.family import Loss
from mxjit.passes.graphs import step_graph
from mxjit.passes.step import Optimizer
from tests import samples
from tests.backends.triton.steps import formula_step, standard_step, storing_step
from tests.backends.triton.test_ops import binary_functions, given, moves, unary_functions


def sample_step(sample):
    return step_graph(sample(), Loss("squared"), Optimizer(), "f32")


def every_function():
    results = [*unary_functions(given("x", 3)), *binary_functions(given("a", 3), given("b", 3))]
    return storing_step({"sum": sum(results[1:], results[0])})


def some_moves():
    return storing_step({f"out{index}": node for index, node in enumerate(moves(given("x", 3, 4, 5))[::3])})


def product_spelt_out():
    return storing_step({"out": ops.sum_(given("a", 16, 16, 1) * given("b", 16, 16), axes=(1,))})


def test_the_source_holds_none_of_the_users_text():
    sample = samples.graph_of(samples.param("secret\nimport os") * samples.data("private"))
    text = source(sample_step(lambda: sample), 4)
    assert not any(word in text for word in ("secret", "import os", "private"))


def test_only_matrix_products_deep_enough_are_dots():
    wide, narrow = (source(formula_step("y = W₂·tanh(W₁x)", (features,))[0], 32) for features in (13, 4))
    assert (wide.count("tl.dot("), narrow.count("tl.dot(")) == (2, 1)
    assert wide.count('input_precision="ieee"') == 2


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda: standard_step(7, hidden=512)[0], "words at once"),
        (lambda: standard_step(9)[0], "words at once"),
        (lambda: sample_step(samples.matrices), "cannot compute (inverse|det)"),
    ],
    ids=["wide", "lstm", "inverse"],
)
def test_a_step_that_does_not_fit_is_declined_with_the_reason(step, reason):
    with pytest.raises(BackendError, match=reason):
        source(step(), 32)


def test_only_what_is_rounded_takes_the_slow_division_and_no_product_is_fused():
    pytest.importorskip("triton", reason="triton is not installed")
    from tests.backends.triton.ahead_of_time import compiled_for_h100

    a, b = given("a", 3), given("b", 3)
    step = storing_step({"whole": ops.floor(ops.sqrt(a) / 41.0), "rest": (a * a - b * b) / b})
    ptx = compiled_for_h100(plan_step(step, 1)).asm["ptx"]
    assert sorted(set(re.findall(r"\b(?:div|sqrt|fma)\.[a-z]+", ptx))) == ["div.full", "div.rn", "sqrt.rn"]


def test_showing_a_kernel_needs_neither_torch_nor_triton():
    command = [sys.executable, "-X", "importtime", "-m", "mxjit", "ir", "y = mx + b", "--training", "--stage", "triton"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "def train(models, jobs, orders):" in done.stdout
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {"torch", "triton"}


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="TRITON_INTERPRET turns the compiler off")
@pytest.mark.parametrize(
    ("step", "batch_size"),
    [
        (lambda: standard_step(8)[0], 32),
        (lambda: formula_step("y = w·dropout(RNN(x), 0.5)", (3, 1), hidden=2)[0], 3),
        (every_function, 1),
        (some_moves, 1),
        (product_spelt_out, 1),
    ],
    ids=["formula 8", "scan and dropout", "every function", "moves", "product spelt out"],
)
def test_it_compiles_for_an_h100_in_registers_and_in_float32(step, batch_size):
    pytest.importorskip("triton", reason="triton is not installed")
    from tests.backends.triton.ahead_of_time import H100_SHARED_BYTES, compiled_for_h100, usage_of

    compiled = compiled_for_h100(plan_step(step(), batch_size))
    assert usage_of(compiled).spilled_bytes == 0
    assert compiled.metadata.shared <= H100_SHARED_BYTES
    assert "tf32" not in compiled.asm["ttir"]
    assert not re.search(r"\b(w|wg)?mma\.", compiled.asm["ptx"])
