"""Decide which of a formula's free symbols are inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from mxjit.ir import reserved
from mxjit.ir.errors import FormulaError, OptionError, Span, nearest, suggestion
from mxjit.ir.graph import Graph
from mxjit.language import tree
from mxjit.reading.meaning import evidence
from mxjit.reading.meaning.columns import coefficient_or_column, unknown_input
from mxjit.reading.meaning.desugaring.one_layer import NEXT
from mxjit.reading.meaning.evidence import is_word
from mxjit.reading.meaning.references import Definition, Reference, stem
from mxjit.reading.names import COEFFICIENTS, DATA_OPTIONS, FEATURES, LAYER_WEIGHTS, MATRICES, SLOPES
from mxjit.reading.options import Options
from mxjit.reading.rules import ROLE, guess, rule


@dataclass(frozen=True)
class Symbols:
    """The symbols that nothing defines or fixes, in the order written, and what the formula does with them."""

    formula: tree.Formula
    free: Mapping[str, Span]
    definitions: Collection[Definition]
    result: Definition
    sequences: Set[str]

    @cached_property
    def layered(self) -> set[str]:
        """What a layer takes from the layers before: h, and the first layer's h_0."""
        states = [each.name.removesuffix(NEXT) for each in self.definitions if each.name.endswith(NEXT)]
        return {*states, *(f"{name}_0" for name in states)}

    @cached_property
    def pickers(self) -> dict[str, bool]:
        """Those that are a mask, a set or the position of a look-up, and so are data. True for the last kind."""
        found: dict[str, bool] = {}
        for node in (node for each in self.definitions for node in each.nodes):
            match node:
                case tree.Call("lookup", (_, position)) | tree.Call(
                    "one_hot" | "Embedding", (position, *_), defined=False
                ):
                    found |= {position.name: True} if isinstance(position, Reference) else {}
                case tree.Call("membership", (Reference(name),)):
                    found.setdefault(name, False)
                case tree.Keyword(option, Reference(name)) if option in DATA_OPTIONS:
                    found.setdefault(name, False)
        return {name: has_rows for name, has_rows in found.items() if name in self.free}

    @cached_property
    def concentrations(self) -> set[str]:
        """Those written as `[S]`."""
        return {node.name for node in tree.walk(self.formula) if isinstance(node, tree.Symbol) and node.bracketed}


def choose_inputs(symbols: Symbols, options: Options, target: str | None) -> list[str]:
    """What the caller, the columns or the left side name, and a plain x; then what looks like data."""
    free, result, pickers = symbols.free, symbols.result, symbols.pickers
    if options.inputs is not None:
        for name in (name for name in pickers if name not in options.inputs):
            raise OptionError(f"{name} picks entries, so it is data", at=free[name], help="add it to inputs")
        return list(options.inputs)
    arguments = _weights_among_arguments(symbols)
    columns = coefficient_or_column(free, result, options, target)
    features = [name for name in FEATURES if name in free and name not in result.coefficients]
    if options.headers and (columns or features):
        arguments = _argument_without_column(arguments, {*columns, *features}, free)
    named = list(dict.fromkeys([*arguments, *columns, *(features if columns or not arguments else ())]))
    rest = replace(symbols, free={name: span for name, span in free.items() if name not in pickers.keys() - named})
    has_rows = any(pickers.values())
    found = named if has_rows and not named else _inputs_by_look(named, bool(arguments), rest, options, target)
    return list(dict.fromkeys([*found, *pickers]))


def inputs_beside(time: str, symbols: Symbols, options: Options, target: str | None) -> list[str]:
    """The variable of differential equations is data, and so are only x and what is named: the rest are constants."""
    if options.inputs is not None:
        if time not in options.inputs:
            help = "add it to inputs, or read the states at one time, as in h(1)"
            raise OptionError(f"the result depends on {time}, so that is data", at=symbols.free[time], help=help)
        return choose_inputs(symbols, options, target)
    columns = coefficient_or_column(symbols.free, symbols.result, options, target)
    return list(dict.fromkeys([time, *columns, *(name for name in FEATURES if name in symbols.free), *symbols.pickers]))


@rule(ROLE, "y(x, w) = w^T x", "y(x; w) = w^T x", leaves="y(x, z) = z^T x")
def _weights_among_arguments(symbols: Symbols) -> list[str]:
    """Beside x, the weights among a left side's arguments are parameters, as in `y(x, w)` and `J(θ)`."""
    arguments = [name for name in symbols.result.arguments if name in symbols.free]
    reads = (read for each in symbols.definitions for read in each.references)
    if not any(read.name in FEATURES and (read.positions or read.name in arguments) for read in reads):
        return arguments
    weights = [name for name in arguments if stem(name) in (*SLOPES, "W", "Theta")]
    weights += [name for name in arguments if weights and stem(name) in LAYER_WEIGHTS and name not in weights]
    for name in weights:
        guess(f"the argument {name} is a parameter", "name it in inputs=…", symbols.free[name])
    return [name for name in arguments if name not in weights]


@rule(ROLE, "f(t, a) = a t", "f(t; a) = a t", leaves="f(t) = a t", headers=["t", "f"])
def _argument_without_column(arguments: list[str], data: Set[str], free: Mapping[str, Span]) -> list[str]:
    """Beside a table, an argument of the left side that names no column is a parameter."""
    for name in (name for name in arguments if name not in data):
        chosen = f"{name} is a parameter, since no column has that name"
        guess(chosen, f"map it with columns={{'{name}': …}}", free[name])
    return [name for name in arguments if name in data]


