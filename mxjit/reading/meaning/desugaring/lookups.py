"""A subscript that is data picks a row: `E[x]`, `E_{x_t}`, `p_u`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from typing import Any

from mxjit.language import tree
from mxjit.reading.meaning.references import call_of, product_of, rewritten, sum_of, word_of
from mxjit.reading.meaning.scripts import label_names
from mxjit.reading.names import COUNTERS
from mxjit.reading.options import Options
from mxjit.reading.rules import STRUCTURE, guess, recording, rule

_LABELS = ("y", "target", "label")


def with_lookups(formula: tree.Formula, options: Options) -> tree.Formula:
    if options.measured:
        equations = tuple(replace(each, right=_with_factors(each.right, options)) for each in formula.equations)
        formula = replace(formula, equations=equations)
    reader = _Lookups(formula, options)
    subscripts = (node for each in formula.equations for node in tree.walk(each.right) if type(node) is tree.Subscript)
    for node in subscripts:
        for part in reader.picking_parts(node):
            reader.pickers[tree.name_of(node.base)].add(_stem(part))
        reader.column_of_numbers_in_name(node)
    if not reader.pickers:
        return formula
    equations = tuple(replace(each, right=reader.read(each.right)) for each in formula.equations)
    declarations = tuple(
        reader.declared_table(symbol, each) for each in formula.declarations for symbol in each.symbols
    )
    return replace(formula, equations=equations, declarations=declarations)


def with_bracketed_factors(formula: tree.Formula, scalars: Set[str], measured: Iterable[str]) -> tree.Formula:
    """To show a formula as it was read: `k[ATP]` is a product, where k is one of `scalars`."""
    others = {name for node in tree.walk(formula) if (name := tree.name_of(node))} - scalars
    with recording():
        options = Options(tuple(others), measured=frozenset(measured))
        equations = tuple(replace(each, right=_with_factors(each.right, options)) for each in formula.equations)
    return replace(formula, equations=equations)


def _with_factors(node: Any, options: Options) -> Any:
    inner = node.base if isinstance(node, tree.Power) else node
    node = tree.map_children(node, lambda child: _with_factors(child, options))
    match inner:
        case tree.Subscript(base, _, parts, bracketed=True) if tree.name_of(base) not in options.named:
            if parts and all(tree.name_of(part) in options.measured for part in parts):
                if isinstance(node, tree.Power):  # it raises the last bracket alone
                    return product_of(" " * len(parts), (base, *parts[:-1], replace(node, base=parts[-1])), node.span)
                return _measurement_is_factor(node)
    return node


@rule(STRUCTURE, "y = k[ATP]", "y = k ATP", leaves="y = k/[ATP]", headers=["ATP", "y"], measured=["ATP"])
def _measurement_is_factor(node: tree.Subscript) -> Any:
    """Square brackets around a column of measurements are a factor. Around labels, they pick an entry."""
    name = tree.name_of(node.indices[0])
    guess(f"[{name}] is a factor, since {name} holds measurements", "list it in read's categories to group", node.span)
    return product_of(" " * len(node.indices), (node.base, *node.indices), node.span)


@dataclass
class _Lookups:
    formula: tree.Formula
    options: Options

    def __post_init__(self) -> None:
        equations, options = self.formula.equations, self.options
        arguments = (
            name for each in equations if isinstance(each.left, tree.Signature) for name in each.left.arguments
        )
        self.data = {
            *(options.inputs or ()),
            *options.columns,
            *options.labels,
            *filter(None, map(tree.name_of, arguments)),
        }
        self.defined = {tree.name_of(each.left) for each in equations if each.left}
        self.arrays = {_stem(each.left) for each in equations if each.left}
        self.declared = {name for each in self.formula.declarations for name in map(tree.name_of, each.symbols)}
        totals = [node for node in tree.walk(self.formula) if isinstance(node, tree.Reduction)]
        # The y of `Σ_{j ≠ y}` is the label, and no second index.
        self.data |= {each.index for total in totals if total.implied for each in total.ranges} & {*_LABELS}
        self.bound = {each.index for total in totals for each in total.ranges} - self.data
        on_left = set().union(*(label_names(part) for each in equations for part in getattr(each.left, "indices", ())))
        self.columns = options.headers.keys() - on_left
        self.values = set().union(*(label_names(rewritten(each.right, _without_condition)) for each in equations))
        # What picks the rows of each table.
        self.pickers: dict[str | None, set[str | None]] = defaultdict(set)

    def picking_parts(self, node: tree.Subscript) -> list[tree.Expr]:
        name, options = tree.name_of(node), self.options
        if node.label in self.data and node.indices != _by_word(node).indices:  # a word, as in `b_{user}`
            return self.picking_parts(_by_word(node))
        is_value = name in options.values or name in self.defined or options.shapes.get(name or "") == ()
        if name and is_value and not node.bracketed:
            return []
        parts = [part for part in node.indices if self._is_data(part, node)]
        are_apart = (
            node.commas or node.bracketed or all(part in parts or word_of(part) in COUNTERS for part in node.indices)
        )
        return parts if are_apart else []

    def _is_data(self, part: tree.Expr, node: tree.Subscript) -> bool:
        stem = _stem(part)
        if node.bracketed and not stem:  # as in E[x + 1]
            return not label_names(part).isdisjoint(self.data | {"x"} | self.options.headers.keys())
        if not stem or stem in self.bound:
            return False
        if node.bracketed:
            return stem in self.data | self.arrays | self.columns or stem not in COUNTERS
        is_only_here = stem not in self.values and tree.name_of(part) not in self.values
        if isinstance(part, tree.Subscript):
            has_index = any(word_of(each) in COUNTERS for each in part.indices) or part.label is None
            return has_index and is_only_here and stem not in self.arrays
        picks_from_value = tree.name_of(node.base) in self.defined - self.values and stem in _LABELS
        return is_only_here and (stem in self.data or picks_from_value)

    @rule(STRUCTURE, "y = a_{Tree} x", "y = `a_Tree` x", leaves="y = a_{Tree} Tree", headers=["Tree", "x", "y"])
    def column_of_numbers_in_name(self, node: tree.Subscript) -> None:
        """A subscript that names a column of numbers is part of a name. Square brackets look the column up."""
        name, word = tree.name_of(node), node.label or ""
        is_column = word[2:] and word in self.options.headers.keys() - self.data - self.values - self.defined
        if name and is_column and not node.bracketed and name not in self.options.known | self.defined:
            otherwise = f"write {tree.name_of(node.base)}[{word}] for one for each value of the column {word}"
            guess(f"{name} is one parameter", otherwise, node.span, warn=True)

    def declared_table(self, symbol: tree.Expr, declaration: tree.Declaration) -> tree.Declaration:
        """`p_u ∈ ℝ^f` gives the shape of each row."""
        if isinstance(symbol, tree.Subscript) and symbol.indices and list(symbol.indices) == self.picking_parts(symbol):
            sizes = (*[tree.Dots()] * len(symbol.indices), *declaration.sizes)
            return replace(declaration, symbols=(self._subscript_is_data(symbol, symbol.indices[0]),), sizes=sizes)
        return replace(declaration, symbols=(symbol,))

    def read(self, node: Any) -> Any:
        if isinstance(node, tree.Reduction) and node.condition:
            node = self._with_labels_counted(node)
        parts = self.picking_parts(node) if isinstance(node, tree.Subscript) else []
        if not parts:
            return tree.map_children(node, self.read)
        node = _by_word(node) if node.label in self.data else node
        value = self.read(self._subscript_is_data(node, parts[0]))
        waiting: list[tree.Expr] = []
        for part in node.indices:
            if part in parts:
                value, waiting = call_of("lookup", _at(value, waiting, node), self.read(part), span=node.span), []
            else:
                waiting.append(part)
        return _at(value, waiting, node)

    def _with_labels_counted(self, total: tree.Reduction) -> tree.Reduction:
        """In `Σ_{j ≠ y} s_j - s_y`, y counts from 0 wherever j starts."""
        pickers = set().union(*self.pickers.values())
        ranges = tuple(each for each in total.ranges if not (total.implied and each.index in pickers & self.data))

        def counted(node: Any) -> Any:
            if isinstance(node, tree.Symbol) and node.name in pickers and ranges:
                return sum_of([("+", node), ("+", ranges[0].lower or tree.Number(1.0, span=node.span))], node.span)
            return node if isinstance(node, tree.Subscript) else tree.map_children(node, counted)

        return replace(total, ranges=ranges, condition=counted(total.condition))

    @rule(
        STRUCTURE,
        "y = b_u + b_i",
        "y = `b_u`[u] + `b_i`[i]",
        leaves="y = b_u u + i",
        inputs=["u", "i"],
        task={"levels": {"u": 3, "i": 4}},
    )
    def _subscript_is_data(self, node: tree.Subscript, part: tree.Expr) -> tree.Expr:
        """A subscript that is an input, and is used as nothing else, picks a row. `b_u` and `b_i` are two tables."""
        table, picker = tree.name_of(node.base), _stem(part)
        is_stated = table in {*self.options.shapes, *self.declared}
        if node.bracketed and picker in self.values - self.data - self.arrays and not is_stated:
            chosen = f"{picker} picks an entry of {table or 'a value'}, though it is also used as a number"
            guess(
                chosen, "put · before the bracket for a product, or name it in inputs to confirm", node.span, warn=True
            )
        if node.bracketed:
            return node.base
        is_whole = table in {*self.options.known, *self.declared, *self.arrays, *self.values}
        if table and not is_whole and (len(self.pickers[table]) > 1 or f"{table}_{picker}" in self.options.shapes):
            guess(f"{table}_{picker} is a table of its own", f"write {table}[{picker}] to share one", node.span)
            return tree.Symbol(f"{table}_{picker}", span=node.base.span)
        guess(f"{picker} picks a row of {table or 'its value'}, counted from 0", "spell a label otherwise", node.span)
        return node.base


def _without_condition(node: Any) -> Any:
    return replace(node, condition=None) if isinstance(node, tree.Reduction) else node


def _by_word(node: tree.Subscript) -> tree.Subscript:
    return replace(node, indices=(tree.Symbol(node.label or "", span=node.span),))


def _stem(node: tree.Node) -> str | None:
    while isinstance(node, tree.Subscript) and not (node.label or "").isdecimal():
        node = node.base
    return tree.name_of(node)


def _at(array: tree.Expr, positions: list[tree.Expr], like: tree.Subscript) -> tree.Expr:
    words = list(map(word_of, positions))
    label = "".join(filter(None, words)) if all(words) else None
    return replace(like, base=array, label=label, indices=tuple(positions), commas=True) if positions else array
