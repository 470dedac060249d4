"""The tanh form of GELU, which papers write out."""

from __future__ import annotations

import math
from collections.abc import Container

import numpy as np
from numpy.polynomial import polynomial

from mxjit.ir import ops
from mxjit.ir.node import Node
from mxjit.ir.types import NUMPY_DTYPES, Array
from mxjit.passes.patterns import library
from mxjit.passes.rules.algebra import product_of, whole_number

DEPTH = 8


def gated(node: Node, shared: Container[Node]) -> Node | None:
    """In canonical form it is x·σ(ax + bx³). Its constants may be written out, to as many digits as the dtype has."""
    product = product_of(node)
    if product.scale != 1 or [power for _, power in product.powers] != [1, 1]:
        return None
    for (gate, _), (x, _) in (product.powers, product.powers[::-1]):
        if gate.op is ops.sigmoid and gate not in shared and x.shape == node.shape:
            found, tolerance = _coefficients(gate.args[0], x), 4 * float(np.finfo(NUMPY_DTYPES[node.dtype]).eps)
            if found.shape == library.GELU_LOGIT.shape and np.allclose(found, library.GELU_LOGIT, tolerance, 0):
                return library.gelu_tanh(x)
    return None


def _coefficients(node: Node, x: Node, depth: int = DEPTH) -> Array:
    """Those of the node as a polynomial in x, lowest first, or NaN."""
    if node is x or node.op is ops.const:
        return np.array([0.0, 1.0] if node is x else [node.attrs["value"]])
    power = whole_number(node.args[1]) if node.op is ops.pow_ else None
    if not depth or not (node.op in (ops.add, ops.mul) or power in (2, 3)):
        return np.array([math.nan])
    left, right = (_coefficients(arg, x, depth - 1) for arg in node.args)
    combine = polynomial.polyadd if node.op is ops.add else polynomial.polymul
    return np.asarray(polynomial.polypow(left, power) if power else combine(left, right))
