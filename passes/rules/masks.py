"""Follow a condition back through a case, and give each risky op a harmless operand where the case is not taken.

Differentiation sends a zero down each path that does not matter, and 0·inf is NaN.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import reduce

from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Shape
from mxjit.passes.rewrite import Site
from mxjit.passes.rules.algebra import whole_number
from mxjit.passes.rules.layout import REDUCTIONS, long_axes, padded_shape, squeezed
from mxjit.passes.rules.signs import is_noise, is_positive

OVERFLOWING = (ops.exp, ops.expm1, ops.sinh, ops.cosh)
# A point at which each op with a restricted domain has a finite value and slope.
HARMLESS = {
    **dict.fromkeys((ops.log, ops.sqrt, ops.div, ops.pow_, ops.gamma, ops.lgamma), 1.0),
    **dict.fromkeys((ops.log1p, ops.asin, ops.acos, ops.atanh, *OVERFLOWING), 0.0),
    ops.acosh: 2.0,
}
_OF_MATRICES = (ops.inverse, ops.det)
_COSTLY = (ops.contract, ops.get)
_PICKS = (ops.take, ops.scatter, ops.windows, ops.overlap)
# The guard of a root is two selections, so this looks behind two such guards.
MOST_SHARED_GUARDS = 4


def is_risky(node: Node) -> bool:
    """Whether a finite operand can make this node or its slope infinite or NaN."""
    if node.op is ops.scan:
        return any(map(is_risky, node.attrs["body"].nodes))
    if node.op not in HARMLESS:
        return node.op in _OF_MATRICES
    x = node.args[_risky_position(node)]
    if node.op is ops.pow_:
        safe = (whole_number(node.args[1]) or 0) > 0
    else:
        safe = node.op in (ops.log, ops.log1p, ops.sqrt, ops.div) and is_positive(x)
    return not (safe or is_noise(node)) and x.op is not ops.const


def _risky_position(node: Node) -> int:
    return int(node.op is ops.div or (node.op is ops.pow_ and node.args[0].op is ops.const))


def region_behind(roots: Sequence[Node], reach: int, site: Site, through: Callable[[Node], bool]) -> list[Node]:
    """The nodes of a kind through which gradients flow back from the roots, operands first.

    Masking makes a copy of what something else uses too. So behind such a value the region ends at a costly op, and
    at another case, or each of a stack of activations would span all before it. It passes a few guards of points.
    """
    inside: set[Node] = set()
    pending = deque((root, False, 0) for root in roots)
    while pending and len(inside) < reach:
        node, shared, guards = pending.popleft()
        shared = shared or (node in site.shared and node.op is not ops.scan)
        ends = node.op.derivative is ops.flat or (shared and node.op in _COSTLY)
        if shared and node.op is ops.select:
            guards += 1
            ends = guards > MOST_SHARED_GUARDS or not _tests_a_point(node.args[0])
        if node not in inside and not ends and through(node):
            inside.add(node)
            pending += [(arg, shared, guards) for arg in node.args]
    outside = {node for node in (*roots, *(arg for node in inside for arg in node.args)) if node not in inside}
    return walk(roots, stop=outside)


def _tests_a_point(condition: Node) -> bool:
    return any(test.op is ops.eq for test in (condition.args if condition.op is ops.and_ else [condition]))


class _Path:
    """The elements for which some nested conditions hold. The outermost path has no mask: it is all of them."""

    def __init__(self, mask: Node | None = None, parent: _Path | None = None) -> None:
        self.mask, self.parent = mask, parent
        self.sibling: _Path | None = None
        self._forks: dict[Node, tuple[_Path, _Path]] = {}

    def fork(self, condition: Node, holds: bool) -> _Path:
        if condition not in self._forks:
            tests = (ops.not_(condition), condition)
            no, yes = (_Path(ops.and_(self.mask, test) if self.mask else test, self) for test in tests)
            no.sibling, yes.sibling = yes, no
            self._forks[condition] = no, yes
        return self._forks[condition][holds]

    def join(self, paths: dict[_Path, None]) -> None:
        """Add this path to an ordered set of them, in which the two sides of a fork merge."""
        path = self
        while path.parent and path.sibling in paths:
            del paths[path.sibling]
            path = path.parent
        paths[path] = None


def masked(branches: Sequence[tuple[Node, bool]], condition: Node, region: Sequence[Node]) -> list[Node]:
    """Each branch, unchanged where `condition` has the truth value beside it, and harmless elsewhere."""
    everywhere = _Path()
    needed: defaultdict[Node, dict[_Path, None]] = defaultdict(dict)

    def mask_of(node: Node) -> Node | None:
        if everywhere in needed[node]:
            return None
        return reduce(ops.or_, [_any_into(path.mask, node.shape) for path in needed[node] if path.mask])

    for root, holds in branches:
        everywhere.fork(condition, holds).join(needed[root])
    for node in reversed(region):
        if node.op.elementwise:
            for path in [everywhere] if everywhere in needed[node] else needed[node]:
                for position, arg in enumerate(node.args):
                    chosen = node.op is ops.select and position > 0 and path is not everywhere
                    (path.fork(node.args[0], position == 1) if chosen else path).join(needed[arg])
        else:
            mask = mask_of(node)
            for position, arg in enumerate(node.args):
                behind = mask and _mask_of_operand(node, position, mask)
                (_Path(behind) if behind else everywhere).join(needed[arg])
    new: dict[Node, Node] = {}
    for node in region:
        args = [new.get(arg, arg) for arg in node.args]
        mask = mask_of(node) if is_risky(node) else None
        new[node] = _made_harmless(node, args, mask) if mask else node.rebuilt(args)
    return [new.get(root, root) for root, _ in branches]


def _made_harmless(node: Node, args: list[Node], mask: Node) -> Node:
    if node.op is ops.scan:
        loop = ops.Loop.opened(node, args)
        roots = masked([(root, True) for root in loop.roots], mask, loop.inner_nodes())
        return loop.with_roots(roots).results()[0].args[0]
    if node.op in _OF_MATRICES:
        whole = _mask_of_operand(node, 0, mask)
        across = ops.iota(size=args[0].shape[-1], dtype=node.dtype)
        identity = ops.indicator(ops.eq(ops.with_unit_axes(across, [1]), across), node.dtype)
        return node.rebuilt([ops.select(whole, args[0], identity)] if whole else args)
    position = _risky_position(node)
    args[position] = ops.select(mask, args[position], HARMLESS[node.op])
    return node.rebuilt(args)


def _any_into(mask: Node, shape: Shape) -> Node:
    """The mask for a value of this shape that is broadcast against it: true where any use of an element is."""
    lined_up = padded_shape(shape, mask.rank)[max(0, len(shape) - mask.rank) :]
    fitted = tuple(1 if own == 1 else dim for own, dim in zip(lined_up, mask.shape, strict=True))
    if fitted != mask.shape:
        mask = ops.lt(0.0, ops.unbroadcast(ops.indicator(mask, "f64"), fitted))
    return ops.reshaped(mask, fitted[max(0, mask.rank - len(shape)) :])


def _sees_other_rows(node: Node) -> bool:
    """What one row leaves unused, another may need. A user's function may take statistics of its batch."""
    if node.op is ops.scan:
        return any(map(_sees_other_rows, node.attrs["body"].nodes))
    return node.op in (ops.over_rows, ops.call)


