"""A left side that is neither a name nor an invertible function of one: `C/C_0`, `R - R_f`, `|F|`."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading import syntax
from mxjit.reading.meaning.inverses import solved
from mxjit.reading.meaning.references import Definition, Reference, references, shifted
from mxjit.reading.rules import ROLE, guess, rule


def _own_symbols(definition: Definition, left: tree.Node) -> list[Reference]:
    """Those that the right side does not read, and that the equation might therefore be about."""
    read = {each.name for each in definition.references}
    return [each for each in dict.fromkeys(references(left)) if each.name not in read]


def solve_for_step(definition: Definition, left: tree.Node) -> tuple[Definition, Reference] | None:
    """`y_t - μ = φ (y_{t-1} - μ)` and `y_t - y_{t-1} = …` solved for their latest step."""
    if (first := next(references(left), None)) is None:
        return None
    reads = [each for each in (*references(left), *definition.references) if each.name == first.name]
    steps = [shifted(each.positions[0]) if each.positions else None for each in reads]
    is_latest = steps[1:] and all(step and steps[0] and step[1] < steps[0][1] for step in steps[1:])
    right = solved(left, definition.right, first) if is_latest else None
    return right and (replace(definition, right=right, stated=definition.right), first)


@rule(ROLE, "u/u_0 = x", "u = u_0 x", leaves="log u = x", headers=["u", "x"], target="u")
def solve_for_column(definition: Definition, left: tree.Node, targets: Set[str]) -> tuple[Definition, Reference] | None:
    """An equation is solved for the column to predict, if that stands among other symbols on its left."""
    own = _own_symbols(definition, left)
    column = next((each for each in own if each.name in targets), None)
    if column is None:
        return None
    right, span = solved(left, definition.right, column), left.span
    if right is not None:
        otherwise = "put the left side in a column of its own to fit that"
        guess(f"the equation is solved for {column.name}", otherwise, span, warn=column != own[0])
    elif left == tree.Call("abs", (column,)):  # type: ignore[arg-type]
        otherwise = "put its size in a column of its own if it has a sign"
        guess(f"the column {column.name} holds |{column.name}|", otherwise, span, warn=True)
    else:
        raise _unsolved(left)
    return replace(definition, right=right or definition.right, stated=definition.right), column


@rule(ROLE, "C/C_0 = a x", "y = a x", leaves="log C = a x")
def left_side_as_name(definition: Definition, left: tree.Node, written: tree.Node, has_table: bool) -> Definition:
    """A left side of several symbols only names the result, unless the equation is an implicit one."""
    own = {each.name for each in _own_symbols(definition, left)}
    count_of_y = sum(each.name == "y" for each in references(left))
    if not own or own & {"x", "X"} or count_of_y > ("y" in own):
        raise _unsolved(left)
    name = syntax.to_text(written)
    otherwise = "the target must hold that value" if has_table else "solve the equation to get one of its symbols"
    guess(f"the result is all of {name}", otherwise, left.span, warn=has_table or "y" in own)
    return replace(definition, name=name)


def _unsolved(left: tree.Node) -> FormulaError:
    help = "solve the equation for it, as in y = …; log y, 1/y and y/y_0 are allowed too"
    return FormulaError("the left side cannot be solved for the quantity to predict", at=left.span, help=help)
