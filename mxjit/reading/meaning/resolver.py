"""Tell the scripts that are part of a name (`W_1`, `V_max`, `W^Q`) from those that index an array (`x_i`, `h_T`)."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from mxjit.ir.errors import FormulaError
from mxjit.language import tree
from mxjit.reading.meaning import sums
from mxjit.reading.meaning.references import (
    Index,
    IndexedCall,
    Reference,
    has_weights,
    is_softmax,
    shifted,
    ungrouped,
    whole_number,
    word_of,
)
from mxjit.reading.meaning.rows import PER_GROUP
from mxjit.reading.meaning.scripts import Script, letters, of_label, split
from mxjit.reading.names import DATA_OPTIONS, FEATURES, INDEX_LETTERS, LAST_LETTERS, LAYER_WEIGHTS, SLOPES
from mxjit.reading.rules import STRUCTURE, guess, rule

_LAST_WORDS = ("last", "final", "end")
_RATES = ("p", "q", "r", "R", "alpha", "beta", "delta", "phi")
_VECTORS = SLOPES | {"x", "v", "u"}


@dataclass
class Resolver:
    """Replaces symbols by references. It runs twice, since one use as an array changes how the others are read."""

    # Names that an option, a column or an equation gives, and those of them that hold data or a plain number.
    known: Set[str]
    values: Set[str]
    # Those that are given the shape of one number, and so have no steps.
    scalars: Set[str]
    # Letters that some reduction or left side binds, and symbols that bound a range or size an axis.
    index_letters: Set[str]
    sizes: set[str]
    # The lowest position of each array, as the first run found it.
    arrays: dict[str, int] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    # The arrays that a left side defines.
    states: Set[str] = frozenset()
    # How each layer's subscript is first written with an index, which then names its weights.
    spellings: dict[str, str] = field(default_factory=dict)
    strides: set[tree.Node] = field(default_factory=set)
    # The indices that the current equation uses without binding them.
    free: dict[str, None] = field(default_factory=dict)
    # The bounds that remarks such as `k = 1, …, n` give.
    domains: Mapping[str, tree.Range] = field(default_factory=dict)
    t_is_a_value: bool = False
    # The inputs written `x[0]` and the definitions read as `h[1]`, whose other numbers are positions too.
    numbered_by_position: Set[str] = frozenset()

    def resolve(self, node: Any, bound: dict[str, int]) -> Any:
        """`bound` gives the first value of each index in scope."""
        match node:
            case tree.Symbol(name):
                return (Index if name in bound else Reference)(name, span=node.span)
            case tree.Reduction():
                return self._reduction(node, bound)
            case tree.Sum() if self.index_letters and (wider := sums.sum_takes_later_terms(node, {*bound}, self.known)):
                return self.resolve(wider, bound)
            case tree.Product():
                return self._product(node, bound)
            case tree.Call(label=str(letter)) if is_softmax(node) and letter not in bound and len(letter) == 1:
                self.free[letter] = None
            case tree.Call() if has_weights(node):
                return self._call(tree.map_children(node, lambda child: self.resolve(child, bound)), bound)
            case tree.Keyword(option, tree.Symbol(word)) if option not in DATA_OPTIONS and word not in (
                *self.known,
                *self.sizes,
            ):
                return node
            case tree.Subscript() | tree.Power():
                return self._scripted(node, bound, followed=False)
        return tree.map_children(node, lambda child: self.resolve(child, bound))

    def _call(self, call: tree.Call, bound: dict[str, int]) -> tree.Call:
        """Its subscript is read as an array's is. So is the k in the name of `f_k(x) = …`."""
        own = call.function.partition("_")[2] if call.defined else ""
        if not (label := call.label or (own in bound and own)):
            return call
        script, name = of_label(label), f"{call.function}()"
        label, found = label.replace(",", ""), self.reference(call, name, [script], bound)
        if not found or not found.positions:
            return replace(call, label=label) if call.label else call
        rest = found.name[len(name) + 1 :] or None
        spelt = rest if call.defined else self.spellings.setdefault(found.name, label)
        fields = (call.function, call.arguments, call.keywords, spelt, call.defined)
        return IndexedCall(*fields, positions=found.positions, span=call.span)

    def _scripted(self, node: tree.Subscript | tree.Power, bound: dict[str, int], *, followed: bool) -> Any:
        parts = split(node)
        if parts and (reference := self.reference(node, *parts, bound)):
            return reference
        if isinstance(node, tree.Subscript):
            return self._entries(node, bound)
        base = self.resolve(node.base, bound)
        if base == Reference("e") and "e" not in self.values and not (node.exponent == tree.Symbol("T") and followed):
            return tree.Call("exp", (self.resolve(node.exponent, bound),), span=node.span)
        if node.exponent == tree.Symbol("T") and self._raised_t_transposes(node, base, followed):
            return tree.Transpose(base, span=node.span)
        return replace(node, base=base, exponent=self.resolve(node.exponent, bound))

    @rule(STRUCTURE, "y = T w^T x", "y = T wᵀx", leaves="y = T wᵀx + 2^T", inputs=["x", "T"])
    def _raised_t_transposes(self, node: tree.Power, base: tree.Node, followed: bool) -> bool:
        """Where T is also a value, ^T transposes what looks like a vector or a matrix, and is a power elsewhere."""
        inner = ungrouped(base)
        stem = inner.name.partition("_")[0] if isinstance(inner, Reference) else ""
        if inner == tree.Number(1):
            return True
        terms = inner.terms if isinstance(inner, tree.Sum) else [inner]
        if any(isinstance(term, tree.Number) for term in terms):
            return False
        if "T" not in self.values and not self.t_is_a_value and "T" not in self.sizes:
            return True
        algebra = stem == "W" or (followed and stem in _VECTORS)
        transposed = algebra or ("T" not in self.values and stem != "gamma" and (followed or stem.isupper()))
        chosen, other = ("a transpose", "pow(a, T) for the power") if transposed else ("a power", "aᵀ to transpose")
        guess(f"^T is {chosen}", f"write {other}", node.span)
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
                kinds = self._index_after_label(node, stem, script, bound)
            if not any(kinds):
                if not script.subscript and place + 1 == len(scripts) and self._bracketed_power(node, stem, script):
                    return None
                if script.label is None:
                    nested = any(isinstance(each, tree.Subscript) for each in script.parts)
                    help = PER_GROUP if nested else "positions look like i + 1, 2i or t - k"
                    raise FormulaError("this subscript is neither a label nor a position", at=node.span, help=help)
                words.append(script.label)
                if whole not in self.known and script.letters & bound.keys():
                    _bound_letter_in_label(node, stem.removesuffix("()"), script, bound)
                continue
            label = "".join(word_of(part) or "" for part, kind in zip(script.parts, kinds, strict=True) if not kind)
            words += [label] if label else []
            own = [part for part, kind in zip(script.parts, kinds, strict=True) if kind]
            # The step, layer or sample of `h_i^{(t)}` is the outer index.
            positions = [*positions, *own] if script.subscript else [*own, *positions]
        name = "_".join(words)
        if isinstance(node, tree.Power) and scripts[-1].parts[0] in positions and self._power_of_rate(node, stem, name):
            return None
        if any(letters(part) & bound.keys() for part in positions):
            lowest = min((bound[letter] for letter in letters(positions[0]) & bound.keys()), default=1)
            self.found[name] = min(self.found.get(name, lowest), lowest)
        return Reference(name, tuple(self._position(part, bound) for part in positions), span=node.span)

    @rule(STRUCTURE, "y = Σ_i τ_{Di} x_i", "y = Σ_i τ_{D,i} x_i", leaves="y = Σ_i W_{Di} x_i")
    def _index_after_label(self, node: tree.Node, stem: str, script: Script, bound: dict[str, int]) -> list[bool]:
        """The second of two letters in a subscript is an index if it is bound, and i, j, k, t or after a capital."""
        first, last = map(word_of, script.parts)
        if last in bound and (last in INDEX_LETTERS or str(first).isupper()) and stem not in LAYER_WEIGHTS - {"w"}:
            name = f"{stem}_{script.label}"
            guess(f"the {last} of {name} is an index", f"name {name} in shapes=… for one symbol", node.span)
            return [False, True]
        # `β_{k0}` beside `β_{l0}`.
        pairs = zip(script.parts, (last, first), strict=True)
        return [self._may_be_free(part) and f"{stem}_{other}" in self.arrays for part, other in pairs]

    def _respelt(self, stem: str, script: Script) -> Script:
        """`h_last` is `h[-1]`, and `x_{2k}` is a product, not row 2, where the formula also writes `2k + 1`."""
        if stem in (*FEATURES, *self.numbered_by_position) and (script.label or "").startswith("minus"):
            return replace(script, label=None)
        if stem in self.numbered_by_position and (script.label or "").isdecimal():
            return script if f"{stem}_{script.label}" in self.known else replace(script, label=None)
        if script.label in _LAST_WORDS and stem in self.states:
            return Script(None, (tree.Sum(("-",), (tree.Number(1.0),)),))
        if len(script.parts) == 2 and not script.separate:
            product = tree.Product((" ",), (script.parts[0], script.parts[1]))
            return Script(None, (product,)) if product in self.strides else script
        return script

    @rule(STRUCTURE, "y = x^{(b)}", "y = pow(x, b)", leaves="y = W^{(b)} x")
    def _bracketed_power(self, node: tree.Node, stem: str, script: Script) -> bool:
        """A raised letter in brackets that is no index is a power if it is data or stands on data, and else a label."""
        if (label := script.label) is None or label.isdecimal():
            return label is None
        data = {"x", *self.values}
        if is_power := label in data or (stem in data and label not in ("i", "n", "t")):
            guess(f"{stem}^({label}) is a power", f"write {stem}_{label} for a name", node.span)
        elif stem not in LAYER_WEIGHTS and label not in ("i", "n", "t"):
            guess(f"{stem}^({label}) is a name", "write pow(a, b) for a power", node.span)
        return is_power

    @rule(STRUCTURE, "y = Σ_t γ^{(t-1)} x_t", "y = Σ_t γ^{t-1} x_t", leaves="y = Σ_t w^{(t)} x_t")
    def _power_of_rate(self, node: tree.Power, stem: str, name: str) -> bool:
        """A raised index in brackets is a power on a rate such as γ, λ or ρ, and a step elsewhere."""
        is_bound = not letters(node.exponent).isdisjoint(self.index_letters)
        is_rate = stem in ("gamma", "lambda", "rho") or (stem in _RATES and not is_bound)
        if is_power := is_rate and name not in self.known - self.scalars:
            guess(f"the superscript of {stem} is a power", "write a subscript for a step", node.span)
        return is_power

    def _kinds(self, script: Script, array: str | None, bound: dict[str, int]) -> list[bool]:
        """For each part of a script, whether it is a position. `array` is the symbol's name if it is one elsewhere."""
        parts = script.parts
        if script.letters & bound.keys():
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
                kinds.append(word_of(part) is None or word_of(part) in self.sizes)
            else:
                return [False] * len(script.parts)
        return kinds

    def _may_be_free(self, part: tree.Node) -> bool:
        letter, _ = shifted(part) or ("", 0)
        return (letter in self.index_letters or letter in INDEX_LETTERS) and letter not in self.values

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
        if apart := sums.sums_side_by_side(node, bound):
            return self.resolve(apart, bound)
        ranges = [each for each in node.ranges if not (node.implied and each.index in bound)]
        if not node.ranges:
            ranges = [tree.Range(letter, span=node.span) for letter in sums.index_of_bare_sum(node, bound, self.known)]
        if not ranges and not node.ranges and isinstance(node.body, tree.Reduction):
            return self.resolve(node.body, bound)  # the second of `ΣΣ_{i<j}` has both indices
        if not ranges and not node.ranges:
            return tree.Call(node.operator, (self.resolve(node.body, bound),), span=node.span)
        if not ranges:
            raise FormulaError(f"every index of this {node.operator} is already bound outside it", at=node.span)
        inner, resolved = dict(bound), []
        for each in (each if each.lower or each.upper else self.domains.get(each.index, each) for each in ranges):
            resolved.append(tree.map_children(each, lambda limit: self.resolve(limit, inner)))
            first = None if each.lower is None else whole_number(each.lower)
            inner[each.index] = 1 if first is None else first
        condition = node.condition and self.resolve(node.condition, inner)
        total = replace(node, ranges=tuple(resolved), body=self.resolve(node.body, inner), condition=condition)
        return sums.members_as_weights(total)

    def _product(self, node: tree.Product, bound: dict[str, int]) -> Any:
        if bound and "/" not in node.operators and (total := sums.repeated_index(node, bound.keys())):
            return self._reduction(total, bound)
        resolved = [
            self._scripted(factor, bound, followed=sign != "/")
            if isinstance(factor, tree.Power)
            else self.resolve(factor, bound)
            for factor, sign in zip(node.factors, [*node.operators, "/"], strict=True)
        ]
        return replace(node, factors=tuple(resolved))


@rule(STRUCTURE, "y = Σ_{l=1}^2 l FFN_{al}(x)", "y = 3 FFN_{al}(x)", leaves="y = Σ_{l=1}^2 FFN_a^{(l)}(x)")
def _bound_letter_in_label(node: tree.Node, stem: str, script: Script, bound: Container[str]) -> None:
    """Letters that run together in a subscript are one label unless all are indices, even if one of them is."""
    letter = max(letter for letter in script.letters if letter in bound)
    is_layer = isinstance(node, tree.Call)
    if is_layer or len(script.parts) == 2:
        chosen = f"{stem}_{script.label} has the same {'weights' if is_layer else 'value'} for every {letter}"
        otherwise = f"write {stem}_{{{str(script.label).replace(letter, '', 1)}}}^{{({letter})}} for one at each"
        guess(chosen, otherwise, node.span, warn=is_layer and letter == word_of(script.parts[-1]) == "l")
