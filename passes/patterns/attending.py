"""A softmax of scaled, masked products that weighs a third operand."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterator, Sequence
from functools import reduce

import numpy as np

from mxjit.ir import ops
from mxjit.ir.graph import walk
from mxjit.ir.node import Node
from mxjit.ir.types import Array, N
from mxjit.passes.patterns import library
from mxjit.passes.patterns.views import Labels, View, can_merge, common, either_way, known, merged, scaled, without

MOST_MASKS = 4


def attended(node: Node, shared: Container[Node]) -> Node | None:
    result = View.of(node)
    first, second = result.factors()
    for weights, values in ((first.bare(shared), second), (second.bare(shared), first)):
        if weights.node.op is ops.softmax and weights.node not in shared:
            source = weights.labels[weights.node.attrs["axis"]]
            for scores, masks, scale in _readings(weights.operand(weights.node.args[0]), shared):
                return _attended(result, scores, values, source, masks, scale)
    return None


def is_causal_mask(node: Node) -> bool:
    """Or the opposite of one, and made from no input."""
    view = View.of(node)
    if len(view.long) != 2 or any(each.op is ops.input_ for each in walk([node])):
        return False
    masks = [view, View(ops.not_(node), view.labels)] if node.dtype == "bool" else [_as_truth(view)]
    return any(_is_causal(mask, *axes) for mask in masks for axes in (view.long, view.long[::-1]))


def _readings(
    scores: View, shared: Container[Node], masks: Sequence[View] = (), scale: float = 1.0
) -> Iterator[tuple[View, Sequence[View], float]]:
    """The scores as a product, the masks on it and its scale. A mask is added, or is true for what is kept."""
    scores = scores.bare(shared)
    while scores.node not in shared and (found := scaled(scores.node)) and 0 < found[1] < math.inf:
        scores, scale = scores.operand(found[0]).bare(shared), scale * found[1]
    node = scores.node
    if node in shared or len(masks) > MOST_MASKS:
        return
    if node.op is ops.contract:
        yield scores, masks, scale
    for kept, other in (*either_way(node, ops.add), *_selections(node)):
        if kept.shape == node.shape:
            mask = _as_truth(scores.operand(other))
            mask = mask if scale == 1 or mask.node.dtype == "bool" else View(mask.node * scale, mask.labels)
            yield from _readings(scores.operand(kept), shared, [*masks, mask], scale)


def _selections(node: Node) -> list[tuple[Node, Node]]:
    """If the node is -∞ in places: what it is elsewhere, and where that is."""
    if node.op is not ops.select:
        return []
    condition, then, otherwise = node.args
    branches = [(then, otherwise, condition), (otherwise, then, ops.not_(condition))]
    return [(kept, where) for kept, other, where in branches if ops.value_of(other) == -math.inf]


def _attended(
    result: View, scores: View, values: View, source: Hashable, masks: Sequence[View], scale: float
) -> Node | None:
    query, key = sorted(scores.factors(), key=lambda factor: source in factor.labels)
    sizes = result.sizes | values.sizes | query.sizes | key.sizes
    stack = sorted(common(common(scores.long, query.labels), key.labels), key=lambda label: sizes[label] != N)
    rows, width = without(scores.long, key.labels), without(query.labels, scores.labels)
    columns = without(values.long, scores.labels)
    is_summed = without(scores.long, query.labels) == without(scores.long, result.labels) == [source]
    if not (is_summed and rows and width and columns) or without(scores.long, values.labels) != rows:
        return None
    # The query's other axes are heads that share their keys. Any choice is right, and this one finds causality.
    target = max(reversed(rows), key=lambda row: (isinstance(sizes[row], str), sum(row in m.long for m in masks)))
    lead = [stack[:1], stack[1:] + without(rows, [target]), [target]]
    if not can_merge(sizes, [*lead, width, columns]):
        return None
    causal = len(masks) == 1 and _is_causal(masks[0], target, source)
    mask = [] if causal or not masks else [_combined(masks, scores, [*lead, [source]])]
    if mask and (entries := known(mask[0])) is not None and not _kept(entries).any(-1).all():
        return None  # a kernel would give zeros where the softmax is NaN
    operands = (
        query.grouped([*lead, width]),
        key.grouped([*lead[:2], [source], width]),
        values.grouped([*lead[:2], [source], columns]),
    )
    return result.from_groups(library.attention(*operands, *mask, scale=scale, causal=causal), [*lead, columns])


def _as_truth(mask: View) -> View:
    """Adding 0 or -∞ is keeping or dropping."""
    mask = mask.bare()
    zeros = [where for kept, where in _selections(mask.node) if ops.value_of(kept) == 0]
    return mask.operand(zeros[0]) if zeros else mask


def _combined(masks: Sequence[View], scores: View, groups: Sequence[Labels]) -> Node:
    def grouped(mask: View) -> Node:
        """An axis can broadcast only as a whole."""
        present = [label for group in groups if common(group, mask.long) for label in group]
        lined_up = mask.grouped([[label] for label in present])
        whole = ops.broadcast_to(lined_up, [scores.sizes[label] for label in present])
        sizes = View(whole, present).sizes
        return ops.reshaped(whole, [merged([sizes.get(label, 1) for label in group]) for group in groups])

    truths = [grouped(mask) for mask in masks if mask.node.dtype == "bool"]
    numbers = [grouped(mask) for mask in masks if mask.node.dtype != "bool"]
    if truths and numbers:
        return ops.select(reduce(ops.and_, truths), reduce(ops.add, numbers), -math.inf)
    return reduce(ops.and_ if truths else ops.add, truths or numbers)


def _is_causal(mask: View, target: Hashable, source: Hashable) -> bool:
    if set(mask.long) != {target, source}:
        return False
    matrix = known(mask.grouped([[target], [source]]))
    if matrix is not None:
        is_plain = matrix.dtype == bool or not matrix[_kept(matrix)].any()
        return is_plain and np.array_equal(_kept(matrix), np.tri(*matrix.shape, dtype=bool))
    mask = mask.bare()
    is_inverted = mask.node.op is ops.not_
    test = mask.operand(mask.node.args[0]).bare() if is_inverted else mask
    if test.node.op not in (ops.le, ops.lt):
        return False
    low, high = (test.operand(arg) for arg in test.node.args[:: -1 if is_inverted else 1])
    first, last = _offset(low, source), _offset(high, target)
    if first is None or last is None:
        return False
    return 0 < last - first <= 1 if (test.node.op is ops.lt) != is_inverted else 0 <= last - first < 1


def _offset(view: View, label: Hashable) -> float | None:
    """The number from which this value counts up along an axis, if that is what it does."""
    view = view.bare()
    if view.node.op is ops.iota:
        return 0.0 if view.labels[0] == label else None
    for counter, step in either_way(view.node, ops.add):
        if (number := ops.value_of(step)) is not None and (start := _offset(view.operand(counter), label)) is not None:
            return start + number
    return None


def _kept(mask: Array) -> Array:
    return mask if mask.dtype == bool else np.asarray(mask != -np.inf)
