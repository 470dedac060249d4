"""`state == "treated"` is an input of 0 or 1, so a label is data and no part of the model's arithmetic."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mxjit.ir.errors import FormulaError, suggestion
from mxjit.language import tree
from mxjit.portable.labels import label_test
from mxjit.reading.meaning.distributions import is_stated
from mxjit.reading.meaning.references import rewritten
from mxjit.reading.meaning.scripts import label_names
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, guess, rule


def with_label_tests(formula: tree.Formula, options: Options) -> tuple[tree.Formula, Options]:
    """The formula with a symbol for each comparison with a label, and the options with a column for each of those."""
    if not any(isinstance(node, tree.Comparison) or _is_label(node) for node in tree.walk(formula)):
        return formula, options
    # The symbol that each of the new ones tests, and its header.
    tests: dict[str, tuple[str, str]] = {}
    symbols = options.known | {tree.name_of(each.left) for each in formula.equations if each.left}

    def tested(node: Any) -> Any:
        match node:
            case tree.Comparison(("==" | "!=" as relation,), (first, second)):
                for subject, other in ((first, second), (second, first)):
                    column = _column_symbol(subject, options)
                    is_word = column in options.labels and tree.name_of(other) not in symbols
                    if column and isinstance(other, tree.Symbol) and (_is_label(other) or is_word):
                        label = other.name[1:-1] if _is_label(other) else _word_is_label(other, column)
                        name = label_test(column, label)
                        tests[name] = column, label_test(_header(column, subject, options), label)
                        sides = tree.Symbol(name, span=node.span), tree.Number(1.0, span=node.span)
                        return tree.Comparison((relation,), sides, span=node.span)
            case tree.Call("indicator", (tree.Comparison(("==",), (tree.Symbol(name) as test, _)),)) if name in tests:
                return test
        return node

    equations = tuple(replace(each, right=rewritten(_without_event(each.right), tested)) for each in formula.equations)
    for stray in (node for each in equations for node in tree.walk(each.right) if _is_label(node)):
        advice = 'write a column on the other side, as in g == "treated"'
        raise FormulaError("a label can only be compared with a column", at=stray.span, help=advice)
    if not tests:
        return replace(formula, equations=equations), options
    used = {node.name for each in equations for node in tree.walk(each.right) if isinstance(node, tree.Symbol)}
    gone = {column for column, _ in tests.values()} - used.union(*(label_names(each.right) for each in equations))
    columns = {name: header for name, (_, header) in tests.items()} | dict(options.columns)
    inputs = options.inputs and tuple(name for name in dict.fromkeys([*options.inputs, *tests]) if name not in gone)
    options = replace(options, inputs=inputs, columns={name: columns[name] for name in columns if name not in gone})
    return replace(formula, equations=equations), options


def _without_event(right: tree.Expr) -> tree.Expr:
    """That of `Surv(time, state == "dead")` is read by itself, and is no input of the model."""
    return replace(right, keywords=()) if is_stated(right) else right


def _is_label(node: tree.Node) -> bool:
    return isinstance(node, tree.Symbol) and len(node.name) > 1 and node.name[0] == node.name[-1] == '"'


def _column_symbol(node: tree.Node, options: Options) -> str | None:
    """The `state` of `state_i` too, whose index only numbers the rows."""
    name = tree.name_of(node)
    if isinstance(node, tree.Subscript) and name not in options.known and tree.name_of(node.base) in options.known:
        return tree.name_of(node.base) if node.label in ("i", "ij", "it") else None
    return None if _is_label(node) else name


def _header(symbol: str, node: tree.Node, options: Options) -> str:
    header = options.columns.get(symbol) or options.headers.get(symbol)
    if header is None and options.headers:
        advice = suggestion(symbol, sorted(set(options.headers.values())), "columns")
        raise FormulaError(f"{symbol} is compared with a label, but names no column", at=node.span, help=advice)
    return header or symbol


@rule(ROLE, "y = a·(g == B)", 'y = a·(g == "B")', leaves="y = a·(x == 2)", headers=[*"gxy"], labels=["g"])
def _word_is_label(word: tree.Symbol, column: str) -> str:
    """A word that a column of text is compared with is one of its labels."""
    guess(f"{word.name} is a label of {column}", f'write "{word.name}" to confirm', word.span)
    return word.name
