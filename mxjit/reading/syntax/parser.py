"""From text to a syntax tree. `parse` has a line for each stage, and each stage has a package."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from mxjit.ir.errors import Error, FormulaError, Span, pointing_into
from mxjit.language.tree import Declaration, Equation, Expr, Formula, Symbol, deeper_than
from mxjit.language.vocabulary import GREEK
from mxjit.reading.rules import keep, recording
from mxjit.reading.syntax.labels import label_of
from mxjit.reading.syntax.parsing.equations import equation, merge_branches
from mxjit.reading.syntax.parsing.grammar import match_statement
from mxjit.reading.syntax.parsing.tokens import terminals
from mxjit.reading.syntax.pieces import MAX_DEPTH, MAX_LENGTH, Piece, Source, too_deep
from mxjit.reading.syntax.programs.blocks import as_equations, first_of_results
from mxjit.reading.syntax.programs.python import without_python
from mxjit.reading.syntax.sentences.statements import Statement, split_statements
from mxjit.reading.syntax.structure.brackets import nest
from mxjit.reading.syntax.structure.markup import Markup
from mxjit.reading.syntax.structure.sets import settle_sets
from mxjit.reading.syntax.structure.sums import settle_limits
from mxjit.reading.syntax.symbols import settle_symbols
from mxjit.reading.syntax.text.scanner import refusal, scan

_NUMBERED = re.compile(r"([A-Za-z]+)_?([0-9]+)")
# Names that the usual rules read as a symbol with at most one subscript.
_REGULAR = re.compile(rf"[A-Za-z]+(_[0-9]+)?|([A-Za-z]|{'|'.join(GREEK)})_[A-Za-z]+[0-9]*")
# R's read.csv makes `Salt.Conc.` of `Salt Conc.` and `Dose..mg.` of `Dose (mg)`.
_HEADER = re.compile(r"[\w. ]*\w(\.*| [(\[].+[)\]])")


def parse(
    text: str,
    names: Iterable[str] = (),
    functions: Iterable[str] = (),
    levels: Mapping[str, Sequence[object]] | None = None,
    predicted: Iterable[str] = (),
    courses: Mapping[str, str] | None = None,
) -> Formula:
    """Reads all of `text`, or raises FormulaError. Letters that spell one of `names` are not split.

    `levels` has the names that hold groups, each with its labels if one of R's formulas may take it for a factor.
    On a name that may be `predicted`, a prime or a dot is a derivative. `courses` has the names that the differential
    equations of another text make functions, each with its variable.
    """
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"the formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}",
            help="write repeated terms as a sum over an index",
        )
    with pointing_into(text), recording() as guesses:
        own = frozenset(functions)
        source = Source(
            text, {*map(canonical_name, names), *own}, parse, own, frozenset(predicted), courses=courses or {}
        )
        source.levels = {canonical_name(name): labels for name, labels in (levels or {}).items()}
        try:
            pieces = scan(source, filter(_is_irregular, source.names))
            pieces = _structured(pieces, source)
            pieces = as_equations(without_python(first_of_results(pieces, source), source), source)
            statements = split_statements(pieces, source)
        finally:  # what cannot be read is the likely cause of any other error
            _refuse_unreadable(source)
        settle_symbols(statements, source)
        formula = _formula(statements, source)
    firsts = {each.chosen: each for each in reversed(guesses)}
    keep(*sorted(firsts.values(), key=lambda each: each.span.start if each.span else 0))
    return formula


def _structured(pieces: list[Piece], source: Source) -> list[Piece]:
    nested = Markup(source).read(nest(pieces, source))
    settle_sets(nested, source.names)
    settle_limits(nested, source)
    return nested


def _refuse_unreadable(source: Source) -> None:
    for piece in source.unreadable:
        if not any(remark.start <= piece.span.start < remark.end for remark in source.remarks):
            raise refusal(piece, source) from None


def canonical_name(name: str) -> str:
    """`W_1` for `W₁`, `W1` or `W_{1}`, and `alpha` for `α`. Text that is not one symbol comes back unchanged."""
    if numbered := _NUMBERED.fullmatch(name):
        return f"{numbered[1]}_{numbered[2]}"
    if (name.isascii() and not re.search(r"[\\{^']", name)) or len(name) > 60:
        return name
    source = Source(name, set(), parse)
    try:
        with recording():
            pieces = _structured(scan(source), source)
    except Error:
        return name
    if len(pieces) > 1 and pieces[0].text == "Delta" and pieces[1].is_letters and not pieces[1].spaced:
        pieces[:2] = [pieces[1]]
        pieces[0].text = f"Delta_{pieces[0].text}"
    if not pieces or not pieces[0].is_letters:
        return name
    parts: list[str | None] = [pieces[0].text]
    for piece in pieces[1:]:
        numbering = piece.kind == "sup" and piece.items[0].is_group("(", "[")
        items = piece.items[0].items if numbering else piece.items if piece.kind == "sub" else []
        parts.append("prime" if piece.is_op("'") else label_of(items))
    return "_".join(part for part in parts if part) if all(parts) else name


def _is_irregular(name: str) -> bool:
    return name[:1].isalpha() and not _REGULAR.fullmatch(name) and _HEADER.fullmatch(name) is not None


def _formula(statements: list[Statement], source: Source) -> Formula:
    guarded: list[tuple[Equation, Expr | None]] = []
    declarations: list[Declaration] = []
    remarks: list[Expr] = []
    for statement in statements:
        parsed = match_statement(list(terminals(statement)), source)
        if deep := deeper_than(MAX_DEPTH, [parsed] if isinstance(parsed, Declaration) else parsed):
            raise too_deep(deep.span)
        if isinstance(parsed, Declaration):
            declarations.append(parsed)
        elif statement.role == "equation":
            guarded.append((equation(parsed, source), None))
        elif guarded and guarded[-1][1] is None:
            guarded[-1] = guarded[-1][0], parsed[0]
        else:
            remarks.append(parsed[0])
    equations, conditions = merge_branches(guarded)
    span = Span(0, len(source.text))
    described = tuple(Symbol(name, span=place) for name, place in source.described)
    parts = tuple(equations), tuple(declarations), (*conditions, *remarks)
    results = tuple(map(canonical_name, source.results))
    return Formula(*parts, source.text, described, results, terms=tuple(source.terms.items()), span=span)
