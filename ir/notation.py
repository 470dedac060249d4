"""Ops that exist only between lowering and shape inference, since their meaning depends on shapes.

A value here has a shape of its own and may also depend on indices: `W_{ij} x_j` is a scalar that depends on `i` and
`j`. Elementwise ops from `ops` mix freely with these. Every node has the type UNKNOWN.
"""

from __future__ import annotations

from itertools import islice
from typing import Any

from mxjit.ir import ops
from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Role
from mxjit.ir.node import Node, Op, op
from mxjit.ir.types import UNKNOWN


def _notation(name: str) -> Op:
    def reference(*args: Any, **attrs: Any) -> Any:
        raise InvalidIR(f"{name} has no meaning before shape inference")

    return op(lambda *types, **attrs: UNKNOWN, name=f"notation.{name}")(reference)


def symbol(name: str, role: Role) -> Node:
    return ops.declare(name, role, UNKNOWN)


# (*factors, sign): a run of factors joined by one of " ", "·", "*", "×", "@" and "⊙". It becomes the two below, or mul.
product = _notation("product")
# (a, b): as NumPy's matmul.
matmul = _notation("matmul")
outer = _notation("outer")
# (base, exponent): elementwise, except on a matrix.
power = _notation("power")
# (x): swaps the last two axes, and makes a vector a row. If `listed`, as in [a, b]ᵀ, it may only spell a column.
transposed = _notation("transposed")
# (x, function): inverse, det, trace, diag or flatten.
matrix = _notation("matrix")
# (x, squared): what `|x|` or `|x|²` is of a whole value: the absolute value, the norm or the determinant.
magnitude = _notation("magnitude")
# (x, function, axis, keep): sum, mean, var, prod, max, min, logsumexp or norm, over an axis or by default. A var
# also has NumPy's `correction`.
collapse = _notation("collapse")
# (x, [index], function, axis, eps): softmax, log_softmax, normalize, cumsum or top (with `k`), along an axis or an
# index. With `if_scalar`, the index applies only where x has no axis.
along = _notation("along")
# (function): the identity matrix, or a vector of ones, of whatever size fits.
filled = _notation("filled")
# (x, start, stop, axis, [parts]): a run of entries, or of so many equal parts of the axis, counted as in Python.
sliced = _notation("sliced")
# (*items, separator, [axis]): a concatenation, or the rows of a matrix.
joined = _notation("joined")
# (*parts, axis): one entry of each part in turn.
interleaved = _notation("interleaved")
# (table, position, [mask]): the row for each of the position's numbers, counted from 0. A `mask` has an axis or two.
lookup = _notation("lookup")

# (name, hidden): a named size, as a number. A layer's own is `hidden`: it is never taken from the target.
size = _notation("size")
# (x, axis): the length of an axis, as a number.
length = _notation("length")
# (x, *sizes): x, which is declared to have this shape.
shaped = _notation("shaped")

# (x, *sizes): the entries of x, in their order, in this shape.
reshaped = _notation("reshaped")
# ([first, last], name, kind, first): a whole number that a reduction ("sum"), a left side ("free") or a recurrence
# ("time") runs over. Without operands it is open: it ends where the arrays that it reads do. Bounds may depend on other
# indices; the range then covers every case, and the reduction carries the mask.
index = _notation("index")
# (index): how many values it takes.
count = _notation("count")
# (x, *positions, [firsts, padded]): entries along the leading axes. A position is linear in indices and sizes. With
# `firsts`, each axis starts at that position, and only a `padded` read may fall outside it. Without, the reads decide
# where an axis starts and how long it is, and a negative number counts from the end. A read of `first_rows` lets its
# array be longer than it reaches.
element = _notation("element")
# (body, *indices, function): sum, prod, max or min.
reduce = _notation("reduce")
# (body, *indices, [steps]): the array whose leading axes are the indices. With `steps`, reading has added them.
tabulate = _notation("tabulate")

# (time, state, lag, rank): a state's value some steps earlier.
previous = _notation("previous")
# (time, *values, *starts, states, lags, reverse): each state's value at this step, then `lag` starts for each, the
# nearest first.
recurrence = _notation("recurrence")
# (recurrence, state): one state at every step.
history = _notation("history")

# ([lower, upper], name, kind): a real number that an "integral" or a "root" runs over, or the "time" of a system.
variable = _notation("variable")
# (body, variable)
integral = _notation("integral")
# (body, variable): the value of the variable, near zero or the middle of its range, at which the body is zero.
root = _notation("root")
# (time, state, rank): a state as its system's equations see it.
current = _notation("current")
# (time, origin, *currents, *rates, *starts, rtol, atol): differential equations. A tolerance may be None.
system = _notation("system")
# (system, time, state): one state at one time.
solution = _notation("solution")

BINDERS = (integral, root)
STATES = (previous, current)

# (x, weights): the weights applied to the last axis of x, as in nn.Linear.
linear = _notation("linear")
# (x): a sequence, in which a vector is as many steps of one feature.
steps = _notation("steps")
# (x, kernel, [bias], dims, size, stride, padding, dilation, groups, transposed, output_padding): dims is 1 for (steps,
# channels), 2 for (channels, height, width), and 0 to go by the rank of x. Without a size, the kernel gives it. A
# number in place of the bias only says how many channels the result has.
convolve = _notation("convolve")
# (x, function, dims, size, stride, padding): max or mean. Without a size, over all positions.
pool = _notation("pool")
# (x, mean, variance, [scale, shift], eps, momentum)
batch_norm = _notation("batch_norm")
# (x, [scale, shift], groups, eps): without groups, each channel is one.
group_norm = _notation("group_norm")
# (x, heads, groups): (steps, features) to (heads, steps, features of a head), or to (heads of a group, groups, …).
split_heads = _notation("split_heads")
# (x): the parts along the leading axes, side by side along the last.
merge_heads = _notation("merge_heads")
# (scores): -inf where a step would see a later one.
causal = _notation("causal")
# (x, heads, base, halves): each pair of a head's features, turned by an angle that grows with the step.
rotary = _notation("rotary")

# (x, rate, stream)
dropout = _notation("dropout")
# (*sizes, function, stream): a standard normal or uniform draw.
noise = _notation("noise")
# (): 1 in training, else 0.
training = _notation("training")
# (*operands, function, [rank]): the user's own function. A hint under its name has its shape, else the first operand.
call = _notation("call")

# The options of a plain convolution.
CONVOLUTION = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "transposed": False, "output_padding": 0}


def equations_of(node: Node) -> dict[str, tuple[Node, ...]]:
    """For each state of a system: itself, its rate and its start."""
    parts, count = node.args[2:], (len(node.args) - 2) // 3
    return {state.attrs["state"]: parts[place::count] for place, state in enumerate(parts[:count])}


def sources_of(node: Node) -> dict[str, tuple[Node, ...]]:
    """What a recurrence or a system makes each state from: its next value or its rate, and then its starts."""
    if node.op is not recurrence:
        return {state: parts[1:] for state, parts in equations_of(node).items()} if node.op is system else {}
    starts = iter(node.args[1 + len(node.attrs["states"]) :])
    each = zip(node.attrs["states"], node.args[1:], node.attrs["lags"], strict=False)
    return {state: (value, *islice(starts, lags)) for state, value, lags in each}
