"""Decide which letters of each left side are indices (`h_t = …`) and which are labels (`K_m = …`)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from mxjit.language import tree
from mxjit.reading.meaning.evidence import is_word
from mxjit.reading.meaning.references import is_softmax
from mxjit.reading.meaning.scripts import Script, label_names, letters, script_of, split
from mxjit.reading.names import COEFFICIENTS, COUNTERS, FEATURES, INDEX_LETTERS
from mxjit.reading.rules import STRUCTURE, guess, rule


@dataclass(eq=False)
class Survey:
    """What one equation holds, before its scripts are resolved."""

    left: tree.Node | None
    # The left side's name if all its scripts are labels, and the same for the symbols on the right.
    name: str | None
    reads: set[str]
    left_scripts: list[Script]
    # Each script on the right, with the name of what it stands on.
    scripts: list[tuple[str | None, Script]]
    reductions: list[tree.Reduction]
    summed: set[str]
    # The right side is a quotient, such as a softmax.
    is_share: bool
    indices: list[str] = field(default_factory=list)

    @cached_property
    def left_letters(self) -> set[str]:
        found = (letter for script in self.left_scripts for letter in script.letters)
        return {letter for letter in found if letter.islower() and not is_word(letter)}

    @cached_property
    def script_letters(self) -> set[str]:
        return {letter for _, script in self.scripts for letter in script.letters}

    @property
    def own_letters(self) -> set[str]:
        """Those of the left side that recur on the right."""
        return self.left_letters & (self.script_letters | self.reads)

    def may_bind(self, indices: Sequence[str]) -> bool:
        """An index need not be named by a bare Σ, nor in `p = e^{z_k} / Σ_j e^{z_j}`."""
        bare = any(not reduction.ranges for reduction in self.reductions)
        implied = bare or (bool(self.summed) and (self.is_share or set(indices) <= INDEX_LETTERS))
        return implied or any(letter in self.indices or letter in self.summed for letter in indices)


def survey(equation: tree.Equation) -> Survey:
    nodes, left = list(tree.walk(equation.right)), equation.left
    reductions = [node for node in nodes if isinstance(node, tree.Reduction)]
    summed = {each.index for reduction in reductions for each in reduction.ranges}
    summed |= {node.label for node in nodes if isinstance(node, tree.Call) and is_softmax(node) and node.label}
    parts = left and split(indexed_part(left))
    name, reads = tree.name_of(left) if left else None, label_names(equation.right)
    is_share = isinstance(equation.right, tree.Product) and equation.right.operators == ("/",)
    scripts = [(tree.name_of(getattr(node, "base", node)), each) for node in nodes if (each := script_of(node))]
    return Survey(left, name, reads, parts[1] if parts else [], scripts, reductions, summed, is_share)


@rule(STRUCTURE, "z_c = a_c x; y = z_c^2", "z = a_c x; y = z^2", leaves="z_c = a_c x; y = Σ_c z_c^2")
def index_or_label(equations: Sequence[Survey], known: Set[str], ranged: Set[str], data: Set[str]) -> list[list[str]]:
    """A letter on both sides is an index if it is i, j, k or t, or stands where indices do, and else a label.

    `ranged` are the letters of remarks such as `k = 1, …, n`.
    """
    if not any(each.left_scripts for each in equations):
        return [[] for _ in equations]
    scripts = [pair for each in equations for pair in each.scripts]
    reads = {name for each in equations for name in each.reads}
    summed = {letter for each in equations for letter in each.summed}
    # The h and t of `h_{t-1}`.
    lags = {(base, letter) for base, script in scripts for letter, shift in script.steps if shift}
    stepped = {letter for _, letter in lags if letter.islower()}
    # Beside a column called M_i, the i is a label wherever nothing runs over it.
    given = {name.rpartition("_")[2] for name in reads & known if "_" in name}
    given |= _only_on_noise(scripts, reads) if "epsilon" not in known else set()
    labels = {letter for label in given if set(label) <= INDEX_LETTERS for letter in label}
    evident = stepped | summed | ((ranged | INDEX_LETTERS) - labels)
    unread = [each for each in equations if _is_read_otherwise(each, equations, evident, known)]
    evident |= (_by_structure(equations, known, data) | {a for each in unread for a in each.own_letters}) - labels
    evident |= {letter for each in equations for letter in _beside_an_index(each)} - labels
    for each in (each for each in equations if _candidates(each, evident)):
        limits = (limit for total in each.reductions for limit in (*total.ranges, total.condition))
        used = each.script_letters | (each.reads & ranged)
        used |= stepped if any(each.name == f"{base}_{letter}" for base, letter in lags) else set()
        used |= INDEX_LETTERS & set().union(*map(letters, filter(None, limits)))
        used |= each.own_letters if each in unread else set()
        is_known = each.left is not None and tree.name_of(indexed_part(each.left)) in known
        each.indices = [name for name, shift in _candidates(each, evident) if shift or (name in used and not is_known)]
    _demote(equations, stepped)
    # `ω_k = 2πk` has an index, though no script on its right does, if another equation runs over k.
    running = {name for each in equations if each.summed or each.indices for name in each.reads}
    for each in equations:
        if not each.indices and each.name in running:
            each.indices = [letter for letter, _ in _candidates(each, evident) if letter in each.reads]
        if each.left and not each.indices and each.left_letters and each.left_letters <= each.script_letters:
            guess(f"{each.name} is a name, not an entry", "give its letter a range, as in c = 1, …, 8", each.left.span)
    return [each.indices for each in equations]


def _beside_an_index(equation: Survey) -> set[str]:
    """The l of `v_{il} = a_{ik} w_{lk}`, but not the n of `V_{in} = R_{in} I_{in}`."""
    letters, labels = equation.left_letters, {script.label for _, script in equation.scripts}
    are_counters = not letters.isdisjoint(INDEX_LETTERS) and letters <= COUNTERS & equation.script_letters
    return letters if are_counters and not any(each.label in labels for each in equation.left_scripts) else set()


def _only_on_noise(scripts: Sequence[tuple[str | None, Script]], reads: Set[str]) -> set[str]:
    """The t of `y_t = a + b t + ε_t`, which is a value and picks no entry."""
    used = Counter(letter for _, script in scripts for letter in script.letters)
    return {letter for letter in reads if f"epsilon_{letter}" in reads and used[letter] == 1}


def _by_structure(equations: Sequence[Survey], known: Set[str], data: Set[str]) -> set[str]:
    """The letters of left sides that stand beside an index, as in `Σ_i x_{c,i}`, or on what is an array elsewhere."""
    defined = {each.name: each for each in equations}
    summed = {letter for each in equations for letter in each.summed}
    only_scripted = {*defined, *data}.difference(*(each.reads for each in equations))
    in_sums = {base for each in equations for base, script in each.scripts if script.label in summed}
    found, labels = set(), set()
    for each in equations:
        own = each.left_letters | each.summed
        arrays = only_scripted | (in_sums if each.is_share else in_sums - COEFFICIENTS)
        for base, script in each.scripts:
            name, is_listed = f"{base}_{script.label}", script.separate and len(script.parts) > 1
            is_beside = script.letters & summed and (is_listed or script.letters <= own)
            is_beside = is_beside or (is_listed and base in FEATURES and "t" not in script.letters)
            if name not in known and (is_beside or base in arrays or script.label is None):
                found |= script.letters & each.left_letters
            # Nothing runs over the f of `y_t = h_{f,t} + h_{b,t}`.
            if name in defined and not (each.is_share and each.summed):
                labels |= script.letters - own
    return found - labels


def _is_read_otherwise(equation: Survey, equations: Sequence[Survey], evident: Set[str], known: Set[str]) -> bool:
    """Whether the M of `M_{ij} = …` is read as a whole, or at other indices. With labels, M would be a parameter."""
    array, taken = (equation.name or "").rpartition("_")[0], {*known, *(each.name for each in equations)}
    if not equation.own_letters or array in taken:
        return False
    is_unread = array != "y" and not any(equation.name in each.reads for each in equations)
    for each in (each for each in equations if (each.name or "").rpartition("_")[0] != array):
        scripts = [script for base, script in each.scripts if base == array and f"{base}_{script.label}" not in taken]
        bound = (script.letters for script in scripts if script.letters <= {*evident, *each.left_letters})
        is_whole = array in each.reads and all(script.label for script in scripts)
        is_numbered = is_unread and any((script.label or "").isdecimal() for script in scripts)
        if is_whole or is_numbered or any(found - equation.left_letters for found in bound):
            return True
    return False


def _demote(equations: Sequence[Survey], stepped: Set[str]) -> None:
    """`z_k = W_k x` has a label if some equation writes z_k with nothing to bind k."""
    defining = {each.name: each for each in equations}
    pending = list(equations)
    while pending:
        reader = pending.pop()
        for used in (defining[name] for name in sorted(reader.reads) if name in defining):
            if used.indices and not stepped & set(used.indices) and not reader.may_bind(used.indices):
                used.indices = []
                pending.append(used)


def _candidates(equation: Survey, evident: Set[str]) -> list[tuple[str, int]]:
    """The letters on a left side that could be indices, each with its shift."""

    def of(script: Script) -> list[tuple[str, int]]:
        indices = [(letter, shift) for letter, shift in script.steps if shift or letter in evident]
        return indices if script.separate or indices == script.steps else []

    return [each for script in equation.left_scripts for each in of(script)]


def indexed_part(left: tree.Node) -> tree.Node:
    """The symbol inside a left side such as `log y_i` or `σ_t²`."""
    if isinstance(left, tree.Signature):
        return left
    return next((each for each in tree.walk(left) if split(each)), left)
