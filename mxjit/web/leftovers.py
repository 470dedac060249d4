"""Choices that were made for another formula or file. They are set aside, so that they block nothing and can return."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from mxjit import data
from mxjit.data import Table
from mxjit.fitting.kinds import names
from mxjit.fitting.options import OPTIONS, FitOptions
from mxjit.fitting.roles import read_formula
from mxjit.ir.errors import Error, collecting_doubts
from mxjit.language import tree
from mxjit.reading import parse, syntax
from mxjit.web.orders import Order


def without_leftovers(order: Order, optional: Collection[object]) -> Order:
    """Of the `optional` options, set aside what names a column or a symbol that is not there."""
    # A mistake is left for the dry run to report.
    with suppress(Error), collecting_doubts():
        table = order.table() if order.data and optional else None
        for find in (_absent_columns, _absent_symbols, _unread_features) if optional else ():
            order = order.without([each for each in find(order, table) if each[0] in optional])
    return order


def _absent_columns(order: Order, table: Table | None) -> Iterator[tuple[str, str]]:
    """A match stands by itself, but a list that has lost a column would be another model."""
    for name, texts in order.texts.items() if table else ():
        for together in [(text,) for text in texts] if name == "columns" else [texts]:
            if table and not all(map(table.find, _columns_in(name, OPTIONS[name].parsed(together)))):
                yield from ((name, text) for text in together)


def _columns_in(name: str, value: Any) -> Collection[str]:
    if name == "split":
        value = data.split_column(value)
    elif name not in ("columns", "features", "sequence") and OPTIONS[name].kind.metavar != "COLUMN":
        return ()
    return () if isinstance(value, float) else names(value.values() if isinstance(value, Mapping) else value)


def _absent_symbols(order: Order, table: Table | None) -> Iterator[tuple[str, str]]:
    given = order.options()
    named = {
        (name, text): [syntax.canonical_name(symbol) for symbol in names(OPTIONS[name].parsed([text]))]
        for name, texts in order.texts.items()
        if name == "inputs" or (OPTIONS[name].by_symbol and isinstance(given[name], Mapping))
        for text in texts
    }
    if named and (present := _symbols(order.formula, [each for listed in named.values() for each in listed], table)):
        yield from (choice for choice, symbols in named.items() if not present.issuperset(symbols))


def _symbols(formula: str, expected: list[str], table: Table | None) -> set[str]:
    """Those that are written, and those that a layer brings."""
    found: set[str] = set()
    with suppress(Error):
        parsed = parse(formula, names=[*expected, *(table.names if table else ())])
        found |= {name for node in tree.walk(parsed) if (name := tree.name_of(node))}
    with suppress(Error):
        found |= {symbol.name for symbol in read_formula(formula, table, FitOptions()).symbols}
    return found


def _unread_features(order: Order, table: Table | None) -> Iterator[tuple[str, str]]:
    """Features need a vector to go into. The target is none, unless a window reads its past."""
    if table is None or not order.texts.keys() & {"features", "window"}:
        return
    options = FitOptions.of(**order.options())
    reading = read_formula(order.formula, table, options)
    if not any(each.all_features for each in reading.inputs):
        yield from ((name, text) for name in ("features", "window") for text in order.texts.get(name, ()))
    elif options.window is None and not any(each.is_past for each in reading.inputs):
        yield from (("features", target) for target in names(options.target) or names(reading.target))
