"""Fill in `⋯`: as terms where the last has a number, and as a sum or product over an index where it has a letter."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from mxjit.ir.errors import FormulaError, Span
from mxjit.language import tree
from mxjit.reading.meaning.references import product_of, sum_of, whole_number, word_of
from mxjit.reading.meaning.scripts import scripts_in
from mxjit.reading.names import FEATURES

MAX_TERMS = 2000
_MAX_STEP = 12


def without_ellipses(node: Any) -> Any:
    match node:
        case tree.Sum(signs, terms) if _has_dots(terms):
            for place, term in enumerate(terms[1:], 1):
                if isinstance(term, tree.Dots) and signs[place] != signs[place - 1]:
                    raise _unclear(term.span)  # the signs alternate
            pairs = zip(signs, terms, strict=True)
            signed = [term if sign == "+" or _has_dots([term]) else _negated(term) for sign, term in pairs]
            return sum_of(map(_with_sign, _filled(signed, "sum")), node.span)
        case tree.Product(operators, factors) if _has_dots(factors) and _is_plain(node):
            filled = _filled(factors, "prod")
            return product_of(operators[:1] * len(filled), filled, node.span)
        case tree.Call("max" | "min" | "concat" as function, arguments) if _has_dots(arguments):
            filled = _filled(arguments, function)
            return replace(node, arguments=tuple(filled)) if filled[1:] else filled[0]
        case tree.Concat(_, items) if _has_dots(items):
            return replace(node, items=tuple(_filled(items, "concat")))
    return node


def over_columns(node: Any, columns: Set[str]) -> Any:
    """`Σ_j γ_j D_j` term by term, where D_1, D_2… are columns. The x of `x_j` is all the features anyway."""
    match node:
        case tree.Reduction("sum", (tree.Range(index, tree.Number() | None as lower, upper),), body, None):
            subscripts = (each for each in tree.walk(body) if isinstance(each, tree.Subscript))
            arrays = {tree.name_of(each.base) for each in subscripts if each.label == index}
            first = (lower and whole_number(lower)) or int(lower is None)
            for array in sorted(filter(None, arrays - {*FEATURES, *columns})):
                missing = next(number for number in count(first) if f"{array}_{number}" not in columns)
                stop = upper.value + 1 if isinstance(upper, tree.Number) else missing
                if first < stop <= missing:
                    terms = map(_Pattern(body, tree.Symbol(index)).at, range(first, int(stop)))
                    return tree.Group("(", sum_of((("+", term) for term in terms), node.span), span=node.span)
    return node


def _has_dots(items: Sequence[tree.Node]) -> bool:
    return any(isinstance(item, tree.Dots) for item in items)


def _negated(term: tree.Expr) -> tree.Sum:
    return tree.Sum(("-",), (term,), span=term.span)


def _with_sign(term: tree.Expr) -> tuple[str, tree.Expr]:
    return ("-", term.terms[0]) if isinstance(term, tree.Sum) and term.signs == ("-",) else ("+", term)


def _is_plain(product: tree.Product) -> bool:
    return len(set(product.operators)) == 1 and "/" not in product.operators


@dataclass(frozen=True)
class _Pattern:
    """A term, and the number or letter in it that counts."""

    term: tree.Expr
    counter: tree.Number | tree.Symbol

    def at(self, value: int | str) -> Any:
        new = tree.Symbol(value) if isinstance(value, str) else tree.Number(float(value))
        return _substituted(self.term, self.counter, new)


def _filled(items: Sequence[Any], operator: Any) -> list[Any]:
    done: list[Any] = []
    pending = list(reversed(items))
    while pending:
        item = pending.pop()
        if not isinstance(item, tree.Dots):
            done.append(item)
        elif done and pending and (found := _pattern(done[-1], pending[-1])):
            pattern, value = found
            ascending = pattern.term is pending[-1]
            step = _step(pattern, value, *((done, pending) if ascending else (pending, done)))
            if isinstance(pattern.counter, tree.Number):
                done += _written_out(pattern, value, step, ascending=ascending, span=item.span)
            elif step > 1:
                raise _unclear(item.span)
            else:
                (pending if ascending else done).pop()
                done.append(_absorbing(done if ascending else pending, pattern, value, pattern.counter, operator))
        elif done[1:] and (found := _pattern(done[-2], done[-1])) and _counts_entries(*found, done[-1]):
            done.append(_absorbing(done, found[0], found[1] + 1, None, operator))
        else:
            raise _unclear(item.span)
    return done


def _step(pattern: _Pattern, value: int, lower: Sequence[Any], higher: Sequence[Any]) -> int:
    """How far apart the terms are, if a second one on either side of the dots shows that."""
    for step in range(1, _MAX_STEP + 1):
        if lower[1:] and value >= step and pattern.at(value - step) == _plain(lower[-2]):
            return step
        numbered = isinstance(pattern.counter, tree.Number) and int(pattern.counter.value)
        if higher[1:] and numbered and pattern.at(numbered + step) == _plain(higher[-2]):
            return step
    return 1


def _counts_entries(pattern: _Pattern, value: int, last: tree.Node) -> bool:
    """Dots with no last term run over the entries of an array, and not to infinity."""
    subscripts = (each.indices for each in tree.walk(last) if isinstance(each, tree.Subscript))
    arrays = sum(pattern.counter in indices for indices in subscripts)
    return pattern.term is last and pattern.counter == tree.Number(value + 1) and arrays > 1


def _absorbing(numbered: list[Any], pattern: _Pattern, value: int, last: Any, operator: Any) -> tree.Reduction:
    """The reduction up to `last`. It takes over the terms at the end of `numbered`, from that of `value` down to 1."""
    span = numbered.pop().span | pattern.term.span
    while numbered and value > _lowest(numbered[-1]) and pattern.at(value - 1) == _plain(numbered[-1]):
        value, span = value - 1, span | numbered.pop().span
    used = {each.name for each in tree.walk(pattern.term) if isinstance(each, tree.Symbol)}
    index = next(letter for letter in ("i", "j", "k", "index") if letter not in used)
    bounds = tree.Range(index, tree.Number(float(value), span=span), last, span=span)
    return tree.Reduction(operator, (bounds,), pattern.at(index), span=span)


def _lowest(term: tree.Node) -> int:
    """The w_0 of a regression stays a parameter of its own, but `w_0 x_0` is the first term."""
    zeroth = (each.base for each in tree.walk(term) if isinstance(each, tree.Subscript) and each.label == "0")
    return 0 if len(set(zeroth)) > 1 else 1


def _unclear(span: Span) -> FormulaError:
    help = "write a term on each side that differ only in one number, as in a_1 x_1 + ⋯ + a_n x_n, or use \\sum"
    return FormulaError("the terms that the dots stand for are not clear", at=span, help=help)


def _written_out(pattern: _Pattern, other: int, step: int, *, ascending: bool, span: Span) -> list[Any]:
    assert isinstance(pattern.counter, tree.Number)
    values = range(other + step, int(pattern.counter.value), step)
    if (values.stop - other) % step:
        raise _unclear(span)
    if values.stop - values.start > MAX_TERMS * step:
        raise FormulaError(f"the dots stand for more than {MAX_TERMS:,} terms", at=span, help="use \\sum")
    return [pattern.at(value) for value in (values if ascending else reversed(values))]


def _pattern(before: tree.Expr, after: tree.Expr) -> tuple[_Pattern, int] | None:
    """The more general of two terms, and the value of its counter that gives the other."""
    for general, special in ((after, before), (before, after)):
        written = [int(each.value) for each in _counters(special) if isinstance(each, tree.Number)]
        values = dict.fromkeys([*written, 1, 0, *(value + step for value in written for step in (1, -1))])
        for counter in _counters(general):
            pattern = _Pattern(general, counter)
            for value in values:
                below = not isinstance(counter, tree.Number) or value < counter.value
                if below and value >= 0 and pattern.at(value) == _plain(special):
                    return pattern, value
    return None


def _counters(term: tree.Node) -> list[tree.Number | tree.Symbol]:
    nodes = [*tree.walk(term), *(part for script in scripts_in(term) for part in script.parts)]
    found = (each for each in nodes if isinstance(each, tree.Number | tree.Symbol) and word_of(each))
    return list(dict.fromkeys(found))[:16]


def _plain(term: tree.Expr) -> Any:
    return _substituted(term, tree.Dots(), tree.Dots())


def _substituted(node: Any, old: tree.Node, new: tree.Node) -> Any:
    """The term with its counter replaced, as one would write it: `x` for `x^1`, `a_2` for `a_{3-1}`."""
    if node == old:
        return replace(new, span=node.span)
    before, node = node, tree.map_children(node, lambda child: _substituted(child, old, new))
    match node:
        case tree.Subscript(_, _, indices) if indices != before.indices:
            words = [word_of(each) or "" for each in indices]
            return replace(node, label="".join(words) if all(words) else None)
        case tree.Call(label=str(label)) if label == word_of(old):
            return replace(node, label=word_of(new))
        case tree.Sum(signs, terms) if all(isinstance(term, tree.Number) and word_of(term) for term in terms):
            total = sum(int(f"{sign}{word_of(term)}") for sign, term in zip(signs, terms, strict=True))
            return tree.Number(float(total), span=node.span) if total >= 0 else node
        case tree.Power(base, tree.Number(0 | 1 as power)):
            return base if power else tree.Number(1.0, span=node.span)
        case tree.Product(operators, factors) if tree.Number(1) in factors and _is_plain(node):
            return product_of(operators, [each for each in factors if each != tree.Number(1)] or factors[:1], node.span)
    return node
