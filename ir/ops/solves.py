"""Ops whose result is defined by equations. `passes/solves` builds and differentiates them.

Each solves many problems. Every operand starts with as many axes as the first has in all, and those broadcast. A body
is written for one problem and is always in f64: it takes what the method varies, and then the other operands.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

import numpy as np

from mxjit.ir.errors import InvalidIR
from mxjit.ir.graph import Graph
from mxjit.ir.node import Node, op
from mxjit.ir.ops import traits
from mxjit.ir.ops.arithmetic import float_dtype
from mxjit.ir.ops.layout import reshaped
from mxjit.ir.solving.adjoint import pulled_back
from mxjit.ir.solving.arrays import on_host, per_problem, placed
from mxjit.ir.solving.bodies import Binder, bind_numpy, over_problems
from mxjit.ir.solving.jobs import Jobs, plan_jobs
from mxjit.ir.solving.roots import find_roots
from mxjit.ir.solving.stepping import Accuracy, Solution, integrate
from mxjit.ir.types import Array, Dim, N, Shape, Type, broadcast_shapes, is_fixed

MOST_STEPS: Final = 10**7
# The least `rtol`: what f64 can meet, and what is worth meeting for results of less precision.
FINEST_RTOL: Final = 1e-13
FINEST_NARROW_RTOL: Final = 1e-6
# Where the right side reads the time, a job takes at least this many steps, or it might never see a pulse.
FEWEST_FORCED_STEPS: Final = 16
# The implicit method inverts a dense matrix at each step.
MOST_IMPLICIT_STATES: Final = 256
# They loop, draw, mix the rows or call the user's code.
NOT_IN_BODIES: Final = ("scan", "solve_back", "uniform", "over_rows", "user.call")


def _problems(name: str, first: Type, others: Sequence[Type], inputs: Sequence[Node]) -> Shape:
    """The leading axes of the result, if the other operands fit these inputs of the body."""
    lead = len(first.shape)
    float_dtype(first, *others)
    if [Type("f64", each.shape[lead:]) for each in others] != [node.type for node in inputs] or any(
        len(each.shape) < lead for each in others
    ):
        raise InvalidIR(f"the body of {name} does not fit its operands")
    return broadcast_shapes(first.shape, *(each.shape[:lead] for each in others))


def _check_body(body: Graph, outputs: Mapping[str, Type]) -> None:
    if {name: node.type for name, node in body.outputs.items()} != outputs:
        raise InvalidIR(f"a body must give {', '.join(f'{name}: {type}' for name, type in outputs.items())}")
    if any(node.op.name in NOT_IN_BODIES or not is_fixed(node.shape) for node in body.nodes):
        raise InvalidIR(f"a body has fixed sizes, and none of {', '.join(NOT_IN_BODIES)}")


def _solve_type(time: Type, origin: Type, *others: Type, body: Graph, states: Any, **accuracy: float) -> Type:
    clock, state, modes = (node.type for node in body.inputs[:3])
    is_state = state.dtype == "f64" and state.shape[1:] == (sum(size for _, size in states),)
    if clock != Type("f64") or not is_state or modes.dtype != "f64" or len(origin.shape) != len(time.shape):
        raise InvalidIR("the body of solve must start with the time, the state and the modes")
    outputs = {"start": state, "slope": state}
    if "guards" in body.outputs:
        outputs |= {"guards": Type("f64", body.outputs["guards"].shape[:1] or (1,)), "modes": modes, "restart": state}
    _check_body(body, outputs)
    return Type(time.dtype, _problems("solve", time, [origin, *others], body.inputs[3:]) + state.shape)


def _one_more_axis(node: Node, args: Sequence[Node], size: Dim) -> Node:
    """What is the same for the whole stack stays one, which is how entries come to share a solve."""
    pairs = zip(args, node.args, strict=True)
    return node.rebuilt([arg if traits.is_stacked(arg, one) else reshaped(arg, (1, *arg.shape)) for arg, one in pairs])


def _is_state(state: Any) -> bool:
    return type(state) is tuple and tuple(map(type, state)) == (str, int) and state[1] > 0


_BODY: Final[dict[str, Callable[[Any], bool]]] = {"body": lambda body: type(body) is Graph}
_ACCURACY: Final[dict[str, Callable[[Any], bool]]] = {
    "rtol": lambda rtol: traits.is_float(rtol) and 0 < rtol < 1,
    "atol": lambda atol: traits.is_float(atol) and 0 <= atol < math.inf,
    "steps": lambda steps: traits.is_count(steps) and steps <= MOST_STEPS,
}


@op(
    _solve_type,
    batching=_one_more_axis,
    cost=traits.pass_over_result,
    attributes={**_BODY, **_ACCURACY, "states": lambda states: type(states) is tuple and all(map(_is_state, states))},
)
def solve(time: Array, *operands: Array, **attrs: Any) -> Any:
    """The state of an initial-value problem at a time, or NaN if `steps` steps cannot reach it.

    The first of the other operands is the origin: the time of the start. The body takes the time, the state and the
    modes before them. It gives the `start` and the `slope`. If the slope switches, it also gives the `guards`, which
    are not negative while the modes hold; the `modes` at a time and state; and the state at the `restart` after a
    switch. `states` names the parts of the state's last axis, for messages.
    """
    return states_at(*solved(bind_numpy, time, operands, varying(time, operands), attrs))


def _solve_back_type(time: Type, cotangent: Type, *others: Type, body: Graph, **accuracy: float) -> Type:
    lead = len(time.shape)
    problems = broadcast_shapes(*(each.shape[:lead] for each in (time, cotangent, *others)))
    shapes = [node.shape for node in body.outputs.values()][3:]
    shares = (problems + shape[1:] if N in shape else (1,) * lead + shape for shape in shapes)
    return Type("tuple", parts=(cotangent, *(Type(float_dtype(time, cotangent, *others), shape) for shape in shares)))


@op(_solve_back_type, cost=traits.free, attributes={**_BODY, **_ACCURACY})
def solve_back(time: Array, cotangent: Array, *operands: Array, **attrs: Any) -> Any:
    """For a solve without switches, the cotangent of its start, and those that some operands get through its slope.

    This body is written for N problems, so that an operand that they share gets one sum. It takes the time, the state
    and its cotangent first. It gives the `start`, the `slope`, the slopes of state and cotangent on the way `back`, and
    then the slope's cotangent for each of those operands.
    """
    return solved_back(bind_numpy, time, cotangent, operands, attrs)


def _root_type(guess: Type, *others: Type, body: Graph) -> Type:
    _check_body(body, {"residual": body.inputs[0].type})
    return Type(guess.dtype, _problems("root", guess, [guess, *others], body.inputs))


@op(_root_type, batching=_one_more_axis, cost=traits.pass_over_result, attributes=_BODY)
def root(guess: Array, *operands: Array, body: Graph) -> Any:
    """A number near the guess at which the body's `residual` changes sign, or NaN if none is found."""
    return rooted(bind_numpy, guess, operands, varying(guess, operands), body)