@rule(ROLE, "N = N_0 exp(-k t)", "N(t) = N_0 exp(-k t)", leaves="y = a exp(-k x)")
def _inputs_by_look(
    named: list[str], has_arguments: bool, symbols: Symbols, options: Options, target: str | None
) -> list[str]:
    """Inputs that nothing names are the symbols that look most like data, by their letters and where they stand."""
    free, result = symbols.free, symbols.result
    fixed = {*result.coefficients, "pi"} - symbols.sequences
    scored = evidence.scores([name for name in free if name not in fixed], symbols.definitions)
    if not (named or scored or options.headers) and (unread := list(result.arguments)):
        otherwise = "write cases if a remark limits its range"
        guess(f"the result does not depend on {unread[0]}", otherwise, result.span, warn=True)
        return unread
    usual = named or _conventional(scored.keys(), symbols)
    first = usual or _likeliest(scored, options, target)
    further = evidence.further_inputs(scored, symbols.definitions, set(first))
    # A table lists the data, and so does a left side, unless it leaves out x.
    added = [name for name in further if not options.headers and (not has_arguments or stem(name) in FEATURES)]
    chosen = list(dict.fromkeys([*first, *added, *(name for name in scored if name in symbols.layered)]))
    for name in (name for name in further if name not in (*chosen, *options.known)):
        how = f"map it with columns={{'{name}': …}}" if options.headers else "name it in inputs=…"
        guess(f"{name} is a parameter", f"{how} if it is data", free[name], warn=is_word(name) or "_" in name)
    if chosen != named:
        what = f"the inputs are {', '.join(chosen)}" if chosen[1:] else f"the input is {chosen[0]}"
        if options.headers:
            sure = bool(usual) and "epsilon" not in chosen
        else:
            sure = bool(usual) or evidence.stands_out(scored) or options.shapes.keys() >= set(chosen)
            sure = sure or evidence.leaves_only_coefficients(scored, chosen)
        guess(what, "pass inputs=[…] for others", free[chosen[0]], warn=not sure)
    return chosen


def _conventional(names: Collection[str], symbols: Symbols) -> list[str]:
    labelled = {name: name.partition("_")[2] for name in names if stem(name) in FEATURES}
    numbers = {name: int(label) for name, label in labelled.items() if label.isdecimal()}
    choices = (
        sorted(numbers, key=numbers.__getitem__) if any(numbers.values()) else [],
        [name for name, label in labelled.items() if label in ("i", "t", "n")],
        [name for name in names if name in (*symbols.layered, "input", "inputs")],
        [name for name in names if name == "t"],
        *(list(triple) for triple in ("QKV", "qkv") if set(triple) <= set(names)),
        [name for name in names if name in symbols.sequences],
        [name for name in names if name in symbols.concentrations],
        [name for name in names if name in ("k", "n") and symbols.result.name.endswith(f"_{name}")],
        list(names) if len(names) == 1 else [],
    )
    return next((choice for choice in choices if choice), [])


def _likeliest(scored: Mapping[str, int], options: Options, target: str | None) -> list[str]:
    if not scored:
        raise FormulaError("the formula has no input", help="write it in terms of x")
    likeliest = evidence.best(scored)
    name, clear = likeliest[0], scored[likeliest[0]] >= evidence.LIKELY or evidence.stands_out(scored)
    given = [each for each in scored if each in options.shapes and stem(each) not in COEFFICIENTS | MATRICES]
    shaped = [each for each in given if options.shapes[each] or not clear]
    if shaped and scored[name] < evidence.LIKELY and not options.headers:
        return shaped
    # Beside a table, a symbol that names no column can only be its one feature, or all of them under weights.
    one_reader = len(set(options.headers.values()) - {target}) == 1 or any(stem(name) in "wW" for name in scored)
    if options.headers and (likeliest[1:] or not one_reader or not clear):
        raise unknown_input(list(scored), name, options)
    if not clear:
        message = f"it is not clear which of {', '.join(list(scored)[:12])} is the input"
        raise FormulaError(message, help=f"pass inputs=['{name}'], or write f({name}) = …")
    return likeliest


def check_names(option: str, names: Sequence[str] | Set[str], allowed: Set[str], defined: Set[str]) -> None:
    for name in (name for name in names if name not in allowed):
        if name in defined:
            raise OptionError(f"{option} names {name}, but the formula defines it")
        close = nearest(name, allowed)
        hint = f"did you mean {close}?" if close else f"its symbols are {', '.join(sorted(allowed)[:20]) or 'none'}"
        raise OptionError(f"{option} names {name}, which is not in the formula", help=hint)


def check_results(results: Sequence[str], defined: Set[str]) -> None:
    for name in (name for name in results if name not in defined):
        hint = suggestion(name, sorted(defined), "values that it defines")
        raise OptionError(f"{name} is to be a result, but no equation defines it", help=hint)


def check_dots(graph: Graph, uses: Mapping[str, Sequence[Span]], options: Options) -> None:
    """Torch modules and model files keep the dot for paths, and the compiler for its own inputs."""
    for name, node in graph.named_inputs().items():
        if "." not in name or not uses.get(name):
            continue
        if node.attrs["role"] != "data":
            close = nearest(name, options.headers)
            hint = f"did you mean the column {close}?" if close else f"write {name.replace('.', '_')}"
            raise FormulaError(f"{name} is no input, so its name cannot have a dot", at=uses[name][0], help=hint)
        if reserved.is_taken(name):
            hint = f"write another symbol, and map it with columns={{'u': '{name}'}}"
            raise FormulaError(f"mxjit keeps the name {name} for itself", at=uses[name][0], help=hint)
