"""The special functions, as the back ends compute them, against SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
import scipy.special

from mxjit.ir import ops
from mxjit.ir.errors import FormulaError
from mxjit.ir.graph import Graph
from mxjit.ir.interpreter import evaluate
from mxjit.ir.types import Type
from mxjit.passes.decompose import decompose
from mxjit.passes.gradients import differentiate


def computed(function, *values, dtype="f64"):
    """The expansion's value; then the slopes by the op's own rule, and through its expansion as in torch."""
    values = {f"x{place}": np.asarray(each, dtype.replace("f", "float")) for place, each in enumerate(values)}
    symbols = [ops.declare(name, "param", Type(dtype, each.shape)) for name, each in values.items()]
    graph = Graph(tuple(symbols), {"y": function(*symbols)})
    with np.errstate(all="ignore"):
        by_rule = evaluate(decompose(differentiate(graph, "y")), values)
        by_expansion = evaluate(differentiate(decompose(graph), "y"), values)
    return by_rule["y"], *([each[f"grad.{name}"] for name in values] for each in (by_rule, by_expansion))


@pytest.mark.parametrize("order", [0, 1, 2, 5, 10])
@pytest.mark.parametrize("kind", "jyik")
def test_bessel(kind, order):
    x = np.concatenate([np.geomspace(1e-6, 600, 200), np.linspace(1, 14, 53)])
    x = np.concatenate([x, -x, [0]]) if kind in "ji" else x
    value, *slopes = computed(lambda x: getattr(ops, f"bessel{kind}")(order, x), x)
    floor = 2e-13 if kind in "jy" else 0  # they have zeros
    np.testing.assert_allclose(value, getattr(scipy.special, f"{kind}v")(order, x), 2e-10, floor)
    for (slope,) in slopes:
        np.testing.assert_allclose(slope, getattr(scipy.special, f"{kind}vp")(order, x), 1e-8, 1e-11)


@pytest.mark.parametrize("order", [0, 1])
def test_bessel_functions_of_the_second_kind_end_at_zero(order):
    for op, pole in ((ops.bessely, -np.inf), (ops.besselk, np.inf)):
        np.testing.assert_equal(computed(lambda x, op=op: op(order, x), [-20, -1, 0])[0], [np.nan, np.nan, pole])


def test_an_order_that_is_learnt_has_no_derivative():
    with pytest.raises(FormulaError, match="whole number"):
        computed(ops.besselj, 1.0, 2.0)


def test_lambertw():
    x = np.concatenate([np.geomspace(1e-300, 1e300, 301), -np.geomspace(1e-20, 0.3678, 60), np.linspace(-0.36, 9, 99)])
    value, *slopes = computed(ops.lambertw, x)
    exact = np.array([float(mpmath.lambertw(each).real) for each in x])
    np.testing.assert_allclose(value, exact, 1e-13)
    for (slope,) in slopes:
        np.testing.assert_allclose(slope, exact / (x * (1 + exact)), 1e-11)
    ends = [-1, -1 / np.e, 0, np.inf]
    np.testing.assert_allclose(computed(ops.lambertw, ends)[0], [np.nan, -1, 0, np.inf], 1e-7)
    np.testing.assert_allclose(ops.lambertw.reference(np.array(ends)), [np.nan, -1, 0, np.inf])


def voigt(x, sigma, gamma):
    z = mpmath.mpc(x, abs(gamma)) / (abs(sigma) * mpmath.sqrt(2))
    return (mpmath.exp(-z * z) * mpmath.erfc(-1j * z)).real / (abs(sigma) * mpmath.sqrt(2 * mpmath.pi))


def test_voigt():
    points = [(x, *widths) for x in (0, 0.3, -2, 40) for widths in ((1, 1), (0.5, 1e-3), (1e-5, 2), (-3, -0.2))]
    value, *slopes = computed(ops.voigt, *np.transpose(points))
    with mpmath.workdps(50):
        exact = [float(voigt(*each)) for each in points]
        exact_slopes = [
            [float(mpmath.diff(voigt, each, by)) for each in points] for by in np.eye(3, dtype=int).tolist()
        ]
    np.testing.assert_allclose(value, exact, 1e-10)
    for found in slopes:
        np.testing.assert_allclose(found, exact_slopes, 1e-8, 1e-13)
    x = np.linspace(-5, 5, 21)
    for widths in ((0, 1), (1, 0)):
        np.testing.assert_allclose(
            computed(ops.voigt, x, *widths)[0], scipy.special.voigt_profile(x, *widths), 0, 1e-14
        )


@pytest.mark.parametrize(
    "function", [*(lambda x, op=op: op(1, x) for op in ops.BESSEL), ops.lambertw, lambda x: ops.voigt(x, 2.0, 0.5)]
)
def test_single_precision(function):
    x = np.geomspace(1e-3, 50, 80).astype(np.float32)
    np.testing.assert_allclose(computed(function, x, dtype="f32")[0], computed(function, x)[0], 3e-5, 1e-6)
