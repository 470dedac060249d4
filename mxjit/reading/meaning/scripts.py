"""Tell the scripts that are part of a name (`W_1`, `V_max`, `W^Q`) from those that index an array (`x_i`, `h_T`)."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading.meaning.references import Index, Reference, is_softmax, shifted, ungrouped, whole_number
from mxjit.reading.rules import Guess

# Letters that are indices without further evidence, and those that stand for the last value of one.
INDEX_LETTERS = frozenset("ijkt")
LAST_LETTERS = frozenset("TNLn")
_LIKELY_INDICES = frozenset("ijklmnt")
_LAST_WORDS = ("last", "final", "end")
PER_GROUP = (
    "a subscript cannot depend on the data; for an effect of each group, write wᵀx and keep the group as a column of "
    "labels, or fit each group apart with by=…"
)
# Their subscripts name gates and layers: W_{xi}, b_{hk}.
_LAYER_WEIGHTS = ("W", "U", "V", "b")
_RATES = ("p", "q", "r", "R", "alpha", "beta", "delta", "phi")
_VECTORS = frozenset(("w", "theta", "beta", "x", "v", "u"))


@dataclass(frozen=True)
class Script:
    """A subscript, or a bracketed superscript."""

    label: str | None
    parts: tuple[tree.Expr, ...]
    # Its parts are written apart, as in `h_{f,t}`, so they cannot be the letters of a word.
    separate: bool = True
    subscript: bool = True


def split(node: tree.Node) -> tuple[str, list[Script]] | None:
    """The stem and the scripts of a symbol, or None if this is no symbol."""
    match node:
        case tree.Symbol(name):
            return name, []
        case tree.Subscript(base, label, indices) if inner := split(base):
            indices = indices or ((tree.Number(0.0, span=node.span),) if label == "0" else ())  # as written h^0
            return inner[0], [*inner[1], Script(label, indices, node.commas or len(indices) < 2 or label is None)]
        case tree.Power(base, tree.Group(_, position)) if (inner := split(base)) and inner[0] != "e":
            if whole_number(position) is not None or shifted(position):
                return inner[0], [*inner[1], Script(_word(position), (position,), subscript=False)]
    return None


def letters(node: tree.Node) -> set[str]:
    if isinstance(node, tree.Symbol | tree.Number):
        return {node.name} if isinstance(node, tree.Symbol) else set()
    return {each.name for each in tree.walk(node) if isinstance(each, tree.Symbol)}


def scripts_in(nodes: Iterable[tree.Node]) -> Iterator[Script]:
    for each in nodes:
        if isinstance(each, tree.Subscript | tree.Power) and (found := split(each)):
            yield found[1][-1]
        elif isinstance(each, tree.Subscript):
            yield Script(each.label, each.indices)


def _word(part: tree.Node) -> str | None:
    number = whole_number(part)
    return part.name if isinstance(part, tree.Symbol) else None if number is None or number < 0 else str(number)


@dataclass
class Resolver:
    """Replaces symbols by references. It runs twice, since one use as an array changes how the others are read."""

    # Names that an option, a column or an equation gives, and those of them that hold data or a plain number.
    known: Set[str]
    values: Set[str]
    # Letters that some reduction or left side binds, and symbols that bound a range or size an axis.
    index_letters: Set[str]
    sizes: set[str]
    # The lowest position of each array, as the first run found it.
    arrays: dict[str, int] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    # The arrays that a left side defines.
    states: Set[str] = frozenset()
    strides: set[tree.Node] = field(default_factory=set)
    # The indices that the current equation uses without binding them.
    free: dict[str, None] = field(default_factory=dict)
    guesses: list[Guess] = field(default_factory=list)
    t_is_a_value: bool = False
    # The inputs that are written `x[0]`, whose other numbers are positions too.
    counted_from_zero: Set[str] = frozenset()

    def resolve(self, node: Any, bound: dict[str, int]) -> Any:
        """`bound` gives the first value of each index in scope."""
        match node:
            case tree.Symbol(name):
                return (Index if name in bound else Reference)(name, span=node.span)
            case tree.Reduction():
                return self._reduction(node, bound)
            case tree.Sum() if self.index_letters and (wider := self._with_wider_sum(node, bound)):
                return self.resolve(wider, bound)
            case tree.Product(operators, factors):
                return self._product(node, operators, factors, bound)
            case tree.Call(label=str(letter)) if is_softmax(node) and letter not in bound and len(letter) == 1:
                self.free[letter] = None
            case tree.Keyword(_, tree.Symbol(word)) if word not in self.known and word not in self.sizes:
                return node
            case tree.Subscript() | tree.Power():
                return self._scripted(node, bound, followed=False)
        return tree.map_children(node, lambda child: self.resolve(child, bound))

    def _scripted(self, node: tree.Subscript | tree.Power, bound: dict[str, int], *, followed: bool) -> Any:
        parts = split(node)
        if parts and (reference := self.reference(node, *parts, bound)):
            return reference
        if isinstance(node, tree.Subscript):
            return self._entries(node, bound)
        base = self.resolve(node.base, bound)
        if base == Reference("e") and "e" not in self.values and not (node.exponent == tree.Symbol("T") and followed):
            return tree.Call("exp", (self.resolve(node.exponent, bound),), span=node.span)
        if node.exponent == tree.Symbol("T") and self._is_transpose(node, base, followed):
            return tree.Transpose(base, span=node.span)
        return replace(node, base=base, exponent=self.resolve(node.exponent, bound))

    def _is_transpose(self, node: tree.Power, base: tree.Node, followed: bool) -> bool:
        inner = ungrouped(base)
        stem = inner.name.partition("_")[0] if isinstance(inner, Reference) else ""
        if inner == tree.Number(1):
            return True
        if isinstance(inner, tree.Number) or (
            isinstance(inner, tree.Sum) and any(isinstance(t, tree.Number) for t in inner.terms)
        ):
            return False
        if "T" not in self.values and not self.t_is_a_value and "T" not in self.sizes:
            return True
        algebra = stem == "W" or (followed and stem in _VECTORS)
        transposed = algebra or ("T" not in self.values and stem != "gamma" and (followed or stem.isupper()))
        chosen, other = ("a transpose", "pow(a, T) for the power") if transposed else ("a power", "aᵀ to transpose")
        self.guesses.append(Guess(f"^T is {chosen}", f"write {other}", node.span))
        return transposed

    def _entries(self, node: tree.Subscript, bound: dict[str, int]) -> Any:
        """A subscript on something other than a symbol, as in `(Wx)_i`."""
        if not node.indices:
            raise FormulaError(f"the subscript {node.label} is neither part of a name nor an index", at=node.span)
        positions = tuple(self._position(part, bound) for part in node.indices)
        return replace(node, base=self.resolve(node.base, bound), indices=positions)

    def reference(
        self, node: tree.Node, stem: str, scripts: Sequence[Script], bound: dict[str, int]
    ) -> Reference | None:
        """None where a bracketed superscript turns out to be an exponent."""
        words = [stem]
        positions: list[tree.Expr] = []
        whole = "_".join([stem, *(script.label or "?" for script in scripts)])
        for place, script in enumerate(self._respelt(stem, each) for each in scripts):
            later = [each.label for each in scripts[place + 1 :] if each.label and each.label.isdecimal()]
            array = next((name for name in ("_".join(words + later), "_".join(words)) if name in self.arrays), None)
            kinds = self._kinds(script, None if whole in self.known else array, bound)
            if not any(kinds) and len(script.parts) == 2 and whole not in self.known:
                kinds = self._label_and_index(node, stem, script, bound)
            if not any(kinds):
                if not script.subscript and place + 1 == len(scripts) and self._is_exponent(stem, script.label):
                    return None
                if script.label is None:
                    nested = any(isinstance(each, tree.Subscript) for each in script.parts)
                    help = PER_GROUP if nested else "positions look like i + 1, 2i or t - k"
                    raise FormulaError("this subscript is neither a label nor a position", at=node.span, help=help)
                words.append(script.label)
                continue
            label = "".join(_word(part) or "" for part, kind in zip(script.parts, kinds, strict=True) if not kind)
            words += [label] if label else []
            own = [part for part, kind in zip(script.parts, kinds, strict=True) if kind]
            # The step, layer or sample of `h_i^{(t)}` is the outer index.
            positions = [*positions, *own] if script.subscript else [*own, *positions]
        name = "_".join(words)
        if isinstance(node, tree.Power) and self._is_power(stem, name, scripts[-1], positions):
            return None
        indices = [letter for part in positions[:1] for letter in letters(part) if letter in bound]
        if any(letters(part) & bound.keys() for part in positions):
            lowest = min((bound[letter] for letter in indices), default=1)
            self.found[name] = min(self.found.get(name, lowest), lowest)
        return Reference(name, tuple(self._position(part, bound) for part in positions), span=node.span)

    def _label_and_index(self, node: tree.Node, stem: str, script: Script, bound: dict[str, int]) -> list[bool]:
        """The kinds in two characters that may be one of each: `τ_{Di}` under a sum, `β_{k0}` beside `β_{l0}`."""
        first, last = map(_word, script.parts)
        if last in bound and last in INDEX_LETTERS and stem not in _LAYER_WEIGHTS:
            chosen = f"the {last} of {stem}_{script.label} is an index"
            self.guesses.append(Guess(chosen, f"name {stem}_{script.label} in shapes=… for one symbol", node.span))
            return [False, True]
        pairs = zip(script.parts, (last, first), strict=True)
        return [self._may_be_free(part) and f"{stem}_{other}" in self.arrays for part, other in pairs]

    def _respelt(self, stem: str, script: Script) -> Script:
        """`h_last` is `h[-1]`, and `x_{2k}` is a product, not row 2, where the formula also writes `2k + 1`."""
        if stem in ("x", "X") and (script.label or "").startswith("minus"):
            return replace(script, label=None)
        if stem in self.counted_from_zero and (script.label or "").isdecimal():
            return script if f"{stem}_{script.label}" in self.known else replace(script, label=None)
        if script.label in _LAST_WORDS and stem in self.states:
            return Script(None, (tree.Sum(("-",), (tree.Number(1.0),)),))
        if len(script.parts) == 2 and not script.separate:
            product = tree.Product((" ",), (script.parts[0], script.parts[1]))
            return Script(None, (product,)) if product in self.strides else script
        return script

    def _is_exponent(self, stem: str, label: str | None) -> bool:
        """Whether the `(b)` of `x^{(b)}`, which is no index, raises to a power."""
        if label is None or label.isdecimal():
            return label is None
        return (
            label in self.values
            or label == "x"
            or (label not in ("i", "n", "t") and (stem in self.values or stem == "x"))
        )

    def _is_power(self, stem: str, name: str, script: Script, positions: Sequence[tree.Node]) -> bool:
        """Whether `γ^{(t-1)}` raises to a power: on a rate, it is seldom a step."""
        is_bound = not letters(script.parts[0]).isdisjoint(self.index_letters)
        is_rate = stem in ("gamma", "lambda", "rho") or (stem in _RATES and not is_bound)
        return script.parts[0] in positions and is_rate and name not in self.known

    def _kinds(self, script: Script, array: str | None, bound: dict[str, int]) -> list[bool]:
        """For each part of a script, whether it is a position. `array` is the symbol's name if it is one elsewhere."""
        parts = script.parts
        if any(letters(part) & bound.keys() for part in parts):
            return self._beside_index(script, array, bound)
        if len(parts) == 1 and (whole_number(parts[0]) or 0) < 0 and script.subscript:
            return [array is not None or script.label is None]  # x[-1] is an entry, and k_{-1} a name
        if script.label is None and all(shifted(part) or whole_number(part) is not None for part in parts):
            return [array is not None or script.subscript or self._may_be_free(part) for part in parts]
        if array is None:
            return [False] * len(parts)
        return [all(self._may_be_free(part) or self._is_fixed_position(part, array) for part in parts)] * len(parts)

    def _beside_index(self, script: Script, array: str | None, bound: dict[str, int]) -> list[bool]:
        """The kinds in a script that has a bound letter, which may be just one of a word, as the t of `W_{out}`."""
        kinds = []
        for part in script.parts:
            if letters(part) & bound.keys() or self._may_be_free(part):
                kinds.append(True)
            elif whole_number(part) is not None:
                kinds.append(array in self.known)
            elif script.separate:
                kinds.append(_word(part) is None or _word(part) in self.sizes)
            else:
                return [False] * len(script.parts)
        return kinds

    def _may_be_free(self, part: tree.Node) -> bool:
        found = shifted(part)
        return (
            found is not None
            and (found[0] in self.index_letters or found[0] in INDEX_LETTERS)
            and found[0] not in self.values
        )

    def _is_fixed_position(self, part: tree.Node, array: str) -> bool:
        number, found = whole_number(part), shifted(part)
        if number is not None:
            return number >= self.arrays[array]
        return found is not None and (found[0] in self.sizes or found[0] in LAST_LETTERS)

    def _position(self, part: tree.Node, bound: dict[str, int]) -> Any:
        unbound = letters(part) - bound.keys() - self.values
        indices = {letter for letter in unbound - self.sizes if letter in self.index_letters or letter in INDEX_LETTERS}
        self.free |= dict.fromkeys(sorted(indices))
        self.sizes |= unbound - indices
        self.strides.update(each for each in tree.walk(part) if isinstance(each, tree.Product))
        return self.resolve(part, bound | dict.fromkeys(indices, 1))

    def _reduction(self, node: tree.Reduction, bound: dict[str, int]) -> Any:
        if apart := self._side_by_side(node, bound):
            return self.resolve(apart, bound)
        ranges = [each for each in node.ranges if not (node.implied and each.index in bound)]
        if not node.ranges:
            ranges = [tree.Range(letter, span=node.span) for letter in self._unbound([node.body], bound)]
        if not ranges and not node.ranges and isinstance(node.body, tree.Reduction):
            return self.resolve(node.body, bound)  # the second of `ΣΣ_{i<j}` has both indices
        if not ranges and not node.ranges:
            return tree.Call(node.operator, (self.resolve(node.body, bound),), span=node.span)
        if not ranges:
            raise FormulaError(f"every index of this {node.operator} is already bound outside it", at=node.span)
        inner, resolved = dict(bound), []
        for each in ranges:
            resolved.append(tree.map_children(each, lambda limit: self.resolve(limit, inner)))
            first = None if each.lower is None else whole_number(each.lower)
            inner[each.index] = 1 if first is None else first
        condition = node.condition and self.resolve(node.condition, inner)
        return replace(node, ranges=tuple(resolved), body=self.resolve(node.body, inner), condition=condition)

    def _side_by_side(self, node: tree.Reduction, bound: dict[str, int]) -> tree.Product | None:
        """In `Σ x_i² Σ y_i²`, the second sum is a factor beside the first, and not within it."""
        match node:
            case tree.Reduction(_, (), tree.Product(operators, (*own, tree.Reduction(_, ()) as second))):
                if self._unbound([second], bound).keys() == self._unbound(own, bound).keys():
                    body = tree.Product(operators[:-1], tuple(own), span=node.span) if own[1:] else own[0]
                    return tree.Product(operators[-1:], (replace(node, body=body), second), span=node.span)
        return None

    def _with_wider_sum(self, node: tree.Sum, bound: dict[str, int]) -> tree.Sum | None:
        """A Σ also takes in the terms after it that use its index, as in `Σ_k a_k cos kx + b_k sin kx`."""
        for place, term in enumerate(node.terms[:-1]):
            total = term.factors[-1] if isinstance(term, tree.Product) and term.operators[-1] != "/" else term
            if not isinstance(total, tree.Reduction) or total.operator != "sum":
                continue
            own = {each.index for each in total.ranges} - bound.keys()
            rest = node.terms[place + 1 :]
            taken = list(itertools.takewhile(partial(self._uses_any, own), rest))
            if taken:
                end, span = place + 1 + len(taken), total.span | taken[-1].span
                body = tree.Sum(("+", *node.signs[place + 1 : end]), (total.body, *taken), span=span)
                wider: Any = replace(total, body=body, span=span)
                wider = replace(term, factors=(*term.factors[:-1], wider)) if isinstance(term, tree.Product) else wider
                chosen = f"the sum takes in the terms after it that use {', '.join(sorted(own))}"
                self.guesses.append(Guess(chosen, "bracket what is summed", span, warn=True))
                signs = (*node.signs[: place + 1], *node.signs[end:])
                return replace(node, signs=signs, terms=(*node.terms[:place], wider, *node.terms[end:]))
        return None

    def _uses_any(self, indices: Set[str], term: tree.Node) -> bool:
        nodes = list(tree.walk(term))
        rebound = {each.index for each in nodes if isinstance(each, tree.Range)}
        named = (each for each in nodes if tree.name_of(each) not in self.known)
        used = {script.label for script in scripts_in(named)}
        return bool(indices & used - rebound) and not any(isinstance(n, tree.Reduction) and not n.ranges for n in nodes)

    def _unbound(self, nodes: Iterable[tree.Node], bound: dict[str, int]) -> Counter[str]:
        """How often each likely index stands in a script here with nothing to bind it."""
        counts: Counter[str] = Counter()
        for node in nodes:
            inside = {each.index for each in tree.walk(node) if isinstance(each, tree.Range)}
            for script in scripts_in(tree.walk(node)):
                found = [letter for part in script.parts for letter in sorted(letters(part))]
                if all(letter in _LIKELY_INDICES or letter in bound for letter in found):
                    counts.update(letter for letter in found if letter not in bound and letter not in inside)
        return counts

    def _product(
        self, node: tree.Product, operators: Sequence[str], factors: Sequence[Any], bound: dict[str, int]
    ) -> Any:
        summed = self._repeated(factors, bound) if bound and "/" not in operators else []
        if summed:
            self.guesses.append(
                Guess(f"the repeated {', '.join(summed)} is summed over", "write labels as words", node.span)
            )
            ranges = tuple(tree.Range(letter, span=node.span) for letter in summed)
            return self._reduction(tree.Reduction("sum", ranges, node, span=node.span), bound)
        resolved = [
            self._scripted(factor, bound, followed=sign != "/")
            if isinstance(factor, tree.Power)
            else self.resolve(factor, bound)
            for factor, sign in zip(factors, [*operators, "/"], strict=True)
        ]
        return replace(node, factors=tuple(resolved))

    def _repeated(self, factors: Sequence[tree.Node], bound: dict[str, int]) -> list[str]:
        """Einstein's convention: in `W_{ij} x_j`, j stands beside a bound index, and again in another factor."""
        symbols = [(factor, parts[1]) for factor in factors if (parts := split(factor))]
        groups = [set().union(*map(letters, script.parts)) for _, scripts in symbols for script in scripts]
        beside = {letter for group in groups if group & bound.keys() for letter in group - bound.keys()} & set("ijkl")
        counts = self._unbound([factor for factor, _ in symbols], bound) if beside else Counter()
        return sorted(letter for letter in beside if counts[letter] > 1)