SOLVES: Final = (solve, solve_back, root)

# How they run, on NumPy's arrays or on torch's tensors.


def varying(first: Any, operands: Sequence[Any]) -> tuple[bool, ...]:
    """Which operands, be they nodes or arrays, differ from problem to problem."""
    return tuple(any(size != 1 for size in each.shape[: len(first.shape)]) for each in operands)


def accuracy_of(attrs: Mapping[str, Any], itemsize: int) -> Accuracy:
    """For results whose numbers have this many bytes."""
    body, rtol = attrs["body"], max(attrs["rtol"], FINEST_RTOL if itemsize >= 8 else FINEST_NARROW_RTOL)
    time, state = body.inputs[:2]
    longest = 1 / FEWEST_FORCED_STEPS if body.users[time] else 1.0
    return Accuracy(rtol, attrs["atol"], attrs["steps"], longest, state.shape[-1] <= MOST_IMPLICIT_STATES)


def solved(
    bind: Binder, time: Any, operands: Sequence[Any], varies: tuple[bool, ...], attrs: Mapping[str, Any]
) -> tuple[Jobs, Solution]:
    wide = [in_f64(each) for each in operands]
    jobs = plan_jobs(on_host(in_f64(time)), [on_host(each) for each in wide])
    graph = over_problems(attrs["body"], (True, True, True, *varies))
    fixed = [per_problem(each, own, jobs.problem_shape, jobs.problem) for each, own in zip(wide, varies, strict=True)]
    system = _system(bind, graph, list(graph.outputs), fixed, len(jobs.problem))
    return jobs, integrate(system, jobs, accuracy_of(attrs, time.itemsize))


def states_at(jobs: Jobs, solution: Solution) -> Any:
    return solution.values[jobs.places].reshape(jobs.shape + tuple(solution.values.shape[1:]))


def solved_back(
    bind: Binder, time: Any, cotangent: Any, operands: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[Any, ...]:
    body, shape = attrs["body"], tuple(cotangent.shape[: time.ndim])
    count, names = math.prod(shape), tuple(body.outputs)
    fixed = _for_every_problem(operands, [N in node.shape for node in body.inputs[3:]], shape)
    origins, times = (np.broadcast_to(on_host(in_f64(each)), shape).ravel() for each in (operands[0], time))
    system, shares = _system(bind, body, names[:3], fixed, count), bind(body, names[3:], fixed, count)
    flat = in_f64(cotangent).reshape(count, *cotangent.shape[len(shape) :])
    with np.errstate(all="ignore"):
        found = pulled_back(system, shares, flat, origins, times, accuracy_of(attrs, time.itemsize))
    shapes = [body.inputs[2].shape, *(body.outputs[name].shape for name in names[3:])]
    return tuple(
        each.reshape(shape + own[1:] if N in own else (1,) * len(shape) + own)
        for each, own in zip(found, shapes, strict=True)
    )


def rooted(bind: Binder, guess: Any, operands: Sequence[Any], varies: tuple[bool, ...], body: Graph) -> Any:
    shape = np.broadcast_shapes(*(each.shape[: guess.ndim] for each in (guess, *operands)))
    fixed = _for_every_problem(operands, varies, shape)
    residual = bind(over_problems(body, (True, *varies)), ("residual",), fixed, math.prod(shape))
    guesses = np.broadcast_to(on_host(in_f64(guess)), shape).ravel()
    return placed(find_roots(lambda x: on_host(residual(placed(x, guess))[0]), guesses).reshape(shape), guess)


def in_f64(array: Any) -> Any:
    return array.double() if hasattr(array, "double") else np.asarray(array, np.float64)


def _for_every_problem(operands: Sequence[Any], varies: Sequence[bool], shape: tuple[int, ...]) -> list[Any]:
    every = np.arange(math.prod(shape))
    return [per_problem(in_f64(each), own, shape, every) for each, own in zip(operands, varies, strict=True)]


def _system(
    bind: Binder, graph: Graph, names: Sequence[str], fixed: Sequence[Any], count: int
) -> dict[str, Callable[..., Any]]:
    def first_of(function: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
        return lambda *moving: function(*moving)[0]

    return {name: first_of(bind(graph, (name,), fixed, count)) for name in names}
