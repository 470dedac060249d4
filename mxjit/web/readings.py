"""A dry run as the page shows it beside the formula box."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser

from mxjit.ir import reserved
from mxjit.ir.errors import Error
from mxjit.ir.types import concrete
from mxjit.language.tree import Node
from mxjit.reading import Input, Reading, UnknownInputError, parse, syntax
from mxjit.reading.meaning.rows import LAST_STEP
from mxjit.web.dry_runs import DryRun, dry_run, runnable
from mxjit.web.limits import Limits
from mxjit.web.orders import Order
from mxjit.web.replies import Json, described, place
from mxjit.web.wording import for_page

ROLE_ORDER = ("result", "input", "parameter", "constant", "defined")


def reading_of(order: Order, limits: Limits) -> Json:
    """A mistake is part of the answer, beside whatever could be read in spite of it."""
    dry = dry_run(order)
    reading, program, task, error = dry.reading, dry.program, dry.task, dry.error
    try:
        runnable(dry, limits)
    except Error as refusal:
        error = error or refusal
    guesses = {f"{each.chosen}; {each.otherwise}": each for each in reading.guesses} if reading else {}
    notes = [{"text": text, "span": place(each.span), "warn": each.warn} for text, each in guesses.items()]
    notes += [{"text": text, "span": None, "warn": True} for text in dry.doubts if text not in guesses]
    candidates = error.candidates if isinstance(error, UnknownInputError) else []
    # An input that could be one number gets a menu, even while it stands for all the features.
    inputs = reading.inputs if reading else ()
    menus = [*candidates, *(each.name for each in inputs if each.column is None and _may_be_scalar(each))]
    explanation = program.explanation if program else reading and reading.explanation
    return {
        "error": error and described(error, menus),
        "math": _typeset(order.formula, reading),
        "symbols": sorted(_symbols(dry, order.formula), key=lambda symbol: ROLE_ORDER.index(symbol["role"])),
        "candidates": candidates,
        "menus": menus,
        "aside": order.aside,
        "guesses": [each | {"text": for_page(str(each["text"]), menus)} for each in notes],
        "explanation": explanation and for_page(explanation, menus),
        "explicit": program and program.explicit_text(),
        "parameters": dry.parameters if program else None,
        "assumed": dict(dry.assumed),
        "fates": dict(dry.fates),
        "target": list(task.samples.target.columns) if task else [],
        "solver": task and task.solver,
        "loss": task and task.loss.family.description,
    }


def math_of(tree: Node) -> Json:
    """MathML as nested data, so that the page never has to parse markup."""
    elements = _Elements()
    elements.feed(syntax.to_mathml(tree))
    math: Json = elements.open[0]["children"][0]
    return math


def _may_be_scalar(symbol: Input) -> bool:
    return not (symbol.least_rank or symbol.sequence or symbol.is_past)


def _typeset(formula: str, reading: Reading | None) -> Json | None:
    with suppress(Error):
        return math_of(reading.parsed if reading else parse(formula))
    return None


def _symbols(dry: DryRun, formula: str) -> Iterator[Json]:
    reading, program = dry.reading, dry.program
    if reading is None:
        return
    shapes = {name: concrete(node.shape) for name, node in program.graph.named_inputs().items()} if program else {}
    results = {name: reserved.result(number) for number, name in enumerate((reading.result, *reading.results[1:]), 1)}
    if program and reading.targets:  # the program has them as the entries of one result
        shapes |= dict.fromkeys(results, ())
    elif program:
        outputs = program.graph.outputs
        shapes |= {name: concrete(outputs[key].shape) for name, key in results.items() if key in outputs}
    columns = {each.name: each.column for each in reading.inputs}
    columns |= zip(results, reading.targets or [reading.target], strict=False)
    for symbol in reading.symbols:
        if symbol.name == LAST_STEP and LAST_STEP not in formula:
            continue
        yield {
            "name": symbol.name,
            "role": "result" if symbol.name in results else symbol.role,
            "shape": shapes.get(symbol.name),
            "column": columns.get(symbol.name),
            "spans": [place(span) for span in symbol.spans],
        }


class _Elements(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open: list[Json] = [{"children": []}]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = {"tag": tag, "attributes": dict(attrs), "children": []}
        self.open[-1]["children"].append(element)
        self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        self.open.pop()

    def handle_data(self, data: str) -> None:
        self.open[-1]["children"].append(data)
