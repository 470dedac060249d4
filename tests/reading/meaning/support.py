"""Run a formula through the interpreter, and compare it with NumPy code for one sample."""

import warnings

import numpy as np
import scipy.special

from mxjit.ir import reserved
from mxjit.ir.interpreter import evaluate
from mxjit.reading import read


def specialized(formula, data, /, *, hidden=4, outputs=None, result_shape=None, **options):
    """The Program for inputs of these shapes, as a first call would give them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reading = read(formula, **options)
        return reading.specialize(data, hidden=hidden, outputs=outputs, result_shape=result_shape)


def draw(program, positive=(), seed=0):
    rng = np.random.default_rng(seed)
    shapes = program.shapes("data") | program.shapes("param")
    return {
        name: rng.uniform(0.5, 2, shape) if positive == "all" or name in positive else rng.normal(size=shape)
        for name, shape in shapes.items()
    }


def run(program, values):
    return evaluate(program.graph, values)[reserved.RESULT]


def assert_matches(program, code, positive=()):
    for seed in range(3):
        values = draw(program, positive, seed)
        scope = {"np": np, "sp": scipy.special}
        scope |= {"lambda_" if name == "lambda" else name: np.asarray(value)[()] for name, value in values.items()}
        exec(code, scope)
        found, expected = run(program, values), np.asarray(scope["y"], float)
        if expected.shape == (*found.shape, 1):
            expected = expected[..., 0]
        assert found.shape == expected.shape
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)