def _mask_of_operand(node: Node, position: int, mask: Node) -> Node | None:
    """The elements of an operand that the masked ones of the result need. None stands for all.

    Where the op mixes elements that the mask tells apart, nearly all are needed, and looking further would not pay.
    """
    if _sees_other_rows(node):
        return None
    if not squeezed(mask.shape):
        return ops.reshaped(mask, ())
    operand, mask = node.args[position], ops.reshaped(mask, padded_shape(mask.shape, node.rank))
    varying = long_axes(mask.shape)
    if node.op in REDUCTIONS:
        return ops.with_unit_axes(mask, node.attrs["axes"])
    if node.op is ops.contract:
        *operands, result = ops.split_spec(node.attrs["spec"])
        labels = "".join(result[axis] for axis in varying)
        is_apart = set(labels) <= set(operands[position])
        return ops.aligned(ops.reshaped(mask, squeezed(mask.shape)), labels, operands[position]) if is_apart else None
    if node.op is ops.broadcast or (
        "axis" in node.attrs and node.attrs["axis"] not in varying and node.op not in _PICKS
    ):
        return mask
    if node.op is ops.transpose:
        return ops.transposed(mask, [node.attrs["order"].index(axis) for axis in range(node.rank)])
    if node.op is ops.reshape and squeezed(operand.shape) == squeezed(node.shape):
        sizes = (mask.shape[axis] for axis in long_axes(node.shape))
        return ops.reshaped(mask, [1 if dim == 1 else next(sizes) for dim in operand.shape])
    if node.op in (ops.reshape, ops.flip, ops.slice_, ops.concat, *_PICKS):
        # These only move elements, and their derivatives move them back.
        moved = node.op.derivative(
            ops.broadcast_to(ops.indicator(mask, "f64"), node.shape), node, *node.args, **node.attrs
        )
        share = moved if isinstance(moved, Node) else moved[position]
        return share and ops.lt(0.0, share)
    return None
